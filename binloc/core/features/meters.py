"""Measuring a recording without a model: its channels' levels, and how the two ears relate."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from binloc.core.answers.inference import Verdicts
from binloc.core.features import cues, delay, hearing, wiring
from binloc.core.features.stft import Settings

# The share of the bins' phases that one delay must explain: this much, and this many deviations of chance.
LEAST_AGREEMENT, LEAST_SIGMAS = 0.05, 7.0


class Levels:
    """Running totals of each channel's samples."""

    def __init__(self, channel_count: int, full_scale: float) -> None:
        """`full_scale` is the largest value that the format holds, where clipping leaves samples."""
        self.peak, self._sum, self._squares = np.zeros((3, channel_count))
        self.clipped = np.zeros(channel_count, int)
        self._full_scale, self._count = full_scale, 0

    def add(self, block: np.ndarray) -> None:
        """Count samples (samples, channels)."""
        rows = np.ascontiguousarray(block.T, np.float64)
        self._count += len(block)
        self._sum += rows.sum(axis=1)
        self._squares += np.vecdot(rows, rows)
        size = np.abs(rows)
        self.peak = np.maximum(self.peak, size.max(axis=1))
        # Floats that go past full scale have not been cut off.
        self.clipped += ((size >= self._full_scale) & (size <= 1)).sum(axis=1)

    @property
    def offset(self) -> np.ndarray:
        return self._sum / self._count

    @property
    def rms(self) -> np.ndarray:
        """About the offset."""
        return np.sqrt(np.maximum(self._squares / self._count - self.offset**2, 0))


class Pair(NamedTuple):
    """By how much the left ear leads, if one delay stands out, and what is wrong with the wiring."""

    delay_s: float | None
    fault: str | None


def compare_ears(spectra: Iterable[np.ndarray], settings: Settings) -> Pair:
    """Measure blocks of spectra (4, frames, bins)."""
    sums, phasors = np.zeros((1, hearing.ROWS, settings.bins)), np.zeros((3, settings.bins))
    frames = 0
    for block in spectra:
        sums[0, hearing.TOTAL] += block.sum(axis=1, dtype=np.float64)
        # Every bin counts alike, or the loud bass, which hardly shows a delay, would decide.
        size = np.sqrt(block[0]) * np.sqrt(block[1])
        phasors[1:] += (block[2:] / (size + cues.TINY)).sum(axis=1)
        frames += int(size.any(axis=1).sum())

    hertz = settings.frequencies_hz
    band = np.arange(settings.bins)[cues.usable_bins(settings)]
    band = band[hertz[band] <= delay.PLAIN_DELAY_HZ]
    mean = phasors[None][..., band] / max(frames, 1)
    delay_s = delay.measure(mean, cues.length(mean), hertz[band])
    agreement = float(cues.delayed(mean, -delay_s, hertz[band])[0, 1].mean())
    least = LEAST_AGREEMENT + LEAST_SIGMAS / np.sqrt(2 * len(band) * max(frames, 1))
    no = np.array([False])
    (fault,) = wiring.faults(sums, Verdicts(no, no, np.array([agreement < -least]), no))
    return Pair(float(delay_s[0]) if abs(agreement) > least else None, fault)
