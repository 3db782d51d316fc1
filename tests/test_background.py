"""A background is read from the same channels as the sound that it is taken out of, at any gain."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import binloc as api
from binloc.core.features.background import excess, gain
from binloc.core.models.views import Views
from binloc.io.labels import Label
from binloc.steps.takes import by_recording, read_takes


@pytest.fixture(autouse=True)
def swapped(tmp_path, monkeypatch, scene):
    monkeypatch.chdir(tmp_path)
    fan = 0.3 * scene(-60, seconds=3, start=2.0)
    soundfile.write("fan.wav", fan[:, ::-1], 16000, "FLOAT")
    soundfile.write("take.wav", (scene(30, seconds=3) + fan)[:, ::-1], 16000, "FLOAT")
    for name in ("fan", "take"):
        api.extract(f"{name}.wav", f"{name}.h5", channels=[2, 1])


def test_training_reads_it_as_the_features_were_read():
    def sums(path, **options):
        recordings = by_recording([Label(path, 30, 0)])
        ((_, take),) = read_takes(recordings, "model", background="fan.wav", **options).labelled
        return take.stats.weighted

    np.testing.assert_allclose(sums("take.h5"), sums("take.wav", channels=(2, 1)), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(("sound", "background"), [("take.h5", "fan.wav"), ("take.wav", "fan.h5")])
def test_locating_refuses_other_channels_until_they_are_given(arc_model, sound, background):
    with pytest.raises(api.BinlocError, match=r"background fan.*Add --channels 2,1"):
        api.locate(sound, arc_model, background=background)
    (row,) = api.locate(sound, arc_model, background=background, channels=(2, 1))
    assert row.azimuth_deg == pytest.approx(30, abs=5)


def test_swapped_features_are_no_background_for_unswapped_audio(arc_model):
    with pytest.raises(api.BinlocError, match=r"background fan\.h5"):
        read_takes(by_recording([Label("take.wav", 30, 0)]), "model", background="fan.h5")
    with pytest.raises(api.BinlocError, match=r"background fan\.h5"):
        api.separate("take.wav", arc_model, background="fan.h5")


@given(seed=st.integers(0, 1000), nepers=st.floats(-6, 6), source_db=st.floats(-30, 10))
def test_the_gain_is_found_beside_a_source_from_elsewhere(seed, nepers, source_db):
    rng, frames = np.random.default_rng(seed), 10_000

    def from_one_direction():
        phase = rng.uniform(0, 2 * np.pi, 200)
        return np.stack([np.ones(200), np.ones(200), np.cos(phase), np.sin(phase)])

    fan = 0.8 * from_one_direction() + np.array([[0.2], [0.2], [0], [0]])
    total = frames * np.exp(nepers) * (fan + 10 ** (source_db / 10) * from_one_direction())
    found = gain(total, frames, fan)
    assert found == pytest.approx(np.exp(nepers), rel=0.05)
    assert excess(total, frames, fan, found) == pytest.approx(10 ** (source_db / 10), rel=0.1, abs=0.05)


def test_windows_under_different_whitenings_get_their_own_answers_in_a_batch(arc_model, scene, monkeypatch):
    fan = np.tile(0.1 * scene(-60, seconds=1, start=2.0), (6, 1))
    loudness = np.repeat([1, 0.03, 0.1, 0, 1, 0.1], 16000)[:, None]
    sound = fan + loudness * np.tile(scene(30, seconds=1), (6, 1))
    options, groups, grouped = {"window_s": 1, "background": (fan, 16000)}, [], Views.grouped

    def counted(views, stats):
        found = grouped(views, stats)
        groups.append(len(found[0]))
        return found

    monkeypatch.setattr(Views, "grouped", counted)
    together = api.locate((sound, 16000), arc_model, **options)
    assert max(groups) == 3
    stream = api.Stream(arc_model, 16000, **options)
    assert [row for block in np.split(sound, 12) for row in stream.push(block)] + stream.close() == together
