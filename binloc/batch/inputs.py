"""From the names on a command line to the files that they mean, and to the outputs that mirror them."""

import logging
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from binloc.errors import BinlocError, UsageError
from binloc.io.formats import AUDIO_SUFFIXES, FEATURE_SUFFIX
from binloc.io.ownership import refuse_file
from binloc.io.raw import RAW_SUFFIXES, Raw, read_like
from binloc.io.source import PathLike

_NAMES_SHOWN = 3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """`path` is as given, or "-" for stdin. `relative` is below the folder given, or the bare name."""

    path: str
    relative: PurePosixPath


@dataclass(frozen=True)
class Listing:
    """Inputs that have been found, and the name of them all for a message that blames no single one."""

    paths: list[str]
    name: str


def listing(
    inputs: PathLike | Iterable[PathLike] | Listing, files_from: str | None = None, *, features: bool = True
) -> Listing:
    """What `find_inputs` finds for one name or many. A listing is returned as it is."""
    if isinstance(inputs, Listing):
        return inputs
    names = as_names(inputs)
    paths = [found.path for found in find_inputs(names, files_from, features=features)]
    names += filter(None, [files_from])
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return Listing(paths, ", ".join(names[:_NAMES_SHOWN]) + more)


def as_names(inputs: PathLike | Iterable[PathLike]) -> list[str]:
    """One path, or any collection or generator of them, as a list."""
    names = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str | bytes) else [inputs]
    for name in names:
        if not isinstance(name, str | bytes | os.PathLike):
            raise UsageError(f"the inputs hold a {type(name).__name__}; give paths of files or folders")
    return [read_like(name, str(os.fsdecode(name))) for name in names]


def find_inputs(
    names: Iterable[PathLike],
    files_from: PathLike | None = None,
    *,
    features: bool = True,
) -> list[Input]:
    """The files named, then those listed in `files_from`, with each folder searched in sorted order.

    A folder gives its audio files and, with `features`, the feature files that have no audio beside them.
    Whatever cannot be opened stays in the list, so that it fails by name and costs only itself.
    """
    given = as_names(names)
    if not given and files_from is None:
        raise UsageError("no input was given; name files or folders, - for stdin, or use --files-from")
    if given.count("-") + (files_from == "-") > 1:
        raise UsageError("- is given twice, but standard input can be read only once")
    if files_from is not None:
        given += [read_like(files_from, name) for name in _read_list(os.fspath(files_from))]

    found: list[Input] = []
    empty = []
    for name in given:
        before = len(found)
        if name != "-" and os.path.isdir(name):
            found += _search(name, PurePosixPath(), frozenset(), features)
        else:
            found.append(Input(name, PurePosixPath(Path(name).name)))
        if len(found) == before:
            empty.append(name)
    wanted = "audio or feature files" if features else "audio files"
    if not found:
        raise BinlocError(
            f"{', '.join(empty) or files_from}: holds no {wanted}; "
            "a file that is hidden or has an unusual suffix must be named itself, "
            "and samples with no header need --raw"
        )
    for name in empty:
        logger.warning("%s: holds no %s", name, wanted)
    return found


def mirror(inputs: Sequence[Input], folder: str, suffix: str) -> dict[str, str]:
    """Each input's path, under its output: its place below `folder`, with `suffix` for its own.

    An input that is listed twice appears once, and two that would share an output on any disk are refused.
    """
    refuse_file(folder)
    taken: dict[str, tuple[str, str]] = {}
    for item in inputs:
        output = os.path.join(folder, os.path.splitext(item.relative)[0] + suffix)
        # The disks of Windows and macOS, and memory cards, ignore case. Those of macOS ignore how é is spelt.
        _, first = taken.setdefault(unicodedata.normalize("NFD", output).casefold(), (output, item.path))
        if os.path.abspath(first) != os.path.abspath(item.path):
            raise UsageError(
                f"{first} and {item.path} would both become {output}, at least on a disk that ignores case; "
                "rename one, or give each its own folder"
            )
    return dict(taken.values())


def _read_list(path: str) -> list[str]:
    try:
        content = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise BinlocError(f"{path}: cannot read the list of inputs: {error.strerror}") from error
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):  # UTF-16, which PowerShell's > writes
        content = content.decode("utf-16", errors="replace").encode()
    content = content.removeprefix(b"\xef\xbb\xbf")
    names = content.split(b"\0") if b"\0" in content else content.splitlines()
    if content.startswith((b"RIFF", b"RF64", b"fLaC", b"\x89HDF")) and b"\0" in content[:16]:
        raise UsageError(
            f"{path}: holds sound or features, not a list of names; give it without --files-from"
        )
    # Blanks round a name are a slip of the editor, unless a file is so named.
    meant = (name if name == name.strip() or os.path.lexists(name) else name.strip() for name in names)
    # In a list, - is a file like any other.
    return ["./-" if name == b"-" else os.fsdecode(name) for name in meant if name.strip()]


def _search(
    folder: str, relative: PurePosixPath, above: frozenset[tuple[int, int]], features: bool
) -> Iterator[Input]:
    try:
        status = os.stat(folder)
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        yield Input(folder, relative if relative.name else PurePosixPath(Path(folder).absolute().name))
        return
    identity = (status.st_dev, status.st_ino)
    if identity in above:
        logger.debug("%s: links back to a folder above it, and is passed over", folder)
        return

    folders = {name for name in names if os.path.isdir(os.path.join(folder, name))}
    parts = {name: os.path.splitext(name) for name in names if name not in folders}
    audio_suffixes = AUDIO_SUFFIXES | RAW_SUFFIXES if isinstance(folder, Raw) else AUDIO_SUFFIXES
    audio_stems = {stem for stem, suffix in parts.values() if suffix.lower() in audio_suffixes}
    for name in names:
        path = read_like(folder, os.path.join(folder, name))
        if name in folders:
            yield from _search(path, relative / name, above | {identity}, features)
            continue
        stem, suffix = parts[name]
        if os.path.exists(path) and not os.path.isfile(path):
            logger.debug("%s: is a pipe or a device, which could wait for ever, and is passed over", path)
        elif suffix.lower() in audio_suffixes or (
            features
            and suffix.lower() == FEATURE_SUFFIX
            and stem not in audio_stems
            and _may_be_features(path)
        ):
            yield Input(path, relative / name)


def _may_be_features(path: str) -> bool:
    """A model or a posterior saved among the recordings is unrelated, but a damaged file must be reported."""
    from binloc.io.hdf5 import kind_of  # Late, since audio alone does not need h5py.

    try:
        return kind_of(path) == "features"
    except BinlocError:
        return True
