"""The cue of colouring, which tells front from back where the two ears hear the same.

Where the head passes more of the direct sound, more of what is heard in a room is direct, whatever the
source's own spectrum. The share of direct sound over frequency therefore follows the head's levels.
"""

import numpy as np

from binloc.core.models.evidence import Evidence
from binloc.core.models.head import LEVEL_BANDS, cosines, level_bands
from binloc.core.space.lattice import steady_product

# The dB of direct share for each dB that the head passes, and the variance that a room adds to each
# cosine over the bands: most to the slowest. Less variance trusts the cue more than some rooms deserve.
SLOPE, VARIANCE, TILT_VARIANCE = 0.65, 3.0, 5.0
# Without a room there is no such cue. It has half its strength when this share of the sound is echo.
HALF_ROOMY_ECHO = 0.035
# Beyond these, a band's direct share is lost in the error of estimating it.
_SHARES = 0.05, 0.99


class Colouring:
    """A Gaussian log likelihood for every node, from the nodes' levels (nodes, bands) in dB."""

    def __init__(self, levels_db: np.ndarray, frequencies_hz: np.ndarray, steady: bool) -> None:
        self._bands, self._steady = level_bands(frequencies_hz), steady
        shapes = cosines(LEVEL_BANDS, LEVEL_BANDS)[1:]
        variance = VARIANCE + TILT_VARIANCE / np.arange(1, LEVEL_BANDS, dtype=np.float32)
        pulls = SLOPE * levels_db @ (shapes.T / variance @ shapes)
        self._terms = np.vstack([pulls.T, -0.5 * SLOPE * np.vecdot(pulls, levels_db)], dtype=np.float32)

    def __call__(self, evidence: Evidence) -> np.ndarray:
        """(windows, nodes), up to a constant for each window."""
        share, heard = (
            steady_product(each, self._bands, self._steady) for each in (evidence.length, evidence.heard)
        )
        share, trust = np.clip(share, *_SHARES), heard * heard + np.float32(1e-9)
        ratio_db = 10 * np.log10(share / (1 - share))
        ratio_db -= np.average(ratio_db, axis=1, weights=trust, keepdims=True)
        roomy = 1 / (1 + (HALF_ROOMY_ECHO / np.average(1 - share, axis=1, weights=trust, keepdims=True)) ** 3)
        factors = np.hstack([roomy * trust * ratio_db, roomy**2 * trust.mean(axis=1, keepdims=True)])
        return steady_product(factors, self._terms, self._steady)
