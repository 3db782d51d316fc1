import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile

from binloc.batch.inputs import find_inputs
from binloc.core.features.stft import Settings
from binloc.errors import BinlocError, UsageError
from binloc.io.features import origin_of
from binloc.io.hdf5 import writing
from binloc.steps.extract import extract, extract_all, plan


@pytest.fixture(autouse=True)
def takes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("takes/day1").mkdir(parents=True)
    for seed, name in enumerate(["takes/day1/a.wav", "takes/b.2.flac"]):
        soundfile.write(name, np.random.default_rng(seed).normal(0, 0.1, (4000, 2)), 16000)
        os.utime(name, (1000, 1000))


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file())


def test_a_folder_is_mirrored_and_bad_files_are_named(binloc):
    Path("takes/bad.wav").write_bytes(b"RIFF")
    status, out, err = binloc("extract", "takes", "lost.wav", "-o", "out")
    assert (status, out) == (1, b"")
    assert files("out") == ["b.2.h5", "day1/a.h5"]
    bad, lost, summary = err.splitlines()
    assert "takes/bad.wav" in bad and "lost.wav" in lost and "2 of 4" in summary


def test_a_pipe_gives_the_bytes_of_a_file(binloc):
    extract("takes/day1/a.wav", "a.h5")
    piped = binloc("extract", "-", "-o", "-", stdin=Path("takes/day1/a.wav").read_bytes())
    assert piped == (0, Path("a.h5").read_bytes(), "")


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (["--rate", 48000], Settings(48000, 1536, 768)),
        (["--rate", 8000], Settings(8000, 256, 128)),
        (["--frame", 1024], Settings(16000, 1024, 512)),
        (["--hop", 128], Settings(16000, 512, 128)),
    ],
)
def test_settings_left_out_follow_those_given(binloc, options, settings):
    assert binloc("extract", "takes/day1/a.wav", "-o", "a.h5", *options).status == 0
    assert origin_of("a.h5", settings).duration_s == 0.25


def redone(folder="takes", **options):
    outcomes = list(extract_all(plan(find_inputs([folder]), "out"), update=True, **options))
    assert not any(outcome.error for outcome in outcomes)
    return [Path(outcome.item.output).name for outcome in outcomes if not outcome.value]


def test_update_redoes_only_what_is_stale():
    for options in ({"settings": Settings(hop_samples=128)}, {}, {"channels": (2, 1)}, {}):
        assert redone(**options) == ["b.2.h5", "a.h5"]
        assert redone(**options) == []
    os.utime("out/b.2.h5", (999, 999))
    assert redone() == ["b.2.h5"]
    with h5py.File("out/day1/a.h5", "r+") as older:
        del older.attrs["samples_crc32"]
    assert redone() == ["a.h5"]


@pytest.mark.parametrize("change", ["last sample", "ears", "rate"])
def test_update_sees_another_take_under_an_old_name_and_time(change):
    redone()
    samples, rate_hz = soundfile.read("takes/day1/a.wav")
    samples[-1] += 0.01 * (change == "last sample")
    samples = samples[:, ::-1] if change == "ears" else samples
    soundfile.write("takes/day1/a.wav", samples, rate_hz + (change == "rate"))
    os.utime("takes/day1/a.wav", (1000, 1000))
    assert redone() == ["a.h5"]
    extract("takes/day1/a.wav", "fresh.h5")
    assert Path("out/day1/a.h5").read_bytes() == Path("fresh.h5").read_bytes()


def test_the_container_does_not_change_the_bytes():
    soundfile.write("a.flac", *soundfile.read("takes/day1/a.wav", dtype="int16"))
    extract("a.flac", "flac.h5")
    extract("takes/day1/a.wav", "wav.h5")
    assert Path("flac.h5").read_bytes() == Path("wav.h5").read_bytes()


def test_a_list_of_sources_is_wrong_usage():
    with pytest.raises(UsageError, match="one path"):
        extract(["takes/day1/a.wav"], "a.h5")


def test_the_command_leaves_current_outputs_alone(binloc):
    extract("takes/b.2.flac", "out/b.2.h5")
    before = os.stat("out/b.2.h5").st_ino
    assert binloc("extract", "takes", "-o", "out", "--update") == (0, b"", "1 of 2 up to date\n")
    assert os.stat("out/b.2.h5").st_ino == before
    assert files("out") == ["b.2.h5", "day1/a.h5"]


@pytest.mark.parametrize(
    ("names", "output", "cause"),
    [
        (["takes"], "one.h5", "there are 2"),
        (["takes"], "-", "there are 2"),
        (["-"], "out", "standard input has no name"),
        (["takes/day1", "a.flac"], "out", "takes/day1/a.wav and a.flac would both become out/a.h5"),
        (["Take.wav", "take.flac"], "out", "Take.wav and take.flac would both become"),
        (["\u00e9.wav", "e\u0301.wav"], "out", "would both become"),
        (["takes/day1"], "takes/b.2.flac", "not a folder"),
    ],
)
def test_impossible_plans_are_refused(names, output, cause):
    with pytest.raises(UsageError, match=cause):
        plan(find_inputs(names), output)


def test_a_file_named_twice_is_extracted_once():
    assert len(plan(find_inputs(["takes/day1", "./takes/day1/a.wav"]), "out")) == 1


def test_an_input_is_never_replaced(binloc):
    shutil.copy("takes/day1/a.wav", "sound.h5")
    Path("list.h5").write_text("takes/day1/a.wav\n")
    before = {name: Path(name).read_bytes() for name in ("sound.h5", "list.h5")}
    with pytest.raises(BinlocError, match=r"sound\.h5"):
        extract("sound.h5", "./sound.h5")
    with pytest.raises(BinlocError, match=r"sound\.h5"):
        plan(find_inputs(["sound.h5"]), ".")
    assert binloc("extract", "--files-from", "list.h5", "-o", "list.h5").status != 0
    assert before == {name: Path(name).read_bytes() for name in before}


def test_a_model_is_never_replaced():
    with writing("head.h5", "model"):
        pass
    before = Path("head.h5").read_bytes()
    with pytest.raises(BinlocError, match="is not a feature file"):
        extract("takes/day1/a.wav", "head.h5")
    assert Path("head.h5").read_bytes() == before
