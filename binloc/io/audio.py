"""Audio from a file, a pipe or an array, as checked blocks of float32 samples."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from binloc.errors import BinlocError, UsageError
from binloc.io.source import HDF5_SIGNATURE, PathLike, Source, open_source
from binloc.io.wav import open_wav

type Channels = tuple[int, int]
"""The left ear's channel and the right ear's, counted from 1."""
USUAL_CHANNELS = (1, 2)

MIN_RATE_HZ, MAX_RATE_HZ = 4000, 768000
MAX_CHANNELS = 1024
# 120 dB over full scale. Not far above it, a loud ear's power over a silent one's overflows float32.
MAX_AMPLITUDE = 1e6
# For sound that is held whole: 2 GiB, or an hour and a half of stereo at 48 kHz.
MAX_WHOLE_VALUES = 1 << 29
# Samples of all channels in a block: few calls, and still within a core's cache.
BLOCK_VALUES = 1 << 16


class _Decoder(Protocol):
    @property
    def format(self) -> str: ...
    @property
    def subtype(self) -> str: ...
    @property
    def rate_hz(self) -> int: ...
    @property
    def channel_count(self) -> int: ...
    @property
    def frames(self) -> int | None: ...
    def blocks(self, block_frames: int) -> Iterator[np.ndarray]: ...


class Audio:
    """An open recording, to be read once. `frames` is its length in samples, if known beforehand."""

    def __init__(self, name: str, decoder: _Decoder, would_wait: Callable[[], bool] = lambda: False) -> None:
        """`would_wait` tells whether the next block has yet to arrive."""
        self.name, self.would_wait = name, would_wait
        self.format, self.subtype = decoder.format, decoder.subtype
        self.rate_hz, self.channel_count, self.frames = decoder.rate_hz, decoder.channel_count, decoder.frames
        self.samples_read = 0
        self._decoder = decoder
        self._columns: list[int] | None = None
        if not MIN_RATE_HZ <= self.rate_hz <= MAX_RATE_HZ:
            raise BinlocError(
                f"{name}: has a rate of {self.rate_hz} Hz, outside {MIN_RATE_HZ} to {MAX_RATE_HZ}. "
                "If that is its true rate, resample it."
            )
        if self.channel_count > MAX_CHANNELS:
            raise BinlocError(
                f"{name}: has {self.channel_count} channels, over the limit of {MAX_CHANNELS}. "
                "Export the two ears alone."
            )

    def choose(self, channels: Channels | None) -> None:
        """Make `blocks` give the two ears, and refuse a recording in which they cannot be found."""
        count, channels = self.channel_count, checked_channels(channels)
        if count == 1:
            raise BinlocError(
                f"{self.name}: is mono, and a direction needs two channels. Record or export it in stereo; "
                "if each ear has its own file, join them: sox -M LEFT.wav RIGHT.wav BOTH.wav"
            )
        if channels is None:
            if count > 2:
                raise BinlocError(
                    f"{self.name}: has {count} channels. Say which are the ears with --channels L,R."
                )
        elif max(channels) > count:
            raise BinlocError(
                f"{self.name}: has {count} channels, and channel {max(channels)} was asked for. "
                f"Give --channels L,R with numbers up to {count}."
            )
        else:
            self._columns = [channel - 1 for channel in channels]

    def blocks(self) -> Iterator[np.ndarray]:
        """Finite float32 samples (samples, channels), with full scale at 1, as they arrive."""
        for block in self._decoder.blocks(BLOCK_VALUES // self.channel_count):
            if self._columns is not None:
                block = block.take(self._columns, axis=1)
            if not self.subtype.startswith("PCM"):
                self._check_values(block)
            self.samples_read += len(block)
            yield np.ascontiguousarray(block, np.float32)
        if not self.samples_read:
            raise BinlocError(f"{self.name}: holds no samples. Record or export it again.")

    def _check_values(self, block: np.ndarray) -> None:
        if float(block.min()) >= -MAX_AMPLITUDE and float(block.max()) <= MAX_AMPLITUDE:
            return
        row, column = np.argwhere(~(np.abs(block) <= np.float32(MAX_AMPLITUDE)))[0]
        value = block[row, column]
        channel = 1 + (column if self._columns is None else self._columns[column])
        where = f"in channel {channel} at {(self.samples_read + row) / self.rate_hz:.3f} s"
        if np.isfinite(value):
            raise BinlocError(
                f"{self.name}: has a sample of {value:.3g} {where}, where full scale is 1. "
                "Scale it down, or export it again if it is damaged."
            )
        raise BinlocError(
            f"{self.name}: has a sample that is not finite ({'NaN' if np.isnan(value) else value}) {where}. "
            "Mend the step that produced it, or cut that part out."
        )


def checked_channels(channels: object) -> Channels | None:
    """A caller's choice of channels as a tuple, if it is one that some recording could have."""
    match channels.tolist() if isinstance(channels, np.ndarray) else channels:
        case None:
            return None
        case [int() | np.integer() as left, int() | np.integer() as right]:
            pair = int(left), int(right)
            if min(pair) < 1 or left == right:
                raise UsageError(f"{channel_option(pair)} must name two different channels, counted from 1")
            return pair
    raise UsageError(f"channels is {channels!r}; give a pair of whole numbers counted from 1, such as (2, 1)")


def channel_option(channels: Channels) -> str:
    """A choice of channels as it is typed."""
    return f"--channels {channels[0]},{channels[1]}"


@contextmanager
def decoding(source: Source) -> Iterator[Audio]:
    """The audio in an open input, with all its channels."""
    if source.peek(0, len(HDF5_SIGNATURE)) == HDF5_SIGNATURE:
        raise BinlocError(
            f"{source.name}: is an HDF5 file (features, a model or SOFA), and audio is needed here. "
            "Give the recording itself."
        )
    if wav := open_wav(source):
        yield Audio(source.name, wav, source.would_wait)
        return
    # Loading libsndfile takes longer than locating a short WAV file.
    from binloc.io.sndfile import open_sndfile

    with open_sndfile(source) as decoded:
        yield Audio(source.name, decoded)


@contextmanager
def open_any(path: PathLike) -> Iterator[Audio]:
    """Open a path or "-" for blocks of all its channels, however many."""
    with open_source(path) as source, decoding(source) as audio:
        yield audio


@contextmanager
def open_audio(path: PathLike, channels: Channels | None = None) -> Iterator[Audio]:
    """Open a path or "-" for blocks (samples, 2) of the left and right ear."""
    with open_any(path) as audio:
        audio.choose(channels)
        yield audio


def read_audio(path: PathLike, channels: Channels | None = None) -> tuple[np.ndarray, int]:
    """All samples (n, 2) of the two ears, and their rate."""
    with open_audio(path, channels) as audio:
        return _gather(audio), audio.rate_hz


def read_any(path: PathLike) -> tuple[np.ndarray, int]:
    """All samples (n, channels), mono included, and their rate."""
    with open_any(path) as audio:
        return _gather(audio), audio.rate_hz


def _gather(audio: Audio) -> np.ndarray:
    blocks = []
    for block in audio.blocks():
        blocks.append(block)
        if audio.samples_read * block.shape[1] > MAX_WHOLE_VALUES:
            raise BinlocError(
                f"{audio.name}: is longer than the {audio.samples_read / audio.rate_hz:.0f} s "
                "that can be held in memory here. Cut it into parts."
            )
    return np.concatenate(blocks)


class _Array:
    format, subtype = "array", "FLOAT"

    def __init__(self, samples: np.ndarray, rate_hz: int) -> None:
        self.frames, self.channel_count = samples.shape
        self.rate_hz = rate_hz
        self._samples = samples

    def blocks(self, block_frames: int) -> Iterator[np.ndarray]:
        dtype = self._samples.dtype
        for start in range(0, self.frames, block_frames):
            block = self._samples[start : start + block_frames]
            if dtype == np.uint8:
                block = (block ^ 128).view(np.int8)
            yield block if dtype.kind == "f" else block / -np.iinfo(block.dtype).min


def array_audio(samples: ArrayLike, rate_hz: float, name: str, whole: bool = True) -> Audio:
    """Samples (n, channels) in memory, under the same checks as a file. Integers are taken as PCM.

    A `whole` recording with more channels than samples has been transposed.
    """
    if not isinstance(rate_hz, Real) or not float(rate_hz).is_integer():
        raise BinlocError(f"{name}: has a rate of {rate_hz!r:.40} Hz. Give a whole number.")
    try:
        array = np.asarray(samples)
    except ValueError as error:
        raise BinlocError(f"{name}: has rows of different lengths. Give (samples, channels).") from error
    if array.ndim != 2 or not 0 < array.shape[1] <= (max(2, len(array)) if whole else MAX_CHANNELS):
        raise BinlocError(
            f"{name}: has the shape {array.shape}, and a direction needs two channels. "
            "Give an array of shape (samples, channels), by default with the left ear first."
        )
    if array.dtype.kind != "f" and array.dtype not in (np.uint8, np.int8, np.int16, np.int32):
        raise BinlocError(f"{name}: holds {array.dtype}. Give floats with full scale at 1, int16 or int32.")
    return Audio(name, _Array(array, int(rate_hz)))
