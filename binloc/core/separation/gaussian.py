"""A bin as a sum of zero-mean Gaussian parts, each a power (F, P, T) times a covariance (F, P, 4)."""

from dataclasses import dataclass

import numpy as np

from binloc.core.features.stft import from_stft
from binloc.core.separation import hermitian

# Added to every bin of a mixture of unit power, so that digital silence is only a quiet sound.
# What lies below it, 70 dB down, is shared out without being separated.
FLOOR = np.float32(1e-7)


def observe(stft: np.ndarray) -> np.ndarray:
    """Each bin's own covariance (F, T, 4), from two channels (F, 2, T)."""
    observed = hermitian.from_spectra(from_stft(stft.swapaxes(0, 1)))
    observed[..., 0] /= hermitian.MAX_COHERENCE
    observed[..., 0] += FLOOR
    return observed


@dataclass(frozen=True)
class Slopes:
    """The log likelihood's gradient in each bin's covariance C is `rising` minus `falling`.

    Both are kept as adjugates, (F, T, 4). Scaling a parameter by the ratio of its two slopes keeps it
    positive and needs no step size.
    """

    rising: np.ndarray  # inv(C) @ observed @ inv(C)
    falling: np.ndarray  # inv(C)

    @classmethod
    def at(cls, observed: np.ndarray, powers: np.ndarray, covariances: np.ndarray) -> "Slopes":
        falling, scale = _inverse_adjugate(powers, covariances)
        rising = falling * (2 * hermitian.mixed_determinant(falling, observed))
        rising -= observed * scale
        return cls(rising, falling)

    def of_powers(self, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the rising and falling slopes (F, P, T) in the parts' powers."""
        adjugates = covariances * hermitian.ADJUGATE
        # Positive but for rounding, which the absolute value undoes.
        return np.abs(adjugates @ self.rising.mT), adjugates @ self.falling.mT

    def better_covariances(
        self, powers: np.ndarray, covariances: np.ndarray, prior: np.ndarray, prior_frames: np.ndarray | float
    ) -> np.ndarray:
        """One majorisation step, under an inverse Wishart prior whose mode is `prior`."""
        old = covariances.astype(np.float64)
        rising = hermitian.sandwich(old, powers @ self.rising) + prior_frames * prior
        falling = hermitian.conditioned(
            powers @ self.falling + prior_frames * old / hermitian.determinant(old)
        )
        new = hermitian.geometric_mean(
            falling / hermitian.determinant(falling), hermitian.conditioned(rising)
        )
        return hermitian.conditioned(new).astype(np.float32)


def wiener(stft: np.ndarray, powers: np.ndarray, covariances: np.ndarray, talkers: int) -> np.ndarray:
    """The talkers' expected shares (F, S, 2, T) of two channels (F, 2, T). Part p is talker p % S's."""
    a, b, c, d = np.moveaxis(_inverse_adjugate(powers, covariances)[0], -1, 0)
    first, second, cross = stft[:, 0], stft[:, 1], c + 1j * d
    solved = np.stack([(a - b) * first - cross * second, (a + b) * second - cross.conj() * first], axis=1)
    matrices = hermitian.to_complex(covariances)
    images = np.zeros((len(stft), talkers, *stft.shape[1:]), np.complex64)
    for part in range(powers.shape[1]):
        images[:, part % talkers] += matrices[:, part] @ solved * powers[:, part, None]
    return images


def _inverse_adjugate(powers: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The adjugate of each bin's inverse covariance (F, T, 4), and that inverse's determinant."""
    # Four contiguous planes, as in `observe`, make the elementwise steps several times faster.
    total = np.moveaxis(np.empty((4, len(powers), powers.shape[2]), np.float32), 0, -1)
    np.matmul(covariances.mT, powers, out=total.mT)
    total[..., 0] += FLOOR / 100
    scale = 1 / hermitian.determinant(total)
    total *= scale
    return total, scale
