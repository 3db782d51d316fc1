"""An output replaces only an earlier output of its own kind."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from sofa_files import write_sofa

import binloc as api
from binloc.io.hdf5 import writing
from binloc.io.labels import Label, write_labels
from binloc.io.overwriting import refuse_overwrite
from binloc.io.tables import text_output
from binloc.io.wav_writer import writing_audio
from binloc.steps.render import render_file, render_folder

KINDS = ("features", "model", "posterior", "wav", "sound", "picture", "table", "labels")
HDF5_KINDS = KINDS[:3]
NOISE = np.random.default_rng(0).normal(0, 0.1, (4000, 2))
# Each file that `folder` holds, and the kinds of output that may replace it.
REPLACED_BY = {
    "features.h5": ["features"],
    "model.h5": ["model"],
    "posterior.h5": ["posterior"],
    "cut.h5": HDF5_KINDS,
    "junk.h5": HDF5_KINDS,
    "linked.h5": [],
    "audio.h5": [],
    "head.sofa": [],
    "cut.sofa": [],
    "made.wav": ["wav", "sound"],
    "take.wav": ["wav"],
    "take.flac": [],
    "plot.png": ["picture"],
    "plot.svg": ["picture"],
    "found.csv": ["table"],
    "found.jsonl": ["table"],
    "trials.csv": ["table"],
    "labels.csv": ["labels"],
    "typed.txt": ["labels"],
    "notes.txt": ["table", "labels"],
    "labels.xlsx": [],
    "empty": KINDS,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("kinds")
    for kind in HDF5_KINDS:
        with writing(path / f"{kind}.h5", kind):
            pass
    with h5py.File(path / "linked.h5", "w") as file:
        file["data"] = h5py.ExternalLink("elsewhere.h5", "/")
    with writing_audio(path / "made.wav", 16000) as writer:
        writer.write(NOISE)
    soundfile.write(path / "take.wav", NOISE, 16000, "FLOAT")
    soundfile.write(path / "take.flac", NOISE, 16000)
    shutil.copy(path / "take.flac", path / "audio.h5")
    cut = write_sofa(path / "head.sofa").read_bytes()[:200]
    for name, content in {
        "cut.h5": cut,
        "cut.sofa": cut,
        "junk.h5": bytes(100),
        "plot.png": b"\x89PNG\r\n\x1a\n\0",
        "plot.svg": b'<?xml version="1.0"?>\n<svg/>',
        "found.csv": b"file,start,end,source,azimuth,elevation,radius,lateral,level,note\n",
        "found.jsonl": b'{"file": "a.wav", "azimuth": 3}\n',
        "trials.csv": b"file,start,end,true_azimuth,true_elevation,azimuth,elevation,radius,error,note\n",
        "labels.csv": b"file,start,end,azimuth\na.wav,0,1,30\n",
        "typed.txt": b"\xef\xbb\xbfDay 1\nRecording;Az (deg)\na;30\n",
        "notes.txt": b"old\n",
        "labels.xlsx": b"PK\3\4\0\0",
        "empty": b"",
    }.items():
        (path / name).write_bytes(content)
    return path


@pytest.mark.parametrize("name", REPLACED_BY)
def test_what_each_kind_may_replace(folder, name):
    allowed = []
    for kind in KINDS:
        try:
            refuse_overwrite([folder / name], kind)
            allowed.append(kind)
        except api.UsageError as error:
            assert str(error).startswith(f"{folder / name}: is ")
    assert allowed == list(REPLACED_BY[name])


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("locate lost.wav -m kemar -o", "take.wav"),
        ("locate lost.wav -m kemar -o", "labels.csv"),
        ("locate lost.wav -m kemar --posterior", "model.h5"),
        ("train lost.wav --pattern az{azimuth} -o", "head.sofa"),
        ("evaluate lost.wav -m kemar --pattern az{azimuth} -o", "model.h5"),
        ("extract lost.wav -o", "posterior.h5"),
        ("plot cues lost.wav -o", "take.flac"),
        ("render kemar --azimuth 0 -o", "take.flac"),
    ],
)
def test_commands_refuse_before_they_read_anything(binloc, folder, line, victim):
    before = (folder / victim).read_bytes()
    done = binloc(*line.split(), victim, cwd=folder)
    assert done.status == 2
    assert f"{victim}: is " in done.stderr and "lost.wav" not in done.stderr
    assert (folder / victim).read_bytes() == before


def test_the_writers_of_the_api_refuse_too(folder, arc_model):
    victim = folder / "take.flac"
    before = victim.read_bytes()
    for write in (
        lambda: api.save_model(api.load_model(arc_model), victim),
        lambda: api.extract(folder / "take.wav", victim),
        lambda: render_file("kemar", output=victim, azimuth_deg=0),
        lambda: write_labels(victim, []),
        lambda: text_output(victim).__enter__(),
    ):
        with pytest.raises(api.UsageError, match="is audio, which"):
            write()
    assert victim.read_bytes() == before


def test_a_linked_output_is_checked_and_replaced_where_it_leads(binloc, folder, tmp_path, arc_model):
    (tmp_path / "link.csv").symlink_to("real.csv")
    command = "locate", folder / "take.wav", "-m", arc_model, "-o", tmp_path / "link.csv"
    assert [binloc(*command).status for _ in range(2)] == [0, 0]
    assert (tmp_path / "link.csv").is_symlink()
    shutil.copy(arc_model, tmp_path / "real.csv.partial")
    assert "real.csv.partial: is a model" in binloc(*command).stderr


@pytest.mark.parametrize("name", ["mine.wav", "az+030.0_el+00.0.wav"])
def test_render_replaces_its_own_sheet_and_no_other(folder, tmp_path, name):
    output = tmp_path / "takes"
    for every_deg in (90, 180):
        assert render_folder(folder / "head.sofa", output=output, every_deg=every_deg)
    shutil.copy(folder / "take.wav", output / name)
    write_labels(output / "labels.csv", [Label(name, 30, 0)])
    with pytest.raises(api.UsageError, match="render did not make"):
        render_folder(folder / "head.sofa", output=output, every_deg=180)
    assert name in Path(output, "labels.csv").read_text()
