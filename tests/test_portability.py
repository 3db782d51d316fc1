"""The commands give the same results without the names that only POSIX has."""

import os
import sys
from pathlib import Path

import pytest

from binloc.io.outputs import replacing

# Python runs this at start-up, in workers too.
SITECUSTOMIZE = """
import os, signal, sys
os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"  # or numpy, seeing Linux, calls uname
for name in "SIGHUP SIGPIPE SIGALRM SIGKILL SIGCHLD alarm setitimer pthread_sigmask pthread_kill".split():
    delattr(signal, name)
for name in "uname pread pwrite chown fchown fork killpg setsid mkfifo sched_getaffinity".split():
    if hasattr(os, name):
        delattr(os, name)

def without_devices(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/dev/fd", "/dev/std", "/proc/self/fd")):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(without_devices)
"""
LINES = [
    "render kemar --every 30 --elevation-range 0 0 --duration 0.5 -o takes",
    "render kemar --azimuth 30 -o take.wav",
    "extract takes -o features -j 2",
    "extract takes -o features --update",
    "train features --labels takes/labels.csv --components 4 -o head.h5",
    "locate take.wav -m head.h5 -o found.csv",
    "locate - -m head.h5 --window 0.5 -o found.csv --posterior maps.h5 < take.wav",
    "evaluate takes -m head.h5 --labels takes/labels.csv",
    "separate take.wav -m head.h5 --sources 1 -o talkers",
    "info - < head.h5",
    "plot cues take.wav -o cues.png",
]


def test_every_command_runs_without_them(binloc, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    search = os.pathsep.join(map(str, [tmp_path, Path(__file__).parents[1]]))
    for line in LINES:
        arguments, _, piped = line.partition(" < ")
        stdin = (tmp_path / piped).read_bytes() if piped else b""
        done = binloc(*arguments.split(), stdin=stdin, cwd=tmp_path, env=os.environ | {"PYTHONPATH": search})
        assert done.status == 0, f"{line}: {done.stderr}"
    sound = (tmp_path / "take.wav").read_bytes()
    usual = binloc("locate", "-", "-m", tmp_path / "head.h5", "--window", 0.5, stdin=sound)
    assert (tmp_path / "found.csv").read_bytes() == usual.stdout


def test_no_process_is_signalled_on_windows(tmp_path, monkeypatch):
    with replacing(tmp_path / "first/a", "table") as draft:
        (left := tmp_path / draft.name).touch()
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(os, "kill", lambda *_: pytest.fail("on Windows this ends the process"))
    with replacing(tmp_path / "b", "table"):
        pass
    assert left.exists()
