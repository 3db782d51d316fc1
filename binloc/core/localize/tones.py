"""Steady tones, which never rise above their own floor and so must be found in the plain spectra."""

import numpy as np

from binloc.core.features import cues, hearing
from binloc.core.features.stft import Settings

# Lower peaks are nearly always mains hum.
LOWEST_HZ = 200.0
# A tone stands this far above the bins a little way off on both sides, is this coherent between the ears,
# and lasts this many frames. The tones together hold at least this share of the power.
PROMINENCE, COHERENCE, FEWEST_FRAMES, LEAST_SHARE = 10.0, 0.9, 8, 0.5
_CLEAR_BINS = 2
# What a tone counts for. It is little, because a room's standing waves shift a steady tone's cues.
TONE_WEIGHT = 0.35


def as_sums(sums: np.ndarray, settings: Settings, background: np.ndarray | None) -> np.ndarray | None:
    """Sums (rows, bins) that hold only a window's steady tones, if those dominate it."""
    total = sums[hearing.TOTAL]
    power = total[0] + total[1]
    beside = np.maximum(np.roll(power, _CLEAR_BINS), np.roll(power, -_CLEAR_BINS))
    tones = (power > PROMINENCE * beside) & (settings.frequencies_hz >= LOWEST_HZ)
    if background is not None:
        tones &= power > PROMINENCE * sums[hearing.FRAMES] * cues.smooth(background[0] + background[1], 1)
    if not tones.any() or sums[hearing.FRAMES, 0] < FEWEST_FRAMES:
        return None
    tones &= cues.length(cues.STOKES[1:] @ total / (power + cues.TINY)) > COHERENCE
    tones &= power >= np.maximum(np.roll(power, 1), np.roll(power, -1))
    if power[np.convolve(tones, [1, 1, 1], "same") > 0].sum() <= LEAST_SHARE * power[2:].sum():
        return None
    kept = sums.copy()
    kept[hearing.DIRECT] = total / (power + cues.TINY) * tones
    kept[hearing.WEIGHT], kept[hearing.SQUARES] = TONE_WEIGHT * tones, TONE_WEIGHT**2 / FEWEST_FRAMES * tones
    return kept
