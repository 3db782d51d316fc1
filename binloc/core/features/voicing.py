"""How voiced a sound is: the periodicity that speech has, and that a door, a cough or a fan lacks."""

import numpy as np

from binloc.core.features import cues
from binloc.core.features.onsets import FLOOR_THRESHOLD, Weights
from binloc.core.features.stft import Settings

PITCH_RANGE_HZ = (70.0, 420.0)
# Higher harmonics are blurred by the pitch's own movement.
HIGHEST_HARMONIC_HZ = 1800.0
# The spectrum is flattened over this much to each side, so that formants and ringing are no harmonics.
ENVELOPE_REACH_HZ = 220.0
_PERIOD_STEP_S = 1e-4
_TAPER_FRAMES = 0.39


class Voicing:
    """The autocorrelation of the flattened spectrum at each pitch period, over the noise floor."""

    def __init__(self, settings: Settings) -> None:
        hertz = settings.frequencies_hz
        self._bins = slice(*np.searchsorted(hertz, [PITCH_RANGE_HZ[0], HIGHEST_HARMONIC_HZ]))
        hertz = hertz[self._bins]
        reach = max(1, round(ENVELOPE_REACH_HZ * settings.frame_s))
        self._envelope = cues.smooth(np.eye(len(hertz), dtype=np.float32), reach)
        periods_s = np.arange(1 / PITCH_RANGE_HZ[1], 1 / PITCH_RANGE_HZ[0], _PERIOD_STEP_S)
        # The Hann window tapers the autocorrelation of noise by about this, which is undone for low voices.
        taper = np.exp(-((np.minimum(periods_s / settings.frame_s, 0.5) / _TAPER_FRAMES) ** 2))
        self._combs = (np.cos(2 * np.pi * np.outer(hertz, periods_s)) / taper / len(hertz)).astype(np.float32)

    def __call__(self, weights: Weights) -> np.ndarray:
        """The highest peak in each frame."""
        floor = weights.floor[self._bins]
        excess = np.sqrt(np.maximum(weights.power[:, self._bins] - FLOOR_THRESHOLD * floor, 0))
        envelope = excess @ self._envelope
        return ((excess - envelope) / (envelope + np.sqrt(floor)) @ self._combs).max(axis=1)
