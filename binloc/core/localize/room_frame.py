"""The likelihood of a direction in the room, from pieces of sound that a head heard in different poses.

    log p(pieces | doa) = sum_n p_n log p(piece n | R_n doa) / (1 + rho (sum_n p_n - 1))

R_n turns the room's frame into the head's, and p_n is the probability that the piece holds a source.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import cos, radians
from typing import NamedTuple

import numpy as np

from binloc.core.answers.grid import OUTSIDE_NATS, GridLikelihood, LatticeGrid
from binloc.core.features.stats import CueStats
from binloc.core.localize.observation import LEAST_PRESENCE
from binloc.core.localize.pieces import Pieces, axes_of
from binloc.core.localize.talkers import Turning
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.head import searched
from binloc.core.space.directions import angles
from binloc.core.space.lattice import Lattice
from binloc.core.space.region import Region

# rho: a head's and a room's errors are much alike from piece to piece, so they do not average out.
CORRELATION = 0.22
# A log may lag the sound by this much, which turns an answer by that time's worth of the head's motion.
LAG_S = 0.06
# Past the region trained on, the prior falls over about this distance: a step could not be interpolated.
EDGE_DEG = 6.0
# A talker is as likely as not to be in a piece if this share of its bins was heard.
HALF_PRESENT = 0.05
# Pieces are of one source if its direction costs them less than this, beside each one's own best.
ONE_SOURCE_NATS = 6.0
_BATCH = 64


class Turned(NamedTuple):
    """What the pieces of one window say together."""

    values: np.ndarray  # (signs, nodes) the log likelihood, with yaw times each sign
    error_deg: float  # to add to the radius
    slip_deg: float  # the part of that which a lagging log would cause
    # The means over the pieces of the probability of a source, and of what `Detection` holds.
    source: float
    several: float
    outside: float
    moving: float
    sweep_deg: float


class RoomFrame:
    """A model's directions all round the room, of which only the `allowed` may hold a source."""

    def __init__(self, model: AlignedLikelihood, allowed: Region | None) -> None:
        self._model, self._own, self._trained = model, model.grid.lattice, model.views.region
        self._allowed, lattice = allowed, Lattice(searched(self._trained).turned, self._own.step_deg)
        prior = model.views.head.log_prior(lattice.nodes)
        self.grid = LatticeGrid(lattice, prior, self._trained.turned, allowed)
        self._nodes = lattice.nodes.astype(np.float32)

    def heard(
        self, windows: Sequence[Pieces], divided: bool = False, signs: Sequence[int] = (1,)
    ) -> list[Turned]:
        """For windows that hold one source each, or its `divided` share of them."""
        scored = self._scored([piece.stats for pieces in windows for piece in pieces.values()], divided)
        return [self._added(pieces, islice(scored, len(pieces)), signs) for pieces in windows]

    def _scored(self, each: Sequence[CueStats], divided: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each piece's log likelihood in the head's frame, and its error and verdicts in `Turned`'s order."""
        for start in range(0, len(each), _BATCH):
            stats = CueStats.stack(each[start : start + _BATCH])
            likelihood, found = self._model.log_likelihood(stats, divided)
            heard = stats.heard.mean(axis=1)
            # The scorer does not judge whether a talker's share of a window holds one.
            source = heard / (heard + HALF_PRESENT) if divided else np.exp(found.classes[:, 0])
            verdicts = np.column_stack([likelihood.model_error_deg, source, *found[1:-1]])
            yield from zip(likelihood.values, verdicts.clip(-1e3), strict=True)

    def _added(
        self, pieces: Pieces, scored: Iterable[tuple[np.ndarray, np.ndarray]], signs: Sequence[int]
    ) -> Turned:
        fit, prior = np.zeros((2, len(signs), len(self.grid.nodes)), np.float32)
        axes, verdicts = np.stack([axes_of(pieces, sign) for sign in signs], axis=1), []
        for (values, own), turned in zip(scored, axes, strict=True):
            places, beyond_deg = self._places(self._nodes @ turned.mT.astype(np.float32))
            fit += (own[1] + LEAST_PRESENCE) * self._own.between(values - values.max(), places)
            prior -= (own[1] + LEAST_PRESENCE) * OUTSIDE_NATS * np.tanh((beyond_deg / EDGE_DEG) ** 2)
            verdicts.append(own)
        source, heard = (
            np.array(verdicts)[:, 1],
            [piece.stats.heard.sum() + 1e-9 for piece in pieces.values()],
        )
        count, say = np.sum(source + LEAST_PRESENCE), (source + LEAST_PRESENCE) * heard
        values = fit / min(count, 1 + CORRELATION * (count - 1)) + prior / count
        error_deg, _, *means = np.average(verdicts, axis=0, weights=say)
        speed_deg = np.average([piece.mean_motion()[1] for piece in pieces.values()], axis=0, weights=say)
        slip_deg = LAG_S * float(np.linalg.norm(speed_deg))
        presence = np.average(source, weights=heard)
        return Turned(values.astype(np.float32), np.hypot(error_deg, slip_deg), slip_deg, presence, *means)

    def likelihood(self, windows: Sequence[Turned]) -> GridLikelihood:
        values = np.array([each.values[0] for each in windows])
        return GridLikelihood(
            values, np.full_like(values, np.inf), np.array([each.error_deg for each in windows])
        )

    def turning(self, pieces: Pieces) -> tuple[Turning, np.ndarray]:
        """For a search among the model's nodes in the pose that heard most; and which cells are allowed."""
        pieces = dict(sorted(pieces.items()))
        axes, own = axes_of(pieces), self._own
        in_room = own.nodes @ axes[np.argmax([piece.stats.weight.sum() for piece in pieces.values()])]
        row, column = np.rint(self._places((in_room @ axes.mT).astype(np.float32))[0]).astype(int)
        beyond_deg = (self._allowed or Region()).beyond_deg(in_room[own.centres])
        turning = Turning(np.array(list(pieces)), row * len(own.azimuth.nodes_deg) + column)
        return turning, beyond_deg <= beyond_deg.min() + own.step_deg

    def reversal_nats(self, pieces: Pieces) -> float | None:
        """How much likelier the source is if yaw grows the other way; None unless there is just one."""
        (heard,) = self.heard([pieces], signs=(1, -1))
        straight, reversed_ = np.logaddexp.reduce(heard.values[:, self.grid.lattice.centres], axis=1)
        is_one = heard.source > 0.5 and heard.several < 0 and heard.values.max() > -ONE_SOURCE_NATS
        return float(reversed_ - straight) if is_one else None

    def _places(self, doa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns (2, ...) among the model's nodes, and degrees beyond its azimuths.

        Where the model does not reach, a direction on the same cone of confusion stands in.
        """
        trained, (azimuth, elevation) = self._trained, angles(doa)
        if trained.is_arc:
            lateral = np.degrees(np.arcsin(np.clip(doa[..., 1] / cos(radians(trained.elevation_low)), -1, 1)))
            azimuth = np.where(doa[..., 0] < 0, 180 - lateral, lateral)
        beyond_deg = np.maximum(trained.azimuth_beyond(azimuth), 0)
        azimuth = np.where(searched(trained).azimuth_beyond(azimuth) > 0, 180 - azimuth, azimuth)
        return self._own.places(azimuth, elevation), beyond_deg
