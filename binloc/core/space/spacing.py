"""Choosing among measured directions, and grouping them."""

import numpy as np

from binloc.core.space.directions import angles, arc_deg, unit, wrap_deg
from binloc.core.space.region import Region

# Directions closer than this are one: labels are often rounded to whole degrees in each angle.
SAME_DEG = 0.75
# Snapping to measured directions moves picks together. Closer than this share of the spacing, one goes.
_CLOSEST = 0.6
# Stored angles carry rounding error, which must not decide a tie or the edge of a range.
_DECIMALS = 3


def nearest(doa: np.ndarray, wanted: np.ndarray) -> int:
    """The index of the direction (N, 3) that is closest to `wanted`."""
    return int(np.argmax(doa @ wanted))


def spaced(doa: np.ndarray, every_deg: float, offset_deg: float = 0.0) -> np.ndarray:
    """Indices of directions (N, 3) about `every_deg` apart, in order of elevation and then azimuth.

    They are the nearest to the nodes of rings of equal elevation. One ring is the horizontal plane, and
    each ring has a node at the azimuth `offset_deg`.
    """
    azimuth, elevation = np.round(angles(doa), _DECIMALS)
    ring = np.clip(np.sign(elevation) * np.floor(np.abs(elevation) / every_deg + 0.5) * every_deg, -90, 90)
    step = every_deg / np.maximum(np.cos(np.radians(ring)), 1e-6)
    turn = np.floor(wrap_deg(azimuth - offset_deg) / step + 0.5) * step
    miss = np.round(arc_deg(doa, unit(turn + offset_deg, ring)), _DECIMALS)
    # Ties fall the same way at every node, which keeps the picks evenly spaced.
    order = np.lexsort((azimuth, np.abs(elevation), miss, np.abs(ring)))
    _, first = np.unique(np.stack([ring, turn])[:, order] + 0.0, axis=1, return_index=True)

    candidates = order[np.sort(first)]
    directions, free = doa[candidates], np.ones(len(candidates), bool)
    for rank in range(len(candidates)):
        if free[rank]:
            free[rank + 1 :] &= directions[rank + 1 :] @ directions[rank] < np.cos(
                np.radians(_CLOSEST * every_deg)
            )
    picks = candidates[free]
    return picks[np.lexsort((azimuth[picks], elevation[picks]))]


def within(
    doa: np.ndarray, azimuth_deg: tuple[float, float] | None, elevation_deg: tuple[float, float] | None
) -> np.ndarray:
    """Which directions lie in both ranges. An azimuth range runs leftward from its first end, past 180."""
    azimuth, elevation = np.round(angles(doa), _DECIMALS)
    region = Region.between(azimuth_deg, elevation_deg)
    return (
        np.maximum(region.azimuth_beyond(azimuth), region.elevation_beyond(elevation)) < 10.0**-_DECIMALS / 2
    )


def apart_from(doa: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which directions (N, 3) are none of the others (M, 3)."""
    apart = np.ones(len(doa), bool)
    for other in np.unique(others, axis=0):
        apart &= doa @ other < np.cos(np.radians(SAME_DEG))
    return apart


def farthest_first(doa: np.ndarray, most: int, apart_deg: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Indices of up to `most` well-spread directions, and the number of the nearest of them to each."""
    chosen, closest, nearest = [0], doa @ doa[0], np.zeros(len(doa), int)
    while len(chosen) < most and closest.min() < np.cos(np.radians(apart_deg)) - 1e-12:
        chosen.append(int(closest.argmin()))
        cosine = doa @ doa[chosen[-1]]
        nearest[cosine > closest] = len(chosen) - 1
        closest = np.maximum(closest, cosine)
    return np.array(chosen), nearest


def sites(doa: np.ndarray, most: int) -> np.ndarray:
    """A number for each direction, shared by those that are the same, or close if there are too many."""
    return farthest_first(doa, most, SAME_DEG)[1]
