"""What became of an item of a batch, and the one way in which a job's failure is caught and worded."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from binloc.errors import BinlocError, UsageError

logger = logging.getLogger(__name__)


class SchedulerLost(BinlocError):
    """The cluster went away in the middle of a batch."""


@dataclass(frozen=True)
class Outcome[T, R]:
    """A value that a job gave for `items[index]`, or, with `error` set and `value` None, why it failed."""

    index: int
    item: T
    value: R
    error: str | None = None


def failure[T](index: int, item: T, error: Exception) -> Outcome[T, Any]:
    """The outcome of an item that raised this error."""
    message = str(error) if isinstance(error, BinlocError) else f"{name_of(item)}: {explain(error)}"
    return Outcome(index, item, None, message)


def attempt[T, R](job: Callable[[T], Iterable[R]], index: int, item: T) -> Iterator[Outcome[T, R]]:
    """An outcome for each value of the job as it comes, and a last one if the job fails."""
    try:
        for value in job(item):
            yield Outcome(index, item, value)
    except UsageError, BrokenPipeError:
        raise  # Every other item would meet the same.
    except Exception as error:
        logger.debug("%s failed here:", name_of(item), exc_info=True)
        yield failure(index, item, error)


def name_of(item: object) -> str:
    """The file that an item stands for: its `path`, if it is not a name itself."""
    return str(getattr(item, "path", item))


def explain(error: Exception) -> str:
    """Any exception as a message for users."""
    if isinstance(error, BinlocError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "out of memory; run fewer files at a time with -j, or use shorter ones"
    return f"unexpected {type(error).__name__}: {error} (a bug in binloc; -v prints the traceback to report)"
