"""Directions, and where they lie for a head that may stand anywhere and face any way.

They are unit vectors inside (x ahead, y left, z up), and degrees at the edges.
"""

import numpy as np
from numpy.typing import ArrayLike

# In sines of the lateral angle: about 4 degrees straight ahead.
_CONE_WIDTH = 0.07
# Closer than this, level differences grow with nearness and would be mistaken for direction.
NEAR_FIELD_M = 1.0
_SAME_DIRECTION_RAD = np.radians(0.5)
# Distances that differ by less than this ratio are one loudspeaker arc, measured imperfectly.
_SAME_DISTANCE = 1.1
# More than the distances, times the repeats at each, that any set measures in one direction.
_NEIGHBOURS = 64


def unit(azimuth_deg: ArrayLike, elevation_deg: ArrayLike = 0.0) -> np.ndarray:
    """Unit vectors (..., 3) toward these angles."""
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    flat = np.cos(elevation)
    return np.stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation)], axis=-1)


def angles(doa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Azimuth in (-180, 180] and elevation, in degrees, of vectors (..., 3)."""
    x, y, z = doa[..., 0], doa[..., 1], doa[..., 2]
    return wrap_deg(np.degrees(np.arctan2(y, x))), np.degrees(np.arctan2(z, np.hypot(x, y)))


def wrap_deg(azimuth_deg: ArrayLike) -> np.ndarray:
    """The same azimuth in (-180, 180]."""
    azimuth_deg = np.asarray(azimuth_deg)
    return azimuth_deg - 360 * np.ceil((azimuth_deg - 180) / 360)


def lateral_deg(doa: np.ndarray) -> np.ndarray:
    """Degrees left of the median plane."""
    return np.degrees(np.arcsin(np.clip(doa[..., 1], -1, 1)))


def arc_deg(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Great-circle degrees between unit vectors, which broadcast. Exact for small angles too."""
    return np.degrees(2 * np.arcsin(np.minimum(np.linalg.norm(a - b, axis=-1) / 2, 1)))


def same_cone(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Whether directions are so alike from left to right that two ears might confuse them."""
    return np.abs(a[..., 1] - b[..., 1]) < _CONE_WIDTH


def normalize(vectors: np.ndarray, axis: int = -1) -> np.ndarray:
    """Vectors scaled to unit length; zero vectors stay zero."""
    return vectors / (np.linalg.norm(vectors, axis=axis, keepdims=True) + 1e-30)


def axes(view: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The rows ahead, left and up (..., 3, 3) of what faces `view`; NaN where `up` lies along it."""
    ahead, up = np.broadcast_arrays(normalize(view), normalize(up))
    left = np.cross(up, ahead)
    defined = np.linalg.norm(left, axis=-1)[..., None, None] > 1e-6
    left = normalize(left)
    return np.where(defined, np.stack([ahead, left, np.cross(ahead, left)], axis=-2), np.nan)


def to_local(vectors: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The room's vectors (..., 3) in terms of these `axes`."""
    return np.einsum("...ij,...j->...i", frame, vectors)


def to_room(vectors: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """The inverse of `to_local`."""
    return np.einsum("...ij,...i->...j", frame, vectors)


def far_field(positions_m: np.ndarray) -> np.ndarray:
    """False for each position (N, 3) in the near field that has a farther one in its direction."""
    distance = np.linalg.norm(positions_m, axis=-1)
    keep = (distance >= NEAR_FIELD_M) | (distance * _SAME_DISTANCE >= distance.max())
    if keep.all():
        return keep
    # Slow to import, and few files get this far.
    from scipy.spatial import KDTree

    doa = normalize(positions_m)
    _, neighbours = KDTree(doa).query(doa[~keep], _NEIGHBOURS, distance_upper_bound=_SAME_DIRECTION_RAD)
    # A neighbour that does not exist has the index N.
    farthest = np.append(distance, 0)[neighbours].max(axis=1)
    keep[~keep] = distance[~keep] * _SAME_DISTANCE >= farthest
    return keep
