"""The bytes of an input, file or pipe alike, whose start can be looked at without using it up."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from select import select
from typing import BinaryIO, cast

from binloc.errors import BinlocError, UsageError
from binloc.io.raw import Raw

PathLike = str | os.PathLike[str]

STANDARD_STREAM = "-"
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# What is looked at on a pipe stays in memory. Headers with cover art reach a few megabytes.
MAX_PEEK_BYTES = 1 << 26


class Source:
    """An open input. Look at it with `peek`, then take it either in pieces or `whole`."""

    def __init__(self, name: str, file: io.BufferedIOBase, live: bool, stack: ExitStack) -> None:
        self.name = name
        self.live = live
        self.size = None if live else file.seek(0, os.SEEK_END)
        self.raw: Raw | None = None
        self._file = file
        self._stack = stack
        self._peeked = bytearray()

    def peek(self, offset: int, size: int) -> bytes:
        """The bytes at an offset from the start; fewer if the input ends first."""
        with readable(self.name):
            if not self.live:
                self._file.seek(offset)
                return self._file.read(size)
            if offset + size > MAX_PEEK_BYTES:
                raise BinlocError(
                    f"{self.name}: its header is longer than the {MAX_PEEK_BYTES >> 20} MiB "
                    "allowed on a pipe. Save it and give the file's name."
                )
            self._peeked += self._file.read(max(0, offset + size - len(self._peeked)))
            return bytes(self._peeked[offset : offset + size])

    def start_at(self, offset: int) -> None:
        """Make `read` begin at an offset up to which `peek` has looked."""
        if self.live:
            del self._peeked[:offset]
        else:
            self._file.seek(offset)

    def read(self, limit: int) -> bytes:
        """What has arrived, up to `limit` bytes. Waits only when nothing has, and is empty at the end."""
        if self._peeked:
            data = bytes(self._peeked[:limit])
            del self._peeked[:limit]
            return data
        with readable(self.name):
            return self._file.read1(limit)

    def would_wait(self) -> bool:
        """Whether nothing has arrived for `read`. Where that cannot be asked, as on Windows, it may be so."""
        if not self.live or self._peeked:
            return False
        try:
            return not select([self._file], [], [], 0)[0]
        except OSError, ValueError:
            return True

    def whole(self) -> BinaryIO:
        """All of the input as a file with a descriptor. A pipe is spooled to a nameless one."""
        return self.spool(bytes(self._peeked), self._file) if self.live else cast(BinaryIO, self._file)

    def spool(self, head: bytes, rest: io.BufferedIOBase | BinaryIO, size: int | None = None) -> BinaryIO:
        """`head` and what is left of `rest`, cut to `size`, in a file that lasts as long as this input."""
        with spooling(self.name):
            spool = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            spool.write(head)
            shutil.copyfileobj(rest, spool)
            spool.truncate(size)
        return spool


def checked_path(path: object, what: str) -> str:
    """A caller's path as text. `what` names it in the error for anything else."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"{what} is a {type(path).__name__}; give one path")
    return os.fspath(path)


def name_of(path: PathLike) -> str:
    """What messages call an input."""
    return "standard input" if os.fspath(path) == STANDARD_STREAM else os.fspath(path)


@contextmanager
def open_source(path: PathLike, name: str | None = None) -> Iterator[Source]:
    """Open a path or "-". An empty input is refused."""
    name = name or name_of(path)
    with ExitStack() as stack:
        with readable(name):
            standard = os.fspath(path) == STANDARD_STREAM
            file = sys.stdin.buffer if standard else stack.enter_context(open(path, "rb"))
            if file.isatty():
                raise UsageError(f"{name} is a terminal. Pipe a recording in, or give a file's name.")
            source = Source(name, cast(io.BufferedIOBase, file), standard or not file.seekable(), stack)
        source.raw = path if isinstance(path, Raw) else None
        if not source.peek(0, 1):
            raise BinlocError(f"{name}: is empty. Check the step that should have written it.")
        yield source


@contextmanager
def spooling(name: str) -> Iterator[None]:
    """Turn a failure to write a temporary copy of an input into an error that names it."""
    try:
        yield
    except OSError as error:
        raise BinlocError(
            f"{name}: cannot be copied to a temporary file ({error.strerror}). "
            "Set TMPDIR to a folder with room."
        ) from error


@contextmanager
def readable(name: str) -> Iterator[None]:
    """Turn a failure to read an input into an error that names it."""
    try:
        yield
    except IsADirectoryError as error:
        raise BinlocError(f"{name}: is a folder, and one file is needed here. Name a file in it.") from error
    except OSError as error:
        raise BinlocError(
            f"{name}: cannot be read ({error.strerror or error}). Check the name and its permissions."
        ) from error
