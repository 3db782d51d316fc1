"""Counting the sources. Windows' posteriors nominate too many seats, and those stay that are needed."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import combinations
from operator import add
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import LocateOptions
from binloc.core.answers.posterior import LATERAL_SHARPNESS
from binloc.core.diarization import presence
from binloc.core.diarization.evidence import Reader, Steps, observation_of
from binloc.core.diarization.seats import Head, Seat
from binloc.core.features.stats import CueStats
from binloc.core.localize import pieces
from binloc.core.localize.observation import Observation, Segment
from binloc.core.localize.sources import Scene, Source, find_sources
from binloc.core.localize.talkers import APART_ACROSS_DEG
from binloc.core.space.directions import arc_deg, lateral_deg

# A nominee covers the directions within about this much round its cone, and must cover this many windows
# that no other does. Less of either follows a moving talker closer, and takes longer.
NOMINEE_DEG = 15.0
LEAST_WINDOWS = 0.9
MOST_NOMINEES = 32
# A nominee starts from the windows that it covers best, if it has this share of their greatest cover.
LEAST_COVER = 0.5
# A seat is needed if its windows would lose this many nats without it, plus this share of all that they
# have. Less finds briefer talkers and closer mirror images, and more often takes one talker for two.
LEAST_NATS = 30.0
LEAST_LOSS_SHARE = 0.15
# The same share, after a stronger seat on its cone has learnt its sound. Mirror images lose 0.1 to 1.
TWIN_LOSS_SHARE = 0.07
# A seat is a talker's if this share of its steps is voiced. Noise has about 0.01, and most voices 0.3 to 0.8.
LEAST_VOICED_SHARE = 0.04
# Sources are taken to sound at once if this share of the windows holds several. In meetings 0.1 does.
CROWDED_SHARE = 0.3
_ROUNDS = 3
# Vague windows have large posteriors, so few are located at once.
_BATCH = 16
_DRAW_STRIDE = 8


class Place(NamedTuple):
    """A seat, and what the sample says of it."""

    seat: Seat
    nats: float
    time_s: np.ndarray  # of its own steps
    is_speech: bool
    heard: Observation
    located: Source
    path: np.ndarray  # (3, 3) its direction in all of its time, and in the earlier and the later half


class Census:
    """Shares a sample's windows among seats. Each half is judged by the cues learnt from the other."""

    def __init__(self, reader: Reader, head: Head) -> None:
        likelihood, excerpts, self._head = reader.likelihood, reader.excerpts, head
        hop_s, room = likelihood.views.head.settings.hop_s, reader.posed and reader.posed.room
        self._find = partial(find_sources, likelihood, hop_s, LocateOptions(), room=room)
        self._excerpts = [*excerpts[0::2], *excerpts[1::2]]
        self._steps = Steps.joined([each.steps for each in self._excerpts])
        self._window = np.repeat(np.arange(len(excerpts)), [len(each.steps.bins) for each in self._excerpts])
        self._first = self._window < len(excerpts[0::2])
        self._several: list[bool] = []
        self._halves = self._steps.select(self._first), self._steps.select(~self._first)
        self._strays = [head.stray_density(half) for half in self._halves]
        self._nominated, self._sighted = self._nominees()

    def count(self, least: int) -> list[Place]:
        """The seats that are needed, and more up to `least` if there are nominees."""
        doa = self._nominated
        nats = self._fitted(doa, self._sighted)
        while len(doa) > least:
            worth = self._worth(nats)
            needless = int(worth.argmin()) if worth.min() <= 1 else self._twin(doa, nats)
            if needless is None:
                break
            before, kept = self._owned(nats), np.arange(len(doa)) != needless
            doa, nats = doa[kept], nats[kept]
            self._relearn(doa, nats, before[kept])
        return [
            self._place(*each) for each in zip(doa, self._owned(nats), nats, strict=True) if each[1].any()
        ]

    @property
    def is_crowded(self) -> bool:
        """Whether many windows hold several sources, so that one may never have been alone."""
        return sum(self._several) > CROWDED_SHARE * len(self._several)

    def given(self, doa: np.ndarray) -> list[tuple[Seat, bool]]:
        """Seats in known directions (seats, 3), and whether each is a talker's."""
        owned = self._owned(self._fitted(doa, np.zeros((len(doa), len(self._window)), bool)))
        return [
            (self._head.learnt(each, self._steps, own), self._is_speech(own))
            for each, own in zip(doa, owned, strict=True)
        ]

    def steady(self, noise: CueStats) -> Scene:
        """The source of the noise floor, if it has one. Onsets show nothing of that."""
        return self._find([observation_of(noise)])[0]

    def _sightings(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """The number, the direction and some draws of each window that holds a source."""
        for start in range(0, len(self._excerpts), _BATCH):
            batch = self._excerpts[start : start + _BATCH]
            for window, scene in enumerate(self._find([each.heard for each in batch]), start):
                for found, n, *_ in scene.sources:
                    self._several.append(scene.several)
                    yield window, found.doa[n], found.draws[n, _DRAW_STRIDE // 2 :: _DRAW_STRIDE]

    def _nominees(self) -> tuple[np.ndarray, np.ndarray]:
        """Directions (seats, 3) that cover the windows' posteriors, and the steps that each covers best."""
        sightings = list(self._sightings())
        doa = np.array([own for _, own, _ in sightings]).reshape(-1, 3)
        scale = np.array([1, LATERAL_SHARPNESS, 1]) / np.radians(NOMINEE_DEG)
        cover = np.empty((len(doa), len(doa)))
        for row, (window, _, draws) in zip(cover, sightings, strict=True):
            metric = self._head.pose.axes(self._excerpts[window].time_s).T * scale
            a, b = doa @ metric, draws @ metric
            row[:] = np.exp(a @ b.T - (a * a).sum(axis=1)[:, None] / 2 - (b * b).sum(axis=1) / 2).mean(axis=1)
        cover /= cover.max(axis=1, keepdims=True, initial=1e-9)
        chosen, left = list[int](), cover
        while len(chosen) < MOST_NOMINEES and (gains := left.sum(axis=0)).max(initial=0) > LEAST_WINDOWS:
            chosen.append(int(gains.argmax()))
            left = np.maximum(left - left[:, chosen[-1], None], 0)
        covered = np.zeros((len(chosen), len(self._excerpts)))
        covered[:, [window for window, *_ in sightings]] = cover[:, chosen].T
        sighted = (covered == covered.max(axis=0, initial=0)) & (covered > LEAST_COVER)
        return doa[chosen], sighted[:, self._window]

    def _fitted(self, doa: np.ndarray, owned: np.ndarray) -> np.ndarray:
        """The evidence (seats, T) for each seat, by hard EM from a guess at the steps that they own."""
        nats = np.array(list(map(self._held_out, doa, owned, strict=True)), np.float32).reshape(owned.shape)
        for _ in range(_ROUNDS):
            owned = self._relearn(doa, nats, owned)
        return nats

    def _relearn(self, doa: np.ndarray, nats: np.ndarray, before: np.ndarray) -> np.ndarray:
        """The steps that each seat owns now. Its `nats` are renewed if it owned others `before`."""
        owned = self._owned(nats)
        for n in np.flatnonzero((owned != before).any(axis=1)):
            nats[n] = self._held_out(doa[n], owned[n])
        return owned

    def _held_out(self, doa: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The log odds (T,) that a seat sounds, where they are positive."""
        head, (first, second) = self._head, self._halves
        seats = head.learnt(doa, second, own[~self._first]), head.learnt(doa, first, own[self._first])
        nats = [
            presence.alone_nats(presence.densities(head, [seat], half, stray), half)[0]
            for seat, half, stray in zip(seats, self._halves, self._strays, strict=True)
        ]
        return np.maximum(np.concatenate(nats), 0)

    def _by_window(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.flatnonzero(np.diff(self._window, prepend=-1)), axis=-1)

    def _won(self, nats: np.ndarray) -> np.ndarray:
        """Which steps (seats, T) are in the windows that each seat explains best."""
        windows = self._by_window(nats)
        return (windows == windows.max(axis=0, initial=0))[:, self._window]

    def _owned(self, nats: np.ndarray) -> np.ndarray:
        """Those of them that it explains best too."""
        return self._won(nats) & (nats == nats.max(axis=0, initial=0)) & (nats > 0)

    def _worth(self, nats: np.ndarray) -> np.ndarray:
        """What each seat's windows would lose without it, over the least that keeps it."""
        worth = np.empty(len(nats))
        for n, won in enumerate(self._won(nats)):
            total, others = nats[n, won].sum(), np.delete(nats[:, won], n, axis=0).max(axis=0, initial=0)
            worth[n] = (total - others.sum()) / (LEAST_NATS + LEAST_LOSS_SHARE * total)
        return worth

    def _twin(self, doa: np.ndarray, nats: np.ndarray) -> int | None:
        """A seat whose sound a stronger one on its cone explains as well, once it has learnt that too."""
        owned = self._owned(nats)
        total = (nats * owned).sum(axis=1)
        for weaker, stronger in combinations(np.argsort(total).tolist(), 2):
            if across(doa[[weaker]], doa[[stronger]]) < 1:
                both = owned[weaker] | owned[stronger]
                loss = total[weaker] + total[stronger] - self._held_out(doa[stronger], both)[both].sum()
                if loss < TWIN_LOSS_SHARE * total[weaker]:
                    return int(weaker)
        return None

    def _is_speech(self, own: np.ndarray) -> bool:
        return bool(self._steps.voiced[own].sum() > LEAST_VOICED_SHARE * own.sum())

    def _place(self, doa: np.ndarray, own: np.ndarray, nats: np.ndarray) -> Place:
        seat = self._head.learnt(doa, self._steps, own)
        later_s = self._steps.time_s - np.median(self._steps.time_s[own])
        parts = [self._pooled(own & part) for part in (True, later_s <= 0, later_s >= 0)]
        located = [scene.sources[0] for scene in self._find(parts)]
        path = np.array([each.posteriors.doa[each.row] for each in located])
        return Place(
            seat,
            float(nats[own].sum()),
            self._steps.time_s[own],
            self._is_speech(own),
            parts[0],
            located[0],
            path,
        )

    def _pooled(self, own: np.ndarray) -> Observation:
        """The windows with these steps, as one that surely holds a source."""
        bins = self._by_window(self._steps.bins * own)
        # Windows that are shared with another seat count for little.
        shares = (bins / np.maximum(self._by_window(self._steps.bins), 1)) ** 3
        heard = [(self._excerpts[n].heard.waiting[0], shares[n]) for n in np.flatnonzero(bins)]
        by_pose = pieces.Pieces()
        for segment, share in heard:
            by_pose = pieces.joined(by_pose, segment.pieces, (1, share))
        stats = reduce(add, (segment.stats * share for segment, share in heard))
        return Observation(heard[0][0].stats, (), (Segment(stats, None, by_pose, presence=1.0),))


def across(a: np.ndarray, b: np.ndarray) -> float:
    """The least gap from left to right between directions (A, 3) and (B, 3): under 1 for one source."""
    return float(np.abs(lateral_deg(a)[:, None] - lateral_deg(b)).min() / APART_ACROSS_DEG)


def _apart(a: Place, b: Place, round_deg: float) -> float:
    return max(across(a.path, b.path), float(arc_deg(a.path[0], b.path[0])) / round_deg)


def chains(places: Sequence[Place], least: int, most: int, round_deg: float) -> list[list[Place]]:
    """Places as sources, each with its strongest first. A talker who sways or walks has a chain of them.

    Places on one cone are one source if they are within `round_deg`.
    """
    found = [[place] for place in sorted(places, key=lambda place: -place.nats)]

    def distance(pair: tuple[int, int]) -> float:
        return min(_apart(a, b, round_deg) for a in found[pair[0]] for b in found[pair[1]])

    while len(found) > least:
        kinds = [source[0].is_speech for source in found]
        pairs = [(a, b) for b in range(len(found)) for a in range(b) if kinds[a] == kinds[b]]
        nats = [sum(place.nats for place in source) for source in found]
        if not pairs or (min(map(distance, pairs)) >= 1 and sum(kinds) <= most):
            break
        a, b = min(pairs, key=distance)
        if distance((a, b)) >= 1:
            # Ward's criterion joins near and weak talkers first.
            talkers = (pair for pair in pairs if kinds[pair[0]])
            a, b = min(talkers, key=lambda pair: distance(pair) ** 2 / sum(1 / nats[n] for n in pair))
        found[a] += found.pop(b)
    return found
