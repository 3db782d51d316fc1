"""Splitting recordings into one stereo sound for each source."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Literal, NamedTuple

import numpy as np

from binloc.batch.inputs import Input, mirror
from binloc.core.answers.location import LocateOptions, Location
from binloc.core.diarization.pipeline import MOST_TALKERS
from binloc.core.features.stft import resample, transform
from binloc.core.models.model import Model
from binloc.core.separation import pipeline
from binloc.core.separation.schedule import Schedule
from binloc.errors import UsageError
from binloc.io.audio import Channels
from binloc.io.ownership import refuse_overwrite
from binloc.io.source import PathLike
from binloc.io.wav_writer import writing_audio
from binloc.steps.diarize import Diarizer, Meeting
from binloc.steps.poses import PoseLike
from binloc.steps.sounds import Replay, Sound, replaying

# Not a plain "-1": a recording of the user's could have that name, and pass for a stale output.
_SUFFIX = ".source{}.wav"
_OPTIONS = "sources", "azimuth_range", "elevation_range"
_STANDARD_INPUT = Input("-", PurePosixPath("stdin"))

logger = logging.getLogger(__name__)


class Separation(NamedTuple):
    """A location for each source, numbered as by `diarize`, and its sound. These add up to the whole."""

    locations: list[Location]
    sounds: np.ndarray  # (sources, samples, 2) float32
    rate_hz: int


class Task(NamedTuple):
    """An input, and the file that each source would get, by its number."""

    path: str
    outputs: tuple[str, ...]


class Separator:
    """A model with its options, ready for any number of recordings."""

    def __init__(
        self, model: Model | PathLike, options: LocateOptions | None = None, **keywords: Any
    ) -> None:
        """The keywords are a `Diarizer`'s. `options` may give `sources` and the ranges instead."""
        if options and options.window_s is not None:
            raise UsageError("separation needs sources that stay in place; leave out the window")
        given = {key: getattr(options, key) for key in _OPTIONS if options}
        self.diarizer = Diarizer(model, **given | keywords)

    def separate(self, sound: Sound) -> Separation:
        """The sources of one recording, in memory. With none, both `locations` and `sounds` are empty."""
        with replaying(sound, self.diarizer.channels) as replay:
            meeting = self._meeting(replay)
            sounds = np.empty((len(meeting.sources), replay.audio.samples_read, 2), np.float32)
            done = 0
            for block in self._split(replay, meeting):
                sounds[:, done : done + block.shape[1]] = block
                done += block.shape[1]
        return Separation([source.location for source in meeting.sources], sounds, replay.audio.rate_hz)

    def write(self, task: Task) -> list[tuple[Location, str | None]]:
        """Write each source of one recording, in bounded memory. Gives its rows, each with its file."""
        with replaying(task.path, self.diarizer.channels) as replay, ExitStack() as stack:
            meeting = self._meeting(replay)
            rows = [source.location for source in meeting.sources]
            outputs = task.outputs[: len(rows)]
            # Floats, since one source alone may peak higher than the mixture did.
            writers = [stack.enter_context(writing_audio(name, replay.audio.rate_hz)) for name in outputs]
            for block in self._split(replay, meeting):
                for writer, samples in zip(writers, block, strict=True):
                    writer.write(samples)
        for stale in filter(os.path.isfile, task.outputs[len(rows) :]):
            os.remove(stale)
            logger.info("%s: removed, as it was left by a run that found more sources", stale)
        return list(zip(rows or [meeting.nobody], outputs or [None], strict=True))

    def _meeting(self, replay: Replay) -> Meeting:
        audio, settings = replay.audio, self.diarizer.model.settings
        spectra = transform(resample(replay.first, audio.rate_hz, settings.rate_hz), settings)
        total_s = audio.frames and audio.frames / audio.rate_hz
        meeting = self.diarizer.meeting_in(
            audio.name, spectra, lambda: audio.samples_read / audio.rate_hz, total_s
        )
        self.diarizer.check_length(audio.name, meeting.nobody.end_s)
        return meeting

    def _split(self, replay: Replay, meeting: Meeting) -> Iterator[np.ndarray]:
        if meeting.sources and (head := self.diarizer.model.head):
            rate_hz, total_s, done = replay.audio.rate_hz, meeting.nobody.end_s, 0
            schedule = Schedule([source.audible for source in meeting.sources], total_s, meeting.pose)
            held = any(source.is_sustained for source in meeting.sources)
            fits = pipeline.FOR_HELD_NOTES if held else pipeline.FOR_SPEECH
            for block in pipeline.separate(
                replay.second, rate_hz, schedule, partial(pipeline.talkers_toward, head), fits
            ):
                done += block.shape[1]
                self.diarizer.progress("separating", done / rate_hz, total_s)
                yield block


def plan(inputs: Sequence[Input], folder: PathLike, keep: Sequence[PathLike] = ()) -> list[Task]:
    """The files that each input may become below `folder`. None may be an input, or a file to `keep`."""
    folder = os.fspath(folder)
    if folder == "-":
        raise UsageError("each source gets a file of its own, so stdout will not do; give -o a folder")
    first = _SUFFIX.format(1)
    named = [_STANDARD_INPUT if item.path == "-" else item for item in inputs]
    suffixes = [_SUFFIX.format(n + 1) for n in range(MOST_TALKERS)]
    tasks = [
        Task(path, tuple(output.removesuffix(first) + suffix for suffix in suffixes))
        for output, path in mirror(named, folder, first).items()
    ]
    refuse_overwrite(
        (name for task in tasks for name in task.outputs), "sound", [*(task.path for task in tasks), *keep]
    )
    return tasks


def separate(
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
) -> Separation:
    """Separate one recording in memory, with the parameters of `diarize`. For long ones, see `Separator`."""
    return Separator(
        model,
        sources=sources,
        azimuth_range=azimuth_range,
        elevation_range=elevation_range,
        channels=channels,
        background=background,
        pose=pose,
        clockwise=clockwise,
    ).separate(sound)
