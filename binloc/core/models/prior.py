"""Where on a lattice a source may be: what the model was trained on, and what the user allows."""

import numpy as np

from binloc.core.space.directions import arc_deg, same_cone
from binloc.core.space.lattice import Lattice
from binloc.core.space.region import Region

# How much less likely a source is beyond the trained region than in it, from this far past its edge.
OUTSIDE_NATS, EDGE_DEG = 4.0, 2.0
# A direction that the user has ruled out must be this much likelier before it is mentioned. Round a cone it
# takes more, since settling front and back is what ranges are for.
EXCLUDED_NATS, EXCLUDED_CONE_NATS = 8.0, 25.0
_IMPOSSIBLE = np.float32(-1e9)


class Prior:
    """Log probabilities of the points (cells, points), with their areas, and the best of each cell."""

    def __init__(self, lattice: Lattice, trained: Region, allowed: Region | None) -> None:
        self._lattice = lattice
        elevation, azimuth = lattice.elevation.points_deg, lattice.azimuth.points_deg
        beyond = lattice.combine(
            np.maximum, trained.elevation_beyond(elevation), trained.azimuth_beyond(azimuth)
        )
        area = np.log(np.hypot(lattice.points[..., 0], lattice.points[..., 1]) + 1e-6)
        self.by_point = (area - OUTSIDE_NATS * (beyond > EDGE_DEG)).astype(np.float32)
        self._unrestricted = self.by_point.max(axis=1) if allowed else None
        if allowed:
            # A range narrower than the points' spacing keeps the nearest of them.
            axes = allowed.elevation_beyond(elevation), allowed.azimuth_beyond(azimuth)
            self.by_point[lattice.combine(np.maximum, *(each - max(each.min(), 0) for each in axes)) > 0] = (
                _IMPOSSIBLE
            )
        self.by_cell = self.by_point.max(axis=1)

    def restrict(self, scores: np.ndarray) -> np.ndarray:
        """Scores (rows, nodes) by cell, with minus infinity where the user has ruled a source out."""
        return np.where(self.by_cell > _IMPOSSIBLE, scores.take(self._lattice.centres, axis=1), -np.inf)

    def excluded_deg(self, logs: np.ndarray, summits: np.ndarray) -> np.ndarray:
        """How far off a much likelier direction lies that the user has ruled out, for logs (rows, cells)."""
        if self._unrestricted is None:
            return np.zeros(len(logs))
        free = logs + self._unrestricted
        best = (each.argmax(axis=1) for each in (logs + self.by_cell, free))
        here, there = (self._lattice.nodes[self._lattice.centres[cells]] for cells in best)
        needed = np.where(same_cone(here, there), EXCLUDED_CONE_NATS, EXCLUDED_NATS)
        return np.where(free.max(axis=1) > summits + needed, arc_deg(here, there), 0)
