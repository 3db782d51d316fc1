"""A fitted GLLiM: its parameters, its forward density and its inversion."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from binloc.gllim.algebra import NEGLIGIBLE_PROBABILITY, Factors, dot, log_sum, pairs, probabilities, triangle
from binloc.gllim.inputs import Observations, columns, coordinates, finite, floats, regressors
from binloc.gllim.likelihood import Likelihood

# `predict` works on tiles of points. Smaller tiles meet fewer components, and cost more Python calls.
TILE_POINTS = 96

# The climb to a mode ends when a step raises the log density by less than this, which near a Gaussian peak
# is a step of about a millionth of its width. Only a nearly flat top takes the most steps.
MODE_TOLERANCE = 1e-12
MOST_MODE_STEPS = 500


class Mixture(NamedTuple):
    """One mixture of K Gaussians for each of N observations."""

    log_weights: np.ndarray  # (N, K), normalised
    means: np.ndarray  # (N, K, L)
    covariances: np.ndarray  # (N, K, L, L)

    def mean(self) -> np.ndarray:
        """E[x | y], (N, L). It has a meaning only where the components share their coordinates."""
        return np.einsum("nk,nkl->nl", probabilities(self.log_weights), self.means)

    def mode(self) -> np.ndarray:
        """The x of greatest density, (N, L). Like `mean`, it needs coordinates that the components share."""
        count, components, size = self.means.shape
        precisions = np.linalg.inv(self.covariances)
        heights = self.log_weights + 0.5 * np.linalg.slogdet(precisions).logabsdet
        # Some component gives 1 / K of the density at the mode. Climb from each that is tall enough to.
        tall = heights >= heights.max(axis=1, keepdims=True) - np.log(components)
        modes, best = np.empty((count, size)), np.full(count, -np.inf)
        for k in np.flatnonzero(tall.any(axis=0)):
            rows = np.flatnonzero(tall[:, k])
            x, reached = _climb(self.means[rows, k], heights[rows], self.means[rows], precisions[rows])
            higher = reached > best[rows]
            modes[rows[higher]], best[rows[higher]] = x[higher], reached[higher]
        return modes

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """log p(x | y), (N,), at one point for each mixture. A single mixture takes any number of points."""
        count, components, size = self.means.shape
        offsets = coordinates(x, components, "N" if count == 1 else count, size) - self.means.T
        factors = Factors(triangle(self.covariances.swapaxes(0, 1)))
        return log_sum(self.log_weights.T + factors.log_gaussian(offsets))


@dataclass(frozen=True, eq=False)
class Gllim:
    """K affine maps from x to y, each with a Gaussian region of x where it holds.

    Tables derived from the arrays are cached, so change a model with `dataclasses.replace`, never in place.
    Every x is (N, L), or (K, N, L) in each component's own coordinates. If L is 1, it may be (N,).
    """

    log_weights: np.ndarray  # (K,) log pi
    centres: np.ndarray  # (K, L) c
    covariances: np.ndarray  # (K, L, L) Gamma
    slopes: np.ndarray  # (K, D, L) A
    intercepts: np.ndarray  # (K, D) b
    noise: np.ndarray  # (D,) or (K, D), the variances on the diagonal of Sigma

    def __post_init__(self) -> None:
        components, cues, size = floats("slopes", self.slopes, ("K", "D", "L")).shape
        if not components * cues * size:
            raise ValueError("a model needs at least one component, one cue and one coordinate")
        for name, *shapes in (
            ("log_weights", (components,)),
            ("centres", (components, size)),
            ("covariances", (components, size, size)),
            ("slopes", (components, cues, size)),
            ("intercepts", (components, cues)),
            ("noise", (cues,), (components, cues)),
        ):
            object.__setattr__(self, name, finite(name, getattr(self, name), *shapes))
        if self.noise.min() <= 0:
            raise ValueError("noise must be positive")
        # Unlike the eigenvalues, this test holds whatever the units of each coordinate.
        try:
            np.linalg.cholesky(self.covariances)
        except np.linalg.LinAlgError:
            raise ValueError("covariances must be positive definite") from None

    def log_gates(self, x: np.ndarray) -> np.ndarray:
        """log p(k | x), (N, K)."""
        return self._log_gates(self.offsets(x)).T

    def predict(self, x: np.ndarray, negligible: float = NEGLIGIBLE_PROBABILITY) -> np.ndarray:
        """E[y | x], (N, D), in the type of `slopes`.

        With shared coordinates, a component may be skipped where its gate is under `negligible` times the
        largest, which is much quicker when K is large.
        """
        tables = self._tables(self.slopes.dtype)
        x = columns(x, self.centres.shape[1])
        if x.ndim == 2:
            x = finite("x", x, ("N", self.centres.shape[1])).astype(np.float64)
            log_heights = self.log_weights - 0.5 * self._regions.log_determinant()[:, 0]
            precisions = self._precisions[..., 0].T
            return _blend(x, self.centres, precisions, log_heights, tables.theta, negligible) + tables.origin
        offsets = self.offsets(x)
        weights = regressors(offsets, self.slopes.dtype)
        weights *= probabilities(self._log_gates(offsets))
        return np.tensordot(weights, tables.theta, ((0, 1), (0, 1))) + tables.origin

    def log_density(self, x: np.ndarray, y: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """log p(y | x) of the entries heard, (N,). `Observations` describes y and `weights`."""
        seen, tables = self._observe(y, weights)
        offsets = self.offsets(x, seen.count)
        return log_sum(self._log_gates(offsets) + tables.log_density(offsets, seen))

    def posterior(
        self, y: np.ndarray, weights: np.ndarray | None = None, scatter: np.ndarray | None = None
    ) -> Mixture:
        """p(x | y) for each row of y (N, D). `Observations` describes y and `weights`.

        `scatter` (N, D) is the sum of the frames' squared deviations from their mean y. With it, the answer
        is the posterior given every frame, which differs only where each component has its own noise.
        """
        seen, tables = self._observe(y, weights)
        if scatter is not None:
            scatter = seen.checked_scatter(scatter)

        linear, gram = tables.linear(seen).astype(np.float64), tables.gram(seen)
        size = self.centres.shape[1]
        precisions = Factors(
            {(i, j): self._precisions[i, j] + gram[i + 1, j + 1] for i, j in pairs(size)}, seen.dtype
        )
        pulls = [linear[i + 1] - gram[i + 1, 0] for i in range(size)]
        shifts = precisions.solve(pulls)

        # Completing the square in x gives -2 log p(y | k), up to terms that all components share.
        cost = gram[0, 0] - 2 * linear[0] - dot(pulls, shifts)
        cost += precisions.log_determinant() + self._regions.log_determinant()
        if self.noise.ndim == 2 and scatter is None:
            cost += tables.noise_cost(seen.squares, seen.heard)
        elif self.noise.ndim == 2:
            cost += tables.noise_cost(seen.squares + scatter, seen.weights)
        log_weights = self.log_weights[:, None] - 0.5 * cost
        return Mixture(
            (log_weights - log_sum(log_weights)).T,
            shifts.T + self.centres,
            np.broadcast_to(precisions.inverse(), (size, *shifts.shape)).T,
        )

    def offsets(self, x: np.ndarray, count: int | str = "N") -> np.ndarray:
        """x - c_k, (L, K, N), having checked that x holds `count` points."""
        components, size = self.centres.shape
        return coordinates(x, components, count, size) - self.centres.T[:, :, None]

    def select(self, which: slice) -> Gllim:
        """Some of the components, with the weights that they have among all."""
        each = self.log_weights, self.centres, self.covariances, self.slopes, self.intercepts
        noise = self.noise if self.noise.ndim == 1 else self.noise[which]
        log_weights, centres, covariances, slopes, intercepts = (values[which] for values in each)
        return Gllim(log_weights, centres, covariances, slopes, intercepts, noise)

    def log_prior(self, offsets: np.ndarray) -> np.ndarray:
        """log p(x, k), (K, N), at `offsets`."""
        return self.log_weights[:, None] + self._regions.log_gaussian(offsets)

    def likelihood(self, origin: np.ndarray) -> Likelihood:
        """The tables for cues that are measured from `origin`."""
        return Likelihood(self.levels, self.slopes, self.noise, origin)

    def _log_gates(self, offsets: np.ndarray) -> np.ndarray:
        logs = self.log_prior(offsets)
        return logs - log_sum(logs)

    def _observe(self, y: np.ndarray, weights: np.ndarray | None) -> tuple[Observations, Likelihood]:
        y = floats("y", y, ("N", self.slopes.shape[1]))
        tables = self._tables(y.dtype)
        return Observations(y, weights, origin=tables.origin), tables

    def _tables(self, dtype: np.dtype) -> Likelihood:
        if dtype not in self._tables_by_type:
            shares = probabilities(self.log_weights - log_sum(self.log_weights[:, None]))
            self._tables_by_type[dtype] = self.likelihood((shares @ self.levels).astype(dtype))
        return self._tables_by_type[dtype]

    @cached_property
    def _tables_by_type(self) -> dict[np.dtype, Likelihood]:
        return {}

    @cached_property
    def levels(self) -> np.ndarray:
        """A_k c_k + b_k, (K, D): the cues that each component predicts at its centre."""
        return self.intercepts + rise(self.slopes, self.centres)

    @cached_property
    def _regions(self) -> Factors:
        return Factors(triangle(self.covariances[:, None].astype(np.float64)))

    @cached_property
    def _precisions(self) -> np.ndarray:
        return self._regions.inverse()


def rise(slopes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """A_k c_k, (K, D). It is float64 because it cancels against the intercept when x is far from zero."""
    return dot(slopes.transpose(2, 0, 1), centres.T[:, :, None].astype(np.float64))


def _climb(
    start: np.ndarray, heights: np.ndarray, means: np.ndarray, precisions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The peak (N, L) of each mixture uphill of `start`, and its log density up to a constant.

    Each step is x <- (sum_k p(k | x) V_k^-1)^-1 sum_k p(k | x) V_k^-1 mu_k, an EM step, so it never descends.
    """
    x, reached, rows = start.copy(), np.full(len(start), -np.inf), np.arange(len(start))
    for _ in range(MOST_MODE_STEPS):
        offsets = means[rows] - x[rows, None]
        pulls = np.einsum("nkij,nkj->nki", precisions[rows], offsets)
        logs = (heights[rows] - 0.5 * np.vecdot(offsets, pulls)).T
        totals = log_sum(logs)
        shares = probabilities(logs - totals)
        curvature = np.einsum("kn,nkij->nij", shares, precisions[rows])
        x[rows] += np.linalg.solve(curvature, np.einsum("kn,nki->ni", shares, pulls)[..., None])[..., 0]
        rising = totals > reached[rows] + MODE_TOLERANCE
        reached[rows] = totals
        if not len(rows := rows[rising]):
            break
    return x, reached


def _blend(
    x: np.ndarray,
    centres: np.ndarray,
    precisions: np.ndarray,
    log_heights: np.ndarray,
    theta: np.ndarray,
    negligible: float,
) -> np.ndarray:
    """The maps theta (1 + L, K, D) of offsets from the centres, mixed by their gates, at points (N, L).

    Component k's gate is proportional to exp(log_heights - offset' precisions offset / 2).
    """
    # About the points' own middle, every log gate is one product with (1, x, x x').
    middle = x.mean(axis=0) if len(x) else 0
    x, centres = x - middle, centres - middle
    pulls = np.einsum("kij,kj->ki", precisions, centres)
    constants = log_heights - 0.5 * np.vecdot(pulls, centres)
    coefficients = np.column_stack([constants, pulls, -0.5 * precisions.reshape(len(centres), -1)]).T
    features = np.column_stack(
        [np.ones(len(x)), x, (x[:, :, None] * x[:, None]).reshape(len(x), x.shape[1] ** 2)]
    )

    blended = np.empty((len(x), theta.shape[2]), theta.dtype)
    for tile in _tiles(x, np.arange(len(x))):
        logs = features[tile] @ coefficients
        logs -= logs.max(axis=1, keepdims=True)
        active = np.flatnonzero(logs.max(axis=0) > np.log(negligible))
        gates = probabilities(logs[:, active].T.astype(theta.dtype))
        weights = regressors(x[tile].T[:, None] - centres[active].T[..., None], theta.dtype)
        weights *= gates / gates.sum(axis=0)
        blended[tile] = weights.reshape(-1, len(tile)).T @ theta.take(active, axis=1).reshape(
            -1, theta.shape[2]
        )
    return blended


def _tiles(x: np.ndarray, indices: np.ndarray) -> Iterator[np.ndarray]:
    """Compact groups of the points, by halving along the widest axis."""
    if len(indices) > TILE_POINTS:
        points, half = x[indices], len(indices) // 2
        order = indices[np.argpartition(points[:, np.ptp(points, axis=0).argmax()], half)]
        yield from _tiles(x, order[:half])
        yield from _tiles(x, order[half:])
    elif len(indices):
        yield indices
