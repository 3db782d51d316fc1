"""Multichannel NMF with a reverberant tail, and the Wiener filter that it gives.

A bin is a zero-mean Gaussian with the covariance

    C(f, t) = sum_s  v_s(f, t) R_s(f)  +  u_s(f, t) Q_s(f)        v_s = bases_s @ activations_s

R is the spatial covariance of a talker's early sound, and Q that of its tail. The tail's power u is v,
delayed and decaying, which gives reverberation to the talker who caused it though it arrives from all round.
The early sounds and then the tails are the P = 2S *parts*: powers (F, P, T) and covariances (F, P, 4).
"""

from dataclasses import dataclass

import numpy as np

from binloc.core.features.stft import from_stft
from binloc.core.separation import hermitian

# Added to every bin of a mixture of unit power, so that digital silence is only a quiet sound.
# What lies below it, 70 dB down, is shared out without being separated.
FLOOR = np.float32(1e-7)
# The tail begins where frames no longer overlap much; what comes sooner is in the early covariance.
TAIL_DELAY_S = 0.055
# Its power falls by 1/e in this time, an RT60 of 0.7 s. Half or twice that changes little.
TAIL_DECAY_S = 0.05
# Where the tail starts from: its power against the early sound's, and how much direction it keeps.
# A stronger tail suits live rooms and costs a little in dry ones.
TAIL_POWER = 0.6
TAIL_COHERENCE = 0.1
# The frames of evidence that the starting covariances count for: more holds a quiet talker in place,
# fewer learns the room's reflections better.
PRIOR_FRAMES = 2.0

# Iterations that fit the NMF to the first guess, then the whole model to the mixture, then each bin's
# power on its own. The last restore detail that the bases lack, and overfit if continued.
NMF_ITERATIONS = 14
MNMF_ITERATIONS = 8
DETAIL_ITERATIONS = 8
# The exponent of a multiplicative update. 0.5 is sure to raise the likelihood; more gets there sooner.
STEP = 0.7
# Keeps unused bases from decaying into subnormal numbers, which are slow.
LEAST_FACTOR = np.float32(1e-10)


def observe(stft: np.ndarray) -> np.ndarray:
    """Each bin's own covariance (F, T, 4), from two channels (F, 2, T)."""
    observed = hermitian.from_spectra(from_stft(stft.swapaxes(0, 1)))
    observed[..., 0] /= hermitian.MAX_COHERENCE
    observed[..., 0] += FLOOR
    return observed


def fit(
    observed: np.ndarray,
    powers: np.ndarray,
    covariances: np.ndarray,
    expected: np.ndarray,
    *,
    hop_s: float,
    rank: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Powers (F, 2S, T) and covariances (F, 2S, 4) of the early sounds, then of the tails.

    `powers` (F, S, T) and `covariances` (F, S, 4) are a first guess at the talkers in the bins `observed`
    (F, T, 4). `expected` (F, S, 4) is the prior covariance, of unit power.
    """
    tails = TAIL_POWER * hermitian.with_coherence(expected, TAIL_COHERENCE)
    prior = np.concatenate([expected, tails], axis=1)
    covariances = np.concatenate([covariances, tails], axis=1)
    kernel = _tail_kernel(powers.shape[2], hop_s)

    def with_tails(early: np.ndarray) -> np.ndarray:
        return np.concatenate([early, _along_time(early, kernel)], axis=1)

    def gradient_at(early: np.ndarray, *, adapt: bool = False) -> list[np.ndarray]:
        """The rising and falling terms (F, S, T) in the early powers, through their tails too."""
        nonlocal covariances
        parts = with_tails(early)
        gradient = Gradient.at(observed, parts, covariances)
        halves = [np.split(term, 2, axis=1) for term in gradient.of_powers(covariances)]
        if adapt:
            covariances = gradient.updated_covariances(parts, covariances, prior, PRIOR_FRAMES)
        return [own + _along_time(tail, kernel.T) for own, tail in halves]

    bases, activations = _nmf(powers.swapaxes(0, 1), rank, rng)
    for _ in range(MNMF_ITERATIONS):
        rising, falling = (s.swapaxes(0, 1) for s in gradient_at((bases @ activations).swapaxes(0, 1)))
        bases = bases * (rising @ activations.mT / (falling @ activations.mT)) ** STEP + LEAST_FACTOR
        rising, falling = (
            s.swapaxes(0, 1) for s in gradient_at((bases @ activations).swapaxes(0, 1), adapt=True)
        )
        activations = activations * (bases.mT @ rising / (bases.mT @ falling)) ** STEP + LEAST_FACTOR
    early = np.ascontiguousarray((bases @ activations).swapaxes(0, 1))
    for _ in range(DETAIL_ITERATIONS):
        rising, falling = gradient_at(early)
        early *= np.sqrt(rising / falling)
    return with_tails(early), covariances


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


@dataclass(frozen=True)
class Gradient:
    """The log likelihood's gradient in each bin's covariance C is `rising` minus `falling`.

    Both are kept as adjugates, (F, T, 4). Scaling a parameter by the ratio of its two terms keeps it
    positive and needs no step size.
    """

    rising: np.ndarray  # inv(C) @ observed @ inv(C)
    falling: np.ndarray  # inv(C)

    @classmethod
    def at(cls, observed: np.ndarray, powers: np.ndarray, covariances: np.ndarray) -> "Gradient":
        falling, scale = _inverse_adjugate(powers, covariances)
        rising = falling * (2 * hermitian.mixed_determinant(falling, observed))
        rising -= observed * scale
        return cls(rising, falling)

    def of_powers(self, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the rising and falling terms (F, P, T) in the parts' powers."""
        adjugates = covariances * hermitian.ADJUGATE
        # Positive but for rounding, which the absolute value undoes.
        return np.abs(adjugates @ self.rising.mT), adjugates @ self.falling.mT

    def updated_covariances(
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


def _inverse_adjugate(powers: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The adjugate of each bin's inverse covariance (F, T, 4), and that inverse's determinant."""
    # Four contiguous planes, as in `observe`, make the elementwise steps several times faster.
    total = np.moveaxis(np.empty((4, len(powers), powers.shape[2]), np.float32), 0, -1)
    np.matmul(covariances.mT, powers, out=total.mT)
    total[..., 0] += FLOOR / 100
    scale = 1 / hermitian.determinant(total)
    total *= scale
    return total, scale


def _tail_kernel(frames: int, hop_s: float) -> np.ndarray:
    """(T, T): how much of each frame's early power is in the tail of each later frame."""
    lag = np.arange(frames) - np.arange(frames)[:, None] - max(1, round(TAIL_DELAY_S / hop_s))
    decay = np.exp(-hop_s / TAIL_DECAY_S)
    kernel = (1 - decay) * decay ** np.abs(lag)
    return np.where((lag >= 0) & (kernel > FLOOR), kernel, 0).astype(np.float32)


def _along_time(powers: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`powers @ matrix` as one product, where numpy would make one for each bin."""
    return (powers.reshape(-1, len(matrix)) @ matrix).reshape(powers.shape)


def _nmf(powers: np.ndarray, rank: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Bases (S, F, K) and activations (S, K, T) whose product is near `powers` (S, F, T) in KL divergence."""
    talkers, bins, frames = powers.shape
    # Levelled, so that the weak high frequencies count as much as the strong low ones.
    level = powers.mean(axis=2, keepdims=True)
    target = np.divide(powers, level, order="C")
    bases = rng.uniform(0.1, 1, (talkers, bins, rank)).astype(np.float32)
    activations = rng.uniform(0.1, 1, (talkers, rank, frames)).astype(np.float32)
    for _ in range(NMF_ITERATIONS):
        activations *= bases.mT @ (target / (bases @ activations)) / bases.sum(axis=1)[..., None]
        activations += LEAST_FACTOR
        bases *= target / (bases @ activations) @ activations.mT / activations.sum(axis=2)[:, None]
        bases += LEAST_FACTOR
    return bases * level, activations
