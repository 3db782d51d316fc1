"""Directions round the cones of confusion, at which the population says how a source there would sound."""

import numpy as np

from binloc.core.space.region import Region

_LATERAL, _POLAR = np.radians(np.arange(0, 80, 10))[:, None], np.radians(np.arange(-30, 211, 30))
# (cones, points, 3) on the left: the scorer mirrors windows from the right.
CONES = np.stack(
    np.broadcast_arrays(
        np.cos(_LATERAL) * np.cos(_POLAR), np.sin(_LATERAL), np.cos(_LATERAL) * np.sin(_POLAR)
    ),
    axis=-1,
)
# Nearer than this to what a model covers, a source sounds too much like one within it to tell.
CLEARLY_BEYOND_DEG = 20.0


def cone_of(doa: np.ndarray) -> np.ndarray:
    """The index among CONES for directions (N, 3) on either side."""
    return np.abs(np.abs(doa[:, 1:2]) - CONES[:, 0, 1]).argmin(axis=1)


def uncovered(region: Region) -> np.ndarray:
    """Which points (2, cones, points) are clearly beyond a region: on the left, and on the right."""
    return region.beyond_deg(np.stack([CONES, CONES * [1, -1, 1]])) > CLEARLY_BEYOND_DEG
