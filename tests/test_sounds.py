"""What the Python API takes as a sound."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import binloc

SAMPLES = np.zeros((4000, 2))


def test_lists_serve_as_pairs_and_as_samples(scene, arc_model):
    samples = scene(40, seconds=0.5).astype(float)
    expected = binloc.locate((samples, 16000), arc_model)
    assert expected[0].azimuth_deg == pytest.approx(40, abs=3)
    assert binloc.locate([samples, 16000], arc_model) == expected
    assert binloc.locate([samples.tolist(), 16000.0], arc_model) == expected


def test_channels_pick_the_ears_of_an_array(scene, arc_model):
    ears = scene(40)
    four = np.column_stack([ears, ears[:, ::-1]]), 16000
    assert binloc.locate(four, arc_model, channels=(4, 3)) == binloc.locate((ears, 16000), arc_model)
    separated = binloc.separate(four, arc_model, sources=1, channels=(3, 4))
    assert separated.locations[0].azimuth_deg == pytest.approx(-40, abs=3)
    np.testing.assert_allclose(separated.sounds[0], ears[:, ::-1], atol=1e-6)


WRONG = {
    "bare samples": (SAMPLES, "need their rate"),
    "two paths": (["a.wav", Path("b.wav")], "this list is neither"),
    "a generator": ((name for name in ["a.wav"]), "this generator is neither"),
    "nothing": (None, "NoneType"),
    "a descriptor": (0, "this int"),
    "the rate first": ((16000, SAMPLES), "in that order"),
    "three things": ((SAMPLES, 16000, 2), "this tuple"),
    "a rate in words": ((SAMPLES, "fast"), "rate of 'fast'"),
    "no rate": ((SAMPLES, None), "rate of None"),
    "no samples": ((None, 16000), "shape"),
    "ragged": (([[0.0, 0.0], [0.0]], 16000), "different lengths"),
    "channels first": ((SAMPLES.T, 16000), r"shape \(2, 4000\)"),
    "no channels chosen": ((np.zeros((4000, 4)), 16000), "4 channels"),
}


@pytest.mark.parametrize("call", [binloc.locate, binloc.separate])
@pytest.mark.parametrize(("sound", "cause"), WRONG.values(), ids=WRONG)
def test_what_is_no_sound_is_refused_with_the_cause(arc_model, call, sound, cause):
    with pytest.raises(binloc.BinlocError, match=cause):
        call(sound, arc_model)


@pytest.mark.parametrize("call", [binloc.info, binloc.load_model])
@pytest.mark.parametrize("path", [["a.wav"], None, SAMPLES], ids=["list", "None", "array"])
def test_what_is_no_path_is_refused(call, path):
    with pytest.raises(binloc.UsageError, match="give one path"):
        call(path)


def test_a_batch_takes_a_generator_of_paths(scene, arc_model, tmp_path):
    for azimuth in (-30, 50):
        soundfile.write(tmp_path / f"{azimuth}.wav", scene(azimuth), 16000)
    outcomes = binloc.Localizer(arc_model).batch(iter(sorted(tmp_path.glob("*.wav"))), jobs=1)
    assert [outcome.value[0].azimuth_deg for outcome in outcomes] == pytest.approx([-30, 50], abs=3)
