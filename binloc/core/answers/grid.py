"""Bayes' rule on a grid of directions: from a log likelihood at its nodes to a posterior."""

from typing import NamedTuple, Protocol

import numpy as np

from binloc.core.answers.posterior import Posteriors
from binloc.core.space.directions import arc_deg, same_cone
from binloc.core.space.lattice import Lattice
from binloc.core.space.region import Region

# Directions this far below the best hold no probability worth the work.
NEGLIGIBLE_NATS = 8.0
# How much less likely a source is beyond the trained region than in it, from this far past its edge.
OUTSIDE_NATS = 4.0
EDGE_DEG = 2.0
# A direction that the user has ruled out must be this much likelier before it is mentioned. Round a cone it
# takes more, since settling front and back is what ranges are for.
EXCLUDED_NATS = 8.0
EXCLUDED_CONE_NATS = 25.0
# Room for the smooth terms to change within a cell.
_CEILING_NATS = 0.2
_IMPOSSIBLE = np.float32(-1e9)


class GridLikelihood(NamedTuple):
    """log p(window | direction) up to a constant, for N windows at a grid's nodes."""

    values: np.ndarray  # (N, nodes)
    ceiling: np.ndarray  # (N, nodes) what they would be if the cues fitted perfectly
    model_error_deg: np.ndarray  # (N,) as in Posteriors

    def select(self, which: np.ndarray) -> GridLikelihood:
        return self if which.all() else GridLikelihood(*(field[which] for field in self))


class Grid(Protocol):
    """Directions with a prior."""

    nodes: np.ndarray  # (nodes, 3)

    def posteriors(self, likelihood: GridLikelihood) -> Posteriors: ...


class PointGrid:
    """Directions that are all as likely beforehand, with nothing between them."""

    def __init__(self, nodes: np.ndarray) -> None:
        self.nodes = nodes

    def posteriors(self, likelihood: GridLikelihood) -> Posteriors:
        logs = likelihood.values - likelihood.values.max(axis=1, keepdims=True)
        rows, nodes = np.nonzero(logs > -NEGLIGIBLE_NATS)
        errors = likelihood.model_error_deg, np.zeros(len(logs))
        return Posteriors(self.nodes[nodes], np.exp(logs[rows, nodes]), np.bincount(rows), *errors)


class LatticeGrid:
    """A lattice, interpolated to finer points wherever the probability is not negligible."""

    def __init__(
        self,
        lattice: Lattice,
        log_prior: np.ndarray,
        trained: Region,
        allowed: Region | None,
        conical: bool = False,
    ) -> None:
        """`log_prior` (nodes,) is smooth. The edges of the `trained` and `allowed` regions are not."""
        self.lattice, self.nodes, self._conical = lattice, lattice.nodes, conical
        self._log_prior = log_prior.astype(np.float32)
        elevation, azimuth = lattice.elevation.points_deg, lattice.azimuth.points_deg
        beyond = lattice.combine(
            np.maximum, trained.elevation_beyond(elevation), trained.azimuth_beyond(azimuth)
        )
        area = np.log(np.hypot(lattice.points[..., 0], lattice.points[..., 1]) + 1e-6)
        self._by_point = (area - OUTSIDE_NATS * (beyond > EDGE_DEG)).astype(np.float32)
        self._unrestricted = self._by_point.max(axis=1) if allowed else None
        if allowed:
            # A range narrower than the points' spacing keeps the nearest of them.
            axes = allowed.elevation_beyond(elevation), allowed.azimuth_beyond(azimuth)
            excluded = lattice.combine(np.maximum, *(each - max(each.min(), 0) for each in axes)) > 0
            self._by_point[excluded] = _IMPOSSIBLE
        self._by_cell = self._by_point.max(axis=1)
        self.allowed = self._by_cell > _IMPOSSIBLE  # whether the user has left each cell open

    def posteriors(self, likelihood: GridLikelihood) -> Posteriors:
        lattice, logs = self.lattice, likelihood.values + self._log_prior
        at_centres = logs.take(lattice.centres, axis=1)
        by_cell = at_centres + self._by_cell
        # Any cell's maximum may stand above its node by about as much as the best cell's does.
        around_best = lattice.maxima(logs, np.arange(len(logs)), by_cell.argmax(axis=1))
        slack = NEGLIGIBLE_NATS + 2 * np.ptp(around_best, axis=1)
        rows, cells = np.nonzero(by_cell >= (by_cell.max(axis=1) - slack)[:, None])

        # Where cues change abruptly, interpolation overshoots; but nothing fits better than perfectly.
        nodes = lattice.centres[cells]
        ceiling = likelihood.ceiling[rows, nodes] + self._log_prior[nodes] + _CEILING_NATS
        fine = np.minimum(lattice.maxima(logs, rows, cells), ceiling[:, None]) + self._by_point[cells]
        counts = np.bincount(rows) * fine.shape[1]
        peaks = np.maximum.reduceat(fine.ravel(), np.cumsum(counts) - counts)
        return Posteriors(
            lattice.points[cells].reshape(-1, 3),
            np.exp(np.maximum(fine - peaks[rows, None], -60)).ravel(),
            counts,
            likelihood.model_error_deg,
            self._excluded_deg(at_centres, peaks),
            self._conical,
        )

    def _excluded_deg(self, logs: np.ndarray, peaks: np.ndarray) -> np.ndarray:
        """How far off a much likelier direction lies that the user has ruled out, for logs (rows, cells)."""
        if self._unrestricted is None:
            return np.zeros(len(logs))
        free = logs + self._unrestricted
        best = (each.argmax(axis=1) for each in (logs + self._by_cell, free))
        here, there = (self.nodes[self.lattice.centres[cells]] for cells in best)
        needed = np.where(same_cone(here, there), EXCLUDED_CONE_NATS, EXCLUDED_NATS)
        return np.where(free.max(axis=1) > peaks + needed, arc_deg(here, there), 0)
