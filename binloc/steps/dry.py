"""The sound that `render` plays: a file, the files of a folder in turn, or samples."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import IO

import numpy as np
import soxr

from binloc.batch.inputs import find_inputs
from binloc.core.simulation.rendering import loudest_start
from binloc.errors import BinlocError
from binloc.io.audio import Audio, array_audio, open_any
from binloc.io.source import spooling
from binloc.steps.sounds import Sound, checked_sound

log = logging.getLogger(__name__)

# More sound than this waits on disk, so that memory does not grow with its length.
_SPOOL_BYTES = 8 << 20
_SAMPLE_BYTES = np.dtype(np.float32).itemsize


@dataclass(frozen=True)
class Spooled:
    """A stretch of a spool's samples, as a `Dry`."""

    spool: IO[bytes]
    start: int
    samples: int

    def __len__(self) -> int:
        return self.samples

    def __getitem__(self, span: slice, /) -> np.ndarray:
        start, stop, _ = span.indices(self.samples)
        self.spool.seek((self.start + start) * _SAMPLE_BYTES)
        return np.frombuffer(self.spool.read((stop - start) * _SAMPLE_BYTES), np.float32)


def dry_sounds(dry: Sound | None) -> list[Sound]:
    """The sounds that DRY stands for; none for noise."""
    if dry is None:
        return []
    if isinstance(dry := checked_sound(dry), tuple):
        return [dry]
    return [found.path for found in find_inputs([dry], features=False)]


def new_spool() -> IO[bytes]:
    """A place for `load` to keep any number of sounds, until it is closed."""
    return tempfile.SpooledTemporaryFile(_SPOOL_BYTES)


def load(sound: Sound, spool: IO[bytes], rate_hz: int, duration_s: float | None = None) -> Spooled:
    """A sound as mono at this rate: all of it, or its most sounding `duration_s`."""
    start, sounding = spool.seek(0, os.SEEK_END) // _SAMPLE_BYTES, False
    with _opened(sound) as audio:
        if audio.channel_count > 1:
            log.info("%s: playing the average of its %d channels", audio.name, audio.channel_count)
        for block in _mono(audio, rate_hz):
            sounding = sounding or bool(block.any())
            with spooling(audio.name):
                spool.write(block.tobytes())
                spool.flush()
    if not sounding:
        raise BinlocError(f"{audio.name}: is silent, or its channels cancel. Give a mono sound.")
    whole = Spooled(spool, start, spool.tell() // _SAMPLE_BYTES - start)
    if duration_s is not None and (wanted := round(duration_s * rate_hz)) < len(whole):
        return Spooled(spool, start + loudest_start(whole, wanted), wanted)
    return whole


def _opened(sound: Sound) -> AbstractContextManager[Audio]:
    if not isinstance(sound := checked_sound(sound), tuple):
        return open_any(sound)
    samples, rate_hz = sound
    samples = np.asarray(samples)
    return nullcontext(array_audio(samples[:, None] if samples.ndim == 1 else samples, rate_hz, "dry"))


def _mono(audio: Audio, rate_hz: int) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(audio.rate_hz, rate_hz, 1)
    for block in audio.blocks():
        yield stream.resample_chunk(block.mean(axis=1))
    yield stream.resample_chunk(np.empty(0, np.float32), last=True)
