"""Loading a head: the built-in one, a SOFA file, labelled impulse responses in audio files, or arrays."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from binloc.batch.inputs import find_inputs
from binloc.core.simulation.responses import Responses, resample_ir
from binloc.core.space.directions import angles, unit
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import MAX_RATE_HZ, MIN_RATE_HZ, Channels, checked_channels, read_audio
from binloc.io.builtin import BUILT_IN_HEAD, resolve
from binloc.io.formats import SOFA_SUFFIX
from binloc.io.hdf5 import MAX_ITEMS
from binloc.io.labels import Label, label_inputs
from binloc.io.sofa import read_sofa
from binloc.io.source import PathLike

SHEET_NAME = "labels.csv"
# Longer than a cathedral rings.
MAX_RESPONSE_S = 30

# A path, or HRIRs (measurement, ear, tap) with their directions and rate.
type Head = PathLike | Responses | tuple[ArrayLike, ArrayLike, int]


def read_responses(
    head: Head,
    sheet: PathLike | None = None,
    pattern: str | None = None,
    clockwise: bool = False,
    channels: Channels | None = None,
) -> Responses:
    """A head's responses.

    head: "kemar", a SOFA file, a folder of impulse responses, or `(hrirs, directions_deg, rate_hz)`.
    sheet, pattern: a folder's directions, if they are not in its labels.csv.
    clockwise: whether the head's azimuths grow to the right.
    channels: the receivers, counted from 1, that are the left and right ears.
    """
    if not isinstance(head, str | os.PathLike) or not is_folder(head):
        if sheet is not None or pattern is not None:
            raise UsageError(
                f"{name_of(head)}: is not a folder of impulse responses, so leave out --labels and --pattern"
            )
        if isinstance(head, str | os.PathLike):
            return read_sofa(head, clockwise=clockwise, channels=channels)
        return _from_arrays(head, clockwise, channels)
    if sheet is None and pattern is None:
        sheet = os.path.join(head, SHEET_NAME)
        if not os.path.exists(sheet):
            raise UsageError(f"{head}: has no {SHEET_NAME}; give the directions with --labels or --pattern")
    labels = label_inputs(_audio_in(head), sheet=sheet, pattern=pattern, clockwise=clockwise)
    return labelled_responses(labels, channels)


def labelled_responses(labels: Sequence[Label], channels: Channels | None = None) -> Responses:
    """A response for each label, in order, at one length and at the highest rate among them."""
    measured, longest_s, rate_hz = [], 0.0, 0
    for ir, own_rate_hz in _read_each(labels, channels):
        measured.append((ir, own_rate_hz))
        longest_s, rate_hz = max(longest_s, ir.shape[1] / own_rate_hz), max(rate_hz, own_rate_hz)
        if 2 * len(labels) * longest_s * rate_hz > MAX_ITEMS:
            raise BinlocError(
                f"{labels[len(measured) - 1].path}: {len(labels)} responses of {longest_s:.1f} s are "
                f"more than {MAX_ITEMS} samples. Cut off their silent ends."
            )
    irs = [ir if own == rate_hz else resample_ir(ir[None], own, rate_hz)[0] for ir, own in measured]
    stacked = np.zeros((len(irs), 2, max(ir.shape[1] for ir in irs)), np.float32)
    for row, ir in zip(stacked, irs, strict=True):
        row[:, : ir.shape[1]] = ir
    doa = unit([label.azimuth_deg for label in labels], [label.elevation_deg for label in labels])
    return Responses(stacked, doa, rate_hz)


def head_files(head: Head, sheet: PathLike | None = None) -> list[PathLike]:
    """The files that make up this head, which no output may replace."""
    if not isinstance(head, str | os.PathLike):
        return []
    if is_folder(head):
        return [*_audio_in(head), sheet or os.path.join(head, SHEET_NAME)]
    return [resolve(head, SOFA_SUFFIX)]


def is_folder(head: Head) -> bool:
    """Whether a head is a folder of impulse responses."""
    # The built-in name wins, so that rendering into a folder called kemar can be run twice.
    return isinstance(head, str | os.PathLike) and os.fspath(head) != BUILT_IN_HEAD and os.path.isdir(head)


def name_of(head: Head) -> str:
    """A head as messages name it."""
    return os.fspath(head) if isinstance(head, str | os.PathLike) else "head"


def checked_directions(directions_deg: ArrayLike, name: str) -> np.ndarray:
    """Azimuths (N,), or azimuths and elevations (N, 2), as (N, 2)."""
    try:
        given = np.asarray(directions_deg, float)
    except TypeError, ValueError:
        given = np.empty(())
    if given.ndim == 1:
        given = np.stack([given, np.zeros_like(given)], axis=1)
    if not given.size or given.ndim != 2 or given.shape[1] != 2 or not (np.abs(given) <= [360, 90]).all():
        raise UsageError(
            f"{name}: give each direction as an azimuth or as (azimuth, elevation), within 360 and 90 degrees"
        )
    return given


def _from_arrays(head: object, clockwise: bool, channels: Channels | None) -> Responses:
    match head:
        case Responses():
            hrirs, directions_deg, rate_hz = head.ir, np.stack(angles(head.doa), axis=1), head.rate_hz
        case [hrirs, directions_deg, rate_hz] if np.ndim(rate_hz) == 0:
            pass
        case _:
            raise UsageError("head: give a path, or the triple (hrirs, directions_deg, rate_hz)")
    if not (MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ and rate_hz == int(rate_hz)):
        raise UsageError(f"head: rate_hz is {rate_hz}; give a whole number, {MIN_RATE_HZ} to {MAX_RATE_HZ}")
    azimuth, elevation = checked_directions(directions_deg, "head: directions_deg").T
    ir, ears = np.asarray(hrirs), np.subtract(checked_channels(channels) or (1, 2), 1)
    shaped = ir.ndim == 3 and len(ir) == len(azimuth) and ir.size and ir.dtype.kind in "fi"
    if not shaped or not (ir.shape[1] > ears.max() if channels else ir.shape[1] == 2):
        raise UsageError(
            f"head: hrirs is {ir.dtype} of shape {ir.shape}; give numbers of shape ({len(azimuth)}, 2, taps)"
        )
    ir = ir[:, ears].astype(np.float32)
    (bad,) = np.nonzero(~(np.isfinite(ir).all(axis=2) & ir.any(axis=2)).all(axis=1))
    if len(bad):
        raise BinlocError(f"head: hrirs[{bad[0]}] is silent or not finite in one ear or both. Remove it.")
    return Responses(ir, unit(-azimuth if clockwise else azimuth, elevation), int(rate_hz))


def _audio_in(folder: PathLike) -> list[str]:
    return [found.path for found in find_inputs([folder], features=False)]


def _read_each(labels: Sequence[Label], channels: Channels | None) -> Iterator[tuple[np.ndarray, int]]:
    for path, own in groupby(labels, lambda label: label.path):
        samples, rate_hz = read_audio(path, channels)
        for label in own:
            start, end = (round(min(time_s * rate_hz, len(samples))) for time_s in label.span_s)
            ir = samples[start:end].T
            if not ir.any(axis=1).all():
                raise BinlocError(
                    f"{label.where}: has no sound in one ear or both. Remove it, or measure it again."
                )
            if end - start > MAX_RESPONSE_S * rate_hz:
                raise BinlocError(
                    f"{label.where}: lasts over {MAX_RESPONSE_S} s, too long for an impulse response. "
                    "Trim it."
                )
            yield ir, rate_hz
