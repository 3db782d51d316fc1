"""Hand-set rules beside the fine likelihood: the DRR cue, detection and calibration."""

from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.channels import Fault, evident_faults
from binloc.core.features.stats import CueStats
from binloc.core.models.concentration import Concentration, MeanCues
from binloc.core.models.head import LEVEL_BANDS, Head, cosines, level_bands
from binloc.core.models.likelihood import Detection
from binloc.core.models.steering import SteeringTable
from binloc.core.space.lattice import rowwise_product

# The dB of direct share for each dB that the head passes, and the variance that a room adds to each
# cosine over the bands: most to the slowest. Less variance trusts the cue more than some rooms deserve.
SLOPE, VARIANCE, TILT_VARIANCE = 0.65, 3.0, 5.0
# Without a room there is no such cue. It has half its strength when this share of the sound is echo.
HALF_ROOMY_ECHO = 0.035
# Beyond these, a band's direct share is lost in the error of estimating it.
_SHARES = 0.05, 0.99


class Colouring:
    """A Gaussian log likelihood for every node, from the nodes' levels (nodes, bands) in dB."""

    def __init__(self, levels_db: np.ndarray, frequencies_hz: np.ndarray) -> None:
        self._bands = level_bands(frequencies_hz)
        shapes = cosines(LEVEL_BANDS, LEVEL_BANDS)[1:]
        variance = VARIANCE + TILT_VARIANCE / np.arange(1, LEVEL_BANDS, dtype=np.float32)
        pulls = SLOPE * levels_db @ (shapes.T / variance @ shapes)
        self._terms = np.vstack([pulls.T, -0.5 * SLOPE * np.vecdot(pulls, levels_db)], dtype=np.float32)

    def __call__(self, evidence: MeanCues) -> np.ndarray:
        """(windows, nodes), up to a constant for each window."""
        share, heard = (rowwise_product(each, self._bands) for each in (evidence.length, evidence.heard))
        share, trust = np.clip(share, *_SHARES), heard * heard + np.float32(1e-9)
        ratio_db = 10 * np.log10(share / (1 - share))
        ratio_db -= np.average(ratio_db, axis=1, weights=trust, keepdims=True)
        roomy = 1 / (1 + (HALF_ROOMY_ECHO / np.average(1 - share, axis=1, weights=trust, keepdims=True)) ** 3)
        factors = np.hstack([roomy * trust * ratio_db, roomy**2 * trust.mean(axis=1, keepdims=True)])
        return rowwise_product(factors, self._terms)


# The match is the mean agreement between the cues heard and expected. Hiss, or the diffuse noise of another
# head, reaches about a third however long it lasts, and short stretches exceed that by chance.
LEAST_MATCH, LEAST_SIGMAS = 0.38, 2.4
# In loud noise only a few bins rise clear of it, and they are judged apart: those whose frames typically
# weigh over ONSET_WEIGHT, which steady noise seldom gives. They are diluted by this many empty bins, and
# blended with this share of the plain match.
ONSET_WEIGHT, ONSET_DILUTION, PLAIN_SHARE = 1.5, 0.7, 0.25
# What a few onsets must match. Many, about this number and up, might be a room's reverberation alone.
FEW_ONSETS_MATCH, MANY_ONSETS_MATCH, MANY_ONSETS = 0.25, 0.4, 15.0
# Noise that was recorded beforehand is whitened exactly and matches less, so this share of both will do.
KNOWN_NOISE_SHARE = 0.62
# Hiss and diffuse noise are less coherent than this.
LEAST_COHERENCE = 0.2
# Several sources share the match between them, so the best two may pass together, by this much more.
# The second counts double, since half of it goes when the first is taken out.
PAIR_MARGIN = 0.12
# Talkers on opposite sides cancel each other further. Where onsets show that it is no steady noise, this
# much for the two together will do.
LIVELY_PAIR_MATCH = 0.4
# One of a pair reaches at least this share of the match that a source needs.
PAIR_SHARE = 0.6
# The second direction's share of the first's match, and its significance, from which a window is noted.
SECOND_SHARE, SECOND_SIGMAS = 0.25, 7.0
# Another direction matches this much better than the likeliest when that is a compromise between talkers.
COMPROMISE_MARGIN = 0.1
# By how much a fault must match better than any direction does.
FAULT_MARGIN = 0.04
# Where diffuse sound is this coherent, any sound is in phase at the two ears. If that much still shows,
# no channel is inverted.
COHERENT, IN_PHASE = 0.5, 0.3
# A dead channel is at least this far under the other below this frequency, where no head shades.
ONE_EARED_RATIO, UNSHADED_HZ = 10.0, 600.0
# Rival explanations are tried on rows of the lattice about this far apart.
_RIVAL_ROWS_DEG = 16.0
_INVERT = np.array([1, 1, -1, -1], np.float32)[:, None]


class Detector:
    """Holds the likeliest direction against having no direction, and against other explanations."""

    def __init__(
        self, table: SteeringTable, weigh: Concentration, head: Head, background: np.ndarray | None
    ) -> None:
        self._leniency = 1.0 if background is None else KNOWN_NOISE_SHARE
        # What whitening leaves of a background that is too coherent for it.
        self._leftover = None if background is None else table.merge(weigh.mean(background)) / table.group
        self._table, self._weigh = table, weigh
        lattice, diffuse = table.lattice, head.diffuse
        self._plain = None if background is None else Concentration(head, cues.whitening(diffuse))
        stride = round(_RIVAL_ROWS_DEG / np.diff(lattice.elevation.nodes_deg).max(initial=1))
        rows = lattice.centres.reshape(lattice.shape)[min(stride, lattice.shape[0]) // 2 :: stride]
        self._rivals = table.matrix[rows.ravel()]
        one_ear = np.eye(2, 4, dtype=np.float32)[..., None] * np.ones(diffuse.shape[1], np.float32)
        self._one_ear = cues.rescale(table.merge(weigh.mean(one_ear)))
        self._coherent = 2 + np.flatnonzero(2 * diffuse[2, 2:] > COHERENT)
        # Where whitening is strong it magnifies the microphones' own hiss, so an onset must be clearer.
        strength = cues.length(cues.STOKES[1:] @ diffuse[:, cues.usable_bins(head.settings)])
        self._onset_weight = ONSET_WEIGHT * (1 + strength * (background is None))
        self._unshaded = slice(2, max(3, int(np.searchsorted(head.settings.frequencies_hz, UNSHADED_HZ))))

    def judge(self, stats: CueStats, evidence: MeanCues, nodes: np.ndarray) -> tuple[Detection, np.ndarray]:
        """Verdicts on windows whose likeliest directions are these nodes, and which are compromises."""
        merge, expected = self._table.merge, self._table.cues[nodes]
        shares = evidence.heard / merge(evidence.heard).sum(axis=1, keepdims=True)
        chance = np.sqrt(merge(shares * shares / evidence.frames).sum(axis=1) / 3)
        mean = merge(evidence.mean * shares[:, None])
        along = cues.agreement(mean, expected)
        rest = mean - along[:, None] * expected
        turned = merge(self._weigh.mean(stats.weighted * _INVERT) * shares[:, None])
        rivals = rowwise_product(
            np.concatenate([mean, rest, turned]).reshape(3 * len(mean), -1), self._rivals.T
        )
        plain, second, inverted = rivals.max(axis=1).reshape(3, -1)

        match, least = along.sum(axis=1), self._leniency * LEAST_MATCH + LEAST_SIGMAS * chance
        best = np.maximum(match, plain)
        several = (second > SECOND_SHARE * match) & (second > SECOND_SIGMAS * chance)
        found = (best > least) | (several & (best + 2 * second > least + PAIR_MARGIN))
        onsets = evidence.heard / (1 + (self._onset_weight / evidence.typical_weight) ** 4)
        found |= several & (best + 2 * second > LIVELY_PAIR_MATCH) & (onsets.sum(axis=1) > MANY_ONSETS)
        if self._plain is not None:
            # With the background off, its whitening gives plain hiss a direction. Only onsets count then.
            plain_mean = self._plain.mean(stats.weighted)
            coherence = np.sum(
                shares * (cues.agreement(plain_mean, plain_mean) - 1 / evidence.frames), axis=1
            )
            found &= coherence > LEAST_COHERENCE
            match = match * (coherence > LEAST_COHERENCE)
        found |= self._onsets_match(evidence, onsets, expected, match)

        if self._leftover is not None:
            found &= best > cues.agreement(mean, self._leftover).sum(axis=1) + FAULT_MARGIN

        low = stats.total[..., self._coherent].sum(axis=2)
        in_phase = 2 * low[:, 2] > IN_PHASE * (low[:, 0] + low[:, 1])
        is_inverted = (inverted > np.maximum(best + FAULT_MARGIN, least)) & ~in_phase
        ears = stats.total[:, :2, self._unshaded].sum(axis=2)
        one_ear = cues.agreement(mean, self._one_ear[ears.argmax(axis=1)]).sum(axis=1)
        one_eared = (one_ear > best + FAULT_MARGIN) & (ears.max(axis=1) > ONE_EARED_RATIO * ears.min(axis=1))
        faults = evident_faults(stats.total)
        for n in np.flatnonzero(is_inverted | one_eared):
            dead = Fault.LEFT_DEAD if ears[n, 0] < ears[n, 1] else Fault.RIGHT_DEAD
            faults[n] = faults[n] or (dead if one_eared[n] else Fault.INVERTED)
        verdicts = Detection(found & np.array([not fault for fault in faults]), several, faults)
        return verdicts, plain > np.maximum(match + COMPROMISE_MARGIN, PAIR_SHARE * least)

    def _onsets_match(
        self, evidence: MeanCues, onsets: np.ndarray, expected: np.ndarray, match: np.ndarray
    ) -> np.ndarray:
        merge = self._table.merge
        count = merge(onsets).sum(axis=1)
        agreement = cues.agreement(merge(evidence.mean * onsets[:, None]), expected).sum(axis=1)
        blend = (1 - PLAIN_SHARE) * agreement / (count + ONSET_DILUTION) + PLAIN_SHARE * match
        least = (MANY_ONSETS * FEW_ONSETS_MATCH + count * MANY_ONSETS_MATCH) / (MANY_ONSETS + count)
        return blend > self._leniency * least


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
