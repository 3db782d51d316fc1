"""What `locate` is asked, and what it answers."""

from dataclasses import dataclass
from math import inf, isfinite
from typing import Literal, NamedTuple

import numpy as np

from binloc.core.space.region import Region
from binloc.errors import UsageError

MOST_SOURCES = 6
# Shorter windows hold too few frames to tell a source from noise; the other limits bound the work.
SHORTEST_WINDOW_S, SHORTEST_STEP_S, MOST_OVERLAP = 0.05, 0.01, 200
HOLD_S = 2.0


@dataclass(frozen=True, kw_only=True)
class LocateOptions:
    """The options of `binloc locate`. `modes` and `posterior` ask for those fields of each `Location`."""

    window_s: float | None = None
    step_s: float | None = None
    track: bool = False
    hold_s: float | None = None
    sources: int | Literal["auto"] = 1
    azimuth_range: tuple[float, float] | None = None
    elevation_range: tuple[float, float] | None = None
    modes: bool = False
    posterior: bool = False

    def __post_init__(self) -> None:
        # Ranges may come as lists, and options must be hashable.
        for name in ("azimuth_range", "elevation_range"):
            if (ends := getattr(self, name)) is not None:
                object.__setattr__(self, name, tuple(ends))
        if self.window_s is None and (self.step_s is not None or self.track):
            raise UsageError("--step and --track need --window, for example --window 0.25")
        if self.hold_s is not None and not (self.track and self.hold_s >= 0):
            raise UsageError("--hold needs --track, and a number of seconds from 0 up")
        if self.window_s is not None:
            if not SHORTEST_WINDOW_S <= self.window_s < inf:
                raise UsageError(f"--window is {self.window_s:g}; give at least {SHORTEST_WINDOW_S} seconds")
            least = max(SHORTEST_STEP_S, self.window_s / MOST_OVERLAP)
            if self.step_s is not None and not least <= self.step_s < inf:
                raise UsageError(
                    f"--step is {self.step_s:g}; with this window give at least {least:g} seconds"
                )
        if self.sources != "auto" and self.sources not in range(1, MOST_SOURCES + 1):
            raise UsageError(f"--sources is {self.sources!r}; give auto or a number from 1 to {MOST_SOURCES}")
        if self.azimuth_range and not all(isfinite(end) and abs(end) <= 360 for end in self.azimuth_range):
            raise UsageError("--azimuth-range takes two angles from -360 to 360, the right end first")
        if self.elevation_range and not -90 <= self.elevation_range[0] <= self.elevation_range[1] <= 90:
            raise UsageError("--elevation-range takes two angles from -90 to 90, the lower first")

    @property
    def most_sources(self) -> int:
        return MOST_SOURCES if self.sources == "auto" else self.sources

    @property
    def allowed(self) -> Region | None:
        """The region that the ranges leave, if any was given."""
        ranges = self.azimuth_range, self.elevation_range
        return Region.between(*ranges) if any(ranges) else None


class Peak(NamedTuple):
    """One mode of a posterior: its direction, its probability, and its RMS width."""

    azimuth_deg: float
    elevation_deg: float
    weight: float
    spread_deg: float


class PosteriorMap(NamedTuple):
    """A posterior on a grid of cells."""

    azimuth_deg: np.ndarray  # (A,) the cells' centres
    elevation_deg: np.ndarray  # (E,)
    probability: np.ndarray  # (E, A), which sums to 1


class Location(NamedTuple):
    """One source in one window. With no source, the fields from `source` to `lateral_deg` are None."""

    start_s: float
    end_s: float
    source: int | None
    azimuth_deg: float | None
    elevation_deg: float | None
    radius_deg: float | None
    lateral_deg: float | None
    level_db: float
    notes: tuple[str, ...] = ()
    modes: tuple[Peak, ...] = ()
    posterior: PosteriorMap | None = None
