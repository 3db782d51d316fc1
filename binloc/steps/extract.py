"""Turning audio into feature files, one or a batch at a time."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from binloc.batch.executors import run
from binloc.batch.inputs import Input, mirror
from binloc.batch.outcomes import Outcome
from binloc.core.features.stft import Settings
from binloc.errors import UsageError
from binloc.io.features import is_current, write_features
from binloc.io.formats import FEATURE_SUFFIX
from binloc.io.ownership import refuse_overwrite
from binloc.io.recording import open_recording

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extraction:
    """An input and the feature file that it becomes."""

    path: str
    output: str


def extract(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    settings: Settings | None = None,
    channels: tuple[int, int] | None = None,
) -> None:
    """Write the features of one recording. Either name may be "-", for stdin or stdout.

    `channels` are those of the left and right ears, counted from 1.
    """
    source, output = os.fspath(source), os.fspath(output)
    refuse_overwrite([output], "features", [source])
    with open_recording(source, settings, channels) as recording:
        write_features(recording, output)
    logger.debug("%s: extracted to %s", source, output)


def plan(
    inputs: Sequence[Input], output: str | os.PathLike[str], files_from: str | None = None
) -> list[Extraction]:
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


def outdated(
    planned: Sequence[Extraction],
    *,
    settings: Settings | None = None,
    channels: tuple[int, int] | None = None,
) -> list[Extraction]:
    """Those whose output is missing, damaged, no newer than its input, or made with other options."""
    return [
        task
        for task in planned
        if not (_is_newer(task) and is_current(task.output, settings or Settings(), channels))
    ]


def extract_all(
    planned: Sequence[Extraction],
    *,
    settings: Settings | None = None,
    channels: tuple[int, int] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Outcome[Extraction, None]]:
    """Carry a plan out as the outcomes are read, going on past inputs that fail."""
    if any(task.output == "-" for task in planned):
        scheduler = None  # A worker's stdout is not ours.
    return run(partial(_carry_out, settings, channels), planned, jobs=jobs, scheduler=scheduler)


def _carry_out(settings: Settings | None, channels: tuple[int, int] | None, task: Extraction) -> None:
    extract(task.path, task.output, settings=settings, channels=channels)


def _is_newer(task: Extraction) -> bool:
    if "-" not in (task.path, task.output):
        with suppress(OSError):
            return os.stat(task.output).st_mtime_ns > os.stat(task.path).st_mtime_ns
    return False
