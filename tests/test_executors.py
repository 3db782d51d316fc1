import logging
import os
import subprocess
import sys
from pathlib import Path

import batch_jobs
import pytest
from batch_jobs import wait_for

from binloc.batch import executors
from binloc.batch.executors import run, stream
from binloc.errors import BinlocError, UsageError

either_way = pytest.mark.parametrize("jobs", [1, 2])


@either_way
def test_failures_cost_only_their_item_and_all_comes_in_order(jobs, caplog):
    names = [*(f"a{n}" for n in range(200)), "bad", "b", "bug", "c"]
    caplog.set_level(logging.INFO, "binloc")
    outcomes = list(run(batch_jobs.eventful, names, jobs=jobs))
    assert [(o.index, o.item) for o in outcomes] == list(enumerate(names))
    assert [o.value for o in outcomes] == [None if n in ("bad", "bug") else n.upper() for n in names]
    bad, bug = (o.error for o in outcomes if o.error)
    assert bad == "bad: is bad"
    assert bug.startswith("bug: unexpected KeyError")
    assert caplog.messages == [f"starting {name}" for name in names]


@either_way
def test_a_usage_error_ends_the_batch_after_the_items_before_it(jobs):
    outcomes = run(batch_jobs.eventful, ["a", "usage", "b"], jobs=jobs)
    assert next(outcomes).value == "A"
    with pytest.raises(UsageError, match="wrong options"):
        next(outcomes)


@either_way
def test_a_stream_keeps_the_values_before_a_failure(jobs):
    outcomes = stream(batch_jobs.rows, ["a", "bad", "b"], jobs=jobs)
    assert [o.error or o.value for o in outcomes] == ["a1", "a2", "bad1", "bad: ends badly", "b1", "b2"]


def test_a_serial_stream_is_lazy():
    source = iter(range(5))
    outcomes = stream(lambda _: source, ["-"], jobs=2)
    assert next(outcomes).value == 0
    assert next(source) == 1


def test_a_dying_worker_costs_one_item_of_its_group():
    names = [*"a" * 150, "fatal", *"b" * 150]
    outcomes = list(run(batch_jobs.eventful, names, jobs=2))
    assert [o.value for o in outcomes] == [*"A" * 150, None, *"B" * 150]
    assert outcomes[150].error.startswith("fatal: its worker process was ended")


def test_several_fatal_items_cost_only_themselves():
    names = ["a", "fatal", "fatal", "b", "c", "fatal"]
    assert [o.value for o in run(batch_jobs.eventful, names, jobs=2)] == ["A", None, None, "B", "C", None]


def test_items_may_come_from_a_generator():
    assert [o.value for o in run(str.upper, (name for name in "ab"))] == ["A", "B"]


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from binloc.batch.executors import run\nprint([o.value for o in run(str.upper, 'ab', jobs=2)])"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"['A', 'B']\n", b"")


def test_each_worker_gets_the_job_once():
    values = [o.value for o in run(batch_jobs.Counting(), ["a"] * 300, jobs=2)]
    assert len(set(values)) == 300
    assert len({pid for pid, _ in values}) <= 2


def test_workers_have_one_blas_thread_and_leave_our_descriptors_to_us(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "7")
    seen = [o.value for o in run(batch_jobs.whereabouts, ["a", "-", "b", "/dev/fd/63"], jobs=2)]
    assert [(s["pid"] == os.getpid(), s["threads"]) for s in seen] == [(False, "1"), (True, "7")] * 2


def test_work_waits_for_the_reader_and_ends_when_it_leaves(tmp_path):
    outcomes = run(batch_jobs.touch, [tmp_path / str(n) for n in range(1000)], jobs=2)
    next(outcomes)
    wait_for((tmp_path / "15").exists)
    outcomes.close()
    assert len(list(tmp_path.iterdir())) <= 16


def test_only_a_batch_with_enough_work_left_gets_workers(monkeypatch):
    monkeypatch.setattr(executors, "_cores", lambda: 2)

    def here(seconds_each):
        ticks = (n * seconds_each for n in range(99))
        monkeypatch.setattr(executors, "monotonic", lambda: next(ticks))
        return [o.value["pid"] == os.getpid() for o in run(batch_jobs.whereabouts, "abcdef")]

    assert here(0.3) == [True] * 6
    assert here(1.0) == [True] * 2 + [False] * 4


def test_a_few_large_files_get_workers_at_once(monkeypatch, tmp_path):
    monkeypatch.setattr(executors, "_cores", lambda: 2)
    monkeypatch.setattr(executors, "_WORTH_WORKERS_BYTES", 10)
    (tmp_path / "long").write_bytes(bytes(11))
    pids = {o.value["pid"] for o in run(batch_jobs.whereabouts, [tmp_path / "long"] * 2)}
    assert os.getpid() not in pids


def test_workers_clean_up_after_a_killed_parent(tmp_path):
    program = "import sys, batch_jobs, binloc.batch.executors as e, binloc.batch.process as p\n"
    program += "p.prepare(); list(e.run(batch_jobs.hang, sys.argv[1:], jobs=2))"
    command = [sys.executable, "-c", program, tmp_path / "a", tmp_path / "b"]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stderr=subprocess.PIPE) as parent:
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        parent.kill()
        # The workers share this pipe, so it ends only when they have.
        assert parent.communicate(timeout=120)[1] == b""
    assert not list(tmp_path.iterdir())


def test_without_dask_the_message_has_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(BinlocError, match=r'pip install "\.\[cluster\]"'):
        list(run(str, ["a"], scheduler="tcp://127.0.0.1:8786"))
