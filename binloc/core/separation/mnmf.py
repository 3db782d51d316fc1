"""Multichannel NMF with a reverberant tail, and the Wiener filter that it gives.

A bin is a zero-mean Gaussian with the covariance

    C(f, t) = sum_s  v_s(f, t) R_s(f)  +  u_s(f, t) Q_s(f)        v_s = bases_s @ activations_s

R is the spatial covariance of a talker's early sound, and Q that of its tail. The tail's power u is v,
delayed and decaying, which gives reverberation to the talker who caused it though it arrives from all round.
The early sounds and then the tails are the P = 2S *parts*: powers (P, F, T) and covariances (4, P, F).
"""

from dataclasses import dataclass

import numpy as np

from binloc.core.features.stft import from_stft
from binloc.core.separation import hermitian

# Added to every bin of a mixture of unit power, so that digital silence is only a quiet sound.
# What lies below it, 70 dB down, is shared out without being separated.
FLOOR = np.float32(1e-7)
# The tail begins where frames no longer overlap much; what comes sooner is in the early covariance.
TAIL_DELAY_S = 0.05
# Its power falls by 1/e in this time, an RT60 of 0.6 s. Half or twice that changes little.
TAIL_DECAY_S = 0.045
# It is followed until it has fallen to this share or less.
TAIL_END = 0.05
# Where the tail starts from: its power against the early sound's, and how much direction it keeps.
# A stronger tail suits live rooms and costs a little in dry ones.
TAIL_POWER = 0.8
TAIL_COHERENCE = 0.1
# The frames of evidence that the starting covariances count for: more holds a quiet talker in place,
# fewer learns the room's reflections better.
PRIOR_FRAMES = 0.3

# Iterations that fit the NMF to the first guess, then the whole model to the mixture, then each bin's
# power on its own. The last restore detail that the bases lack, and overfit if continued.
NMF_ITERATIONS = 6
MNMF_ITERATIONS = 6
DETAIL_ITERATIONS = 3
# The exponents of their multiplicative updates. More gets there sooner, and diverges if those that are
# applied at once add up to 2: in the MNMF, the bases', the activations' and the covariances' 0.5.
NMF_STEP = 1.5
MNMF_STEP = 0.55
# Keeps unused bases from decaying into subnormal numbers, which are slow.
LEAST_FACTOR = np.float32(1e-10)


def observe(channels: np.ndarray) -> np.ndarray:
    """Each bin's own covariance (4, ...), from two channels (2, ...)."""
    observed = hermitian.from_spectra(from_stft(channels))
    observed[0] = observed[0] / hermitian.MAX_COHERENCE + FLOOR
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
    """Powers (2S, F, T) and covariances (4, 2S, F) of the early sounds, then of the tails.

    `powers` (S, F, T) and `covariances` (4, S, F) are a first guess at the talkers in the bins `observed`
    (4, F, T). `expected` (4, S, F) is the prior covariance, of unit power.
    """
    tails = TAIL_POWER * hermitian.with_coherence(expected, TAIL_COHERENCE)
    prior = np.concatenate([expected, tails], axis=1)
    covariances = np.concatenate([covariances, tails], axis=1)
    tail = Tail(hop_s)

    bases, activations = _nmf(powers, rank, rng)
    for _ in range(MNMF_ITERATIONS):
        # The tail is linear in time, so the few activations can carry it.
        both_bases, both_activations = np.concatenate([bases, bases]), tail.appended(activations)
        parts = both_bases @ both_activations
        gradient = Gradient.at(observed, parts, covariances)
        terms = gradient.of_powers(covariances)
        by_frame = np.ascontiguousarray(both_activations.mT)
        rising, falling = ((term @ by_frame).reshape(2, *bases.shape).sum(axis=0) for term in terms)
        bases = bases * (rising / falling) ** MNMF_STEP + LEAST_FACTOR
        rising, falling = (tail.folded(both_bases.mT @ term) for term in terms)
        activations = activations * (rising / falling) ** MNMF_STEP + LEAST_FACTOR
        covariances = gradient.updated_covariances(parts, covariances, prior)
    early = bases @ activations
    for _ in range(DETAIL_ITERATIONS):
        terms = Gradient.at(observed, tail.appended(early), covariances).of_powers(covariances)
        rising, falling = map(tail.folded, terms)
        early *= rising / falling
    return tail.appended(early), covariances


def wiener(channels: np.ndarray, powers: np.ndarray, covariances: np.ndarray, talkers: int) -> np.ndarray:
    """The talkers' expected shares (2, S, F, T) of two channels (2, F, T). Part p is talker p % S's."""
    solved = hermitian.times(hermitian.adjugate(_inverse_adjugate(powers, covariances)[0]), channels)
    images = [
        hermitian.times(hermitian.mixed(covariances[:, talker::talkers], powers[talker::talkers]), solved)
        for talker in range(talkers - 1)
    ]
    return np.stack([*images, channels - sum(images)], axis=1)


@dataclass(frozen=True)
class Tail:
    """The filter along time that gives a tail's power from the early sound's."""

    hop_s: float

    def appended(self, early: np.ndarray) -> np.ndarray:
        """The parts (2S, ..., T) of early sounds (S, ..., T)."""
        return np.concatenate([early, self._filtered(early, 1)])

    def folded(self, parts: np.ndarray) -> np.ndarray:
        """The transpose of `appended`: a gradient in the parts, as one in the early sounds."""
        early, tails = parts.reshape(2, -1, *parts.shape[1:])
        return early + self._filtered(tails, -1)

    def _filtered(self, powers: np.ndarray, way: int) -> np.ndarray:
        """Forward in time, or backward if `way` is -1. Each round doubles the length of the decay so far."""
        decay, frames = float(np.exp(-self.hop_s / TAIL_DECAY_S)), 1
        tails = _delayed(powers, way * max(1, round(TAIL_DELAY_S / self.hop_s)), 1 - decay)
        while decay**frames > TAIL_END:
            tails += _delayed(tails, way * frames, decay**frames)
            frames *= 2
        return tails


def _delayed(powers: np.ndarray, frames: int, gain: float) -> np.ndarray:
    # Shifting all rows as one is quicker than row by row. What crosses into the next row is then cleared.
    delayed = np.empty(powers.shape, np.float32)
    source, target = (np.s_[:-frames], np.s_[frames:]) if frames > 0 else (np.s_[-frames:], np.s_[:frames])
    np.multiply(powers.ravel()[source], gain, out=delayed.ravel()[target])
    delayed[..., np.s_[:frames] if frames > 0 else np.s_[frames:]] = 0
    return delayed


@dataclass(frozen=True)
class Gradient:
    """The log likelihood's gradient in each bin's covariance C is `rising` minus `falling`.

    Both are kept as adjugates, (4, F, T). Scaling a parameter by the ratio of its two terms keeps it
    positive.
    """

    rising: np.ndarray  # inv(C) @ observed @ inv(C)
    falling: np.ndarray  # inv(C)

    @classmethod
    def at(cls, observed: np.ndarray, powers: np.ndarray, covariances: np.ndarray) -> Gradient:
        falling, scale = _inverse_adjugate(powers, covariances)
        rising = falling * (2 * hermitian.mixed_determinant(falling, observed))
        rising -= observed * scale
        return cls(rising, falling)

    def of_powers(self, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Half the rising and falling terms (P, F, T) in the parts' powers."""
        adjugates = hermitian.adjugate(covariances)
        # Positive but for rounding, which the absolute value undoes.
        return np.abs(hermitian.traces(adjugates, self.rising)), hermitian.traces(adjugates, self.falling)

    def updated_covariances(
        self, powers: np.ndarray, covariances: np.ndarray, prior: np.ndarray
    ) -> np.ndarray:
        """One majorisation step, overshot, under an inverse Wishart prior whose mode is `prior`."""
        old = covariances.astype(np.float64)
        rising = hermitian.sandwich(old, hermitian.scatter(self.rising, powers)) + PRIOR_FRAMES * prior
        falling = hermitian.conditioned(
            hermitian.scatter(self.falling, powers) + PRIOR_FRAMES * old / hermitian.determinant(old)
        )
        new = hermitian.geometric_mean(
            falling / hermitian.determinant(falling), hermitian.conditioned(rising)
        )
        return hermitian.overshot(old, new)


def _inverse_adjugate(powers: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The adjugate of each bin's inverse covariance (4, F, T), and that inverse's determinant."""
    total = hermitian.mixed(covariances, powers)
    total[0] += FLOOR / 100
    scale = 1 / hermitian.determinant(total)
    total *= scale
    return total, scale


def _nmf(powers: np.ndarray, rank: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Bases (S, F, K) and activations (S, K, T) whose product is near `powers` (S, F, T) in KL divergence."""
    talkers, subbands, frames = powers.shape
    # Levelled, so that the weak high frequencies count as much as the strong low ones.
    level = powers.mean(axis=2, keepdims=True)
    target = powers / level
    bases = rng.uniform(0.1, 1, (talkers, subbands, rank)).astype(np.float32)
    activations = rng.uniform(0.1, 1, (talkers, rank, frames)).astype(np.float32)
    for _ in range(NMF_ITERATIONS):
        rising = bases.mT @ (target / (bases @ activations))
        activations = activations * (rising / bases.sum(axis=1)[..., None]) ** NMF_STEP + LEAST_FACTOR
        rising = target / (bases @ activations) @ np.ascontiguousarray(activations.mT)
        bases = bases * (rising / activations.sum(axis=2)[:, None]) ** NMF_STEP + LEAST_FACTOR
    return bases * level, activations
