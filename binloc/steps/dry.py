"""The sound that `render` plays: noise, a file, or the files of a folder in turn."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np

from binloc.batch.inputs import find_inputs
from binloc.core.features.stft import resample
from binloc.core.simulation.rendering import BLOCK_SAMPLES, Dry, loudest_start
from binloc.errors import BinlocError
from binloc.io.audio import open_any
from binloc.io.source import PathLike

log = logging.getLogger(__name__)

# A longer sound waits on disk, so that memory does not grow with its length.
_SPOOL_BYTES = 8 << 20
_SAMPLE_BYTES = np.dtype(np.float32).itemsize


def dry_files(dry: PathLike | None) -> list[str]:
    """The audio files that DRY names; none for noise."""
    return [] if dry is None else [found.path for found in find_inputs([dry], features=False)]


@contextmanager
def loaded(path: PathLike, rate_hz: int, duration_s: float | None) -> Iterator[Dry]:
    """A file, or "-", as mono at this rate: all of it, or its most sounding `duration_s`."""
    with tempfile.SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        with open_any(path) as audio:
            if audio.channel_count > 1:
                log.info("%s: playing the average of its %d channels", audio.name, audio.channel_count)
            # `resample` takes pairs of channels.
            pairs = (block.mean(axis=1, keepdims=True).repeat(2, axis=1) for block in audio.blocks())
            sounding = False
            for block in resample(pairs, audio.rate_hz, rate_hz):
                sounding = sounding or bool(block.any())
                spool.write(block[:, 0].tobytes())
        if not sounding:
            raise BinlocError(f"{os.fspath(path)}: is silent, or its channels cancel. Give a mono sound.")
        start, samples = 0, spool.tell() // _SAMPLE_BYTES
        if duration_s is not None and (wanted := round(duration_s * rate_hz)) < samples:
            start, samples = loudest_start(_replay(spool, 0, samples), wanted), wanted
        yield partial(_replay, spool, start, samples)


def _replay(spool: IO[bytes], start: int, samples: int) -> Iterator[np.ndarray]:
    spool.seek(start * _SAMPLE_BYTES)
    for done in range(0, samples, BLOCK_SAMPLES):
        yield np.frombuffer(spool.read(min(BLOCK_SAMPLES, samples - done) * _SAMPLE_BYTES), np.float32)
