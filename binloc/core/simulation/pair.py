"""Two omnidirectional microphones with nothing between them, whose responses need no measuring."""

import numpy as np

from binloc.core.simulation.responses import Responses, delayed
from binloc.core.simulation.room import SOUND_SPEED_M_S
from binloc.core.space.region import Region

# Nothing but the ITD changes with direction, so these are plenty.
DIRECTIONS = 200


def delays_s(doa: np.ndarray, spacing_m: float) -> np.ndarray:
    """When plane waves from (N, 3) reach each microphone (N, 2), after the point between them."""
    return np.outer(doa[:, 1], [-0.5, 0.5]) * spacing_m / SOUND_SPEED_M_S


def spaced_pair(spacing_m: float, rate_hz: int) -> Responses:
    """Responses to plane waves from all round, with the microphones on the left-right axis."""
    doa = Region().scatter(DIRECTIONS)
    pulses = np.ones((len(doa), 2, 1), np.float32)
    return Responses(delayed(pulses, delays_s(doa, spacing_m) * rate_hz), doa, rate_hz)
