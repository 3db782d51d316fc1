"""Workers on a Dask cluster that shares this file system.

Each Dask thread drives a process of a `Crew`, as the local pool's threads do. That gives a job the
caller's working directory and one BLAS thread without changing the cluster, which a crash leaves standing.
"""

import logging
import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager

from binloc.batch.crew import Crew, WorkerLost
from binloc.batch.outcomes import SchedulerLost
from binloc.batch.parallel import Backend
from binloc.errors import BinlocError, UsageError

_CONNECT_TIMEOUT_S = 10
# Enough to hide the network's delay, and to keep the other threads busy while one has a long file.
_GROUPS_PER_THREAD = 8

logger = logging.getLogger(__name__)


@contextmanager
def connect(job: object, address: str, jobs: int | None) -> Iterator[Backend]:
    """A backend on the scheduler at `address`, which runs at most `jobs` items at a time if that is given."""
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import resolve_address
    except ImportError:
        raise BinlocError(
            '--scheduler needs Dask, which is missing; in a clone of binloc, run: pip install ".[cluster]"'
        ) from None
    try:
        resolve_address(address)  # A client that is given a malformed address hangs when it is closed.
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"{address}: {error}; give an address such as tcp://127.0.0.1:8786") from error
    except OSError as error:
        raise BinlocError(f"{address}: no Dask scheduler answers; start one with `dask scheduler`") from error

    def submit(request: bytes) -> Callable[[], bytes]:
        with connected():
            future = client.submit(Crew.ask, crew, request, pure=False)

        def wait() -> bytes:
            with connected():
                try:
                    return future.result()
                except KilledWorker:
                    raise WorkerLost("the Dask workers that took it died; their logs may say why") from None

        return wait

    @contextmanager
    def connected() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise SchedulerLost(
                f"{address}: the Dask scheduler has gone; restart it and run again"
            ) from error

    def threads() -> int:
        with connected():
            return sum(client.nthreads().values())

    with client:
        if not threads():
            logger.info("%s has no workers yet; waiting for one", address)
        # As a task's result, the crew is copied once to each worker that needs it, is made again if they
        # all die, and is dropped, with its processes, when this client goes.
        crew = client.submit(Crew, pickle.dumps(job), os.getcwd(), pure=False)
        yield Backend(submit, window=lambda: jobs or _GROUPS_PER_THREAD * max(threads(), 1))
