"""Several talkers at once. Each bin belongs to one of them or to the background, with shares by frame."""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.onsets import Weights
from binloc.core.features.stats import CueStats
from binloc.core.models.views import Views
from binloc.core.space.directions import arc_deg, lateral_deg

# Bins of less weight are mostly noise or echo. A long window keeps only the heaviest of the rest.
LEAST_WEIGHT, MOST_BINS = 0.7, 30_000
# Room to grow between one selection and the next.
_SPARE_BINS = 10_000
# A talker's bins gather round its cue with this concentration, which light bins do not reach.
CONCENTRATION, HALF_CONCENTRATED_WEIGHT = 0.93, 0.25
# Each frame's shares are drawn toward the window's as if by this many bins.
FRAME_PRIOR_BINS = 6.0
# Two talkers' cues agree less than this on average; closer ones are one talker heard twice.
MOST_ALIKE = 0.88
# In one step a talker moves only to directions whose cues agree this well with its own.
NEARBY = 0.72
# Effort: the least explained bins that rank the directions, how many of those are tried, and EM's rounds.
PROBED_BINS, CANDIDATES, TRIAL_ROUNDS, RELOCATIONS, SHARE_ROUNDS = 1000, 3, 2, 2, 2
# An echo or a model's error takes the same share of every frame, while talkers take turns. So a further
# talker must gain this many nats by its timing alone, plus this for each bin; or be plain even without.
LEAST_GAIN, LEAST_TIMING_PER_BIN, PLAIN_GAIN_PER_BIN = 28.0, 0.008, 0.15
# Lossy coding and clipping scatter a few bins every which way. A talker with under this share of the bins
# must explain each of its own by this many nats, as one who speaks briefly but alone does.
LEAST_SHARE, BRIEF_GAIN_PER_BIN = 0.055, 1.3
# Directions nearer than this from left to right, and than this round a cone, are one talker moving.
APART_ACROSS_DEG, APART_ROUND_DEG = 11.0, 30.0
# A new talker starts with this share of every frame.
FIRST_SHARE = 0.2


class Bins(NamedTuple):
    """The bins of a window that hold direct sound, in order of time."""

    frame: np.ndarray  # (N,)
    bin: np.ndarray  # (N,)
    spectra: np.ndarray  # (4, N) over their whitened power
    weight: np.ndarray  # (N,)
    power: np.ndarray  # (N,) of both ears
    cell: np.ndarray  # (N,) of the head's pose

    @classmethod
    def of(
        cls, spectra: np.ndarray, weights: Weights, first_frame: int, cells: np.ndarray | None = None
    ) -> Bins:
        """`cells` are the frames', if the head's pose is known."""
        weight, power = weights.weight.ravel(), weights.power
        kept = np.flatnonzero(weight > LEAST_WEIGHT)
        frame, index = np.divmod(kept, spectra.shape[2])
        chosen = spectra.reshape(4, -1).take(kept, axis=1)
        cell = 0 * frame if cells is None else cells[frame]
        return cls(
            frame + first_frame, index, chosen / power.take(kept), weight[kept], chosen[0] + chosen[1], cell
        )

    def select(self, which: np.ndarray) -> Bins:
        return Bins(*(field.take(which, axis=-1) for field in self))

    def joined(self, later: Bins) -> Bins:
        both = Bins(*(np.concatenate(pair, axis=-1) for pair in zip(self, later, strict=True)))
        if len(both.weight) <= MOST_BINS + _SPARE_BINS:
            return both
        return both.select(np.sort(np.argpartition(-both.weight, MOST_BINS)[:MOST_BINS]))


class Turning(NamedTuple):
    """How a head turned within a window. Talkers are sought in the frame of one of its poses."""

    cells: np.ndarray  # (poses,) rising
    nodes: np.ndarray  # (poses, nodes) the node that each of that frame's is in each pose


class _Mixture(NamedTuple):
    """Talkers at some nodes. The rows of the arrays are the background, then each talker."""

    nodes: list[int]
    densities: np.ndarray  # (rows, N) of each bin's cue, over a uniform one
    shares: np.ndarray  # (rows, frames)
    members: np.ndarray  # (rows, N)
    likelihoods: np.ndarray  # (N,)
    fit: float  # their log, summed


class Talkers:
    """Finds one window's talkers, adding the one that raises the likelihood most each time."""

    def __init__(
        self, views: Views, allowed: np.ndarray, bins: Bins, stats: CueStats, turning: Turning | None = None
    ) -> None:
        """`allowed` is whether a talker may be in each cell of the lattice."""
        fine = views.view(float(views.background_share(stats.total, stats.frames))).fine
        self._allowed, self._table = allowed, fine.table
        self._columns = self._table.cues.shape[2]
        column = self._table.column_of(bins.bin - fine.bins.start)
        kept = np.flatnonzero((column >= 0) & (column < self._columns))
        self._bins, self._column = bins.select(kept), column[kept]
        turning = turning or Turning(np.zeros(1, int), np.arange(len(self._table.cues))[None])
        self._pose, self._turned = np.searchsorted(turning.cells, self._bins.cell), turning.nodes
        # Each cell's place (poses, cells) among the nodes of all poses.
        self._cells = (turning.nodes + np.arange(len(turning.nodes))[:, None] * len(self._table.cues))[
            :, self._table.lattice.centres
        ]
        # Each bin's place among the columns of all poses.
        self._place = self._pose * self._columns + self._column
        concentration = CONCENTRATION * self._bins.weight / (self._bins.weight + HALF_CONCENTRATED_WEIGHT)
        self._pulls = (
            cues.whitened(fine.whitener.take(self._bins.bin, axis=2), self._bins.spectra) * concentration
        )
        self._peak = 1 - concentration**2
        # What is no talker's is diffuse, or as often is what the whitening leaves of a known background.
        self._rest = np.ones((1, len(kept)), np.float32)
        if views.background is not None:
            fan = cues.whitened(fine.whitener, views.background).take(self._bins.bin, axis=1)
            miss = 1 - cues.agreement(self._pulls, fan)
            self._rest = (self._rest + (1 - (concentration * cues.length(fan)) ** 2) / miss**2) / 2
        self._starts = np.flatnonzero(np.diff(self._bins.frame, prepend=-1))
        self._sizes = np.diff(self._starts, append=len(kept))
        # Each frequency has about the same say, however many bins it holds.
        self._say = (np.bincount(self._column, minlength=self._columns) + 1).astype(np.float32) ** -0.5

    def find(self, least: int, most: int) -> list[np.ndarray]:
        """Each talker's share of each bin, loudest first: none if there are too few bins to divide."""
        count = len(self._column)
        if count < 2 * most:
            return []
        ones = np.ones((1, len(self._sizes)), np.float32)
        mixture = self._fitted([], self._rest, ones, 0)
        while len(mixture.nodes) < most and (candidates := self._candidates(mixture)):
            trial = max((self._added(mixture, node) for node in candidates), key=lambda each: each.fit)
            trial = self._relocated(trial)
            if len(mixture.nodes) >= least and not self._is_another(mixture, trial):
                break
            mixture = trial
        return sorted(mixture.members[1:], key=lambda own: -float(own @ self._bins.power))

    def _is_another(self, without: _Mixture, trial: _Mixture) -> bool:
        """Whether a further talker is real."""
        doa = self._table.lattice.nodes[self._turned[:, trial.nodes]]
        first, second = map(list, zip(*combinations(range(len(trial.nodes)), 2), strict=True))
        lateral = lateral_deg(doa)
        alike = np.abs(lateral[:, first] - lateral[:, second]) < APART_ACROSS_DEG
        if np.any(alike.all(axis=0) & (arc_deg(doa[0, first], doa[0, second]) < APART_ROUND_DEG)):
            return False
        # In a pose that puts two on one cone, either may take up the other's error. Better poses decide.
        crowded = alike.sum(axis=1)
        counted = (crowded == crowded.min())[self._pose]
        count, gain = len(counted), np.log(trial.likelihoods / without.likelihoods) @ counted
        own = trial.members[1:].sum(axis=1).min()
        if own < LEAST_SHARE * count and gain < BRIEF_GAIN_PER_BIN * own:
            return False
        if gain > LEAST_GAIN + PLAIN_GAIN_PER_BIN * count:
            return True
        untimed = np.log(self._untimed(trial) / self._untimed(without)) @ counted
        return bool(gain - untimed > LEAST_GAIN + LEAST_TIMING_PER_BIN * count)

    def _untimed(self, mixture: _Mixture) -> np.ndarray:
        """Each bin's likelihood if the shares were the same in all frames of a pose."""
        shares = np.array([np.bincount(self._pose, row) for row in mixture.members])[:, self._pose]
        return np.sum(shares * mixture.densities, axis=0) / shares.sum(axis=0)

    def _density(self, node: int) -> np.ndarray:
        """The angular Gaussian, whose long tails suit echoes."""
        miss = 1 - np.einsum("cn,cn->n", self._pulls, self._expected(np.array([node]), self._place)[0])
        return self._peak / (miss * miss)

    def _expected(self, nodes: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The cues (nodes, 3, N) of bins at these places."""
        by_pose = self._table.cues[self._turned[:, nodes].T]
        return by_pose.swapaxes(1, 2).reshape(len(nodes), 3, -1).take(places, axis=2)

    def _fitted(self, nodes: list[int], densities: np.ndarray, shares: np.ndarray, rounds: int) -> _Mixture:
        """EM on the frames' shares."""
        for done in range(rounds + 1):
            members = np.repeat(shares, self._sizes, axis=1) * densities
            likelihoods = members.sum(axis=0)
            members /= likelihoods
            if done < rounds:
                counts = np.add.reduceat(members, self._starts, axis=1)
                overall = counts.sum(axis=1, keepdims=True) / len(self._column)
                counts += FRAME_PRIOR_BINS * overall + np.float32(1e-3)
                shares = counts / counts.sum(axis=0)
        return _Mixture(nodes, densities, shares, members, likelihoods, float(np.log(likelihoods).sum()))

    def _added(self, mixture: _Mixture, node: int) -> _Mixture:
        shares = np.vstack([mixture.shares * (1 - FIRST_SHARE), np.full_like(mixture.shares[0], FIRST_SHARE)])
        densities = np.vstack([mixture.densities, self._density(node)])
        return self._fitted([*mixture.nodes, node], densities, shares, TRIAL_ROUNDS)

    def _relocated(self, mixture: _Mixture) -> _Mixture:
        """EM on the directions too, until they stand still."""
        moved = True
        for _ in range(RELOCATIONS):
            nodes = self._best_nodes(mixture) if moved else mixture.nodes
            moved, densities = nodes != mixture.nodes, mixture.densities.copy()
            for row, (old, new) in enumerate(zip(mixture.nodes, nodes, strict=True), 1):
                if new != old:
                    densities[row] = self._density(new)
            mixture = self._fitted(nodes, densities, mixture.shares, SHARE_ROUNDS)
        return mixture

    def _best_nodes(self, mixture: _Mixture) -> list[int]:
        """Each talker's best direction for its bins, near its present one and clear of the others."""
        scores = self._scores(mixture.members[1:])
        likeness = self._likeness(mixture.nodes)
        taken = likeness > MOST_ALIKE
        scores[(likeness < NEARBY) | (taken.sum(axis=0) > taken)] = -np.inf
        best = self._table.lattice.centres[scores.argmax(axis=1)]
        return np.where(np.isfinite(scores.max(axis=1)), best, mixture.nodes).tolist()

    def _candidates(self, mixture: _Mixture) -> list[int]:
        """Distinct directions that best explain the bins which the talkers so far explain least."""
        centres = self._table.lattice.centres
        scores = self._scores(1 / mixture.likelihoods[None])[0]
        if not mixture.nodes:
            return [int(centres[scores.argmax()])]
        scores[(self._likeness(mixture.nodes) > MOST_ALIKE).any(axis=0)] = -np.inf
        # The linear score cannot rank directions far apart, so it only nominates one for each cone.
        cells = self._table.cones[np.arange(len(self._table.cones)), scores[self._table.cones].argmax(axis=1)]
        nodes = centres[cells[np.isfinite(scores[cells])]]
        worst = np.flatnonzero(mixture.likelihoods <= np.sort(mixture.likelihoods)[:PROBED_BINS][-1])
        expected = self._expected(nodes, self._place[worst])
        miss = 1 - np.einsum("kcn,cn->kn", expected, self._pulls.take(worst, axis=1))
        odds = FIRST_SHARE * self._peak[worst] / mixture.likelihoods[worst]
        promise = np.log1p(odds / (miss * miss)).sum(axis=1)
        beside = np.concatenate([[0], promise, [0]])
        peaks = np.flatnonzero(promise >= np.maximum(beside[2:], beside[:-2]))
        return nodes[peaks[np.argsort(-promise[peaks])[:CANDIDATES]]].tolist()

    def _scores(self, weights: np.ndarray) -> np.ndarray:
        """How well each cell (rows, cells) matches the bins, under each row of weights."""
        poses = len(self._turned)
        pulls = [
            [np.bincount(self._place, row * axis, poses * self._columns) for axis in self._pulls]
            for row in weights
        ]
        weighted = np.array(pulls, np.float32).reshape(len(weights), 3, poses, -1).swapaxes(1, 2) * self._say
        by_pose = self._table.tiled.products(weighted.reshape(len(weights) * poses, -1))
        by_pose = by_pose.reshape(len(weights), -1)
        scores = by_pose.take(self._cells, axis=1).sum(axis=1)
        return np.where(self._allowed, scores, -np.inf)

    def _likeness(self, nodes: list[int]) -> np.ndarray:
        """The mean agreement (nodes, cells) between the cues of some nodes and of every cell."""
        return np.array([self._table.likeness(node) for node in nodes])

    def split(self, members: list[np.ndarray], stats: CueStats, cell: int | None = None) -> list[CueStats]:
        """Each talker's part of the window's statistics, or of those of one cell of poses."""
        own = np.arange(len(self._column)) if cell is None else np.flatnonzero(self._bins.cell == cell)
        bins, shares, size = self._bins.select(own), np.array(members)[:, own], len(stats.weight)
        loudness = shares @ bins.power + cues.TINY
        return [
            replace(
                stats,
                weighted=np.array([np.bincount(bins.bin, weight * row, size) for row in bins.spectra]),
                weight=np.bincount(bins.bin, weight, size),
                weight_squared=np.bincount(bins.bin, weight * weight, size),
                total=stats.total * share,
                floor=stats.floor * share,
            )
            for weight, share in zip(shares * bins.weight, loudness / loudness.sum(), strict=True)
        ]
