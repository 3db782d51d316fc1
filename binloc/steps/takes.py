"""Reading labelled recordings into takes, for training and for the plot of them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from binloc.batch.executors import run
from binloc.batch.outcomes import Outcome
from binloc.core.features.stft import Settings
from binloc.core.features.windows import Spans
from binloc.core.training import takes
from binloc.core.training.takes import Take
from binloc.errors import BinlocError
from binloc.io.audio import Channels
from binloc.io.labels import Label
from binloc.io.recording import first_extraction, open_recording
from binloc.steps.background import Background, read_background
from binloc.steps.sounds import Sound

# A span's end may pass the recording's by this much, as rounding in a log does.
OVERRUN_S = 0.5
_MOST_NAMED = 20


class Labelled(NamedTuple):
    """A recording and its labels, in order of time."""

    path: str
    labels: tuple[Label, ...]


class Takes(NamedTuple):
    """Labels with their takes, None where shorter than a frame, and how the sound was read."""

    labelled: list[tuple[Label, Take | None]]
    settings: Settings
    channels: Channels | None


# Wraps a batch's outcomes, given how many recordings there are, as a progress bar does.
Watcher = Callable[[Iterable[Outcome[Labelled, Takes]], int], Iterable[Outcome[Labelled, Takes]]]


def read_takes(
    labels: Sequence[Label],
    product: str,
    *,
    settings: Settings | None = None,
    channels: Channels | None = None,
    background: Sound | None = None,
    raw: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    watch: Watcher | None = None,
) -> Takes:
    """Read every label's take, or say why there will be no `product`.

    Settings that are not given, and the background's channels, are those of the first feature file.
    """
    recordings = by_recording(labels)
    extracted = first_extraction(item.path for item in recordings)
    settings = settings or (extracted.settings if extracted else Settings())
    ears = channels or (extracted.channels if extracted else None)
    steady = None if background is None else read_background(background, settings, ears)
    outcomes = run(_Reader(settings, channels, steady, raw), recordings, jobs=jobs, scheduler=scheduler)

    labelled, failures, first_with = [], [], dict[Channels | None, str]()
    for outcome in watch(outcomes, len(recordings)) if watch else outcomes:
        if outcome.error is not None:
            failures.append(outcome.error)
            continue
        labelled += outcome.value.labelled
        first_with.setdefault(outcome.value.channels, outcome.item.path)
    if failures:
        ending = f"no {product} was made: mend these recordings, or drop their labels"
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
            raise BinlocError(
                f"{label.path}: lasts {duration_s:.2f} s, but line {label.line} runs from "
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
        with open_recording(item.path, self.settings, self.channels) as recording:
            frames = Spans(recording.spectra(), self.settings)
            for label in item.labels:
                segments = frames.segments(*label.span_s, takes.SEGMENT_S)
                labelled.append((label, takes.from_segments(segments, self.settings, steady, self.raw)))
            frames.drain()
        check_spans(item.labels, recording.duration_s)
        return Takes(labelled, self.settings, recording.channels)
