"""One view of audio and of feature files, which are told apart by their content."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np

from binloc.core.features.stft import Settings, Spectrogram, resample
from binloc.errors import BinlocError
from binloc.io.audio import Audio, Channels, array_audio, checked_channels, decoding
from binloc.io.formats import FEATURE_SUFFIX, KIND_NAMES
from binloc.io.source import HDF5_SIGNATURE, PathLike, open_source

type Tap = Callable[[np.ndarray], np.ndarray]
"""Sees each block of an audio file's samples, and hands it on."""


class Recording(Protocol):
    """Binaural sound, to be read once."""

    name: str
    settings: Settings
    channels: Channels | None
    source_rate_hz: int

    @property
    def duration_s(self) -> float:
        """Seconds of the source read so far: its exact length once `spectra` is exhausted."""

    def spectra(self, pauses: bool = False) -> Iterator[np.ndarray]:
        """Blocks of spectra (4, frames, bins). Sound shorter than one frame gives none.

        With `pauses`, a block of no frames comes before each wait for a pipe, and before an error.
        """


class Extracted(NamedTuple):
    """How a feature file was made."""

    settings: Settings
    channels: Channels | None


class _AudioRecording:
    def __init__(
        self, audio: Audio, settings: Settings | None, channels: Channels | None, tap: Tap | None = None
    ) -> None:
        audio.choose(channels)
        self.name, self.source_rate_hz = audio.name, audio.rate_hz
        self.settings = settings or Settings()
        self.channels = checked_channels(channels)
        self._audio = audio
        self._blocks = map(tap, audio.blocks()) if tap else audio.blocks()

    @property
    def duration_s(self) -> float:
        return self._audio.samples_read / self.source_rate_hz

    def spectra(self, pauses: bool = False) -> Iterator[np.ndarray]:
        spectrogram, pause = Spectrogram(self.settings), [np.empty((4, 0, self.settings.bins))] * pauses
        try:
            for block in resample(self._blocks, self.source_rate_hz, self.settings.rate_hz):
                yield from spectrogram.push(block)
                if self._audio.would_wait():
                    yield from pause
        except BinlocError:
            yield from pause
            raise


@contextmanager
def open_recording(
    source: PathLike,
    settings: Settings | None = None,
    channels: Channels | None = None,
    tap: Tap | None = None,
) -> Iterator[Recording]:
    """Open audio or a feature file, at a path or on "-".

    Audio is read with `settings` (by default the usual ones) and `channels`. A feature file must have
    been extracted with whichever of the two is given.
    """
    with open_source(source) as opened:
        if opened.peek(0, len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
            with decoding(opened) as audio:
                yield _AudioRecording(audio, settings, channels, tap)
            return
        # Loading h5py takes longer than locating a short clip.
        from binloc.io import features, hdf5

        with hdf5.checked(opened) as file:
            if (kind := hdf5.kind_of(file)) != "features":
                raise BinlocError(
                    f"{opened.name}: is {KIND_NAMES[kind]}, not a recording. "
                    "Give audio, or a feature file from `binloc extract`."
                )
            recording = features.FeatureFile(file, opened.name)
            recording.require(settings, checked_channels(channels))
            yield recording


def first_extraction(paths: Iterable[str]) -> Extracted | None:
    """How the first feature file among these was made, if there is one."""
    for path in paths:
        if path.lower().endswith(FEATURE_SUFFIX):
            with open_recording(path) as recording:
                return Extracted(recording.settings, recording.channels)
    return None


def from_samples(
    samples: np.ndarray,
    rate_hz: int,
    settings: Settings | None = None,
    channels: Channels | None = None,
    name: str = "array",
) -> Recording:
    """Samples (n, channels) in memory, by default the left ear and then the right."""
    return _AudioRecording(array_audio(samples, rate_hz, name), settings, channels)
