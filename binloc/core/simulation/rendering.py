"""Playing a sound through a head, in diffuse noise. Sound moves in float32 blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from binloc.core.simulation.responses import Responses, in_blocks
from binloc.core.space.spacing import spaced

# A mono sound that can be played more than once, as blocks (samples,).
Dry = Callable[[], Iterable[np.ndarray]]

BLOCK_SAMPLES = 1 << 16
# A sound up to this long (8 MB) is kept between the two passes over it.
_KEPT_SAMPLES = 1 << 20
# -26 dB re full scale leaves room for the 15 dB that an ear can add on its own side.
NOISE_RMS = 0.05
# -1 dB re full scale, so that resampling the output does not clip it either.
PEAK = 0.89
# Noise is cut off at this many times its RMS, once in 500 million samples, so that its peak is known ahead.
_CREST = 6.0
# Directions this far apart stand for equal areas, however densely the head was measured round its poles.
_DIFFUSE_SPACING_DEG = 15.0
# Longer lags add only a room's fine structure to the diffuse field, and cost a longer filter.
_DIFFUSE_LAG_S = 0.01
# Each ear's own share of the noise, which keeps the ears apart when only straight ahead was measured.
_INDEPENDENT_SHARE = 1e-3


@dataclass(frozen=True)
class DiffuseField:
    """Filters (ear, input, tap) that make unit-power diffuse noise of two white ones, and the head's gain."""

    filters: np.ndarray
    gain: float


def diffuse_field(head: Responses) -> DiffuseField:
    """Noise with the covariance that this head has for sound from all its directions at once."""
    ir = head.ir[spaced(head.toward, _DIFFUSE_SPACING_DEG)]
    lags = round(_DIFFUSE_LAG_S * head.rate_hz)
    size = _fast_length(max(ir.shape[-1], lags) + lags)
    covariance = np.zeros((2, 2, size // 2 + 1), complex)
    for block in in_blocks(ir):
        spectra = np.fft.rfft(block.astype(float), size)
        covariance += np.einsum("mif,mjf->ijf", spectra, spectra.conj()) / len(ir)
    correlation = np.fft.irfft(covariance, size)
    power = np.trace(correlation[..., 0]) / 2

    # A triangular lag window smooths over frequency and keeps every matrix positive.
    lag = np.fft.ifftshift(np.arange(-lags, lags))
    smooth = np.fft.rfft(correlation[..., lag] * (1 - np.abs(lag) / lags)) / power
    identity = np.eye(2)[..., None]
    smooth += _INDEPENDENT_SHARE * np.trace(smooth).real * identity
    # The Hermitian square root of a 2 x 2 matrix. Unlike a Cholesky factor it treats both ears alike.
    root_det = np.sqrt(np.maximum((smooth[0, 0] * smooth[1, 1] - smooth[0, 1] * smooth[1, 0]).real, 0))
    root = (smooth + root_det * identity) / np.sqrt(np.abs(np.trace(smooth)) + 2 * root_det + 1e-30)
    filters = np.fft.fftshift(np.fft.irfft(root), axes=-1)
    return DiffuseField((filters / np.sqrt(np.sum(filters**2) / 2)).astype(np.float32), float(np.sqrt(power)))


def white_noise(samples: int, seed: np.random.SeedSequence) -> Dry:
    """The same Gaussian noise each time it is played."""

    def blocks() -> Iterator[np.ndarray]:
        rng = np.random.default_rng(seed)
        for start in range(0, samples, BLOCK_SAMPLES):
            yield rng.standard_normal(min(BLOCK_SAMPLES, samples - start), np.float32) * np.float32(NOISE_RMS)

    return blocks


def play(
    dry: Dry, ir: np.ndarray, field: DiffuseField, snr_db: float, seed: np.random.SeedSequence
) -> Iterator[np.ndarray]:
    """Blocks (samples, 2) of `dry` through a response (ear, tap), tail included, that never pass PEAK.

    The head's average gain is taken out. The noise level and the headroom depend on the whole sound, so it
    is played once to measure it, and again unless it was short enough to keep.
    """
    filters = (ir / field.gain).astype(np.float32)[:, None]
    samples, energy, peak = 0, 0.0, 0.0
    kept = []
    for block in _heard(dry, filters):
        samples += block.shape[1]
        energy += float(np.sum(np.square(block, dtype=float)))
        peak = max(peak, float(np.abs(block).max(initial=0)))
        if samples <= _KEPT_SAMPLES:
            kept.append(block)
    # A room's long tail would dilute the power that the sound has while it plays.
    playing = max(1, samples - ir.shape[-1] + 1)
    noise_rms = np.sqrt(energy / (2 * playing)) * 10 ** (-snr_db / 20)
    gain = PEAK / max(PEAK, peak + _CREST * noise_rms)

    rng = np.random.default_rng(seed)
    noise = _Filter(field.filters)
    # Run the filter in, so that the noise is steady from the first sample.
    noise(rng.standard_normal((2, field.filters.shape[-1]), np.float32))
    for block in kept if samples <= _KEPT_SAMPLES else _heard(dry, filters):
        hiss = np.clip(noise(rng.standard_normal(block.shape, np.float32)), -_CREST, _CREST)
        yield (block * np.float32(gain) + hiss * np.float32(gain * noise_rms)).T


def loudest_start(blocks: Iterable[np.ndarray], samples: int) -> int:
    """Where the stretch of this length with the most sound starts, to a hundredth of its length."""
    hop = max(1, samples // 100)
    levels, pending = [], np.empty(0, np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block])
        whole = len(pending) // hop * hop
        # Summing amplitudes rather than powers prefers steady talk to one knock.
        levels.append(pending[:whole].reshape(-1, hop).std(axis=1))
        pending = pending[whole:]
    total = np.cumsum(np.concatenate([np.zeros(1), *levels]))
    hops = -(-samples // hop)
    return int(np.argmax(total[hops:] - total[:-hops])) * hop if len(total) > hops else 0


def _heard(dry: Dry, filters: np.ndarray) -> Iterator[np.ndarray]:
    head = _Filter(filters)
    for block in dry():
        yield head(block[None])
    yield head.tail


class _Filter:
    """Overlap-add convolution of blocks (input, samples) with filters (output, input, tap)."""

    def __init__(self, filters: np.ndarray) -> None:
        self._filters = filters
        self._size = 0
        self._spectra = np.empty(0)
        self.tail = np.zeros((len(filters), filters.shape[-1] - 1), np.float32)

    def __call__(self, block: np.ndarray) -> np.ndarray:
        samples, overlap = block.shape[1], self.tail.shape[1]
        size = _fast_length(samples + overlap)
        if size != self._size:
            # numpy's FFT is fast in float32 only with this norm.
            self._size, self._spectra = size, np.fft.rfft(self._filters, size, norm="ortho") * size**0.5
        spectrum = (self._spectra * np.fft.rfft(block, size, norm="ortho")).sum(axis=1)
        out = np.fft.irfft(spectrum, size, norm="ortho")
        out[:, :overlap] += self.tail
        self.tail = out[:, samples : samples + overlap]
        return out[:, :samples]


def _fast_length(samples: int) -> int:
    return min(factor << max(1, (-(-samples // factor) - 1).bit_length()) for factor in (1, 3, 5, 9))
