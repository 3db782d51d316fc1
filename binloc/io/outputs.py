"""Outputs that appear whole or not at all, and the `.partial` files that hold incomplete ones."""

import functools
import itertools
import logging
import os
import platform
import re
import shutil
import stat
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from binloc.errors import BinlocError, UsageError
from binloc.io.ownership import KINDS, is_file, is_stream, refuse_overwrite
from binloc.io.source import STANDARD_STREAM, PathLike

# A writer that cannot be asked whether it still runs has its file left alone this long.
ABANDONED_AFTER_S = 7 * 24 * 3600

_HOST = f"{zlib.crc32(os.fsencode(platform.node())):08x}"
_TEMPORARY = re.compile(r"\.binloc-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-[0-9a-f]{12}\.tmp")

logger = logging.getLogger(__name__)


@contextmanager
def replacing(path: PathLike, kind: str) -> Iterator[Path]:
    """Yield an empty hidden file to write, which becomes `path` if the block ends without an exception.

    A symbolic link is followed. A device, a FIFO or "-" is not replaced: it is sent the finished file.
    The temporary name ends in `.tmp`, so tell the format to libraries that would guess it.
    """
    name = os.fspath(path)
    refuse_overwrite([name], kind)
    with writable(name):
        if is_stream(name):
            with _temporary(Path(tempfile.gettempdir())) as draft:
                draft.chmod(0o600)
                yield draft
                _send(draft, name)
        else:
            target = _followed(name)
            with _temporary(target.parent) as draft:
                _inherit_permissions(draft, target)
                yield draft
                _publish(draft, target)


@contextmanager
def whole_or_partial(
    name: str,
    kind: str,
    complete: Callable[[], bool],
    inputs_of: Callable[[Path], Iterable[str]],
    *,
    live: bool = False,
) -> Iterator[Path]:
    """Yield a file for a batch's results, which becomes NAME if they are complete and else NAME.partial.

    Make would take an incomplete NAME for done. `live` results cannot be made again, so they are written
    to the partial file itself and outlast any failure. `inputs_of` lists what an earlier one was made from.
    """
    refuse_overwrite([name], kind)
    target = _followed(name)

    def free_partial() -> Path:
        numbered = (Path(f"{target}.{number}.partial") for number in itertools.count(2))
        for path in itertools.chain([Path(f"{target}.partial")], numbered):
            # It goes only if it can be made again. An empty one may be a live run's that has just begun.
            if path.is_file() and KINDS[kind].recognises(path) and all(map(is_file, inputs_of(path))):
                path.unlink()
            if not os.path.lexists(path):
                break
        return path

    with writable(name), _temporary(target.parent) as draft:
        _inherit_permissions(draft, target)
        if live:
            draft = draft.rename(free_partial())
        try:
            yield draft
            if complete():
                _publish(draft, target)
                free_partial()
            elif not live:
                draft = draft.rename(free_partial())
        finally:
            if draft.suffix == ".partial" and draft.exists():
                if draft.stat().st_size:
                    logger.warning("%s is incomplete, so it was saved as %s", name, draft)
                else:
                    draft.unlink()


@contextmanager
def writable(name: str) -> Iterator[None]:
    """Turn a failure to write into an error that names the output."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = "standard output" if name == STANDARD_STREAM else name
        reason = os.strerror(error.errno) if error.errno else error
        raise BinlocError(
            f"{name}: cannot be written ({reason}). Check the name, the permissions and the free space."
        ) from error


def refuse_terminal(path: PathLike) -> None:
    """Keep binary output off the screen."""
    if os.fspath(path) in (STANDARD_STREAM, "/dev/stdout") and sys.stdout.isatty():
        raise UsageError("the output is binary and standard output is a terminal. Pipe it, or give -o FILE.")


def _followed(name: str) -> Path:
    return Path(os.path.realpath(name) if os.path.islink(name) else name)


def _send(finished: Path, target: str) -> None:
    with finished.open("rb") as content:
        if target == STANDARD_STREAM:
            shutil.copyfileobj(content, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        else:
            with open(target, "ab") as stream:
                shutil.copyfileobj(content, stream)


def _inherit_permissions(draft: Path, target: Path) -> None:
    """Before anything is written, so that private results are never open to others."""
    if not target.exists():
        return
    earlier = target.stat()
    # Only root may give a file away, and only a group's members may choose it. Windows has neither.
    for owners in (-1, earlier.st_gid), (earlier.st_uid, -1):
        with suppress(OSError, AttributeError):
            os.chown(draft, *owners)
    with suppress(PermissionError):  # FAT and some network disks keep no permissions.
        shutil.copystat(target, draft)  # Unlike the mode alone, this takes access control lists along.
        draft.chmod(earlier.st_mode | stat.S_IWUSR)
        os.utime(draft)


def _publish(draft: Path, target: Path) -> None:
    with suppress(FileNotFoundError, PermissionError):
        shutil.copymode(target, draft)  # It may be read-only, which the draft could not be until now.
    draft.replace(target)


@contextmanager
def _temporary(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    # A folder may be writable without being listable.
    with suppress(PermissionError):
        _sweep(folder.absolute())
    path = folder / f".binloc-{_HOST}-{os.getpid()}-{os.urandom(6).hex()}.tmp"
    try:
        path.touch(exist_ok=False)
        yield path
    finally:
        path.unlink(missing_ok=True)


@functools.lru_cache(maxsize=4096)
def _sweep(folder: Path) -> None:
    """Remove what killed writers left. Once for each folder, or a large batch would take quadratic time."""
    for found in filter(None, map(_TEMPORARY.fullmatch, os.listdir(folder))):
        path = folder / found[0]
        # It may be another user's, or another process may be sweeping too.
        with suppress(OSError):
            old = time.time() - path.stat().st_mtime > ABANDONED_AFTER_S
            if old or (found["host"] == _HOST and _has_ended(int(found["pid"]))):
                path.unlink()


def _has_ended(pid: int) -> bool:
    try:
        if sys.platform != "win32":  # where this would end the process, not ask after it
            os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False
