"""Two omnidirectional microphones with nothing between them, whose responses need no measuring."""

import numpy as np

from binloc.core.simulation.responses import Responses, delayed
from binloc.core.simulation.room import SOUND_SPEED_M_S
from binloc.core.space.region import Region

# Nothing but the ITD changes with direction, so these are plenty.
DIRECTIONS = 200


def spaced_pair(spacing_m: float, rate_hz: int) -> Responses:
    """Responses to plane waves from all round, with the microphones on the left-right axis."""
    doa = Region().scatter(DIRECTIONS)
    delays_s = np.outer(doa[:, 1], [-0.5, 0.5]) * spacing_m / SOUND_SPEED_M_S
    return Responses(delayed(np.ones((len(doa), 2, 1), np.float32), delays_s * rate_hz), doa, rate_hz)
