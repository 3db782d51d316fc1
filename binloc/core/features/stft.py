"""From stereo samples to binaural spectra, and between those and ILPD features.

A block of *spectra* is a float32 array (4, frames, bins) that holds, for the two ears' STFTs L and R,
|L|^2, |R|^2, Re(L R*) and Im(L R*). Summed over the bins, |L|^2 is the left ear's mean square.
Frame t covers the samples from t * hop to t * hop + frame; the signal is not padded.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import soxr

from binloc.errors import UsageError

# Blocks of about this many bins keep every intermediate array in a core's own cache.
BLOCK_BINS = 1 << 15
# -250 dB: far below any converter's noise, and still a normal float32 after weighting.
POWER_FLOOR = np.float32(1e-25)
_DB_PER_NEPER = np.float32(10 / np.log(10))
# The minimax polynomial Q, highest power first, in arctan t = t (pi / 4 + (1 - t^2) Q(t^2)) for |t| <= 1.
_ARCTAN = -0.0066625153, 0.02649692, -0.052621845, 0.07943965, -0.11856835, 0.21459772


@dataclass(frozen=True)
class Settings:
    """How audio becomes features: its sample rate, and the STFT's frame and hop."""

    rate_hz: int = 16000
    frame_samples: int = 512
    hop_samples: int = 256

    def __post_init__(self) -> None:
        if not 4000 <= self.rate_hz <= 192000:
            raise UsageError(f"a rate of {self.rate_hz} Hz is outside 4000 to 192000")
        if not 64 <= self.frame_samples <= 8192 or self.frame_samples % 2:
            raise UsageError(f"a frame of {self.frame_samples} samples is not an even number from 64 to 8192")
        if not self.frame_samples // 16 <= self.hop_samples <= self.frame_samples:
            raise UsageError(
                f"a hop of {self.hop_samples} samples is outside {self.frame_samples // 16} to "
                f"{self.frame_samples}: from a sixteenth of the frame to all of it"
            )

    def __str__(self) -> str:
        return f"--rate {self.rate_hz} --frame {self.frame_samples} --hop {self.hop_samples}"

    @property
    def bins(self) -> int:
        return self.frame_samples // 2 + 1

    @property
    def frequencies_hz(self) -> np.ndarray:
        return np.arange(self.bins) * (self.rate_hz / self.frame_samples)

    @property
    def hop_s(self) -> float:
        return self.hop_samples / self.rate_hz

    @property
    def frame_s(self) -> float:
        return self.frame_samples / self.rate_hz

    @property
    def block_frames(self) -> int:
        return max(1, BLOCK_BINS // (self.bins - 1))


def stft(samples: np.ndarray, window: np.ndarray, hop_samples: int) -> np.ndarray:
    """The transform (..., frames, bins) of every whole frame of samples (..., samples)."""
    frames = np.lib.stride_tricks.sliding_window_view(samples, len(window), axis=-1)[..., ::hop_samples, :]
    # numpy's FFT stays in float32 only with this norm.
    return np.fft.rfft(frames * window, norm="ortho")


class Spectrogram:
    """Turns blocks of samples into spectra, each frame as soon as it is whole."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        hann = np.hanning(settings.frame_samples + 1)[:-1]
        self._window = (hann * np.sqrt(2 / np.sum(hann**2))).astype(np.float32)
        self._pending = np.empty((2, 0), np.float32)

    def push(self, samples: np.ndarray) -> list[np.ndarray]:
        """The blocks of spectra that float32 samples (samples, 2) complete."""
        size, hop = self._settings.frame_samples, self._settings.hop_samples
        # Framing is fast only where each ear is contiguous.
        ears = np.empty((2, self._pending.shape[1] + len(samples)), np.float32)
        np.concatenate([self._pending, samples.T], axis=1, out=ears)
        frames, step = max(0, 1 + (ears.shape[1] - size) // hop), self._settings.block_frames
        self._pending = ears[:, frames * hop :]
        return [
            from_stft(stft(ears[:, first * hop : (first + step - 1) * hop + size], self._window, hop))
            for first in range(0, frames, step)
        ]


class Resampler:
    """Brings blocks of float32 samples (samples, 2) to another rate, the same however they are cut."""

    def __init__(self, rate_hz: int, to_hz: int) -> None:
        self._stream = None if rate_hz == to_hz else soxr.ResampleStream(rate_hz, to_hz, 2)

    def push(self, block: np.ndarray, last: bool = False) -> np.ndarray:
        return self._stream.resample_chunk(block, last) if self._stream else block

    def close(self) -> np.ndarray:
        """What the filter still holds."""
        return self.push(np.empty((0, 2), np.float32), last=True)


def resample(blocks: Iterable[np.ndarray], rate_hz: int, to_hz: int) -> Iterator[np.ndarray]:
    """The same for all the blocks of a recording."""
    resampler = Resampler(rate_hz, to_hz)
    yield from map(resampler.push, blocks)
    if rate_hz != to_hz:
        yield resampler.close()


def transform(blocks: Iterable[np.ndarray], settings: Settings) -> Iterator[np.ndarray]:
    """Blocks of spectra from blocks of float32 samples (samples, 2)."""
    spectrogram = Spectrogram(settings)
    for block in blocks:
        yield from spectrogram.push(block)


def from_stft(stft: np.ndarray) -> np.ndarray:
    """Spectra (4, ...) from the two ears' complex spectra (2, ...)."""
    real, imag = stft.real.astype(np.float32), stft.imag.astype(np.float32)
    spectra = np.empty((4, *stft.shape[1:]), np.float32)
    np.multiply(real, real, out=spectra[:2])
    np.multiply(real[0], real[1], out=spectra[2])
    np.multiply(imag[0], real[1], out=spectra[3])
    spectra[3] -= np.multiply(real[0], imag[1], out=real[0])
    spectra[2] += np.multiply(imag[0], imag[1], out=real[0])
    spectra[:2] += np.multiply(imag, imag, out=imag)
    return spectra


def to_ilpd(spectra: np.ndarray) -> np.ndarray:
    """Features (3, ...): level difference (dB, left over right), phase difference (radians), level (dB)."""
    left, right = spectra[:2] + POWER_FLOOR
    ilpd = np.empty((3, *spectra.shape[1:]), np.float32)
    np.divide(left, right, out=ilpd[0])
    np.add(left, right, out=ilpd[2])
    np.log(ilpd[::2], out=ilpd[::2])
    ilpd[::2] *= _DB_PER_NEPER
    ilpd[1] = phase(spectra[2], spectra[3])
    return ilpd


def phase(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    """arctan2(imag, real) in float32, to 1e-6. Without AVX-512, numpy's own takes six times as long."""
    x, y = np.abs(real) + np.finfo(np.float32).tiny, np.abs(imag)
    # The tangent of the angle from the diagonal of the first quadrant.
    t = (x - y) / (x + y)
    square = t * t
    series = _ARCTAN[0] * square + _ARCTAN[1]
    for coefficient in _ARCTAN[2:]:
        series *= square
        series += coefficient
    arctan = t * (np.pi / 4 + (1 - square) * series)
    return np.copysign(np.pi / 2 - np.copysign(np.pi / 4 + arctan, real), imag)


def from_ilpd(ilpd: np.ndarray) -> np.ndarray:
    """The spectra that `to_ilpd` was given."""
    ratio, power = np.exp(ilpd[::2] / _DB_PER_NEPER)
    # Digital silence comes back as exact zeros, not as the floor that stood in for it.
    power[power < 3 * POWER_FLOOR] = 0
    right = power / (1 + ratio)
    cross = right * np.sqrt(ratio)
    return np.stack([right * ratio, right, cross * np.cos(ilpd[1]), cross * np.sin(ilpd[1])])
