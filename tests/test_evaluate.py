import csv
import io
import json
from math import inf

import numpy as np
import pytest
import soundfile

from binloc.core.answers.location import LocateOptions, Location
from binloc.core.answers.metrics import Scores, paired, stretches, without_slivers
from binloc.errors import BinlocError
from binloc.steps.evaluate import evaluate
from binloc.steps.extract import extract
from binloc.steps.locate import locate

AZIMUTHS = (-60, -25, 15, 45)
PATTERN = "az{azimuth}"


def save(path, *parts):
    soundfile.write(path, np.concatenate(parts), 16000, "FLOAT")
    return path


def sheet(folder, *rows, header="file,azimuth,start,end"):
    (folder / "labels.csv").write_text("\n".join([header, *rows]))
    return folder / "labels.csv"


@pytest.fixture(scope="module")
def takes(tmp_path_factory, scene):
    folder = tmp_path_factory.mktemp("takes")
    for azimuth in AZIMUTHS:
        save(folder / f"az{azimuth}.wav", scene(azimuth))
    return folder


@pytest.fixture
def turns(tmp_path, scene):
    """A talker on the left for 1.5 s, then one on the right."""
    return save(tmp_path / "turns.wav", scene(40), scene(-30))


def test_whole_files_get_the_answers_of_locate(takes, arc_model):
    result = evaluate(takes, arc_model, pattern=PATTERN)
    assert (result.scores.sources, result.scores.missed, result.extra) == (4, 0, 0)
    assert result.scores.mean_error == pytest.approx(np.mean([trial.error_deg for trial in result.trials]))
    for trial in result.trials:
        (row,) = locate(trial.file, arc_model)
        assert (trial.start_s, trial.end_s, trial.azimuth_deg) == (0, 1.5, row.azimuth_deg)
        assert trial.error_deg == pytest.approx(abs(trial.true_azimuth_deg - row.azimuth_deg), abs=1e-3)
        assert trial.error_deg < 5


def test_spans_are_located_each_on_its_own_in_audio_and_features(turns, tmp_path, arc_model):
    labels = sheet(tmp_path, "turns,40,0.2,1.5", "turns,-30,1.5,3.2")
    extract(turns, tmp_path / "turns.h5")
    for path in (turns, tmp_path / "turns.h5"):
        trials = evaluate(path, arc_model, labels=labels).trials
        assert [(trial.start_s, trial.end_s) for trial in trials] == [(0.2, 1.5), (1.5, 3.0)]
        assert [trial.azimuth_deg for trial in trials] == pytest.approx([40, -30], abs=4)


def test_windows_take_the_labels_at_their_centres(turns, tmp_path, arc_model):
    options = LocateOptions(window_s=0.5)
    result = evaluate(turns, arc_model, labels=sheet(tmp_path, "turns,40,0.3,1.4"), options=options)
    later = [row for row in locate(turns, arc_model, window_s=0.5) if not 0.5 <= row.start_s < 1.5]
    assert [trial.start_s for trial in result.trials] == [0.5, 1.0]
    assert result.scores.mean_error < 5
    assert result.extra == sum(row.source is not None for row in later) >= 3


@pytest.mark.parametrize(("sources", "missed"), [(2, 0), (1, 1)])
def test_overlapping_rows_are_several_sources(tmp_path, scene, arc_model, sources, missed):
    path = save(tmp_path / "both.wav", scene(50, seconds=2) + 0.5 * scene(-40, seconds=2, start=2.0))
    labels = sheet(tmp_path, "both,-40", "both,50", header="file,azimuth")
    scores = evaluate(path, arc_model, labels=labels, options=LocateOptions(sources=sources)).scores
    assert (scores.sources, scores.missed) == (2, missed)
    assert scores.mean_error < 8


def test_a_label_of_the_whole_file_ends_with_it(turns, tmp_path, arc_model):
    labels = sheet(tmp_path, "turns,40,,", "turns,-30,1.5,3")
    trials = evaluate(turns, arc_model, labels=labels).trials
    assert [(trial.start_s, trial.true_azimuth_deg) for trial in trials] == [(0, 40), (1.5, 40), (1.5, -30)]


def test_spans_are_cut_where_they_overlap_and_slivers_dropped():
    cut = stretches([(0, 2.01), (2, 5), (4, inf), (-2, -1.9)])
    assert [stretch.active for stretch in cut] == [(3,), (0,), (0, 1), (1,), (1, 2), (2,)]
    assert without_slivers(cut) == cut[:2] + cut[3:]


def test_pairing_is_optimal_rather_than_greedy():
    rows = [Location(0, 1, n, azimuth, 0, 5, azimuth, -20) for n, azimuth in enumerate((9, 25, 170), 1)]
    trials, extra = paired("a", [(10, 0), (0, 0)], [*rows[:1], rows[1]._replace(elevation_deg=1), rows[2]])
    assert ([trial.azimuth_deg for trial in trials], extra) == ([25, 9], 1)


def test_a_span_past_the_end_is_refused(turns, tmp_path, arc_model):
    with pytest.raises(BinlocError, match=r"lasts 3\.00 s, but line 2 runs from 1500"):
        evaluate(turns, arc_model, labels=sheet(tmp_path, "turns,40,1500,3000"))


def test_mirrored_labels_are_pointed_out(binloc, takes, tmp_path, arc_model):
    labels = sheet(tmp_path, *(f"az{azimuth},{-azimuth}" for azimuth in AZIMUTHS), header="file,azimuth")
    command = "evaluate", takes, "-m", arc_model, "--labels", labels
    assert "add --clockwise" in binloc(*command).stderr
    done = binloc(*command, "--clockwise")
    assert (done.status, done.stderr) == (0, "")
    assert ["within", "10", "degrees", "100.0", "%"] in map(str.split, done.stdout.decode().splitlines())


def test_json_has_null_where_nothing_was_found(binloc, tmp_path, arc_model):
    path = save(tmp_path / "az20.wav", np.zeros((8000, 2)))
    done = binloc("evaluate", path, "-m", arc_model, "--pattern", PATTERN, "--format", "json")
    figures = json.loads(done.stdout)
    assert list(figures) == [*Scores._fields, "extra"]
    assert (figures["missed"], figures["mean_error"], figures["within_10"]) == (1, None, 0)


def test_a_bad_file_leaves_a_partial_table(binloc, takes, tmp_path, arc_model):
    (tmp_path / "az0.wav").write_text("not sound")
    output = tmp_path / "trials.csv"
    done = binloc("evaluate", takes, tmp_path, "-m", arc_model, "--pattern", PATTERN, "-o", output, "-j", 2)
    assert (done.status, output.exists()) == (1, False)
    assert "az0.wav" in done.stderr
    rows = list(csv.DictReader(io.StringIO((tmp_path / "trials.csv.partial").read_text())))
    assert sorted(float(row["true_azimuth"]) for row in rows) == list(AZIMUTHS)
    assert all(float(row["error"]) < 5 for row in rows)


def test_the_labels_are_never_replaced(binloc, turns, tmp_path, arc_model):
    labels = sheet(tmp_path, "turns,40,0,1")
    done = binloc("evaluate", turns, "-m", arc_model, "--labels", labels, "-o", labels)
    assert done.status == 2
    assert labels.read_text().endswith("turns,40,0,1")
