"""A stretch of sound cut by the head's pose, into pieces in which the head was nearly still."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from binloc.core.features.onsets import Weights
from binloc.core.features.stats import CueStats
from binloc.core.space.directions import wrap_deg
from binloc.core.space.pose import head_axes

# Frames share a piece if yaw, pitch and roll round to the same multiples of this. Wider pieces smear the
# treble's phases; narrower ones hold too little sound to judge, and cost more.
PIECE_DEG = 10.0

_CELLS = (round(360 / PIECE_DEG),) * 3


class Piece(NamedTuple):
    """The frames heard in one cell of poses."""

    stats: CueStats
    motion: np.ndarray  # (2, 3) their angles from the cell's middle and degrees a second, times their weights

    def mean_motion(self) -> np.ndarray:
        return self.motion / (self.stats.weight.sum() + 1e-9)

    def narrowed(self, stats: CueStats) -> Piece:
        """One talker's share of it."""
        return Piece(stats, self.mean_motion() * stats.weight.sum())


Pieces = dict[int, Piece]


def cells_of(angles_deg: np.ndarray) -> np.ndarray:
    """The number (N,) of the cell that each yaw, pitch and roll (N, 3) falls in."""
    return np.ravel_multi_index(tuple(np.rint(angles_deg.T / PIECE_DEG).astype(int)), _CELLS, mode="wrap")


def _middle_deg(cell: int) -> np.ndarray:
    return PIECE_DEG * np.array(np.unravel_index(cell, _CELLS))


def cut(
    statistics: Callable[[np.ndarray, Weights], CueStats],
    spectra: np.ndarray,
    weights: Weights,
    cells: np.ndarray,
    angles_deg: np.ndarray,
    speeds_deg: np.ndarray,
) -> Pieces:
    """Spectra (4, frames, bins), by each frame's cell. Its angles and their speeds are (frames, 3)."""
    pieces = {}
    for cell in np.unique(cells).tolist():
        frames = np.flatnonzero(cells == cell)
        own = Weights(weights.weight[frames], weights.power[frames], weights.floor)
        motion = np.array([wrap_deg(angles_deg[frames] - _middle_deg(cell)), speeds_deg[frames]])
        pieces[cell] = Piece(statistics(spectra[:, frames], own), own.weight.sum(axis=1) @ motion)
    return pieces


def joined(earlier: Pieces, later: Pieces, shares: tuple[float, float] = (1, 1)) -> Pieces:
    """Both together, each counted by its share. A pose that comes again adds to its piece."""
    both, added = (
        pieces
        if share == 1
        else {cell: Piece(stats * share, motion * share) for cell, (stats, motion) in pieces.items()}
        for pieces, share in zip((earlier, later), shares, strict=True)
    )
    shared = {
        cell: Piece(both[cell].stats + added[cell].stats, both[cell].motion + added[cell].motion)
        for cell in added
        if cell in both
    }
    return both | added | shared


def axes_of(pieces: Pieces, sign: int = 1) -> np.ndarray:
    """The `head_axes` (pieces, 3, 3) at the mean pose of each one's sound, with its yaw times `sign`."""
    poses_deg = np.array([_middle_deg(cell) + piece.mean_motion()[0] for cell, piece in pieces.items()])
    return head_axes(*(poses_deg * [sign, 1, 1]).T)
