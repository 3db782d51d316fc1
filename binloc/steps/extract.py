"""Turning audio into feature files, one or a batch at a time."""

import logging
import os
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from binloc.batch.executors import run
from binloc.batch.inputs import Input, mirror
from binloc.batch.outcomes import Outcome
from binloc.core.features.stft import Settings
from binloc.errors import UsageError
from binloc.io.audio import Channels, open_audio
from binloc.io.features import Origin, origin_of, write_features
from binloc.io.formats import FEATURE_SUFFIX
from binloc.io.ownership import is_file, is_stream, refuse_overwrite
from binloc.io.recording import open_recording
from binloc.io.source import PathLike

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extraction:
    """An input and the feature file that it becomes."""

    path: str
    output: str


class _Checksum:
    """Of samples rather than of a file's bytes, so that a pipe or another container gives the same."""

    crc32: int | None = None

    def add(self, block: np.ndarray) -> np.ndarray:
        self.crc32 = zlib.crc32(block.data, self.crc32 or 0)
        return block


def extract(
    source: PathLike,
    output: PathLike,
    *,
    settings: Settings | None = None,
    channels: Channels | None = None,
) -> None:
    """Write the features of one recording. Either name may be "-", for stdin or stdout.

    `channels` are those of the left and right ears, counted from 1.
    """
    if not all(isinstance(name, str | os.PathLike) for name in (source, output)):
        raise UsageError("extract takes one path to read and one to write; for many, call it for each")
    refuse_overwrite([output], "features", [source])
    checksum = _Checksum()
    with open_recording(source, settings, channels, checksum.add) as recording:

        def origin() -> Origin:
            return Origin(recording.source_rate_hz, recording.duration_s, recording.channels, checksum.crc32)

        write_features(output, recording.settings, recording.spectra(), origin)
    logger.debug("%s: extracted to %s", source, output)


def plan(inputs: Sequence[Input], output: PathLike, files_from: str | None = None) -> list[Extraction]:
    """Where each input goes: to `output` if that is "-" or ends in .h5, or else below that folder."""
    output = os.fspath(output)
    if output == "-" or output.lower().endswith(FEATURE_SUFFIX):
        if len(inputs) != 1:
            raise UsageError(f"{output}: takes one input, but there are {len(inputs)}; give -o a folder")
        planned = [Extraction(inputs[0].path, output)]
    elif any(item.path == "-" for item in inputs):
        raise UsageError(f"standard input has no name to take in {output}; give -o FILE.h5 or -o -")
    else:
        planned = [Extraction(path, name) for name, path in mirror(inputs, output, FEATURE_SUFFIX).items()]
    refuse_overwrite(
        [task.output for task in planned], "features", [files_from, *(task.path for task in planned)]
    )
    return planned


def extract_all(
    planned: Sequence[Extraction],
    *,
    settings: Settings | None = None,
    channels: Channels | None = None,
    update: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Outcome[Extraction, bool]]:
    """Carry a plan out as the outcomes are read. A value is true where `update` kept an earlier output."""
    if any(is_stream(task.output) for task in planned):
        scheduler = None  # A worker's stdout is not ours.
    return run(partial(_carry_out, settings, channels, update), planned, jobs=jobs, scheduler=scheduler)


def _carry_out(settings: Settings | None, channels: Channels | None, update: bool, task: Extraction) -> bool:
    kept = update and _is_current(task, settings or Settings(), channels)
    if not kept:
        extract(task.path, task.output, settings=settings, channels=channels)
    return kept


def _is_current(task: Extraction, settings: Settings, channels: Channels | None) -> bool:
    """Names and times cannot tell: renaming a take, or copying another over it, may leave it older."""
    if not (is_file(task.path) and is_file(task.output)):
        return False
    if os.stat(task.output).st_mtime_ns <= os.stat(task.path).st_mtime_ns:
        return False  # Make, too, must find it up to date.
    stored = origin_of(task.output, settings)
    if stored is None or stored.samples_crc32 is None or stored.channels != channels:
        return False
    checksum = _Checksum()
    with open_audio(task.path, channels) as audio:
        for block in audio.blocks():
            checksum.add(block)
    return (stored.source_rate_hz, stored.samples_crc32) == (audio.rate_hz, checksum.crc32)
