"""Splitting recordings into one stereo sound for each source."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

import numpy as np

from binloc.batch.inputs import Input, mirror
from binloc.core.answers.location import MOST_SOURCES, LocateOptions, Location
from binloc.core.features.stft import resample, transform
from binloc.core.models.model import Model
from binloc.core.separation import pipeline
from binloc.core.space.directions import unit
from binloc.errors import UsageError
from binloc.io.audio import Channels
from binloc.io.model import load_model
from binloc.io.ownership import refuse_overwrite
from binloc.io.source import PathLike
from binloc.io.wav_writer import writing_audio
from binloc.steps.locate import Localizer
from binloc.steps.sounds import Replay, Sound, replaying

# Not a plain "-1": a recording of the user's could have that name, and pass for a stale output.
_SUFFIX = ".source{}.wav"
_STANDARD_INPUT = Input("-", PurePosixPath("stdin"))

logger = logging.getLogger(__name__)


class Separation(NamedTuple):
    """A location for each source, strongest first, and its sound. The sounds add up to the recording."""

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
        self,
        model: Model | PathLike,
        options: LocateOptions | None = None,
        *,
        channels: Channels | None = None,
        background: Sound | None = None,
    ) -> None:
        options = options or LocateOptions(sources="auto")
        if options.window_s is not None:
            raise UsageError("separation needs sources that stay in place; leave out the window")
        model = model if isinstance(model, Model) else load_model(model)
        if model.head is None:
            raise UsageError(
                f"a model of the {model.method} method cannot separate. Train one with --method aligned"
            )
        self._head = model.head
        self._localizer = Localizer(model, options, channels=channels, background=background)

    def separate(self, sound: Sound) -> Separation:
        """The sources of one recording, in memory. With none, both `locations` and `sounds` are empty."""
        with replaying(sound, self._localizer.channels) as replay:
            found = _sources(self._locate(replay))
            sounds = np.empty((len(found), replay.audio.samples_read, 2), np.float32)
            done = 0
            for block in self._split(replay, found):
                sounds[:, done : done + block.shape[1]] = block
                done += block.shape[1]
        return Separation(found, sounds, replay.audio.rate_hz)

    def write(self, task: Task) -> list[tuple[Location, str | None]]:
        """Write each source of one recording, in bounded memory. Gives its rows, each with its file."""
        with replaying(task.path, self._localizer.channels) as replay, ExitStack() as stack:
            rows = self._locate(replay)
            found = _sources(rows)
            outputs = task.outputs[: len(found)]
            # Floats, since one source alone may peak higher than the mixture did.
            writers = [stack.enter_context(writing_audio(name, replay.audio.rate_hz)) for name in outputs]
            for block in self._split(replay, found):
                for writer, samples in zip(writers, block, strict=True):
                    writer.write(samples)
        for stale in filter(os.path.isfile, task.outputs[len(found) :]):
            os.remove(stale)
            logger.info("%s: removed, as it was left by a run that found more sources", stale)
        return list(zip(rows, outputs or [None], strict=True))

    def _locate(self, replay: Replay) -> list[Location]:
        audio, settings = replay.audio, self._head.settings
        spectra = transform(resample(replay.first, audio.rate_hz, settings.rate_hz), settings)
        return self._localizer.in_spectra(audio.name, spectra, lambda: audio.samples_read / audio.rate_hz)

    def _split(self, replay: Replay, found: Sequence[Location]) -> Iterator[np.ndarray]:
        if found:
            doa = unit(*np.array([(row.azimuth_deg, row.elevation_deg) for row in found]).T)
            talkers = pipeline.talkers_toward(self._head, doa)
            yield from pipeline.separate(replay.second, replay.audio.rate_hz, talkers)


def _sources(rows: Sequence[Location]) -> list[Location]:
    return [row for row in rows if row.source is not None]


def plan(inputs: Sequence[Input], folder: PathLike, keep: Sequence[PathLike] = ()) -> list[Task]:
    """The files that each input may become below `folder`. None may be an input, or a file to `keep`."""
    folder = os.fspath(folder)
    if folder == "-":
        raise UsageError("each source gets a file of its own, so stdout will not do; give -o a folder")
    first = _SUFFIX.format(1)
    named = [_STANDARD_INPUT if item.path == "-" else item for item in inputs]
    suffixes = [_SUFFIX.format(n + 1) for n in range(MOST_SOURCES)]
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
) -> Separation:
    """Separate one recording in memory. For many, or for long ones, use a `Separator`."""
    options = LocateOptions(sources=sources, azimuth_range=azimuth_range, elevation_range=elevation_range)
    return Separator(model, options, channels=channels, background=background).separate(sound)
