"""Playing a scene: sources that may move, round a head that may turn, in a room and in diffuse noise.

Sound moves in float32 blocks, and memory grows neither with a scene's length nor with its sources.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from binloc.core.simulation.responses import convolve
from binloc.core.simulation.room import DISTANCE_M, Listener, Room
from binloc.core.space.directions import arc_deg

BLOCK_SAMPLES = 1 << 16
# A scene up to this long (8 MB) is kept between the two passes over it.
_KEPT_SAMPLES = 1 << 20
# -26 dB re full scale leaves room for the 15 dB that an ear can add on its own side.
NOISE_RMS = 0.05
# -1 dB re full scale, so that resampling the output does not clip it either.
PEAK = 0.89
# Noise is cut off at this many times its RMS, once in 500 million samples, so that its peak is known ahead.
_CREST = 6.0
# In motion, one response fades into the next over this time. Each costs a set of image sources.
_FADE_S = 0.02
# A moving source's truth changes no more often than this, so that each span is long enough to locate in.
TRUTH_STEP_S = 0.1


class Dry(Protocol):
    """A mono float32 sound that can be read in any order, as an array can."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class WhiteNoise:
    """Gaussian noise of NOISE_RMS, as a `Dry`: from one direction, it is a fan or a test signal."""

    samples: int
    seed: np.random.SeedSequence

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, span: slice, /) -> np.ndarray:
        start, stop, _ = span.indices(self.samples)
        first = start - start % BLOCK_SAMPLES
        parts = [np.empty(0, np.float32)]
        for at in range(first, stop, BLOCK_SAMPLES):
            # Each block has a stream of its own, so that it does not wait for those before it.
            rng = np.random.Generator(np.random.PCG64(self.seed).jumped(at // BLOCK_SAMPLES))
            parts.append(rng.standard_normal(min(BLOCK_SAMPLES, stop - at), np.float32))
        return np.concatenate(parts)[start - first :] * np.float32(NOISE_RMS)


@dataclass(frozen=True)
class Source:
    """A sound and its place.

    toward: a unit vector (3,) in the room's frame, or a function of the seconds since the source's start.
    start_s: when its direct sound begins at the head.
    distance_m: the direct sound falls as 1/r, and has the dry sound's level at DISTANCE_M.
    """

    dry: Dry
    doa: np.ndarray | Callable[[float], np.ndarray]
    start_s: float = 0.0
    distance_m: float = DISTANCE_M
    gain_db: float = 0.0

    def toward_at(self, since_start_s: float) -> np.ndarray:
        return self.doa(since_start_s) if callable(self.doa) else self.doa


class Span(NamedTuple):
    """A time in which a source is played from one direction (3,), in the room's frame."""

    start_s: float
    end_s: float
    doa: np.ndarray


@dataclass(frozen=True)
class Scene:
    """Sources round a head.

    room: None for a free field.
    pose_deg: the head's yaw, pitch and roll as a function of seconds; None if it stays at zero.
    most_samples: where the last tail is cut; None to let it ring out.
    """

    listener: Listener
    sources: Sequence[Source]
    room: Room | None = None
    pose_deg: Callable[[float], ArrayLike] | None = None
    most_samples: int | None = None

    def span(self, source: Source) -> tuple[int, int]:
        """The samples at which a source starts and ends."""
        start = round(source.start_s * self.listener.rate_hz)
        return start, start + len(source.dry)

    def moves(self, source: Source) -> bool:
        """Whether a source's direction changes, as seen from the head."""
        return callable(source.doa) or self.pose_deg is not None

    def pose_at(self, time_s: float) -> ArrayLike | None:
        return None if self.pose_deg is None else self.pose_deg(time_s)


def play(
    scene: Scene, snr_db: float, seed: np.random.SeedSequence, block_samples: int = BLOCK_SAMPLES
) -> Iterator[np.ndarray]:
    """Blocks (samples, 2) of a scene, to the end of its last tail, that never pass PEAK.

    `snr_db` sets diffuse noise, which `seed` draws, against the scene's power while any source plays. That
    and the headroom depend on the whole scene, so it is played once to measure it, and again unless it was
    short enough to keep. `block_samples` changes only the memory used.
    """
    samples, energy, peak = 0, 0.0, 0.0
    kept = []
    for block in _mixed(scene, block_samples):
        samples += block.shape[1]
        energy += float(np.sum(np.square(block, dtype=float)))
        peak = max(peak, float(np.abs(block).max(initial=0)))
        if samples <= _KEPT_SAMPLES:
            kept.append(block)
    noise_rms = np.sqrt(energy / (2 * _playing_samples(scene))) * 10 ** (-snr_db / 20)
    gain = PEAK / max(PEAK, peak + _CREST * noise_rms)

    rng, filters = np.random.default_rng(seed), scene.listener.diffuse_filters
    taps = filters.shape[-1]
    # The filter is always given what came before, so that the noise is steady from the first sample.
    white = rng.standard_normal((taps, 2), np.float32)
    for block in kept if samples <= _KEPT_SAMPLES else _mixed(scene, block_samples):
        white = np.concatenate([white[-taps:], rng.standard_normal((block.shape[1], 2), np.float32)])
        hiss = np.clip(convolve(white.T, filters)[:, taps : len(white)], -_CREST, _CREST)
        yield (block * np.float32(gain) + hiss * np.float32(gain * noise_rms)).T


def truth(scene: Scene, source: Source) -> list[Span]:
    """The measured directions that a source is played from, or its own if the head turns among those."""

    def direction(step: Span) -> list[float]:
        return (step.doa if scene.pose_deg else scene.listener.played(step.doa)).tolist()

    runs = ((doa, list(run)) for doa, run in groupby(_steps(scene, source), direction))
    return [Span(run[0].start_s, run[-1].end_s, np.array(doa)) for doa, run in runs]


def miss_deg(scene: Scene, source: Source) -> float:
    """The farthest that a source gets from the directions in which the head was measured."""
    return max(
        float(arc_deg(doa, scene.listener.played(doa, scene.pose_at((start_s + end_s) / 2))))
        for start_s, end_s, doa in _steps(scene, source)
    )


def _steps(scene: Scene, source: Source) -> Iterator[Span]:
    """A source's time in steps, each with the direction at its middle."""
    start_s, end_s = (at / scene.listener.rate_hz for at in scene.span(source))
    # Steps are on the scene's clock, so that two moving sources do not cut each other's into slivers.
    steps = range(math.ceil(start_s / TRUTH_STEP_S) + 1, math.floor(end_s / TRUTH_STEP_S))
    edges_s = [start_s, *(step * TRUTH_STEP_S for step in steps if scene.moves(source)), end_s]
    return (Span(a, b, source.toward_at((a + b) / 2 - start_s)) for a, b in pairwise(edges_s))


def loudest_start(dry: Dry, samples: int) -> int:
    """Where the stretch of this length with the most sound starts, to a hundredth of its length."""
    hop = max(1, samples // 100)
    whole, step = len(dry) // hop * hop, -(-BLOCK_SAMPLES // hop) * hop
    # Summing amplitudes rather than powers prefers steady talk to one knock.
    levels = [dry[at : min(at + step, whole)].reshape(-1, hop).std(axis=1) for at in range(0, whole, step)]
    total = np.cumsum(np.concatenate([np.zeros(1), *levels]))
    hops = -(-samples // hop)
    return int(np.argmax(total[hops:] - total[:-hops])) * hop if len(total) > hops else 0


def _playing_samples(scene: Scene) -> int:
    total = reached = 0
    for start, end in sorted(map(scene.span, scene.sources)):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total


def _mixed(scene: Scene, block_samples: int) -> Iterator[np.ndarray]:
    """Blocks (2, samples) of all sources, by overlap-add."""
    starts, ends = np.array([scene.span(source) for source in scene.sources]).T
    if scene.room is not None:
        # Every block pays for the whole tail, so it should be no shorter.
        block_samples = max(block_samples, round(scene.room.rt60_s * scene.listener.rate_hz))
    ringing = np.zeros((2, 0), np.float32)
    for first in range(0, ends.max(), block_samples):
        stop = min(first + block_samples, ends.max())
        mix = _added(np.zeros((2, stop - first), np.float32), 0, ringing)
        for n in np.flatnonzero((starts < stop) & (ends > first)).tolist():
            for at, wet in _heard(scene, scene.sources[n], max(first, starts[n]), min(stop, ends[n])):
                mix = _added(mix, at - first, wet)
        yield mix[:, : stop - first]
        ringing = mix[:, stop - first :]
    yield ringing if scene.most_samples is None else ringing[:, : max(1, scene.most_samples - ends.max())]


def _added(mix: np.ndarray, at: int, wet: np.ndarray) -> np.ndarray:
    end = at + wet.shape[1]
    if end > mix.shape[1]:
        mix = np.concatenate([mix, np.zeros((2, end - mix.shape[1]), np.float32)], axis=1)
    mix[:, at:end] += wet
    return mix


def _heard(scene: Scene, source: Source, first: int, stop: int) -> Iterator[tuple[int, np.ndarray]]:
    """Parts (2, samples), each with its start, that add up to what a source plays in this stretch."""
    listener, room, distance_m = scene.listener, scene.room, source.distance_m
    start, _ = scene.span(source)
    gain = np.float32(10 ** (source.gain_db / 20) * DISTANCE_M / distance_m)
    dry = source.dry[first - start : stop - start] * gain
    if not scene.moves(source):
        yield first, convolve(dry, listener.brir(room, source.toward_at(0), distance_m))
        return
    if room is not None:
        # A diffuse field sounds the same from anywhere, so only the early part follows the motion.
        yield first, convolve(dry, listener.tail(room, source.toward_at(0), distance_m))
    # Hann windows that add up to one cut the sound into grains, and each takes the response at its middle.
    hop = round(_FADE_S * listener.rate_hz)
    window = np.hanning(2 * hop + 1).astype(np.float32)
    for middle in range(first // hop * hop, stop + hop, hop):
        low, high = max(first, middle - hop), min(stop, middle + hop)
        grain = dry[low - first : high - first] * window[low - middle + hop : high - middle + hop]
        since_start_s = min(max(middle - start, 0), len(source.dry)) / listener.rate_hz
        doa, pose_deg = source.toward_at(since_start_s), scene.pose_at(middle / listener.rate_hz)
        yield low, convolve(grain, listener.early(room, doa, distance_m, pose_deg))
