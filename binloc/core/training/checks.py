"""Checking labels against the sound, before they can spoil a model."""

from typing import NamedTuple

import numpy as np

from binloc.core.features import cues, itd
from binloc.core.features.channels import is_inverted
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.likelihood import posteriors
from binloc.core.models.scorer import Scorer
from binloc.core.models.views import Views
from binloc.core.simulation.responses import Responses
from binloc.core.space.directions import arc_deg, normalize, unit
from binloc.core.space.spacing import farthest_first
from binloc.core.training.examples import Examples, aligned, diffuse_field, examples
from binloc.core.training.fit import HeadFitter, squared_error
from binloc.core.training.takes import response_stats

# A take is suspect if its ITD or its cues miss by more than these amounts and these many times the usual.
SUSPECT_ITD_S, SUSPECT_ITD_RATIO = 45e-6, 6.0
SUSPECT_ERROR, SUSPECT_ERROR_RATIO = 0.15, 2.5
MOST_SUSPECT_SHARE = 0.25
# What is usual is judged from this many takes nearby, since a head is far rougher in the body's shadow.
NEIGHBOURS = 8
# A wrong label is a good take of another direction. So a suspect is convicted if the other takes place it
# this far off, where it fits many times better than at its label.
ELSEWHERE_DEG, ELSEWHERE_RATIO = 7.0, 10.0
# A recording of some stray sound is nearly as far from its label's cues as chance, 2.
NOWHERE_ERROR, NOWHERE_RATIO = 1.2, 4.0
# So is a good response from under the body, which is therefore kept unless its ITD is this far off too.
IMPOSSIBLE_ITD_S = 300e-6
# Any head wider than a few centimetres delays the far ear by more than this.
LEAST_HEAD_DELAY_S = 150e-6
_LEAST_SPREAD = 0.2
# Responses hold little of a room, so less shadow than a head's shows that they are no coincident pair's.
_LEAST_SHADOW = 0.08
# Correlations of a cue with leftness: this negative is mirrored, and this positive vouches for the labels.
MIRRORED_CORRELATION = -0.7
VOUCHING_CORRELATION = 0.3
# With fewer directions, less leftness or smaller cues (0.5 dB, half a sample), a trend means nothing.
_FEWEST_DIRECTIONS, _LEAST_LEFTNESS, _LEAST_ILD, _LEAST_ITD_S = 3, 0.1, 0.06, 30e-6
_ENOUGH_DIRECTIONS = 60


class Misfit(NamedTuple):
    """A take that does not sound like its label, and where it does sound from, if anywhere."""

    take: int
    doa: np.ndarray | None


def mirrored(seen: Examples) -> bool:
    """Whether sound from the left is louder or earlier in the right ear, and neither cue says otherwise."""
    leftness = seen.doa[:, 1]
    if len(leftness) < _FEWEST_DIRECTIONS or np.sqrt(np.mean(leftness**2)) < _LEAST_LEFTNESS:
        return False
    ild = np.sum(seen.cues[:, 0] * seen.trust, axis=1) / (seen.trust.sum(axis=1) + 1e-9)
    # Taken about zero, not about the means, so that a patch on one side counts too.
    correlations = [
        normalize(cue) @ normalize(leftness) * (np.sqrt(np.mean(cue**2)) > least)
        for cue, least in ((ild, _LEAST_ILD), (seen.itd_s, _LEAST_ITD_S))
    ]
    return bool(min(correlations) < MIRRORED_CORRELATION and max(correlations) < VOUCHING_CORRELATION)


def responses_mirrored(head: Responses) -> bool:
    """The same for a set of responses, of which a few dozen settle it."""
    head = head.select(farthest_first(head.doa, _ENOUGH_DIRECTIONS)[0])
    stats = response_stats(head, Settings())
    return mirrored(examples(stats, head.doa, diffuse_field(stats, head.doa), Settings()))


def timeless(fitter: HeadFitter) -> bool:
    """Whether a head shades its ears and yet delays neither."""
    doa = fitter.sites.doa
    reach_s = (itd.terms(doa) @ fitter.itd_model).std() / (doa[:, 1].std() + 1e-9)
    return bool(
        doa[:, 1].std() > _LEAST_SPREAD and reach_s < LEAST_HEAD_DELAY_S and fitter.shadow > _LEAST_SHADOW
    )


def inverted(fitter: HeadFitter) -> bool:
    """Whether a head hears sound in opposite phase at its two ears, as none does."""
    sites = fitter.sites
    return fitter.is_head and is_inverted(
        np.mean(sites.cues * sites.trust[:, None], axis=0), fitter.frequencies_hz
    )


def skew_deg(fitter: HeadFitter) -> float:
    """The lateral angle whose delay a head gives to straight ahead, if that was recorded."""
    ahead, left, right = itd.terms(unit([0, 10, -10])) @ fitter.itd_model
    covered = fitter.region.azimuth_beyond(np.array(0.0)) <= 0
    return float(20 * ahead / (left - right)) if fitter.is_head and covered and left > right else 0.0


def misfits(
    fitter: HeadFitter,
    seen: Examples,
    stats: CueStats,
    components: int,
    scorer: Scorer,
    from_responses: bool = False,
) -> list[Misfit]:
    """The takes that the others contradict."""
    left_out = (fitter.sites.cues - fitter.process.residuals)[fitter.site_of]
    error = _error(fitter, seen, left_out)
    miss_s = np.abs(seen.itd_s - itd.terms(seen.doa) @ fitter.itd_model)
    typical = float(np.median(error))
    doubt = np.maximum(
        error / (SUSPECT_ERROR + SUSPECT_ERROR_RATIO * typical),
        miss_s / np.maximum(SUSPECT_ITD_S, SUSPECT_ITD_RATIO * np.median(miss_s)),
    )
    suspects = np.argsort(-doubt)[: min(int(MOST_SUSPECT_SHARE * len(doubt)), np.count_nonzero(doubt > 1))]
    if not len(suspects):
        return []

    judge = fitter.on(seen.select(np.setdiff1d(np.arange(len(doubt)), suspects)))
    head, accused = judge.fit(components), seen.select(suspects)
    heard = posteriors(AlignedLikelihood(Views(head, judge.region), scorer), stats[suspects]).doa
    there, here = (
        _error(judge, accused._replace(doa=doa), head.aligned_cues(doa)) for doa in (heard, accused.doa)
    )
    # The wrong labels have made their neighbours look rough, so the usual error is found again without them.
    innocent = np.setdiff1d(np.arange(len(doubt)), suspects)
    left_out = (judge.sites.cues - judge.process.residuals)[judge.site_of]
    nearby = _median_nearby(_error(judge, seen.select(innocent), left_out), seen.doa[innocent], accused.doa)
    usual = np.maximum(typical, nearby)
    elsewhere = (arc_deg(heard, accused.doa) > ELSEWHERE_DEG) & (
        here > np.maximum(ELSEWHERE_RATIO * there, 2 * SUSPECT_ERROR + SUSPECT_ERROR_RATIO * usual)
    )
    nowhere = (here > np.maximum(NOWHERE_ERROR, NOWHERE_RATIO * usual)) & (
        miss_s[suspects] >= from_responses * IMPOSSIBLE_ITD_S
    )
    found = [
        Misfit(int(suspects[n]), heard[n] if elsewhere[n] else None)
        for n in np.flatnonzero(elsewhere | nowhere)
    ]
    return sorted(found, key=lambda misfit: misfit.take)


def _median_nearby(values: np.ndarray, places: np.ndarray, doa: np.ndarray) -> np.ndarray:
    """For each direction (N, 3), the median of the values at the nearest places."""
    return np.array([np.median(values[np.argsort(-places @ each)[:NEIGHBOURS]]) for each in doa])


def _error(fitter: HeadFitter, seen: Examples, expected: np.ndarray) -> np.ndarray:
    """Each take's mean squared distance from aligned cues (N, 3, usable bins)."""
    own = cues.rescale(aligned(seen, fitter.itd_model, fitter.frequencies_hz))
    error = squared_error(fitter, own, expected, seen.doa)
    return np.sum(error * seen.trust, axis=1) / (seen.trust.sum(axis=1) + 1e-9)
