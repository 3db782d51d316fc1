"""Every audio format but uncompressed WAV, decoded by libsndfile.

A program that writes to a pipe cannot go back to put the length in its header. libsndfile then refuses or
misreads CAF and W64, and stops at a guess in MP3, so it is given a copy with the header completed.
"""

import logging
import os
import re
import shlex
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import BinaryIO, NamedTuple

import numpy as np
import soundfile

from binloc.errors import BinlocError
from binloc.io import raw
from binloc.io.source import Source, readable

logger = logging.getLogger(__name__)

_MP3 = rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]"
_READ_FROM_PIPES = re.compile(rb"fLaC|OggS|FORM|caff|riff|RIF[FX]|\.snd|NIST|ID3|" + _MP3)
# Each group is too long to turn up in sound by chance.
_UNCOMPRESSED = re.compile(rb"FORM....(AIF.{5})|((?:riff|caff|\.snd|NIST).{4})", re.DOTALL)
_AAC = re.compile(rb"....ftyp|\xff[\xf1\xf9]", re.DOTALL)
# libsndfile shortens a cut file's length to what is there, and says so only in its log.
_SHORTENED = re.compile(r"^ *(?:data|SSND|riff|Data Size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
# Lengths from here up stand for "unknown". This is two months at 192 kHz.
_UNKNOWN_FRAMES = 1 << 40
# So do sizes from here up: sox writes this one in AIFF.
_PLACEHOLDER_BYTES = 0x7F000000
# What may follow a compressed stream without being taken for sound.
_MAX_TAG_BYTES = 4096
# Where the samples of a W64 or CAF file start at the latest. Apple and libsndfile pad headers to 4 KiB.
_MAX_HEADER_BYTES = 1 << 16
_W64_DATA = b"data\xf3\xac\xd3\x11\x8c\xd1\x00\xc0\x4f\x8e\xdb\x8a"


class _Sequential(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Otherwise soundfile seeks after each read, which is slow and fails in FLAC of unknown length."""
        return False


class Decoded:
    """A file that libsndfile has opened."""

    def __init__(self, sound: soundfile.SoundFile, source: Source, descriptor: int) -> None:
        self.format: str = sound.format
        self.subtype: str = sound.subtype
        self.rate_hz: int = sound.samplerate
        self.channel_count: int = sound.channels
        # Layers I and II declare no length, so theirs is a guess.
        known = sound.frames < _UNKNOWN_FRAMES and self.subtype not in ("MPEG_LAYER_I", "MPEG_LAYER_II")
        self.frames: int | None = sound.frames if known else None
        self._sound, self._source, self._descriptor = sound, source, descriptor

    def blocks(self, block_frames: int) -> Iterator[np.ndarray]:
        """Samples (samples, channels) in float32."""
        done, failed = 0, False
        while not failed:
            block = np.empty((block_frames, self.channel_count), np.float32)
            try:
                block = self._sound.read(out=block)
            except soundfile.LibsndfileError:
                block, failed = block[: max(0, self._sound.tell() - done)], True
            if not len(block):
                break
            done += len(block)
            yield block
        self._check_end(done, failed)

    def _check_end(self, done: int, failed: bool) -> None:
        name, done_s = self._source.name, done / self.rate_hz
        unread = os.fstat(self._descriptor).st_size - os.lseek(self._descriptor, 0, os.SEEK_CUR)
        # libsndfile stops without an error after the first of chained streams.
        if (failed and unread > 0) or (self.format in ("MP3", "OGG") and unread > _MAX_TAG_BYTES):
            raise BinlocError(
                f"{name}: cannot be decoded past {done_s:.3f} s: it is damaged or joined from several "
                f"files. Convert it: {_conversion(self._source)}"
            )
        if done and (failed or self._is_cut_short(done)):
            logger.warning("%s: is truncated: it breaks off after %.3f s. Using what is there.", name, done_s)

    def _is_cut_short(self, done: int) -> bool:
        log = self._sound.extra_info
        return (
            done < (self.frames or 0)
            or "without an End-Of-Stream" in log
            or any(int(found) < int(size) < _PLACEHOLDER_BYTES for size, found in _SHORTENED.findall(log))
        )


@contextmanager
def open_sndfile(source: Source) -> Iterator[Decoded]:
    """Open an input, spooling it first if it is a pipe."""
    name, head = source.name, source.peek(0, 12)
    if _AAC.match(head):
        raise BinlocError(f"{name}: is M4A or AAC, which binloc does not read. Run: {_conversion(source)}")
    # Headerless sound from a microphone would fill the disk if it were spooled.
    if source.live and not _READ_FROM_PIPES.match(head):
        raise BinlocError(
            f"{name}: starts with {head!r}, which is no audio format that is read from a pipe. "
            f"{raw.HINT} Otherwise send WAV, as `sox IN -t wav -` and `ffmpeg -i IN -f wav -` do."
        )
    file = source.whole()
    with readable(name):
        repair = _sized_header(file) if head.startswith((b"riff", b"caff")) else _xing_header(file)
        if _headers(file) > (repair.headers if repair else 1):
            raise BinlocError(
                f"{name}: another file follows the first, as when files are concatenated. "
                "Give them one at a time, or join them with sox."
            )
    if repair:
        file.seek(repair.start)
        file = source.spool(repair.header, file, len(repair.header) + repair.size)
    file.flush()  # Or closing it would seek back over its buffer, from wherever libsndfile has stopped.
    # libsndfile gets a descriptor of its own, since it closes the one it is given when it fails.
    descriptor = os.dup(file.fileno())
    os.lseek(descriptor, 0, os.SEEK_SET)
    try:
        sound = _Sequential(descriptor)
    except soundfile.LibsndfileError as error:
        raise BinlocError(
            f"{name}: is not audio that binloc reads ({error.error_string.rstrip('.')}). "
            f"{raw.HINT} If it is another kind of recording, convert it: {_conversion(source)}"
        ) from error
    with sound:
        yield Decoded(sound, source, descriptor)


class _Repair(NamedTuple):
    """A complete header, and the bytes of the file that belong after it."""

    header: bytes
    start: int
    size: int
    headers: int = 1  # that the file may hold


def _sized_header(file: BinaryIO) -> _Repair | None:
    """For W64 or CAF whose samples are not simply the rest of the file, or not declared to be.

    On a pipe ffmpeg declares -1 bytes, and SoX writes its header again wherever it would have gone back:
    before the samples and after them. libsndfile also takes whatever follows W64's samples for more.
    """
    head, end = _at(file, 0, _MAX_HEADER_BYTES), file.seek(0, os.SEEK_END)
    is_caf = head.startswith(b"caff")
    # The chunk's name and size, and in CAF a count of edits.
    chunk = re.search(
        rb"data(\0{7}\x04|\xff{8})...." if is_caf else re.escape(_W64_DATA) + b"(.{8})", head, re.DOTALL
    )
    if not chunk:
        return None
    header = bytearray(head[: chunk.end()])
    start, signature = len(header), head[:16]
    declared = int.from_bytes(chunk[1], "little") - len(chunk[0])
    if head.startswith(signature, start):
        start += len(header)
        stop = end - len(header) * (_at(file, max(start, end - len(header)), 16) == signature)
    elif is_caf and chunk[1] == b"\xff" * 8:
        stop = end
    elif not is_caf and 0 < declared <= end - start - len(chunk[0]):
        stop = start + declared
    else:
        return None
    size = max(0, stop - start)
    if is_caf:
        struct.pack_into(">q", header, chunk.start(1), 4 + size)
    else:
        struct.pack_into("<q", header, chunk.start(1), len(chunk[0]) + size)
        struct.pack_into("<q", header, 16, len(header) + size)
    return _Repair(bytes(header), start, size, 3 if start > len(header) else 1)


def _xing_header(file: BinaryIO) -> _Repair | None:
    """For MP3 that declares no length: a first frame that declares the greatest, so that all is decoded."""
    start = 0
    while len(frame := _at(file, start, 40)) == 40 and frame.startswith(b"ID3"):
        start += 10 + sum(byte << 7 * place for place, byte in enumerate(frame[9:5:-1]))
    # Eleven set bits, two for the version, and 01 for layer III.
    if len(frame) < 40 or frame[0] != 0xFF or frame[1] & 0xE6 != 0xE2:
        return None
    version, rate_index, is_mono = frame[1] >> 3 & 3, frame[2] >> 2 & 3, frame[3] >> 6 == 3
    side_bytes = ((17, 9), (32, 17))[version == 3][is_mono]
    if rate_index == 3 or frame[4 + side_bytes :].startswith((b"Xing", b"Info")):
        return None
    # A frame with room for the tag: 64 kbit/s in MPEG-1, and 32 in versions 2 and 2.5, whose rates are lower.
    bit_rate_index, scale = {3: (5, 2), 2: (4, 1)}.get(version, (4, 2))
    frame_bytes = 144 * 32000 * scale // (44100, 48000, 32000)[rate_index]
    header = bytes([0xFF, frame[1] | 1, bit_rate_index << 4 | rate_index << 2, frame[3]])
    tag = b"Xing" + struct.pack(">II", 1, 2**31 - 1)
    size = file.seek(0, os.SEEK_END) - start
    return _Repair((header + bytes(side_bytes) + tag).ljust(frame_bytes, b"\0"), start, size)


def _headers(file: BinaryIO) -> int:
    """How often an uncompressed file's opening bytes occur in it.

    libsndfile would take a second header for samples, or drop the second file without a word.
    """
    if not (found := _UNCOMPRESSED.match(_at(file, 0, 16))):
        return 1
    mark, step = found[1] or found[2], 1 << 20
    offsets = range(0, file.seek(0, os.SEEK_END), step)
    return sum(_at(file, offset, step + len(mark) - 1).count(mark) for offset in offsets)


def _at(file: BinaryIO, offset: int, size: int) -> bytes:
    file.seek(offset)
    return file.read(size)


def _conversion(source: Source) -> str:
    name = "INPUT" if source.live else source.name
    path = PurePath(name)
    ending = "-converted.wav" if path.suffix.lower() == ".wav" else ".wav"
    return shlex.join(["ffmpeg", "-i", name, str(path.parent / (path.stem + ending))])
