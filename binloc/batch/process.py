"""Settings for a whole process that is binloc's own: the command, or one of its workers.

The Python API leaves its caller's process alone.
"""

import _thread
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_CLEANING_UP_S = 15
# Larger than any block's temporaries, and small enough that long-lived tables still go back to the system.
_HEAP_BLOCK_BYTES = 8 << 20


class Stopped(BaseException):
    """A signal asked the process to end. As an exception, it removes temporary files on its way out."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


_dropped: Stopped | None = None


def prepare() -> None:
    """Set the process up. Call this before numpy loads, when its BLAS reads the variables."""
    # The thread count changes the last bits of results, and threads only slow matrices this small.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    # For the processes that this one starts: a signal.py among the recordings is not theirs to import,
    # and the semaphores that they free after a `kill -9` are no news.
    os.environ["PYTHONSAFEPATH"] = "1"
    sys.warnoptions.append("ignore:resource_tracker")
    sys.unraisablehook = _catch_dropped
    # glibc returns freed memory to the system, and faults it in again for the next block of sound,
    # until it has seen one larger allocation freed. These pages are never touched.
    bytes(_HEAP_BLOCK_BYTES)


@contextmanager
def stoppable(handler: Callable[[int, object], None] | signal.Handlers | None = None) -> Iterator[None]:
    """Have Ctrl-C, `kill` and a hang-up raise Stopped, unless they are ignored, as under nohup."""
    heeded = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, _stop if handler is None else handler) for number in heeded}
    try:
        yield
    finally:
        for number, earlier in before.items():
            if signal.getsignal(number) is not _stop_again:
                signal.signal(number, earlier)


@contextmanager
def importing() -> Iterator[None]:
    """Load libraries, before there is anything to clean up."""
    # Modules are never garbage, so the collector need not search them, now or at exit.
    gc.disable()
    try:
        # Extension modules that meet an exception while loading abort, or blame the installation.
        with stoppable(signal.SIG_DFL):
            yield
    finally:
        gc.freeze()
        gc.enable()


def _stop(number: int, _frame: object) -> None:
    for other in _STOP_SIGNALS:
        signal.signal(other, _stop_again)
    threading.Thread(target=_insist, args=(number,), daemon=True).start()
    raise Stopped(number)


def _insist(number: int) -> None:
    """Repeat the signal, and end the process if cleaning up hangs, as on a full pipe."""
    for _ in range(_CLEANING_UP_S * 100):
        time.sleep(0.01)
        _thread.interrupt_main(signal.Signals(number))
    os._exit(128 + number)


def _stop_again(_number: int, _frame: object) -> None:
    """A second signal must not cut the cleaning up short, so it acts only if the first was dropped."""
    global _dropped
    stopped, _dropped = _dropped, None
    if stopped:
        raise stopped


def _catch_dropped(lost: sys.UnraisableHookArgs) -> None:
    """Python drops an exception raised in a finalizer, and h5py runs many."""
    global _dropped
    if isinstance(lost.exc_value, Stopped):
        _dropped = lost.exc_value
    else:
        sys.__unraisablehook__(lost)
