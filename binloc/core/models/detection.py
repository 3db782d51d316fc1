"""Whether a window holds a source at all, more than one, or a fault in the wiring."""

import numpy as np

from binloc.core.answers.inference import Verdicts
from binloc.core.features import cues, hearing
from binloc.core.models.evidence import Evidence, Weigher
from binloc.core.models.head import Head
from binloc.core.models.table import Table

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
        self, table: Table, weigh: Weigher, head: Head, steady: bool, background: np.ndarray | None
    ) -> None:
        self._leniency = 1.0 if background is None else KNOWN_NOISE_SHARE
        # What whitening leaves of a background that is too coherent for it.
        self._leftover = None if background is None else table.merge(weigh.mean(background)) / table.group
        self._table, self._weigh, self._steady = table, weigh, steady
        lattice, diffuse = table.lattice, head.diffuse
        self._plain = None if background is None else Weigher(head, cues.whitening(diffuse))
        stride = round(_RIVAL_ROWS_DEG / np.diff(lattice.elevation.nodes_deg).max(initial=1))
        rows = lattice.centres.reshape(lattice.shape)[min(stride, lattice.shape[0]) // 2 :: stride]
        self._rivals = table.cues[rows.ravel()]
        one_ear = np.eye(2, 4, dtype=np.float32)[..., None] * np.ones(diffuse.shape[1], np.float32)
        self._one_ear = cues.rescale(table.merge(weigh.mean(one_ear)))
        self._coherent = 2 + np.flatnonzero(2 * diffuse[2, 2:] > COHERENT)
        # Where whitening is strong it magnifies the microphones' own hiss, so an onset must be clearer.
        strength = cues.length(cues.STOKES[1:] @ diffuse[:, cues.usable_bins(head.settings)])
        self._onset_weight = ONSET_WEIGHT * (1 + strength * (background is None))
        self._unshaded = slice(2, max(3, int(np.searchsorted(head.settings.frequencies_hz, UNSHADED_HZ))))

    def judge(self, sums: np.ndarray, evidence: Evidence, nodes: np.ndarray) -> tuple[Verdicts, np.ndarray]:
        """Verdicts on windows whose likeliest directions are these nodes, and which are compromises."""
        merge, expected = self._table.merge, self._table.cues[nodes]
        shares = evidence.heard / merge(evidence.heard).sum(axis=1, keepdims=True)
        chance = np.sqrt(merge(shares * shares / evidence.frames).sum(axis=1) / 3)
        mean = merge(evidence.mean * shares[:, None])
        along = cues.agreement(mean, expected)
        rest = mean - along[:, None] * expected
        turned = merge(self._weigh.mean(sums[:, hearing.DIRECT] * _INVERT) * shares[:, None])
        rivals = self._table.score(np.concatenate([mean, rest, turned]), self._steady, self._rivals)
        plain, second, inverted = rivals.max(axis=1).reshape(3, -1)

        match, least = along.sum(axis=1), self._leniency * LEAST_MATCH + LEAST_SIGMAS * chance
        best = np.maximum(match, plain)
        several = (second > SECOND_SHARE * match) & (second > SECOND_SIGMAS * chance)
        found = (best > least) | (several & (best + 2 * second > least + PAIR_MARGIN))
        onsets = evidence.heard / (1 + (self._onset_weight / evidence.typical_weight) ** 4)
        found |= several & (best + 2 * second > LIVELY_PAIR_MATCH) & (onsets.sum(axis=1) > MANY_ONSETS)
        if self._plain is not None:
            # With the background off, its whitening gives plain hiss a direction. Only onsets count then.
            plain_mean = self._plain.mean(sums[:, hearing.DIRECT])
            coherence = np.sum(
                shares * (cues.agreement(plain_mean, plain_mean) - 1 / evidence.frames), axis=1
            )
            found &= coherence > LEAST_COHERENCE
            match = match * (coherence > LEAST_COHERENCE)
        found |= self._onsets_match(evidence, onsets, expected, match)

        if self._leftover is not None:
            found &= best > cues.agreement(mean, self._leftover).sum(axis=1) + FAULT_MARGIN

        low = sums[:, hearing.TOTAL][..., self._coherent].sum(axis=2)
        in_phase = 2 * low[:, 2] > IN_PHASE * (low[:, 0] + low[:, 1])
        is_inverted = (inverted > np.maximum(best + FAULT_MARGIN, least)) & ~in_phase
        ears = sums[:, hearing.TOTAL][:, :2, self._unshaded].sum(axis=2)
        one_ear = cues.agreement(mean, self._one_ear[ears.argmax(axis=1)]).sum(axis=1)
        one_eared = (one_ear > best + FAULT_MARGIN) & (ears.max(axis=1) > ONE_EARED_RATIO * ears.min(axis=1))
        verdicts = Verdicts(found & ~is_inverted & ~one_eared, several, is_inverted, one_eared)
        return verdicts, plain > np.maximum(match + COMPROMISE_MARGIN, PAIR_SHARE * least)

    def _onsets_match(
        self, evidence: Evidence, onsets: np.ndarray, expected: np.ndarray, match: np.ndarray
    ) -> np.ndarray:
        merge = self._table.merge
        count = merge(onsets).sum(axis=1)
        agreement = cues.agreement(merge(evidence.mean * onsets[:, None]), expected).sum(axis=1)
        blend = (1 - PLAIN_SHARE) * agreement / (count + ONSET_DILUTION) + PLAIN_SHARE * match
        least = (MANY_ONSETS * FEW_ONSETS_MATCH + count * MANY_ONSETS_MATCH) / (MANY_ONSETS + count)
        return blend > self._leniency * least
