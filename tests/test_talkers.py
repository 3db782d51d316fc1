import os
import select
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from rigs import RATE, error_deg

import binloc as api


@pytest.fixture(scope="module")
def mixture(scene):
    def mix(*directions, seconds=2.0):
        parts = [
            scene(*np.atleast_1d(each), seconds=seconds, start=2.1 * n) for n, each in enumerate(directions)
        ]
        return sum(0.03 * part / part.std() for part in parts), RATE

    return mix


@pytest.mark.parametrize("azimuths", [[25], [-45, 15], [-55, 5, 45]])
def test_talkers_are_counted_and_found(arc_model, mixture, azimuths):
    for sources in ("auto", len(azimuths)):
        rows = api.locate(mixture(*azimuths), arc_model, sources=sources)
        assert sorted(row.azimuth_deg for row in rows) == pytest.approx(azimuths, abs=3)
        assert [row.source for row in rows] == list(range(1, len(rows) + 1))
        assert [row.level_db for row in rows] == sorted((row.level_db for row in rows), reverse=True)


def test_two_talkers_on_the_sphere(sphere_model, mixture):
    directions = [(-120, 30), (45, -10)]
    rows = sorted(
        api.locate(mixture(*directions), sphere_model, sources="auto"), key=lambda row: row.azimuth_deg
    )
    assert [error_deg(row, *each) < 8 for row, each in zip(rows, directions, strict=True)] == [True, True]


def test_one_answer_that_hides_a_second_talker_says_so(arc_model, mixture):
    (row,) = api.locate(mixture(50, -40), arc_model)
    assert row.notes == ("several",)
    assert min(error_deg(row, 50), error_deg(row, -40)) < 3


@pytest.mark.parametrize("azimuths", [(30, -40), (-60, 60, -20, 20)])
def test_talkers_who_take_turns_do_not_cancel(arc_model, scene, azimuths):
    sound = np.concatenate([scene(azimuth, seconds=4.1) for azimuth in azimuths])
    (row,) = api.locate((sound, RATE), arc_model)
    assert "several" in row.notes
    assert min(error_deg(row, azimuth) for azimuth in azimuths) < 3


def test_a_walking_talker_and_a_clipped_one_count_as_one(arc_model, scene):
    walking = np.concatenate([scene(a, seconds=0.5, start=n / 2) for n, a in enumerate(range(-20, 20, 5))])
    rows = api.locate((walking, RATE), arc_model, window_s=1, track=True, sources="auto")
    assert [row.source for row in rows] == [1] * 4
    loud = scene(40, seconds=4)
    assert len(api.locate((np.clip(loud, -loud.std(), loud.std()), RATE), arc_model, sources="auto")) == 1


def test_a_long_hold_does_not_hand_a_number_to_someone_else(arc_model, scene):
    turns = [30, -40, 30, 30, 5, -40]
    sound = np.concatenate([scene(azimuth, seconds=2, start=n) for n, azimuth in enumerate(turns)])
    rows = api.locate((sound, RATE), arc_model, window_s=0.5, track=True, hold_s=20)
    assert [row.source for row in rows[2::4]] == [1, 2, 1, 1, 3, 2]


def test_talkers_who_cross_keep_their_courses(arc_model, scene):
    steps = [
        (scene(a, seconds=0.5, start=n / 2), scene(-a, seconds=0.5, start=3 + n / 2))
        for n, a in enumerate(range(-40, 41, 5))
    ]
    rows = api.locate(
        (np.concatenate([a + b for a, b in steps]), RATE), arc_model, window_s=0.5, track=True, sources=2
    )
    for number in (1, 2):
        course = [row.azimuth_deg for row in rows if row.source == number]
        assert course[0] * course[-1] < -900


def test_long_hiss_round_one_talker_is_no_second_talker(arc_model, scene):
    sound = np.random.default_rng(0).normal(0, 1e-4, (600 * RATE, 2)).astype(np.float32)
    sound[300 * RATE :][: 2 * RATE] += scene(40, seconds=2)
    (row,) = api.locate((sound, RATE), arc_model, sources="auto")
    assert error_deg(row, 40) < 2


def test_a_range_picks_one_talker_of_several(arc_model, mixture):
    rows = api.locate(mixture(-50, 0, 50), arc_model, sources="auto", azimuth_range=(35, 90))
    assert min(error_deg(row, 50) for row in rows if not row.notes) < 3


def test_memory_does_not_grow_with_two_talkers_length(arc_model, mixture, tmp_path):
    localizer, peaks = api.Localizer(arc_model, api.LocateOptions(sources=2)), []
    for repeats in (20, 20, 80):
        soundfile.write(tmp_path / "long.wav", np.tile(mixture(-45, 15)[0], (repeats, 1)), RATE)
        tracemalloc.start()
        assert len(localizer.locate(tmp_path / "long.wav")) == 2
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_a_track_holds_through_a_pause_ends_in_silence_and_picks_up_a_newcomer(arc_model, scene):
    def pause(seconds):
        return np.random.default_rng(0).normal(0, 1e-4, (round(seconds * RATE), 2))

    parts = (
        scene(35, seconds=1),
        # A frame longer, since the last frames of a window reach into the next.
        pause(0.8),
        scene(35, seconds=0.95),
        scene(-55, seconds=1),
        scene(35, seconds=1),
        pause(2.5),
    )
    rows = api.locate((np.concatenate(parts), RATE), arc_model, window_s=0.25, track=True, hold_s=1.5)
    assert len(rows) == 29
    assert [row.source for row in rows[:19]] == [1] * 11 + [2] * 4 + [1] * 4
    assert [row.notes for row in rows[5:7]] == [("held",)] * 2
    assert rows[6].radius_deg > rows[3].radius_deg
    assert [row.azimuth_deg for row in rows[:19]] == pytest.approx([35] * 11 + [-55] * 4 + [35] * 4, abs=2)
    assert [row.source for row in rows[-3:]] == [None] * 3


def test_a_track_crosses_180_degrees(sphere_model, scene):
    path = np.arange(140, 225, 5)
    sound = np.concatenate([scene(a, seconds=0.25, start=n / 4) for n, a in enumerate(path)])
    rows = api.locate((sound, RATE), sphere_model, window_s=0.25, track=True)
    assert {row.source for row in rows} == {1}
    assert np.median([error_deg(row, azimuth) for row, azimuth in zip(rows, path, strict=True)]) < 6
    assert error_deg(rows[-1], path[-1]) < 8


def test_several_talkers_keep_their_numbers(arc_model, mixture):
    rows = api.locate(mixture(-45, 25, seconds=4), arc_model, window_s=0.5, track=True, sources=2)
    tracks = {number: [row.azimuth_deg for row in rows if row.source == number] for number in (1, 2)}
    assert sum(map(len, tracks.values())) == len(rows) >= 14
    assert sorted(map(np.mean, tracks.values())) == pytest.approx([-45, 25], abs=2)
    assert max(map(np.ptp, tracks.values())) < 5


@pytest.fixture
def live(arc_model, scene, tmp_path):
    """A running `locate` that has been sent 1.6 s of a longer WAV, and the saved file's lines."""
    soundfile.write(tmp_path / "talk.wav", scene(-25, seconds=3, snr_db=10), RATE)
    command = [sys.executable, "-m", "binloc", "locate", "-", "-m", arc_model, "--window", "0.25", "--track"]
    content = (tmp_path / "talk.wav").read_bytes()
    saved = subprocess.run(command, input=content, capture_output=True, check=True).stdout.splitlines()
    from_file = subprocess.run([*command[:4], "talk.wav", *command[5:]], cwd=tmp_path, capture_output=True)
    assert from_file.stdout.replace(b"talk.wav", b"-").splitlines() == saved

    def start(*more):
        process = subprocess.Popen(
            [*command, *more], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )
        process.stdin.write(content[: 44 + 4 * round(1.6 * RATE)])
        return process

    return start, saved


def read_lines(process, count):
    seen = b""
    while seen.count(b"\n") < count and select.select([process.stdout], [], [], 60)[0]:
        if not (more := os.read(process.stdout.fileno(), 4096)):
            break
        seen += more
    return seen.splitlines()


def test_an_open_pipe_is_answered_as_it_arrives_and_ctrl_c_keeps_what_was_found(live, tmp_path):
    start, saved = live
    with start("--posterior", tmp_path / "maps.h5") as process:
        lines = read_lines(process, 7)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert lines == saved[:7]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["maps.h5.partial", "talk.wav"]
