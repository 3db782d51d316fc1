"""The part of the sphere that a model covers, as ranges of azimuth and elevation."""

from typing import NamedTuple

import numpy as np

from binloc.core.space.directions import angles, arc_deg, unit, wrap_deg

# Elevations that differ by less than this lie on one arc.
FLAT_DEG = 2.0
# The widest gap in azimuth is part of the region unless it is this wide and also stands out from the rest.
OPEN_GAP_DEG, OPEN_GAP_RATIO = 75.0, 1.6
# So near a pole, an azimuth means nothing.
POLAR_DEG = 85.0
# A ring round a pole spans it, if the pole is within this many of the usual spacings.
POLE_SPACINGS = 1.5
_HALF_TURN_DEG, _REPEAT_DEG, _SPACING_SAMPLE = 179.0, 0.05, 200


class Region(NamedTuple):
    """Azimuths from `azimuth_low` leftward to `azimuth_high`, which may pass 180, and elevations between."""

    azimuth_low: float = -180.0
    azimuth_high: float = 180.0
    elevation_low: float = -90.0
    elevation_high: float = 90.0

    @classmethod
    def spanning(cls, doa: np.ndarray) -> Region:
        """The region that directions (N, 3) span, with the gaps between them."""
        azimuth, elevation = np.round(angles(doa), 3)
        low, high = float(elevation.min()), float(elevation.max())
        if high - low < FLAT_DEG:
            low = high = float(np.median(elevation))
        off_pole = np.abs(elevation) < POLAR_DEG
        azimuth = np.unique(azimuth[off_pole] if off_pole.any() else azimuth)
        gaps = np.diff(azimuth, append=azimuth[0] + 360)
        widest = int(gaps.argmax())
        others = np.delete(gaps, widest).max(initial=0)
        # The median plane has two gaps of half a turn, and neither side is more open than the other.
        if gaps[widest] > max(OPEN_GAP_DEG, OPEN_GAP_RATIO * others) or gaps[widest] > max(
            _HALF_TURN_DEG, others + 1
        ):
            first = float(azimuth[(widest + 1) % len(azimuth)])
            return cls(first, round(first + 360 - float(gaps[widest]), 3), low, high)
        if high > low:
            reach = POLE_SPACINGS * spacing_deg(doa)
            low, high = -90.0 if low + 90 < reach else low, 90.0 if 90 - high < reach else high
        return cls(-180.0, 180.0, low, high)

    @classmethod
    def between(
        cls, azimuth_deg: tuple[float, float] | None, elevation_deg: tuple[float, float] | None
    ) -> Region:
        """The region within ranges as users give them. An azimuth range runs leftward from its first end."""
        low, high = azimuth_deg or (-180.0, 180.0)
        width = min(high - low, 360) if high >= low else (high - low) % 360
        return cls(low, low + width, *(elevation_deg or (-90.0, 90.0)))

    @property
    def is_arc(self) -> bool:
        return self.elevation_low == self.elevation_high

    @property
    def all_round(self) -> bool:
        return self.azimuth_high - self.azimuth_low >= 360

    @property
    def turned(self) -> Region:
        """What it covers once a head has turned all the way round."""
        return self._replace(azimuth_low=-180.0, azimuth_high=180.0)

    @property
    def size(self) -> float:
        """Degrees along an arc, or else square degrees of azimuth and elevation."""
        return max(self.azimuth_high - self.azimuth_low, 1) * max(self.elevation_high - self.elevation_low, 1)

    def azimuth_beyond(self, azimuth_deg: np.ndarray) -> np.ndarray:
        """Degrees of azimuth outside the range; zero or less within it."""
        middle, half = (self.azimuth_low + self.azimuth_high) / 2, (self.azimuth_high - self.azimuth_low) / 2
        return np.abs(wrap_deg(azimuth_deg - middle)) - half

    def elevation_beyond(self, elevation_deg: np.ndarray) -> np.ndarray:
        """Degrees of elevation outside the range; zero or less within it."""
        return np.maximum(self.elevation_low - elevation_deg, elevation_deg - self.elevation_high)

    def beyond_deg(self, doa: np.ndarray) -> np.ndarray:
        """Degrees from directions (..., 3) to the region; zero within it."""
        return arc_deg(doa, self.clamp(doa))

    def overlaps(self, other: Region) -> bool:
        azimuths = any(
            a.azimuth_beyond(np.array(b.azimuth_low)) <= 1e-9 for a, b in ((self, other), (other, self))
        )
        return (
            azimuths
            and self.elevation_low <= other.elevation_high + FLAT_DEG
            and other.elevation_low <= self.elevation_high + FLAT_DEG
        )

    def clamp(self, doa: np.ndarray) -> np.ndarray:
        """Directions (..., 3), each moved to the region's edge if it lies beyond."""
        azimuth, elevation = angles(doa)
        middle, half = (self.azimuth_low + self.azimuth_high) / 2, (self.azimuth_high - self.azimuth_low) / 2
        azimuth = middle + np.clip(wrap_deg(azimuth - middle), -half, half)
        return unit(azimuth, np.clip(elevation, self.elevation_low, self.elevation_high))

    def scatter(self, count: int) -> np.ndarray:
        """Directions (count, 3) spread evenly over the region."""
        share = (np.arange(count) + 0.5) / count
        low, high = np.sin(np.radians([self.elevation_low, self.elevation_high]))
        # Steps of the golden ratio never line up, whatever the region's shape.
        height = low + (high - low) * (np.arange(count) * (5**0.5 - 1) / 2 % 1)
        if self.all_round:
            share, height = np.arange(count) * (5**0.5 - 1) / 2 % 1, low + (high - low) * share
        if self.all_round and self.is_arc:
            share = np.arange(count) / count
        azimuth = self.azimuth_low + (self.azimuth_high - self.azimuth_low) * share
        return unit(azimuth, np.degrees(np.arcsin(height)))

    def largest_gap_deg(self, doa: np.ndarray) -> float:
        """The width of the largest hole among directions (N, 3)."""
        return 2 * float(nearest_deg(self.scatter(4000), doa).max())

    def __str__(self) -> str:
        low, high = wrap_deg(self.azimuth_low), wrap_deg(self.azimuth_high)
        azimuths = "all round" if self.all_round else f"{low + 0:.4g} to {high + 0:.4g}"
        upper = "" if self.is_arc else f" to {self.elevation_high + 0:.4g}"
        return f"azimuth {azimuths}, elevation {self.elevation_low + 0:.4g}{upper}"


def nearest_deg(doa: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Degrees from each direction (N, 3) to the nearest of the others (M, 3)."""
    blocks = np.array_split(doa, 1 + len(doa) * len(others) // 2_000_000)
    return _degrees(np.concatenate([(block @ others.T).max(axis=1) for block in blocks]))


def spacing_deg(doa: np.ndarray) -> float:
    """The median distance between neighbours among directions (N, 3), not counting repeats."""
    cosines = doa[:: 1 + len(doa) // _SPACING_SAMPLE] @ doa.T
    nearest = np.sort(cosines.max(axis=1, where=cosines < np.cos(np.radians(_REPEAT_DEG)), initial=-1))
    # Not np.median, whose first call imports more than a short clip takes to locate.
    return float(_degrees(nearest[len(nearest) // 2]))


def _degrees(cosines: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.clip(cosines, -1, 1)))
