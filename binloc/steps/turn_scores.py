"""Scoring turns against a sheet or an RTTM."""

import os
from collections.abc import Iterable, Mapping, Sequence

from binloc.core.answers.diarization_error import turn_errors
from binloc.core.answers.evaluation import TurnEvaluation, shared
from binloc.core.answers.location import Location
from binloc.core.answers.turns import Turns
from binloc.errors import BinlocError, require
from binloc.io.answers import Rows, read_turns, recordings_meant
from binloc.io.labels.assign import missing, warn_of_unlabelled
from binloc.io.labels.label import refuse
from binloc.io.source import PathLike
from binloc.steps.answers import answered

type Found = Mapping[str, Iterable[Location]]


def evaluate_turns(
    answers: PathLike | Sequence[Location] | Found, labels: PathLike, *, collar_s: float = 0.0
) -> TurnEvaluation:
    """The diarization error of turns, or of a track's windows.

    answers: a table or an RTTM; the rows of one recording; or a dict of each recording's name and rows.
    labels: the true turns, as an RTTM or a sheet.
    collar_s: the whole width of a zone round each true start and end that is not scored.
    """
    require("collar_s", collar_s, 0)
    truth, name = _true_turns(labels), "answers"
    found: Found
    if isinstance(answers, str | os.PathLike):
        found, name = {file: rows.locations for file, rows in read_turns(answers).items()}, os.fspath(answers)
    else:
        found = answers if isinstance(answers, Mapping) else {"": answers}
    return compared(_renamed(truth, answered(truth, list(found), labels, name)), found, collar_s)


def _true_turns(labels: PathLike) -> dict[str, Rows]:
    if not (truth := read_turns(labels)):
        raise BinlocError(f"{labels}: has no turns to score against; add some")
    return truth


def turns_of_inputs(paths: Sequence[str], labels: PathLike) -> dict[str, Rows]:
    """The true turns of those inputs that have any. Turns of a recording that is no input are refused."""
    truth = _true_turns(labels)
    found = recordings_meant(truth, paths, labels)
    refuse(os.fspath(labels), [missing(name) for name in truth if name not in found])
    warn_of_unlabelled(paths, set(found.values()))
    return _renamed(truth, found)


def compared(truth: Mapping[str, Rows], found: Found, collar_s: float) -> TurnEvaluation:
    """The errors in each recording of `truth`."""
    recordings = []
    for file, rows in truth.items():
        spoken = [row for row in rows.locations if row.source is not None and row.end_s > row.start_s]
        heard = Turns(sorted(found.get(file, ()), key=lambda row: row.start_s)).in_order()
        recordings.append(
            turn_errors(spoken, heard, collar_s)._replace(file=file, columns=shared(rows.columns))
        )
    return TurnEvaluation.of(recordings)


def _renamed(truth: Mapping[str, Rows], names: Mapping[str, str]) -> dict[str, Rows]:
    """One recording may have been written in two ways."""
    joined: dict[str, Rows] = {}
    for name, rows in truth.items():
        own = joined.setdefault(names[name], Rows([], []))
        own.locations.extend(rows.locations)
        own.columns.extend(rows.columns)
    return joined
