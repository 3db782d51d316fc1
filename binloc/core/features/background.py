"""How much of a window is a known background, which may have been recorded at another gain."""

import numpy as np

from binloc.core.features import cues

# A source adds least to this share of the bins, which show the background's gain.
CLEAREST_SHARE = 0.2
# With the background alone, chance lowers that quantile by about this over the root of the frames.
CHANCE_NEPERS = 2.0
# Each ear is given this share of noise, so that rounding decides nothing.
_LOADING = 1e-3


def gain(total: np.ndarray, frames: np.ndarray | int, background: np.ndarray) -> np.ndarray:
    """The factor (...) on a background's power (4, bins) in summed spectra (..., 4, bins).

    No covariance S holds more of N than the least root of det(S - g N) = 0, whatever else is in it.
    """
    (s_l, s_r, s_re, s_im), (n_l, n_r, n_re, n_im) = _loaded(total), _loaded(background)
    det_s, det_n = s_l * s_r - s_re**2 - s_im**2, n_l * n_r - n_re**2 - n_im**2
    b = s_l * n_r + s_r * n_l - 2 * (s_re * n_re + s_im * n_im)
    least = 2 * det_s / (b + np.sqrt(np.maximum(b**2 - 4 * det_s * det_n, 0)))
    rank, frames = int(CLEAREST_SHARE * least.shape[-1]), np.maximum(frames, 1)
    return np.partition(least, rank)[..., rank].clip(0) / frames * np.exp(CHANCE_NEPERS / np.sqrt(frames))


def excess(
    total: np.ndarray, frames: np.ndarray | int, background: np.ndarray, at_gain: np.ndarray
) -> np.ndarray:
    """The power (...) of all else in a typical bin, over the background's at its `gain`."""
    level, steady = (np.log(each[..., :2, :].sum(axis=-2) + cues.TINY) for each in (total, background))
    expected = np.maximum(frames, 1) * at_gain + cues.TINY
    return np.maximum(np.exp((level - steady).mean(axis=-1, dtype=float)) / expected - 1, 0)


def _loaded(covariance: np.ndarray) -> tuple[np.ndarray, ...]:
    left, right, real, imag = np.moveaxis(covariance.astype(float), -2, 0)
    noise = _LOADING * np.abs(left + right) + cues.TINY
    return left + noise, right + noise, real, imag
