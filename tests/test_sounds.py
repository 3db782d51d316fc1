"""What the Python API takes as a sound."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import binloc
from binloc.core.space.directions import angles
from binloc.core.space.spacing import within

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


ARC = list(range(-90, 91, 15))


@pytest.fixture(scope="module")
def takes(scene):
    return [(scene(azimuth, seconds=1), 16000) for azimuth in ARC]


def test_arrays_train_and_score_as_their_files_do(takes, tmp_path):
    paths = [tmp_path / f"{n:02}_{azimuth}.wav" for n, azimuth in enumerate(ARC)]
    for path, take in zip(paths, takes, strict=True):
        soundfile.write(path, *take, "FLOAT")
    model = binloc.train(paths, pattern="*_{azimuth}")
    expected = binloc.evaluate(paths, model, pattern="*_{azimuth}").scores
    assert expected.mean_error < 3
    assert binloc.evaluate(takes, binloc.train(takes, labels=ARC), labels=np.array(ARC)).scores == expected
    assert binloc.evaluate(paths, model, labels=[(azimuth, 0) for azimuth in ARC]).scores == expected
    result = binloc.evaluate(iter(takes), model, labels=np.negative(ARC), clockwise=True, jobs=2)
    assert result.scores == expected and result.trials[2].file == "inputs[2]"


def test_labels_cut_an_array_into_spans(takes):
    whole = np.concatenate([samples for samples, _ in takes]), 16000
    spans = [binloc.Label("", azimuth, 0, n, n + 1) for n, azimuth in enumerate(ARC)]
    result = binloc.evaluate([whole], binloc.train([whole], labels=[spans[::-1]]), labels=[spans])
    assert [trial.azimuth_deg for trial in result.trials] == pytest.approx(ARC, abs=6)


def test_an_array_may_hold_several_sources(scene, arc_model):
    both = scene(-45, seconds=2) + scene(30, seconds=2, start=2.1), 16000
    options = binloc.LocateOptions(sources=2)
    result = binloc.evaluate([both], arc_model, labels=[[(30, 0), (-45, 0)]], options=options)
    assert [trial.error_deg < 4 for trial in result.trials] == [True, True]


def test_hrirs_train_as_arrays(kemar, takes):
    arc = kemar.select(within(kemar.doa, (-90, 90), (0, 0)))
    model = binloc.train((arc.ir, angles(arc.doa)[0], arc.rate_hz))
    assert binloc.evaluate(takes, model, labels=ARC).scores.mean_error < 3


@pytest.mark.parametrize(
    ("inputs", "keywords", "message"),
    [
        ([(SAMPLES, 16000)], {}, "directions as a list"),
        ([(SAMPLES, 16000)], {"labels": "labels.csv"}, "directions as a list"),
        ((SAMPLES, 16000), {"labels": [30, 0]}, "inputs as a list"),
        ([(SAMPLES, 16000)], {"labels": 30}, "labels as a list"),
        ([SAMPLES], {"labels": [30]}, "need their rate"),
        ([(SAMPLES, 16000)], {"labels": [30, 0]}, "2 entries for 1 inputs"),
        ([(SAMPLES, 16000)], {"labels": [(30, 120)]}, r"labels\[0\]"),
        ([(SAMPLES, 16000)], {"labels": [np.nan]}, r"labels\[0\]"),
        ([(SAMPLES, 16000)], {"labels": [[]]}, r"labels\[0\]"),
        ([(SAMPLES, 16000)], {"labels": [binloc.Label("", 0, 0, 2, 1)]}, "a later end_s"),
        ([(SAMPLES, 16000)], {"labels": [binloc.Label("", 0, 0, 1, 2)]}, "but a label runs"),
        ([(SAMPLES, 16000)], {"labels": [0], "pattern": "{azimuth}"}, "leave out pattern"),
        ([(SAMPLES, 16000), (SAMPLES.T, 16000)], {"labels": [0, 30]}, r"inputs\[1\]: has the shape"),
    ],
)
def test_bad_arrays_and_directions_are_named(arc_model, inputs, keywords, message):
    with pytest.raises(binloc.BinlocError, match=message):
        binloc.train(inputs, **keywords)
    with pytest.raises(binloc.BinlocError, match=message):
        binloc.evaluate(inputs, arc_model, **keywords)


def test_a_take_has_one_direction_at_a_time():
    with pytest.raises(binloc.UsageError, match="two directions at once"):
        binloc.train([(SAMPLES, 16000)], labels=[[(30, 0), (60, 0)]])
