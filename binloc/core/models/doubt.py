"""How far to believe a window: the power of its likelihood, and the errors that no likelihood shows."""

from typing import NamedTuple

import numpy as np

# Errors in neighbouring bins are alike, so a window holds about as much as this many independent bins
# however many were heard, and fewer when less than about LEAST_HEARD were.
INDEPENDENT_BINS, LEAST_HEARD = 86.0, 5.0
# With very few bins a good fit shows nothing, so the likelihood is never sharpened more than this.
MOST_POWER = 4.0
# The worse the best direction fits, the less the model describes this sound: the likelihood's power falls
# as this power of the misfit. Below the floor a good fit is luck.
MISFIT_POWER, MISFIT_FLOOR = 0.4, 0.025
# A misfit that persists over many well-heard bins is no noise: the head or the room is not the trained one,
# and such errors imitate other directions. A total of this many nats halves the power.
STRAIN_NATS = 26.0
# A rig that has been moved to another room is also turned a little, and its delays shift, which no cue
# reveals. The 90% error that this adds straight ahead, and the misfit at which half of it applies.
MOVED_DEG, MOVED_MISFIT = 2.15, 0.14
# A handful of bins may all be one echo, however well they agree. The 90% error that this adds is the
# first figure over the number of bins heard plus the second, and fades from the third.
FAINT_DEG, FAINT_BINS, PLENTY_BINS = 24.0, 0.7, 20.0
# Both are errors of delay, which says this much less beside the head. Over a sphere they lie across the
# posterior's narrow way, and add only this share.
SIDE_LOSS, SPHERE_SHARE = 0.75, 0.35
# A source in a hole is heard at a take on its own cone, which is up to this many times as far as the nearest.
HOLE_RADII = 1.5


class Doubt(NamedTuple):
    """Arrays over windows."""

    power: np.ndarray
    blur_deg: np.ndarray
    faint_deg: np.ndarray  # the part of the blur that is for want of sound


def doubt(
    heard: np.ndarray, strain: np.ndarray, leftness: np.ndarray, temper: float, on_arc: bool, holes_deg: float
) -> Doubt:
    """From the bins heard, the nats by which the best direction falls short of a perfect fit, and its y.

    A poor fit may also mean that the source is in a hole among the takes, `holes_deg` from the nearest.
    """
    count = heard + LEAST_HEARD
    misfit = strain / count + MISFIT_FLOOR
    power = INDEPENDENT_BINS / count * misfit**-MISFIT_POWER / (1 / temper + strain / STRAIN_NATS)
    strange, faint = (
        1 / (1 + (MOVED_MISFIT / misfit) ** 3),
        FAINT_DEG / (heard + FAINT_BINS) / (1 + heard / PLENTY_BINS),
    )
    blur = (
        np.hypot(strange * MOVED_DEG, faint)
        / np.sqrt(1 - SIDE_LOSS * leftness**2)
        * (1 if on_arc else SPHERE_SHARE)
    )
    return Doubt(
        np.minimum(power, MOST_POWER * temper), np.maximum(blur, strange * HOLE_RADII * holes_deg), faint
    )
