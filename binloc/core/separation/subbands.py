"""A filter bank that works on a whole segment's spectrum.

It is an STFT with time and frequency exchanged: overlapping windows cut the spectrum into subbands, and each
is transformed back into frames. So some subbands cost only their share, whatever the sample rate.
"""

import numpy as np

from binloc.core.simulation.responses import fast_length


def tight_length(samples: int) -> int:
    """A length whose FFT is quick, and at most an eighth over, since every sample costs a fit."""
    return min(factor * fast_length(-(-samples // factor)) for factor in (1, 3, 5))


class Subbands:
    """Those from 0 Hz to `top_hz`, about `spacing_hz` apart, in the spectrum of `duration_s` of sound."""

    def __init__(self, duration_s: float, spacing_hz: float, top_hz: float) -> None:
        self._hop = tight_length(round(spacing_hz * duration_s))
        self.frequencies_hz = np.arange(2 + int(top_hz * duration_s / self._hop)) * self._hop / duration_s
        self.hop_s = duration_s / (2 * self._hop)
        self.times_s = np.arange(2 * self._hop) * self.hop_s
        self._window = np.sin(np.pi * np.arange(2 * self._hop, dtype=np.float32) / (2 * self._hop))

    def analysed(self, spectrum: np.ndarray) -> np.ndarray:
        """The bins (..., F, T) of a spectrum (..., frequencies)."""
        hops = np.zeros((*spectrum.shape[:-1], len(self.frequencies_hz) + 1, self._hop), np.complex64)
        covered = hops.reshape(*spectrum.shape[:-1], -1)[..., self._hop : self._hop + spectrum.shape[-1]]
        covered[:] = spectrum[..., : covered.shape[-1]]
        windows = np.concatenate([hops[..., :-1, :], hops[..., 1:, :]], axis=-1)
        return np.fft.ifft(windows * self._window, norm="ortho")

    def add(self, bins: np.ndarray, spectrum: np.ndarray) -> None:
        """Add the bins (..., F, T) to a spectrum. This inverts `analysed` up to `top_hz`, and then fades."""
        windows = np.fft.fft(bins, norm="ortho") * self._window
        hops = windows[..., self._hop :].copy()
        hops[..., :-1, :] += windows[..., 1:, : self._hop]
        covered = hops.reshape(*spectrum.shape[:-1], -1)[..., : spectrum.shape[-1]]
        spectrum[..., : covered.shape[-1]] += covered
