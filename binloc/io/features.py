"""The feature file: ILD, IPD and level of every bin, with what they were made from."""

import dataclasses
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import h5py
import numpy as np

from binloc.core.features.stft import Settings, from_ilpd, to_ilpd
from binloc.errors import BinlocError, UsageError
from binloc.io import hdf5
from binloc.io.audio import Channels, channel_option
from binloc.io.source import PathLike

# In the order of `to_ilpd`, each with bounds that no audio reaches and within which `from_ilpd` is finite.
DATASETS = {"ild_db": (-380, 380), "ipd_rad": (-7, 7), "level_db": (-380, 130)}


class Origin(NamedTuple):
    """The audio that features were made from. `samples_crc32` is of the ears' samples, as float32."""

    source_rate_hz: int
    duration_s: float
    channels: Channels | None
    samples_crc32: int | None


def write_features(
    path: PathLike, settings: Settings, spectra: Iterable[np.ndarray], origin: Callable[[], Origin]
) -> None:
    """Write blocks of spectra to a path or "-". `origin` is asked once they have all been read."""
    with hdf5.writing(path, "features") as file, ExitStack() as stack:
        appenders = [stack.enter_context(hdf5.appending(file, key, (settings.bins,))) for key in DATASETS]
        # No block is longer than a chunk, so the chunks' order does not depend on a pipe's timing.
        for block in spectra:
            for appender, rows in zip(appenders, to_ilpd(block), strict=True):
                appender.append(rows)
        hdf5.write_attributes(file, **dataclasses.asdict(settings), **origin()._asdict())


def origin_of(path: PathLike, settings: Settings) -> Origin | None:
    """What a file was made from, if it holds features of today's format with just these settings."""
    try:
        with hdf5.reading(path) as file:
            stored = FeatureFile(file, os.fspath(path))
            checksum = hdf5.attribute(file, "samples_crc32")
    except BinlocError:
        return None
    if (stored.format_version, stored.settings) != (hdf5.FORMAT_VERSIONS["features"], settings):
        return None
    return Origin(stored.source_rate_hz, stored.total_s, stored.channels, checksum)


class FeatureFile:
    """An open feature file, as a `Recording`. `total_s` and `frames` give its whole length."""

    def __init__(self, file: h5py.File, name: str) -> None:
        self.name = name
        self.duration_s = 0.0
        with hdf5.blaming(name):
            self.format_version = hdf5.check_format(file, "features", name)
            self.settings = read_settings(file)
            self.channels = read_channels(file)
            self.source_rate_hz: int = _positive(file, "source_rate_hz", int)
            self.total_s: float = _positive(file, "duration_s", float)
            self._datasets = [hdf5.numeric_dataset(file, key) for key in DATASETS]
            self.frames: int = len(self._datasets[0])
            self._check_sizes()

    def _check_sizes(self) -> None:
        shape = (self.frames, self.settings.bins)
        for key, dataset in zip(DATASETS, self._datasets, strict=True):
            if dataset.shape != shape:
                raise hdf5.Unusable(f"{key!r} has the shape {dataset.shape}, not {shape}")
            if not _is_stored(dataset):
                raise hdf5.Unusable(f"{key!r} declares {self.frames} frames that the file does not hold")
        covered_s = self.frames * self.settings.hop_s
        if abs(self.total_s - covered_s) > 2 * self.settings.frame_s:
            raise hdf5.Unusable(f"declares {self.total_s:g} s and holds frames for {covered_s:g} s")

    def require(self, settings: Settings | None, channels: Channels | None) -> None:
        """Refuse features that were not made as asked. None asks for nothing."""
        if settings not in (None, self.settings):
            made, needed = f"with {self.settings}", str(settings)
        elif channels is not None and channels != self.channels:
            made = f"with {channel_option(self.channels)}" if self.channels else "with no choice of channels"
            needed = channel_option(channels)
        else:
            return
        chosen = channels or self.channels
        options = f"{settings or self.settings}" + (f" {channel_option(chosen)}" if chosen else "")
        raise BinlocError(
            f"{self.name}: was extracted {made}, and {needed} is needed. "
            f"Give the audio itself, or run: binloc extract AUDIO {options} -o OUT.h5"
        )

    def spectra(self, pauses: bool = False) -> Iterator[np.ndarray]:
        """Blocks of spectra (4, frames, bins). The file is whole, so there are no pauses."""
        # Whole chunks, since each read checks the sum of every chunk that it touches.
        step = hdf5.chunk_rows((self.settings.bins,), np.dtype(np.float32))
        for start in range(0, self.frames, step):
            stop = min(start + step, self.frames)
            with hdf5.blaming(self.name):
                ilpd = self._read(start, stop)
            end = (stop - 1) * self.settings.hop_samples + self.settings.frame_samples
            self.duration_s = min(end / self.settings.rate_hz, self.total_s)
            yield from_ilpd(ilpd)
        self.duration_s = self.total_s

    def _read(self, start: int, stop: int) -> np.ndarray:
        ilpd = np.empty((len(DATASETS), stop - start, self.settings.bins), np.float32)
        for out, dataset, (key, (low, high)) in zip(ilpd, self._datasets, DATASETS.items(), strict=True):
            rows = dataset[start:stop]
            if not low <= rows.min() <= rows.max() <= high:
                raise hdf5.Unusable(f"{key!r} has values that are not finite or are outside {low} to {high}")
            out[:] = rows
        return ilpd


def _is_stored(dataset: h5py.Dataset) -> bool:
    """What was never written reads as zeros, for as long as the header says."""
    if dataset.chunks is None:
        return dataset.id.get_storage_size() >= dataset.nbytes
    counts = (-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return dataset.id.get_num_chunks() >= math.prod(counts)


def _positive(file: h5py.File, key: str, kind: type) -> Any:
    value = hdf5.attribute(file, key)
    if type(value) not in (kind, int) or not 0 < value < math.inf:
        raise hdf5.Unusable(f"the attribute {key!r} is {value!r}, not a positive {kind.__name__}")
    return value


def read_settings(file: h5py.File) -> Settings:
    try:
        return Settings(*(_positive(file, field.name, int) for field in dataclasses.fields(Settings)))
    except UsageError as error:
        raise hdf5.Unusable(str(error)) from error


def read_channels(file: h5py.File) -> Channels | None:
    match hdf5.attribute(file, "channels"):
        case None:
            return None
        case [int(left), int(right)] if min(left, right) >= 1:
            return left, right
        case other:
            raise hdf5.Unusable(f"the attribute 'channels' is {other!r}, not two channel numbers")
