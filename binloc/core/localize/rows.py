"""From sources and tracks to rows: angles, the radius and the notes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import LocateOptions, Location, Peak
from binloc.core.answers.posterior import modes, widened
from binloc.core.localize.sources import Source
from binloc.core.space.directions import angles, lateral_deg, to_local
from binloc.core.space.region import Region

# An answer is noted as outside from this far beyond the trained region.
OUTSIDE_DEG = 3.0
# Beyond the region the model only guesses, so this share of the distance is added to the radius.
OUTSIDE_ERROR = 0.5
# A Gaussian's 90% radius is about this many times its RMS width.
_RADIUS_PER_RMS = 1.6


class Answer(NamedTuple):
    """Where a source or a track is, as the head hears it or in the room."""

    number: int
    doa: np.ndarray
    radius_deg: float
    source: Source | None  # none for a track that is held


class Answered(NamedTuple):
    """One window's answers, and its row if there are none."""

    empty: Location
    answers: Sequence[Answer] = ()
    several: bool = False  # its one source leaves another unreported
    turning: bool = False  # all tracks drift together
    axes: np.ndarray = np.eye(3)  # the head's, in the frame of the answers


class _Direction(NamedTuple):
    azimuth_deg: float
    elevation_deg: float
    radius_deg: float
    lateral_deg: float
    beyond_deg: float  # the trained region


def rows_of(windows: Sequence[Answered], region: Region, options: LocateOptions) -> list[list[Location]]:
    """The rows of each window, for a model that was trained on this region."""
    directions = iter(_directions(windows, region, options.allowed))
    return [
        [_row(window, answer, next(directions), region, options) for answer in window.answers]
        or [window.empty]
        for window in windows
    ]


def _directions(windows: Sequence[Answered], region: Region, allowed: Region | None) -> list[_Direction]:
    each = [(answer.doa, answer.radius_deg, window.axes) for window in windows for answer in window.answers]
    if not each:
        return []
    doa, radius_deg, axes = map(np.array, zip(*each, strict=True))
    doa = region.turned.clamp(doa) if region.is_arc else doa
    doa = allowed.clamp(doa) if allowed else doa
    heard = to_local(doa, axes)
    azimuth, elevation = angles(heard)
    sideways = region.azimuth_beyond(azimuth) * np.cos(np.radians(elevation))
    beyond = np.maximum(np.maximum(sideways, region.elevation_beyond(elevation)), 0)
    columns = *angles(doa), widened(radius_deg, OUTSIDE_ERROR * beyond), lateral_deg(heard), beyond
    return list(map(_Direction._make, zip(*(column.tolist() for column in columns), strict=True)))


def _row(
    window: Answered, answer: Answer, direction: _Direction, region: Region, options: LocateOptions
) -> Location:
    azimuth, elevation, radius, lateral, beyond_deg = direction
    empty, turning = window.empty, ("turning",) * window.turning
    place = empty.start_s, empty.end_s, answer.number, azimuth, elevation
    if answer.source is None:
        notes = ("outside",) * (beyond_deg > OUTSIDE_DEG) + ("held", *turning)
        return Location(*place, radius, lateral, empty.level_db, notes)
    found, n, level_db, uncovered, sweep_deg = answer.source
    # What the model does not cover may be anywhere round its cone of confusion.
    radius += uncovered * (180 - 2 * abs(lateral)) + sweep_deg
    outside = uncovered or max(beyond_deg, found.excluded_deg[n]) > OUTSIDE_DEG
    notes = ("outside",) if outside else ("several",) * window.several
    notes += ("moving",) * bool(sweep_deg) + turning
    row = Location(*place, min(180.0, radius), lateral, level_db, notes)
    if options.modes:
        each = modes(found.draws[n], found.doa[n], found.model_error_deg[n] / _RADIUS_PER_RMS)
        row = row._replace(modes=tuple(Peak._make([*map(float, angles(m.doa)), *m[1:]]) for m in each))
    return row._replace(posterior=found.on_map(n, region)) if options.posterior else row
