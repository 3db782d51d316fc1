"""The sufficient statistics of a stretch of sound: all that locating and training keep of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from binloc.core.features.onsets import Weights

# A bin is half heard once its weights sum to this.
HALF_HEARD = 20.0


@dataclass(frozen=True, slots=True)
class CueStats:
    """Sums over frames of the spectra S, with onset weights w and whitened power P.

    They add: the statistics of two stretches are those of both together. Any leading axes count windows,
    takes or talkers, and are indexed as an array's are.
    """

    weighted: np.ndarray  # (..., 4, bins) sum w S / P
    weight: np.ndarray  # (..., bins) sum w
    weight_squared: np.ndarray  # (..., bins) sum w^2
    total: np.ndarray  # (..., 4, bins) sum S
    floor: np.ndarray  # (..., bins) the noise floor, summed
    frames: np.ndarray  # (...)
    ilpd: np.ndarray  # (..., 4, bins) raw cues, summed only for the methods that use them: else 0 rows

    @classmethod
    def of(cls, spectra: np.ndarray, weights: Weights) -> CueStats:
        """Of spectra (4, frames, bins)."""
        weight, power, floor = weights
        # A product with ones is several times quicker than `sum`.
        ones = np.ones(len(weight), np.float32)
        return cls(
            weighted=np.einsum("tf,ctf->cf", weight / power, spectra),
            weight=ones @ weight,
            weight_squared=np.einsum("tf,tf->f", weight, weight),
            total=ones @ spectra,
            floor=floor * np.float32(len(weight)),
            frames=np.array(len(weight), np.float32),
            ilpd=np.empty((0, len(floor)), np.float32),
        )

    @classmethod
    def stack(cls, each: Sequence[CueStats]) -> CueStats:
        """Along a new first axis, in float32."""
        return cls(
            *(np.array(field, np.float32) for field in zip(*(one.fields for one in each), strict=True))
        )

    @property
    def fields(self) -> tuple[np.ndarray, ...]:
        return self.weighted, self.weight, self.weight_squared, self.total, self.floor, self.frames, self.ilpd

    def __add__(self, other: CueStats) -> CueStats:
        # Hours of float32 additions would lose the quiet stretches.
        return CueStats(*(np.add(*pair, dtype=float) for pair in zip(self.fields, other.fields, strict=True)))

    def __mul__(self, factor: np.ndarray | float) -> CueStats:
        """As though each had lasted that many times as long."""
        factor = np.asarray(factor, np.float32)
        return CueStats(*((field.T * factor.T).T for field in self.fields))

    def __getitem__(self, which: Any) -> CueStats:
        return CueStats(*(field[which] for field in self.fields))

    def __len__(self) -> int:
        return len(self.frames)

    def balanced(self, nepers: np.ndarray) -> CueStats:
        """Without a gain of the left channel over the right, (..., bins)."""
        gains = np.exp(np.array([[-1], [1], [0], [0]], np.float32) * nepers[..., None, :])
        return replace(self, weighted=self.weighted * gains, total=self.total * gains)

    @property
    def ear_power(self) -> np.ndarray:
        """(..., 2, bins) the energy at the left and right ear."""
        return self.total[..., :2, :]

    @property
    def heard(self) -> np.ndarray:
        """(..., bins) from 0 to 1."""
        return self.weight / (self.weight + HALF_HEARD)

    @property
    def effective_frames(self) -> np.ndarray:
        """(..., bins) how many equally weighted frames would average as well."""
        return np.maximum(self.weight**2 / np.maximum(self.weight_squared, 1e-20), 1)

    @property
    def level_db(self) -> np.ndarray:
        """The mean square of both ears in dB re full scale, less any offset. Digital silence is -200."""
        power = self.ear_power[..., 2:].sum(axis=(-2, -1)) / (2 * np.maximum(self.frames, 1))
        return 10 * np.log10(np.maximum(power, 1e-20))
