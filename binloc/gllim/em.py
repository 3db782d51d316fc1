"""Fit a GLLiM by expectation-maximisation.

The objective, divided by N, is

    sum_n log sum_k p(x_n, k) p(y_n | x_n, k)^temper  -  (temper / 2) sum_kdl ridge_l A_kdl^2 / Sigma_kd

The M step is its exact maximiser under the floors on Gamma and Sigma, which is why it cannot fall. The
penalty is tempered along with the cues so that the M step does not depend on `temper`.
"""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

import numpy as np

from binloc.gllim.algebra import (
    NEGLIGIBLE_PROBABILITY,
    Factors,
    dot,
    log_sum,
    pair_products,
    pairs,
    probabilities,
    product,
)
from binloc.gllim.inputs import (
    Observations,
    check_non_negative,
    check_positive,
    coordinates,
    non_negative,
    regressors,
    spreads,
)
from binloc.gllim.model import Gllim, rise

# The least variance of a component's region, by default, as a share of each coordinate's variance. Larger
# floors blend neighbouring maps more smoothly; smaller ones let a component shrink onto a single point.
COVARIANCE_FLOOR_SHARE = 1e-6

# The least noise, as a share of the cue's variance. It stops a cue that happens to fit exactly from
# outvoting the rest, and keeps float32 cancellation small, but overstates noise under 1% of a cue's spread.
NOISE_FLOOR = 1e-4

# The pull of the slopes toward zero, by default, as the same share. A slope is halved where the component's
# weighted sum of squared offsets equals the pull, which settles the slopes that the points leave open.
RIDGE_SHARE = 1e-6

# Even with no ridge, offsets under this share of the covariance floor are taken for rounding error, which
# would otherwise give duplicate points enormous slopes.
LEAST_RIDGE_SHARE = 1e-12

# A region thinner than this share of its greatest variance would not stay positive definite in float64.
LEAST_VARIANCE_SHARE = 1e-13

# An empty component keeps its place, with a weight that no evidence can outweigh but that is still finite.
EMPTY_LOG_WEIGHT = -1e30

# Among many components, each holds few observations, and gathering those beats one product over them all.
# These are the costs of a gathered entry and of a Python call, in entries of that product. They affect
# only speed.
GATHER_COST = 10
CALL_COST = 100_000

# A step's many (K, N) temporaries are made for about this many entries at a time, which fit in the cache.
BLOCK_ENTRIES = 1 << 17

# EM goes on to refine the clusters of k-means, so further rounds would cost more than they gain.
LLOYD_ROUNDS = 10


class Fit[Model](NamedTuple):
    """A model, and how EM arrived at it."""

    model: Model
    responsibilities: np.ndarray  # (N, K) under `model`, tempered
    objective: np.ndarray  # (iterations,) per observation, after each iteration
    converged: bool

    @property
    def iterations(self) -> int:
        return len(self.objective)


class Regions(NamedTuple):
    """The half of an M step that needs no cues, and what the regression takes from it."""

    log_weights: np.ndarray  # (K,)
    centres: np.ndarray  # (K, L)
    covariances: np.ndarray  # (K, L, L)
    offsets: np.ndarray  # (L, K, N) x - c_k
    ridges: np.ndarray  # (L,), above zero


def fit(
    x: np.ndarray,
    y: np.ndarray,
    components: int,
    *,
    weights: np.ndarray | None = None,
    noise: str = "shared",
    temper: float = 1.0,
    covariance_floor: float | None = None,
    noise_floor: float = NOISE_FLOOR,
    ridge: float | None = None,
    responsibilities: np.ndarray | None = None,
    max_iterations: int = 100,
    tolerance: float = 1e-4,
    seed: int = 0,
) -> Fit[Gllim]:
    """Learn `components` affine maps from x, (N,), (N, L) or (K, N, L), to y (N, D).

    `Observations` describes y and `weights`, and `m_step` and `e_step` the settings. EM starts from
    `responsibilities` (N, K), or else from `kmeans` with `seed`. It has converged once an iteration raises
    the objective by no more than `tolerance`. The model always has K components, some of which may be empty.
    """
    seen = Observations(y, weights)

    def iterate(shares: np.ndarray) -> Iterator[tuple[Gllim, np.ndarray, float]]:
        while True:
            model = m_step(
                x,
                seen,
                shares,
                noise=noise,
                covariance_floor=covariance_floor,
                noise_floor=noise_floor,
                ridge=ridge,
            )
            shares, value = e_step(model, x, seen, temper=temper, ridge=ridge)
            yield model, shares, value

    start = first_responsibilities(x, seen.count, components, responsibilities, seed)
    return converge(iterate(start), max_iterations, tolerance)


def first_responsibilities(
    x: np.ndarray, count: int, components: int, given: np.ndarray | None, seed: int
) -> np.ndarray:
    """Where EM starts, (N, K), having checked that x holds `count` points."""
    check_positive(components=components)
    coordinates(x, components, count)
    start = kmeans(x, components, seed=seed) if given is None else given
    return non_negative("responsibilities", start, (count, components))


def converge[Model](
    iterations: Iterator[tuple[Model, np.ndarray, float]], max_iterations: int, tolerance: float
) -> Fit[Model]:
    """Follow iterations, each a model with its responsibilities and objective, until they stop gaining."""
    check_positive(max_iterations=max_iterations)
    check_non_negative(tolerance=tolerance)
    objective: list[float] = []
    converged = False
    while not converged and len(objective) < max_iterations:
        candidate, candidate_shares, value = next(iterations)
        gain = value - objective[-1] if objective else inf
        converged = gain <= tolerance
        # Only rounding can make a step lose, and then the model before it is the answer.
        if gain >= 0:
            model, shares = candidate, candidate_shares
            objective.append(value)
    return Fit(model, shares, np.array(objective), converged)


def e_step(
    model: Gllim, x: np.ndarray, seen: Observations, *, temper: float = 1.0, ridge: float | None = None
) -> tuple[np.ndarray, float]:
    """The responsibilities (N, K) under `model`, and its objective.

    `temper` scales the cues' log-likelihood. Below 1 it softens the assignments, which many correlated cues
    would make hard; at 0 they depend on x alone. `ridge` affects only the objective.
    """
    check_non_negative(temper=temper)
    check_positive(observations=seen.count)
    if seen.cues != model.slopes.shape[1]:
        raise ValueError(f"y has {seen.cues} cues, but the model has {model.slopes.shape[1]}")
    offsets = model.offsets(x, seen.count)
    logs, slope_cost = np.empty(offsets.shape[1:]), np.zeros(len(offsets))
    for block in _blocks(*logs.shape):
        part, own = model.select(block), offsets[:, block]
        tables = part.likelihood(seen.origin)
        logs[block] = part.log_prior(own) + temper * tables.log_density(own, seen)
        slope_cost += tables.slope_cost()
    totals = log_sum(logs)
    penalty = 0.5 * temper * slope_ridges(ridge, offsets) @ slope_cost
    return probabilities(logs - totals).T, float(totals.sum() - penalty) / seen.count


def m_step(
    x: np.ndarray,
    seen: Observations,
    responsibilities: np.ndarray,
    *,
    noise: str = "shared",
    covariance_floor: float | None = None,
    noise_floor: float = NOISE_FLOOR,
    ridge: float | None = None,
) -> Gllim:
    """The best model for `responsibilities` (N, K), whose rows are scaled to sum to one.

    `noise` is "shared" or "component". `covariance_floor` is the least eigenvalue of each Gamma, and `ridge`
    pulls the slopes toward zero, both in units of x squared; by default they follow each coordinate's
    variance. `noise_floor` is a share of each cue's variance.
    """
    check_positive(observations=seen.count, cues=seen.cues)
    shares = normalised(responsibilities, seen.count)
    regions = fit_regions(coordinates(x, len(shares), seen.count), shares, covariance_floor, ridge)
    shares = shares.astype(seen.dtype, copy=False)
    parts = (_regress(regions.offsets[:, b], seen, shares[b], regions.ridges) for b in _blocks(*shares.shape))
    theta, explained = (np.concatenate(each, axis=-2) for each in zip(*parts, strict=True))
    return assemble(regions, theta, seen.origin, fit_noise(seen, shares, explained, noise, noise_floor))


def fit_regions(
    points: np.ndarray, shares: np.ndarray, covariance_floor: float | None, ridge: float | None
) -> Regions:
    """pi, c and Gamma, from points (L, K, N) and `normalised` responsibilities."""
    if covariance_floor is None:
        floor, units = COVARIANCE_FLOOR_SHARE, spreads(points)
    else:
        check_positive(covariance_floor=covariance_floor)
        floor, units = covariance_floor, np.ones(len(points))

    mass = shares.sum(axis=1)
    log_weights = np.log(mass / shares.shape[1], out=np.full_like(mass, EMPTY_LOG_WEIGHT), where=mass > 0)
    averaging = shares / np.where(mass > 0, mass, 1)[:, None]
    centres = np.vecdot(points, averaging).T
    offsets = points - centres.T[:, :, None]
    scale = np.outer(np.sqrt(units), np.sqrt(units))
    scatter = np.array([np.vecdot(row * averaging, offsets) for row in offsets])
    covariances = _floored(scatter.T / scale, floor) * scale
    ridges = np.maximum(slope_ridges(ridge, points), LEAST_RIDGE_SHARE * floor * units)
    return Regions(log_weights, centres, covariances, offsets, ridges)


def fit_noise(
    seen: Observations, shares: np.ndarray, explained: np.ndarray, noise: str, noise_floor: float
) -> np.ndarray:
    """Sigma, from what is left of the cues' squares once the regression has `explained` (K, D) of them."""
    if noise not in ("shared", "component"):
        raise ValueError(f"noise must be 'shared' or 'component', not {noise!r}")
    check_positive(noise_floor=noise_floor)
    if noise == "shared":
        residual, heard = seen.total_squares - explained.sum(axis=0, dtype=np.float64), seen.total_heard
    else:
        residual, heard = _sums(shares[None], seen.squares)[0] - explained, _sums(shares[None], seen.heard)[0]
    # Where a cue was never heard any noise fits, and a broad one claims the least.
    variances = np.where(heard > 0, residual / np.where(heard > 0, heard, 1), seen.variances)
    return np.maximum(variances, noise_floor * seen.variances)


def assemble(regions: Regions, theta: np.ndarray, origin: np.ndarray, noise: np.ndarray) -> Gllim:
    """The model whose component k predicts origin + theta_k . (1, x - c_k), for theta (1 + L, K, D)."""
    slopes = theta[1:].transpose(1, 2, 0)
    intercepts = theta[0] + (origin - rise(slopes, regions.centres))
    return Gllim(regions.log_weights, regions.centres, regions.covariances, slopes, intercepts, noise)


def slope_ridges(ridge: float | None, points: np.ndarray) -> np.ndarray:
    """The ridge (L,) on each coordinate's slopes, from points (L, K, N) with any origin."""
    if ridge is None:
        return RIDGE_SHARE * spreads(points)
    check_non_negative(ridge=ridge)
    return np.full(len(points), ridge)


def normalised(responsibilities: np.ndarray, count: int) -> np.ndarray:
    """Checked and normalised responsibilities, as float64 (K, N)."""
    given = non_negative("responsibilities", responsibilities, (count, "K"))
    shares = np.array(given.T, np.float64, order="C")
    totals = shares.sum(axis=0)
    if not totals.all():
        raise ValueError("responsibilities must give every observation to some component")
    shares /= totals
    shares *= shares > NEGLIGIBLE_PROBABILITY
    return shares


def _blocks(components: int, count: int) -> list[slice]:
    size = max(1, BLOCK_ENTRIES // count)
    return [slice(start, start + size) for start in range(0, components, size)]


def _floored(covariances: np.ndarray, floor: float) -> np.ndarray:
    """Clip the eigenvalues. Unlike adding to the diagonal, this maximises the likelihood under the floor."""
    values, axes = np.linalg.eigh(covariances)
    values = np.maximum(values, np.maximum(floor, LEAST_VARIANCE_SHARE * values[:, -1:]))
    return (axes * values[:, None]) @ axes.mT


def _regress(
    offsets: np.ndarray, seen: Observations, shares: np.ndarray, ridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted ridge regression of every cue in every component.

    Returns the coefficients (1 + L, K, D), and the (K, D) squares that they explain, net of their penalty.
    """
    z = regressors(offsets, seen.dtype)
    shared_out = z * shares
    moments = _sums(shared_out, seen.weighted)
    gram = dict(zip(pairs(len(z)), _sums(pair_products(shared_out, z), seen.weights), strict=True))
    for i, ridge in enumerate(ridges.tolist(), 1):
        gram[i, i] += ridge
    theta = Factors(gram, seen.dtype).solve(moments)
    return theta, dot(theta, moments)


def _sums(terms: np.ndarray, table: np.ndarray) -> np.ndarray:
    """(M, K, N) terms @ an (N, D) table, where terms[0] holds the shares and the rest are zero with them."""
    members = terms[0] > 0
    components, cues = len(members), table.shape[1]
    if GATHER_COST * np.count_nonzero(members) * cues + CALL_COST * components >= members.size * cues:
        return product(terms, table)
    sums = np.empty((len(terms), components, cues), table.dtype)
    for k, rows in enumerate(map(np.flatnonzero, members)):
        sums[:, k] = terms[:, k, rows] @ table[rows]
    return sums


def kmeans(x: np.ndarray, components: int, *, seed: int = 0) -> np.ndarray:
    """Responsibilities (N, K) of 0 or 1, by k-means++ on standardised x. Too few points leave some empty."""
    points = coordinates(x, components)
    size, _, count = points.shape
    if components < 1 or count < 1:
        raise ValueError("clustering needs at least one component and one point")
    points = np.broadcast_to(points / np.sqrt(spreads(points))[:, None, None], (size, components, count))
    centres = _spread_centres(points, np.random.default_rng(seed))
    labels = np.full(count, -1)
    for _ in range(LLOYD_ROUNDS):
        previous, labels = labels, _squared_distances(points, centres).argmin(axis=0)
        if np.array_equal(labels, previous):
            break
        members = np.bincount(labels, minlength=components)
        for centre, values in zip(centres, points[:, labels, np.arange(count)], strict=True):
            np.divide(np.bincount(labels, values, components), members, out=centre, where=members > 0)
    return (labels[:, None] == np.arange(components)).astype(np.float64)


def _spread_centres(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(L, K) points, each drawn in proportion to its squared distance from those drawn before."""
    size, components, count = points.shape
    centres = np.empty((size, components))
    nearest = np.full(count, np.inf)
    for k in range(components):
        total = nearest.sum()
        centres[:, k] = points[:, k, random.choice(count, p=nearest / total if 0 < total < np.inf else None)]
        nearest = np.minimum(nearest, _squared_distances(points[:, k], centres[:, k]))
    return centres


def _squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    offsets = points - centres[..., None]
    return dot(offsets, offsets)
