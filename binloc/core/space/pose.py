"""Which way a head faces in a room, and how that changes with time."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike


def head_axes(yaw_deg: ArrayLike, pitch_deg: ArrayLike = 0.0, roll_deg: ArrayLike = 0.0) -> np.ndarray:
    """The rows ahead, left and up (..., 3, 3). Yaw is leftward, pitch upward; roll lifts the left ear."""
    angles = np.radians(np.broadcast_arrays(yaw_deg, pitch_deg, roll_deg), dtype=float)
    (cy, cp, cr), (sy, sp, sr) = np.cos(angles), np.sin(angles)
    ahead = np.array([cp * cy, cp * sy, sp])
    left, up = np.array([-sy, cy, 0 * sy]), np.array([-sp * cy, -sp * sy, cp])
    return np.moveaxis(np.array([ahead, cr * left + sr * up, cr * up - sr * left]), (0, 1), (-2, -1))


class Motion(Protocol):
    """A head's pose over time, as far as it is known yet."""

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """Yaw, pitch and roll (..., 3) at these times."""


@dataclass(frozen=True, eq=False)
class Pose:
    """A head's angles at some times. They change evenly between those, and hold before and after."""

    time_s: np.ndarray  # (N,) rising, from the start of the sound
    angles_deg: np.ndarray  # (N, 3) yaw, pitch and roll, with no jumps of a full turn

    def at(self, time_s: ArrayLike) -> np.ndarray:
        """Yaw, pitch and roll (..., 3) at these times."""
        times = np.asarray(time_s, float)
        return np.stack([np.interp(times, self.time_s, angle) for angle in self.angles_deg.T], axis=-1)

    def axes(self, time_s: ArrayLike) -> np.ndarray:
        """The `head_axes` (..., 3, 3) at these times, for `to_local` and `to_room`."""
        return head_axes(*np.moveaxis(self.at(time_s), -1, 0))
