"""Locating the sources in files, pipes and arrays."""

# Otherwise `inspect.signature` looks for the names that only a type checker imports.
from __future__ import annotations

import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property, lru_cache
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from binloc.batch.executors import run, stream
from binloc.batch.inputs import as_names
from binloc.batch.outcomes import Outcome
from binloc.core.answers.location import LocateOptions, Location
from binloc.core.features.channels import Fault
from binloc.core.features.windows import Window
from binloc.core.localize.observation import Observation
from binloc.core.localize.pipeline import BATCH, Pipeline, Posed, check, scenes
from binloc.core.localize.rows import rows_of
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.likelihood import Likelihood
from binloc.core.models.model import Model
from binloc.core.space.pose import Motion, Pose
from binloc.core.space.region import Region
from binloc.errors import BinlocError
from binloc.io.audio import Channels, channel_option, checked_channels
from binloc.io.model import load_model
from binloc.io.recording import Recording
from binloc.io.scorer import load_scorer
from binloc.io.source import PathLike
from binloc.steps.sounds import Sound, opened, read_background

if TYPE_CHECKING:
    from binloc.core.localize.room_frame import RoomFrame
    from binloc.steps.poses import PoseLike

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
        pose: PoseLike | None = None,
        clockwise: bool = False,
    ) -> None:
        self.model = model if isinstance(model, Model) else load_model(model)
        self.channels = checked_channels(channels) or self.model.channels
        if channels is None and self.channels:
            logger.info("using %s, as the model was trained", channel_option(self.channels))
        self._background = (
            None if background is None else read_background(background, self.model.settings, self.channels)
        )
        self.options = options or LocateOptions()
        check(self.model, self.options, background is not None, pose is not None)
        self._poses, self._clockwise = None, clockwise
        if pose is not None:
            # Reading sheets and turning a lattice take imports that a short clip has no time for.
            from binloc.steps.poses import Poses

            self._poses = Poses(pose, clockwise)

    @property
    def region(self) -> Region:
        """What the answers may cover."""
        return self.model.region if self._poses is None else self.model.region.turned

    @cached_property
    def _likelihood(self) -> Likelihood:
        if self._background is None:
            return _remembered(self.model, self.options.allowed)
        return self.model.likelihood(load_scorer(), self.options.allowed, self._background.spectra)

    @cached_property
    def _room(self) -> RoomFrame:
        from binloc.core.localize.room_frame import RoomFrame

        assert isinstance(self._likelihood, AlignedLikelihood)
        return RoomFrame(self._likelihood, self.options.allowed)

    def posed(self, name: str, pose: Motion | None = None) -> Posed | None:
        """For one recording, if the head's pose is known: from its log, unless it is given here."""
        if pose is None and self._poses is not None:
            pose = self._poses.of(name)
        if pose is None:
            return None
        from binloc.core.localize.handedness import Handedness

        def report(sure: bool) -> None:
            change = "leave out" if self._clockwise else "add"
            remedy = (
                f"the wrong way for this sound, which mirrors front and back. If so, {change} --clockwise"
            )
            if sure:
                raise BinlocError(f"{name}: the pose's yaw turns {remedy}")
            logger.warning("%s: the pose's yaw seems to turn %s", name, remedy)

        return Posed(self._room, pose, Handedness(self._room, self.model.settings.hop_s, report))

    def prepare(self) -> None:
        """Build the tables that would otherwise wait for the first sound that needs them."""
        if isinstance(self._likelihood, AlignedLikelihood):
            self._likelihood.views.prepare()

    def __getstate__(self) -> dict[str, Any]:
        """Workers build their own tables, which is quicker than receiving them."""
        return {key: value for key, value in vars(self).items() if key not in ("_likelihood", "_room")}

    @contextmanager
    def opened(self, sound: Sound, name: str = "array") -> Iterator[Recording]:
        """Sound as this model reads it, to be read to its end."""
        with opened(sound, self.model.settings, self.channels, name) as recording:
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

    def stream(self, sound: Sound) -> Iterator[list[Location]]:
        """The rows of a few windows at a time. None is held back while a pipe is awaited."""
        with self.opened(sound) as recording:
            yield from self.rows(recording.name, recording.spectra(pauses=True), lambda: recording.duration_s)

    def rows(
        self, name: str, spectra: Iterable[np.ndarray], duration_s: Callable[[], float]
    ) -> Iterator[list[Location]]:
        """The same for blocks of spectra. `duration_s` gives their length once they have been read."""
        posed = self.posed(name)
        pipeline = self.pipeline(name, posed)
        for block in spectra:
            if rows := pipeline.push(block) if block.size else pipeline.flush():
                self.check_pose(name, posed, rows[-1].end_s, whole=False)
                yield rows
        self.check_pose(name, posed, duration_s())
        yield pipeline.close(duration_s())

    def check_pose(self, name: str, posed: Posed | None, reached_s: float, whole: bool = True) -> None:
        """Refuse sound, `whole` or so far, that lies well outside its log."""
        if posed and isinstance(pose := posed.pose, Pose):
            from binloc.steps.poses import check_span

            check_span(pose, name, reached_s if whole else max(reached_s, pose.time_s[-1]))

    def observe(self, spectra: Iterable[np.ndarray], posed: Posed | None = None) -> Window[Observation]:
        """Spectra as one window without an end, to be located with `in_windows`."""
        windows = self.pipeline("", posed=posed).windows
        for block in spectra:
            windows.push(block)
        return windows.close(inf)[0]

    def in_windows(
        self, named: Sequence[tuple[str, Window[Observation]]], posed: Posed | None = None
    ) -> list[list[Location]]:
        """The rows of windows that have nothing to do with each other."""
        found = scenes(
            self.model, self._likelihood, self.options, [window for _, window in named], posed and posed.room
        )
        answered = [
            self.pipeline(name, posed=posed).answer(window, scene)
            for (name, window), scene in zip(named, found, strict=True)
        ]
        return rows_of(answered, self.model.region, self.options)

    def pipeline(self, name: str, posed: Posed | None = None) -> Pipeline:
        """One for a recording that messages call by this name."""

        def warn(fault: Fault) -> None:
            logger.warning("%s: no direction: %s", name, fault.value)

        return Pipeline(self.model, self._likelihood, self.options, warn, posed)

    def batch(
        self, paths: Iterable[str], *, jobs: int | None = None, scheduler: str | None = None
    ) -> Iterator[Outcome[str, list[Location]]]:
        """The rows of many files in order, some at a time, with an error for each file that fails."""
        paths = paths if isinstance(paths, list | tuple) else as_names(paths)
        if self.gains_together:
            return self.together(self._observe_file, paths, jobs=jobs, scheduler=scheduler)
        if self.options.window_s and self.options.posterior:
            # A worker would hold the map of every window until its file ends.
            jobs, scheduler = 1, None
        return stream(self.stream, paths, jobs=jobs, scheduler=scheduler)

    @property
    def gains_together(self) -> bool:
        """Whether a file is one window, in the head's frame. Many such are quicker to locate at once."""
        return not self.options.window_s and self._poses is None

    def together[T](
        self,
        hear: Callable[[T], tuple[str, Window[Observation]]],
        items: Sequence[T],
        *,
        jobs: int | None = None,
        scheduler: str | None = None,
    ) -> Generator[Outcome[T, list[Location]]]:
        """The rows of each item, from a job that gives its name and its one window."""
        with closing(run(hear, items, jobs=jobs, scheduler=scheduler)) as outcomes:
            for group in _groups(outcomes):
                rows = iter(self.in_windows([each.value for each in group if each.error is None]))
                for each in group:
                    yield Outcome(each.index, each.item, [] if each.error else next(rows), each.error)

    def _observe_file(self, path: str) -> tuple[str, Window[Observation]]:
        with self.opened(path) as recording:
            window = self.observe(recording.spectra())
        return recording.name, window._replace(end_s=recording.duration_s)

    def locate(self, sound: Sound) -> list[Location]:
        """A row for each source in each window, and an empty row for a window with none."""
        return [row for rows in self.stream(sound) for row in rows]


@lru_cache(maxsize=2)
def _remembered(model: Model, allowed: Region | None) -> Likelihood:
    """So that a loop of single calls with one model builds its tables once."""
    return model.likelihood(load_scorer(), allowed)


def _groups[T](items: Iterable[T]) -> Iterator[list[T]]:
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
    pose: PoseLike | None = None,
    clockwise: bool = False,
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
    return Localizer(
        model, options, channels=channels, background=background, pose=pose, clockwise=clockwise
    ).locate(sound)
