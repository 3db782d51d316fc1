"""A live run's rows cannot be made again, so they outlast whatever ends it, and every later run."""

import csv
import resource
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from batch_jobs import wait_for

PARTIAL = Path("out.csv.partial")


@pytest.fixture
def locate(tmp_path, monkeypatch, scene, arc_model):
    monkeypatch.chdir(tmp_path)
    soundfile.write("take.wav", scene(30, seconds=4), 16000)
    return ["locate", "-m", str(arc_model), "--window", "0.25", "-o", "out.csv"]


def interrupted(arguments, partial, number):
    """The status of a live run that gets this signal once it has written all that it can."""
    command = [sys.executable, "-m", "binloc", *arguments, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(Path("take.wav").read_bytes()[:-1000])
        process.stdin.flush()
        wait_for(lambda: partial.exists() and partial.read_text().count("\n") > 15)
        process.send_signal(number)
        return process.wait(60)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_later_runs_keep_the_rows(binloc, locate, number):
    interrupted(locate, PARTIAL, number)
    rows = PARTIAL.read_text()
    assert [row["file"] for row in csv.DictReader(rows.splitlines())] == ["-"] * 15
    interrupted(locate, Path("out.csv.2.partial"), number)
    assert "saved as out.csv.3.partial" in binloc(*locate, "take.wav", "lost.wav").stderr
    assert binloc(*locate, "take.wav").status == 0
    assert binloc(*locate, "-", stdin=Path("take.wav").read_bytes()).status == 0
    kept = {path.name: path.read_text() for path in Path().glob("*.partial")}
    assert kept == {"out.csv.partial": rows, "out.csv.2.partial": rows}
    assert Path("out.csv").read_text().startswith(rows)


def test_the_maps_are_kept_too(binloc, locate):
    locate += ["--posterior", "maps.h5"]
    assert interrupted(locate, PARTIAL, signal.SIGTERM) == 143
    assert binloc(*locate, "take.wav").status == 0
    with h5py.File("maps.h5.partial") as maps:
        assert list(maps["files"]) == [b"-"] and len(maps["probability"]) > 8


@pytest.mark.parametrize("style", ["csv", "jsonl"])
def test_a_full_disk_leaves_the_whole_rows_so_far(binloc, locate, style):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))

    line, sound = [*locate, "--format", style, "-"], Path("take.wav").read_bytes()
    done = binloc(*line, stdin=sound, preexec_fn=little_room)
    assert done.status == 1 and "out.csv: cannot be written" in done.stderr
    assert binloc(*line, stdin=sound).status == 0
    whole = Path("out.csv").read_text()
    assert PARTIAL.read_text() == whole[: whole.rindex("\n", 0, 700) + 1]


def test_someone_elses_partial_file_is_passed_by(binloc, locate):
    PARTIAL.write_text("my notes")
    assert binloc(*locate, "take.wav").status == 0
    assert PARTIAL.read_text() == "my notes"


def test_rows_before_damage_are_not_held_back_for_a_batch(binloc, locate, scene):
    samples = scene(30, seconds=6)
    samples[-1] = np.nan
    soundfile.write("damaged.wav", samples, 16000, "FLOAT")
    done = binloc(*locate, "-", stdin=Path("damaged.wav").read_bytes())
    assert done.status == 1 and "not finite" in done.stderr
    assert PARTIAL.read_text().count("\n") > 15
