"""A set of measured impulse responses with their directions."""

from dataclasses import dataclass

import numpy as np
import soxr

# Room, in samples at the lower rate, for the ringing that band-limited interpolation puts round a pulse.
_RINGING_SAMPLES = 64
# Responses are transformed about this many samples at a time, which bounds the temporary arrays.
BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True)
class Responses:
    """Impulse responses (measurement, ear, tap), the left ear first, and unit vectors (measurement, 3)."""

    ir: np.ndarray
    doa: np.ndarray
    rate_hz: int

    def select(self, which: np.ndarray) -> Responses:
        """The measurements that an index array or a mask picks."""
        return Responses(self.ir[which], self.doa[which], self.rate_hz)

    def resampled(self, rate_hz: int) -> Responses:
        """The same frequency responses at another rate. All of them start a few milliseconds later."""
        if rate_hz == self.rate_hz:
            return self
        return Responses(resample_ir(self.ir, self.rate_hz, rate_hz), self.doa, rate_hz)


def in_blocks(ir: np.ndarray, samples: int = BLOCK_SAMPLES) -> list[np.ndarray]:
    """Views of responses (measurement, ear, tap), a few measurements at a time."""
    step = max(1, samples // ir[0].size)
    return [ir[start : start + step] for start in range(0, len(ir), step)]


def resample_ir(ir: np.ndarray, rate_hz: int, to_hz: int) -> np.ndarray:
    """Responses (measurement, ear, tap) with the same gain at another rate, padded at both ends."""
    margin = round(_RINGING_SAMPLES * max(1, rate_hz / to_hz))
    # Each column gets a resampler of its own, so short responses are cheapest in small groups.
    blocks = []
    for block in in_blocks(ir, 1 << 15):
        columns = np.pad(block.reshape(-1, block.shape[-1]).T.astype(np.float32), ((margin, margin), (0, 0)))
        blocks.append(soxr.resample(columns, rate_hz, to_hz).T.reshape(len(block), 2, -1))
    # soxr keeps a signal's height; a filter with more taps needs lower ones for the same gain.
    return np.concatenate(blocks) * np.float32(rate_hz / to_hz)


def delayed(ir: np.ndarray, delay_samples: np.ndarray) -> np.ndarray:
    """Responses (measurement, ear, tap), each later by its delay (measurement, ear), less the least delay."""
    delay = delay_samples - delay_samples.min()
    if not delay.any():
        return ir
    margin = _RINGING_SAMPLES if (delay % 1).any() else 0
    taps = ir.shape[-1] + int(np.ceil(delay.max())) + 2 * margin
    cycles = np.fft.rfftfreq(taps)
    shifted = np.empty((len(ir), 2, taps), np.float32)
    start = 0
    for block in in_blocks(shifted):
        rows = slice(start, start + len(block))
        turn = np.exp(-2j * np.pi * cycles * (delay[rows, :, None] + margin))
        block[:] = np.fft.irfft(np.fft.rfft(ir[rows], taps) * turn, taps)
        start = rows.stop
    return shifted


def fast_length(samples: int) -> int:
    """An even length, at least this, whose FFT is quick."""
    return min(factor << max(1, (-(-samples // factor) - 1).bit_length()) for factor in (1, 3, 5, 9))


def convolve(dry: np.ndarray, ir: np.ndarray) -> np.ndarray:
    """A sound (samples,) through a response (ear, tap), tail included, as (ear, samples).

    Sounds (input, samples) through responses (ear, input, tap) are added up.
    """
    dry, ir = np.atleast_2d(dry), ir.reshape(len(ir), -1, ir.shape[-1])
    samples, overlap = dry.shape[1], ir.shape[-1] - 1
    # Overlap-add, in sections a few times as long as the response.
    size = fast_length(min(samples, 7 * (overlap + 1)) + overlap)
    step = size - overlap
    sections = np.zeros((len(dry), -(-samples // step) * step), dry.dtype)
    sections[:, :samples] = dry
    # numpy's FFT is fast in float32 only with this norm.
    spectra = np.fft.rfft(sections.reshape(len(dry), -1, step), size, norm="ortho")
    filters = np.fft.rfft(ir, size, norm="ortho")[:, :, None] * size**0.5
    wet = np.fft.irfft((filters * spectra).sum(axis=1), size, norm="ortho")
    wet[:, 1:, :overlap] += wet[:, :-1, step:]
    whole = np.concatenate([wet[:, :, :step].reshape(len(ir), -1), wet[:, -1, step:]], axis=1)
    return whole[:, : samples + overlap]
