"""Scores and trials, as text, JSON and CSV."""

import json
from collections.abc import Mapping, Sequence
from math import isnan
from typing import NamedTuple, TextIO

from binloc.core.answers.evaluation import COUNTS, Evaluation, Intervals
from binloc.core.answers.metrics import Trial
from binloc.io.tables import Cell, CsvTable, as_text, csv_text, degrees, inert

TRIAL_COLUMNS = (
    *("file", "start", "end", "true_azimuth", "true_elevation"),
    *("azimuth", "elevation", "radius", "error", "note"),
)
# Each figure's caption and unit in the text.
_LINES = {
    "sources": ("sources", ""),
    "missed": ("missed", ""),
    "extra": ("extra answers", ""),
    "mean_error": ("mean error", "degrees"),
    "median_error": ("median error", "degrees"),
    "rms_error": ("RMS error", "degrees"),
    "azimuth_error": ("azimuth error", "degrees"),
    "elevation_error": ("elevation error", "degrees"),
    "lateral_error": ("left-right error", "degrees"),
    "within_5": ("within 5 degrees", "%"),
    "within_10": ("within 10 degrees", "%"),
    "front_back": ("front-back confusions", "%"),
    "radius_held": ("truth within radius", "%"),
    "speech": ("true speech", "seconds"),
    "diarization_error": ("diarization error", "%"),
    "missed_speech": ("missed speech", "%"),
    "false_speech": ("false speech", "%"),
    "confused_speech": ("confused speech", "%"),
    "talkers": ("talkers", ""),
    "talkers_found": ("talkers found", ""),
}
# A table in text leaves these to JSON and CSV, so that it fits a terminal.
_DETAILS = ("rms_error", "azimuth_error", "elevation_error", "within_5")


class Scored(NamedTuple):
    """A row of scores: the model and the columns' values that it is for, and its figures."""

    names: Mapping[str, str]
    figures: Mapping[str, float]
    intervals: Intervals = {}  # noqa: RUF012


def rounded(figures: Mapping[str, float]) -> dict[str, float | None]:
    """Figures that JSON can carry: None where there was nothing to measure."""
    return {key: None if isnan(value) else round(value, 3) for key, value in figures.items()}


def write_scores(stream: TextIO, rows: Sequence[Scored], style: str) -> None:
    """Write as "text", "json", "jsonl" or "csv". A row with no names is the whole, and stands alone."""
    records = [_record(row) for row in rows]
    alone = not rows[0].names
    if style == "text":
        stream.writelines(line.rstrip() + "\n" for line in (_list(rows[0]) if alone else _table(rows)))
    elif style == "csv":
        cells = ([_safe(key, cell) for key, cell in record.items()] for record in records)
        stream.write(csv_text([list(map(inert, records[0])), *cells]))
    elif style == "json" and not alone:
        stream.write("[" + ",\n ".join(map(json.dumps, records)) + "]\n")
    else:
        stream.writelines(json.dumps(record) + "\n" for record in records)


def _record(row: Scored) -> dict[str, Cell]:
    figures = {}
    for key, value in row.figures.items():
        figures[key] = value
        if key in row.intervals:
            figures[f"{key}_low"], figures[f"{key}_high"] = row.intervals[key]
    return {**{_apart(name, list(figures)): value for name, value in row.names.items()}, **rounded(figures)}


def _safe(key: str, cell: Cell) -> Cell:
    if not isinstance(cell, str):
        return cell
    return as_text(cell) if key in ("model", "file") else inert(cell)


def _apart(heading: str, ours: Sequence[str]) -> str:
    """A sheet's heading, told from one of ours."""
    return f"label_{heading}" if heading.casefold() in ours else heading


def _shown(key: str, value: float) -> str:
    return "-" if isnan(value) else f"{value:.{0 if key in COUNTS and key != 'speech' else 1}f}"


def _interval(row: Scored, key: str) -> str:
    if key not in row.intervals or isnan(row.intervals[key][0]):
        return ""
    return " [{:.1f}, {:.1f}]".format(*row.intervals[key])


def _list(row: Scored) -> list[str]:
    lines = []
    for key, (caption, unit) in _LINES.items():
        if key in row.figures:
            unit = "" if isnan(row.figures[key]) else unit
            lines.append(f"{caption:<22}{_shown(key, row.figures[key]):>7} {unit:<7}{_interval(row, key)}")
    return lines


def _table(rows: Sequence[Scored]) -> list[str]:
    keys = [key for key in _LINES if key in rows[0].figures and key not in _DETAILS]
    cells = [[*rows[0].names, *keys]]
    for row in rows:
        names = [" ".join(value.split()) or "-" for value in row.names.values()]
        cells.append([*names, *(_shown(key, row.figures[key]) + _interval(row, key) for key in keys)])
    sides = "<" * len(rows[0].names) + ">" * len(keys)
    layout = [
        f"{side}{max(map(len, column))}" for side, column in zip(sides, zip(*cells, strict=True), strict=True)
    ]
    return ["  ".join(map(format, line, layout, strict=True)) for line in cells]


def write_trials(stream: TextIO, evaluations: Mapping[str, Evaluation]) -> None:
    """A CSV row for each trial of each model. The labels' own columns follow ours, and then the model."""
    named = [(name, trial) for name, evaluation in evaluations.items() for trial in evaluation.trials]
    own = list(dict.fromkeys(heading for _, trial in named for heading in trial.columns))
    more = [*(inert(_apart(heading, [*TRIAL_COLUMNS, "model"])) for heading in own), "model"]
    columns = [*TRIAL_COLUMNS, *(more if own or len(evaluations) > 1 else [])]
    rows = ([*_cells(trial, own), as_text(name)][: len(columns)] for name, trial in named)
    CsvTable(stream, columns).write(rows)


def _cells(trial: Trial, headings: Sequence[str]) -> list[Cell]:
    file, start_s, end_s, *angles, notes, columns = trial
    times = float(start_s), None if end_s == float("inf") else float(end_s)
    own = (inert(columns.get(heading, "")) for heading in headings)
    return [as_text(file), *times, *map(degrees, angles), inert(" ".join(notes)), *own]
