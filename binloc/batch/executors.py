"""One job for each item: here, on local workers or on a Dask cluster, with the same outcomes.

An item is a file's name, or has one as `path`. A job and its values must be picklable, and its code
importable: workers are new processes, and each receives the job once.
"""

import logging
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING

from binloc.batch.outcomes import Outcome, attempt, failure, name_of
from binloc.errors import BinlocError, UsageError
from binloc.io.ownership import is_descriptor

if TYPE_CHECKING:
    from concurrent.futures import Future

    from binloc.batch.workers import Cluster, Pool, Report

# Workers take a few tenths of a second to start, which less work than this does not repay.
_WORTH_WORKERS_S = 2.0
# Files that take about that long. A few of them should not wait while the first is timed.
_WORTH_WORKERS_BYTES = 128 << 20
# The least time over which the pace of a batch is believed.
_TRIAL_S = 0.25
# Short items travel together, for about this long: far above a message's cost, and still a smooth bar.
_GROUP_S = 0.1
# The next items may be far longer than the last ones, and must not all go to one worker.
_MOST_IN_GROUP = 32
_DIED = "its worker process was ended; if memory ran out, run fewer files at a time with -j"


def run[T, R](
    job: Callable[[T], R], items: Iterable[T], *, jobs: int | None = None, scheduler: str | None = None
) -> Generator[Outcome[T, R]]:
    """One outcome for each item, in order. A failure costs only its item, but a UsageError ends the batch.

    `jobs` items run at a time: by default one for each core, if the batch is big enough to gain.
    `scheduler` is the address of a Dask cluster that shares this file system.
    """
    return stream(partial(_once, job), items, jobs=jobs, scheduler=scheduler)


def stream[T, R](
    job: Callable[[T], Iterable[R]],
    items: Iterable[T],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Generator[Outcome[T, R]]:
    """Like `run` for a job that yields: an outcome for each value, then one more if the item fails midway.

    Values made in this process, as those of standard input always are, are handed on as they come.
    A worker sends an item's values when it has them all.
    """
    if jobs is not None and jobs < 1:
        raise UsageError(f"{jobs} jobs were asked for; give 1 or more")
    items, done = list(items), 0
    count = min(jobs or _cores(), len(items))
    if scheduler is None:
        if count <= 1:
            for index, item in enumerate(items):
                yield from attempt(job, index, item)
            return
        if jobs is None and not _large(items[:count]):
            done = yield from _until_workers_pay(job, items)
        if done == len(items):
            return

    from binloc.batch import workers  # Late, so that a serial run starts sooner.

    with workers.local(job, count) if scheduler is None else workers.cluster(job, scheduler, jobs) as pool:
        yield from _in_order(pool, job, items, done)


def _in_order[T, R](
    pool: Pool | Cluster, job: Callable[[T], Iterable[R]], items: Sequence[T], start: int
) -> Iterator[Outcome[T, R]]:
    """The outcomes of the items from `start` on, which go to the workers in groups."""
    from concurrent.futures import BrokenExecutor

    def send(group: Iterable[int]) -> Future[Report]:
        return pool.submit([(index, items[index]) for index in group])

    def alone(index: int) -> Iterator[Outcome[T, R]]:
        try:
            yield from _replay(pool.result(send([index])))
        except BrokenExecutor:
            pool.reset()
            yield failure(index, items[index], BinlocError(f"{name_of(items[index])}: {_DIED}"))

    def stays_here(index: int) -> bool:
        return index == len(items) or is_descriptor(name_of(items[index]))

    size = 1
    waiting: deque[tuple[range, Future[Report]]] = deque()
    while waiting or start < len(items):
        window = pool.window()
        while len(waiting) < window and not stays_here(start):
            # Groups shrink toward the end, so that the workers finish together.
            stop = start + max(1, min(size, (len(items) - start) // window))
            group = range(start, next(filter(stays_here, range(start, stop)), stop))
            waiting.append((group, send(group)))
            start = group.stop
        if not waiting:
            yield from attempt(job, start, items[start])
            start += 1
            continue
        group, future = waiting.popleft()
        try:
            report = pool.result(future)
        except BrokenExecutor:
            # One death fails all that a pool has not finished, so only an item that runs alone is to blame.
            pool.reset()
            for index in group:
                yield from alone(index)
            waiting = deque((later, send(later) if pool.lost(sent) else sent) for later, sent in waiting)
        else:
            size = min(int(_GROUP_S * len(group) / (report.elapsed_s + 1e-9)), _MOST_IN_GROUP)
            yield from _replay(report)


def _replay(report: Report) -> Iterator[Outcome]:
    for event in report.events:
        if isinstance(event, UsageError):
            raise event
        if isinstance(event, Outcome):
            yield event
        elif (logger := logging.getLogger(event.name)).isEnabledFor(event.levelno):
            logger.handle(event)


def _once[T, R](job: Callable[[T], R], item: T) -> tuple[R]:
    return (job(item),)


def _cores() -> int:
    """Those that this process may use, which under Slurm or taskset are fewer than the machine has."""
    # macOS and Windows have no affinity to ask for.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _large(items: Sequence[object]) -> bool:
    sizes = [0]
    for item in items:
        with suppress(OSError, ValueError):  # The job will report it.
            sizes.append(os.path.getsize(name_of(item)))
    return sum(sizes) - max(sizes) > _WORTH_WORKERS_BYTES


def _until_workers_pay[T, R](
    job: Callable[[T], Iterable[R]], items: Sequence[T]
) -> Generator[Outcome[T, R], None, int]:
    """Run items here until their pace shows that workers would gain, and return how many were run."""
    started = monotonic()
    for index, item in enumerate(items):
        yield from attempt(job, index, item)
        elapsed_s, left = monotonic() - started, len(items) - index - 1
        if index == 0 and elapsed_s < _WORTH_WORKERS_S:
            started += elapsed_s  # The first item also builds the job's tables, so it is no guide.
        elif left > 1 and elapsed_s > _TRIAL_S and left * elapsed_s / max(index, 1) > _WORTH_WORKERS_S:
            return index + 1
    return len(items)
