"""What is kept of a recording: the onset bins of every step, and a bounded sample of its windows."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from math import ceil, inf, log10
from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.onsets import FLOOR_THRESHOLD, STEADY_SHARE, Weights
from binloc.core.features.stats import CueStats
from binloc.core.features.voicing import Voicing
from binloc.core.features.windows import SEGMENT_S, Spans
from binloc.core.localize.observation import Observation, Observer, Segment
from binloc.core.localize.pipeline import Posed
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.views import BACKGROUND_SHARES
from binloc.core.space.directions import unit
from binloc.core.space.pose import Pose

# Bins of less onset weight are mostly noise or echo. Lower hears fainter speech, and takes longer.
LEAST_WEIGHT = 0.35
# Presence is decided this often. In so short a time one of two talkers usually has most of the bins.
STEP_S = 0.064
# A window is long enough for a direction, and short enough to hold one talker.
WINDOW_STEPS = 8
# Seats are found from at most this many windows. More learn the talkers' cues better, and take longer.
MOST_WINDOWS = 400
# The sample is spread over sectors this wide, so that one sentence in an hour is in it.
SECTOR_DEG = 5
# A sector's nth strongest window counts as its strength / n^this. More keeps fainter talkers, and more noise.
RANK_POWER = 1.5
# Up to this long, talkers may never take turns, and the whole recording is located as one window.
SHORT_S = 10.0
# A step is voiced from this periodicity, which noise reaches in about one step of fifty.
VOICED = 0.23
# Speech dips between words within this many steps, which is about a second.
DIP_STEPS = 16
# Steady noise has little power above this multiple of its floor. More misses held notes in noise.
NOISE_PEAKS = 5.0
_STILL = Pose(np.zeros(1), np.zeros((1, 3)))


def level_db(energy: float, duration: float) -> float:
    """Of a mean square, re full scale. Silence is -200."""
    return 10 * log10(max(energy / duration, 1e-20))


def observation_of(stats: CueStats) -> Observation:
    """A window of one segment, heard by a still head."""
    return Observation(stats, (), (Segment(stats, None, {}),))


class Steps(NamedTuple):
    """T steps, and the N bins in them that hold direct sound, in order of time."""

    time_s: np.ndarray  # (T,) of the middle
    power: np.ndarray  # (T,) the mean square
    voiced: np.ndarray  # (T,)
    bins: np.ndarray  # (T,) how many each has
    column: np.ndarray  # (N,) of the steering table
    cue: np.ndarray  # (3, N) whitened

    @classmethod
    def joined(cls, each: Sequence[Steps]) -> Steps:
        return cls(*(np.concatenate(field, axis=-1) for field in zip(*each, strict=True)))

    def select(self, which: np.ndarray) -> Steps:
        """The steps that a mask (T,) picks."""
        steps, bins = np.flatnonzero(which), np.flatnonzero(np.repeat(which, self.bins))
        return Steps(*(field.take(steps if n < 4 else bins, axis=-1) for n, field in enumerate(self)))

    def summed(self, values: np.ndarray) -> np.ndarray:
        """(..., N) to (..., T)."""
        sums, some = np.zeros((*values.shape[:-1], len(self.bins)), np.float32), self.bins > 0
        sums[..., some] = np.add.reduceat(values, (np.cumsum(self.bins) - self.bins)[some], axis=-1)
        return sums


class Excerpt(NamedTuple):
    """One window of the sample."""

    steps: Steps
    heard: Observation
    strength: float

    @property
    def time_s(self) -> float:
        return float(self.steps.time_s.mean())


class Dips(NamedTuple):
    """How far the quietest of DIP_STEPS steps is below their mean, in most of a recording's sound."""

    whole_db: float
    above_floor_db: float  # of the sound above the noise floor


class Reader:
    """Turns one recording's spectra into steps, and samples its windows as they go by.

    `loudest` holds the spectra of the loudest SHORT_S, which begin at `loudest_start_s`.
    """

    def __init__(self, likelihood: AlignedLikelihood, posed: Posed | None) -> None:
        views = likelihood.views
        self.likelihood, self.posed = likelihood, posed
        self.pose = posed.pose if posed and isinstance(posed.pose, Pose) else _STILL
        self._observer = posed and Observer(likelihood, views.head.settings, False, posed.pose)
        self._settings, self._weigh = views.head.settings, likelihood.weigher()
        self.fine = views.view(0.0 if views.background is None else float(BACKGROUND_SHARES[1])).fine
        self._step_frames = max(1, round(STEP_S / self._settings.hop_s))
        self.step_s = self._step_frames * self._settings.hop_s
        self._voicing = Voicing(self._settings)
        self._ring = self.fine.table.at(views.region.clamp(unit(np.arange(0, 360, SECTOR_DEG))))
        self._sectors: defaultdict[int, list[Excerpt]] = defaultdict(list)
        self._frames = self._sampled = 0
        self._noise: CueStats | None = None
        self._spans = [np.empty((0, 2, 2), np.float32)]
        self.loudest: list[np.ndarray] = []
        self.loudest_start_s = self._energy = 0.0

    def read(self, spectra: Iterable[np.ndarray]) -> Iterator[Steps]:
        """The steps of each segment."""
        window_s = WINDOW_STEPS * self.step_s
        segment_s = max(1, round(SEGMENT_S / window_s)) * window_s
        recent: deque[tuple[float, float, np.ndarray]] = deque(maxlen=ceil(SHORT_S / segment_s))
        most = 0.0
        for segment in Spans(spectra, self._settings).segments(0, np.inf, segment_s):
            weights = self._weigh(segment)
            steps = self._steps(segment, weights)
            self._sample(steps, segment, weights)
            recent.append((steps.power.sum(dtype=float), self._frames * self._settings.hop_s, segment))
            if (energy := sum(each[0] for each in recent)) >= most:
                most, self.loudest_start_s, self.loudest = energy, recent[0][1], [each[2] for each in recent]
            quiet = (weights.power < FLOOR_THRESHOLD * weights.floor) * np.float32(STEADY_SHARE)
            noise = CueStats.of(segment, weights._replace(weight=quiet))
            self._noise = noise if self._noise is None else self._noise + noise
            self._spans.append(self._least_and_mean(weights))
            self._energy += float(segment[:2, :, 2:].sum()) / 2
            self._frames += segment.shape[1]
            yield steps

    @property
    def level_db(self) -> float:
        return level_db(self._energy, max(self._frames, 1))

    @property
    def dips(self) -> Dips:
        """Medians, so that one loud passage does not decide. A span counts by its share above the floor."""
        least, mean = np.concatenate(self._spans).T + cues.TINY
        say = np.where(mean[0] > cues.TINY, mean[1] / mean[0], 0)
        if not say.any():
            return Dips(inf, inf)
        shares = np.quantile(least / mean, 0.5, axis=1, weights=say, method="inverted_cdf")
        return Dips(*(-level_db(share, 1) for share in shares.tolist()))

    def loudest_share(self, time_s: np.ndarray) -> float:
        """How many of these times are within `loudest`."""
        frames = (time_s - self.loudest_start_s) / self._settings.hop_s
        return float(np.mean((frames >= 0) & (frames <= sum(each.shape[1] for each in self.loudest))))

    @property
    def noise_cues(self) -> np.ndarray:
        """The mean cues (3, columns) of the bins at the noise floor."""
        table = self.fine.table
        return (table.merge(self.fine.whitened(self.noise.weighted)) / table.group).astype(np.float32)

    @property
    def noise(self) -> CueStats:
        """The bins at the noise floor, scaled to one segment. Over hours even diffuse noise leans one way."""
        assert self._noise is not None
        return self._noise * (SEGMENT_S / (self._frames * self._settings.hop_s))

    @property
    def excerpts(self) -> list[Excerpt]:
        """The sample so far, in order of time."""
        return sorted((each for kept in self._sectors.values() for each in kept), key=lambda e: e.time_s)

    def _least_and_mean(self, weights: Weights) -> np.ndarray:
        """Powers (spans, whole or above the floor, least or mean) of the steps in spans of DIP_STEPS."""
        power, floor = weights.power[:, 2:], NOISE_PEAKS * weights.floor[2:]
        by_frame = np.array([power.sum(axis=1), np.maximum(power - floor, 0).sum(axis=1)])
        span = DIP_STEPS * self._step_frames
        whole = by_frame[:, : len(power) // span * span]
        by_step = whole.reshape(2, -1, DIP_STEPS, self._step_frames).sum(axis=3, dtype=float)
        return np.array([by_step.min(axis=2), by_step.mean(axis=2)]).T

    def _steps(self, spectra: np.ndarray, weights: Weights) -> Steps:
        fine, settings = self.fine, self._settings
        heavy = (
            weights.weight[:, fine.bins.start :][:, : self._ring.shape[2] * fine.table.group] > LEAST_WEIGHT
        )
        frame, usable = np.divmod(np.flatnonzero(heavy), heavy.shape[1])
        index, starts = usable + fine.bins.start, np.arange(0, len(heavy), self._step_frames)
        chosen = spectra.reshape(4, -1).take(frame * settings.bins + index, axis=1)
        by_frame = np.array([spectra[:2, :, 2:].sum(axis=(0, 2)) / 2, self._voicing(weights)])
        power, voicing = np.add.reduceat(by_frame, starts, axis=1) / np.diff(starts, append=len(heavy))
        return Steps(
            (self._frames + starts) * settings.hop_s + (self.step_s + settings.frame_s - settings.hop_s) / 2,
            power,
            voicing > VOICED,
            np.bincount(frame // self._step_frames, minlength=len(starts)),
            fine.table.column_of(usable).astype(np.int16),
            cues.whitened(fine.whitener.take(index, axis=2), chosen),
        )

    def _sample(self, steps: Steps, spectra: np.ndarray, weights: Weights) -> None:
        """Once the sample is full, each new window costs the one that is weakest for its rank."""
        yaw_deg = self.pose.at(steps.time_s)[:, 0]
        for start in range(0, len(steps.bins), WINDOW_STEPS):
            window = steps.select(np.arange(len(steps.bins)) // WINDOW_STEPS == start // WINDOW_STEPS)
            sums = np.array([np.bincount(window.column, axis, self._ring.shape[2]) for axis in window.cue])
            agreement = self._ring.reshape(len(self._ring), -1) @ sums.astype(np.float32).ravel()
            turn = round(yaw_deg[start] / SECTOR_DEG)
            sector, strength = self._sectors[(agreement.argmax() + turn) % len(agreement)], agreement.max()
            heard = self._observed(spectra, weights, start * self._step_frames)
            if strength <= 0:
                continue
            sector.append(Excerpt(window, heard, float(strength)))
            sector.sort(key=lambda each: -each.strength)
            self._sampled += 1
            if self._sampled > MOST_WINDOWS:
                full = filter(None, self._sectors.values())
                min(full, key=lambda kept: kept[-1].strength / len(kept) ** RANK_POWER).pop()

    def _observed(self, spectra: np.ndarray, weights: Weights, first: int) -> Observation:
        """The window that starts at this frame of a segment."""
        frames = slice(first, first + WINDOW_STEPS * self._step_frames)
        if self._observer:
            return self._observer(spectra[:, frames])
        stats = CueStats.of(
            spectra[:, frames], Weights(weights.weight[frames], weights.power[frames], weights.floor)
        )
        return observation_of(stats)
