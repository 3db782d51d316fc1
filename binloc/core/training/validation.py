"""Cross-validation over directions: it chooses the number of components, and calibrates the radius."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain

import numpy as np

from binloc.core.answers import metrics
from binloc.core.answers.posterior import RADIUS_SHARE, Posteriors, widened
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.models import classic
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.head import searched
from binloc.core.models.likelihood import Likelihood, posteriors
from binloc.core.models.model import Model
from binloc.core.models.scorer import Scorer
from binloc.core.models.views import Views
from binloc.core.space import spacing
from binloc.core.space.directions import arc_deg, lateral_deg, same_cone
from binloc.core.space.region import Region
from binloc.core.training.examples import Examples
from binloc.core.training.fit import HeadFitter
from binloc.core.training.population import Population
from binloc.errors import BinlocError
from binloc.gllim import Gllim

# Small sets are divided into this many folds. Large ones hold out enough in fewer.
FOLDS = 10
ENOUGH_HELD_OUT = 120
# More components cost start-up time and file size for little gain.
MOST_COMPONENTS = 600
# The numbers of components that are tried, per direction. The aligned method fits kriged points, so it
# can have more components than takes.
ALIGNED_PER_DIRECTION, CLASSIC_PER_DIRECTION = (0.5, 1, 2, 4), (0, 1 / 48, 1 / 24, 1 / 12, 1 / 6, 1 / 3)
# The population's components are about this far apart.
POPULATION_DEG = 18.0
# The fewest components whose held-out loss is within this of the best are taken.
LOSS_TOLERANCE = 1.02
# The aligned posterior knows its rare large errors, and needs blur only for the usual small ones. Nine in
# ten of those are within 1.8 times their median; and a take held out is twice as far from the others as a
# source in use is, which makes its error about 2.5 times as large.
BLUR_PER_MEDIAN = 0.72
# Each take has hundreds of cues, so this many held out are enough to choose by.
ENOUGH_TO_CHOOSE = 30
# Whether to start from the population is decided on at most this many takes.
START_TAKES = 300
# No label is more exact than this.
LEAST_BLUR_DEG = 0.5
# A model must cut the error of a blind guess to this share, in direction or from left to right.
CHANCE_SHARE = 0.6


def validated(
    fitter: HeadFitter,
    seen: Examples,
    stats: CueStats,
    method: str,
    components: int | None,
    seed: int,
    scorer: Scorer,
    population: Population | None,
) -> Model:
    """A model of all the takes, if those held out in turn show that it does better than chance."""
    doa, region, settings = seen.doa, fitter.region, fitter.settings
    folds = held_out_folds(doa, region, np.random.default_rng(seed))
    if method == "aligned":
        fitter = best_start(fitter, seen, folds, population)
        chosen, likelihoods = _validate_aligned(fitter, seen, folds, components, scorer)
        head = fitter.fit(chosen)
        mixture = head.gllim
    else:
        head = None
        chosen, likelihoods = _validate_closed_form(stats, doa, settings, region, folds, method, components)
        mixture = _closed_form(stats, doa, settings, method, chosen)
    truth = np.concatenate([doa[fold] for fold in folds])
    held_out = [
        posteriors(likelihood, stats[fold]) for likelihood, fold in zip(likelihoods, folds, strict=True)
    ]
    model_error_deg, scores = _calibrate(held_out, truth, head is not None)
    _check_skill(scores, doa)
    return Model(
        method,
        settings,
        mixture,
        head,
        doa,
        region,
        model_error_deg,
        scores,
        from_population=bool(fitter.population),
    )


def best_start(
    fitter: HeadFitter, seen: Examples, folds: list[np.ndarray], population: Population | None
) -> HeadFitter:
    """The fitter, or one that starts from the population if that predicts held-out cues better."""
    if population is None or not fitter.is_head:
        return fitter
    some = spacing.farthest_first(seen.doa, START_TAKES)[0] if len(seen.doa) > START_TAKES else slice(None)
    sample, folds = seen.select(some), _deciding([fold[some] for fold in folds])

    def loss(whole: HeadFitter) -> float:
        return sum(whole.on(sample.select(~fold)).held_out_loss(sample.select(fold)) for fold in folds)

    rival = HeadFitter(sample, fitter.diffuse, fitter.settings, fitter.region, population)
    if loss(fitter) <= loss(rival):
        return fitter
    return rival if len(sample.doa) == len(seen.doa) else rival.on(seen)


def _deciding(folds: list[np.ndarray]) -> list[np.ndarray]:
    return folds[: 1 + int(np.searchsorted(np.cumsum(np.sum(folds, axis=1)), ENOUGH_TO_CHOOSE))]


def held_out_folds(doa: np.ndarray, region: Region, rng: np.random.Generator) -> list[np.ndarray]:
    """Masks of directions (N, 3) to hold out in turn. Repeats go together, and an arc keeps its ends."""
    if not region.is_arc:
        # A head is nearly symmetric, so a take's mirror image would give it away.
        doa = np.column_stack([doa[:, 0], np.abs(doa[:, 1]), doa[:, 2]])
    site_of = spacing.sites(doa, len(doa))
    eligible = np.unique(site_of)
    if region.is_arc and not region.all_round:
        azimuth = np.degrees(np.arctan2(doa[:, 1], doa[:, 0]))
        eligible = np.setdiff1d(eligible, site_of[region.azimuth_beyond(azimuth) > -1e-2])
    # Dealing the directions out in order of azimuth keeps neighbours in different folds.
    centres = doa[np.unique(site_of, return_index=True)[1]][eligible]
    order = eligible[np.argsort(np.arctan2(centres[:, 1], centres[:, 0]), kind="stable")]
    count = min(FOLDS, len(order))
    wanted = min(count, -(-ENOUGH_HELD_OUT * count // len(doa)))
    return [np.isin(site_of, order[fold::count]) for fold in sorted(rng.permutation(count)[:wanted])]


def aligned_choices(fitter: HeadFitter) -> list[int]:
    # The components also cover the margins that are searched.
    region = searched(fitter.region)
    count = len(fitter.sites.doa) * region.size / fitter.region.size
    # However few the takes, the population's detail is kept.
    fewest = 4 if fitter.population is None else max(4, region.size / POPULATION_DEG ** (2 - region.is_arc))
    return sorted(
        {2 * int(np.clip(share * count, fewest, MOST_COMPONENTS) / 2) for share in ALIGNED_PER_DIRECTION}
    )


def _fewest(choices: list[int], loss: Callable[[int], float]) -> int:
    losses = np.array([loss(count) for count in choices]) if len(choices) > 1 else np.zeros(1)
    return choices[int(np.argmax(losses <= LOSS_TOLERANCE * losses.min()))]


def _validate_aligned(
    fitter: HeadFitter, seen: Examples, folds: list[np.ndarray], components: int | None, scorer: Scorer
) -> tuple[int, Iterable[Likelihood]]:
    """The number of components that best predicts held-out cues, and each fold's model with that many."""
    choices = [components] if components else aligned_choices(fitter)
    deciding = _deciding(folds)
    fitters = [fitter.on(seen.select(~fold)) for fold in deciding]
    others = seen.select(np.flatnonzero(~folds[0])[:: 1 + len(folds[0]) // ENOUGH_HELD_OUT])
    heads_of = cache(lambda count: [each.fit(count) for each in fitters])

    def loss(count: int) -> float:
        heads = heads_of(count)
        # A source in use lies halfway between a direction held out and one trained on, so both count.
        held_out = sum(map(HeadFitter.loss, fitters, heads, map(seen.select, deciding), strict=True))
        return held_out / np.sum(deciding) + fitters[0].loss(heads[0], others) / len(others.doa)

    chosen = _fewest(choices, loss)
    # The rest are made one at a time, since each has its own process and steering table.
    rest = (fitter.on(seen.select(~fold)).fit(chosen) for fold in folds[len(deciding) :])
    heads = chain(heads_of(chosen), rest)
    return chosen, (AlignedLikelihood(Views(head, fitter.region), scorer) for head in heads)


def _closed_form(stats: CueStats, doa: np.ndarray, settings: Settings, method: str, components: int) -> Gllim:
    if method == "lookup":
        return classic.lookup(stats.ilpd, doa, settings)
    return classic.fit(stats.ilpd, doa, settings, components)


def _validate_closed_form(
    stats: CueStats,
    doa: np.ndarray,
    settings: Settings,
    region: Region,
    folds: list[np.ndarray],
    method: str,
    components: int | None,
) -> tuple[int, list[Likelihood]]:
    """The number of components that best locates held-out takes, and each fold's model with that many."""
    choices = sorted(
        {int(np.clip(share * len(doa), 1, MOST_COMPONENTS // 2)) for share in CLASSIC_PER_DIRECTION}
    )
    choices = [components or 1] if components or method == "lookup" else choices
    likelihoods: dict[int, list[Likelihood]] = {count: [] for count in choices}
    for count in choices:
        for fold in folds:
            mixture = _closed_form(stats[~fold], doa[~fold], settings, method, count)
            likelihoods[count].append(
                classic.ClosedFormLikelihood(mixture, settings, region, 0, method == "lookup")
            )

    def loss(count: int) -> float:
        trials = zip(likelihoods[count], folds, strict=True)
        return sum(arc_deg(posteriors(each, stats[fold]).doa, doa[fold]).sum() for each, fold in trials)

    chosen = _fewest(choices, loss)
    return chosen, likelihoods[chosen]


def _calibrate(held_out: list[Posteriors], truth: np.ndarray, aligned: bool) -> tuple[float, metrics.Scores]:
    """The blur that the radius needs, and the held-out scores with it."""
    found = np.concatenate([each.doa for each in held_out])
    radius = np.concatenate([each.own_radius_deg for each in held_out])
    error = arc_deg(found, truth)
    if aligned:
        needed = BLUR_PER_MEDIAN * float(np.median(error))
    else:
        # These posteriors say little of their own error, so the blur has to hold nine takes in ten.
        lacking = np.sort(np.cbrt(np.maximum(error**3 - radius**3, 0)))
        needed = 1.001 * float(lacking[min(len(error), int(np.ceil(RADIUS_SHARE * (len(error) + 1)))) - 1])
    model_error_deg = max(LEAST_BLUR_DEG, needed)
    return model_error_deg, metrics.score(truth, found, widened(radius, model_error_deg))


def _check_skill(scores: metrics.Scores, doa: np.ndarray) -> None:
    some = doa[:: 1 + len(doa) // 300]
    guess = float(arc_deg(some[:, None], some).mean())
    lateral_guess = float(np.abs(lateral_deg(some)[:, None] - lateral_deg(some)).mean())
    if scores.mean_error > CHANCE_SHARE * guess and scores.lateral_error >= CHANCE_SHARE * lateral_guess:
        remedy = (
            "On the median plane the two ears hear nearly the same: add takes from the left and right"
            if same_cone(doa, np.zeros(3)).all()
            else "Check that each label belongs to its recording, that the channels are the same way round "
            "in all of them, that both microphones work, and that the source is louder than the background"
        )
        raise BinlocError(
            f"the model does little better than chance: {scores.mean_error:.0f} degrees off on held-out "
            f"directions, against {guess:.0f} for a guess. {remedy}"
        )
