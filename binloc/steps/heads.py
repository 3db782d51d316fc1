"""Loading a head: the built-in one, a SOFA file, or labelled impulse responses in audio files."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from binloc.batch.inputs import find_inputs
from binloc.core.simulation.responses import Responses, resample_ir
from binloc.core.space.directions import unit
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import Channels, read_audio
from binloc.io.builtin import BUILT_IN, resolve
from binloc.io.formats import SOFA_SUFFIX
from binloc.io.hdf5 import MAX_ITEMS
from binloc.io.labels import Label, label_inputs
from binloc.io.sofa import read_sofa
from binloc.io.source import PathLike

SHEET_NAME = "labels.csv"
# Longer than a cathedral rings.
MAX_RESPONSE_S = 30


def read_responses(
    head: PathLike,
    sheet: PathLike | None = None,
    pattern: str | None = None,
    clockwise: bool = False,
    channels: Channels | None = None,
) -> Responses:
    """The responses of "kemar", a SOFA file, or a folder labelled by `sheet`, `pattern` or its labels.csv."""
    if not is_folder(head):
        if sheet is not None or pattern is not None:
            raise UsageError(
                f"{head}: is not a folder of impulse responses, so leave out --labels and --pattern"
            )
        return read_sofa(head, clockwise=clockwise, channels=channels)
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
    toward = unit([label.azimuth_deg for label in labels], [label.elevation_deg for label in labels])
    return Responses(stacked, toward, rate_hz)


def head_files(head: PathLike, sheet: PathLike | None = None) -> list[PathLike]:
    """The files that make up this head, which no output may replace."""
    if is_folder(head):
        return [*_audio_in(head), sheet or os.path.join(head, SHEET_NAME)]
    return [resolve(head, SOFA_SUFFIX)]


def is_folder(head: PathLike) -> bool:
    """Whether a head is a folder of impulse responses."""
    # The built-in name wins, so that rendering into a folder called kemar can be run twice.
    return os.fspath(head) != BUILT_IN and os.path.isdir(head)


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
