"""RTTM, Audacity labels and TextGrids, as other people's readers see them."""

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid
from pyannote.database.util import load_rttm

from binloc import Location, UsageError
from binloc.io.ownership import may_replace
from binloc.io.tables import LocationTable


def row(start, end, source, *notes, azimuth=30.0, radius=5.0):
    return Location(start, end, source, azimuth, -0.2, radius, azimuth, -20.0, notes)


def write(output, rows, paths=("a.wav",), style=None):
    with LocationTable(str(output), style, paths).writing(lambda: True) as put:
        for path in paths:
            for each in rows:
                put(path, [each])
    return output


def from_rttm(path, name="a"):
    spoken = load_rttm(path)[name].itertracks(yield_label=True) if path.stat().st_size else []
    return sorted((round(turn.start, 3), round(turn.end, 3), who) for turn, _, who in spoken)


def from_textgrid(path):
    grid = textgrid.openTextgrid(path, includeEmptyIntervals=True, reportingMode="error")
    for tier in grid.tiers:
        assert [0, *(x.end for x in tier.entries)] == [*(x.start for x in tier.entries), grid.maxTimestamp]
    turns = [(x.start, x.end, tier.name) for tier in grid.tiers for x in tier.entries if x.label]
    return sorted(turns), grid.maxTimestamp


def test_heard_windows_join_and_held_ones_are_pauses(tmp_path):
    rows = [row(0, 1, 1, radius=9), row(1, 2, 1, azimuth=35), row(1, 2, 2), row(2, 3, 1, "held")]
    rows += [row(3, 4, 1), row(4, 5.5, None)]
    turns = [(0, 2, "source1"), (1, 2, "source2"), (3, 4, "source1")]
    assert from_rttm(write(tmp_path / "a.RTTM", rows)) == turns
    assert from_textgrid(write(tmp_path / "a.TextGrid", rows)) == (turns, 5.5)
    labels = write(tmp_path / "a.txt", rows, style="audacity").read_text().splitlines()
    assert (labels[0], len(labels)) == ("0.000\t2.000\tsource1: azimuth 35, elevation 0", 3)


@given(st.lists(st.tuples(st.floats(0, 5), st.floats(0, 2), st.integers(1, 3)), max_size=8))
def test_any_rows_make_valid_files_that_agree_and_may_be_replaced(tmp_path_factory, spans):
    folder = tmp_path_factory.getbasetemp()
    rows = [*(row(start, start + length, who) for start, length, who in sorted(spans)), row(7, 8, None)]
    turns = from_rttm(write(folder / "any.rttm", rows))
    assert from_textgrid(write(folder / "any.TextGrid", rows)) == (turns, 8)
    assert len(write(folder / "any.txt", rows, style="audacity").read_text().splitlines()) == len(turns)


@pytest.mark.parametrize(
    ("paths", "ids"),
    [
        (['in/"my" take.wav', "it's\t2.flac", "-"], {"_my__take", "it's_2", "stdin"}),
        (["in/mon/a.wav", "in/day 2/a.wav"], {"mon/a", "day_2/a"}),
    ],
)
def test_each_recording_has_an_id_of_its_own(tmp_path, paths, ids):
    path = write(tmp_path / "all.rttm", [row(0, 1, 1)], paths)
    assert set(load_rttm(path)) == ids
    assert all(from_rttm(path, name) == [(0, 1, "source1")] for name in ids)


@pytest.mark.parametrize(
    ("output", "style", "paths", "message"),
    [
        ("x.rttm", None, ["a b.wav", "a_b.flac"], "would call both a b.wav and a_b.flac"),
        ("x.TextGrid", None, ["a.wav", "b.wav"], "describes one recording"),
        (None, "audacity", ["a.wav", "b.wav"], "describes one recording"),
        ("x.rttm", "csv", ["a.wav"], "does not write a table as .rttm"),
        ("x.csv", "textgrid", ["a.wav"], "End the name in .TextGrid"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(output, style, paths, message):
    with pytest.raises(UsageError, match=message):
        LocationTable(output, style, paths)


@pytest.mark.parametrize("layout", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_that_an_editor_has_saved_is_the_users(tmp_path, layout):
    path = write(tmp_path / "a.TextGrid", [row(0, 1, 1)])
    assert may_replace(path, "textgrid")
    textgrid.openTextgrid(path, False).save(path, layout, True)
    assert not may_replace(path, "textgrid")


def test_locate_writes_a_track_as_turns(binloc, scene, arc_model, tmp_path):
    sound = np.concatenate([scene(40), np.zeros((16000, 2)), scene(-40)])
    soundfile.write(tmp_path / "a.wav", sound, 16000)
    command = "locate", "a.wav", "-m", arc_model, "-o", "a.TextGrid"
    assert "Add --window 0.25 --track" in binloc(*command, cwd=tmp_path).stderr
    assert binloc(*command, "--window", 0.25, "--track", cwd=tmp_path).status == 0
    turns, end_s = from_textgrid(tmp_path / "a.TextGrid")
    assert end_s == pytest.approx(4, abs=0.04)
    heard = [[who for start, end, who in turns if start < time_s < end] for time_s in (0.6, 2.1, 3.1)]
    assert heard == [["source1"], [], ["source2"]]
