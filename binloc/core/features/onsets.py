"""Onset weights: how much direct sound each bin holds, before the room answers and above the noise floor."""

from functools import lru_cache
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
# The least of many blocks of steady noise is about this share of their mean.
LEAST_OF_MEAN = 0.4
# The window leaks a loud bin's cues into others, where they are wrong. Nearby this is about three times
# a Hann window's sidelobes; far away, this share of the loudest bin.
_LEAKAGE = np.array([0.3 / k**6 if abs(k) > 2 else 0 for k in range(-12, 13)], np.float32)
FAR_LEAKAGE = 1e-7
_NEIGHBOURS = np.array([0.3, 0.4, 0.3], np.float32)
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
        self._decay = _decay_matrix(float(np.exp(-settings.hop_s / ECHO_S)))
        self._block_frames = max(1, round(FLOOR_BLOCK_S / settings.hop_s))
        self._least = POWER_FLOOR
        if background is not None:
            self._least = POWER_FLOOR + LEAST_OF_MEAN * np.einsum("cf,cf->f", self._to_power, background)
        self._recent: np.ndarray | None = None
        self._blocks = self._leftover = np.empty((0, settings.bins), np.float32)

    def __call__(self, spectra: np.ndarray) -> Weights:
        power = np.einsum("cf,ctf->tf", self._to_power, spectra) + POWER_FLOOR
        floor, recent = self._noise_floor(power), self._recent_past(power)
        onset = np.maximum(1 - (ECHO_THRESHOLD * recent + FLOOR_THRESHOLD * floor) / power, 0) ** 2
        disturbance = ECHO_NOISE * recent + FLOOR_NOISE * floor + OWN_NOISE * power
        return Weights((onset + STEADY_SHARE) * power / disturbance, power, floor)

    def _noise_floor(self, power: np.ndarray) -> np.ndarray:
        frames = np.concatenate([self._leftover, power]) if len(self._leftover) else power
        size = self._block_frames
        whole = len(frames) - len(frames) % size
        self._leftover = frames[whole:]
        if whole:
            means = np.full(size, 1 / size, np.float32) @ frames[:whole].reshape(-1, size, frames.shape[1])
            # One long convolution is quicker than many short ones, and only mixes the unused end bins.
            means[:, [0, 1, -1]] = means[:, [2, 2, -2]]
            means = np.convolve(means.ravel(), _NEIGHBOURS, "same").reshape(means.shape)
            remembered = max(round(FLOOR_MEMORY_S / FLOOR_BLOCK_S), len(means))
            self._blocks = np.concatenate([self._blocks, means])[-remembered:]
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


@lru_cache
def _decay_matrix(decay: float) -> np.ndarray:
    """From (the mean so far, frame 0, frame 1, ...) to the mean after each frame."""
    age = np.arange(_DECAY_BLOCK)[:, None] - np.arange(-1, _DECAY_BLOCK)
    matrix = np.where(age >= 0, decay ** np.abs(age), 0)
    matrix[:, 1:] *= 1 - decay
    # Smaller entries would make denormal products, which are slow.
    return np.where(matrix > 1e-8, matrix, 0).astype(np.float32)
