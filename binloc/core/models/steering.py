"""The steering table: the cues expected at every node of a lattice, so that scoring all is one product."""

from functools import cached_property, lru_cache, partial

import numpy as np

from binloc.core.features import cues
from binloc.core.models.head import HeadModel, searched
from binloc.core.space.directions import lateral_deg, unit
from binloc.core.space.lattice import Lattice
from binloc.core.space.products import TiledVectors
from binloc.core.space.region import Region

# The highest frequency's phase turns at most this far from node to node, which interpolation can follow.
STEP_RAD = 1.8
WIDEST_STEP_DEG = 5.0
# An arc has few nodes, so it can afford finer ones.
ARC_STEP_SHARE = 0.35
# Wide pairs and high rates would need more nodes than this over a sphere. They give up their top
# frequencies instead, which they can spare.
FINEST_SPHERE_STEP_DEG = 2.5
# Neighbouring bins share a column while the longest delay turns their phases less than this apart.
COLUMN_RAD = 0.2
# A further talker is sought once in each band of lateral angle this wide.
CONE_DEG = 5.0
_BLOCK_NODES, _REMEMBERED_NODES = 192, 128


class SteeringTable:
    """Whitened unit cues (nodes, 3, columns) over the region searched."""

    def __init__(self, head: HeadModel, region: Region, whitener: np.ndarray) -> None:
        ring = head.itd_s(unit(np.arange(361.0)))
        turn_per_hz = 2 * np.pi * max(np.abs(np.diff(ring)).max(), 1e-9)
        hertz = head.frequencies_hz
        step_deg = min(WIDEST_STEP_DEG, STEP_RAD / (turn_per_hz * hertz[-1]))
        if not region.is_arc:
            step_deg = max(step_deg, FINEST_SPHERE_STEP_DEG)
        self.lattice = Lattice(searched(region), step_deg * (ARC_STEP_SHARE if region.is_arc else 1))

        apart = 2 * np.pi * (hertz[1] - hertz[0]) * np.abs(ring).max()
        self.group = 1 + int(min(COLUMN_RAD / (apart + 1e-9), 1))
        self._columns = int((hertz <= 1.001 * STEP_RAD / (turn_per_hz * step_deg)).sum()) // self.group
        self._hertz = self.merge(hertz) / self.group
        self._basis = self.merge(head.basis)
        # From (1, raw cues) to (power, whitened axes); the power is then left to the normalisation.
        self._boost = self.merge(
            np.einsum("ijf,jk->ikf", whitener[1:, :, cues.usable_bins(head.settings)], cues.FROM_STOKES)
        )
        self._head = head

        self.cues = self.at(self.lattice.nodes)
        self.tiled = TiledVectors(self.matrix)
        # From one node to its likeness with every cell. Talkers keep to a few nodes.
        self.likeness = lru_cache(_REMEMBERED_NODES)(
            partial(_likeness, self.cues, self.tiled, self.lattice.centres)
        )

    def at(self, doa: np.ndarray) -> np.ndarray:
        """The cues (N, 3, columns) expected from any directions (N, 3)."""
        at_knots = self._head.expect(doa)[0]
        expected = np.empty((len(doa), 3, self._columns), np.float32)
        for start in range(0, len(doa), _BLOCK_NODES):
            block = slice(start, start + _BLOCK_NODES)
            expected[block] = self._expand(at_knots[block], doa[block])
        return expected

    @cached_property
    def cones(self) -> np.ndarray:
        """The cells (cones, cells) in bands of lateral angle from right to left. Short rows repeat a cell."""
        lateral = lateral_deg(self.lattice.nodes[self.lattice.centres])
        band = np.round(lateral / CONE_DEG).astype(int)
        members = [np.flatnonzero(band == each) for each in np.unique(band)]
        return np.array([np.resize(cells, max(map(len, members))) for cells in members])

    def merge(self, values: np.ndarray) -> np.ndarray:
        """Values (..., usable bins) summed into columns."""
        stop = self._columns * self.group
        return sum(
            (values[..., n : stop : self.group] for n in range(1, self.group)),
            values[..., : stop : self.group],
        )

    def column_of(self, bins: np.ndarray) -> np.ndarray:
        """The column of each usable bin; the number of columns for bins that have none."""
        return np.minimum(bins // self.group, self._columns)

    @property
    def matrix(self) -> np.ndarray:
        """The cues as (nodes, 3 * columns)."""
        return self.cues.reshape(len(self.cues), -1)

    def _expand(self, at_knots: np.ndarray, doa: np.ndarray) -> np.ndarray:
        aligned = (at_knots.reshape(-1, len(self._basis)) @ self._basis).reshape(len(doa), 3, -1)
        raw = cues.delayed(cues.rescale(aligned), self._head.itd_s(doa), self._hertz)
        return cues.rescale(np.einsum("ijf,njf->nif", self._boost[:, 1:], raw) + self._boost[:, 0])


def _likeness(table: np.ndarray, tiled: TiledVectors, others: np.ndarray, node: int) -> np.ndarray:
    """The mean agreement between one node's cues and those of some others."""
    return tiled.products(table[node].reshape(1, -1))[0, others] / table.shape[2]
