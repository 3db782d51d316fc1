"""Stereo float WAV that is the same bytes every time, and becomes RF64 when it outgrows 4 GiB.

libsndfile stamps float files with the time, and must be told the container before the length is known.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np

from binloc.io.outputs import refuse_terminal, replacing
from binloc.io.source import PathLike
from binloc.io.wav import IEEE_FLOAT, SIZE_IN_DS64

MAX_RIFF_BYTES = 0xFFFFFFFE
_FRAME_BYTES = 8


class AudioWriter:
    """An open output. `writing_audio` makes one."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.frames = 0

    def write(self, block: np.ndarray) -> None:
        """Add samples (samples, 2)."""
        if block.ndim != 2 or block.shape[1] != 2:
            raise ValueError(f"expected samples of shape (n, 2), not {block.shape}")
        self._file.write(block.astype("<f4", copy=False).tobytes())
        self.frames += len(block)


def _header(rate_hz: int, frames: int) -> bytes:
    """Its length never changes. `ownership` knows binloc's files by its chunks."""
    size = frames * _FRAME_BYTES
    fmt = struct.pack("<HHIIHHH", IEEE_FLOAT, 2, rate_hz, rate_hz * _FRAME_BYTES, _FRAME_BYTES, 32, 0)
    described = _chunk(b"fmt ", fmt) + _chunk(b"fact", struct.pack("<I", min(frames, SIZE_IN_DS64)))
    ds64 = struct.Struct("<QQQI")
    riff_size = len(b"WAVE") + 8 + ds64.size + len(described) + 8 + size
    if riff_size <= MAX_RIFF_BYTES:
        magic, sizes = b"RIFF", _chunk(b"JUNK", bytes(ds64.size))
    else:
        magic, sizes = b"RF64", _chunk(b"ds64", ds64.pack(riff_size, size, frames, 0))
        riff_size = size = SIZE_IN_DS64
    riff = struct.pack("<4sI4s", magic, riff_size, b"WAVE")
    return riff + sizes + described + struct.pack("<4sI", b"data", size)


def _chunk(key: bytes, content: bytes) -> bytes:
    return struct.pack("<4sI", key, len(content)) + content


@contextmanager
def writing_audio(path: PathLike, rate_hz: int) -> Iterator[AudioWriter]:
    """Create a stereo WAV file, atomically, at a path or on "-"."""
    refuse_terminal(path)
    with replacing(path, "sound") as temporary, temporary.open("wb") as file:
        writer = AudioWriter(file)
        file.write(_header(int(rate_hz), 0))
        yield writer
        file.seek(0)
        file.write(_header(int(rate_hz), writer.frames))
