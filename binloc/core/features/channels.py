"""The two channels without a model: their levels, their delay, and faults that would pass for directions."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

import numpy as np

from binloc.core.features import cues, itd
from binloc.core.features.stft import Settings

# No head shades one ear this much.
DEAD_RATIO = 1e-4
# Two microphones never agree to within -60 dB, whatever their gains.
COPY_INCOHERENCE = 1e-6
# Below -180 dB there is no sound to judge.
_SILENT = 1e-18
# The share of the bins' phases that one delay must explain, beyond this many deviations of chance.
LEAST_AGREEMENT = 0.05
LEAST_SIGMAS = 7.0


class Fault(Enum):
    """What can be wrong with the channels, each with its message."""

    LEFT_DEAD, RIGHT_DEAD = (
        f"the {side} channel is dead or far too quiet. "
        "Check its microphone, cable and gain, or choose with --channels"
        for side in ("left", "right")
    )
    INVERTED = (
        "one channel is inverted, compared with the model's. "
        "Swap the two wires of one microphone, or invert it in an editor"
    )
    MONO = "both channels hold the same sound, as mono saved as stereo does. Record two microphones"
    LATE = (
        "one channel lags the other by more than the microphones' distance allows. "
        "Record both with one device, or align them in an editor"
    )


def evident_faults(total: np.ndarray) -> np.ndarray:
    """A Fault or None for each of summed spectra (N, 4, bins), where a channel is silent or an exact copy."""
    left, right, cross = total[:, :3, 2:].sum(axis=2, dtype=np.float64).T
    dead = (np.minimum(left, right) < DEAD_RATIO * np.maximum(left, right)) & (left + right > _SILENT)
    copied = (cross**2 > (1 - COPY_INCOHERENCE) * left * right) & (np.minimum(left, right) > _SILENT)
    found = np.full(len(total), None)
    for n in np.flatnonzero(copied):
        found[n] = Fault.INVERTED if cross[n] < 0 else Fault.MONO
    for n in np.flatnonzero(dead):
        found[n] = dead_side(left[n], right[n])
    return found


def dead_side(left_power: float, right_power: float) -> Fault:
    """The fault of the quieter channel."""
    return Fault.LEFT_DEAD if left_power < right_power else Fault.RIGHT_DEAD


def is_inverted(phasors: np.ndarray, frequencies_hz: np.ndarray, chance: float = 0.0) -> bool:
    """Whether the ears are in opposite phase once their delay is out, in mean cues (3, bins)."""
    return _phase_agreement(phasors, frequencies_hz)[1] < -LEAST_AGREEMENT - chance


def _phase_agreement(phasors: np.ndarray, frequencies_hz: np.ndarray) -> tuple[float, float]:
    """The ITD of mean cues (3, bins), and the mean cosine of the IPD without it."""
    itd_s = itd.measure(phasors[None], cues.length(phasors[None]), frequencies_hz)
    aligned = cues.delayed(phasors[None], -itd_s, frequencies_hz)[0, 1, frequencies_hz <= itd.PLAIN_DELAY_HZ]
    return float(itd_s[0]), float(aligned.mean())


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
    """By how much the left ear leads, if one delay stands out, and what is wrong with the channels."""

    itd_s: float | None
    fault: Fault | None


def compare_ears(spectra: Iterable[np.ndarray], settings: Settings) -> Pair:
    """Measure blocks of spectra (4, frames, bins), by GCC-PHAT."""
    total, phasors, frames = np.zeros((4, settings.bins)), np.zeros((3, settings.bins)), 0
    for block in spectra:
        total += block.sum(axis=1, dtype=np.float64)
        size = np.sqrt(block[0]) * np.sqrt(block[1])
        phasors[1:] += (block[2:] / (size + cues.TINY)).sum(axis=1)
        frames += int(size.any(axis=1).sum())

    band = cues.usable_bins(settings)
    mean, hertz = phasors[:, band] / max(frames, 1), settings.frequencies_hz[band]
    chance = LEAST_SIGMAS / np.sqrt(2 * np.count_nonzero(hertz <= itd.PLAIN_DELAY_HZ) * max(frames, 1))
    itd_s, agreement = _phase_agreement(mean, hertz)
    (fault,) = evident_faults(total[None])
    fault = fault or (Fault.INVERTED if is_inverted(mean, hertz, chance) else None)
    return Pair(itd_s if abs(agreement) > LEAST_AGREEMENT + chance else None, fault)
