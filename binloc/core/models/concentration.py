"""From a window's statistics to the mean and the von Mises-Fisher concentration of each bin's cue."""

from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.stats import CueStats
from binloc.core.models.head import Head

# The factors of the five terms in `variance` below.
NOISE = 0.9  # noise, which falls with the sum of the weights
SCATTER = 0.7  # the scatter of the bin's own frames
ECHO = 0.73  # the echoes in the bins around, which do not average out over time
MODEL = 3.0  # the model's own error between recordings
FLOOR = 0.02  # microphones that have drifted since
# Echoes bias the cues least near this frequency. Below it they are not told from the direct sound, and
# above it the head's own error grows.
ECHO_BEST_HZ = 1200.0
ECHO_WIDTH_NEPERS = 1.4
ECHO_REACH_HZ = 470.0


class MeanCues(NamedTuple):
    """Arrays over (windows, usable bins)."""

    mean: np.ndarray  # (windows, 3, bins) the whitened cue, the shorter the less its frames agree
    length: np.ndarray  # about the share of direct sound
    heard: np.ndarray  # from 0 to 1
    frames: np.ndarray  # the effective number
    typical_weight: np.ndarray  # of those frames
    kappa: np.ndarray  # the concentration of the mean's direction


class Concentration:
    """Turns statistics into mean cues, for one head under one whitening."""

    def __init__(self, head: Head, whitener: np.ndarray) -> None:
        self._bins = cues.usable_bins(head.settings)
        self._whitener = np.ascontiguousarray(whitener[..., self._bins])
        hertz = head.frequencies_hz
        self._echo = (ECHO * np.exp((np.log(hertz / ECHO_BEST_HZ) / ECHO_WIDTH_NEPERS) ** 2)).astype(
            np.float32
        )
        self._reach = round(ECHO_REACH_HZ / (hertz[1] - hertz[0]))
        self._least_variance = (MODEL * head.cue_error + FLOOR).astype(np.float32)

    def mean(self, covariances: np.ndarray) -> np.ndarray:
        """Whitened cues (..., 3, usable bins) of covariances over all bins."""
        return cues.whitened(self._whitener, covariances[..., self._bins])

    def __call__(self, stats: CueStats) -> MeanCues:
        mean = self.mean(stats.weighted)
        weight, heard, frames = (
            each[:, self._bins] for each in (stats.weight + 1e-9, stats.heard, stats.effective_frames)
        )
        length = np.maximum(cues.length(mean), 1e-3)
        diffuse = np.maximum(1 - length, 0)
        diffuse_nearby, heard_nearby = cues.smooth(np.stack([diffuse * heard, heard]), self._reach)
        variance = (
            (NOISE / (weight * length**2) + SCATTER * diffuse / frames) / length**2
            + self._echo * diffuse_nearby / (heard_nearby + 1e-9)
            + self._least_variance
        )
        return MeanCues(mean, length, heard, frames, weight / frames + 1e-6, 1 / variance)
