"""Locating the sources in files, pipes and arrays."""

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from time import monotonic
from typing import Literal

import numpy as np

from binloc.batch.executors import run, stream
from binloc.batch.outcomes import Outcome, T
from binloc.core.answers.location import LocateOptions, Location
from binloc.core.features.windows import Window
from binloc.core.localize.locator import Answer, Locator
from binloc.core.localize.sources import BATCH, Heard
from binloc.core.models.model import Model
from binloc.io.audio import Channels, channel_option, checked_channels
from binloc.io.model import load_model
from binloc.io.recording import Recording
from binloc.io.source import PathLike
from binloc.steps.background import read_background
from binloc.steps.sounds import Sound, opened

_LONGEST_WAIT_S = 0.1

logger = logging.getLogger(__name__)


class Localizer:
    """A model with its options, ready for any number of recordings. Its tables are built once."""

    def __init__(
        self,
        model: Model | PathLike,
        options: LocateOptions | None = None,
        *,
        channels: Channels | None = None,
        background: Sound | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        self.channels = checked_channels(channels) or self.model.channels
        if channels is None and self.channels:
            logger.info("using %s, as the model was trained", channel_option(self.channels))
        self._background = (
            None if background is None else read_background(background, self.model.settings, self.channels)
        )
        self.options = options or LocateOptions()
        self._locator = Locator(
            self.model, self.options, self._background.spectra if self._background else None
        )

    @contextmanager
    def opened(self, sound: Sound) -> Iterator[Recording]:
        """Sound as this model reads it, to be read to its end."""
        with opened(sound, self.model.settings, self.channels) as recording:
            self._check_channels(recording.name, recording.channels)
            yield recording
        self.check_length(recording.name, recording.duration_s)

    def _check_channels(self, name: str, channels: Channels | None) -> None:
        if self._background:
            self._background.require(name, channels)

    def check_length(self, name: str, duration_s: float) -> None:
        """Warn of sound that is too short to have a level or a direction."""
        frame_s = self.model.settings.frame_s
        if duration_s < frame_s:
            message = "%s: is too short to locate in: it lasts %.3f s, less than one frame of %.3f s"
            logger.warning(message, name, duration_s, frame_s)

    def hear(self, spectra: Iterable[np.ndarray], duration_s: Callable[[], float]) -> Iterator[Window[Heard]]:
        """The windows of spectra, not yet located. `duration_s` says how much has been read."""
        return self._locator.hear(spectra, duration_s)

    def rows(self, name: str, heard: Iterator[Window[Heard]], live: bool = False) -> Iterator[list[Location]]:
        """The rows of one recording's windows, a few at a time. Messages call it `name`."""
        said: set[str] = set()
        for answers in self._locator.answers(heard, live):
            yield _rows(name, answers, said)

    def stream(self, sound: Sound) -> Iterator[list[Location]]:
        """The rows of a few windows at a time. Those of a live pipe come as each window ends."""
        with self.opened(sound) as recording:
            heard = self.hear(recording.spectra(), lambda: recording.duration_s)
            yield from self.rows(recording.name, heard, recording.live)

    def in_spectra(
        self, name: str, spectra: Iterable[np.ndarray], duration_s: Callable[[], float]
    ) -> list[Location]:
        """The rows of audio that the caller has read, from `channels`, into spectra."""
        self._check_channels(name, self.channels)
        rows = list(chain.from_iterable(self.rows(name, self.hear(spectra, duration_s))))
        self.check_length(name, duration_s())
        return rows

    def batch(
        self, paths: Sequence[str], *, jobs: int | None = None, scheduler: str | None = None
    ) -> Iterator[Outcome[str, list[Location]]]:
        """The rows of many files in order, some at a time, with an error for each file that fails."""
        if self.gains_together:
            return self.together(self._hear_file, paths, jobs=jobs, scheduler=scheduler)
        if self.options.window_s and self.options.posterior:
            # A worker would hold the map of every window until its file ends.
            jobs, scheduler = 1, None
        return stream(self.stream, paths, jobs=jobs, scheduler=scheduler)

    @property
    def gains_together(self) -> bool:
        """Whether a file is one window with one source. Locating many such costs hardly more than one."""
        return not self.options.window_s and self.options.sources == 1

    def together(
        self,
        hear: Callable[[T], tuple[str, Window[Heard]]],
        items: Sequence[T],
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> Generator[Outcome[T, list[Location]], None, None]:
        """The rows of each item, from a job that gives its name and its one window."""
        with closing(run(hear, items, jobs=jobs, scheduler=scheduler)) as outcomes:
            for group in _groups(outcomes):
                heard = (outcome.value[1] for outcome in group if outcome.error is None)
                answers = chain.from_iterable(self._locator.answers(heard))
                for each in group:
                    rows = [] if each.error else _rows(each.value[0], [next(answers)], set())
                    yield Outcome(each.index, each.item, rows, each.error)

    def _hear_file(self, path: str) -> tuple[str, Window[Heard]]:
        with self.opened(path) as recording:
            (window,) = self.hear(recording.spectra(), lambda: recording.duration_s)
        return recording.name, window

    def locate(self, sound: Sound) -> list[Location]:
        """A row for each source in each window, and an empty row for a window with none."""
        return [row for rows in self.stream(sound) for row in rows]


def _rows(name: str, answers: Iterable[Answer], said: set[str]) -> list[Location]:
    """Their rows, with a warning for each fault that has not been `said`."""
    rows = []
    for locations, fault in answers:
        rows += locations
        if fault and fault not in said:
            logger.warning("%s: no direction: %s", name, fault)
            said.add(fault)
    return rows


def _groups(items: Iterable[T]) -> Iterator[list[T]]:
    """Batches that are full, or as full as they get before a reader would notice the wait."""
    group, started = [], monotonic()
    for item in items:
        group.append(item)
        if len(group) == BATCH or monotonic() - started > _LONGEST_WAIT_S:
            yield group
            group, started = [], monotonic()
    yield group


def locate(
    sound: Sound,
    model: Model | PathLike,
    *,
    window_s: float | None = None,
    step_s: float | None = None,
    track: bool = False,
    hold_s: float | None = None,
    sources: int | Literal["auto"] = 1,
    azimuth_range: tuple[float, float] | None = None,
    elevation_range: tuple[float, float] | None = None,
    modes: bool = False,
    posterior: bool = False,
    channels: Channels | None = None,
    background: Sound | None = None,
) -> list[Location]:
    """Locate in one recording. For many, give a `Model` rather than its path, or use a `Localizer`."""
    options = LocateOptions(
        window_s=window_s,
        step_s=step_s,
        track=track,
        hold_s=hold_s,
        sources=sources,
        azimuth_range=azimuth_range,
        elevation_range=elevation_range,
        modes=modes,
        posterior=posterior,
    )
    return Localizer(model, options, channels=channels, background=background).locate(sound)
