"""Scoring answers against the truth: which belongs to which source, and how far off it is."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import Location
from binloc.core.space.directions import angles, arc_deg, lateral_deg, unit, wrap_deg

# An answer is a front-back confusion if it lies across the ears' axis, at least this far off, and its
# mirror image is at most half as far.
CONFUSION_DEG = 20.0
_MIRROR = np.array([-1, 1, 1])
# Spans that overlap by less than this are taken to be loosely timed, not to sound together.
SLIVER_S = 0.25
# Labels look mirrored when the median left-right error is over this, and negating them leaves this share.
MIRRORED_ERROR_DEG, MIRRORED_SHARE = 15.0, 1 / 3

type Span = tuple[float, float]
type Direction = tuple[float, float]
# The cells of a row of labels, by their headings.
type Columns = Mapping[str, str]


class Scores(NamedTuple):
    """Errors are degrees over the sources found; shares are percentages of all sources."""

    sources: int
    missed: int
    mean_error: float
    median_error: float
    rms_error: float
    azimuth_error: float
    elevation_error: float
    lateral_error: float
    within_5: float
    within_10: float
    front_back: float
    radius_held: float  # of the sources found


def score(truth: np.ndarray, found: np.ndarray, radius_deg: np.ndarray) -> Scores:
    """Scores of directions (N, 3). A row of NaN in `found` is a source missed."""
    return summary(measures(truth, found, radius_deg))


def measures(truth: np.ndarray, found: np.ndarray, radius_deg: np.ndarray) -> np.ndarray:
    """For each source (N, 6): the error; its azimuth, elevation and lateral parts; confusion; the radius."""
    error = arc_deg(truth, found)
    azimuth, elevation = np.subtract(angles(found), angles(truth))
    # At a pole every azimuth is right.
    azimuth = np.where(np.abs(truth[:, 2]) > 0.99999, 0, wrap_deg(azimuth))
    confused = (truth[:, 0] * found[:, 0] < 0) & (error > CONFUSION_DEG)
    confused &= arc_deg(truth, found * _MIRROR) < error / 2
    lateral = lateral_deg(found) - lateral_deg(truth)
    return np.abs(np.stack([error, azimuth, elevation, lateral, confused, radius_deg], axis=1))


def summary(measured: np.ndarray) -> Scores:
    """The scores of `measures`. Answers with no radius have no share within it."""
    count, answered, nan = len(measured), measured[~np.isnan(measured[:, 0])], float("nan")
    if not len(answered):
        return Scores(count, count, nan, nan, nan, nan, nan, nan, 0.0, 0.0, 0.0, nan)
    error, *_, confused, radius_deg = answered.T
    mean, *parts = answered[:, :4].mean(axis=0).tolist()
    shares = (100 * int(each.sum()) / count for each in (error <= 5, error <= 10, confused))
    held = nan if np.isnan(radius_deg).all() else 100 * float(np.mean(error <= radius_deg))
    spread = float(np.median(error)), float(np.sqrt(np.mean(error**2)))
    return Scores._make([count, count - len(error), mean, *spread, *parts, *shares, held])


def match(truth: np.ndarray, found: np.ndarray) -> list[tuple[int, int]]:
    """Pairs (index in truth, index in found) with the least total error."""
    if len(truth) == 1 or not len(found):
        return [(0, int(np.argmax(found @ truth[0])))] if len(found) and len(truth) else []
    from scipy.optimize import linear_sum_assignment  # Slow to import, and only several sources need it.

    rows, columns = linear_sum_assignment(arc_deg(truth[:, None], found))
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


class Trial(NamedTuple):
    """One true source in one stretch of time. If it was missed, the answer and the error are None."""

    file: str
    start_s: float
    end_s: float
    true_azimuth_deg: float
    true_elevation_deg: float
    azimuth_deg: float | None = None
    elevation_deg: float | None = None
    radius_deg: float | None = None
    error_deg: float | None = None
    notes: tuple[str, ...] = ()
    columns: Columns = {}  # noqa: RUF012

    @property
    def conditions(self) -> Columns:
        return conditions(self.file, (self.true_azimuth_deg, self.true_elevation_deg), self.columns)


def conditions(file: str, direction: Direction, columns: Columns) -> Columns:
    """All that a label's trials can be grouped by."""
    return {**columns, "file": file, "azimuth": f"{direction[0]:g}", "elevation": f"{direction[1]:g}"}


class Stretch(NamedTuple):
    """A time in which the same spans are active, and their indexes."""

    start_s: float
    end_s: float
    active: tuple[int, ...]


def stretches(spans: Sequence[Span]) -> list[Stretch]:
    """The time that spans cover, in order, cut wherever one starts or ends."""
    waiting = sorted(range(len(spans)), key=lambda n: spans[n][0], reverse=True)
    active: list[int] = []
    found = []
    for start_s, end_s in pairwise(sorted({time for span in spans for time in span})):
        while waiting and spans[waiting[-1]][0] <= start_s:
            active.append(waiting.pop())
        if active := [n for n in active if spans[n][1] > start_s]:
            found.append(Stretch(start_s, end_s, tuple(sorted(active))))
    return found


def without_slivers(cut: Sequence[Stretch]) -> list[Stretch]:
    """Those long enough to locate in, and the longest of each span, so that none goes unscored."""
    by_length = sorted(cut, key=lambda stretch: stretch.end_s - stretch.start_s)
    longest = set({n: stretch for stretch in by_length for n in stretch.active}.values())
    return [stretch for stretch in cut if stretch.end_s - stretch.start_s >= SLIVER_S or stretch in longest]


def paired(file: str, truths: Sequence[Direction], rows: Sequence[Location]) -> tuple[list[Trial], int]:
    """A trial for each truth, from one window's rows, and how many answers are left over, unless held."""
    answers = [row for row in rows if row.source is not None]
    truth, found = _units(truths), _units([(row.azimuth_deg, row.elevation_deg) for row in answers])
    # An empty row's note, or "several" on another source's answer, says why a source was missed.
    why = tuple(note for note in rows[0].notes if not answers or note == "several")
    trials = [Trial(file, rows[0].start_s, rows[0].end_s, *direction, notes=why) for direction in truths]
    pairs = match(truth, found) if truths else []
    for n, m in pairs:
        row = answers[m]
        trials[n] = trials[n]._replace(
            azimuth_deg=row.azimuth_deg,
            elevation_deg=row.elevation_deg,
            radius_deg=row.radius_deg,
            error_deg=float(arc_deg(truth[n], found[m])),
            notes=row.notes,
        )
    taken = {m for _, m in pairs}
    return trials, sum(m not in taken and "held" not in row.notes for m, row in enumerate(answers))


def measures_of(trials: Sequence[Trial]) -> np.ndarray:
    return measures(*_directions(trials), np.array([trial.radius_deg for trial in trials], float))


def look_mirrored(trials: Sequence[Trial]) -> bool:
    """Whether answers fit the truth far better with left and right exchanged."""
    truth, found = map(lateral_deg, _directions([trial for trial in trials if trial.error_deg is not None]))
    if not len(truth):
        return False
    error, negated = np.median(np.abs([found - truth, found + truth]), axis=1)
    return bool(error > MIRRORED_ERROR_DEG and negated < MIRRORED_SHARE * error)


def _directions(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    return (
        _units([(trial.true_azimuth_deg, trial.true_elevation_deg) for trial in trials]),
        _units([(trial.azimuth_deg, trial.elevation_deg) for trial in trials]),
    )


def _units(directions: Sequence[tuple[float | None, float | None]]) -> np.ndarray:
    """Unit vectors (N, 3), NaN where there is no direction."""
    return unit(*np.array(directions, float).reshape(-1, 2).T)
