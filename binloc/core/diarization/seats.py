"""A seat: a direction in the room, and the cues that sound from there really has on this head.

A bin's cue y has the angular Gaussian density (1 - |m|^2) / (1 - m . y)^2 over a uniform one. The mean cue
is what the head model expects from the seat at the head's present pose, plus a residual for each frequency
that is learnt from the recording at poses nearby. That absorbs another person's ears, and the seat's echoes.
"""

from typing import NamedTuple

import numpy as np

from binloc.core.diarization.evidence import Steps
from binloc.core.features import cues
from binloc.core.models.steering import SteeringTable
from binloc.core.space.directions import to_local
from binloc.core.space.pose import Pose

# Before any is heard, a seat's mean cue is this share of the head model's, as surely as from this many bins.
PRIOR_SHARE = 0.55
PRIOR_BINS = 5.0
# The greatest |m|: less tolerates a talker who sways, and tells close talkers apart less well.
MOST_CONCENTRATION = 0.85
# Stray bins have the cues of the noise floor, which show a fan or uneven gains, but for this share.
DIFFUSE_SHARE = 0.2
# What was heard at one pose counts at those about this near, and at all others for this much.
POSE_REACH_DEG = 10.0
FAR_POSE_SHARE = 0.02
# Expected cues are worked out for cells this wide across the cones of confusion, and round them.
LATERAL_CELL_DEG = 1.5
POLAR_CELL_DEG = 6.0
_POLAR_CELLS = round(360 / POLAR_CELL_DEG)


class Seat(NamedTuple):
    """A direction in the room, and what was heard from it at each of some poses."""

    doa: np.ndarray
    toward: np.ndarray  # (cells, 3) its direction from the head
    heard: np.ndarray  # (cells, 4, columns) the number of bins, and the sum of their residuals


class Head:
    """A head as it turns, and what it hears from seats."""

    def __init__(self, table: SteeringTable, pose: Pose, noise_cues: np.ndarray) -> None:
        self._table, self.pose, self._columns = table, pose, table.cues.shape[2]
        lateral, polar = np.radians(np.mgrid[0:180.1:LATERAL_CELL_DEG, 0:360:POLAR_CELL_DEG]).reshape(2, -1)
        across = np.sin(lateral)
        self._toward = np.stack([across * np.cos(polar), np.cos(lateral), across * np.sin(polar)], axis=1)
        self._cues = np.zeros((len(lateral), 3, self._columns), np.float32)
        self._known = np.zeros(len(lateral), bool)
        self._noise_cues = noise_cues

    def unheard(self, doa: np.ndarray) -> Seat:
        return Seat(doa, np.empty((0, 3)), np.empty((0, 4, self._columns), np.float32))

    def learnt(self, doa: np.ndarray, steps: Steps, own: np.ndarray) -> Seat:
        """The seat in this direction, from its `own` steps (T,)."""
        steps = steps.select(own)
        toward, mu, index = self._expected(doa, steps)
        sums = [np.bincount(index, each, mu.size // 3) for each in (None, *steps.cue)]
        heard = np.stack([each.reshape(-1, self._columns) for each in sums], axis=1, dtype=np.float32)
        heard[:, 1:] = _turned(heard[:, 1:] - PRIOR_SHARE * mu * heard[:, :1], mu, -1)
        return Seat(doa, toward, heard)

    def density(self, seat: Seat, steps: Steps) -> np.ndarray:
        """Of each bin's cue (N,), over a uniform density."""
        toward, mu, index = self._expected(seat.doa, steps)
        nearness = np.exp((toward @ seat.toward.T - 1) / np.radians(POSE_REACH_DEG) ** 2) + FAR_POSE_SHARE
        heard = np.tensordot(nearness.astype(np.float32), seat.heard, 1)
        mean = PRIOR_SHARE * mu + _turned(heard[:, 1:] / (heard[:, :1] + PRIOR_BINS), mu, 1)
        return _angular_gaussian(mean, index, steps)

    def stray_density(self, steps: Steps) -> np.ndarray:
        """The same for bins that are no seat's."""
        noise = _angular_gaussian(self._noise_cues[None], steps.column, steps)
        return DIFFUSE_SHARE + (1 - DIFFUSE_SHARE) * noise

    def _expected(self, doa: np.ndarray, steps: Steps) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells (cells, 3) that a seat passes, the model's cues there, and each bin's flat index."""
        x, y, z = to_local(doa, self.pose.axes(steps.time_s)).T
        lateral = np.rint(np.degrees(np.arccos(y.clip(-1, 1))) / LATERAL_CELL_DEG)
        polar = np.rint(np.degrees(np.arctan2(z, x)) / POLAR_CELL_DEG) % _POLAR_CELLS
        cells, cell = np.unique((lateral * _POLAR_CELLS + polar).astype(int), return_inverse=True)
        if len(new := cells[~self._known[cells]]):
            self._cues[new], self._known[new] = self._table.at(self._toward[new]), True
        index = np.repeat(cell * self._columns, steps.bins) + steps.column
        return self._toward[cells], self._cues[cells], index


def _angular_gaussian(mean: np.ndarray, index: np.ndarray, steps: Steps) -> np.ndarray:
    """The density (N,) of each bin's cue, whose mean is at its flat `index` in (cells, 3, columns)."""
    # A mean of length r has |m| = r (3 - r^2) / 2, to within 0.03.
    r = cues.length(mean).clip(max=1)
    concentration = np.minimum(r * (3 - r**2) / 2, MOST_CONCENTRATION)
    m = (cues.rescale(mean) * concentration[:, None]).swapaxes(0, 1).reshape(3, -1)
    miss = 1 - cues.agreement(m.take(index, axis=1), steps.cue)
    return (1 - concentration**2).take(index) / (miss * miss)


def _turned(residual: np.ndarray, mu: np.ndarray, sign: int) -> np.ndarray:
    """Cues (cells, 3, columns) with the phase of `mu` added, or taken out."""
    cos, sin = cues.rescale(mu[:, 1:]).swapaxes(0, 1)
    level, real, imag = residual.swapaxes(0, 1)
    return np.stack([level, real * cos - imag * sign * sin, real * sign * sin + imag * cos], axis=1)
