"""Executors that run one job on groups of items: a process pool here, or a Dask cluster."""

import _thread
import functools
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future, ProcessPoolExecutor
from contextlib import contextmanager
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, wait
from multiprocessing.context import SpawnContext, SpawnProcess
from multiprocessing.sharedctypes import RawArray
from types import ModuleType
from typing import Any, NamedTuple

from binloc.batch import process
from binloc.batch.outcomes import Outcome, SchedulerLost, attempt
from binloc.errors import BinlocError, UsageError

# Results leave in order, so the other workers need this much to do while one has a long file.
_GROUPS_PER_WORKER = 8
_CONNECT_TIMEOUT_S = 10
# Time to remove temporary files. Only a worker that is stuck outside Python needs more.
_GRACE_S = 5.0
# The standard pool waits on Windows with a call that takes no more handles.
_MOST_WORKERS = 61 if sys.platform == "win32" else sys.maxsize

type Group = list[tuple[int, Any]]

logger = logging.getLogger(__name__)


class Report(NamedTuple):
    """All that happened to a group of items, in order."""

    events: list[Outcome | logging.LogRecord | UsageError]
    elapsed_s: float


class Pool:
    """Processes that each receive a pickled job once, and run it in `folder` with one BLAS thread."""

    def __init__(self, job: bytes, folder: str, workers: int) -> None:
        self._job, self._folder, self._workers = job, folder, min(workers, _MOST_WORKERS)
        self._executor: ProcessPoolExecutor | None = None

    def window(self) -> int:
        """How many groups may be out at once, which bounds the memory of waiting results."""
        return _GROUPS_PER_WORKER * self._workers

    def submit(self, group: Group) -> Future[Report]:
        if self._executor is None:
            # Workers watch this pipe, which closes however the batch or this process ends.
            theirs, ours = multiprocessing.Pipe(duplex=False)
            self._dismiss = weakref.finalize(self, ours.close)
            # In shared memory, or each worker would have to start and read it before the next could.
            job = RawArray("c", len(self._job))
            memoryview(job).cast("B")[:] = self._job
            self._executor = ProcessPoolExecutor(
                self._workers, _Context(), _start, (job, self._folder, theirs)
            )
        try:
            with _holding_ctrl_c():
                return self._executor.submit(_work, group)
        except BrokenExecutor as error:
            # In its turn, after the results that came before.
            failed: Future[Report] = Future()
            failed.set_exception(error)
            return failed

    def result(self, future: Future[Report]) -> Report:
        """A group's report, or BrokenExecutor if a worker died. Then `reset` comes before the next group."""
        return future.result()

    def lost(self, future: Future[Report]) -> bool:
        """Whether a group that was out at a `reset` must be sent again."""
        return future.exception() is not None

    def reset(self) -> None:
        """Stop the workers, even in the middle of an item, and wait until they have cleaned up."""
        if self._executor:
            self._dismiss()
            self._executor.shutdown()
            self._executor = None


class _Process(SpawnProcess):
    _starting = threading.Lock()

    def start(self) -> None:
        """Start from any caller, though spawning would run its script again and refuse a Dask worker."""
        caller = multiprocessing.current_process()
        with self._starting:
            before = sys.modules["__main__"], caller.daemon
            sys.modules["__main__"], caller.daemon = ModuleType("__main__"), False
            try:
                super().start()
            finally:
                sys.modules["__main__"], caller.daemon = before


@contextmanager
def _holding_ctrl_c() -> Iterator[None]:
    """Where the system can. Workers started meanwhile hold it too, before `_start` can ignore it."""
    mask = getattr(signal, "pthread_sigmask", None)
    before = mask and mask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, before)


class _Context(SpawnContext):
    """Not forking, which would copy the caller's BLAS threads and held locks."""

    Process = _Process


# In a worker: the job, whether it is at work, and whether the batch has ended.
_job: Callable[[], Callable[[Any], Iterable[Any]]]
_busy, _dismissed = threading.Lock(), threading.Event()


def _start(job: Any, folder: str, lifeline: Connection) -> None:
    global _job
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches workers too, but is the parent's to act on.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Workers are ended by it, even if the parent ignores it.
    process.prepare()
    os.chdir(folder)
    _job = functools.cache(lambda: pickle.loads(job))  # Only now may numpy load.
    threading.Thread(target=_watch, args=(lifeline,), daemon=True).start()


def _watch(lifeline: Connection) -> None:
    wait([lifeline])
    _dismissed.set()
    parent, deadline = multiprocessing.parent_process(), time.monotonic() + _GRACE_S
    # A parent that lives may be reading a result, and would wait for ever for the rest of it.
    while (_busy.locked() or (parent and parent.is_alive())) and time.monotonic() < deadline:
        _thread.interrupt_main(signal.SIGTERM)  # which does nothing outside `stoppable`
        time.sleep(0.01)
    os._exit(1)


class _Recorder(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        self.queue.append(record)  # type: ignore[attr-defined]


def _work(group: Group) -> Report:
    events: Any = []
    if _dismissed.is_set():
        return Report(events, 0.0)
    job, started = _job(), time.monotonic()
    ours = logging.getLogger("binloc")
    ours.handlers = [_Recorder(events)]
    ours.setLevel(logging.DEBUG)  # The parent chooses what to show.
    try:
        with _busy, process.stoppable():
            for index, item in group:
                for outcome in attempt(job, index, item):
                    events.append(outcome)
    except UsageError as error:
        events.append(error)
    except process.Stopped as stopped:
        os._exit(stopped.status)
    return Report(events, time.monotonic() - started)


class _Pools:
    """A pool of one for each thread of a Dask worker.

    That gives a job the caller's folder and one BLAS thread without changing the cluster, which a crash
    leaves standing.
    """

    def __init__(self, job: bytes, folder: str) -> None:
        self._job, self._folder = job, folder
        self._pools: dict[int, Pool] = {}

    def __reduce__(self) -> tuple[type[_Pools], tuple[bytes, str]]:
        """A copy on another machine starts processes of its own."""
        return _Pools, (self._job, self._folder)

    def work(self, group: Group) -> Report:
        if not os.path.isdir(self._folder):
            raise BinlocError(
                f"{self._folder}: a worker cannot see this working directory; "
                "run binloc from a folder that every machine has at the same path"
            )
        pool = self._pools.setdefault(threading.get_ident(), Pool(self._job, self._folder, 1))
        try:
            return pool.submit(group).result()
        except BrokenExecutor:
            pool.reset()
            raise


class Cluster:
    """Like a `Pool`, on a Dask cluster that shares this file system. At most `jobs` groups are out."""

    def __init__(self, job: bytes, client: Any, address: str, jobs: int | None) -> None:
        self._client, self._address, self._jobs = client, address, jobs
        if not self._threads():
            logger.info("%s has no workers yet; waiting for one", address)
        # As a task's result, this is copied once to each worker that needs it, is made again if they all
        # die, and is dropped, with its processes, when the client goes.
        self._pools = client.submit(_Pools, job, os.getcwd(), pure=False)

    def window(self) -> int:
        return self._jobs or _GROUPS_PER_WORKER * max(self._threads(), 1)

    def submit(self, group: Group) -> Future[Report]:
        with self._connected():
            # Not `get_executor`, whose futures never end if the scheduler dies while one is fetched.
            return self._client.submit(_Pools.work, self._pools, group, pure=False)

    def result(self, future: Future[Report]) -> Report:
        with self._connected():
            return future.result()

    def lost(self, future: Future[Report]) -> bool:
        return False

    def reset(self) -> None:
        """The cluster replaces its own workers."""

    def _threads(self) -> int:
        with self._connected():
            return sum(self._client.nthreads().values())

    @contextmanager
    def _connected(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker as error:
            raise BrokenExecutor from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise SchedulerLost(
                f"{self._address}: the Dask scheduler has gone; restart it and run again"
            ) from error


@contextmanager
def local(job: object, workers: int) -> Iterator[Pool]:
    """Up to this many processes on this machine."""
    pool = Pool(pickle.dumps(job), os.getcwd(), workers)
    try:
        yield pool
    finally:
        pool.reset()


@contextmanager
def cluster(job: object, address: str, jobs: int | None) -> Iterator[Cluster]:
    """The workers of the Dask scheduler at `address`."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise BinlocError(
            '--scheduler needs Dask, which is missing; in a clone of binloc, run: pip install ".[cluster]"'
        ) from None
    logging.getLogger("distributed.client").addFilter(_if_verbose)
    try:
        resolve_address(address)  # A client that is given a malformed address hangs when it is closed.
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"{address}: {error}; give an address such as tcp://127.0.0.1:8786") from error
    except OSError as error:
        raise BinlocError(f"{address}: no Dask scheduler answers; start one with `dask scheduler`") from error
    with client:
        yield Cluster(pickle.dumps(job), client, address, jobs)


def _if_verbose(_record: logging.LogRecord) -> bool:
    """Dask's client logs tracebacks for a lost scheduler, which has a message of ours."""
    return logger.isEnabledFor(logging.DEBUG)
