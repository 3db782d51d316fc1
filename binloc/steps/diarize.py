"""Who spoke when, in files, pipes and arrays."""

import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from binloc.core.answers.location import MOST_SOURCES, LocateOptions, Location
from binloc.core.diarization import pipeline
from binloc.core.diarization.evidence import Reader, Steps
from binloc.core.features.windows import Window
from binloc.core.localize.rows import rows_of
from binloc.core.localize.sources import Scene
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.model import Model
from binloc.core.space.pose import Pose
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import Channels, open_audio
from binloc.io.model import load_model
from binloc.io.source import PathLike, spooling
from binloc.steps.locate import Localizer
from binloc.steps.poses import PoseLike
from binloc.steps.sounds import Sound

type Report = Callable[[str, float, float | None], None]
"""Is told the stage of the work, the seconds of sound that it has reached, and their total if known."""

# Steps are stored, and later decoded, this many segments at a time.
_BLOCK_SEGMENTS = 16


class Meeting(NamedTuple):
    """All that was found in one recording."""

    sources: list[pipeline.Source]
    pose: Pose
    nobody: Location  # its row with no source

    @property
    def turns(self) -> list[Location]:
        return pipeline.rows(self.sources, self.pose)


class Diarizer(Localizer):
    """A model with the options of `diarize`, ready for any number of recordings."""

    def __init__(
        self,
        model: Model | PathLike,
        *,
        sources: int | Literal["auto"] = "auto",
        azimuth_range: tuple[float, float] | None = None,
        elevation_range: tuple[float, float] | None = None,
        channels: Channels | None = None,
        background: Sound | None = None,
        pose: PoseLike | None = None,
        clockwise: bool = False,
        progress: Report | None = None,
    ) -> None:
        model = model if isinstance(model, Model) else load_model(model)
        if model.head is None:
            raise UsageError(
                f"a model of the {model.method} method cannot separate talkers; train an aligned one"
            )
        if sources != "auto" and sources not in range(1, pipeline.MOST_TALKERS + 1):
            raise UsageError(
                f"sources is {sources!r}; give auto or a number from 1 to {pipeline.MOST_TALKERS}"
            )
        self._count = None if sources == "auto" else int(sources)
        at_once = sources if self._count is None else min(self._count, MOST_SOURCES)
        options = LocateOptions(sources=at_once, azimuth_range=azimuth_range, elevation_range=elevation_range)
        super().__init__(
            model, options, channels=channels, background=background, pose=pose, clockwise=clockwise
        )
        self.progress: Report = progress or _ignore

    def diarize(self, sound: Sound) -> list[Location]:
        """A row for each turn, in order of start."""
        return self.meeting(sound).turns

    def meeting(self, sound: Sound) -> Meeting:
        """The sources of one recording, with their turns."""
        with self.opened(sound) as recording:
            total_s = getattr(recording, "total_s", None) or self._declared_s(sound)
            return self.meeting_in(recording.name, recording.spectra(), lambda: recording.duration_s, total_s)

    def _declared_s(self, sound: Sound) -> float | None:
        """The length of an audio file, if it is wanted for the progress and is known beforehand."""
        if self.progress is not _ignore and not isinstance(sound, tuple | list) and os.path.isfile(sound):
            with suppress(BinlocError), open_audio(sound, self.channels) as audio:
                return audio.frames and audio.frames / audio.rate_hz
        return None

    def meeting_in(
        self, name: str, spectra: Iterable[np.ndarray], duration_s: Callable[[], float], total_s: float | None
    ) -> Meeting:
        """The same for blocks of spectra, which are read once. Their steps wait in a nameless file."""
        self._check_channels(name, self.channels)
        posed = self.posed(name)
        assert isinstance(self._likelihood, AlignedLikelihood)
        reader, blocks = Reader(self._likelihood, posed), 0
        segments = reader.read(spectra)
        notes: tuple[str, ...] = ()
        with tempfile.TemporaryFile() as spool:
            while block := list(islice(segments, _BLOCK_SEGMENTS)):
                with spooling(name):
                    pickle.dump(Steps.joined(block), spool)
                    spool.flush()
                blocks += 1
                self.progress("reading", duration_s(), total_s)
            total_s = duration_s()
            self.check_pose(name, posed, total_s)

            def stored() -> Iterator[Steps]:
                spool.seek(0)
                for _ in range(blocks):
                    steps = pickle.load(spool)
                    self.progress("finding turns", steps.time_s[0], total_s)
                    yield steps

            def describe(scene: Scene) -> Location:
                answered = self.pipeline(name, posed=posed).answer(Window(0, total_s, None), scene)
                return rows_of([answered], self.model.region, self.options)[0][0]

            def locate() -> list[Location]:
                nonlocal notes
                window = self.observe(
                    reader.loudest, posed and posed._replace(start_s=reader.loudest_start_s)
                )
                (found,) = self.in_windows([(name, window._replace(end_s=total_s))], posed)
                notes = found[0].notes
                return [row for row in found if row.source]

            sources = pipeline.diarize(reader, stored(), total_s, self._count, describe, locate)
        nobody = Location(0.0, total_s, None, None, None, None, None, reader.level_db, notes)
        return Meeting(sources, reader.pose, nobody)


def _ignore(_stage: str, _done_s: float, _total_s: float | None) -> None:
    """No progress is shown. Unlike a lambda, this can be sent to a worker."""


def diarize(
    sound: Sound,
    model: Model | PathLike,
    *,
    sources: int | Literal["auto"] = "auto",
    azimuth_range: tuple[float, float] | None = None,
    elevation_range: tuple[float, float] | None = None,
    channels: Channels | None = None,
    background: Sound | None = None,
    pose: PoseLike | None = None,
    clockwise: bool = False,
) -> list[Location]:
    """Who spoke when in one recording: a `Location` for each turn, in order of start.

    sound: a path, "-", or (samples, rate_hz).
    model: a `Model`, its path, or the name of a built-in one.
    sources: how many talkers there are, from 1 to 8, or "auto" to count them.
    azimuth_range, elevation_range: where talkers may be, in degrees.
    channels: those of the left and right ears, counted from 1.
    background: a recording of a steady noise alone.
    pose: how the head turned, as a log's path, a `Pose`, or rows of time,yaw[,pitch,roll].
    clockwise: whether that yaw grows to the right.
    """
    return Diarizer(
        model,
        sources=sources,
        azimuth_range=azimuth_range,
        elevation_range=elevation_range,
        channels=channels,
        background=background,
        pose=pose,
        clockwise=clockwise,
    ).diarize(sound)
