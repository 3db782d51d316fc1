"""Reading labelled recordings into takes, and the labels of recordings that come from Python."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import inf
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from binloc.batch.executors import run
from binloc.batch.outcomes import Outcome
from binloc.core.features.stft import Settings
from binloc.core.features.windows import Spans
from binloc.core.space.directions import angles, unit
from binloc.core.training import takes, turning
from binloc.core.training.takes import Take
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import Channels
from binloc.io.labels import Label
from binloc.io.labels.label import conflicts, in_convention
from binloc.io.recording import first_extraction
from binloc.steps import hints
from binloc.steps.heads import checked_directions
from binloc.steps.poses import Poses, check_span
from binloc.steps.sounds import Background, Sound, checked_sound, opened, read_background

# A span's end may pass the recording's by this much, as rounding in a log does.
OVERRUN_S = 0.5
_MOST_NAMED = 20

logger = logging.getLogger(__name__)

# For each sound, in degrees: an azimuth, an azimuth and an elevation, or a list of such pairs or of `Label`.
type Directions = Sequence[ArrayLike | Sequence[Label]] | np.ndarray


class Labelled(NamedTuple):
    """A recording and its labels, in order of time. With `samples`, the path is only a name."""

    path: str
    labels: tuple[Label, ...]
    samples: Sound | None = None

    @property
    def sound(self) -> Sound:
        return self.samples or self.path


class Takes(NamedTuple):
    """Labels with their takes, None where shorter than a frame, and how the sound was read."""

    labelled: list[tuple[Label, Take | None]]
    settings: Settings
    channels: Channels | None


# Wraps a batch's outcomes, given how many recordings there are, as a progress bar does.
type Watcher = Callable[[Iterable[Outcome[Labelled, Takes]], int], Iterable[Outcome[Labelled, Takes]]]


def read_takes(
    recordings: Sequence[Labelled],
    product: str,
    *,
    settings: Settings | None = None,
    channels: Channels | None = None,
    background: Sound | None = None,
    poses: Poses | None = None,
    raw: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    watch: Watcher | None = None,
) -> Takes:
    """Read every label's take, or say why there will be no `product`.

    Settings that are not given, and the background's channels, are those of the first feature file.
    With `poses`, a label is where the source stood in the room, and gives many takes.
    """
    extracted = first_extraction(item.path for item in recordings)
    settings = settings or (extracted.settings if extracted else Settings())
    ears = channels or (extracted.channels if extracted else None)
    steady = None if background is None else read_background(background, settings, ears)
    reader = _Reader(settings, channels, steady, raw)
    outcomes = run(
        reader if poses is None else partial(reader.turning, poses),
        recordings,
        jobs=jobs,
        scheduler=scheduler,
    )

    labelled, failures, first_with = [], [], dict[Channels | None, str]()
    for outcome in watch(outcomes, len(recordings)) if watch else outcomes:
        if outcome.error is not None:
            failures.append(outcome.error)
            continue
        labelled += outcome.value.labelled
        first_with.setdefault(outcome.value.channels, outcome.item.path)
    if failures:
        ending = f"no {product} was made: mend these recordings, or " + (
            "leave them out" if poses else "drop their labels"
        )
        raise BinlocError("\n".join([*abridged(failures), ending]))
    if len(first_with) > 1:
        raise BinlocError(
            f"{' and '.join(first_with.values())} were read with different --channels. "
            "Extract them all alike, and give the same option here for any audio"
        )
    used = next(iter(first_with))
    if steady:
        steady.require(first_with[used], used)
    return Takes(labelled, settings, used)


def by_recording(labels: Iterable[Label]) -> list[Labelled]:
    return [Labelled(path, tuple(own)) for path, own in groupby(labels, lambda label: label.path)]


def only_paths(inputs: Any) -> Any:
    """Inputs that a sheet or a pattern can label, which samples cannot be."""
    if isinstance(inputs, list | tuple) and any(isinstance(x, list | tuple | np.ndarray) for x in inputs):
        raise UsageError("samples have no names to label them by; give their directions as a list, in labels")
    return inputs


def with_directions(
    inputs: Any, labels: Directions, pattern: str | None, *, clockwise: bool, several: bool
) -> list[Labelled]:
    """Sounds, each with its entry of `labels`. With `several`, directions may sound together."""
    if pattern is not None:
        raise UsageError("labels holds the directions, so leave out pattern")
    sounds = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else []
    if not sounds or isinstance(sounds[-1], Number) or not isinstance(labels, Iterable):
        raise UsageError(
            "give inputs as a list of paths or of (samples, rate_hz), and labels as a list just as long"
        )
    if len(entries := list(labels)) != len(sounds):
        raise UsageError(f"labels has {len(entries)} entries for {len(sounds)} inputs; give one for each")
    recordings = []
    for n, (sound, entry) in enumerate(zip(map(checked_sound, sounds), entries, strict=True)):
        path, samples = (f"inputs[{n}]", sound) if isinstance(sound, tuple) else (os.fspath(sound), None)
        own = sorted(_labels(entry, f"labels[{n}]", path, clockwise), key=lambda label: label.span_s[0])
        if not several and any(conflicts(own)):
            raise UsageError(f"labels[{n}]: gives two directions at once; a take has one source at a time")
        recordings.append(Labelled(path, tuple(own), samples))
    return recordings


def _labels(entry: Any, name: str, path: str, clockwise: bool) -> Iterator[Label]:
    entry = [entry] if isinstance(entry, Label) else entry
    if isinstance(entry, Sequence) and entry and all(isinstance(each, Label) for each in entry):
        directions = checked_directions([(x.azimuth_deg, x.elevation_deg) for x in entry], name)
        spans = [(x.start_s, x.end_s) for x in entry]
    else:
        # One level deeper are several directions, which need their elevations to be told from one.
        nested = np.asarray(entry, object).ndim == 2
        directions = checked_directions(entry if nested else [entry], name)
        spans = [(None, None)] * len(directions)
    for (azimuth, elevation), (start_s, end_s) in zip(directions.tolist(), spans, strict=True):
        label = Label(path, in_convention(azimuth, clockwise=clockwise), elevation, start_s, end_s)
        if (start_s is None) != (end_s is None) or not 0 <= label.span_s[0] < label.span_s[1]:
            raise UsageError(f"{name}: runs from {start_s} to {end_s}; give a start_s and a later end_s")
        yield label


def abridged(lines: list[str]) -> list[str]:
    """As many lines as a reader will look at, and a count of the rest."""
    return (
        lines if len(lines) <= _MOST_NAMED else [*lines[:_MOST_NAMED], f"and {len(lines) - _MOST_NAMED} more"]
    )


def check_spans(labels: Sequence[Label], duration_s: float) -> None:
    """Refuse labels that run past the end of their recording."""
    for label in labels:
        if label.end_s is not None and (
            label.span_s[0] >= duration_s or label.end_s > duration_s + OVERRUN_S
        ):
            which = f"line {label.line}" if label.line else "a label"
            raise BinlocError(
                f"{label.path}: lasts {duration_s:.2f} s, but {which} runs from "
                f"{label.start_s:g} to {label.end_s:g}. Give times in seconds from the start of the recording"
            )


@dataclass(frozen=True)
class _Reader:
    """The job of reading one recording."""

    settings: Settings
    channels: Channels | None
    background: Background | None
    raw: bool

    def __call__(self, item: Labelled) -> Takes:
        steady = self.background.spectra if self.background else None
        labelled = []
        with opened(item.sound, self.settings, self.channels, item.path) as recording:
            frames = Spans(recording.spectra(), self.settings)
            for label in item.labels:
                segments = frames.segments(*label.span_s, takes.SEGMENT_S)
                labelled.append((label, takes.from_segments(segments, self.settings, steady, self.raw)))
            frames.drain()
        check_spans(item.labels, recording.duration_s)
        return Takes(labelled, self.settings, recording.channels)

    def turning(self, poses: Poses, item: Labelled) -> Takes:
        label, pose = item.labels[0], poses.of(item.path)
        if label.start_s is not None:
            raise UsageError(
                "with --pose a label is the source's place for a whole take; give no start and end"
            )
        steady, source = self.background.spectra if self.background else None, unit(*label.direction)
        with opened(item.sound, self.settings, self.channels, item.path) as recording:
            segments = Spans(recording.spectra(), self.settings).segments(0, inf, takes.SEGMENT_S)
            cells = turning.pooled(segments, self.settings, pose, source, steady, self.raw)
        check_span(pose, recording.name, recording.duration_s)
        if not cells:
            raise BinlocError(f"{recording.name}: is silent, or holds only the background. Record it again")
        try:
            stats, doa, lag_s = turning.sweep(cells, self.settings)
        except turning.WrongWay as error:
            remedy = hints.for_recordings([item.path], poses.clockwise, self.channels)
            raise BinlocError(f"{recording.name}: {error}. {remedy}") from None
        except BinlocError as error:
            raise BinlocError(f"{recording.name}: {error}") from None
        logger.info(
            "%s: allowing for a log that lags the sound by %d ms", recording.name, round(1000 * lag_s)
        )
        labels = (Label(item.path, *direction) for direction in np.transpose(angles(doa)).tolist())
        labelled: list[tuple[Label, Take | None]] = [
            (each, Take(stats[n], has_pauses=False, like_response=False)) for n, each in enumerate(labels)
        ]
        return Takes(labelled, self.settings, recording.channels)
