"""Fit a GLLiM with partially latent responses by expectation-maximisation.

Where each observation has its own w, the E step is exact and the objective is that of `em`, with w
marginalised. Where a group shares one, the exact posterior couples all the group's assignments. It is
replaced by q(w_g) prod_n r_nk, and the objective, divided by N, is the variational bound

    sum_nk r_nk log(p(x_n, k) / r_nk)
        + temper (sum_nk r_nk E_q log p(y_n | x_n, k, w) - sum_g KL(q(w_g) || N(0, I)) - the ridge's penalty)

Each of q, r and the parameters is set to its exact maximiser in turn, so the bound cannot fall. `temper`
affects only r.

The M step also fits a mean and a covariance to w, and folds them into b and B (parameter expansion). Plain
EM would take thousands of iterations to find the scale of B wherever the cues determine w well.

With Q = 1 + L + M, memory grows as K D Q, and without groups also as N Q^2. Entries that are missing or
weighted singly make that K D Q^2, and the time of an iteration without groups N K (D M^2 + M^3).
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from binloc.gllim import em
from binloc.gllim.algebra import log_sum, pair_products, pairs, probabilities, product
from binloc.gllim.inputs import (
    Observations,
    check_non_negative,
    check_positive,
    coordinates,
    floats,
    regressors,
)
from binloc.gllim.latent import Gaussian, LatentGllim

# The diagonal of each regression is raised by this share of itself, which keeps singular ones bounded.
JITTER_SHARE = 1e-12

# The sums of this many groups enter the regression in one product. More are quicker, and take more memory.
BLOCK_GROUPS = 24


class Moments(NamedTuple):
    """What the M step needs of u = (1, x - c_k, w), which has Q = 1 + L + M values."""

    gram: np.ndarray  # (K, D, Q, Q) sum_n r weight E[u u'], or (K, 1, Q, Q) if the cues weigh the same
    cross: np.ndarray  # (K, D, Q) sum_n r weight y E[u]
    population: Gaussian  # the spread of w over the groups, or over each component's observations


def fit_latent(
    x: np.ndarray,
    y: np.ndarray,
    components: int,
    latents: int,
    *,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    noise: str = "shared",
    temper: float = 1.0,
    covariance_floor: float | None = None,
    noise_floor: float = em.NOISE_FLOOR,
    ridge: float | None = None,
    responsibilities: np.ndarray | None = None,
    max_iterations: int = 100,
    tolerance: float = 1e-4,
    seed: int = 0,
) -> em.Fit[LatentGllim]:
    """Learn `components` affine maps to y (N, D), from x and from `latents` values w that are never observed.

    `groups` (N,) labels the observations that share one w, with numbers or strings; by default each has its
    own. `seed` also draws the first loadings. `fit` describes the other parameters.
    """
    check_positive(latents=latents)
    check_non_negative(temper=temper)
    seen = Observations(floats("y", y, ("N", "D")).astype(np.float64, copy=False), weights)
    check_positive(observations=seen.count, cues=seen.cues)
    grouping = None if groups is None else members(groups, seen.count)
    start = em.first_responsibilities(x, seen.count, components, responsibilities, seed)
    points = coordinates(x, components)

    def m_step(
        shares: np.ndarray, moments_of: Callable[[em.Regions, Observations, np.ndarray], Moments]
    ) -> LatentGllim:
        shares = em.normalised(shares, seen.count)
        regions = em.fit_regions(points, shares, covariance_floor, ridge)
        moments = moments_of(regions, seen, shares)
        theta, explained = _regress(moments, regions.ridges)
        maps, loadings = np.split(theta, [1 + len(points)])
        base = em.assemble(
            regions, maps, seen.origin, em.fit_noise(seen, shares, explained, noise, noise_floor)
        )
        return LatentGllim(base, loadings.transpose(1, 2, 0)).conditioned(moments.population)

    def infer(model: LatentGllim, shares: np.ndarray) -> _Own | _Shared:
        if grouping is None:
            return _Own(model)
        offsets = model.base.offsets(x)
        ws = [model.shared_latent(offsets[..., rows], seen.select(rows), shares[rows].T) for rows in grouping]
        return _Shared(model, grouping, ws)

    def assign(w: _Own | _Shared) -> tuple[np.ndarray, float]:
        base = w.model.base
        offsets = base.offsets(x)
        cues, divergence = w.evidence(offsets, seen)
        logs = base.log_prior(offsets) + temper * cues
        totals = log_sum(logs)
        penalty = 0.5 * em.slope_ridges(ridge, points) @ base.likelihood(seen.origin).slope_cost()
        return probabilities(logs - totals).T, float(
            totals.sum() - temper * (divergence + penalty)
        ) / seen.count

    def iterate(shares: np.ndarray) -> Iterator[tuple[LatentGllim, np.ndarray, float]]:
        # From random loadings, the first iterations are the power method on the residuals of a plain fit.
        plain = m_step(shares, _plain_moments).base
        draws = np.random.default_rng(seed).normal(size=(components, seen.cues, latents))
        w = infer(LatentGllim(plain, draws * np.sqrt(plain.noise)[..., None]), shares)
        while True:
            w = infer(m_step(shares, w.moments), shares)
            shares, value = assign(w)
            yield w.model, shares, value

    return em.converge(iterate(em.normalised(start, seen.count).T), max_iterations, tolerance)


def members(groups: np.ndarray, count: int) -> list[np.ndarray]:
    """The indices of each group's observations, from a label for each of `count`."""
    groups = np.asarray(groups)
    if groups.shape != (count,):
        raise ValueError(f"groups must have shape ({count},), not {groups.shape}")
    if (groups != groups).any():
        raise ValueError("groups must not hold NaN")
    labels = np.unique(groups, return_inverse=True)[1]
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


class _Own(NamedTuple):
    """The exact posterior of each observation's w in each component. It is large, so it is not kept."""

    model: LatentGllim

    def evidence(self, offsets: np.ndarray, seen: Observations) -> tuple[np.ndarray, float]:
        """log p(y | x, k), (K, N), which leaves no divergence to subtract."""
        return self.model.log_marginals(offsets, seen), 0.0

    def moments(self, regions: em.Regions, seen: Observations, shares: np.ndarray) -> Moments:
        moves = regions.centres - self.model.base.centres
        each = []
        for k, rows in enumerate(map(np.flatnonzero, shares)):
            offsets, part = regions.offsets[:, k, rows], seen.select(rows)
            w = self.model.own_latents(k, offsets + moves[k, :, None], part)[0]
            each.append(_component_moments(offsets, part, shares[k, rows], w))
        return _stacked(each)


class _Shared(NamedTuple):
    """q(w) for each group."""

    model: LatentGllim
    grouping: list[np.ndarray]
    ws: list[Gaussian]

    def evidence(self, offsets: np.ndarray, seen: Observations) -> tuple[np.ndarray, float]:
        """E_q log p(y | x, k, w), (K, N), and the sum of the groups' divergences from the prior."""
        logs = np.empty(offsets.shape[1:])
        for rows, w in zip(self.grouping, self.ws, strict=True):
            logs[:, rows] = self.model.expected_log_density(offsets[..., rows], seen.select(rows), w)
        return logs, float(sum(w.divergence() for w in self.ws))

    def moments(self, regions: em.Regions, seen: Observations, shares: np.ndarray) -> Moments:
        """w is the same throughout a group, so its moments multiply the group's sums."""
        w = Gaussian(*map(np.stack, zip(*self.ws, strict=True)))
        known = 1 + len(regions.offsets)
        size = known + w.mean.shape[1]
        gram = np.zeros((len(shares), seen.weights.shape[1], size, size))
        cross = np.zeros((len(shares), seen.cues, size))
        i, j = np.transpose(pairs(known))
        for first in range(0, len(self.grouping), BLOCK_GROUPS):
            block = slice(first, first + BLOCK_GROUPS)
            sums = (
                _sums(regions.offsets[..., rows], seen.select(rows), shares[:, rows])
                for rows in self.grouping[block]
            )
            zz, zy = map(np.stack, zip(*sums, strict=True))
            in_block = Gaussian(w.mean[block], w.covariance[block])
            gram[..., i, j] += zz.sum(axis=0).transpose(1, 2, 0)
            gram[..., known:, :known] += np.einsum(
                "gikd,gm->kdmi", zz[:, j == 0], in_block.mean, optimize=True
            )
            gram[..., known:, known:] += np.tensordot(zz[:, 0], in_block.second_moment(), (0, 0))
            cross[..., :known] += zy.sum(axis=0).transpose(1, 2, 0)
            cross[..., known:] += np.tensordot(zy[:, 0], in_block.mean, (0, 0))
        gram[..., j, i] = gram[..., i, j]
        gram[..., :known, known:] = gram[..., known:, :known].mT
        return Moments(gram, cross, _pooled(w, np.ones(len(self.ws))))


def _sums(offsets: np.ndarray, seen: Observations, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """sum_n r weight z z' as a stacked triangle, and sum_n r weight z y, for z = (1, offsets)."""
    z = regressors(offsets, seen.dtype)
    shared_out = z * shares
    return product(pair_products(shared_out, z), seen.weights), product(shared_out, seen.weighted)


def _component_moments(offsets: np.ndarray, seen: Observations, shares: np.ndarray, w: Gaussian) -> Moments:
    """One component's, from its observations' offsets (L, N), responsibilities (N,) and posteriors."""
    known, weights = 1 + len(offsets), seen.weights.T * shares
    u = np.hstack([regressors(offsets, seen.dtype).T, w.mean])
    second = u[:, :, None] * u[:, None]
    second[:, known:, known:] += w.covariance
    return Moments(product(weights, second), (seen.weighted.T * shares) @ u, _pooled(w, shares))


def _stacked(each: list[Moments]) -> Moments:
    grams, crosses, populations = zip(*each, strict=True)
    return Moments(
        np.stack(grams), np.stack(crosses), Gaussian(*map(np.stack, zip(*populations, strict=True)))
    )


def _pooled(w: Gaussian, shares: np.ndarray) -> Gaussian:
    """The mean and covariance of a mixture of N Gaussians. An empty one has zeros."""
    shares = shares / (shares.sum() or 1)
    mean = shares @ w.mean
    return Gaussian(mean, product(shares, Gaussian(w.mean - mean, w.covariance).second_moment()))


def _regress(moments: Moments, ridges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients (Q, K, D) of u, and the (K, D) squares that they explain. It spoils `moments.gram`."""
    gram, cross, _ = moments
    diagonal = np.einsum("kdii->kdi", gram)
    diagonal += JITTER_SHARE * diagonal + np.finfo(np.float64).tiny
    diagonal[..., 1 : 1 + len(ridges)] += ridges
    # Cues that have one Gram matrix between them are the columns of one system.
    theta = np.linalg.solve(gram, cross.reshape(*gram.shape[:2], -1, gram.shape[2]).mT).mT.reshape(
        cross.shape
    )
    return theta.transpose(2, 0, 1), np.vecdot(theta, cross)


def _plain_moments(regions: em.Regions, seen: Observations, shares: np.ndarray) -> Moments:
    """Those of a model with no w. Unlike `em.m_step`, this holds one component's products at a time."""
    each = []
    for k, rows in enumerate(map(np.flatnonzero, shares)):
        nothing = Gaussian(np.empty((len(rows), 0)), np.empty((1, 0, 0)))
        each.append(
            _component_moments(regions.offsets[:, k, rows], seen.select(rows), shares[k, rows], nothing)
        )
    return _stacked(each)
