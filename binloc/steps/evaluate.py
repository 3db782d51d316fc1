"""Scoring a model on labelled recordings."""

import logging
import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from math import inf
from typing import NamedTuple

from binloc.batch.executors import run
from binloc.batch.inputs import listing
from binloc.batch.outcomes import Outcome
from binloc.core.answers import metrics
from binloc.core.answers.evaluation import Evaluation, shared
from binloc.core.answers.location import LocateOptions, Location
from binloc.core.answers.metrics import Columns, Stretch, Trial
from binloc.core.features.windows import Spans, Window
from binloc.core.localize.observation import Observation
from binloc.core.localize.pipeline import Posed
from binloc.core.models.model import Model
from binloc.errors import BinlocError
from binloc.io.audio import Channels
from binloc.io.labels import Label, label_inputs
from binloc.io.recording import Recording
from binloc.io.source import PathLike
from binloc.steps import hints
from binloc.steps.locate import Localizer
from binloc.steps.poses import PoseLike
from binloc.steps.sounds import Sound
from binloc.steps.takes import Directions, Labelled, by_recording, check_spans, only_paths, with_directions

# The indexes of the labels that hold in a window, and its rows.
type Heard = tuple[Sequence[int], list[Location]]

logger = logging.getLogger(__name__)


class Examined(NamedTuple):
    """What one recording adds to an evaluation."""

    trials: list[Trial]
    extra: list[Columns]  # the conditions of each answer that matched no source


def evaluate(
    inputs: PathLike | Sequence[Sound],
    model: Model | PathLike,
    *,
    labels: PathLike | Directions | None = None,
    pattern: str | None = None,
    clockwise: bool = False,
    options: LocateOptions | None = None,
    channels: Channels | None = None,
    background: Sound | None = None,
    pose: PoseLike | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Evaluation:
    """Score a model on labelled recordings.

    inputs: files and folders; or, if `labels` is a list, a list of `(samples, rate_hz)` or of files.
    model: a `Model`, its file, or a built-in one's name.
    labels: a sheet, or for each input an azimuth, (azimuth, elevation), or a list of pairs or of `Label`.
    pattern: finds the directions in the files' names instead.
    clockwise: whether the labels' azimuths, and the pose's yaw, grow to the right.
    options, channels, background, pose: as for `Localizer`. With a pose, labels are in the room's frame.
    jobs, scheduler: how many recordings at a time, and a Dask cluster's address.

    A recording that cannot be read is an error. To go on past it, use `examine` and `sum_up`.
    """
    if labels is None or isinstance(labels, str | os.PathLike):
        recordings = labelled(listing(only_paths(inputs)).paths, labels, pattern, clockwise)
    else:
        recordings = with_directions(inputs, labels, pattern, clockwise=clockwise, several=True)
    localizer = Localizer(
        model, options, channels=channels, background=background, pose=pose, clockwise=clockwise
    )
    outcomes = list(examine(localizer, recordings, jobs=jobs, scheduler=scheduler))
    if errors := [outcome.error for outcome in outcomes if outcome.error is not None]:
        raise BinlocError("\n".join(errors))
    return sum_up((outcome.value for outcome in outcomes), localizer, clockwise=clockwise)


def labelled(
    paths: Sequence[str], labels: PathLike | None, pattern: str | None, clockwise: bool
) -> list[Labelled]:
    """The recordings that have labels. Rows that overlap are sources that sound together."""
    return by_recording(label_inputs(paths, sheet=labels, pattern=pattern, clockwise=clockwise, several=True))


def examine(
    localizer: Localizer,
    recordings: Sequence[Labelled],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Outcome[Labelled, Examined]]:
    """Each recording's trials, in order, going on past those that fail."""
    examiner = _Examiner(localizer)
    if not localizer.gains_together or any(len(item.labels) > 1 for item in recordings):
        yield from run(examiner, recordings, jobs=jobs, scheduler=scheduler)
        return
    with closing(localizer.together(examiner.hear_only, recordings, jobs=jobs, scheduler=scheduler)) as found:
        for each in found:
            windows = [] if each.error else [((0,), each.value)]
            yield Outcome(each.index, each.item, scored(each.item, windows), each.error)


def sum_up(
    examined: Iterable[Examined], localizer: Localizer | None, *, clockwise: bool = False
) -> Evaluation:
    """Score the trials of all recordings, with a warning if their labels look mirrored."""
    parts = list(examined)
    every = [trial for part in parts for trial in part.trials]
    if metrics.look_mirrored(every):
        hint = (
            "Check which way the azimuths of each grow: +90 is left, unless labels are said to be clockwise"
        )
        if localizer:
            remembered = localizer.model.channels
            given = None if localizer.channels == remembered else localizer.channels
            hint = hints.for_recordings((trial.file for trial in every), clockwise, given, remembered)
        logger.warning("the answers mirror the labels, and would fit with left and right exchanged. %s", hint)
    return Evaluation.of(every, [each for part in parts for each in part.extra])


def scored(item: Labelled, windows: Iterable[Heard]) -> Examined:
    """The trials of one recording. An extra answer has the conditions that the labels of its time share."""
    truths = [(label.azimuth_deg, label.elevation_deg) for label in item.labels]
    conditions = [conditions_of(label) for label in item.labels]
    found, extra, throughout = list[Trial](), [], shared(conditions)
    for active, rows in windows:
        # Rows that overlap and point the same way are one source.
        distinct = {item.labels[n].direction: n for n in active}.values()
        own, left_over = metrics.paired(item.path, [truths[n] for n in distinct], rows)
        found += (
            trial._replace(columns=item.labels[n].columns) for trial, n in zip(own, distinct, strict=True)
        )
        if left_over:
            extra += [shared([conditions[n] for n in active]) if active else throughout] * left_over
    return Examined(found, extra)


def conditions_of(label: Label) -> Columns:
    return metrics.conditions(label.path, (label.azimuth_deg, label.elevation_deg), label.columns)


def under_labels(rows: Iterable[Location], cut: Sequence[Stretch]) -> Iterator[Heard]:
    """Every window, under the labels that hold at its centre."""
    for centre_s, own in groupby(rows, lambda row: (row.start_s + row.end_s) / 2):
        # To the microsecond, so that rounding cannot move a centre across a boundary that it lies on.
        at_s = round(centre_s, 6)
        n = bisect_right(cut, at_s, key=lambda stretch: stretch.start_s) - 1
        yield cut[n].active if n >= 0 and at_s < cut[n].end_s else (), list(own)


@dataclass(frozen=True)
class _Examiner:
    """The job of scoring one recording, which is read once."""

    localizer: Localizer

    def __call__(self, item: Labelled) -> Examined:
        walk = self._spans if self.localizer.options.window_s is None else self._windows
        return scored(item, walk(item))

    def hear_only(self, item: Labelled) -> tuple[str, Window[Observation]]:
        """The name and the sound of a recording with one label, to be located along with others."""
        ((_, name, window),) = self._heard_spans(item)
        return name, window

    @contextmanager
    def _opened(self, item: Labelled) -> Iterator[tuple[Recording, list[Stretch]]]:
        with self.localizer.opened(item.sound, item.path) as recording:
            yield recording, metrics.stretches([label.span_s for label in item.labels])
        check_spans(item.labels, recording.duration_s)

    def _windows(self, item: Labelled) -> Iterator[Heard]:
        with self._opened(item) as (recording, cut):
            rows = chain.from_iterable(
                self.localizer.rows(recording.name, recording.spectra(), lambda: recording.duration_s)
            )
            yield from under_labels(rows, cut)

    def _spans(self, item: Labelled) -> Iterator[Heard]:
        posed = self.localizer.posed(item.path)
        for active, name, window in self._heard_spans(item, posed):
            (rows,) = self.localizer.in_windows([(name, window)], posed)
            yield active, rows

    def _heard_spans(
        self, item: Labelled, posed: Posed | None = None
    ) -> Iterator[tuple[Sequence[int], str, Window[Observation]]]:
        """Every labelled stretch, with its name, heard in just the frames that lie within it."""
        with self._opened(item) as (recording, cut):
            frames = Spans(recording.spectra(), recording.settings)
            scored: set[int] = set()
            for start_s, end_s, active in metrics.without_slivers(cut):
                name = recording.name
                if (start_s, end_s) != (0, inf):
                    name = f"{name} from {start_s:g} s"
                    self.localizer.check_length(name, end_s - start_s)
                window = self.localizer.observe(
                    frames.segments(start_s, end_s), posed and posed._replace(start_s=start_s)
                )
                if frames.ended:
                    end_s = min(end_s, recording.duration_s)
                    # A label of the whole file has no end, so what is left of it shows only now.
                    if end_s - start_s < metrics.SLIVER_S and scored.issuperset(active):
                        continue
                scored.update(active)
                yield active, name, Window(start_s, end_s, window.summary)
            frames.drain()
            self.localizer.check_pose(item.path, posed, recording.duration_s)
            if posed:
                posed.handedness.judge()
