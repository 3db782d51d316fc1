"""Interaural cues as points on a sphere.

A bin's level and phase difference are one unit vector:

    (|L|^2 - |R|^2, 2 Re L R*, 2 Im L R*) / (|L|^2 + |R|^2)

Arrays of *cues* are (..., 3, bins); arrays of *covariances* are (..., 4, bins), laid out as spectra are.
"""

import numpy as np

from binloc.core.features.stft import Settings

TINY = np.float32(1e-30)
# Below this lie mains hum and a converter's offset; above this share of Nyquist, resamplers roll off.
LOWEST_HZ = 60.0
HIGHEST_SHARE = 0.928
# The bands that the scorer knows end here, with the usable bins at the default rate.
TOP_HZ = 7400.0
# Microphones a metre apart differ by 2.9 ms.
MAX_DELAY_S = 0.0032
# Whitening amplifies the difference between the ears at low frequencies, and with it any mismatch
# between the microphones. The covariance's condition number is capped here.
MAX_CONDITION = 50.0

# Rows: power, then the three cue axes. Columns: the layout of spectra.
STOKES = np.array([[1, 1, 0, 0], [1, -1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 2]], np.float32)
FROM_STOKES = np.linalg.inv(STOKES)


def usable_bins(settings: Settings) -> slice:
    """The bins that carry cues. An offset leaks into the first two."""
    first = max(2, int(np.ceil(LOWEST_HZ * settings.frame_samples / settings.rate_hz)))
    return slice(first, int(HIGHEST_SHARE * (settings.bins - 1)) + 1)


def length(cues: np.ndarray) -> np.ndarray:
    """(..., bins). A mean of cues is the shorter, the less they agree."""
    return np.sqrt(agreement(cues, cues))


def agreement(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The inner product in each bin, (..., bins)."""
    return np.einsum("...cf,...cf->...f", a, b)


def rescale(cues: np.ndarray) -> np.ndarray:
    """Cues of unit length."""
    return cues / (length(cues) + np.float32(1e-12))[..., None, :]


def covariance_of(cues: np.ndarray) -> np.ndarray:
    """The covariance, of unit power, of a single source with these cues."""
    return FROM_STOKES @ np.concatenate([np.ones_like(cues[..., :1, :]), rescale(cues)], axis=-2)


def delayed(cues: np.ndarray, delay_s: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """Cues (N, 3, bins) once the left ear leads by `delay_s` (N,) more."""
    phase = np.outer((2 * np.pi * delay_s).astype(np.float32), frequencies_hz.astype(np.float32))
    cos, sin = np.cos(phase), np.sin(phase)
    turned = np.empty_like(cues)
    turned[:, 0] = cues[:, 0]
    turned[:, 1] = cues[:, 1] * cos - cues[:, 2] * sin
    turned[:, 2] = cues[:, 1] * sin + cues[:, 2] * cos
    return turned


def whitening(covariance: np.ndarray, max_condition: float = MAX_CONDITION) -> np.ndarray:
    """Maps (4, 4, bins) from spectra to power and cue axes, under which `covariance` has no direction.

    Whitening the two ears' signals is a Lorentz boost of (power, cues), here written out.
    """
    power, *axes = STOKES @ covariance.astype(np.float64)
    lean = np.array(axes) / (power + TINY)
    speed = length(lean)
    axis = lean / (speed + TINY)
    speed = np.minimum(speed, (max_condition - 1) / (max_condition + 1))
    gain = 1 / np.sqrt(1 - speed**2)
    boost = np.empty((4, 4, len(speed)))
    boost[0, 0] = gain
    boost[0, 1:] = boost[1:, 0] = -gain * speed * axis
    boost[1:, 1:] = np.eye(3)[..., None] + (gain - 1) * axis[:, None] * axis
    return np.einsum("ijf,jk->ikf", boost, STOKES).astype(np.float32)


def whitened(whitener: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The mean cues of covariances, after whitening."""
    mapped = np.einsum("ijf,...jf->...if", whitener, covariances)
    return mapped[..., 1:, :] / (np.abs(mapped[..., :1, :]) + TINY)


def unwhitening(whitener: np.ndarray) -> np.ndarray:
    """Maps (3, 4, bins) from power and cue axes after a whitening to the cue axes before it."""
    return np.einsum("ij,fjk->ikf", STOKES[1:], np.linalg.inv(whitener.transpose(2, 0, 1)))


def unwhitened(unwhitener: np.ndarray, cues: np.ndarray) -> np.ndarray:
    """The raw unit cues of a source that has these whitened unit cues."""
    return rescale(np.einsum("ijf,...jf->...if", unwhitener[:, 1:], cues) + unwhitener[:, 0])


def direct_cues(whitener: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The raw unit cues of the one source that, with diffuse sound added, gives these covariances."""
    return unwhitened(unwhitening(whitener), rescale(whitened(whitener, covariances)))


def triangles(frequencies_hz: np.ndarray, count: int, corner_hz: float) -> np.ndarray:
    """Each bin's share (bins, count) in bands up to TOP_HZ, even below the corner and logarithmic above."""
    place = np.log1p(frequencies_hz / corner_hz) / np.log1p(TOP_HZ / corner_hz) * (count - 1)
    return np.maximum(1 - np.abs(place[:, None] - np.arange(count)), 0).astype(np.float32)


def smooth(values: np.ndarray, reach: int, axis: int = -1) -> np.ndarray:
    """The mean over `reach` neighbours on each side, of those that exist."""
    size = values.shape[axis]
    totals = np.cumsum(np.moveaxis(values, axis, -1), axis=-1, dtype=np.float64)
    totals = np.concatenate([np.zeros_like(totals[..., :1]), totals], axis=-1)
    low, high = np.maximum(np.arange(size) - reach, 0), np.minimum(np.arange(size) + reach + 1, size)
    means = (totals[..., high] - totals[..., low]) / (high - low)
    return np.moveaxis(means.astype(values.dtype), -1, axis)
