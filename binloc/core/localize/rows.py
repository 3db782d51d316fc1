"""From the sources and tracks of a window to its rows: angles, the radius and the notes."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import LocateOptions, Location, Peak
from binloc.core.answers.posterior import Posteriors, modes, widened
from binloc.core.localize.sources import Scene, Source
from binloc.core.localize.tracking import Tracked
from binloc.core.space.directions import angles, lateral_deg
from binloc.core.space.region import Region

# An answer is noted as outside from this far beyond the trained region.
OUTSIDE_DEG = 3.0
# Beyond the region the model only guesses, so this share of the distance is added to the radius.
OUTSIDE_ERROR = 0.5
# When all tracks drift together, the radius covers this much of their motion.
DRIFT_S = 1.0
# A Gaussian's 90% radius is about this many times its RMS width.
_RADIUS_PER_RMS = 1.6


class _Direction(NamedTuple):
    azimuth_deg: float
    elevation_deg: float
    radius_deg: float
    lateral_deg: float
    beyond_deg: float  # the trained region


class Rows(NamedTuple):
    """Makes the rows of one window, from its `empty` one. With the head's `axes`, in the room's frame."""

    region: Region
    options: LocateOptions
    scene: Scene
    empty: Location
    axes: np.ndarray | None = None

    def of_sources(self) -> list[Location]:
        return [
            self._row(number, self._direction(source.posteriors, source.row), source)
            for number, source in enumerate(self.scene.sources, 1)
        ]

    def of_tracks(self, tracks: Sequence[Tracked], drift_deg: float) -> list[Location]:
        """`drift_deg` is how far they all circle the head in a second."""
        doa, radius_deg = (
            np.array([each.doa for each in tracks]),
            np.array([each.radius_deg for each in tracks]),
        )
        doa = self.region.turned.clamp(doa) if self.region.is_arc else doa
        radius_deg = widened(radius_deg, drift_deg * DRIFT_S) if drift_deg else radius_deg
        directions = _directions(self.region, self.options.allowed, doa, radius_deg, self.axes)
        sources = (None if each.sighting is None else self.scene.sources[each.sighting] for each in tracks)
        return [
            self._row(track.source, direction, source, ("turning",) * bool(drift_deg))
            for track, direction, source in zip(tracks, directions, sources, strict=True)
        ]

    def _direction(self, found: Posteriors, n: int) -> _Direction:
        if self.axes is None:
            return _remembered(self.region, self.options.allowed, found)[n]
        return _directions(
            self.region, self.options.allowed, found.doa[[n]], found.radius_deg[[n]], self.axes
        )[0]

    def _row(
        self, number: int, direction: _Direction, source: Source | None, last_notes: tuple[str, ...] = ()
    ) -> Location:
        azimuth, elevation, radius, lateral, beyond_deg = direction
        start_s, end_s, *_ = self.empty
        row = Location(start_s, end_s, number, azimuth, elevation, radius, lateral, self.empty.level_db)
        if source is None:
            return row._replace(notes=("outside",) * (beyond_deg > OUTSIDE_DEG) + ("held", *last_notes))
        found, n, level_db, uncovered, sweep_deg = source
        # What the model does not cover may be anywhere round its cone of confusion.
        radius += uncovered * (180 - 2 * abs(lateral)) + sweep_deg
        outside = uncovered or max(beyond_deg, found.excluded_deg[n]) > OUTSIDE_DEG
        notes = ("outside",) if outside else ("several",) * self.scene.several
        notes += ("moving",) * bool(sweep_deg) + last_notes
        row = row._replace(radius_deg=min(180.0, radius), level_db=level_db, notes=notes)
        if self.options.modes:
            each = modes(found.draws[n], found.doa[n], found.model_error_deg[n] / _RADIUS_PER_RMS)
            row = row._replace(modes=tuple(Peak._make([*map(float, angles(m.doa)), *m[1:]]) for m in each))
        return row._replace(posterior=found.on_map(n, self.region)) if self.options.posterior else row


@lru_cache(maxsize=2)
def _remembered(region: Region, allowed: Region | None, found: Posteriors) -> list[_Direction]:
    """The windows of a batch share their posteriors, and are described together."""
    return _directions(region, allowed, found.doa, found.radius_deg, None)


def _directions(
    region: Region, allowed: Region | None, doa: np.ndarray, radius_deg: np.ndarray, axes: np.ndarray | None
) -> list[_Direction]:
    doa = allowed.clamp(doa) if allowed else doa
    heard = doa if axes is None else doa @ axes.T
    azimuth, elevation = angles(heard)
    sideways = region.azimuth_beyond(azimuth) * np.cos(np.radians(elevation))
    beyond = np.maximum(np.maximum(sideways, region.elevation_beyond(elevation)), 0)
    where = (azimuth, elevation) if axes is None else angles(doa)
    columns = *where, widened(radius_deg, OUTSIDE_ERROR * beyond), lateral_deg(heard), beyond
    return list(map(_Direction._make, zip(*(column.tolist() for column in columns), strict=True)))
