"""From a window's sums to one cue for each bin, and how far to trust it."""

from typing import NamedTuple

import numpy as np

from binloc.core.features import cues, hearing
from binloc.core.models.head import Head

# The variance of a bin's cue is the sum of five terms, with these factors: noise, over the sum of weights;
# the scatter of its frames; the echoes in the bins around, which do not average out over time; the model's
# own error between recordings; and a floor, for microphones that have drifted since.
NOISE, SCATTER, ECHO, MODEL, FLOOR = 0.9, 0.7, 0.73, 3.0, 0.02
# Echoes bias the cues least near this frequency. Below it they are not told from the direct sound, and
# above it the head's own error grows. The width is in nepers of frequency.
ECHO_BEST_HZ, ECHO_WIDTH = 1200.0, 1.4
ECHO_REACH_HZ = 470.0


class Evidence(NamedTuple):
    """Arrays over (windows, usable bins)."""

    mean: np.ndarray  # (windows, 3, bins) the whitened cue, the shorter the less its frames agree
    length: np.ndarray
    heard: np.ndarray  # from 0 to 1
    frames: np.ndarray  # the effective number
    typical_weight: np.ndarray  # of those frames
    precision: np.ndarray  # of the mean's direction


class Weigher:
    """Turns sums into evidence for one head, under one whitening."""

    def __init__(self, head: Head, whitener: np.ndarray) -> None:
        self._bins = cues.usable_bins(head.settings)
        self._whitener = np.ascontiguousarray(whitener[..., self._bins])
        hertz = head.frequencies_hz
        self._echo = (ECHO * np.exp((np.log(hertz / ECHO_BEST_HZ) / ECHO_WIDTH) ** 2)).astype(np.float32)
        self._reach = round(ECHO_REACH_HZ / (hertz[1] - hertz[0]))
        self._least = (MODEL * head.cue_error + FLOOR).astype(np.float32)

    def mean(self, covariances: np.ndarray) -> np.ndarray:
        """Whitened cues (..., 3, usable bins) of covariances over all bins."""
        return cues.whitened(self._whitener, covariances[..., self._bins])

    def __call__(self, sums: np.ndarray) -> Evidence:
        mean = self.mean(sums[:, hearing.DIRECT])
        weight = sums[:, hearing.WEIGHT, self._bins] + np.float32(1e-9)
        frames = hearing.effective_frames(sums[..., self._bins])
        length = np.maximum(cues.length(mean), np.float32(1e-3))
        spread, squared = np.maximum(1 - length, 0), length * length
        heard = weight / (weight + hearing.HALF_HEARD)
        diffuse, nearby = cues.smooth(np.stack([spread * heard, heard]), self._reach)
        variance = (NOISE / (weight * squared) + SCATTER * spread / frames) / squared
        variance += self._echo * diffuse / (nearby + np.float32(1e-9)) + self._least
        return Evidence(mean, length, heard, frames, weight / frames + np.float32(1e-6), 1 / variance)
