"""Directional impulse responses from SOFA files (AES69), as labs publish them. See docs/sofa.md."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from binloc.core.simulation.responses import Responses, delayed
from binloc.core.space.directions import angles, normalize
from binloc.core.space.poses import far_field
from binloc.errors import BinlocError
from binloc.io.audio import MAX_RATE_HZ, MIN_RATE_HZ, USUAL_CHANNELS, Channels, checked_channels
from binloc.io.builtin import resolve
from binloc.io.hdf5 import (
    KIND_NAMES,
    MAX_ITEMS,
    Unusable,
    attribute,
    kind_of,
    numeric_dataset,
    read_array,
    reading,
)
from binloc.io.sofa_positions import MAX_POSITION_VALUES, source_positions_m
from binloc.io.source import PathLike

log = logging.getLogger(__name__)

# The densest published sets have some 65,000.
MAX_RESPONSES = 500_000
# Between the earliest response and the latest: 340 m of air.
MAX_DELAY_S = 1.0
# Beyond any unit that responses are stored in, and small enough to square in float32.
_MAX_AMPLITUDE = 1e12
# A source this close to the head's centre has no direction.
_LEAST_DISTANCE_M = 1e-3
_FIR_TYPES = ("FIR", "FIRE", "FIR-E")
# Their impulse responses are of headphones or of a loudspeaker, not of a listener.
_NOT_DIRECTIONAL = ("headphone", "directivity")
_WHAT_IS_READ = (
    "Give a file of impulse responses by direction, such as SimpleFreeFieldHRIR or SingleRoomSRIR."
)
_CREDITS = {
    "database": "DatabaseName",
    "listener": "ListenerShortName",
    "room": "RoomType",
    "license": "License",
}


@dataclass(frozen=True)
class _Contents:
    """A row for each measurement and emitter: (row, receiver, tap), (row, receiver) and (row, 3)."""

    convention: str
    ir: np.ndarray
    delay_samples: np.ndarray
    positions_m: np.ndarray
    rate_hz: int


def read_sofa(path: PathLike, *, clockwise: bool = False, channels: Channels | None = None) -> Responses:
    """The responses in a SOFA file, or of the built-in head "kemar", with their delays applied.

    The first receiver is the left ear unless `channels` says otherwise: ReceiverPosition is too often wrong
    to be of use. `clockwise` says that the file's azimuths grow to the right.
    """
    name = os.fspath(path)
    with _opened(name) as file:
        contents = _contents(file, name)
    ears = _ears(name, contents.ir.shape[1], channels)
    ir, delay = contents.ir[:, ears], contents.delay_samples[:, ears]
    keep = _usable(name, contents, ir, delay)
    ir, delay = ir[keep].astype(np.float32, copy=False), delay[keep]

    spread = float(np.ptp(delay))
    if spread > MAX_DELAY_S * contents.rate_hz or ir.size + delay.size * spread > MAX_ITEMS:
        raise BinlocError(
            f"{name}: Data.Delay spans {spread:.0f} samples, too many to apply. Check that it is in samples."
        )
    toward = normalize(contents.positions_m[keep]) * [1, -1 if clockwise else 1, 1]
    return Responses(delayed(ir, delay), toward, contents.rate_hz)


def describe_sofa(path: PathLike) -> dict[str, Any]:
    """What a SOFA file holds, as values that JSON can carry."""
    name = os.fspath(path)
    with _opened(name) as file:
        contents = _contents(file, name)
        version = str(attribute(file, "Version", ""))
        credits = {
            key: text for key, source in _CREDITS.items() if (text := str(attribute(file, source, "")))
        }
    positions = contents.positions_m[_usable(name, contents, contents.ir, contents.delay_samples)]
    azimuth, elevation = np.round(angles(positions), 2)
    azimuth[azimuth == -180] = 180
    ranges = {
        "azimuth_deg": azimuth,
        "elevation_deg": elevation,
        "distance_m": np.linalg.norm(positions, axis=1),
    }
    return {
        "convention": contents.convention,
        "version": version,
        **credits,
        "rate_hz": contents.rate_hz,
        "receivers": contents.ir.shape[1],
        "taps": contents.ir.shape[2],
        "responses": len(contents.ir),
        "usable_responses": len(positions),
        "directions": len(np.unique(np.round(normalize(positions), 4) + 0.0, axis=0)),
        **{key: [round(float(end), 2) + 0.0 for end in (x.min(), x.max())] for key, x in ranges.items()},
        "separate_delays": bool(contents.delay_samples.any()),
    }


@contextmanager
def _opened(name: str) -> Iterator[h5py.File]:
    with reading(resolve(name, ".sofa")) as file:
        if (kind := kind_of(file)) != "sofa":
            raise BinlocError(f"{name}: is {KIND_NAMES[kind]}, not a SOFA file. {_WHAT_IS_READ}")
        yield file


def _contents(file: h5py.File, name: str) -> _Contents:
    convention = str(attribute(file, "SOFAConventions", "")) or "unnamed"
    data_type = str(attribute(file, "DataType", "")).strip().upper() or "FIR"
    if data_type not in _FIR_TYPES or any(word in convention.lower() for word in _NOT_DIRECTIONAL):
        raise BinlocError(
            f"{name}: has the convention {convention} ({data_type} data), which holds no directional "
            f"impulse responses. {_WHAT_IS_READ}"
        )
    if "ListenerRotation" in file:
        raise BinlocError(
            f"{name}: gives its directions by ListenerRotation, from a draft of {convention}. "
            "Load and save it with the SOFA Toolbox, which upgrades it."
        )
    ir = _impulse_responses(file, data_type)
    measurements, emitters, receivers, taps = ir.shape
    return _Contents(
        convention,
        ir.reshape(-1, receivers, taps),
        _delays(file, measurements, emitters, receivers).reshape(-1, receivers),
        source_positions_m(file, measurements, emitters).reshape(-1, 3),
        _rate_hz(file),
    )


def _impulse_responses(file: h5py.File, data_type: str) -> np.ndarray:
    """Data.IR as (measurement, emitter, receiver, tap)."""
    shape = numeric_dataset(file, "Data.IR").shape
    if len(shape) not in (3, 4) or 0 in shape:
        raise Unusable(f"Data.IR has the shape {shape}, not (measurements, receivers, samples)")
    ir = read_array(file, "Data.IR")
    if ir.ndim == 3:
        ir = ir[:, None]
    else:
        # The standard moved the emitters from the third axis to the last, and files mix up the two names.
        emitters = numeric_dataset(file, "EmitterPosition").shape[:1]
        last = data_type == "FIR-E" if shape[2] == shape[3] else shape[3:] == emitters
        ir = np.moveaxis(ir, 3 if last else 2, 1)
    if ir.shape[0] * ir.shape[1] > MAX_RESPONSES:
        raise Unusable(f"Data.IR has the shape {shape}, over the limit of {MAX_RESPONSES} responses")
    return ir


def _delays(file: h5py.File, measurements: int, emitters: int, receivers: int) -> np.ndarray:
    """Data.Delay as (measurement, emitter, receiver)."""
    shape = (measurements, emitters, receivers)
    delay = read_array(file, "Data.Delay", MAX_POSITION_VALUES) if "Data.Delay" in file else np.zeros(1)
    if not delay.any():
        return np.zeros(shape)
    ordered = np.atleast_3d(np.atleast_2d(delay)).swapaxes(1, 2).astype(float)
    if ordered.ndim != 3 or any(
        size not in (1, full) for size, full in zip(ordered.shape, shape, strict=True)
    ):
        raise Unusable(f"Data.Delay has the shape {delay.shape}, not (1 or {measurements}, {receivers})")
    return np.broadcast_to(ordered, shape)


def _rate_hz(file: h5py.File) -> int:
    rates = np.unique(read_array(file, "Data.SamplingRate", MAX_RESPONSES))
    if len(rates) != 1 or not MIN_RATE_HZ <= rates[0] <= MAX_RATE_HZ:
        raise Unusable(
            f"Data.SamplingRate holds {rates[:4].tolist()}, "
            f"not one rate from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz"
        )
    return round(float(rates[0]))


def _ears(name: str, receivers: int, channels: Channels | None) -> list[int]:
    if receivers < 2:
        raise BinlocError(f"{name}: has one receiver, and a direction needs two. Give a binaural file.")
    if channels is None and receivers > 2:
        raise BinlocError(f"{name}: has {receivers} receivers. Say which are the ears with --channels L,R.")
    left, right = checked_channels(channels) or USUAL_CHANNELS
    if max(left, right) > receivers:
        raise BinlocError(
            f"{name}: has {receivers} receivers. Give --channels two numbers up to {receivers}."
        )
    return [left - 1, right - 1]


def _usable(name: str, contents: _Contents, ir: np.ndarray, delay: np.ndarray) -> np.ndarray:
    """The indices of the responses worth using. What is left out is reported."""
    positions = contents.positions_m
    placed = np.linalg.norm(positions, axis=1) > _LEAST_DISTANCE_M
    # A file that was given no positions has its convention's default for every measurement.
    one_place = len(positions) > 1 and np.ptp(positions, axis=0).max() < _LEAST_DISTANCE_M
    if not placed.any() or one_place:
        raise BinlocError(
            f"{name}: has the convention {contents.convention}, but its positions do not say where each "
            f"sound came from: every source is at {'one place' if placed.any() else 'the listener'}. "
            f"{_WHAT_IS_READ}"
        )
    peak = np.maximum(ir.max(axis=2).astype(float), -ir.min(axis=2).astype(float))
    sounding = ((peak > 1 / _MAX_AMPLITUDE) & (peak < _MAX_AMPLITUDE) & np.isfinite(delay)).all(axis=1)
    keep = np.flatnonzero(placed & sounding)
    if not len(keep):
        raise BinlocError(
            f"{name}: every response is silent or not finite in some ear. Fetch the file again."
        )
    if lost := len(ir) - len(keep):
        log.warning(
            "%s: left out %d of %d responses: silent, not finite or with no direction", name, lost, len(ir)
        )
    far = far_field(positions[keep])
    if not far.all():
        log.info(
            "%s: left out %d near-field responses that were also measured farther off", name, (~far).sum()
        )
    return keep[far]
