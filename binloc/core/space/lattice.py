"""A lattice of directions, on which smooth functions are sampled coarsely and then interpolated finely."""

from functools import cache
from math import ceil
from typing import NamedTuple

import numpy as np

from binloc.core.space.directions import unit, wrap_deg
from binloc.core.space.products import rowwise_product
from binloc.core.space.region import Region

# Interpolation uses this many nodes on each side, so the lattice runs that far past its region.
REACH = 4
# Each cell is split into this many points along each axis.
SPLIT = 4


class Axis(NamedTuple):
    """Cells that tile a range of angles."""

    nodes_deg: np.ndarray  # (cells + 2 * padding,)
    points_deg: np.ndarray  # (cells, split)
    taps: np.ndarray  # (3, 2 * padding + 1, split) from the nodes round a cell to its points' values, and
    # to the first two derivatives there, in steps from point to point

    @classmethod
    def tiling(cls, low: float, high: float, step_deg: float) -> Axis:
        if low == high:
            return cls(np.array([low]), np.array([[low]]), np.eye(3, 1)[..., None])
        cells = ceil((high - low) / step_deg)
        if high - low == 360:
            # Nodes fall on the median plane, where the least error would decide between front and back.
            cells += cells % 2
            low, high = low - 180 / cells, high - 180 / cells
        step = (high - low) / cells
        nodes = low + step * (np.arange(-REACH, cells + REACH) + 0.5)
        offsets = (np.arange(SPLIT) + 0.5) / SPLIT - 0.5
        # Lagrange's polynomials are exact for slow changes, where most of a score lies.
        to_powers = np.linalg.inv(np.vander(np.arange(-REACH, REACH + 1.0), increasing=True))
        powers = np.vander(offsets, 2 * REACH + 1, increasing=True)
        derive = np.diag(np.arange(1, 2 * REACH + 1) / SPLIT, 1)
        taps = np.array(
            [(each @ to_powers).T for each in (powers, powers @ derive, powers @ derive @ derive)]
        )
        return cls(nodes, nodes[REACH:-REACH, None] + step * offsets, taps)

    def place(self, angle_deg: np.ndarray) -> np.ndarray:
        """The fractional index of the node at each angle, or at the nearer end."""
        first, last, steps = float(self.nodes_deg[0]), float(self.nodes_deg[-1]), len(self.nodes_deg) - 1
        return ((angle_deg - first) * (steps / (last - first or 1))).clip(0, steps)


class Lattice:
    """Cells in rows of elevation and columns of azimuth, with a node in the middle of each."""

    def __init__(self, region: Region, step_deg: float) -> None:
        self.step_deg = step_deg
        self.elevation = Axis.tiling(region.elevation_low, region.elevation_high, step_deg)
        self.azimuth = Axis.tiling(region.azimuth_low, region.azimuth_high, step_deg)
        self.nodes = unit(self.azimuth.nodes_deg, self.elevation.nodes_deg[:, None]).reshape(-1, 3)
        self.shape = len(self.elevation.points_deg), len(self.azimuth.points_deg)
        orders = (0, 0), (0, 1), (1, 0), (0, 2), (2, 0)
        self._taps = np.hstack(
            [np.kron(self.elevation.taps[i], self.azimuth.taps[j]) for i, j in orders], dtype=np.float32
        )

        columns = len(self.azimuth.nodes_deg)
        self._around = np.add.outer(
            np.arange(self.elevation.taps.shape[1]) * columns, np.arange(self.azimuth.taps.shape[1])
        ).ravel()
        self._corners = np.add.outer(np.arange(self.shape[0]) * columns, np.arange(self.shape[1])).ravel()
        # The node of each cell.
        self.centres = self._corners + self._around[len(self._around) // 2]

        azimuth, elevation = np.radians(self.azimuth.points_deg), np.radians(self.elevation.points_deg)
        factors = [(np.cos(elevation), np.cos(azimuth)), (np.cos(elevation), np.sin(azimuth))]
        factors.append((np.sin(elevation), np.ones_like(azimuth)))
        # The directions (cells, points, 3) within each cell.
        self.points = np.stack([self.combine(np.multiply, *pair) for pair in factors], axis=-1)

    def angles_deg(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The azimuth and elevation of the middle of each cell."""
        row, column = np.divmod(self.centres[cells], len(self.azimuth.nodes_deg))
        return self.azimuth.nodes_deg[column], self.elevation.nodes_deg[row]

    def combine(self, operation: np.ufunc, by_elevation: np.ndarray, by_azimuth: np.ndarray) -> np.ndarray:
        """Values (cells, points) from values at the points of each axis."""
        joined = operation(by_elevation[:, None, :, None], by_azimuth[None, :, None, :], dtype=np.float32)
        return joined.reshape(len(self.centres), -1)

    def at(self, table: np.ndarray, cells: np.ndarray, points: np.ndarray) -> np.ndarray:
        """A table (nodes, columns), interpolated to one point in each of some cells."""
        around = table[self._corners[cells][:, None] + self._around]
        return (self._taps.T[points][:, None] @ around)[:, 0]

    def places(self, azimuth_deg: np.ndarray, elevation_deg: np.ndarray) -> np.ndarray:
        """The fractional row and column (2, ...) of the nodes at these angles, or at the nearest edge."""
        middle = float(self.azimuth.nodes_deg.mean())
        across = self.azimuth.place(middle + wrap_deg(azimuth_deg - middle))
        return np.array([self.elevation.place(elevation_deg), across])

    def between(self, values: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Values (nodes,) at any `places`: made SPLIT times as dense, and then joined by straight lines."""
        up, across = (_upsampling(len(axis.nodes_deg)) for axis in (self.elevation, self.azimuth))
        dense = (up @ values.reshape(up.shape[1], -1) @ across.T).ravel()
        whole = np.floor(SPLIT * places)
        (row, column), (above, right) = whole.astype(int), SPLIT * places - whole
        corner = row * len(across) + column
        low, high = (
            (1 - right) * dense.take(at) + right * dense.take(at + 1) for at in (corner, corner + len(across))
        )
        return (1 - above) * low + above * high

    def maxima(self, values: np.ndarray, rows: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """Values (M, points) within M cells, each of one row of `values` (rows, nodes).

        Each is the most within half a step of its point along either axis. Clean sound gives a ridge far
        thinner than a step, whose height would otherwise depend on how near it happens to pass.
        """
        around = values.ravel().take((rows * values.shape[1] + self._corners[cells])[:, None] + self._around)
        shapes = rowwise_product(around, self._taps).reshape(len(cells), 5, -1)
        slopes, bends = np.abs(shapes[:, 1:3]), np.maximum(-shapes[:, 3:], np.float32(1e-9))
        moves = np.minimum(slopes / bends, np.float32(0.5))
        gains = moves * (slopes - np.float32(0.5) * bends * moves)
        return shapes[:, 0] + np.maximum(gains[:, 0], gains[:, 1])


@cache
def _upsampling(nodes: int) -> np.ndarray:
    """Lagrange's polynomials, from values at some nodes to SPLIT in each step and two at the last."""
    places, width = np.minimum(np.arange(SPLIT * (nodes - 1) + 2) / SPLIT, nodes - 1), min(2 * REACH, nodes)
    first = np.clip(places.astype(int) + 1 - REACH, 0, nodes - width)
    taps = np.vander(places - first, width) @ np.linalg.inv(np.vander(np.arange(width)))
    matrix = np.zeros((len(places), nodes), np.float32)
    np.put_along_axis(matrix, first[:, None] + np.arange(width), taps, axis=1)
    return matrix
