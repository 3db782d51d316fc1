"""An output replaces only an empty file, or one that binloc wrote as the same kind of output."""

import io
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest
import soundfile
from matplotlib.figure import Figure
from sofa_files import write_sofa

import binloc as api
from binloc.io.hdf5 import writing
from binloc.io.labels import Label, write_labels
from binloc.io.ownership import KINDS, may_replace, refuse_overwrite
from binloc.io.scores import Scored, write_scores, write_trials
from binloc.io.tables import LocationTable, location_writer, table_output
from binloc.steps.plot import save_figure
from binloc.steps.render import render_file, render_folder

NOISE = np.random.default_rng(0).normal(0, 0.1, (4000, 2))
FORMATS = ("png", "svg", "pdf")
SCORES = [("text", {}), ("json", {})]
SCORES += [(style, {"model": "a", "snr": "0"}) for style in ("text", "json", "jsonl", "csv")]
OURS = {
    "features": ["features.h5", "features-v1.h5"],
    "model": ["model.h5"],
    "posterior": ["posterior.h5"],
    "sound": ["made.wav"],
    "labels": ["labels.csv"],
    "table": ["found.csv", "found.jsonl", "trials.csv", "compared.csv"]
    + [f"{kind}-{len(names)}.{style}" for kind in ("scores", "turns") for style, names in SCORES],
    **{style: [f"turns.{style}"] for style in ("rttm", "audacity", "textgrid")},
    "picture": [*(f"plot.{kind}" for kind in FORMATS), "unsigned.svg", "unsigned.pdf"],
}
TYPED = {
    "notes.txt": b"Monday: moved the loudspeaker\n",
    "notes.h5": b"not HDF5\n",
    "notes.png": b"not a picture\n",
    "sheet.csv": b"file,azimuth,elevation\ntake.wav,30,0\n",
    "of-ours.csv": b"file,azimuth,elevation\nmade.wav,0,0\n",
    "take.csv": b"file,azimuth,elevation\ntake.wav,30,0\n",
    "remarks.csv": b"file,azimuth,elevation,remark\naz+000.0_el+00.0.wav,0,0,hums\n",
    "german.csv": b"Datei;Winkel\na.wav;30\n",
    "annotated.csv": b"file,start,end,source,azimuth,elevation,radius,lateral,level,note,who\n",
    "my-trials.csv": b"file,start,end,true_azimuth,true_elevation,azimuth,elevation,radius,error,note,who\n",
    "config.json": b'{"file": "a.wav", "azimuth": 3}\n',
    "named.rttm": b"SPEAKER a 1 0.000 1.000 <NA> <NA> source1 <NA> <NA>\n"
    b"SPEAKER a 1 2.000 1.000 <NA> <NA> ann <NA> <NA>\n",
    "audacity.txt": b"0.000000\t1.000000\tsource1: azimuth 0, elevation 0\n",
    "paper.pdf": b"%PDF-1.5\n/PTEX.InfoDict << /Creator (binloc) >>\n",
}
THEIRS = [*TYPED, "take.wav", "take.flac", "head.sofa", "cut.h5", "collection.h5"]
THEIRS += [f"figure.{kind}" for kind in FORMATS]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, arc_model):
    path = tmp_path_factory.mktemp("kinds")
    for name, content in TYPED.items():
        (path / name).write_bytes(content)
    soundfile.write(path / "take.wav", NOISE, 16000, "FLOAT")
    soundfile.write(path / "take.flac", NOISE, 16000)
    (path / "cut.h5").write_bytes(write_sofa(path / "head.sofa").read_bytes()[:200])

    api.extract(path / "take.wav", path / "features.h5")
    shutil.copy(Path(__file__).parent / "fixtures/features-v1.h5", path)
    shutil.copy(arc_model, path / "model.h5")
    with writing(path / "posterior.h5", "posterior"):
        pass
    with h5py.File(path / "collection.h5", "w") as file, h5py.File(path / "features.h5") as features:
        file.copy(features, "first")
    render_file(path / "head.sofa", output=path / "made.wav", azimuth_deg=0)
    render_folder(path / "head.sofa", output=path, every_deg=180)

    rows = api.locate(path / "take.wav", arc_model)
    turn = api.Location(0.5, 1.0, 1, -30.0, 0.0, 5.0, -30.0, -20.0)
    scored = api.evaluate(path / "take.wav", arc_model, labels=path / "sheet.csv")
    for name, write in {
        "found.csv": lambda out: location_writer(out, "csv")("a.wav", rows),
        "found.jsonl": lambda out: location_writer(out, "jsonl")("a.wav", rows),
        "trials.csv": lambda out: write_trials(out, {"a": scored}),
        "compared.csv": lambda out: write_trials(out, {"a": scored, "b": scored}),
    }.items():
        write(text := io.StringIO())
        (path / name).write_text(text.getvalue())
    for style in ("rttm", "audacity", "textgrid"):
        with LocationTable(str(path / f"turns.{style}"), style, ["a b.wav"]).writing(lambda: True) as write:
            write("a b.wav", [turn])

    for kind, each in {"scores": scored, "turns": api.evaluate_turns([turn], path / "named.rttm")}.items():
        for style, names in SCORES:
            with open(path / f"{kind}-{len(names)}.{style}", "w") as out:
                write_scores(out, [Scored(names, each.figures)], style)

    figure = Figure(figsize=(9, 3))
    for kind in FORMATS:
        save_figure(figure, path / f"plot.{kind}")
        figure.savefig(path / f"figure.{kind}")
    figure.savefig(path / "unsigned.svg", metadata={"Date": None})
    figure.savefig(path / "unsigned.pdf", metadata={"CreationDate": None})
    return path


@pytest.mark.parametrize(
    ("name", "kinds"), [*((x, [kind]) for kind in OURS for x in OURS[kind]), *((x, []) for x in THEIRS)]
)
def test_what_each_kind_may_replace(folder, name, kinds):
    assert [kind for kind in KINDS if may_replace(folder / name, kind)] == kinds


def test_any_kind_may_replace_an_empty_file(tmp_path):
    (tmp_path / "empty").touch()
    assert all(may_replace(tmp_path / "empty", kind) for kind in KINDS)


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        ("locate lost.wav -m kemar -o", "notes.txt"),
        ("locate lost.wav -m kemar --posterior", "model.h5"),
        ("train lost.wav --pattern az{azimuth} -o", "cut.h5"),
        ("evaluate lost.wav -m kemar --pattern az{azimuth} -o", "german.csv"),
        ("extract lost.wav -o", "notes.h5"),
        ("plot cues lost.wav -o", "figure.pdf"),
        ("render kemar --azimuth 0 -o", "take.wav"),
    ],
)
def test_commands_refuse_before_they_read_anything(binloc, folder, line, victim):
    before = (folder / victim).read_bytes()
    done = binloc(*line.split(), victim, cwd=folder)
    assert done.status == 2
    assert f"{victim}: is not " in done.stderr and "lost.wav" not in done.stderr
    assert (folder / victim).read_bytes() == before


def test_the_writers_of_the_api_refuse_too(folder, arc_model):
    for name, write in {
        "notes.h5": lambda victim: api.save_model(api.load_model(arc_model), victim),
        "collection.h5": lambda victim: api.extract(folder / "take.wav", victim),
        "take.wav": lambda victim: render_file("kemar", output=victim, azimuth_deg=0),
        "sheet.csv": lambda victim: write_labels(victim, []),
        "notes.txt": lambda victim: table_output(victim).__enter__(),
        "figure.png": lambda victim: save_figure(Figure(), victim),
    }.items():
        before = (folder / name).read_bytes()
        with pytest.raises(api.UsageError, match="that binloc made, and would be destroyed"):
            write(folder / name)
        assert (folder / name).read_bytes() == before


def test_the_same_labels_may_be_written_again(tmp_path):
    for _ in range(2):
        write_labels(tmp_path / "labels.csv", [Label("mine.wav", 30, 0)])
    assert (tmp_path / "labels.csv").read_text() == "file,azimuth,elevation\nmine.wav,30,0\n"


@pytest.mark.parametrize(
    "line",
    [
        "locate a.wav -m kemar -o x.rttm",
        "locate a.wav -m kemar -o x.TextGrid",
        "locate a.wav -m kemar -o x.csv.gz",
        "locate a.wav -m kemar --posterior x.npy",
        "evaluate a.wav -m kemar --pattern az{azimuth} -o x.xlsx",
        "train a.wav --pattern az{azimuth} -o x.sofa",
        "extract a.wav -o x.parquet",
        "separate a.wav -m kemar -o x.wav",
        "render kemar --every 90 -o x.flac",
    ],
)
def test_the_suffix_of_another_format_is_refused(binloc, tmp_path, line):
    done = binloc(*line.split(), cwd=tmp_path)
    assert (done.status, list(tmp_path.iterdir())) == (2, [])
    assert done.stderr.startswith(f"error: {line.split()[-1]}: ")


def test_a_suffix_that_names_no_format_is_free(tmp_path):
    for name in ("x", "x.txt", "x.out", "day1.2"):
        refuse_overwrite([tmp_path / name], "table")
        with table_output(tmp_path / name) as stream:
            stream.write(name)
        assert (tmp_path / name).read_text() == name


def test_a_linked_output_is_checked_and_replaced_where_it_leads(binloc, folder, tmp_path, arc_model):
    (tmp_path / "link.csv").symlink_to("real.csv")
    command = "locate", folder / "take.wav", "-m", arc_model, "-o", tmp_path / "link.csv"
    assert [binloc(*command).status for _ in range(2)] == [0, 0]
    assert (tmp_path / "link.csv").is_symlink()
    shutil.copy(arc_model, tmp_path / "real.csv")
    assert "link.csv: is not a table" in binloc(*command).stderr


@pytest.mark.parametrize("name", ["mine.wav", "az+030.0_el+00.0.wav"])
def test_render_replaces_its_own_sheet_and_no_other(folder, tmp_path, name):
    sheet = tmp_path / "labels.csv"
    render_folder(folder / "head.sofa", output=tmp_path, every_deg=90)
    sheet.chmod(0o600)
    render_folder(folder / "head.sofa", output=tmp_path, every_deg=180)
    assert stat.S_IMODE(sheet.stat().st_mode) == 0o600
    shutil.copy(folder / "take.wav", tmp_path / name)
    write_labels(sheet, [Label(name, 30, 0)])
    with pytest.raises(api.UsageError, match="is not a label sheet that binloc made"):
        render_folder(folder / "head.sofa", output=tmp_path, every_deg=180)
    assert name in sheet.read_text()
