"""Counting the sources. Windows' posteriors nominate too many seats, and those stay that are needed."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from binloc.core.answers.posterior import LATERAL_SHARPNESS, Posteriors
from binloc.core.diarization import presence
from binloc.core.diarization.evidence import Excerpt, Steps
from binloc.core.diarization.seats import Head, Seat
from binloc.core.features.stats import CueStats
from binloc.core.localize.talkers import APART_ACROSS_DEG, APART_ROUND_DEG
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.likelihood import posteriors
from binloc.core.space.directions import arc_deg, lateral_deg, to_local, to_room

# A nominee covers the directions within about this much round its cone, and must cover this many windows
# that no other does. Less of either follows a moving talker closer, and takes longer.
NOMINEE_DEG = 15.0
LEAST_WINDOWS = 0.9
MOST_NOMINEES = 32
# A seat is needed if its windows would lose this many nats without it, plus this share of all that they
# have. Less finds briefer talkers and closer mirror images, and more often takes one talker for two.
LEAST_NATS = 30.0
LEAST_LOSS_SHARE = 0.15
# A seat is a talker's if this share of its steps is voiced. Noise has about 0.01, and most voices 0.3 to 0.8.
LEAST_VOICED_SHARE = 0.04
# Sources are taken to sound at once if this share of the windows holds several. In meetings 0.1 does.
CROWDED_SHARE = 0.3
# Windows are located together while the seat's direction from the head stays in a cube this wide.
_TOGETHER_RAD = 0.07
_ROUNDS = 3
# Vague windows have large posteriors, so few are located at once.
_BATCH = 16
_DRAW_STRIDE = 8


class Place(NamedTuple):
    """A seat, and what the sample says of it."""

    seat: Seat
    nats: float
    is_speech: bool
    posterior: Posteriors  # in the room's frame
    path: np.ndarray  # (3, 3) its direction in all of its time, and in the earlier and the later half


class Census:
    """Shares a sample's windows among seats. Each half is judged by the cues learnt from the other."""

    def __init__(self, likelihood: AlignedLikelihood, head: Head, excerpts: Sequence[Excerpt]) -> None:
        self._likelihood, self._head = likelihood, head
        self._excerpts = [*excerpts[0::2], *excerpts[1::2]]
        self._axes = head.pose.axes([each.time_s for each in self._excerpts])
        self._steps = Steps.joined([each.steps for each in self._excerpts])
        self._window = np.repeat(np.arange(len(excerpts)), [len(each.steps.bins) for each in self._excerpts])
        self._first = self._window < len(excerpts[0::2])
        self._several: list[float] = []
        self._halves = self._steps.select(self._first), self._steps.select(~self._first)

    def count(self, least: int) -> list[Place]:
        """The seats that are needed, and more up to `least` if there are nominees."""
        doa = self._nominees()
        nats = self._fitted(doa)
        while len(doa) > least:
            worth = self._worth(nats)
            if worth.min() > 1:
                break
            before, kept = self._owned(nats), np.arange(len(doa)) != worth.argmin()
            doa, nats = doa[kept], nats[kept]
            for n, (own, was) in enumerate(zip(self._owned(nats), before[kept], strict=True)):
                if (own != was).any():
                    nats[n] = self._held_out(doa[n], own)
        return [
            self._place(*each) for each in zip(doa, self._owned(nats), nats, strict=True) if each[1].any()
        ]

    @property
    def is_crowded(self) -> bool:
        """Whether `count` found several sources in many windows, so that one may never have been alone."""
        return sum(odds > 0 for odds in self._several) > CROWDED_SHARE * len(self._several)

    def given(self, doa: np.ndarray) -> list[tuple[Seat, bool]]:
        """Seats in known directions (seats, 3), and whether each is a talker's."""
        owned = self._owned(self._fitted(doa))
        return [
            (self._head.learnt(each, self._steps, own), self._is_speech(own))
            for each, own in zip(doa, owned, strict=True)
        ]

    def _sightings(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """The head's axes, the direction from it and some draws, of each window that holds a source."""
        for start in range(0, len(self._excerpts), _BATCH):
            batch = slice(start, start + _BATCH)
            stats = CueStats.stack([each.stats for each in self._excerpts[batch]])
            values, detection = self._likelihood.log_likelihood(stats)
            self._several += detection.several[detection.source].tolist()
            if detection.source.any():
                found = self._likelihood.grid.posteriors(values.select(detection.source))
                draws = found.draws[:, _DRAW_STRIDE // 2 :: _DRAW_STRIDE]
                yield from zip(self._axes[batch][detection.source], found.doa, draws, strict=True)

    def _nominees(self) -> np.ndarray:
        """Directions (seats, 3) that between them cover the windows' posteriors, chosen greedily."""
        sightings = list(self._sightings())
        doa = np.array([to_room(own, axes) for axes, own, _ in sightings]).reshape(-1, 3)
        scale = np.array([1, LATERAL_SHARPNESS, 1]) / np.radians(NOMINEE_DEG)
        cover = np.empty((len(doa), len(doa)))
        for row, (axes, _, draws) in zip(cover, sightings, strict=True):
            a, b = doa @ axes.T * scale, draws * scale
            row[:] = np.exp(a @ b.T - (a * a).sum(axis=1)[:, None] / 2 - (b * b).sum(axis=1) / 2).mean(axis=1)
        cover /= cover.max(axis=1, keepdims=True, initial=1e-9)
        chosen: list[int] = []
        while len(chosen) < MOST_NOMINEES and (gains := cover.sum(axis=0)).max(initial=0) > LEAST_WINDOWS:
            chosen.append(int(gains.argmax()))
            cover = np.maximum(cover - cover[:, chosen[-1], None], 0)
        return doa[chosen]

    def _fitted(self, doa: np.ndarray) -> np.ndarray:
        """The evidence (seats, T) for each seat, by hard EM from the head model's cues."""
        nats = np.zeros((len(doa), len(self._window)), np.float32)
        for _ in range(1 + _ROUNDS):
            for n, own in enumerate(self._owned(nats)):
                nats[n] = self._held_out(doa[n], own)
        return nats

    def _held_out(self, doa: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The log odds (T,) that a seat sounds, where they are positive."""
        head, (first, second) = self._head, self._halves
        seats = head.learnt(doa, second, own[~self._first]), head.learnt(doa, first, own[self._first])
        nats = [
            presence.alone_nats(presence.densities(head, [seat], half), half)[0]
            for seat, half in zip(seats, self._halves, strict=True)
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
            total, others = (
                nats[n, won].sum(),
                np.delete(nats[:, won], n, axis=0).max(axis=0, initial=0).sum(),
            )
            worth[n] = (total - others) / (LEAST_NATS + LEAST_LOSS_SHARE * total)
        return worth

    def _is_speech(self, own: np.ndarray) -> bool:
        return bool(self._steps.voiced[own].sum() > LEAST_VOICED_SHARE * own.sum())

    def _place(self, doa: np.ndarray, own: np.ndarray, nats: np.ndarray) -> Place:
        seat = self._head.learnt(doa, self._steps, own)
        later_s = self._steps.time_s - np.median(self._steps.time_s[own])
        whole, *halves = (self._posterior(doa, own & part) for part in (True, later_s <= 0, later_s >= 0))
        path = np.concatenate([each.doa for each in (whole, *halves)])
        return Place(seat, float(nats[own].sum()), self._is_speech(own), whole, path)

    def _posterior(self, doa: np.ndarray, own: np.ndarray) -> Posteriors:
        """The posteriors of a seat's windows at each pose, turned into the room's frame and pooled."""
        bins = self._by_window(self._steps.bins * own)
        # Windows that it shares with another count for little.
        shares = (bins / np.maximum(self._by_window(self._steps.bins), 1)) ** 3
        windows = np.flatnonzero(bins)
        cubes = np.rint(to_local(doa, self._axes[windows]) / _TOGETHER_RAD)
        group = np.unique(cubes, axis=0, return_inverse=True)[1].ravel()
        groups = [windows[group == n] for n in range(group.max() + 1)]
        stats = [reduce(add, (self._excerpts[n].stats * shares[n] for n in each)) for each in groups]
        found = posteriors(self._likelihood, CueStats.stack(stats))
        draws = to_room(found.draws, np.array([self._axes[each].mean(axis=0) for each in groups])[:, None])
        weights = np.array([bins[each].sum() for each in groups]) / bins.sum()
        return Posteriors(
            draws.reshape(-1, 3),
            np.repeat(weights, draws.shape[1]),
            np.array([draws.size // 3]),
            weights[None] @ found.model_error_deg,
            weights[None] @ found.excluded_deg,
        )


def across(a: np.ndarray, b: np.ndarray) -> float:
    """The least gap from left to right between directions (A, 3) and (B, 3): under 1 for one source."""
    return float(np.abs(lateral_deg(a)[:, None] - lateral_deg(b)).min() / APART_ACROSS_DEG)


def _apart(a: Place, b: Place) -> float:
    return max(across(a.path, b.path), float(arc_deg(a.path[0], b.path[0])) / APART_ROUND_DEG)


def chains(places: Sequence[Place], least: int, most: int) -> list[list[Place]]:
    """Places as sources, each with its strongest first. A talker who sways or walks has a chain of them."""
    found = [[place] for place in sorted(places, key=lambda place: -place.nats)]

    def distance(pair: tuple[int, int]) -> float:
        return min(_apart(a, b) for a in found[pair[0]] for b in found[pair[1]])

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
