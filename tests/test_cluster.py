"""A real Dask scheduler and two workers, which listen on this machine's loopback only."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import batch_jobs
import numpy as np
import pytest
import soundfile
from batch_jobs import wait_for

from binloc.batch import workers as backend
from binloc.batch.executors import run
from binloc.errors import BinlocError, UsageError

distributed = pytest.importorskip("distributed")

# With a host given, Dask probes no outside address to learn its own.
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("dask")
    with ExitStack() as stack:

        def start(role, *arguments):
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *arguments],
                cwd=home,
                env=os.environ
                | {"PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[:2])), "TMPDIR": str(home)},
                stderr=subprocess.DEVNULL,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        card = home / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", card)
        workers = [start("worker", "--scheduler-file", card, "--no-nanny", "--nthreads", "1") for _ in "ab"]
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)


def test_a_cluster_gives_the_local_results(cluster, binloc, tmp_path):
    (tmp_path / "takes").mkdir()
    for n in range(6):
        soundfile.write(
            tmp_path / f"takes/{n}.wav", np.random.default_rng(n).normal(0, 0.1, (4000, 2)), 16000
        )
    (tmp_path / "takes/3bad.wav").write_bytes(b"RIFF")
    here = binloc("extract", "takes", "-o", "here", cwd=tmp_path)
    there = binloc("extract", "takes", "-o", "there", "--scheduler", cluster.address, cwd=tmp_path)
    assert there == here
    assert here.status == 1
    for n in range(6):
        assert (tmp_path / f"there/{n}.h5").read_bytes() == (tmp_path / f"here/{n}.h5").read_bytes()

    outcomes = run(batch_jobs.eventful, ["a", "fatal", "b"], scheduler=cluster.address)
    assert [o.value for o in outcomes] == ["A", None, "B"]
    assert [worker.poll() for worker in cluster.workers] == [None, None]


def test_a_cluster_trains_and_locates_as_this_machine_does(cluster, binloc, tmp_path, scene):
    for azimuth in range(-60, 61, 20):
        soundfile.write(tmp_path / f"az{azimuth}.wav", scene(azimuth), 16000)
    results = []
    for name, where in {"here.h5": [], "there.h5": ["--scheduler", cluster.address]}.items():
        trained = binloc("train", ".", "--pattern", "az{azimuth}", "-o", name, *where, cwd=tmp_path)
        located = binloc("locate", ".", "-m", name, *where, cwd=tmp_path)
        assert (trained.status, located.status, len(located.stdout.splitlines())) == (0, 0, 8)
        results.append((trained, located, (tmp_path / name).read_bytes()))
    assert results[0] == results[1]


def test_a_killed_worker_loses_nothing_and_a_killed_scheduler_is_named(cluster):
    victim, survivor = cluster.workers
    seen = []
    for outcome in run(batch_jobs.slow_parent, range(100), scheduler=cluster.address):
        seen.append(outcome)
        if {o.value for o in seen} == {victim.pid, survivor.pid}:
            victim.kill()
    assert victim.poll() == -9
    assert [(o.item, o.error) for o in seen] == [(n, None) for n in range(100)]

    with pytest.raises(BinlocError, match="scheduler has gone"):
        for _ in run(batch_jobs.slow_parent, range(100), scheduler=cluster.address):
            cluster.scheduler.kill()


def test_a_lost_scheduler_leaves_the_rows_so_far(cluster, tmp_path, scene, arc_model):
    soundfile.write(tmp_path / "a.wav", scene(30), 16000)
    line = [sys.executable, "-m", "binloc", "locate", "a.wav", "-", *["a.wav"] * 50, "-m", arc_model]
    line += ["--window", "1", "-o", "out.csv", "--scheduler", cluster.address]
    with subprocess.Popen(line, cwd=tmp_path, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as command:
        wait_for(lambda: (partial := tmp_path / "out.csv.partial").exists() and partial.stat().st_size)
        cluster.scheduler.kill()
        cluster.scheduler.wait()
        _, err = command.communicate((tmp_path / "a.wav").read_bytes(), timeout=120)
    assert command.returncode == 1
    gone, saved, failed = err.decode().splitlines()
    assert "scheduler has gone" in gone and "out.csv.partial" in saved and "inputs failed" in failed
    assert (tmp_path / "out.csv.partial").read_text().splitlines()[1].startswith("a.wav,0.000,1.000,1,")


def test_an_address_where_no_scheduler_listens_is_named(monkeypatch):
    monkeypatch.setattr(backend, "_CONNECT_TIMEOUT_S", 0.1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(BinlocError, match=f"{address}: no Dask scheduler"):
            list(run(str, ["a"], scheduler=address))


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tpc://127.0.0.1:8786"])
def test_a_malformed_address_is_wrong_usage(address):
    with pytest.raises(UsageError, match="give an address such as"):
        list(run(str, ["a"], scheduler=address))
