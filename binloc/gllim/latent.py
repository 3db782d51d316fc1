"""A GLLiM with partially latent responses: y = A_k x + B_k w + b_k + noise, with w ~ N(0, I) never observed.

w has M values. Marginalising it adds B_k B_k' to Sigma_k, a D x D matrix that Woodbury's identity spares us.
A group of observations may share one w, which their pairs (x, y) then reveal. All of this runs in float64.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from binloc.gllim.algebra import NEGLIGIBLE_PROBABILITY, log_sum, probabilities, product
from binloc.gllim.inputs import Observations, check_non_negative, finite, floats, regressors
from binloc.gllim.likelihood import Likelihood
from binloc.gllim.model import Gllim, Mixture

# A group's w and its assignments are refined in turn until no responsibility moves by more than this.
# Rounds beyond the most would change w by far less than its uncertainty.
SETTLED_SHARE = 1e-6
MOST_ROUNDS = 30

# An eigenvalue this far below zero, as a share of the largest, is no longer rounding error even in float32.
NEGATIVE_VARIANCE_SHARE = 1e-5


class Gaussian(NamedTuple):
    """A belief about w, or a batch of them."""

    mean: np.ndarray  # (..., M)
    covariance: np.ndarray  # (..., M, M)

    def second_moment(self) -> np.ndarray:
        """E[w w'], (..., M, M)."""
        return self.covariance + self.mean[..., :, None] * self.mean[..., None, :]

    def divergence(self) -> np.ndarray:
        """The Kullback-Leibler divergence from the prior N(0, I), in nats."""
        trace = np.linalg.trace(self.second_moment())
        return 0.5 * (trace - self.mean.shape[-1] - np.linalg.slogdet(self.covariance).logabsdet)


@dataclass(frozen=True, eq=False)
class LatentGllim:
    """K affine maps from x and w to y. Its methods take x, y and `weights` as those of `Gllim` do."""

    base: Gllim  # the model at w = 0
    loadings: np.ndarray  # (K, D, M) B

    def __post_init__(self) -> None:
        loadings = finite("loadings", self.loadings, (*self.base.intercepts.shape, "M"))
        object.__setattr__(self, "loadings", np.ascontiguousarray(loadings, np.float64))

    def log_gates(self, x: np.ndarray) -> np.ndarray:
        """log p(k | x), (N, K)."""
        return self.base.log_gates(x)

    def predict(self, x: np.ndarray, negligible: float = NEGLIGIBLE_PROBABILITY) -> np.ndarray:
        """E[y | x], (N, D), which is that at w = 0. `Gllim.predict` describes `negligible`."""
        return self.base.predict(x, negligible)

    def log_density(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """log p(y | x) of the entries heard, (N,), each row with a w of its own that is marginalised."""
        seen = self._observe(y, weights)
        logs = self.log_marginals(self.base.offsets(x, seen.count), seen)
        return log_sum(self.log_gates(x).T + logs)

    def posterior(
        self, y: np.ndarray, weights: np.ndarray | None = None, scatter: np.ndarray | None = None
    ) -> Mixture:
        """p(x | y) for each row of y (N, D), each with a w of its own that is marginalised.

        `Gllim.posterior` describes `weights` and `scatter`. The frames of one row share their w.
        """
        base, seen = self.base, self._observe(y, weights)
        components, size = base.centres.shape
        logs = np.empty((components, seen.count))
        means = np.empty((seen.count, components, size))
        covariances = np.empty((*means.shape, size))
        prior = np.eye(size + self.loadings.shape[2])
        for k in range(components):
            prior[:size, :size] = np.linalg.inv(base.covariances[k].astype(np.float64))
            slopes = np.hstack([base.slopes[k], self.loadings[k]])
            joint, logs[k] = _explain(seen, base.levels[k], slopes, self._noise[k], prior)
            means[:, k] = base.centres[k] + joint.mean[:, :size]
            covariances[:, k] = joint.covariance[:, :size, :size]
        logs += base.log_weights[:, None]
        if scatter is not None:
            tables = base.likelihood(seen.origin)
            logs -= 0.5 * tables.noise_cost(seen.checked_scatter(scatter), seen.weights - seen.heard)
        return Mixture((logs - log_sum(logs)).T, means, covariances)

    def latent_posterior(
        self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None, *, temper: float = 1.0
    ) -> Gaussian:
        """The posterior of the one w that the pairs (x, y) share. With no pairs it is the prior.

        It has a closed form once the pairs are shared out among the components, which the gates p(k | x) do
        at first. With `temper` 0 that is the answer. Otherwise the cues then have their say, as in
        `fit_latent`, whose `temper` this should match. Lower `weights` discount pairs with correlated errors.
        """
        check_non_negative(temper=temper)
        seen = self._observe(y, weights)
        offsets = self.base.offsets(x, seen.count)
        gates = self.log_gates(x).T
        shares = probabilities(gates)
        for _ in range(MOST_ROUNDS):
            w = self.shared_latent(offsets, seen, shares)
            logs = gates + temper * self.expected_log_density(offsets, seen, w) if temper else gates
            previous, shares = shares, probabilities(logs - log_sum(logs))
            if np.abs(shares - previous).max(initial=0) < SETTLED_SHARE:
                break
        return w

    def conditioned(self, w: Gaussian) -> LatentGllim:
        """The model for a group whose w is N(m, S): b_k + B_k m in place of b_k, and B_k S^(1/2) of B_k.

        The mean is (M,) and the covariance (M, M), or they have a first axis K for each component's own.
        """
        components, _, size = self.loadings.shape
        mean = finite("the mean of w", w.mean, (size,), (components, size))
        values, axes = np.linalg.eigh(finite("the covariance of w", w.covariance, (*mean.shape, size)))
        if values.min(initial=0) < -NEGATIVE_VARIANCE_SHARE * values.max(initial=0):
            raise ValueError("the covariance of w must be positive semi-definite")
        root = (axes * np.sqrt(np.maximum(values, 0))[..., None, :]) @ axes.mT
        intercepts = self.base.intercepts + (self.loadings @ mean[..., None])[..., 0]
        return LatentGllim(replace(self.base, intercepts=intercepts), self.loadings @ root)

    def diagonal(self) -> Gllim:
        """A plain model with noise Sigma_k + diag(B_k B_k'): the variances without the correlations."""
        return replace(self.base, noise=self.base.noise + np.vecdot(self.loadings, self.loadings))

    def own_latents(self, k: int, offsets: np.ndarray, seen: Observations) -> tuple[Gaussian, np.ndarray]:
        """p(w | x, y, k) for each observation, and log p(y | x, k), (N,), at (L, N) offsets from c_k."""
        expected = self.base.levels[k] + offsets.T @ self.base.slopes[k].T
        return _explain(seen, expected, self.loadings[k], self._noise[k], np.eye(self.loadings.shape[2]))

    def log_marginals(self, offsets: np.ndarray, seen: Observations) -> np.ndarray:
        """log p(y | x, k), (K, N), at (L, K, N) offsets from the centres."""
        return np.stack([self.own_latents(k, offsets[:, k], seen)[1] for k in range(len(self.loadings))])

    def shared_latent(self, offsets: np.ndarray, seen: Observations, shares: np.ndarray) -> Gaussian:
        """q(w) of one group, given its responsibilities r (K, N). With T = diag(weights / Sigma_k),

        S = (I + sum_nk r B_k' T B_k)^-1        m = S sum_nk r B_k' T (y - A_k x - b_k)
        """
        theta = self.base.likelihood(seen.origin).theta
        totals = product(regressors(offsets, seen.dtype) * shares, seen.weights)
        residuals = shares @ seen.weighted - (theta * totals).sum(axis=0)
        loadings = self._stacked_loadings
        whitened = loadings * np.sqrt(totals[0] / self._noise).reshape(-1, 1)
        covariance = np.linalg.inv(np.eye(loadings.shape[1]) + whitened.T @ whitened)
        return Gaussian(covariance @ ((residuals / self._noise).ravel() @ loadings), covariance)

    def expected_log_density(self, offsets: np.ndarray, seen: Observations, w: Gaussian) -> np.ndarray:
        """E log p(y | x, k, w), (K, N): the log density at w's mean, less tr(T B_k S B_k') / 2."""
        base, loadings, shape = self.base, self._stacked_loadings, self._noise.shape
        moved = Likelihood(
            base.levels + (loadings @ w.mean).reshape(shape), base.slopes, base.noise, seen.origin
        )
        spread = np.vecdot(loadings @ w.covariance, loadings).reshape(shape) / self._noise
        return moved.log_density(offsets, seen) - 0.5 * _weighted_sum(seen.weights, spread.T).T

    def _observe(self, y: np.ndarray, weights: np.ndarray | None) -> Observations:
        y = floats("y", y, ("N", self.loadings.shape[1])).astype(np.float64, copy=False)
        return Observations(y, weights, origin=self.base.levels[self.base.log_weights.argmax()])

    @cached_property
    def _noise(self) -> np.ndarray:
        return np.broadcast_to(self.base.noise.astype(np.float64), self.base.intercepts.shape)

    @property
    def _stacked_loadings(self) -> np.ndarray:
        """(K D, M)."""
        return self.loadings.reshape(self._noise.size, self.loadings.shape[2])


def _explain(
    seen: Observations, expected: np.ndarray, slopes: np.ndarray, noise: np.ndarray, prior: np.ndarray
) -> tuple[Gaussian, np.ndarray]:
    """p(u | y) and log p(y), for y = expected + slopes u + noise, where u has mean 0 and precision `prior`.

    With T = diag(weights / noise), e = y - expected, P = prior + slopes' T slopes and h = slopes' T e,

        u | y ~ N(P^-1 h, P^-1)
        -2 log p(y) = e' T e - h' P^-1 h + log |P| - log |prior| - log |T / 2 pi|

    Without weights, all the observations have one covariance, and its first axis has length 1.
    """
    errors = seen.deviations - (expected - seen.origin)
    scaled = errors * (seen.weights / noise)
    outer = slopes[:, :, None] * (slopes / noise[:, None])[:, None]
    precision = prior + _weighted_sum(np.ones((1, 1)) if seen.uniform else seen.weights, outer)
    covariance, pull = np.linalg.inv(precision), scaled @ slopes
    mean = (covariance @ pull[..., None])[..., 0]
    cost = np.vecdot(errors, scaled) - np.vecdot(pull, mean) + _weighted_sum(seen.heard, np.log(noise))
    cost += np.linalg.slogdet(precision).logabsdet - np.linalg.slogdet(prior).logabsdet
    return Gaussian(mean, covariance), seen.log_normaliser - 0.5 * cost


def _weighted_sum(weights: np.ndarray, table: np.ndarray) -> np.ndarray:
    """sum_d weights_nd table_d..., for weights (N, D), or (N, 1) where the cues all weigh the same."""
    return product(weights, table if weights.shape[1] > 1 else table.sum(axis=0, keepdims=True))
