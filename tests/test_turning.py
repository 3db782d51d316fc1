"""Locating in the room's frame while the head turns, and what is said of motion when there is no log."""

import numpy as np
import pytest
import soundfile
from conftest import SPEECH
from hypothesis import given
from hypothesis import strategies as st
from rigs import RATE, error_deg

import binloc as api
from binloc.core.simulation.pair import spaced_pair
from binloc.core.simulation.responses import convolve
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import lateral_deg, unit
from binloc.core.space.pose import Pose, head_axes

VOICE = np.tile(soundfile.read(SPEECH, dtype="float32")[0][3000:-3000], 3)
TIME_S = np.arange(0, 3.01, 0.02)


def swing(yaw_deg=35, pitch_deg=0, roll_deg=0, about_deg=0, lag_s=0.0):
    """Rows of time, yaw, pitch and roll."""
    wave = np.sin(2 * np.pi * (TIME_S - lag_s) / 3)
    return np.c_[TIME_S, about_deg + yaw_deg * wave, pitch_deg * wave, roll_deg * wave]


def heard(head, log, *directions, rt60_s=0.35, seed=0):
    """Three seconds of still talkers, as (samples, rate), from responses at forty instants."""
    rng, listener, pose = np.random.default_rng(seed), Listener(head), Pose(log[:, 0], log[:, 1:])
    room, instants = Room.drawn(rng, rt60_s) if rt60_s else None, np.linspace(0, 3, 40)
    ears = 1e-3 * listener.noise(3 * RATE, rng)
    for n, direction in enumerate(directions):
        dry = VOICE[n * 30011 :][: 3 * RATE]
        for time_s, share in zip(instants, np.eye(len(instants)), strict=True):
            part = dry * np.interp(np.arange(len(dry)) / RATE, instants, share).astype(np.float32)
            ears += convolve(part, listener.brir(room, unit(*direction), 1.3, pose.at(time_s)))[:, : 3 * RATE]
    return 0.03 * ears.T / ears.std(), RATE


@pytest.fixture(scope="module")
def behind(kemar):
    return heard(kemar, swing(), (150, 10))


@pytest.mark.parametrize("lag_s", [0, 0.05])
def test_a_head_that_turns_answers_in_the_room_s_frame(behind, lag_s):
    (row,) = api.locate(behind, "human", pose=swing(lag_s=lag_s))
    assert abs(row.azimuth_deg - 150) < 5 and error_deg(row, 150, 10) < row.radius_deg < 60 and not row.notes


def test_pitch_and_roll_are_followed_too(kemar, sphere_model):
    log = swing(20, 25, -20, about_deg=170)
    (row,) = api.locate(heard(kemar, log, (-140, 20)), sphere_model, pose=log)
    assert error_deg(row, -140, 20) < 4


def test_a_track_keeps_its_place_and_lateral_stays_with_the_head(behind):
    log = swing()
    rows = [row for row in api.locate(behind, "human", pose=log, window_s=0.25, track=True) if row.source]
    assert {row.source for row in rows} == {1} and all(abs(row.azimuth_deg - 150) < 12 for row in rows[5:])
    for row in rows:
        yaw_deg = np.interp((row.start_s + row.end_s) / 2, *log.T[:2])
        toward = head_axes(yaw_deg) @ unit(row.azimuth_deg, row.elevation_deg)
        assert row.lateral_deg == pytest.approx(lateral_deg(toward))


@pytest.mark.parametrize("azimuth", [-30, 140])
def test_a_bare_pair_that_turns_tells_front_from_back(azimuth):
    sound = heard(spaced_pair(0.12, RATE), swing(), (azimuth, 0))
    (row,) = api.locate(sound, api.train(spacing_m=0.12), pose=swing())
    assert abs(row.azimuth_deg - azimuth) < 6 and row.radius_deg < 60


def test_a_model_of_the_front_finds_a_source_that_the_head_has_turned_to(kemar, arc_model, tmp_path, binloc):
    log = swing(about_deg=120)
    soundfile.write(tmp_path / "a.wav", *heard(kemar, log, (135, 0)))
    np.savetxt(tmp_path / "a.csv", log[:, :2] * [1, -1], "%.2f", ",", header="time,yaw", comments="")
    options = "--pose", "a.csv", "--clockwise", "--azimuth-range", 100, 200, "--posterior", "maps.h5"
    done = binloc("locate", "a.wav", "-m", arc_model, *options, cwd=tmp_path)
    *_, azimuth, _, radius, _, _, note = done.stdout.decode().splitlines()[1].split(",")
    assert abs(float(azimuth) - 135) < 3 and float(radius) < 15 and not note
    assert binloc("locate", "a.wav", "-m", arc_model, "--pose", "a.csv", "-o", "a.csv", cwd=tmp_path).status


def test_two_talkers_are_counted_and_placed(kemar, sphere_model):
    rows = api.locate(heard(kemar, swing(), (50, 0), (-130, 0)), sphere_model, pose=swing(), sources="auto")
    assert sorted(row.azimuth_deg for row in rows) == pytest.approx([-130, 50], abs=5)


def test_spans_are_scored_in_the_room_s_frame(behind, sphere_model):
    labels = [[api.Label("", 150, 10, 0.2, 1.4), api.Label("", 150, 10, 1.6, 2.9)]]
    assert api.evaluate([behind], sphere_model, labels=labels, pose=swing()).scores.mean_error < 10


@pytest.mark.parametrize("yaw_deg", [0, 37, -180, 725])
def test_a_head_that_is_still_gives_its_own_answer_turned(scene, sphere_model, yaw_deg):
    sound = scene(40, 20), RATE
    (own,) = api.locate(sound, sphere_model)
    (row,) = api.locate(sound, sphere_model, pose=Pose(np.array([0, 2.0]), np.array([[yaw_deg, 0, 0]] * 2)))
    assert error_deg(row, own.azimuth_deg + yaw_deg, own.elevation_deg) < 1.5


def test_yaw_that_turns_the_wrong_way_is_refused(kemar, sphere_model):
    sound, wrong = heard(kemar, swing(), (20, 0), rt60_s=0), swing(-35)
    with pytest.raises(api.BinlocError, match="add --clockwise"):
        api.locate(sound, sphere_model, pose=wrong)
    with pytest.raises(api.BinlocError, match="leave out --clockwise"):
        api.locate(sound, sphere_model, pose=swing(), clockwise=True, window_s=0.25)
    assert error_deg(api.locate(sound, sphere_model, pose=wrong, clockwise=True)[0], 20) < 3


def test_no_rows_are_given_past_the_end_of_the_log(behind):
    long = np.tile(behind[0], (8, 1)), RATE
    rows = api.Localizer("human", api.LocateOptions(window_s=0.1), pose=swing()).stream(long)
    with pytest.raises(api.BinlocError, match="spans 0 to 3 s"):
        next(rows)


def test_silence_has_no_direction_in_the_room_either():
    (row,) = api.locate((np.zeros((3 * RATE, 2)), RATE), "human", pose=swing(), sources="auto")
    assert row.source is None


def test_without_a_log_a_sweep_is_noted_and_the_radius_spans_it(kemar, arc_model):
    def rows(log):
        return [
            api.locate(heard(kemar, log, (at, 0), seed=at + 90), arc_model)[0] for at in (-40, -5, 20, 45)
        ]

    noted = [row for row in rows(swing(25)) if "moving" in row.notes]
    assert len(noted) >= 3 and all(row.radius_deg > 25 for row in noted)
    assert not any("moving" in row.notes for row in rows(swing(0)))


def test_without_a_log_tracks_that_drift_together_are_noted(kemar, arc_model):
    def noted(log):
        sound = heard(kemar, log, (55, 0), (-10, 0), rt60_s=0)
        rows = api.locate(sound, arc_model, window_s=0.25, track=True, sources=2)
        return np.mean(["turning" in row.notes for row in rows])

    assert noted(np.c_[TIME_S, 16 * TIME_S, 0 * TIME_S, 0 * TIME_S]) > 0.3 and noted(swing(0)) == 0


@given(st.floats(-400, 400), st.floats(-90, 90), st.floats(-180, 180))
def test_a_head_s_axes_are_a_rotation_that_faces_its_yaw_and_pitch(yaw_deg, pitch_deg, roll_deg):
    axes = head_axes([yaw_deg], pitch_deg, roll_deg)[0]
    assert axes @ axes.T == pytest.approx(np.eye(3)) and axes[0] == pytest.approx(unit(yaw_deg, pitch_deg))
