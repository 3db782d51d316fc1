"""Masks from direction alone: a complex angular central Gaussian mixture model (cACGMM), fitted by EM.

For a bin's unit vector z, a talker's spatial covariance B and its weight pi in that frame and band,

    mask_s  ~  pi_s / (det B_s (z' B_s^-1 z)^2)
    B_s     ~  sum_t mask_s z z' / (z' B_s^-1 z)  +  prior_s
"""

import numpy as np

from binloc.core.separation import hermitian

# More iterations let the covariances follow the room further from the head model, and take longer.
ITERATIONS = 14
# A talker's weight in a frame is pooled over bands about this far apart, which is what keeps neighbouring
# subbands on one talker. Narrower bands follow formants better, and have fewer bins to vote.
BAND_HZ = 500.0
# No talker is ever ruled out of a frame. Higher recovers from a wrong start sooner, and leaks more.
LEAST_WEIGHT = 1e-3


def fit(
    observed: np.ndarray,
    prior: np.ndarray,
    frequencies_hz: np.ndarray,
    weights: np.ndarray,
    allowed: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Masks (S, F, T) that sum to 1, and the talkers' covariances (4, S, F), from the bins (4, F, T).

    `prior` (4, S, F) is the covariance expected of each talker, times the number of frames it counts for.
    `weights` (S, 1, T) is how much of each frame the talkers are first taken to hold, and `allowed`
    (S, 1, T) scales that throughout.
    """
    directions = hermitian.unit_power(observed)
    pool, spread = _band_pooling(frequencies_hz)
    covariances, weights = hermitian.unit_power(prior), (weights + LEAST_WEIGHT) * allowed
    for _ in range(ITERATIONS):
        root = np.sqrt(hermitian.determinant(covariances))
        # 1 / (sqrt(det B) z' B^-1 z)
        closeness = 1 / hermitian.traces(hermitian.adjugate(covariances) / root, directions)
        masks = closeness * closeness * weights
        masks /= masks.sum(axis=0)
        weights = spread @ ((pool @ masks + LEAST_WEIGHT) * allowed)
        scatter = root * hermitian.scatter(directions, masks * closeness)
        covariances = hermitian.overshot(covariances, hermitian.unit_power(scatter + prior))
    return masks, covariances


def power_shares(amplitudes: np.ndarray) -> np.ndarray:
    """The talkers' shares of each bin's power (S, F, T), from masks or other amplitudes."""
    powers = amplitudes**2
    return powers / powers.sum(axis=0)


def _band_pooling(frequencies_hz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Matrices that average the subbands into overlapping bands, and the bands back into subbands."""
    position = (frequencies_hz - frequencies_hz[0]) / BAND_HZ
    centres = np.linspace(0, position[-1], round(position[-1]) + 1)
    weights = np.exp(-np.minimum(2 * (position[:, None] - centres) ** 2, 30)).astype(np.float32)
    return (weights / weights.sum(axis=0)).T, weights / weights.sum(axis=1, keepdims=True)
