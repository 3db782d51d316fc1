"""HDF5 that is safe to read from a stranger, and is written checksummed and reproducibly."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import h5py
import numpy as np
from numpy.typing import ArrayLike

from binloc.errors import BinlocError
from binloc.io.formats import KIND_NAMES
from binloc.io.outputs import refuse_terminal, replacing
from binloc.io.source import HDF5_SIGNATURE, PathLike, Source, open_source

FORMAT_VERSIONS = {"features": 1, "model": 2, "posterior": 1, "population": 1}

# 2 GiB of float64. The responses of a dense head are some ten million values.
MAX_ITEMS = 1 << 28
# A SOFA file has a few dozen.
MAX_LINKS = 1 << 20
# A chunk is checksummed while it is still in the core's cache, and few enough calls are made.
CHUNK_BYTES = 1 << 18

_FILTERS = {h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE, h5py.h5z.FILTER_FLETCHER32}
# h5py maps HDF5's errors onto all of these.
_DAMAGE = (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError, MemoryError)
# From this version of the format on, every header and index carries a checksum.
_LIBVER = ("v110", "v110")


class Unusable(BinlocError):
    """Something wrong inside a file, found where its name is not known. `blaming` adds the name."""


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever reading a bad file raises into an error that names it."""
    try:
        yield
    except BrokenPipeError:
        raise
    except Unusable as error:
        raise BinlocError(f"{name}: {error}. Make or fetch the file again.") from error
    except _DAMAGE as error:
        raise BinlocError(
            f"{name}: is damaged or cut short ({_first_line(error)}). Remove it, and make or fetch it again."
        ) from error


@contextmanager
def reading(source: PathLike, name: str | None = None) -> Iterator[h5py.File]:
    """Open a path or "-". Errors in the block are taken for damage, so do nothing there but read."""
    with open_source(source, name) as opened, checked(opened) as file, blaming(opened.name):
        yield file


@contextmanager
def checked(source: Source) -> Iterator[h5py.File]:
    """Open a file that refers to nothing outside itself. Read from it under `blaming`."""
    if source.peek(0, len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
        raise BinlocError(
            f"{source.name}: is not an HDF5 file, as models, feature files and SOFA files are. "
            "Check that it is the file you meant."
        )
    content = source.whole()
    # Through a file object HDF5 takes no locks, which fail on NFS.
    with blaming(source.name):
        file = h5py.File(content, "r", rdcc_nbytes=0)
    with file:
        with blaming(source.name):
            _check_links(file)
            if kind_of(file) in FORMAT_VERSIONS and _has_tail(content):
                raise BinlocError(
                    f"{source.name}: goes on past the end of its HDF5 file, as when files are "
                    "concatenated. Give them one at a time, or by name."
                )
        yield file


def _check_links(file: h5py.File) -> None:
    links: list[tuple[bytes, int]] = []

    def note(key: bytes, link: Any) -> bool | None:
        links.append((key, link.type))
        return len(links) > MAX_LINKS or None

    if file.id.links.visit(note, info=True):
        raise Unusable(f"holds more than {MAX_LINKS} objects")
    for key, kind in links:
        label = repr(key.decode(errors="replace"))
        if kind not in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT):
            raise Unusable(f"{label} is an external link, and binloc follows none")
        if kind == h5py.h5l.TYPE_HARD and isinstance(node := h5py.h5o.open(file.id, key), h5py.h5d.DatasetID):
            _check_storage(node.get_create_plist(), label)


def _check_storage(storage: Any, label: str) -> None:
    if storage.get_external_count():
        raise Unusable(f"{label} has external storage, and binloc follows none")
    if storage.get_layout() == h5py.h5d.VIRTUAL:
        raise Unusable(f"{label} is a virtual data set, and binloc follows none")
    # HDF5 would look for a plug-in to load.
    if unknown := {storage.get_filter(n)[0] for n in range(storage.get_nfilters())} - _FILTERS:
        raise Unusable(f"{label} needs filter {min(unknown)}, and gzip is the only compression read")


def _has_tail(content: BinaryIO) -> bool:
    """Whether bytes follow the end that the superblock declares. HDF5 ignores them."""
    content.seek(0)
    superblock = content.read(64)
    version = superblock[8]
    width, addresses = (superblock[9], 12) if version >= 2 else (superblock[13], 24 + 4 * version)
    end = int.from_bytes(superblock[addresses + 2 * width :][:width], "little")
    return content.seek(0, os.SEEK_END) > end


def kind_of(file: h5py.File | PathLike) -> str | None:
    """One of "features", "model", "posterior" and "sofa", or None for any other HDF5 file.

    A path is opened with `reading`, and refused as it would be there.
    """
    if not isinstance(file, h5py.File):
        with reading(file) as opened:
            return kind_of(opened)
    declared = attribute(file, "format")
    for kind in FORMAT_VERSIONS:
        if declared == f"binloc {kind}":
            return kind
    return "sofa" if attribute(file, "Conventions") == "SOFA" or "SOFAConventions" in file.attrs else None


def check_format(file: h5py.File, kind: str, name: str) -> int:
    """The format version of a file that is of this kind and not too new."""
    if (found := kind_of(file)) != kind:
        maker = {
            "features": "binloc extract",
            "model": "binloc train",
            "posterior": "binloc locate",
            "population": "make weights",
        }[kind]
        raise BinlocError(f"{name}: is {KIND_NAMES[found]}, not {KIND_NAMES[kind]}. `{maker}` makes one.")
    version = attribute(file, "format_version")
    if not isinstance(version, int) or version < 1:
        raise BinlocError(f"{name}: has no valid format_version. Make or fetch the file again.")
    if version > FORMAT_VERSIONS[kind]:
        raise BinlocError(
            f"{name}: has format version {version}, newer than the {FORMAT_VERSIONS[kind]} "
            "that this binloc reads. Upgrade binloc."
        )
    return version


def attribute(node: h5py.HLObject, key: str, default: Any = None) -> Any:
    """An attribute as a number, a string or a list of them; `default` if there is none."""
    return _plain(node.attrs[key]) if key in node.attrs else default


def _plain(value: Any) -> Any:
    if isinstance(value, h5py.Empty):
        return ""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        # netCDF4 stores text as a list of one string.
        return items[0] if len(items) == 1 and isinstance(items[0], str) else items
    if isinstance(value, str):
        value = value.encode(errors="surrogateescape")
    if not isinstance(value, bytes):
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def numeric_dataset(group: h5py.Group, key: str) -> h5py.Dataset:
    """A data set of real numbers, not yet read."""
    if key not in group:
        raise Unusable(f"lacks the data set {key!r}")
    dataset = group[key]
    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None or dataset.dtype.kind not in "biuf":
        raise Unusable(f"{key!r} is not an array of numbers")
    # Reading one value unpacks its whole chunk.
    if math.prod(dataset.chunks or ()) > MAX_ITEMS:
        raise Unusable(f"{key!r} declares chunks of {dataset.chunks}, more than {MAX_ITEMS} values")
    return dataset


def read_array(group: h5py.Group, key: str, max_items: int = MAX_ITEMS) -> np.ndarray:
    """A whole data set, once its type and declared size have been checked."""
    dataset = numeric_dataset(group, key)
    if math.prod(dataset.shape) > max_items:
        raise Unusable(f"{key!r} declares the shape {dataset.shape}, over the limit of {max_items} values")
    return np.asarray(dataset[()])


@contextmanager
def writing(path: PathLike, kind: str) -> Iterator[h5py.File]:
    """Create a file of this kind, atomically, at a path or on "-"."""
    refuse_terminal(path)
    with replacing(path, kind) as temporary:
        # With a chunk cache, a write that fails can crash the interpreter.
        file = h5py.File(temporary, "w", libver=_LIBVER, locking=False, rdcc_nbytes=0)
        try:
            write_attributes(file, format=f"binloc {kind}", format_version=FORMAT_VERSIONS[kind])
            yield file
            file.close()
        except BaseException as error:
            # After a full disk closing fails too, and would hide the first error.
            with suppress(*_DAMAGE):
                file.close()
            # Headers that cannot be flushed arrive as RuntimeError, with the cause only in its text.
            if isinstance(error, RuntimeError) and (code := re.search(r"errno = (\d+)", str(error))):
                raise OSError(int(code[1]), str(error)) from error
            raise


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0].strip("'\"") or type(error).__name__


def write_attributes(node: h5py.HLObject, **values: Any) -> None:
    """Add numbers, strings and short lists of either. A value of None is left out."""
    for key, value in values.items():
        if value is not None:
            array = _storable(value)
            # Not `node.attrs`, whose overhead is a sixth of the time that extracting a short file takes.
            h5py.h5a.create(node.id, key.encode(), *_type_and_space(array)).write(array)


def _type_and_space(array: np.ndarray) -> tuple[Any, Any]:
    return h5py.h5t.py_create(array.dtype, logical=True), h5py.h5s.create_simple(array.shape)


def _storable(value: ArrayLike) -> np.ndarray:
    """Strings get a fixed length: those of variable length go to a heap that has no checksum."""
    array = np.asarray(value)
    if array.dtype.kind != "U":
        return array
    encoded = np.char.encode(array, "utf-8", "backslashreplace")
    return encoded.astype(h5py.string_dtype("utf-8", max(1, encoded.itemsize)))


def write_array(group: h5py.Group, key: str, array: ArrayLike) -> h5py.Dataset:
    """Store an array under a checksum."""
    array = _storable(array)
    if array.ndim and array.size:
        rows = min(len(array), chunk_rows(array.shape[1:], array.dtype))
        # Chunks of equal size, since the last one takes its whole room on disk.
        rows = math.ceil(len(array) / math.ceil(len(array) / rows))
        return group.create_dataset(key, data=array, chunks=(rows, *array.shape[1:]), fletcher32=True)
    # These cannot be chunked. A compact data set lies in its header, under the header's checksum.
    storage = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    storage.set_layout(h5py.h5d.COMPACT)
    storage.set_obj_track_times(False)
    # Not `create_dataset`, which ignores the layout of a scalar.
    dataset = h5py.Dataset(h5py.h5d.create(group.id, None, *_type_and_space(array), dcpl=storage))
    dataset[()] = array
    group[key] = dataset
    return dataset


def chunk_rows(row_shape: tuple[int, ...], dtype: np.dtype) -> int:
    """How many such rows make a chunk."""
    return max(1, CHUNK_BYTES // max(1, math.prod(row_shape) * dtype.itemsize))


class Appender:
    """A checksummed data set that grows along axis 0. `appending` makes one."""

    def __init__(self, group: h5py.Group, key: str, row_shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._group, self._key = group, key
        self._chunk = np.empty((chunk_rows(row_shape, dtype), *row_shape), dtype)
        self._filled = 0
        self._dataset: h5py.Dataset | None = None

    def append(self, rows: ArrayLike) -> None:
        """Add rows (n, *row_shape). How they are divided among calls does not change the file."""
        rows = np.asarray(rows)
        while len(rows):
            taken = min(len(rows), len(self._chunk) - self._filled)
            self._chunk[self._filled : self._filled + taken] = rows[:taken]
            self._filled += taken
            rows = rows[taken:]
            if self._filled == len(self._chunk):
                self._flush()

    def close(self) -> None:
        """Write the rows that are still held."""
        if self._dataset is None:
            write_array(self._group, self._key, self._chunk[: self._filled])
        elif self._filled:
            self._flush()

    def _flush(self) -> None:
        row_shape = self._chunk.shape[1:]
        if self._dataset is None:
            self._dataset = self._group.create_dataset(
                self._key,
                (0, *row_shape),
                self._chunk.dtype,
                maxshape=(None, *row_shape),
                chunks=self._chunk.shape,
                fletcher32=True,
            )
        start = len(self._dataset)
        self._dataset.resize(start + self._filled, axis=0)
        self._dataset[start:] = self._chunk[: self._filled]
        self._filled = 0


@contextmanager
def appending(
    group: h5py.Group, key: str, row_shape: tuple[int, ...] = (), dtype: Any = np.float32
) -> Iterator[Appender]:
    """Write a data set of unknown length in flat memory. It exists once the block has ended."""
    appender = Appender(group, key, row_shape, np.dtype(dtype))
    yield appender
    appender.close()
