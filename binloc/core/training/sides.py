"""Whether a head's responses put each sound on the side that its direction says."""

import numpy as np

from binloc.core.features.cues import MAX_DELAY_S
from binloc.core.simulation.responses import Responses
from binloc.core.space.directions import normalize
from binloc.core.space.spacing import spaced

# A few dozen directions settle it.
_SPACING_DEG = 10.0
_MOST_DIRECTIONS = 100
# Directions must lie this far from the median plane, in sines, for a cue's trend to mean anything.
_LEAST_LEFTNESS = 0.1
# Correlations of a cue with leftness: this negative is mirrored, and this positive vouches for the head.
_AGAINST, _FOR = -0.7, 0.3
_LEAST_DIRECTIONS = 3
# Cues smaller than this, in dB and in samples, are absent.
_FLAT = 0.5


def mirrored(head: Responses) -> bool:
    """Whether sound from the left is louder or earlier in the right ear, and neither cue says otherwise."""
    picks = spaced(head.toward, _SPACING_DEG)
    head = head.select(picks[:: 1 + len(picks) // _MOST_DIRECTIONS])
    leftness = head.toward[:, 1]
    cues = np.array([_left_advantage(ir.astype(float), head.rate_hz) for ir in head.ir]).T
    return trends_mirrored(leftness, *cues)


def trends_mirrored(leftness: np.ndarray, *cues: np.ndarray) -> bool:
    """The same, from the left ear's advantage in dB and in samples for each direction."""
    if len(leftness) < _LEAST_DIRECTIONS or np.sqrt(np.mean(leftness**2)) < _LEAST_LEFTNESS:
        return False
    # Taken about zero, not about the means, so that a patch on one side counts too.
    trends = [
        np.dot(normalize(cue), normalize(leftness)) * (np.sqrt(np.mean(cue**2)) > _FLAT) for cue in cues
    ]
    return bool(min(trends) < _AGAINST and max(trends) < _FOR)


def _left_advantage(ir: np.ndarray, rate_hz: int) -> tuple[float, float]:
    """The dB by which the left ear is louder, and the samples by which it is earlier, in the direct sound."""
    reach = round(MAX_DELAY_S * rate_hz)
    loudest = int(np.abs(ir).max(axis=0).argmax())
    direct = ir[:, max(0, loudest - reach) : loudest + reach]
    left, right = np.sum(direct**2, axis=1) + 1e-30
    lead = np.abs(np.correlate(direct[1], direct[0], "full")).argmax() - (direct.shape[1] - 1)
    return 10 * np.log10(left / right), float(lead)
