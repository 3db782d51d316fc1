"""Jobs for the tests of batches. Workers import them, so this module stays light."""

import logging
import os
import signal
import time
from pathlib import Path

from binloc.errors import BinlocError, UsageError


def eventful(name):
    logging.getLogger("binloc.job").info("starting %s", name)
    if name == "bad":
        raise BinlocError("bad: is bad")
    if name == "bug":
        raise KeyError("oops")
    if name == "usage":
        raise UsageError("wrong options")
    if name == "fatal":
        os.kill(os.getpid(), signal.SIGKILL)
    return name.upper()


def rows(name):
    yield f"{name}1"
    if name == "bad":
        raise BinlocError("bad: ends badly")
    yield f"{name}2"


def whereabouts(name):
    return {"pid": os.getpid(), "cwd": os.getcwd(), "threads": os.environ.get("OPENBLAS_NUM_THREADS")}


def slow_parent(name):
    time.sleep(0.02)
    return os.getppid()


def touch(path):
    Path(path).touch()


def hang(path):
    """Holds a file, named after the worker, that only an orderly exit removes."""
    held = Path(f"{path}.{os.getpid()}")
    try:
        held.touch()
        for _ in range(60_000):
            time.sleep(0.01)
    finally:
        held.unlink()


class Counting:
    """Counts its calls, which shows how often it was sent."""

    calls = 0

    def __call__(self, name):
        self.calls += 1
        return os.getpid(), self.calls


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)
    return result
