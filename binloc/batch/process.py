"""Settings for a whole process that is binloc's own: the command, or one of its workers.

The Python API leaves its caller's process alone.
"""

import _thread
import gc
import os
import signal
import sys
import threading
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


class Stopped(SystemExit):
    """A signal asked the process to end. As an exception, it removes temporary files on its way out."""

    def __init__(self, number: int) -> None:
        self.number, self.status = signal.Signals(number), 128 + number
        super().__init__(self.status)


def prepare() -> None:
    """Set the process up. Call this before numpy loads, when its BLAS reads the variables."""
    # The thread count changes the last bits of results, and threads only slow matrices this small.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    # For the processes that this one starts: a signal.py among the recordings is not theirs to import,
    # and the semaphores that they free after a `kill -9` are no news.
    os.environ["PYTHONSAFEPATH"] = "1"
    sys.warnoptions.append("ignore:resource_tracker")
    sys.unraisablehook = _stop_again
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
            if signal.getsignal(number) is not _already_stopping:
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
    # A second signal must not cut the cleaning up short. A timer does, if it hangs on a full pipe.
    for other in _STOP_SIGNALS:
        signal.signal(other, _already_stopping)
    _later(_CLEANING_UP_S, lambda: os._exit(128 + number))
    raise Stopped(number)


def _already_stopping(_number: int, _frame: object) -> None:
    pass


def _stop_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception raised in a finalizer, and h5py runs many: raise it again a moment later."""
    if isinstance(stopped := lost.exc_value, Stopped):
        signal.signal(stopped.number, _stop)
        _later(0.01, lambda: _thread.interrupt_main(stopped.number))
    else:
        sys.__unraisablehook__(lost)


def _later(seconds: float, action: Callable[[], object]) -> None:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
