"""Onset weights: how much direct sound each bin holds, before the room answers and above the noise floor."""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from binloc.core.features.stft import POWER_FLOOR, Settings

# How long an echo of the recent past takes to fall to 1 / e of its power.
ECHO_S = 0.031
# A bin is an onset once it is above these multiples of the recent past and of the noise floor. Higher
# thresholds trust fewer, cleaner onsets, which helps in rooms and hurts in noise.
ECHO_THRESHOLD = 0.75
FLOOR_THRESHOLD = 3.8
# What disturbs a bin, as shares of the recent past, of the noise floor and of the bin itself. The last is
# the echo within a frame, and stops one loud onset from deciding all.
ECHO_NOISE = 0.35
FLOOR_NOISE = 3.15
OWN_NOISE = 0.01
# What a bin that is no onset still counts for, so that steady sounds are heard.
STEADY_SHARE = 1e-3

# The noise floor is the least mean power of any block this long, over this much of the past.
FLOOR_BLOCK_S = 0.064
FLOOR_MEMORY_S = 3.0
# Zeros, dither and fades say nothing of it. Noise goes on through every pause, so a block is left out if most
# of its bins are under this share of what they hold steadily for this many blocks elsewhere.
MUTED_BLOCK_SHARE = 0.9
STEADY_BLOCKS = 4
# The floor of steady noise is about this share of its mean power.
FLOOR_OF_MEAN = 0.4
# A frame whose bins are on average under this share of the floor has been muted.
MUTED_FRAME_SHARE = 0.1
# Takes are judged whole: there, anything this far under the loud frames has been muted, or may as well be.
MUTED_DB = 35.0
# The window leaks a loud bin's cues into others, where they are wrong. Nearby this is about three times
# a Hann window's sidelobes; far away, this share of the loudest bin.
_LEAKAGE = np.array([0.3 / k**6 if abs(k) > 2 else 0 for k in range(-12, 13)], np.float32)
FAR_LEAKAGE = 1e-7
_NEIGHBOURS = np.array([0.3, 0.4, 0.3], np.float32)
_CLICK_FRAMES = 8
_DECAY_BLOCK = 32


class Weights(NamedTuple):
    """What `OnsetWeigher` makes of some frames."""

    weight: np.ndarray  # (frames, bins) a signal-to-disturbance ratio, up to 1 / OWN_NOISE
    power: np.ndarray  # (frames, bins) whitened
    floor: np.ndarray  # (bins,) the noise floor, in the same units


class OnsetWeigher:
    """Weighs one recording's bins, a segment at a time, remembering what came before."""

    def __init__(
        self, settings: Settings, whitener: np.ndarray | None = None, background: np.ndarray | None = None
    ) -> None:
        """Power is judged after `whitener`, and a known `background` (4, bins) is part of the floor."""
        both_ears = np.repeat(np.array([[1], [1], [0], [0]], np.float32), settings.bins, axis=1)
        self._to_power = both_ears if whitener is None else whitener[0]
        self._background = np.zeros_like(both_ears) if background is None else background
        self._least = self._background_floor()
        self._decay = _decay_matrix(float(np.exp(-settings.hop_s / ECHO_S)))
        self._block_frames = max(1, round(FLOOR_BLOCK_S / settings.hop_s))
        self._recent: np.ndarray | None = None
        self._blocks = self._leftover = np.empty((0, settings.bins), np.float32)

    def adapt(self, whitener: np.ndarray, background_gain: float) -> None:
        """Go on under another whitening. What is remembered is taken to change as the background does."""
        before, self._to_power = self._background_floor(), whitener[0]
        change = self._background_floor() / before
        self._least = self._background_floor(background_gain)
        self._blocks, self._leftover = self._blocks * change, self._leftover * change
        self._recent = None if self._recent is None else self._recent * change

    def _background_floor(self, gain: float = 1.0) -> np.ndarray:
        power = np.abs(np.einsum("cf,cf->f", self._to_power, self._background))
        return POWER_FLOOR + FLOOR_OF_MEAN * gain * power

    def __call__(self, spectra: np.ndarray) -> Weights:
        power = np.einsum("cf,ctf->tf", self._to_power, spectra) + POWER_FLOOR
        floor = self._noise_floor(power)
        # A cut splatters into the frames beside it, and sound that resumes after it is no onset.
        sounding = _with_neighbours(power @ (1 / floor) > MUTED_FRAME_SHARE * len(floor))
        recent = self._recent_past(power if sounding.all() else power[_next(sounding)])
        onset = np.maximum(1 - (ECHO_THRESHOLD * recent + FLOOR_THRESHOLD * floor) / power, 0) ** 2
        disturbance = ECHO_NOISE * recent + FLOOR_NOISE * floor + OWN_NOISE * power
        weight = (onset + STEADY_SHARE) * power / disturbance
        weight[~sounding] = 0
        return Weights(weight, power, floor)

    def _noise_floor(self, power: np.ndarray) -> np.ndarray:
        frames = np.concatenate([self._leftover, power]) if len(self._leftover) else power
        size = self._block_frames
        whole = len(frames) - len(frames) % size
        self._leftover = frames[whole:]
        if whole:
            means = np.full(size, 1 / size, np.float32) @ frames[:whole].reshape(-1, size, frames.shape[1])
            # One long convolution is quicker than many short ones, and only mixes the unused end bins.
            means[:, :2], means[:, -1] = means[:, 2:3], means[:, -2]
            means = np.convolve(means.ravel(), _NEIGHBOURS, "same").reshape(means.shape)
            remembered = max(round(FLOOR_MEMORY_S / FLOOR_BLOCK_S), len(means))
            blocks = np.concatenate([self._blocks, means])[-remembered:]
            noise = MUTED_BLOCK_SHARE * _steady_power(blocks[1 - STEADY_BLOCKS - len(means) :])
            unmuted_bins = (blocks >= noise).sum(axis=1, dtype=np.uint16)
            self._blocks = blocks.compress(_with_neighbours(unmuted_bins > len(noise) // 2), axis=0)
        else:
            means = frames
        quietest = self._blocks.min(axis=0) if len(self._blocks) else frames.mean(axis=0)
        typical = means.sum(axis=0) / np.float32(len(means))
        leakage = np.convolve(typical, _LEAKAGE, "same") + np.float32(FAR_LEAKAGE) * typical[2:].max()
        return np.maximum(quietest, self._least) + leakage

    def _recent_past(self, power: np.ndarray) -> np.ndarray:
        """recent[t + 1] = decay * recent[t] + (1 - decay) * power[t], run as small matrix products."""
        recent = np.empty((len(power) + 1, power.shape[1]), np.float32)
        # What came before the start is unknown, so the first frame is no onset.
        recent[0] = power[0] if self._recent is None else self._recent
        for start in range(0, len(power), _DECAY_BLOCK):
            block = power[start : start + _DECAY_BLOCK]
            size = len(block)
            past = np.concatenate([recent[start : start + 1], block])
            np.matmul(self._decay[:size, : size + 1], past, out=recent[start + 1 : start + 1 + size])
        self._recent = recent[-1].copy()
        return recent[:-1]


def _steady_power(blocks: np.ndarray) -> np.ndarray:
    """The greatest min^2 / max (bins,) over a run of blocks: far under a syllable or a room's decay."""
    count = max(1, len(blocks) + 1 - STEADY_BLOCKS)
    runs = [blocks[start : start + count] for start in range(len(blocks) + 1 - count)]
    least = reduce(np.minimum, runs)
    return (least * (least / reduce(np.maximum, runs))).max(axis=0)


def _with_neighbours(passed: np.ndarray) -> np.ndarray:
    """The frames that passed a test, as did those on both sides."""
    all_three = passed.copy()
    all_three[1:] &= passed[:-1]
    all_three[:-1] &= passed[1:]
    return all_three


def _next(passed: np.ndarray) -> np.ndarray:
    """The index of the first frame from each one on that passed a test, or else of the last."""
    return np.minimum.accumulate(np.where(passed, np.arange(len(passed)), len(passed) - 1)[::-1])[::-1]


def log_level(spectra: np.ndarray) -> np.ndarray:
    """The mean over the bins of the power in dB, which no one loud bin rules: (4, ..., bins) to (...)."""
    return 10 * np.log10(np.maximum(spectra[0] + spectra[1], POWER_FLOOR)).mean(axis=-1)


def unmuted(spectra: np.ndarray) -> np.ndarray:
    """The frames of spectra (4, frames, bins) that are neither digital silence nor dither."""
    level = log_level(spectra)
    # Under the loudest frames, so that one click does not set the level.
    loud = np.sort(level)[-min(len(level), _CLICK_FRAMES)]
    kept = _with_neighbours(level > loud - MUTED_DB)
    return spectra[:, kept] if kept.any() else spectra


@lru_cache
def _decay_matrix(decay: float) -> np.ndarray:
    """From (the mean so far, frame 0, frame 1, ...) to the mean after each frame."""
    age = np.arange(_DECAY_BLOCK)[:, None] - np.arange(-1, _DECAY_BLOCK)
    matrix = np.where(age >= 0, decay ** np.abs(age), 0)
    matrix[:, 1:] *= 1 - decay
    # Smaller entries would make denormal products, which are slow.
    return np.where(matrix > 1e-8, matrix, 0).astype(np.float32)
