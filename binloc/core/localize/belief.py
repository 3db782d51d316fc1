"""A track in the room's frame, which carries its whole posterior from window to window.

As the head turns, a source keeps its place and its mirror image does not. So each window's draws are weighted
by how much of the last posterior lay near them, and the image dies out.
"""

from math import hypot, radians

import numpy as np

from binloc.core.answers.posterior import draw, main_mode, radius_deg, widened
from binloc.core.localize.tracking import Sighting, Track

# How far a source seems to move from one window to the next, and how fast it may wander unheard.
STEP_DEG = 7.0
WANDER_DEG = 8.0
# The density left everywhere, against that of a sure belief. It bounds how long a wrong one lasts.
DOUBT = 0.01
# Each window errs round the cone much as the last did, so its own choice there counts to this power.
TEMPER = 0.3
_STRIDE = 4


class BelievingTrack(Track):
    """Follows the main mode of that posterior."""

    def __init__(self, source: int, sighting: Sighting) -> None:
        super().__init__(source, sighting)
        self._belief = sighting.draws

    def claim(self, sighting: Sighting) -> np.ndarray:
        return super().claim(sighting) | (self._density(sighting, self._belief) > DOUBT)

    def update(self, sighting: Sighting, claimed: np.ndarray, shared: bool) -> None:
        own = self._density(sighting, sighting.draws) + DOUBT
        weights = (self._density(sighting, self._belief) + DOUBT**2) * own ** (TEMPER - 1)
        draws = sighting.draws[draw(weights, np.array([len(weights)]))]
        doa, self._belief = main_mode(draws), draws[0]
        radius = float(widened(radius_deg(draws, doa), sighting.error_deg)[0])
        filtered = sighting._replace(draws=draws[0], doa=doa[0], radius_deg=radius)
        if super().claim(filtered._replace(draws=doa))[0]:
            super().update(filtered, super().claim(filtered), shared)
        else:
            self.restart(filtered, self.sightings + 1)

    def _density(self, sighting: Sighting, draws: np.ndarray) -> np.ndarray:
        """That of some draws, blurred, at each of the sighting's."""
        width = radians(hypot(STEP_DEG, WANDER_DEG * self.unheard_s, sighting.slip_deg))
        return np.exp(np.maximum((draws[::_STRIDE] @ sighting.draws.T - 1) / width**2, -60)).mean(axis=0)
