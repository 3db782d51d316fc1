"""Where the sources of a SOFA file stand, in the frame of its listener."""

import logging

import h5py
import numpy as np

from binloc.core.space.directions import axes, to_local, to_room, unit
from binloc.io.hdf5 import (
    Unusable,
    attribute,
    read_array,
)

log = logging.getLogger(__name__)
# Three coordinates for each of some millions of responses.
MAX_POSITION_VALUES = 1 << 24
# A source this close to the head's centre has no direction.
LEAST_DISTANCE_M = 1e-3
_ORIGIN, _AHEAD, _UP = np.zeros((1, 3)), np.array([[1.0, 0, 0]]), np.array([[0, 0, 1.0]])


def source_positions_m(file: h5py.File, name: str, measurements: int, emitters: int) -> np.ndarray:
    """Each emitter's place (measurement, emitter, 3) in the head's frame; NaN where that is undefined."""
    listener = _rows(file, "ListenerPosition", measurements, _ORIGIN)[:, None]
    source = _rows(file, "SourcePosition", measurements, _ORIGIN, bearing=not listener.any())[:, None]
    offsets = _emitter_offsets(file, measurements, emitters, bearing=not (source.any() or listener.any()))
    # Many files leave the source's orientation as zeros, which matters only if an emitter is off its centre.
    if offsets.any():
        if "SourcePosition" in file and (read_array(file, "SourcePosition") == [0, 0, 1]).all():
            # Emitters that are all farther out than that 1 m stand round the listener, not on a loudspeaker.
            unset = (np.linalg.norm(offsets, axis=-1) > 1 - LEAST_DISTANCE_M).all()
            source = np.zeros_like(source) if unset else source
            log.warning(
                "%s: SourcePosition is 0 0 1, its default, so EmitterPosition may be meant from there or "
                "from the origin. Taking it from %s; check the directions with `binloc info`",
                name,
                "the origin" if unset else "there",
            )
        source = source + to_room(offsets, _frame(file, "Source", measurements)[:, None])
    seen = to_local(source - listener, _frame(file, "Listener", measurements)[:, None])
    return np.broadcast_to(seen, (measurements, emitters, 3))


def _frame(file: h5py.File, owner: str, measurements: int) -> np.ndarray:
    view, up = f"{owner}View", f"{owner}Up"
    ahead = _rows(file, view, measurements, _AHEAD, bearing=True)
    # Up has its View's type by the standard, but files with a spherical View often keep the default 0 0 1.
    if up not in file or np.array_equal(np.unique(read_array(file, up, MAX_POSITION_VALUES), axis=0), _UP):
        above = _UP
    else:
        above = _rows(file, up, measurements, _UP, bearing=True, like=view)
    return axes(ahead if ahead.any() else _AHEAD, above if above.any() else _UP)


def _rows(
    file: h5py.File, key: str, measurements: int, default: np.ndarray, bearing: bool = False, like: str = ""
) -> np.ndarray:
    """Cartesian vectors (1 or measurement, 3)."""
    if key not in file:
        return default
    values = np.atleast_2d(read_array(file, key, MAX_POSITION_VALUES))
    if values.shape not in ((1, 3), (measurements, 3)):
        raise Unusable(f"{key} has the shape {values.shape}, not (1, 3) or ({measurements}, 3)")
    return _cartesian(
        values, file[like if like in file and "Type" not in file[key].attrs else key], key, bearing
    )


def _emitter_offsets(file: h5py.File, measurements: int, emitters: int, bearing: bool) -> np.ndarray:
    """Cartesian vectors (1 or measurement, 1 or emitter, 3) in the frame of the source."""
    key = "EmitterPosition"
    if key not in file:
        return _ORIGIN[None]
    values = np.atleast_3d(np.atleast_2d(read_array(file, key, MAX_POSITION_VALUES)))
    if emitters == 1 and len(values) > 1:
        # The drivers of one loudspeaker, which sounded together.
        return _ORIGIN[None]
    if values.shape not in ((emitters, 3, 1), (emitters, 3, measurements)):
        raise Unusable(f"{key} has the shape {values.shape}, and the responses have {emitters} emitters")
    return _cartesian(values.transpose(2, 0, 1), file[key], key, bearing)


def _cartesian(values: np.ndarray, described: h5py.Dataset, key: str, bearing: bool) -> np.ndarray:
    """With `bearing`, spherical rows count for their angles even if their distance was left at zero."""
    values = np.where(np.isfinite(values), values, np.nan).astype(float)
    kind, units = keyword(described, "Type"), keyword(described, "Units")
    if not kind:
        angular = "deg" in units or "rad" in units or (not units and key == "SourcePosition")
        kind = "spherical" if angular else "cartesian"
    if kind == "cartesian":
        return values
    if kind != "spherical":
        raise Unusable(f"{key} has the type {kind!r}, and only cartesian and spherical positions are read")
    azimuth, elevation, distance = np.moveaxis(values, -1, 0)
    if "rad" in units:
        azimuth, elevation = np.degrees(azimuth), np.degrees(elevation)
    if bearing and values.any():
        given = distance[distance > 0]
        distance = np.where(distance == 0, np.median(given) if len(given) else 1, distance)
    return unit(azimuth, elevation) * distance[..., None]


def keyword(node: h5py.HLObject, key: str) -> str:
    """An attribute that names a type or a unit, however it was typed."""
    return str(attribute(node, key, "")).strip().lower()
