"""Signals, pipes, terminals and exit statuses, in real processes."""

import io
import os
import pty
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import soundfile
from batch_jobs import wait_for

from binloc import __version__, extract
from binloc.cli.main import COMMANDS


def noise(seconds, seed=0):
    wav = io.BytesIO()
    samples = np.random.default_rng(seed).normal(0, 0.1, (int(16000 * seconds), 2))
    soundfile.write(wav, samples, 16000, format="WAV")
    return wav.getvalue()


@pytest.fixture(autouse=True)
def takes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("takes").mkdir()
    Path("out").mkdir()
    for n in range(4):
        Path(f"takes/{n}.wav").write_bytes(noise(1, n))


def start(*arguments):
    """The command in a process group of its own, as a shell starts it."""
    return subprocess.Popen(
        [sys.executable, "-m", "binloc", *arguments],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: [signal.signal(n, signal.SIG_DFL) for n in (signal.SIGINT, signal.SIGHUP)],
    )


def on_terminal(binloc, stream, *arguments):
    ours, theirs = pty.openpty()
    done = binloc(*arguments, **{stream: theirs})
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while more := os.read(ours, 4096):
            shown += more
    os.close(ours)
    return done, shown


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_during_a_write_leaves_the_earlier_output(number):
    extract("takes/1.wav", "out/a.h5")
    earlier = Path("out/a.h5").read_bytes()
    with start("extract", "-", "-o", "out/a.h5") as process:
        process.stdin.write(noise(30)[:-1000])  # The end never comes.
        process.stdin.flush()
        wait_for(lambda: len(os.listdir("out")) > 1)
        process.send_signal(number)
        status = process.wait(60)
        assert process.stderr.read() == b""
    assert Path("out/a.h5").read_bytes() == earlier
    if number != signal.SIGKILL:
        assert (status, os.listdir("out")) == (128 + number, ["a.h5"])


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_batch_leaves_no_worker_and_no_litter(number, status):
    Path("takes/0.wav").write_bytes(noise(60))
    for n in range(4, 200):
        os.link("takes/0.wav", f"takes/0{n}.wav")
    with start("extract", "takes", "-o", "out", "-j", "2") as process:
        wait_for(lambda: any(name.startswith(".") for name in os.listdir("out")))
        # A terminal sends Ctrl-C to the workers too.
        (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
        # The workers share stderr, so it ends only when they have.
        assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == status
    assert not [name for name in os.listdir("out") if name.startswith(".")]


def test_a_signal_that_lands_in_a_finalizer_is_not_lost():
    program = """
import signal, time
from binloc.batch.process import Stopped, prepare, stoppable
class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
prepare()
try:
    with stoppable():
        Finalized()
        for _ in range(6000):
            time.sleep(0.01)
except Stopped as stopped:
    print(stopped.status)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (done.stdout, done.stderr) == (b"143\n", b"")


def test_a_failing_write_is_named_and_leaves_the_earlier_output(binloc):
    extract("takes/1.wav", "out/a.h5")
    earlier = Path("out/a.h5").read_bytes()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    status, _, err = binloc("extract", "takes/0.wav", "-o", "out/a.h5", preexec_fn=little_room)
    assert status == 1
    assert "out/a.h5" in err and len(err.splitlines()) == 1
    assert os.listdir("out") == ["a.h5"]
    assert Path("out/a.h5").read_bytes() == earlier


@pytest.mark.parametrize("arguments", [["--version"], ["extract", "takes/0.wav", "-o", "-"]])
class TestStdout:
    def test_a_closed_pipe_is_quiet(self, binloc, arguments):
        reader, writer = os.pipe()
        os.close(reader)
        status, _, err = binloc(*arguments, stdout=writer)
        os.close(writer)
        assert (status, err) == (141, "")

    @pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
    def test_a_full_disk_is_one_message(self, binloc, arguments):
        with open("/dev/full", "wb") as full:
            status, _, err = binloc(*arguments, stdout=full)
        assert status == 1
        assert "No space left" in err and len(err.splitlines()) == 1


def test_features_are_not_sent_to_a_terminal(binloc):
    done, shown = on_terminal(binloc, "stdout", "extract", "takes/0.wav", "-o", "-")
    assert done.status != 0 and "terminal" in done.stderr
    assert shown == b""


def test_a_terminal_gets_a_progress_bar_unless_quiet(binloc):
    assert b"] 3/4" in on_terminal(binloc, "stderr", "extract", "takes", "-o", "out")[1]
    assert on_terminal(binloc, "stderr", "extract", "takes", "-o", "out", "-q")[1] == b""


def test_jobs_change_neither_the_bytes_nor_the_messages(binloc):
    Path("takes/1cut.wav").write_bytes(noise(1)[:30044])
    Path("takes/2bad.wav").write_bytes(b"RIFF")
    serial, parallel = (binloc("extract", "takes", "-o", f"out/{jobs}", "-j", jobs) for jobs in (1, 3))
    assert serial == parallel
    assert "truncated" in serial.stderr
    one, three = ({p.name: p.read_bytes() for p in Path(f"out/{jobs}").iterdir()} for jobs in (1, 3))
    assert one == three and len(one) == 5


def test_a_name_that_is_not_utf8_comes_back_unchanged(binloc):
    name = os.fsdecode(b"K\xf6ln.wav")
    assert name in binloc("extract", name, "-o", "out").stderr


def test_quiet_and_verbose_stand_before_or_after_the_command(binloc):
    line = ["extract", "takes", "-o", "out", "--update"]
    assert "extracted to out/0.h5" in binloc("-v", *line).stderr
    assert binloc("-q", *line) == binloc(*line, "-q") == (0, b"", "")
    assert "Traceback" in binloc("extract", "lost.wav", "-o", "out", "-v").stderr


@pytest.mark.parametrize("wrong", [["--channels", "1,1"], ["--frame", "33"], ["-j", "0"], ["--colour"]])
def test_wrong_usage_exits_with_2(binloc, wrong):
    status, out, err = binloc("extract", "takes", "-o", "out", *wrong)
    assert (status, out) == (2, b"")
    assert wrong[0].strip("-") in err and "Traceback" not in err


@pytest.mark.parametrize(
    "line",
    [
        "locate a.wav -m kemar --model head.h5",
        "extract takes -o a -ob",
        "render kemar --azimuth=1 --azimuth 2 -o a.wav",
        "plot posterior a.wav -m kemar -o a.png --azimuth-range 0 9 --azimuth-range 1 8",
    ],
)
def test_a_repeated_option_is_refused(binloc, line):
    status, _, err = binloc(*line.split())
    assert status == 2 and "give it once" in err


def test_a_missing_model_suggests_the_built_in_one(binloc):
    status, _, err = binloc("locate", "takes/0.wav")
    assert status == 2 and "-m human" in err


def test_a_flag_may_repeat_and_a_value_may_look_like_an_option(binloc):
    assert binloc("extract", "takes/0.wav", "-q", "-q", "-o", "-o").status == 0
    assert os.listdir("-o") == ["0.h5"]


@pytest.mark.parametrize("line", ["info -", "extract --files-from - -o out"])
def test_closed_stdin_is_an_empty_input(binloc, line):
    status, _, err = binloc(*line.split(), preexec_fn=lambda: os.close(0))
    assert status == 1 and ("is empty" in err or "holds no" in err)


def test_version(binloc):
    assert binloc("--version") == (0, f"binloc {__version__}\n".encode(), "")


def test_shell_completion(binloc):
    words = {"_BINLOC_COMPLETE": "bash_complete", "COMP_WORDS": "binloc extract --up", "COMP_CWORD": "2"}
    assert binloc(env=os.environ | words).stdout == b"plain,--update\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_shows_an_example(binloc, name):
    _, _, below_usage = binloc(name, "-h").stdout.decode().partition("\n")
    assert f"binloc {name} " in below_usage


def test_a_serial_run_imports_nothing_slow_that_it_does_not_use(binloc):
    err = binloc("extract", "takes", "-o", "out", "-j", 1, env=os.environ | {"PYTHONVERBOSE": "1"}).stderr
    assert "import 'h5py'" in err
    for name in ("scipy", "multiprocessing", "distributed", "binloc.batch.workers", "binloc.cli.train"):
        assert f"import '{name}'" not in err
