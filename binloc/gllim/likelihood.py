"""log p(y | x, k) as a quadratic in x, whose coefficients are matrix products over the cues.

With z = (1, x - c_k), component k predicts cue d as origin_d + theta_kd . z, and for precisions t = w / Sigma

    sum_d t_d (y_d - origin_d - theta_kd . z)^2  =  squares - 2 linear . z + z' gram z

The cue axis is summed away before x comes in, so nothing is ever N x K x D.
"""

from functools import cached_property

import numpy as np

from binloc.gllim.algebra import Triangle, dot, pair_products, pairs, product
from binloc.gllim.inputs import Observations, regressors


class Likelihood:
    """What the products need of a model's parameters, in the type of `origin` and relative to it."""

    def __init__(self, levels: np.ndarray, slopes: np.ndarray, noise: np.ndarray, origin: np.ndarray) -> None:
        """`levels` (K, D) are the cues that each component predicts at its own centre."""
        self.origin = origin
        self.theta = np.empty((1 + slopes.shape[2], *levels.shape), origin.dtype)
        self.theta[0] = levels - origin
        self.theta[1:] = slopes.transpose(2, 0, 1)
        self._precisions = np.atleast_2d(1 / noise).astype(origin.dtype)
        self._log_noise = np.atleast_2d(np.log(noise)).astype(origin.dtype)

    @cached_property
    def _scaled(self) -> np.ndarray:
        return self.theta * self._precisions

    @cached_property
    def _outer(self) -> np.ndarray:
        return pair_products(self._scaled, self.theta)

    @cached_property
    def _uniform_gram(self) -> np.ndarray:
        indices = pairs(len(self.theta))
        return np.stack([np.vecdot(self._scaled[i], self.theta[j]) for i, j in indices])[..., None]

    def linear(self, seen: Observations) -> np.ndarray:
        """(1 + L, K, N)."""
        return product(self._scaled, seen.weighted.T)

    def gram(self, seen: Observations) -> Triangle:
        """1 + L rows of (K, N) entries, or of (K, 1) when there are no weights."""
        if seen.uniform:
            stacked = self._uniform_gram
        elif seen.weights.shape[1] == 1:
            stacked = self._uniform_gram * seen.weights.T
        else:
            stacked = product(self._outer, seen.weights.T)
        return dict(zip(pairs(len(self.theta)), stacked, strict=True))

    def noise_cost(self, squares: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """sum_d (squares / Sigma + counts log Sigma): (K, N), or (1, N) for shared noise."""
        log_noise = self._log_noise if counts.shape[1] > 1 else self._log_noise.sum(axis=1, keepdims=True)
        return self._precisions @ squares.T + log_noise @ counts.T

    def slope_cost(self) -> np.ndarray:
        """The sum of A^2 / Sigma for each coordinate (L,), which a ridge penalises."""
        return np.vecdot(self._scaled[1:], self.theta[1:]).sum(axis=1, dtype=np.float64)

    def log_density(self, offsets: np.ndarray, seen: Observations) -> np.ndarray:
        """log p(y | x, k), (K, N), for (L, K, N) offsets of x from the centres."""
        z = regressors(offsets, seen.dtype)
        rows = self.linear(seen)
        for (i, j), entry in self.gram(seen).items():
            rows[i] -= (0.5 * entry if i == j else entry) * z[j]
        return dot(rows, z) + (seen.log_normaliser - 0.5 * self.noise_cost(seen.squares, seen.heard))
