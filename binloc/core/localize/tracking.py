"""Following sources from window to window: a Kalman filter for each, updated from the windows' posteriors."""

from collections.abc import Sequence
from math import acos, cos, degrees, hypot, radians, sqrt
from typing import NamedTuple

import numpy as np

from binloc.core.answers.posterior import MODE_REACH_DEG, SIGMAS_ON_ARC, radius_deg
from binloc.core.space.directions import arc_deg, same_cone

# How fast a talker's speed wanders, per root second; how long a speed lasts unheard; and how fast a new
# talker may be moving. A livelier filter follows turns sooner and smooths less.
ACCELERATION_DEG, SPEED_LASTS_S, FIRST_SPEED_DEG = 18.0, 4.0, 20.0
# The part of a window's error that changes from one window to the next, beyond its posterior's width.
JITTER_DEG = 1.2
# A track claims the draws within this many standard deviations, widened by this much for a sudden turn.
GATE_SIGMAS, GATE_DEG = 3.0, 3.5
# However long a pause, sound from further than this is someone else.
WIDEST_GATE_DEG = 24.0
# Talkers who cross are heard as one. For up to this long both tracks keep their course, if their
# speeds differ by this much a second.
CROSSING_S, PASSING_DEG = 2.0, 8.0
# A window continues a track that claims this share of its posterior.
LEAST_CLAIM = 0.04
# A track that has lately claimed less than this has settled on the wrong one of front and back, and moves.
LEAST_SUPPORT, SUPPORT_MEMORY = 0.3, 0.7
# A window vaguer than this, on a track's own cone, is that talker heard as front for back.
FLIPPED_DEG = 20.0
# While a talker is being followed, a window this vague from left to right is an echo, not a newcomer.
NEWCOMER_SPREAD = 0.045
# In pairing tracks with sightings, claiming a whole posterior is worth being this much further off.
CLAIM_DEG = 30.0
_EYE = np.eye(3)


class Sighting(NamedTuple):
    """One source's posterior in one window."""

    draws: np.ndarray  # (draws, 3)
    doa: np.ndarray
    radius_deg: float
    error_deg: float = 0.0  # the part of the radius that is the model's
    slip_deg: float = 0.0  # how far a lagging pose log may have turned the draws
    axes: np.ndarray = _EYE  # the head's

    @property
    def is_clear(self) -> bool:
        return bool((self.draws @ self.axes[1]).var() < NEWCOMER_SPREAD**2)


class Tracked(NamedTuple):
    """A track's answer for one window. `sighting` is the index of the one that it heard, if any."""

    source: int
    doa: np.ndarray
    radius_deg: float
    sighting: int | None


class Track:
    """A direction and its velocity, as six numbers with their covariance."""

    def __init__(self, source: int, sighting: Sighting) -> None:
        self.source = source
        self.restart(sighting)

    def restart(self, sighting: Sighting, sightings: int = 1) -> None:
        near = sighting.draws[arc_deg(sighting.draws, sighting.doa) <= MODE_REACH_DEG]
        self.state = np.concatenate([sighting.doa, np.zeros(3)])
        self.covariance = np.zeros((6, 6))
        self.covariance[:3, :3] = _scatter(near - sighting.doa, sighting.slip_deg)
        self.covariance[3:, 3:] = np.radians(FIRST_SPEED_DEG) ** 2 * _EYE
        self.support, self.unheard_s, self.sightings = 1.0, 0.0, sightings
        self.radius_deg, self._last_heard = sighting.radius_deg, sighting.doa

    @property
    def doa(self) -> np.ndarray:
        return self.state[:3]

    def predict(self, motion: np.ndarray, wander: np.ndarray, step_s: float) -> None:
        self.state, self.covariance = motion @ self.state, motion @ self.covariance @ motion.T + wander
        self.unheard_s += step_s
        self._onto_sphere()

    def claim(self, sighting: Sighting) -> np.ndarray:
        """Which draws are within the gate."""
        offsets = sighting.draws - self.doa
        gate = np.linalg.inv(self.covariance[:3, :3] + _blur(GATE_DEG, sighting.slip_deg))
        expected = np.einsum("ni,ni->n", offsets @ gate, offsets) < GATE_SIGMAS**2
        expected &= sighting.draws @ self.doa > cos(radians(WIDEST_GATE_DEG))
        # A talker who paused may as well have stopped as walked on.
        return expected | (sighting.draws @ self._last_heard > cos(radians(GATE_SIGMAS * GATE_DEG)))

    def update(self, sighting: Sighting, claimed: np.ndarray, shared: bool) -> None:
        """Take in a sighting, without changing course if it is `shared` with another track."""
        share = _share(claimed)
        self.support += (1 - SUPPORT_MEMORY) * (share - self.support)
        if self.support < LEAST_SUPPORT and not self.claim(sighting._replace(draws=sighting.doa[None]))[0]:
            self.restart(sighting)
            return
        if share and not shared:
            draws = sighting.draws.compress(claimed, axis=0)
            centre = np.full(len(draws), 1 / len(draws)) @ draws
            # A posterior that spills over the gate is vaguer than the part within it.
            noise = _scatter(draws - centre, sighting.slip_deg) / share**2
            gain = self.covariance[:, :3] @ np.linalg.inv(self.covariance[:3, :3] + noise)
            self.state = self.state + gain @ (centre - self.doa)
            self.covariance = self.covariance - gain @ self.covariance[:3]
            self._onto_sphere()
        # A room biases every window alike, so hearing more of them does not narrow the radius.
        self.radius_deg = max(sighting.radius_deg, float(radius_deg(sighting.draws, self.doa)))
        self.unheard_s, self._last_heard = 0.0, self.doa.copy()
        self.sightings += 1

    def is_passing(self, other: Track) -> bool:
        """Whether both are well known, and this one was heard lately and moves another way."""
        speed = np.degrees(np.linalg.norm(self.state[3:] - other.state[3:]))
        return bool(
            min(self.sightings, other.sightings) > 2 and self.unheard_s <= CROSSING_S and speed > PASSING_DEG
        )

    def held_radius_deg(self) -> float:
        drift = np.degrees(np.sqrt(np.linalg.eigvalsh(self.covariance[:3, :3])[-1]))
        return float(min(np.hypot(self.radius_deg, SIGMAS_ON_ARC * drift), 180))

    def _onto_sphere(self) -> None:
        doa, velocity = self.state[:3], self.state[3:]
        doa /= sqrt(doa @ doa)
        velocity -= doa * (velocity @ doa)


def _scatter(offsets: np.ndarray, slip_deg: float) -> np.ndarray:
    return offsets.T @ offsets / max(len(offsets), 1) + _blur(JITTER_DEG, slip_deg)


def _blur(*errors_deg: float) -> np.ndarray:
    """The covariance of independent errors, alike in every direction."""
    return radians(hypot(*errors_deg)) ** 2 * _EYE


def _share(claimed: np.ndarray) -> float:
    return np.count_nonzero(claimed) / len(claimed)


def _is_flipped(sighting: Sighting, track: Track) -> bool:
    on_cone = same_cone(sighting.axes @ track.doa, sighting.axes @ sighting.doa)
    return bool(on_cone and sighting.radius_deg > FLIPPED_DEG)


class Tracker:
    """Keeps the tracks of one recording, and answers with at most `most` of them."""

    def __init__(self, step_s: float, hold_s: float, most: int, kind: type[Track] = Track) -> None:
        self._step_s, self._hold_s, self._most, self._kind = step_s, hold_s, most, kind
        self._tracks: list[Track] = []
        self._sources = 0
        kept = np.exp(-step_s / SPEED_LASTS_S)
        self._motion = np.kron([[1, SPEED_LASTS_S * (1 - kept)], [0, kept]], _EYE)
        wander = [[step_s**3 / 3, step_s**2 / 2], [step_s**2 / 2, step_s]]
        self._wander = np.radians(ACCELERATION_DEG) ** 2 * np.kron(wander, _EYE)

    def step(self, sightings: Sequence[Sighting]) -> list[Tracked]:
        """The next window's answers: the tracks heard, in the sightings' order, then those held."""
        for track in self._tracks:
            track.predict(self._motion, self._wander, self._step_s)
        owners = self._associate(sightings)
        following = any(track.unheard_s <= self._hold_s for track in self._tracks)
        for index, sighting in enumerate(sightings):
            if index not in owners and (not following or sighting.is_clear):
                self._sources += 1
                owners[index] = self._kind(self._sources, sighting)
                self._tracks.append(owners[index])
        self._tracks = [track for track in self._tracks if track.unheard_s <= self._hold_s + 1e-9]

        answers = [
            Tracked(t.source, t.doa.copy(), t.radius_deg, index) for index, t in sorted(owners.items())
        ]
        # A source heard only once may have been an echo, so it is the last to be held, and only alone.
        held = sorted((t for t in self._tracks if t.unheard_s), key=lambda t: (t.sightings < 2, t.unheard_s))
        for track in held:
            if len(answers) < self._most and (track.sightings > 1 or not answers):
                answers.append(Tracked(track.source, track.doa.copy(), track.held_radius_deg(), None))
        return answers

    def drift_deg(self) -> float:
        """Degrees a second by which all tracks circle the head together, as when it turns; else 0."""
        lately = [t for t in self._tracks if t.sightings > 2 and t.unheard_s <= CROSSING_S / 2]
        if len(lately) < 2:
            return 0.0
        x, y, _, dx, dy, _ = np.array([track.state for track in lately]).T
        rates = np.degrees(x * dy - y * dx)
        slowest = max(rates.min(), -rates.max())
        return float(slowest) if slowest > PASSING_DEG else 0.0

    def _associate(self, sightings: Sequence[Sighting]) -> dict[int, Track]:
        """Update each track from the sighting that it explains best, nearest pairs first."""
        pairs = []
        for index, sighting in enumerate(sightings):
            for track in self._tracks:
                claimed = track.claim(sighting)
                if (share := _share(claimed)) >= LEAST_CLAIM or _is_flipped(sighting, track):
                    distance_deg = degrees(acos(max(-1, min(track.doa @ sighting.doa, 1))))
                    pairs.append((distance_deg - CLAIM_DEG * share, index, track.source, track, claimed))
        owners: dict[int, Track] = {}
        claims = {}
        for _, index, _, track, claimed in sorted(pairs, key=lambda pair: pair[:3]):
            if index not in owners and track not in owners.values():
                owners[index], claims[index] = track, claimed
        for index, track in owners.items():
            shared = any(
                other not in owners.values() and other.is_passing(track)
                for _, each, _, other, _ in pairs
                if each == index
            )
            track.update(sightings[index], claims[index], shared)
        return owners
