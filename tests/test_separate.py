import csv
import dataclasses
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from binloc.batch.inputs import find_inputs
from binloc.core.answers.location import LocateOptions
from binloc.core.diarization import evidence
from binloc.errors import BinlocError, UsageError
from binloc.io.model import load_model
from binloc.steps.extract import extract
from binloc.steps.locate import locate
from binloc.steps.separate import Separator, plan, separate

RATE = 16000


@pytest.fixture(scope="module")
def talkers(scene):
    """The one on the left is the louder."""
    return np.array([scene(50, seconds=2), 0.5 * scene(-40, seconds=2, start=2.0)])


@pytest.fixture
def mixture(tmp_path, talkers):
    return save(tmp_path / "mix.wav", talkers.sum(axis=0))


def save(path, samples, rate=RATE):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, "FLOAT")
    return path


def table(done):
    assert done.status == 0, done.stderr
    return list(csv.DictReader(io.StringIO(done.stdout.decode())))


def quality_db(found, truth):
    return 10 * np.log10(np.sum(truth**2) / np.sum((found - truth) ** 2))


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("model", ["arc_model", "sphere_model"])
def test_each_sound_is_the_talker_at_its_location(talkers, model, request):
    model, sound = request.getfixturevalue(model), (talkers.sum(axis=0), RATE)
    result = separate(sound, model, sources=2)
    assert result.locations == locate(sound, model, sources=2)
    for row, found in zip(result.locations, result.sounds, strict=True):
        truth = talkers[int(row.azimuth_deg < 0)]
        assert quality_db(found, truth) > quality_db(sound[0], truth) + 6
    np.testing.assert_allclose(result.sounds.sum(axis=0), sound[0], atol=1e-4)


def test_swapped_channels_come_out_left_first(talkers, arc_model):
    mixed = talkers.sum(axis=0)
    result = separate((mixed[:, ::-1], RATE), arc_model, sources=2, channels=(2, 1))
    np.testing.assert_allclose(result.sounds.sum(axis=0), mixed, atol=1e-4)


def test_folders_are_mirrored_at_the_rate_of_each_input_without_clipping(
    binloc, tmp_path, talkers, arc_model
):
    loud = soxr.resample(talkers.sum(axis=0), RATE, 44100)
    loud *= 3 / np.abs(loud).max()
    save(tmp_path / "in/day1/a.b.wav", loud, 44100)
    save(tmp_path / "in/quiet.wav", np.zeros((RATE, 2)))
    rows = table(binloc("separate", "in", "-m", arc_model, "-o", "=out", "-j", 2, cwd=tmp_path))
    written = ["day1/a.b.source1.wav", "day1/a.b.source2.wav"]
    assert [row["output"] for row in rows] == [*(f"./=out/{name}" for name in written), ""]
    assert (rows[2]["file"], rows[2]["azimuth"], names(tmp_path / "=out")) == ("in/quiet.wav", "", written)
    sounds, rates = zip(*(soundfile.read(tmp_path / row["output"]) for row in rows[:2]), strict=True)
    assert rates == (44100, 44100)
    np.testing.assert_allclose(sum(sounds), loud, atol=1e-3)


def test_a_pipe_gives_what_the_file_gives(binloc, tmp_path, mixture, arc_model):
    done = binloc("separate", "-", mixture, "-m", arc_model, "-o", tmp_path, stdin=mixture.read_bytes())
    outputs = [Path(row["output"]) for row in table(done)]
    assert [path.name for path in outputs[::2]] == ["stdin.source1.wav", "mix.source1.wav"]
    assert [path.read_bytes() for path in outputs[:2]] == [path.read_bytes() for path in outputs[2:]]


def test_only_a_run_that_succeeds_removes_stale_outputs(tmp_path, mixture, arc_model):
    (task,) = plan(find_inputs([mixture]), tmp_path / "out")
    save(tmp_path / "out/mix-2.wav", np.zeros((9, 2)))
    Separator(arc_model, LocateOptions(sources=3)).write(task)
    Separator(arc_model, LocateOptions(sources=2)).write(task)
    expected = ["mix-2.wav", "mix.source1.wav", "mix.source2.wav"]
    assert names(tmp_path / "out") == expected
    save(mixture, np.full((RATE, 2), np.nan))
    with pytest.raises(BinlocError, match="NaN"):
        Separator(arc_model).write(task)
    assert names(tmp_path / "out") == expected


def test_a_truncated_file_is_said_to_be_once(binloc, tmp_path, mixture, arc_model):
    mixture.write_bytes(mixture.read_bytes()[:-8000])
    done = binloc("separate", mixture, "-m", arc_model, "--sources", 1, "-o", tmp_path)
    assert soundfile.info(table(done)[0]["output"]).frames == 2 * RATE - 1000
    assert done.stderr.count("is truncated") == 1


@pytest.mark.parametrize(
    ("inputs", "folder", "message"),
    [
        (["mix.wav", "mix.source4.wav"], ".", "would destroy the input mix.source4.wav"),
        (["mix.wav", "mix.flac"], "out", "would both become out/mix.source1.wav"),
        (["mix.wav"], "mix.wav", "is not a folder"),
        (["mix.wav"], "-", "give -o a folder"),
    ],
)
def test_outputs_that_would_lose_something_are_refused(tmp_path, monkeypatch, inputs, folder, message):
    monkeypatch.chdir(tmp_path)
    for name in inputs:
        Path(name).touch()
    with pytest.raises(UsageError, match=message):
        plan(find_inputs(inputs), folder)


def test_features_and_other_methods_are_refused(tmp_path, mixture, arc_model):
    extract(mixture, tmp_path / "mix.h5")
    with pytest.raises(BinlocError, match="audio is needed"):
        separate(tmp_path / "mix.h5", arc_model)
    with pytest.raises(UsageError, match="classic method cannot separate"):
        separate(mixture, dataclasses.replace(load_model(arc_model), method="classic", head=None))


def test_memory_does_not_grow_with_the_recording(tmp_path, talkers, arc_model, monkeypatch):
    monkeypatch.setattr(evidence, "MOST_WINDOWS", 40)
    separator, peaks = Separator(arc_model, LocateOptions(sources=1)), []
    for repeats in (35, 100):
        path = save(tmp_path / "long.wav", np.tile(talkers[0], (repeats, 1)))
        tracemalloc.start()
        separator.write(*plan(find_inputs([path]), tmp_path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
