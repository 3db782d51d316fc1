"""Uncompressed WAV and headerless samples, read as it arrives.

libsndfile waits for whole blocks on a pipe, stops at a placeholder length and misreads piped RF64.
"""

import logging
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from binloc.errors import BinlocError
from binloc.io.raw import HINT, RAW_SUFFIXES
from binloc.io.source import Source

logger = logging.getLogger(__name__)

PCM, IEEE_FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
# libsndfile's names, by format tag and bytes in a sample.
SUBTYPES = {
    (PCM, 1): "PCM_U8",
    (PCM, 2): "PCM_16",
    (PCM, 3): "PCM_24",
    (PCM, 4): "PCM_32",
    (IEEE_FLOAT, 4): "FLOAT",
    (IEEE_FLOAT, 8): "DOUBLE",
}
SIZE_IN_DS64 = 0xFFFFFFFF
# Recorders put about ten chunks before the samples.
MAX_CHUNKS = 1000
# Less than this after the declared end is padding, and too short to matter if it is sound.
_SLACK_BYTES = 4096

_SIGNATURE = re.compile(rb"(RIF[FX]|RF64|BW64)....WAVE", re.DOTALL)
# Of other containers. MP3's bare sync word is left out, since it is a likely pair of samples.
_OTHER_SIGNATURE = re.compile(rb"fLaC|OggS|FORM|caff|riff|\.snd|NIST|ID3[\2-\4]|....ftyp", re.DOTALL)
_CHUNK_OR_TAG = re.compile(rb"\0?([A-Za-z][A-Za-z0-9 _]{3}...\0|ID3|TAG|APETAGEX)", re.DOTALL)


@dataclass(frozen=True)
class Wav:
    """A stream whose header has been read."""

    source: Source
    format: str
    subtype: str
    rate_hz: int
    channel_count: int
    sample_bytes: int
    byte_order: str
    start: int
    declared_bytes: int | None
    riff_end: int

    @property
    def frames(self) -> int | None:
        """How many samples each channel holds; on a pipe that is not known before the end."""
        if self.source.size is None:
            return None
        present = self.source.size - self.start
        size = present if self.declared_bytes is None else min(present, self.declared_bytes)
        return size // (self.channel_count * self.sample_bytes)

    def blocks(self, block_frames: int) -> Iterator[np.ndarray]:
        """Samples (samples, channels) in float32, or float64 if so stored."""
        frame_bytes = self.channel_count * self.sample_bytes
        wanted = self.declared_bytes if self.declared_bytes is not None else 1 << 63
        self.source.start_at(self.start)
        done, rest = 0, b""
        while done < wanted and (data := self.source.read(min(block_frames * frame_bytes, wanted - done))):
            done += len(data)
            data = rest + data
            frames = len(data) // frame_bytes
            rest = data[frames * frame_bytes :]
            if frames:
                yield self._decode(data, frames * self.channel_count).reshape(frames, -1)
        if done == wanted:
            self._check_tail(self.riff_end - self.start - done, done / frame_bytes / self.rate_hz)
        elif done >= frame_bytes and self.declared_bytes is not None:
            logger.warning(
                "%s: is truncated: it holds %.3f s of the %.3f s declared. Using what is there.",
                self.source.name,
                done // frame_bytes / self.rate_hz,
                wanted // frame_bytes / self.rate_hz,
            )
        elif rest and self.format == "RAW":
            message = "%s: ends in the middle of a sample. Unless it was cut there, check --raw."
            logger.warning(message, self.source.name)

    def _decode(self, data: bytes, count: int) -> np.ndarray:
        order, width = self.byte_order, self.sample_bytes
        if self.subtype in ("FLOAT", "DOUBLE"):
            return np.frombuffer(data, f"{order}f{width}", count).astype(f"f{width}")
        if self.subtype == "PCM_24" and width == 4:
            return self._low_24_bits(np.frombuffer(data, f"{order}i4", count)) * np.float32(2.0**-23)
        if width == 1:
            samples = np.frombuffer(data, np.uint8, count) - np.float32(128)
        elif width == 3:
            # Overlapping four-byte words, each with one byte of its neighbour to drop.
            words = np.ndarray(count, f"{order}i4", data + b"\0", strides=3).astype(np.int32)
            if order == "<":
                words <<= 8
            words >>= 8
            samples = words.astype(np.float32)
        else:
            samples = np.frombuffer(data, f"{order}i{width}", count).astype(np.float32)
        samples *= np.float32(2.0 ** (1 - 8 * width))
        return samples

    def _low_24_bits(self, words: np.ndarray) -> np.ndarray:
        """ALSA's S24_LE, whose spare top byte repeats the sign or is zero."""
        samples = words << 8 >> 8
        if ((samples != words) & (words >> 24 != 0)).any():
            raise _damaged(self.source, "gives 24 bits in 4 bytes, and the samples are not in the low three")
        return samples.astype(np.float32)

    def _check_tail(self, metadata_bytes: int, declared_s: float) -> None:
        """Let no sound after the declared end be lost in silence."""
        while metadata_bytes > 0 and (data := self.source.read(min(metadata_bytes, 1 << 20))):
            metadata_bytes -= len(data)
        tail = b""
        while len(tail) < _SLACK_BYTES and (data := self.source.read(_SLACK_BYTES)):
            tail += data
        if _SIGNATURE.search(tail):
            raise BinlocError(
                f"{self.source.name}: another WAV file follows the first, as when files are concatenated. "
                "Give them one at a time, or join them with sox."
            )
        if len(tail) >= _SLACK_BYTES and not _CHUNK_OR_TAG.match(tail):
            logger.warning(
                "%s: more data follows the %.3f s that its header declares, and was not read. "
                "If it is sound, repair the file: sox --ignore-length IN.wav OUT.wav",
                self.source.name,
                declared_s,
            )


def open_wav(source: Source) -> Wav | None:
    """Read the header, or take the one that a `Raw` name gives. None for other formats, or compressed WAV."""
    head = source.peek(0, 12)
    if not _SIGNATURE.match(head):
        return None if _OTHER_SIGNATURE.match(head) else _headerless(source)
    order = ">" if head.startswith(b"RIFX") else "<"
    chunks = _chunks(source, order)
    start, size = chunks[b"data"]
    fmt = source.peek(chunks[b"fmt "][0], min(chunks[b"fmt "][1], 28))
    if len(fmt) < 16:
        raise _damaged(source, "is too short")
    tag, channel_count, rate_hz, _, frame_bytes, bits = struct.unpack_from(f"{order}HHIIHH", fmt)
    container = "WAV"
    if tag == _EXTENSIBLE and len(fmt) == 28:
        container, (tag,) = "WAVEX", struct.unpack_from(f"{order}H", fmt, 24)
    if tag not in (PCM, IEEE_FLOAT):
        return None
    width = -(-bits // 8)
    subtype = SUBTYPES.get((tag, width))
    if subtype == "PCM_24" and frame_bytes == 4 * channel_count:
        width = 4
    if not subtype or not channel_count or frame_bytes != channel_count * width:
        raise _damaged(source, f"gives {channel_count} channels of {bits} bits in {frame_bytes} bytes")

    (riff_size,) = struct.unpack_from(f"{order}I", head, 4)
    if b"ds64" in chunks and size == SIZE_IN_DS64:
        container = "RF64"
        riff_size, size = struct.unpack("<QQ", source.peek(chunks[b"ds64"][0], 16).ljust(16, b"\0"))
        declared = size if 0 < size < 1 << 62 else None
    elif _is_placeholder(source, start, size, 8 + riff_size):
        declared = None
    else:
        # Some writers let the 32-bit size wrap round.
        declared = size + (max(0, (source.size or 0) - start - size) >> 32 << 32)
    return Wav(
        source, container, subtype, rate_hz, channel_count, width, order, start, declared, 8 + riff_size
    )


def _headerless(source: Source) -> Wav | None:
    if source.raw is None:
        suffix = os.path.splitext(source.name)[1].lower()
        # A first sample of -1 is common, and libsndfile would decode it as MPEG layer I.
        if suffix in RAW_SUFFIXES or (source.peek(0, 2) == b"\xff\xff" and suffix != ".mp1"):
            raise BinlocError(f"{source.name}: has no header that binloc knows. {HINT}")
        return None
    rate_hz, sample_format, channel_count = source.raw.layout
    width, order = int(sample_format.strip("usflbe")) // 8, ">" if sample_format.endswith("be") else "<"
    subtype = SUBTYPES[IEEE_FLOAT if sample_format.startswith("f") else PCM, width]
    return Wav(source, "RAW", subtype, rate_hz, channel_count, width, order, 0, None, 0)


def _chunks(source: Source, order: str) -> dict[bytes, tuple[int, int]]:
    """Offset and size of each chunk, as far as the format and the samples."""
    chunks: dict[bytes, tuple[int, int]] = {}
    offset = 12
    for _ in range(MAX_CHUNKS):
        if len(header := source.peek(offset, 8)) < 8:
            raise _damaged(source, "is truncated before the first sample")
        key, size = struct.unpack(f"{order}4sI", header)
        chunks[key] = offset + 8, size
        if b"fmt " in chunks and b"data" in chunks:
            return chunks
        offset += 8 + size
        # An odd chunk is padded with a zero, which some writers forget.
        if size % 2 and not source.peek(offset, 1).isalpha():
            offset += 1
    raise _damaged(source, f"has more than {MAX_CHUNKS} chunks")


def _is_placeholder(source: Source, start: int, size: int, riff_end: int) -> bool:
    """Whether a size stands for "unknown": zero, or about 2 GiB (sox, arecord) or 4 GiB (ffmpeg)."""
    if not (size == 0 or 0x7FFF0000 <= size <= 0x80000000 or size >= 0xFFFF0000):
        return False
    if source.live and size:
        return True
    # It is the true size after all if metadata follows it.
    return riff_end < start + size + 8 or not _CHUNK_OR_TAG.match(source.peek(start + size, 9))


def _damaged(source: Source, finding: str) -> BinlocError:
    return BinlocError(f"{source.name}: its WAV header {finding}. Copy or export the recording again.")
