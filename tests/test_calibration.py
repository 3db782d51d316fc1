"""Training from one take in which the head turns."""

import logging
import re
import tracemalloc

import numpy as np
import pytest
import rigs
import soundfile
from conftest import SPEECH
from hypothesis import given, settings
from hypothesis import strategies as st

from binloc import BinlocError, Label, RenderOptions, UsageError, evaluate, load_model, render, train
from binloc.core.space.directions import unit
from binloc.core.training import turning
from binloc.steps.poses import Poses

RATE = 16000
TIME_S = np.arange(0, 8.01, 0.02)


def log(lag_s=0.0, sign=1):
    return np.c_[TIME_S, sign * 90 * np.sin(2 * np.pi * (TIME_S - lag_s) / 8)]


def turned(head, dry=None, azimuth_deg=0):
    return render(head, dry, azimuth_deg=azimuth_deg, options=RenderOptions(pose=log(), snr_db=30)).samples


@pytest.fixture(scope="module")
def take(kemar):
    return turned(kemar)


@pytest.fixture(scope="module")
def error_deg(scene):
    azimuths = [-70, -35, -10, 25, 55]
    sounds = [(scene(azimuth), RATE) for azimuth in azimuths]
    return lambda model: evaluate(sounds, model, labels=azimuths).scores.lateral_error


@pytest.mark.parametrize("lag_s", [0, 0.07])
def test_the_logs_lag_is_found_and_allowed_for(take, error_deg, lag_s, caplog):
    caplog.set_level(logging.INFO)
    assert error_deg(train((take, RATE), pose=log(lag_s))) < 1
    assert int(re.search(r"by (-?\d+) ms", caplog.text)[1]) == pytest.approx(1000 * lag_s, abs=10)


def test_speech_beside_a_fan(kemar, error_deg):
    talk = turned(kemar, (np.resize(soundfile.read(SPEECH)[0], 8 * RATE), RATE))
    fan = render(kemar, azimuth_deg=60, options=RenderOptions(duration_s=8.5)).samples[: len(talk)]
    assert error_deg(train((talk + fan * (0.2 * talk.std() / fan.std()), RATE), pose=log())) < 1.5


def test_takes_with_a_folder_of_logs(binloc, kemar, take, error_deg, tmp_path):
    for name, samples in ("az0", take), ("az180", turned(kemar, azimuth_deg=180)):
        soundfile.write(tmp_path / f"{name}.wav", samples, RATE)
        np.savetxt(tmp_path / f"{name}.csv", log(sign=-1), delimiter=",", header="t,heading", comments="")
    line = "train", tmp_path, "--pattern", "az{azimuth}", "--pose", tmp_path, "--clockwise", "-o"
    assert binloc(*line, tmp_path / "az0.csv").status
    assert "warning" not in binloc(*line, tmp_path / "head.model").stderr
    model = load_model(tmp_path / "head.model")
    assert model.region.all_round
    assert error_deg(model) < 1


@pytest.mark.parametrize("azimuth_deg", [0, 50])
def test_yaw_the_wrong_way_is_refused(kemar, azimuth_deg):
    with pytest.raises(BinlocError, match=r"wrong way.*add --clockwise"):
        train((turned(kemar, None, azimuth_deg), RATE), pose=log(sign=-1), azimuth_deg=azimuth_deg)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"pose": log()[:200]}, BinlocError, "log spans"),
        ({"pose": log(sign=0)}, BinlocError, "turned too little"),
        ({"pose": np.c_[TIME_S, 90 * np.sin(2.5 * TIME_S)]}, BinlocError, "does not follow"),
        ({"azimuth_deg": 30}, UsageError, "go with a pose log"),
        ({"pose": log(), "impulse_responses": True}, UsageError, "for recorded takes"),
    ],
)
def test_what_cannot_be_learnt_from_is_refused(take, given, error, message):
    with pytest.raises(error, match=message):
        train((take, RATE), **given)


def test_silence_is_refused():
    with pytest.raises(BinlocError, match="is silent"):
        train((np.zeros((8 * RATE, 2)), RATE), pose=log())


@pytest.mark.parametrize("step", [1, 3])
def test_a_sheet_of_brief_spans_is_sent_to_pose(take, step):
    rows = log()[::step]
    spans = [Label("", -yaw, 0, start, end) for (start, yaw), end in zip(rows, rows[1:, 0], strict=False)]
    with pytest.raises(BinlocError, match=r"spans are too short.*--pose"):
        train([(take, RATE)], labels=[spans])


@settings(max_examples=10)
@given(st.lists(st.integers(-170, 170), min_size=2, max_size=5), st.integers(1, 4))
def test_each_frame_falls_in_one_cell(take, yaws, segments):
    spectra, pose = rigs.spectra(take[:RATE]), Poses(np.c_[np.linspace(0, 1, len(yaws)), yaws]).of("")
    cells = turning.pooled(
        np.array_split(spectra, segments, axis=1), rigs.SETTINGS, pose, unit(20), None, False
    )
    assert sum(cell.stats.frames for cell in cells) == spectra.shape[1]


def test_memory_does_not_grow_with_the_take(take):
    spectra = rigs.spectra(take[: 2 * RATE])
    pose = Poses([[second, 90 * (second % 2)] for second in range(50)]).of("")

    def peak_bytes(segments):
        tracemalloc.start()
        turning.pooled([spectra] * segments, rigs.SETTINGS, pose, unit(0), None, False)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    assert peak_bytes(24) < 1.2 * peak_bytes(4)
