"""Scoring answers that are already in a table, whichever tool gave them."""

import logging
import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import inf

from binloc.core.answers import metrics
from binloc.core.answers.evaluation import Evaluation
from binloc.core.answers.location import Location
from binloc.core.answers.metrics import Stretch
from binloc.core.answers.turns import TICK_S
from binloc.errors import BinlocError
from binloc.io.answers import read_answers, recordings_meant
from binloc.io.labels import Label, read_labels
from binloc.io.labels.assign import warn_of_unlabelled
from binloc.io.source import PathLike
from binloc.steps.evaluate import Heard, labelled, scored, sum_up, under_labels
from binloc.steps.takes import Labelled

logger = logging.getLogger(__name__)


def evaluate_answers(
    answers: PathLike, *, labels: PathLike | None = None, pattern: str | None = None, clockwise: bool = False
) -> Evaluation:
    """Score the directions in a table from `locate`, `diarize` or another tool.

    answers: a CSV file with the columns file and azimuth, and perhaps elevation, radius, start and end.
    labels, pattern: a sheet of the true directions, or what finds them in the files' names.
    clockwise: whether the labels' azimuths grow to the right.
    """
    table = {name: rows.locations for name, rows in read_answers(answers).items()}
    if labels is None or pattern is not None:
        recordings = labelled(list(table), labels, pattern, clockwise)
    else:
        truth = read_labels(labels, clockwise=clockwise, several=True)
        paths = answered([label.path for label in truth], list(table), labels, os.fspath(answers))
        own: dict[str, list[Label]] = defaultdict(list)
        for label in truth:
            own[paths[label.path]].append(replace(label, path=paths[label.path]))
        recordings = [Labelled(path, tuple(each)) for path, each in own.items()]
    windowed = _are_windows(table.values())
    parts = []
    for item in recordings:
        rows, cut = table.get(item.path, []), metrics.stretches([label.span_s for label in item.labels])
        parts.append(scored(item, under_labels(rows, cut) if windowed and rows else _spans(rows, cut)))
    return sum_up(parts, None, clockwise=clockwise)


def answered(names: Iterable[str], files: Sequence[str], labels: PathLike, answers: str) -> dict[str, str]:
    """For each name in the labels, its name in the answers; or itself, if it was not answered."""
    names = list(dict.fromkeys(names))
    found = recordings_meant(names, files, labels)
    if files and names and not found:
        raise BinlocError(
            f"{answers}: names none of the recordings in {labels}: it has {files[0]!r}, "
            f"where the labels have {names[0]!r}. Name them alike"
        )
    if lacking := [name for name in names if name not in found]:
        message = "%s: has no rows for %d of %d recordings, such as %s, so they count as missed"
        logger.warning(message, answers, len(lacking), len(names), lacking[0])
    warn_of_unlabelled(files, set(found.values()))
    return {name: found.get(name, name) for name in names}


def _are_windows(recordings: Iterable[Sequence[Location]]) -> bool:
    """Whether the rows all last as long, but for each recording's last."""
    spans = [sorted({row[:2] for row in rows})[:-1] for rows in recordings]
    lengths_s = [end_s - start_s for each in spans for start_s, end_s in each]
    # Both ends of both were rounded.
    return len(lengths_s) > 1 and max(lengths_s) - min(lengths_s) < 3 * TICK_S


def _spans(rows: Sequence[Location], cut: Sequence[Stretch]) -> Iterator[Heard]:
    """Every labelled stretch, with the sources that are heard in at least half of it."""
    starts_s, last_s = [row.start_s for row in rows], max((row.end_s for row in rows), default=inf)
    for start_s, end_s, active in metrics.without_slivers(cut):
        if end_s == inf and start_s < last_s:
            end_s = last_s
        overlaps: dict[int | None, list[tuple[float, Location]]] = defaultdict(list)
        for row in rows[: bisect_left(starts_s, end_s)]:
            if row.end_s > start_s:
                overlaps[row.source].append((min(row.end_s, end_s) - max(row.start_s, start_s), row))
        found = [
            max(each, key=lambda pair: pair[0])[1]._replace(start_s=start_s, end_s=end_s)
            for each in overlaps.values()
            if sum(overlap_s for overlap_s, _ in each) >= (end_s - start_s) / 2
        ]
        yield active, found or [Location(start_s, end_s, None, None, None, None, None, 0)]
