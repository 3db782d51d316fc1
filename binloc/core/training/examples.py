"""From the statistics of labelled takes to the aligned cues that the model is fitted to."""

from typing import NamedTuple

import numpy as np

from binloc.core.features import cues, itd
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.models.head import level_bands
from binloc.core.space.directions import normalize
from binloc.core.space.region import Region

# A bin's cue is half trusted when its variance is this large; the rest comes from bins and takes nearby.
HALF_TRUSTED_VARIANCE = 0.1
_FILL_REACH_BINS, _FILL_NEIGHBOURS, _NEIGHBOUR_SHARE = 3, 4, 0.02
# A cue also has this variance over its weight, so that bins with next to none are not trusted.
_FAINT_VARIANCE = 0.1
# A room ripples the cues over frequency. They are averaged this far each way, for each unit of RMS ripple.
SMOOTHING_HZ = 200.0
# The size of the cone at an ear, against that of the median plane.
_EAR_CONE = 0.1
# Levels further than this under a take's loudest band were not heard.
_LEVEL_RANGE = 1e-8


class Examples(NamedTuple):
    """One row for each take."""

    doa: np.ndarray  # (N, 3)
    cues: np.ndarray  # (N, 3, usable bins) raw, of unit length
    trust: np.ndarray  # (N, usable bins) from 0 to 1
    itd_s: np.ndarray  # (N,) as measured
    levels_db: np.ndarray  # (N, bands) about each take's mean

    def select(self, which: np.ndarray | slice) -> Examples:
        return Examples(*(field[which] for field in self))


def diffuse_field(stats: CueStats, doa: np.ndarray) -> np.ndarray:
    """The covariance (4, bins), of unit power, of all the takes' sources sounding at once."""
    direct, weight = stats.weighted, stats.weight[:, None]
    power = np.abs(direct[:, :1] + direct[:, 1:2]) + cues.TINY
    shares = np.minimum(direct / power, 1).clip(-1) * (weight / (weight + 1))
    if Region.spanning(doa).is_arc:
        # Each direction on an arc stands for a cone, and the cones near the ears are small.
        shares *= (_EAR_CONE + np.hypot(doa[:, 0], doa[:, 2])[:, None, None]).astype(np.float32)
    # A little uncorrelated sound stands in where nothing was heard.
    total = shares.sum(axis=0) + np.array([1e-3, 1e-3, 0, 0], np.float32)[:, None]
    return total / (total[0] + total[1])


def examples(stats: CueStats, doa: np.ndarray, diffuse: np.ndarray, settings: Settings) -> Examples:
    """Each take's direct sound: what remains of its statistics without the diffuse part."""
    bins = cues.usable_bins(settings)
    whitener, hertz = cues.whitening(diffuse[:, bins]), settings.frequencies_hz[bins]
    direct = cues.direct_cues(whitener, stats.weighted[..., bins])
    length = np.clip(cues.length(cues.whitened(whitener, stats.weighted[..., bins])), 1e-3, 1)
    scatter = (1 - length) / stats.effective_frames[:, bins] + _FAINT_VARIANCE / (
        stats.weight[:, bins] + np.float32(1e-9)
    )
    trust = 1 / (1 + (scatter / length**2 / HALF_TRUSTED_VARIANCE).clip(max=1e9) ** 2)

    itd_s, total = itd.measure(direct, trust, hertz), stats.total[..., bins]
    ripple = _ripple(cues.delayed(direct, -itd_s, hertz), trust)
    if reach := int(SMOOTHING_HZ * ripple / (hertz[1] - hertz[0])):
        direct = cues.direct_cues(whitener, _smoothed(stats.weighted[..., bins], itd_s, hertz, reach))
        total = _smoothed(total, itd_s, hertz, reach)

    # Whitened, diffuse sound has no direction, so the length of the rest is the direct sound's power.
    power = cues.length(np.einsum("ijf,njf->nif", whitener[1:], total)) @ level_bands(hertz)
    levels = 10 * np.log10(np.maximum(power, _LEVEL_RANGE * power.max(axis=1, keepdims=True) + cues.TINY))
    return Examples(doa, direct, trust, itd_s, levels - levels.mean(axis=1, keepdims=True))


def _ripple(aligned_cues: np.ndarray, trust: np.ndarray) -> float:
    """The usual take's RMS noise, from bins two apart: a head's cues are smooth, and nearer bins overlap."""
    step, weights = aligned_cues[..., 2:] - aligned_cues[..., :-2], trust[:, 2:] * trust[:, :-2] + 1e-9
    return float(np.sqrt(np.median(np.average(cues.agreement(step, step), 1, weights)) / 2))


def _smoothed(covariances: np.ndarray, itd_s: np.ndarray, hertz: np.ndarray, reach: int) -> np.ndarray:
    """Averaged along each take's own delay, so that the direct sound adds up and the echoes turn diffuse."""
    stokes = cues.STOKES @ covariances
    stokes[:, 1:] = cues.delayed(stokes[:, 1:], -itd_s, hertz)
    stokes = cues.smooth(stokes, reach)
    stokes[:, 1:] = cues.delayed(stokes[:, 1:], itd_s, hertz)
    return cues.FROM_STOKES @ stokes


def aligned(seen: Examples, itd_model: np.ndarray, frequencies_hz: np.ndarray) -> np.ndarray:
    """The cues with the law's delay taken out."""
    return cues.delayed(seen.cues, -itd.terms(seen.doa) @ itd_model, frequencies_hz)


class Sites(NamedTuple):
    """Takes pooled by direction, with their unheard bins filled in."""

    doa: np.ndarray  # (M, 3)
    cues: np.ndarray  # (M, 3, usable bins) aligned
    trust: np.ndarray  # (M, usable bins)
    levels_db: np.ndarray  # (M, bands)


def pool(seen: Examples, aligned_cues: np.ndarray, site_of: np.ndarray) -> Sites:
    """Average the takes of each site, numbered from 0."""
    order = np.argsort(site_of, kind="stable")
    starts = np.flatnonzero(np.diff(site_of[order], prepend=-1))

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[order], starts)

    doa, counts = normalize(total(seen.doa)), np.bincount(site_of)
    weighted, trust = total(aligned_cues * seen.trust[:, None]), total(seen.trust)
    nearest = np.argsort(-doa @ doa.T, axis=1)[:, 1 : 1 + _FILL_NEIGHBOURS]
    around = weighted + _NEIGHBOUR_SHARE * weighted[nearest].sum(axis=1)
    guess = cues.rescale(cues.smooth(around, _FILL_REACH_BINS))
    filled = (weighted + np.maximum(1 - trust, 0)[:, None] * guess) / np.maximum(trust, 1)[:, None]
    return Sites(doa, filled, np.minimum(trust, 1), total(seen.levels_db) / counts[:, None])
