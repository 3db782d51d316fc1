"""What the aligned method knows of a pair of microphones, and the cues that it expects from a direction."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from binloc.core.features import cues, itd
from binloc.core.features.stft import Settings
from binloc.core.space.region import Region
from binloc.gllim import Gllim

# Levels are kept in this many bands of equal width, so that a room disturbs each of them alike.
LEVEL_BANDS, LEVEL_RANGE_HZ = 24, (400.0, 7400.0)
LEVEL_CENTRES_HZ = np.linspace(*LEVEL_RANGE_HZ, 2 * LEVEL_BANDS + 1)[1::2]
# The search runs this far above and below the trained region, to tell when a source has left it.
MARGIN_DEG = 10.0
# Leaving out components with smaller gates moves a cue by far less than its error.
NEGLIGIBLE_GATE = 1e-3


@dataclass(frozen=True, eq=False)
class HeadModel:
    """GLLiM maps a unit vector to the aligned cues (3, knots) at evenly spaced frequencies, then band levels.

    Each component's noise is the model's squared error there.
    """

    settings: Settings
    gllim: Gllim
    itd_model: np.ndarray  # (5,) seconds, for itd.terms
    diffuse: np.ndarray  # (4, bins) the covariance of sound from everywhere
    cue_error: np.ndarray  # (usable bins,) the usual squared error of the cues between recordings
    prior: np.ndarray  # (3,) nats: gained straight ahead, lost straight up, lost straight down

    @cached_property
    def frequencies_hz(self) -> np.ndarray:
        return self.settings.frequencies_hz[cues.usable_bins(self.settings)]

    @property
    def knots(self) -> int:
        return (self.gllim.slopes.shape[1] - LEVEL_BANDS) // 3

    @property
    def is_head(self) -> bool:
        """As opposed to a bare pair, whose aligned cues are the same at all frequencies."""
        return self.knots > 1

    @cached_property
    def basis(self) -> np.ndarray:
        """From the knots to the usable bins."""
        return interpolation(self.knots, len(self.frequencies_hz))

    def itd_s(self, doa: np.ndarray) -> np.ndarray:
        """By how much the left ear leads, for directions (N, 3)."""
        return itd.terms(doa) @ self.itd_model

    def expect(self, doa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The cues (N, 3, knots) and the levels (N, LEVEL_BANDS) in dB."""
        return split(self.gllim.predict(doa, NEGLIGIBLE_GATE))

    def squared_error(self, doa: np.ndarray) -> np.ndarray:
        """That of the cues (N, knots): the noise of the nearest component."""
        return split(self.gllim.noise)[0].sum(axis=1)[np.argmax(doa @ self.gllim.centres.T, axis=1)]

    def aligned_cues(self, doa: np.ndarray) -> np.ndarray:
        """Raw cues (N, 3, usable bins) with the delay taken out."""
        return self.expect(doa)[0] @ self.basis

    def log_prior(self, doa: np.ndarray) -> np.ndarray:
        """How much likelier than average a source is toward (N, 3), before anything is heard."""
        ahead, above, below = self.prior
        x, _, z = doa.T
        return ahead * x - np.where(z > 0, above, below) * z**2


def joined(aligned_cues: np.ndarray, levels_db: np.ndarray) -> np.ndarray:
    """GLLiM's y (N, D), from cues (N, 3, knots) and levels (N, LEVEL_BANDS)."""
    return np.hstack([aligned_cues.reshape(len(levels_db), -1), levels_db])


def split(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `joined`."""
    return y[:, :-LEVEL_BANDS].reshape(len(y), 3, -1), y[:, -LEVEL_BANDS:]


@cache
def interpolation(knots: int, bins: int) -> np.ndarray:
    """The matrix (knots, bins) of the smoothest curves through values in the middles of equal bands."""
    return cosines(knots, knots).T @ cosines(knots, bins) * np.float32(np.sqrt(bins / knots))


def at_knots(values: np.ndarray, knots: int) -> np.ndarray:
    """Values (..., bins) as those (..., knots) whose `interpolation` is nearest."""
    bins = values.shape[-1]
    return values @ (interpolation(knots, bins).T * np.float32(knots / bins))


def band_means(values: np.ndarray, knots: int) -> np.ndarray:
    """The plain means (..., knots) of values (..., bins) round each knot, which stay positive."""
    edges = np.arange(knots + 1) * values.shape[-1] // knots
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges).astype(np.float32)


def cosines(terms: int, bins: int) -> np.ndarray:
    """The first rows (terms, bins) of the orthonormal discrete cosine transform."""
    basis = np.cos(np.pi / bins * np.outer(np.arange(terms), np.arange(bins) + 0.5)) * np.sqrt(2 / bins)
    basis[0] /= np.sqrt(2)
    return basis.astype(np.float32)


def level_bands(frequencies_hz: np.ndarray) -> np.ndarray:
    """The matrix (bins, LEVEL_BANDS) that averages bins into bands. A band with no bins gets zero."""
    low, high = LEVEL_RANGE_HZ
    band = np.floor((frequencies_hz - low) / (high - low) * LEVEL_BANDS)
    members = band[:, None] == np.arange(LEVEL_BANDS)
    return (members / np.maximum(members.sum(axis=0), 1)).astype(np.float32)


def searched(region: Region) -> Region:
    """The region, widened to take in every delay and a margin of elevation."""
    low, high, bottom, top = region
    for ear in (-90.0, 90.0):
        if region.azimuth_beyond(np.array(ear)) > 0:
            below, above = (region.azimuth_low - ear) % 360, (ear - region.azimuth_high) % 360
            if below < above:
                low = min(low, region.azimuth_low - below)
            else:
                high = max(high, region.azimuth_high + above)
    margin = 0 if region.is_arc else MARGIN_DEG
    return Region(low, high, max(-90.0, bottom - margin), min(90.0, top + margin))
