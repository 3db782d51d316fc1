"""Posteriors over direction, and what is reported of them: modes, a radius and a map.

*Draws* are unit vectors (..., DRAWS, 3), taken at even steps through the probability, with no randomness.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import PosteriorMap
from binloc.core.space.directions import angles, arc_deg, normalize, wrap_deg
from binloc.core.space.region import Region

DRAWS = 256
RADIUS_SHARE = 0.9
# A Gaussian's 90% radius in standard deviations, along one axis and in a plane.
SIGMAS_ON_ARC, SIGMAS_ON_SPHERE = 1.64, 2.15
# The main mode is the one with most probability within about the first distance. Its summit is then found
# under the second blur, which smooths the ripple of a broad mode and keeps front and back apart.
CHOICE_DEG, SUMMIT_DEG = 14.0, 6.0
# Two ears are this much sharper from left to right than round a cone, and the blur is narrower that way.
LATERAL_SHARPNESS = 3.0
_CANDIDATE_STRIDE = 8
_CLIMBS = 3
# Draws further than this from a summit belong to another mode; modes with less weight go unlisted.
MODE_REACH_DEG, LEAST_MODE_WEIGHT = 25.0, 0.02
# Of two modes with the same probability the front one wins, by this share.
_FRONT_TIE = 0.1
# A bare pair hears all of a cone alike, and only the lattice's ripple would choose. This is by how much the
# cone's point ahead then wins over the one behind, and that over the top.
_CONE_TIE_NATS = 4.0
SPHERE_CELL_DEG, ARC_CELL_DEG = 2.0, 0.5


@dataclass(frozen=True, eq=False)
class Posteriors:
    """N posteriors, one after another, as weighted points."""

    points: np.ndarray  # (points, 3)
    probability: np.ndarray  # (points,) not normalised
    counts: np.ndarray  # (N,) points in each posterior
    model_error_deg: np.ndarray  # (N,) the 90% radius of errors that the posterior does not know of
    excluded_deg: np.ndarray  # (N,) how far off a much likelier direction lies, outside the allowed region
    conical: bool = False  # nothing was heard that tells the points of a cone apart

    @cached_property
    def draws(self) -> np.ndarray:
        return self.points[draw(self.probability, self.counts)]

    @cached_property
    def doa(self) -> np.ndarray:
        """The main modes, (N, 3)."""
        return main_mode(self.draws, self.conical)

    @cached_property
    def own_radius_deg(self) -> np.ndarray:
        return np.maximum(radius_deg(self.draws, self.doa), self.excluded_deg)

    @cached_property
    def radius_deg(self) -> np.ndarray:
        """The cones round the main modes that hold 90%, the model's error included."""
        return widened(self.own_radius_deg, self.model_error_deg)

    def on_map(self, index: int, region: Region) -> PosteriorMap:
        end = self.counts[: index + 1].sum()
        span = slice(end - self.counts[index], end)
        probability = self.probability[span] / self.probability[span].sum()
        return on_map(self.points[span], probability, self.model_error_deg[index], region)


def widened(radius_deg: np.ndarray | float, error_deg: np.ndarray | float) -> np.ndarray:
    """A radius with an error added. Cubes add, not squares, since a wide posterior is long and thin."""
    return np.minimum(np.cbrt(radius_deg**3 + error_deg**3), 180)


class Mode(NamedTuple):
    """One peak of a posterior: its direction, its probability and its RMS width."""

    doa: np.ndarray
    weight: float
    spread_deg: float


def draw(probability: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Indices (posteriors, DRAWS) into `probability`, which holds posteriors of these lengths in turn."""
    cumulative = np.cumsum(probability, dtype=np.float64)
    ends = cumulative[np.cumsum(counts) - 1]
    starts = np.concatenate([[0], ends[:-1]])
    steps = (np.arange(DRAWS) + 0.5) / DRAWS
    return np.searchsorted(cumulative, starts[:, None] + (ends - starts)[:, None] * steps)


def main_mode(draws: np.ndarray, conical: bool = False) -> np.ndarray:
    """The summit (N, 3) of each posterior's heaviest mode, from draws (N, draws, 3)."""
    points = np.ascontiguousarray(draws.transpose(0, 2, 1), np.float32)
    points[:, 1] *= LATERAL_SHARPNESS
    # With this fourth row, minus half a squared distance is one matrix product.
    lifted = np.concatenate([points, -0.5 * np.einsum("ncd,ncd->nd", points, points)[:, None]], axis=1)
    candidates = points[:, :, ::_CANDIDATE_STRIDE].transpose(0, 2, 1)
    mass = _closeness(candidates, lifted, CHOICE_DEG) @ np.ones(points.shape[2], np.float32)
    best = np.argmax(mass * _tie(candidates, conical), axis=1)
    summit = candidates[np.arange(len(best)), best][:, None]
    for _ in range(_CLIMBS):
        pull = _closeness(summit, lifted, SUMMIT_DEG)
        summit = pull @ points.transpose(0, 2, 1) / pull.sum(axis=2, keepdims=True)
    return normalize(summit[:, 0].astype(np.float64) / [1, LATERAL_SHARPNESS, 1])


def _tie(points: np.ndarray, conical: bool) -> np.ndarray:
    """Factors (...) that settle which of equally likely points (..., 3) is the answer."""
    if not conical:
        return 1 + _FRONT_TIE * points[..., 0]
    ahead = np.cos(np.arctan2(points[..., 2], points[..., 0]))
    return np.exp(_CONE_TIE_NATS * np.maximum(2 * ahead, -ahead))


def _closeness(centres: np.ndarray, lifted: np.ndarray, width_deg: float) -> np.ndarray:
    """A Gaussian kernel (N, centres, draws)."""
    scale = np.float32(np.radians(width_deg) ** -2)
    exponent = np.concatenate([centres, np.ones_like(centres[..., :1])], axis=2) * scale @ lifted
    exponent -= 0.5 * scale * np.einsum("nkc,nkc->nk", centres, centres)[..., None]
    # Anything smaller would be a denormal number, which is slow.
    return np.exp(np.maximum(exponent, -60, out=exponent), out=exponent)


def radius_deg(draws: np.ndarray, doa: np.ndarray) -> np.ndarray:
    """The cone round each direction (..., 3) that holds 90% of its draws."""
    rank = int((1 - RADIUS_SHARE) * draws.shape[-2])
    cosines = np.partition((draws @ doa[..., None])[..., 0], rank)[..., rank]
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


def modes(draws: np.ndarray, main: np.ndarray, error_deg: float) -> list[Mode]:
    """The modes of one posterior, starting with the main one. `error_deg` is the model's own RMS error."""
    found: list[Mode] = []
    summit, total = main, len(draws)
    while True:
        distance = arc_deg(draws, summit)
        near = distance <= max(MODE_REACH_DEG, distance.min())
        if near.sum() >= LEAST_MODE_WEIGHT * total or not found:
            spread = np.sqrt(np.mean(distance[near] ** 2) + error_deg**2)
            found.append(Mode(summit, float(near.sum() / total), float(spread)))
        draws = draws[~near]
        if len(draws) < LEAST_MODE_WEIGHT * total:
            return [found[0], *sorted(found[1:], key=lambda mode: -mode.weight)]
        summit = main_mode(draws[None])[0]


def map_axes(region: Region) -> tuple[np.ndarray, np.ndarray]:
    """The centres of the cells: azimuths all round, and an arc's one elevation or all of them."""
    cell = ARC_CELL_DEG if region.is_arc else SPHERE_CELL_DEG
    elevation = np.array([region.elevation_low]) if region.is_arc else np.arange(-90, 90 + cell / 2, cell)
    return np.arange(cell - 180, 180 + cell / 2, cell), elevation


def on_map(points: np.ndarray, probability: np.ndarray, error_deg: float, region: Region) -> PosteriorMap:
    """Weighted points (M, 3) as a map, blurred by the model's own 90% error as the radius is."""
    azimuth_deg, elevation_deg = map_axes(region)
    cell, columns = azimuth_deg[1] - azimuth_deg[0], len(azimuth_deg)
    azimuth, elevation = angles(points)
    column = (azimuth - azimuth_deg[0]) / cell
    row = np.zeros_like(column) if region.is_arc else (elevation + 90) / cell
    # Sharing each point among its four cells avoids moire between the two grids.
    grid = np.zeros(len(elevation_deg) * columns)
    for up, left in np.ndindex(2, 2):
        i, j = np.floor(row) + up, np.floor(column) + left
        share = (1 - np.abs(row - i)) * (1 - np.abs(column - j))
        cells = np.clip(i, 0, len(elevation_deg) - 1) * columns + j % columns
        grid += np.bincount(cells.astype(int), probability * share, len(grid))

    sigma = error_deg / (SIGMAS_ON_ARC if region.is_arc else SIGMAS_ON_SPHERE) + 1e-3
    down = _kernel(elevation_deg[:, None] - elevation_deg, sigma)
    around = _kernel(
        wrap_deg(azimuth_deg - azimuth_deg[0]) * np.cos(np.radians(elevation_deg))[:, None], sigma
    )
    rows = down.T @ grid.reshape(-1, columns)
    blurred = np.maximum(np.fft.irfft(np.fft.rfft(rows) * np.fft.rfft(around), columns), 0)
    return PosteriorMap(azimuth_deg, elevation_deg, (blurred / blurred.sum()).astype(np.float32))


def _kernel(offsets_deg: np.ndarray, sigma_deg: float) -> np.ndarray:
    """Gaussians whose rows sum to 1."""
    kernel = np.exp(np.maximum(-0.5 * (offsets_deg / sigma_deg) ** 2, -60))
    return kernel / kernel.sum(axis=1, keepdims=True)
