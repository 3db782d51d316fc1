"""Sound as the Python API takes it: a path, "-", or samples with their rate; and a background."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import inf
from numbers import Number
from typing import IO, NamedTuple, cast

import numpy as np

from binloc.core.features.stft import Settings
from binloc.core.features.windows import Spans
from binloc.core.training.takes import mean_spectra
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import (
    BLOCK_VALUES,
    USUAL_CHANNELS,
    Audio,
    Channels,
    array_audio,
    channel_option,
    open_audio,
)
from binloc.io.recording import Recording, from_samples, open_recording
from binloc.io.source import STANDARD_STREAM, PathLike, spooling

type Sound = PathLike | tuple[np.ndarray, int]
"""A path, "-", or samples (n, channels) with their rate."""
# The mean of less than this is too rough to subtract.
SHORTEST_BACKGROUND_S = 0.25


def checked_sound(sound: object) -> Sound:
    """A caller's sound as a path or a tuple. The samples themselves are checked when they are read."""
    match sound:
        case str() | os.PathLike():
            return sound
        case np.ndarray():
            raise UsageError("samples need their rate: give the pair (samples, rate_hz)")
        case [samples, rate_hz] if not isinstance(samples, str | os.PathLike | Number):
            return cast(Sound, (samples, rate_hz))
    raise UsageError(
        f"a sound is one path or the pair (samples, rate_hz), in that order, and this {type(sound).__name__} "
        "is neither. For many recordings, use a Localizer"
    )


def opened(
    sound: Sound, settings: Settings | None, channels: Channels | None, name: str = "array"
) -> AbstractContextManager[Recording]:
    """Any kind of sound as a recording. Messages call samples by `name`."""
    if isinstance(sound := checked_sound(sound), tuple):
        return nullcontext(from_samples(*sound, settings, channels, name))
    return open_recording(sound, settings, channels)


class Replay(NamedTuple):
    """The same blocks (samples, 2) twice. Read `first` to its end before `second`."""

    audio: Audio
    first: Iterator[np.ndarray]
    second: Iterator[np.ndarray]


@contextmanager
def replaying(sound: Sound, channels: Channels | None) -> Iterator[Replay]:
    """Open sound to be read twice in flat memory. A pipe's samples are kept in a nameless file."""
    sound = checked_sound(sound)
    with _ears(sound, channels) as audio:
        if isinstance(sound, tuple) or (os.fspath(sound) != STANDARD_STREAM and os.path.isfile(sound)):
            yield Replay(audio, audio.blocks(), _reopened(sound, channels, audio))
        else:
            with tempfile.TemporaryFile() as spool:
                yield Replay(audio, _kept(audio, spool), _spooled(spool))


def _ears(sound: Sound, channels: Channels | None) -> AbstractContextManager[Audio]:
    if not isinstance(sound, tuple):
        return open_audio(sound, channels)
    audio = array_audio(*sound, "array")
    audio.choose(channels)
    return nullcontext(audio)


def _reopened(sound: Sound, channels: Channels | None, before: Audio) -> Iterator[np.ndarray]:
    left = before.samples_read
    with _ears(sound, channels) as audio:
        for block in audio.blocks():
            yield block[:left]
            # Not reading on to the end leaves out what a recorder has added since, and a repeated warning.
            if (left := left - len(block)) <= 0:
                return
    raise BinlocError(f"{before.name}: became shorter while it was read. Run again once it is written.")


def _kept(audio: Audio, spool: IO[bytes]) -> Iterator[np.ndarray]:
    for block in audio.blocks():
        with spooling(audio.name):
            spool.write(block.tobytes())
            spool.flush()
        yield block


def _spooled(spool: IO[bytes]) -> Iterator[np.ndarray]:
    spool.seek(0)
    while data := spool.read(BLOCK_VALUES * np.dtype(np.float32).itemsize):
        yield np.frombuffer(data, np.float32).reshape(-1, 2)


class Background(NamedTuple):
    """The mean spectra (4, bins) of a background, and where they came from."""

    spectra: np.ndarray
    name: str
    channels: Channels | None

    def require(self, name: str, channels: Channels | None) -> None:
        """Refuse sound whose ears are other channels, in which the background would be somewhere else."""
        own, theirs = self.channels or USUAL_CHANNELS, channels or USUAL_CHANNELS
        if own != theirs:
            raise BinlocError(
                f"{name}: was read with {channel_option(theirs)}, and the background {self.name} with "
                f"{channel_option(own)}. Add {channel_option(channels or own)}, so that both are read alike"
            )


def read_background(sound: Sound, settings: Settings, channels: Channels | None) -> Background:
    with opened(sound, settings, channels) as recording:
        mean, frames = mean_spectra(Spans(recording.spectra(), settings).segments(0, inf))
    if frames * settings.hop_s < SHORTEST_BACKGROUND_S or not mean.any():
        raise BinlocError(
            f"{recording.name}: is silent or under {SHORTEST_BACKGROUND_S} s. "
            "Give a few seconds of the background alone"
        )
    return Background(mean, recording.name, recording.channels)
