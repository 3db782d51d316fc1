"""From labelled takes to a model: checking them against their labels, then fitting those that pass."""

from typing import NamedTuple

import numpy as np

from binloc.core.features.channels import Fault, evident_faults
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.models.model import Model
from binloc.core.models.scorer import Scorer
from binloc.core.space import spacing
from binloc.core.space.directions import same_cone
from binloc.core.space.region import Region
from binloc.core.training import checks
from binloc.core.training.checks import Misfit
from binloc.core.training.examples import diffuse_field, examples
from binloc.core.training.fit import HeadFitter
from binloc.core.training.population import Population
from binloc.core.training.validation import aligned_choices, validated
from binloc.errors import BinlocError

# With fewer, too few can be held out to tell how good the model is.
FEWEST_DIRECTIONS = 5
# A take in which less than this share of the bins can be trusted, or of the usual share, holds no source.
LEAST_TRUST, LEAST_TRUST_RATIO = 0.02, 0.15
_NEARLY_ALL = 0.9


class MirroredLabels(BinlocError):
    """Sound labelled as from the left comes from the right."""


class Training(NamedTuple):
    """A model, and what its maker should know."""

    model: Model
    silent: list[int]  # takes with no directional sound, left out
    misfits: list[Misfit]  # takes that contradict their label, left out
    is_head: bool  # as opposed to a bare pair
    inverted: bool  # low sounds reach the ears in opposite phase
    skew_deg: float  # how far to the left straight ahead sounds, by its delay


def train(
    stats: CueStats,
    doa: np.ndarray,
    settings: Settings,
    scorer: Scorer,
    *,
    method: str = "aligned",
    components: int | None = None,
    seed: int = 0,
    from_responses: bool = False,
    population: Population | None = None,
) -> Training:
    """Train on the statistics of N takes with their directions (N, 3). By default K is cross-validated."""
    diffuse = diffuse_field(stats, doa)
    seen = examples(stats, doa, diffuse, settings)
    trust = seen.trust.mean(axis=1)
    faults = evident_faults(stats.total)
    dead = np.array([fault in (Fault.LEFT_DEAD, Fault.RIGHT_DEAD) for fault in faults])
    copies = np.array([fault in (Fault.MONO, Fault.INVERTED) for fault in faults])
    sounding = (trust > max(LEAST_TRUST, LEAST_TRUST_RATIO * np.median(trust))) & ~dead
    kept = np.flatnonzero(sounding)
    _check_enough(doa[kept], len(doa) - len(kept))
    if copies.mean() > _NEARLY_ALL and not same_cone(doa, np.zeros(3)).all():
        raise BinlocError("both channels of the recordings hold the same sound, as mono saved as stereo does")
    if checks.mirrored(seen.select(kept)):
        raise MirroredLabels
    fitter = HeadFitter(seen.select(kept), diffuse, settings, Region.spanning(doa[kept]))
    if from_responses and checks.timeless(fitter):
        raise BinlocError(
            "the time difference between the ears has been removed from these responses, so real sound would "
            "not match them. Use a version that keeps the delay, in the responses or in Data.Delay"
        )
    misfits = checks.misfits(
        fitter, seen.select(kept), stats[kept], aligned_choices(fitter)[:2][-1], scorer, from_responses
    )
    misfits = [Misfit(int(kept[take]), heard) for take, heard in misfits]
    if misfits:
        kept = np.setdiff1d(kept, [misfit.take for misfit in misfits])
        _check_enough(doa[kept], len(doa) - len(kept))
        fitter = HeadFitter(seen.select(kept), diffuse, settings, Region.spanning(doa[kept]))

    model = validated(fitter, seen.select(kept), stats[kept], method, components, seed, scorer, population)
    return Training(
        model,
        np.flatnonzero(~sounding).tolist(),
        misfits,
        fitter.is_head,
        checks.inverted(fitter),
        checks.skew_deg(fitter),
    )


def _check_enough(doa: np.ndarray, left_out: int) -> None:
    count = len(spacing.farthest_first(doa, FEWEST_DIRECTIONS, spacing.SAME_DEG)[0]) if len(doa) else 0
    if count < FEWEST_DIRECTIONS:
        cause = (
            f" ({left_out} takes hold no sound from their direction, or a dead channel)" if left_out else ""
        )
        raise BinlocError(
            f"there is sound from only {count} different directions{cause}. "
            f"Training needs {FEWEST_DIRECTIONS} or more"
        )
