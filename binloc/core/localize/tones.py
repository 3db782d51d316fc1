"""Steady tones, which never rise above their own floor and so must be found in the plain spectra."""

from dataclasses import replace

import numpy as np

from binloc.core.features import cues
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings

# Lower peaks are nearly always mains hum.
LOWEST_HZ = 200.0
# A tone stands this far above the bins a little way off on both sides, is this coherent between the ears,
# and lasts this many frames. The tones together hold at least this share of the power.
PROMINENCE, COHERENCE, FEWEST_FRAMES, LEAST_SHARE = 10.0, 0.9, 8, 0.5
_CLEAR_BINS = 2
# What a tone counts for. It is little, because a room's standing waves shift a steady tone's cues.
TONE_WEIGHT = 0.35


def only(stats: CueStats, settings: Settings, background: np.ndarray | None) -> CueStats | None:
    """Statistics that hold only a window's steady tones, if those dominate it."""
    total = stats.total
    power = total[0] + total[1]
    beside = np.maximum(np.roll(power, _CLEAR_BINS), np.roll(power, -_CLEAR_BINS))
    tones = (power > PROMINENCE * beside) & (settings.frequencies_hz >= LOWEST_HZ)
    if background is not None:
        tones &= power > PROMINENCE * stats.frames * cues.smooth(background[0] + background[1], 1)
    if not tones.any() or stats.frames < FEWEST_FRAMES:
        return None
    tones &= cues.length(cues.STOKES[1:] @ total / (power + cues.TINY)) > COHERENCE
    tones &= power >= np.maximum(np.roll(power, 1), np.roll(power, -1))
    if power[np.convolve(tones, [1, 1, 1], "same") > 0].sum() <= LEAST_SHARE * power[2:].sum():
        return None
    weight = TONE_WEIGHT * tones
    return replace(
        stats,
        weighted=total / (power + cues.TINY) * tones,
        weight=weight,
        weight_squared=weight**2 / FEWEST_FRAMES,
    )
