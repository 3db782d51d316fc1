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
from binloc.core.space.directions import angles, far_field, normalize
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
from binloc.io.sofa_positions import LEAST_DISTANCE_M, MAX_POSITION_VALUES, keyword, source_positions_m
from binloc.io.source import PathLike

log = logging.getLogger(__name__)

# The densest published sets have some 65,000.
MAX_RESPONSES = 500_000
# Between the earliest response and the latest: 340 m of air.
MAX_DELAY_S = 1.0
# Beyond any unit that responses are stored in, and small enough to square in float32.
_MAX_AMPLITUDE = 1e12
# Filter sections ring for ever. A head's response has died away by then.
_SECTIONS_RING_S = 0.02
# Room before the earliest peak of responses that were stored as spectra, for the ringing that leads up to it.
_LEAD_S = 0.001
# The sign of the phase is judged on this many measurements, with notches filled in below this share.
_SIGN_MEASUREMENTS = 200
_DEEPEST_NOTCH = 1e-4
# Symmetric pulses tie, and keep the usual sign. In 150 published heads the right one wins by over a tenth.
_SIGN_MARGIN = 1.02
# Their impulse responses are of headphones or of a loudspeaker, not of a listener.
_NOT_DIRECTIONAL = ("headphone", "directivity")
_WHAT_IS_READ = "Give a file of responses by direction, such as SimpleFreeFieldHRIR or SingleRoomSRIR."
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
    doa = normalize(contents.positions_m[keep]) * [1, -1 if clockwise else 1, 1]
    return Responses(delayed(ir, delay), doa, contents.rate_hz)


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
    data_type = keyword(file, "DataType").upper() or "FIR"
    if data_type not in _READERS or any(word in convention.lower() for word in _NOT_DIRECTIONAL):
        raise BinlocError(
            f"{name}: has the convention {convention} ({data_type} data), which binloc does not "
            f"read. {_WHAT_IS_READ}"
        )
    if "ListenerRotation" in file:
        raise BinlocError(
            f"{name}: gives its directions by ListenerRotation, from a draft of {convention}. "
            "Load and save it with the SOFA Toolbox, which upgrades it."
        )
    ir, rate_hz = _READERS[data_type](file)
    if ir.shape[0] * ir.shape[1] > MAX_RESPONSES:
        raise Unusable(f"holds {ir.shape[0] * ir.shape[1]} responses, over the limit of {MAX_RESPONSES}")
    measurements, emitters, receivers, taps = ir.shape
    return _Contents(
        convention,
        ir.reshape(-1, receivers, taps),
        _delays(file, measurements, emitters, receivers).reshape(-1, receivers),
        source_positions_m(file, name, measurements, emitters).reshape(-1, 3),
        rate_hz,
    )


def _from_impulse_responses(file: h5py.File) -> tuple[np.ndarray, int]:
    shape = numeric_dataset(file, "Data.IR").shape
    if len(shape) not in (3, 4) or 0 in shape:
        raise Unusable(f"Data.IR has the shape {shape}, not (measurements, receivers, samples)")
    ir = read_array(file, "Data.IR")
    if ir.ndim == 3:
        return ir[:, None], _rate_hz(file)
    # The standard moved the emitters from the third axis to the last, and files mix up the two names.
    emitters = numeric_dataset(file, "EmitterPosition").shape[:1]
    last = keyword(file, "DataType") == "fir-e" if shape[2] == shape[3] else shape[3:] == emitters
    return np.moveaxis(ir, 3 if last else 2, 1), _rate_hz(file)


def _from_spectra(file: h5py.File) -> tuple[np.ndarray, int]:
    real, imaginary = (read_array(file, key, MAX_ITEMS // 2) for key in ("Data.Real", "Data.Imag"))
    hz = read_array(file, "N", MAX_POSITION_VALUES).ravel().astype(float)
    if real.ndim != 3 or 0 in real.shape or real.shape != imaginary.shape or real.shape[2] != len(hz):
        raise Unusable(
            f"Data.Real and Data.Imag have the shapes {real.shape} and {imaginary.shape}, "
            f"not (measurements, receivers, {len(hz)} frequencies)"
        )
    lacks_dc = bool(hz[0] > 0)
    even_hz = np.linspace(0, hz[-1], len(hz) + lacks_dc)[int(lacks_dc) :]
    if len(hz) < 2 or not MIN_RATE_HZ <= 2 * hz[-1] <= MAX_RATE_HZ or not np.allclose(hz, even_hz, atol=0.5):
        raise Unusable(
            f"N holds {len(hz)} frequencies from {hz[0]:g} to {hz[-1]:g} Hz, and impulse responses need "
            f"even steps from 0 Hz, or from one step above it, to at least {MIN_RATE_HZ // 2} Hz"
        )
    hrtf = np.empty(real.shape, np.complex64)
    with np.errstate(all="ignore"):
        hrtf.real, hrtf.imag = real, imaginary
        # Silence is left out later, and until then does not spoil the sums over all responses.
        hrtf[~(np.abs(hrtf) < _MAX_AMPLITUDE).all(axis=2)] = 0
    if lacks_dc:
        hrtf = np.concatenate([np.abs(hrtf[..., :1]), hrtf], axis=2)
    rate_hz = round(2 * hz[-1])
    ir = np.fft.irfft(hrtf.conj() if _runs_backward(hrtf) else hrtf)
    return _causal(ir, round(_LEAD_S * rate_hz))[:, None], rate_hz


def _runs_backward(hrtf: np.ndarray) -> bool:
    """Whether phase has the opposite sign, as in Mesh2HRTF's spectra. Nothing in a file says so.

    An ear's response is nearly its minimum-phase filter, delayed. With that phase taken out, the right sign
    leaves the sharper pulse.
    """
    hrtf = hrtf[:: -(-len(hrtf) // _SIGN_MEASUREMENTS)]
    magnitude = np.abs(hrtf).astype(float)
    cepstrum = np.fft.irfft(np.log(magnitude + _DEEPEST_NOTCH * magnitude.max() + 1 / _MAX_AMPLITUDE))
    taps = cepstrum.shape[2]
    undo = np.exp(-1j * np.fft.rfft(2 * cepstrum[..., : taps // 2], taps).imag)
    forward, backward = (np.square(np.fft.irfft(h * undo)).max(axis=2).sum() for h in (hrtf, hrtf.conj()))
    return bool(backward > _SIGN_MARGIN * forward)


def _causal(ir: np.ndarray, lead_samples: int) -> np.ndarray:
    """Periodic responses (measurement, receiver, tap), all rotated alike so that none starts at the end.

    Phase that is measured from the head's centre puts the near ear before time zero.
    """
    taps, envelope = ir.shape[2], np.abs(ir).max(axis=1)
    loudest = envelope.max(axis=0).argmax()
    peaks = envelope.argmax(axis=1)[envelope.any(axis=1)]
    earliest = loudest + ((peaks - loudest + taps // 2) % taps - taps // 2).min(initial=0)
    return np.roll(ir, min(lead_samples, taps // 4) - earliest, axis=2)


def _from_sections(file: h5py.File) -> tuple[np.ndarray, int]:
    # Slow to import, and few files get this far.
    from scipy.signal import sosfilt

    sos, rate_hz = read_array(file, "Data.SOS").astype(float), _rate_hz(file)
    if sos.ndim != 3 or 0 in sos.shape or sos.shape[2] % 6:
        raise Unusable(f"Data.SOS has the shape {sos.shape}, not (measurements, receivers, 6 x sections)")
    impulse = np.eye(1, round(_SECTIONS_RING_S * rate_hz))[0]
    if sos[..., 0].size * len(impulse) > MAX_ITEMS:
        raise Unusable(f"Data.SOS has the shape {sos.shape}, over the limit of {MAX_ITEMS} samples")
    filters = sos.reshape(-1, sos.shape[2] // 6, 6)
    with np.errstate(all="ignore"):
        filters /= filters[..., 3:4].copy()
        filters[..., 3] = 1
        ir = np.array([sosfilt(sections, impulse).astype(np.float32) for sections in filters])
    return ir.reshape(len(sos), 1, sos.shape[1], -1), rate_hz


# By DataType. Each gives impulse responses (measurement, emitter, receiver, tap) and their rate.
_READERS = {
    "FIR": _from_impulse_responses,
    "FIRE": _from_impulse_responses,
    "FIR-E": _from_impulse_responses,
    "TF": _from_spectra,
    "SOS": _from_sections,
}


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
    placed = np.linalg.norm(positions, axis=1) > LEAST_DISTANCE_M
    # A file that was given no positions has its convention's default for every measurement.
    one_place = len(positions) > 1 and np.ptp(positions, axis=0).max() < LEAST_DISTANCE_M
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
