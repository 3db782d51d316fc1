"""Scoring tables of answers, turns, and groups of trials."""

import csv
import io
import json
from math import isnan

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate

import binloc as api
from binloc.core.answers.evaluation import Evaluation
from binloc.core.answers.metrics import Trial
from binloc.io.tables import location_writer


def typed(path, *lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def annotation(turns):
    made = Annotation(uri="a")
    for n, (start, length, who) in enumerate(turns):
        made[Segment(start / 10, (start + length) / 10), n] = who
    return made.support()


TURNS = st.tuples(st.integers(0, 80), st.integers(1, 40), st.sampled_from("abcd"))


@given(st.lists(TURNS, min_size=1, max_size=8), st.lists(TURNS, max_size=8), st.sampled_from([0, 0.25, 0.5]))
def test_diarization_error_agrees_with_pyannote(tmp_path_factory, truth, found, collar_s):
    folder = tmp_path_factory.getbasetemp()
    truth, found = annotation(truth), annotation(found)
    (folder / "truth.rttm").write_text(truth.to_rttm())
    (folder / "found.rttm").write_text(found.to_rttm())
    theirs = DiarizationErrorRate(collar_s)(truth, found, detailed=True, uem=Timeline([Segment(0, 20)]))
    ours = api.evaluate_turns(folder / "found.rttm", folder / "truth.rttm", collar_s=collar_s)
    parts = [theirs[key] for key in ("total", "missed detection", "false alarm", "confusion")]
    assert ours.recordings[0][:4] == pytest.approx(parts, abs=1e-6)
    if theirs["total"]:
        assert ours.scores.diarization_error == pytest.approx(100 * theirs["diarization error rate"])


@pytest.mark.parametrize(
    "truth",
    [
        ["file,start,end,speaker", "in/my talk.wav,0,4,Ann Lee", "in/my talk.wav,4,10,Ann Ray"],
        ["file,azimuth,elevation,start,end", "my talk,30,0,0,4", "my talk,-30,0,4,10"],
        ["start;end;name", "0:00;0:02;Ann", "0:02;0:04;ANN.", "0:04;0:10;Bo"],
    ],
)
def test_a_sheet_names_its_talkers_or_gives_their_directions(tmp_path, truth):
    found = typed(
        tmp_path / "found.rttm",
        ";; a comment",
        "SPKR-INFO my_talk 1 <NA> <NA> <NA> unknown x <NA> <NA>",
        "SPEAKER my_talk 1 1 4 <NA> <NA> x <NA> <NA>",
        "SPEAKER\tmy_talk 1 5 8 <NA> <NA> y <NA>",
    )
    scores = api.evaluate_turns(found, typed(tmp_path / "truth.csv", *truth)).scores
    assert scores == pytest.approx((10, 50, 10, 30, 10, 2, 2))


def test_a_recording_with_no_turns_is_missed(binloc, tmp_path):
    typed(tmp_path / "truth.csv", "file,start,end,who,room", "a,0,1,ann,hall", "b,0,3,ann,lab")
    typed(tmp_path / "found.csv", "file,start,end,source,note", "a.wav,0,1,1,", "a.wav,1,2,1,held")
    command = "evaluate", "--answers", "found.csv", "--labels", "truth.csv", "--turns"
    done = binloc(*command, cwd=tmp_path)
    assert "no rows for 1 of 2 recordings" in done.stderr
    assert ["diarization", "error", "75.0", "%"] in map(str.split, done.stdout.decode().splitlines())
    rooms = json.loads(binloc(*command, "--by", "room", "--format", "json", cwd=tmp_path).stdout)
    assert [(row["room"], row["missed_speech"]) for row in rooms] == [("hall", 0), ("lab", 100)]


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("x.rttm", ["SPEAKER a 1 0 1 <NA> <NA> Ann Lee <NA>"], "line 1: .* no blanks in names"),
        ("x.rttm", ["", "SPEAKER a 1 0 -1 <NA> <NA> x <NA> <NA>"], "line 2: the duration"),
        ("x.rttm", ["SPEAKER b 1 0 1 <NA> <NA> x <NA> <NA>"], "names none of the recordings"),
        ("x.jsonl", ['{"file": "a"}'], "give CSV"),
        ("x.csv", ["file,start,end", "a,0,1"], "does not say who spoke"),
        ("x.csv", ["file,start,end,speaker", "a,5,1,x"], "line 2: the end, 1 s, is before"),
        ("x.csv", ["file,start,end,speaker", "a,0,1,x", "a,1,2,"], "line 3: the talker is empty"),
    ],
)
def test_bad_turns_are_refused_with_the_cause(tmp_path, name, lines, message):
    truth = typed(tmp_path / "truth.rttm", "SPEAKER a 1 0 1 <NA> <NA> x <NA> <NA>")
    with pytest.raises(api.BinlocError, match=message):
        api.evaluate_turns(typed(tmp_path / name, *lines), truth)


@pytest.fixture(scope="module")
def takes(tmp_path_factory, scene):
    folder = tmp_path_factory.mktemp("conditions")
    rows = ["file,azimuth,SNR (dB),note"]
    for snr_db in (20, -5):
        for azimuth in (-40, 25):
            name = f"snr{snr_db}_az{azimuth}.wav"
            soundfile.write(folder / name, scene(azimuth, snr_db=snr_db), 16000, "FLOAT")
            rows.append(f"{name},{azimuth},{snr_db},=1+1")
    typed(folder / "labels.csv", *rows)
    return folder


@pytest.mark.parametrize("options", [{}, {"window_s": 0.4, "step_s": 0.3, "track": True}])
def test_a_table_from_locate_scores_as_its_model_does(takes, tmp_path, arc_model, options):
    with open(tmp_path / "found.csv", "w") as stream:
        write = location_writer(stream, "csv")
        for path in sorted(takes.glob("*.wav")):
            write(str(path), api.locate(path, arc_model, **options))
    direct = api.evaluate(takes, arc_model, labels=takes / "labels.csv", options=api.LocateOptions(**options))
    for labels in {"labels": takes / "labels.csv"}, {"pattern": "*_az{azimuth}"}:
        read = api.evaluate_answers(tmp_path / "found.csv", **labels)
        assert read.figures == pytest.approx(direct.figures, abs=0.01)


def test_another_tool_may_leave_out_times_radii_and_files(tmp_path):
    truth = typed(tmp_path / "truth.csv", "file,azimuth", "a,30", "b,-20", "c,0", "d,0")
    found = typed(
        tmp_path / "x.csv", "file;azimuth (clockwise)", "a.wav;-33", "b.wav;21", "b.wav;90", "c.wav;NaN"
    )
    result = api.evaluate_answers(found, labels=truth)
    assert (result.scores[:3], result.extra) == (pytest.approx((4, 2, 2)), 1)
    assert isnan(result.scores.radius_held)


def test_turns_answer_the_spans_that_they_fill(tmp_path):
    truth = typed(tmp_path / "truth.csv", "file,azimuth,start,end", "a,30,0,4", "a,-20,3,6", "a,90,8,9")
    turns = "a,0,1.8,1,31", "a,2.2,4.1,1,31", "a,3.1,6,2,-22", "a,8,8.2,2,-22"
    result = api.evaluate_answers(
        typed(tmp_path / "x.csv", "file,start,end,source,azimuth", *turns), labels=truth
    )
    assert ([trial.azimuth_deg for trial in result.trials], result.extra) == ([31, 31, -22, -22, None], 0)


def test_held_rows_are_not_extra_sources(tmp_path):
    truth = typed(tmp_path / "truth.csv", "file,azimuth,start,end", "a,30,0,2")
    rows = "a,0,1,1,30,", "a,1,2,1,30,held", "a,2,3,1,30,held", "a,3,4,1,30,"
    found = typed(tmp_path / "x.csv", "file,start,end,source,azimuth,note", *rows)
    result = api.evaluate_answers(found, labels=truth)
    assert (result.scores[:2], result.extra) == ((2, 0), 1)


def test_each_model_has_a_row_for_each_value(binloc, takes, arc_model):
    command = "evaluate", takes, "--labels", takes / "labels.csv", "-m", arc_model, "-m", "kemar"
    done = binloc(*command, "--by", "azimuth", "--intervals", "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(done.stdout.decode())))
    expected = [(model, azimuth, "2") for model in (str(arc_model), "kemar") for azimuth in ("-40", "25")]
    assert [(row["model"], row["azimuth"], row["sources"]) for row in rows] == expected
    assert all(
        float(x["mean_error_low"]) <= float(x["mean_error"]) <= float(x["mean_error_high"]) for x in rows
    )


def test_trials_keep_the_columns_of_a_sheet_or_the_fields_of_a_pattern(binloc, takes, arc_model):
    done = binloc("evaluate", takes, "--labels", takes / "labels.csv", "-m", arc_model, "--format", "csv")
    header, first, *_ = csv.reader(io.StringIO(done.stdout.decode()))
    assert (header[9:], first[10:]) == (
        ["note", "SNR (dB)", "label_note", "model"],
        ["-5", "'=1+1", str(arc_model)],
    )
    groups = api.evaluate(takes, arc_model, pattern="snr{snr}_az{azimuth}").by("snr")
    assert {key: [x.file.count("snr20_") for x in part.trials] for key, part in groups.items()} == {
        ("-5",): [0, 0],
        ("20",): [1, 1],
    }


def test_a_model_scores_as_its_turns_do(binloc, scene, arc_model, tmp_path):
    soundfile.write(
        tmp_path / "my talk.wav", np.concatenate([scene(50, seconds=3), scene(-40, seconds=3)]), 16000
    )
    typed(tmp_path / "truth.rttm", *(f"SPEAKER my_talk 1 {at} 3 <NA> <NA> s{at} <NA> <NA>" for at in (0, 3)))
    typed(tmp_path / "nobody.csv", "file,start,end,source")
    binloc("diarize", "my talk.wav", "-m", arc_model, "-o", "found.csv", cwd=tmp_path)
    answers = "--answers", "found.csv", "--answers", "nobody.csv", "--format", "json"
    done = binloc(
        "evaluate", "my talk.wav", "-m", arc_model, "--labels", "truth.rttm", *answers, cwd=tmp_path
    )
    direct, read, nobody = json.loads(done.stdout)
    assert direct["diarization_error"] == pytest.approx(read["diarization_error"], abs=0.1)
    assert (direct["diarization_error"] < 30, direct["talkers_found"], nobody["missed_speech"]) == (
        True,
        2,
        100,
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "or a table of answers"),
        (". -m kemar -m kemar", "give it once"),
        (". -m kemar --by room", "no column 'room'"),
        (". --answers labels.csv", "is for a model"),
        ("--answers labels.csv --window 1", "'--window' is for a model"),
        ("--answers labels.csv --intervals --format csv", "add --by model"),
        ("- -m kemar -m human", "a pipe is read once"),
    ],
)
def test_options_that_do_not_go_together_are_refused(binloc, takes, line, message):
    done = binloc("evaluate", "--labels", "labels.csv", *line.split(), cwd=takes)
    assert done.status == 2 and message in done.stderr


def test_intervals_draw_whole_recordings():
    errors = np.random.default_rng(0).gamma(4, 2, 100)
    trials = [Trial(f"{n}.wav", 0, 1, 0, 0, error, 0, 10, error) for n, error in enumerate(errors)]
    low, high = Evaluation.of(trials).intervals()["mean_error"]
    assert (low + high) / 2 == pytest.approx(errors.mean(), abs=0.1)
    assert high - low == pytest.approx(2 * 1.96 * errors.std() / 10, rel=0.1)
    # More windows of the same recordings tell nothing new.
    assert Evaluation.of(trials * 5).intervals()["mean_error"] == pytest.approx((low, high))
    assert Evaluation.of(trials).intervals(seed=1)["mean_error"] != (low, high)
    assert isnan(Evaluation.of(trials[:1] * 5).intervals()["mean_error"][0])


@given(st.lists(st.sampled_from(["-5", "10", "2,5", "quiet", ""]), min_size=1))
def test_groups_share_out_the_trials_in_order(values):
    trials = [Trial("a", 0, 1, 0, 0, columns={"SNR (dB)": value}) for value in values]
    groups = Evaluation.of(trials, [{"SNR (dB)": values[0]}]).by("snr")
    assert {value: part.scores.sources for (value,), part in groups.items()} == {
        x: values.count(x) for x in values
    }
    assert groups[values[0],].extra == sum(part.extra for part in groups.values()) == 1
    numbers = [value for value in ("-5", "2,5", "10") if value in values]
    assert [value for (value,) in groups][: len(numbers)] == numbers
