"""Weighing each bin by how much direct sound it holds, and reducing sound to sums.

*Sums* are arrays (..., ROWS, bins). They add: the sums of two stretches are those of both together.
"""

from functools import lru_cache

import numpy as np

from binloc.core.features.stft import POWER_FLOOR, Settings

# The rows of sums: the spectra times weight over power, the weights, their squares, the plain spectra,
# and the number of frames.
DIRECT, WEIGHT, SQUARES, TOTAL, FRAMES, ROWS = slice(0, 4), 4, 5, slice(6, 10), 10, 11

# How long an echo of the recent past takes to fall to 1 / e of its power.
ECHO_S = 0.031
# A bin counts once its power is above this much of the recent past plus this much of the floor.
# Higher thresholds trust fewer, cleaner onsets, which helps in rooms and hurts in noise.
ECHO_THRESHOLD, FLOOR_THRESHOLD = 0.75, 3.8
# A bin's weight is its power over that of what disturbs it: these shares of the recent past, of the floor
# and of the bin itself. The last is the echo within a frame, and stops one loud onset from deciding all.
ECHO_NOISE, FLOOR_NOISE, OWN_NOISE = 0.35, 3.15, 0.01
# What a bin that does not rise still counts for, so that steady sounds are heard.
STEADY_SHARE = 1e-3

# A bin is half heard once its weights sum to this.
HALF_HEARD = 20.0
# A stretch holds onsets if the typical weight is this high in this many bins, as in steady noise it is not.
LIVELY_WEIGHT, LIVELY_BINS = 4.0, 3

# The floor is the least mean power of any such stretch, over this much of the past.
FLOOR_STRETCH_S, FLOOR_MEMORY_S = 0.064, 3.0
# A known background sets the floor to at least this share of its power, as its quietest stretch would.
BACKGROUND_FLOOR = 0.4
# The window leaks a loud bin's cues into others, where they are wrong. Nearby this is about three times
# a Hann window's sidelobes; far away, this share of the loudest bin.
_LEAKAGE = np.array([0.3 / k**6 if abs(k) > 2 else 0 for k in range(-12, 13)], np.float32)
FAR_LEAKAGE = 1e-7
_NEIGHBOURS = np.array([0.3, 0.4, 0.3], np.float32)
_DECAY_BLOCK = 32


class Listener:
    """Weighs one recording's bins, a stretch at a time, remembering what came before."""

    def __init__(
        self, settings: Settings, power_map: np.ndarray | None = None, background: np.ndarray | None = None
    ) -> None:
        """`power_map` (4, bins) turns spectra into the power that is judged: by default both ears' sum."""
        if power_map is None:
            power_map = np.repeat(np.array([[1], [1], [0], [0]], np.float32), settings.bins, axis=1)
        self._power_map = power_map
        self._decay = _decay_matrix(float(np.exp(-settings.hop_s / ECHO_S)))
        self._stretch = max(1, round(FLOOR_STRETCH_S / settings.hop_s))
        self._memory = round(FLOOR_MEMORY_S / FLOOR_STRETCH_S)
        self._least = POWER_FLOOR
        if background is not None:
            self._least = POWER_FLOOR + BACKGROUND_FLOOR * np.einsum("cf,cf->f", power_map, background)
        self._recent: np.ndarray | None = None
        self._stretches = self._leftover = np.empty((0, settings.bins), np.float32)

    def weigh(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weight over the power, and the power, of the next frames' bins: both (frames, bins)."""
        power = np.einsum("cf,ctf->tf", self._power_map, spectra)
        power += POWER_FLOOR
        floor, recent = self._floor(power), self._recent_past(power)

        rise = recent * np.float32(ECHO_THRESHOLD)
        rise += FLOOR_THRESHOLD * floor
        np.minimum(rise, power, out=rise)
        rise /= power
        rise -= 1
        rise *= rise
        rise += np.float32(STEADY_SHARE)

        recent *= np.float32(ECHO_NOISE)
        recent += FLOOR_NOISE * floor
        recent += np.float32(OWN_NOISE) * power
        rise /= recent
        return rise, power

    def _floor(self, power: np.ndarray) -> np.ndarray:
        frames = np.concatenate([self._leftover, power]) if len(self._leftover) else power
        whole = len(frames) - len(frames) % self._stretch
        self._leftover = frames[whole:]
        if whole:
            means = np.full(self._stretch, 1 / self._stretch, np.float32) @ frames[:whole].reshape(
                -1, self._stretch, frames.shape[1]
            )
            # One long convolution is quicker than many short ones, and only mixes the unused end bins.
            means[:, [0, 1, -1]] = means[:, [2, 2, -2]]
            means = np.convolve(means.ravel(), _NEIGHBOURS, "same").reshape(means.shape)
            self._stretches = np.concatenate([self._stretches, means])[-max(self._memory, len(means)) :]
        else:
            means = frames
        quietest = self._stretches.min(axis=0) if len(self._stretches) else frames.mean(axis=0)
        typical = means.sum(axis=0) / np.float32(len(means))
        leakage = np.convolve(typical, _LEAKAGE, "same") + np.float32(FAR_LEAKAGE) * typical[2:].max()
        return np.maximum(quietest, self._least) + leakage

    def _recent_past(self, power: np.ndarray) -> np.ndarray:
        """A decaying mean of the frames before each one: a recursion, run as small matrix products."""
        recent = np.empty((len(power) + 1, power.shape[1]), np.float32)
        # What came before the start is unknown, so the first frame is no onset.
        recent[0] = power[0] if self._recent is None else self._recent
        for start in range(0, len(power), _DECAY_BLOCK):
            block = power[start : start + _DECAY_BLOCK]
            size = len(block)
            past = np.concatenate([recent[start : start + 1], block])
            np.matmul(self._decay[:size, : size + 1], past, out=recent[start + 1 : start + 1 + size])
        self._recent = recent[-1].copy()
        return recent[:-1]


@lru_cache
def _decay_matrix(decay: float) -> np.ndarray:
    """From (the mean so far, frame 0, frame 1, ...) to the mean after each frame."""
    age = np.arange(_DECAY_BLOCK)[:, None] - np.arange(-1, _DECAY_BLOCK)
    matrix = np.where(age >= 0, decay ** np.abs(age), 0)
    matrix[:, 1:] *= 1 - decay
    # Smaller entries would make denormal products, which are slow.
    return np.where(matrix > 1e-8, matrix, 0).astype(np.float32)


def reduce(spectra: np.ndarray, scale: np.ndarray, power: np.ndarray) -> np.ndarray:
    """The sums of a block of spectra, given what `Listener.weigh` made of it."""
    sums = np.empty((ROWS, spectra.shape[2]), np.float32)
    weights, ones = scale * power, np.ones(len(power), np.float32)
    np.einsum("tf,ctf->cf", scale, spectra, out=sums[DIRECT])
    np.einsum("tf,tf->f", weights, weights, out=sums[SQUARES])
    sums[WEIGHT], sums[TOTAL], sums[FRAMES] = ones @ weights, ones @ spectra, len(power)
    return sums


def is_lively(sums: np.ndarray) -> bool:
    """Whether a stretch holds more onsets than steady noise would."""
    return bool(np.count_nonzero(sums[SQUARES] > LIVELY_WEIGHT * sums[WEIGHT]) >= LIVELY_BINS)


def effective_frames(sums: np.ndarray) -> np.ndarray:
    """How many equally weighted frames would average as well, (..., bins)."""
    return np.maximum(sums[..., WEIGHT, :] ** 2 / np.maximum(sums[..., SQUARES, :], np.float32(1e-20)), 1)


def level_db(sums: np.ndarray) -> np.ndarray:
    """The mean square of both ears in dB re full scale, less any offset. Digital silence is -200."""
    power = sums[..., TOTAL, 2:][..., :2, :].sum(axis=(-2, -1)) / (2 * np.maximum(sums[..., FRAMES, 0], 1))
    return 10 * np.log10(np.maximum(power, 1e-20))
