"""Faults in the wiring, which would otherwise pass for directions."""

import numpy as np

from binloc.core.answers.inference import Verdicts
from binloc.core.features import hearing

# No head shades one ear this much.
DEAD_RATIO = 1e-4
# Two microphones never agree to within -60 dB, whatever their gains.
COPY_INCOHERENCE = 1e-6
# Below -180 dB there is no sound to judge.
_SILENT = 1e-18


def copies(sums: np.ndarray) -> np.ndarray:
    """Windows in which one channel is a scaled copy of the other."""
    return _copies(*_totals(sums))


def dead(sums: np.ndarray) -> np.ndarray:
    """Windows in which one channel holds next to nothing."""
    left, right, _ = _totals(sums)
    return _dead(left, right)


def faults(sums: np.ndarray, verdicts: Verdicts) -> list[str | None]:
    """What is wrong in each window, if anything."""
    left, right, cross = _totals(sums)
    copied, silent = _copies(left, right, cross), _dead(left, right) | verdicts.one_eared
    inverted = verdicts.inverted | (copied & (cross < 0))
    found: list[str | None] = [None] * len(sums)
    for n in np.flatnonzero(silent | inverted | copied):
        if silent[n]:
            side = "left" if left[n] < right[n] else "right"
            found[n] = (
                f"the {side} channel is dead or far too quiet. "
                "Check its microphone, cable and gain, or choose with --channels"
            )
        elif inverted[n]:
            found[n] = (
                "one channel is inverted, compared with the model's. "
                "Swap the two wires of one microphone, or invert it in an editor"
            )
        else:
            found[n] = (
                "both channels hold the same sound, as mono saved as stereo does. Record two microphones"
            )
    return found


def _copies(left: np.ndarray, right: np.ndarray, cross: np.ndarray) -> np.ndarray:
    return (cross**2 > (1 - COPY_INCOHERENCE) * left * right) & (np.minimum(left, right) > _SILENT)


def _dead(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (np.minimum(left, right) < DEAD_RATIO * np.maximum(left, right)) & (left + right > _SILENT)


def _totals(sums: np.ndarray) -> np.ndarray:
    """Each ear's energy and their product, less any offset."""
    return sums[:, hearing.TOTAL][:, :3, 2:].sum(axis=2, dtype=np.float64).T
