"""A model of nobody in particular: the mean cues of a crowd of heads, with their scatter for its error."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from binloc.core.answers import metrics
from binloc.core.features import cues, itd
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.models.likelihood import posteriors
from binloc.core.models.model import Model
from binloc.core.models.scorer import Scorer
from binloc.core.simulation.responses import Responses
from binloc.core.space.region import Region
from binloc.core.training.examples import Examples, aligned, diffuse_field, examples
from binloc.core.training.fit import HeadFitter, squared_error
from binloc.core.training.takes import response_stats

SETTINGS = Settings()
COMPONENTS = 160
# With another head's ears the sound often leaves elevation and front or back open. The model then leans
# to where talkers usually are: nats gained ahead, and lost straight up and straight down.
PRIOR = np.array([0.15, 0.6, 2.0])
# Few sources are lower, and few heads were measured there.
REGION = Region(elevation_low=-45.0)
UNSCORED = metrics.Scores._make([0, 0, *[np.nan] * 10])


def crowd_model(heads: Sequence[Responses]) -> Model:
    """From these heads and their mirror images."""
    heads = [head.select(head.doa[:, 2] > np.sin(np.radians(REGION.elevation_low - 10))) for head in heads]
    heads += [Responses(head.ir[:, ::-1], head.doa * [1, -1, 1], head.rate_hz) for head in heads]
    hertz = SETTINGS.frequencies_hz[cues.usable_bins(SETTINGS)]
    fields, each, itd_models = [], [], []
    for head in heads:
        stats = response_stats(head, SETTINGS)
        fields.append(diffuse_field(stats, head.doa))
        each.append(examples(stats, head.doa, fields[-1], SETTINGS))
        itd_models.append(itd.fit_model(head.doa, each[-1].itd_s, True))
    # Each head is given the mean ITD, or their differences in size would cancel the phases in the treble.
    mean_model = np.mean(itd_models, axis=0)
    for n, (own, itd_model) in enumerate(zip(each, itd_models, strict=True)):
        change_s = itd.terms(own.doa) @ (mean_model - itd_model)
        own = own._replace(cues=cues.delayed(own.cues, change_s, hertz), itd_s=own.itd_s + change_s)
        each[n] = own._replace(levels_db=own.levels_db - own.levels_db.mean(axis=0))
    seen = Examples(*map(np.concatenate, zip(*each, strict=True)))
    fitter = HeadFitter(seen, np.mean(fields, axis=0), SETTINGS, REGION)
    fitted = fitter.fit(COMPONENTS)
    some = seen.select(np.arange(0, len(seen.doa), 7))
    scatter = squared_error(
        fitter, aligned(some, fitter.itd_model, hertz), fitted.aligned_cues(some.doa), some.doa
    )
    fitted = dataclasses.replace(
        fitted, cue_error=cues.smooth(np.exp(np.log(scatter + 1e-6).mean(axis=0)), 4), prior=PRIOR
    )
    return Model("aligned", SETTINGS, fitted.gllim, fitted, fitter.sites.doa, REGION, 0.0, UNSCORED)


def scored(model: Model, scorer: Scorer, heads: Sequence[Responses]) -> Model:
    """With its scores on the responses of heads that it has not met."""
    heads = [
        head.select(np.flatnonzero(REGION.elevation_beyond(np.degrees(np.arcsin(head.doa[:, 2]))) <= 0)[::7])
        for head in heads
    ]
    stats = CueStats.stack([each for head in heads for each in _each(response_stats(head, SETTINGS))])
    found = posteriors(model.likelihood(scorer), stats)
    scores = metrics.score(np.concatenate([head.doa for head in heads]), found.doa, found.radius_deg)
    return dataclasses.replace(model, validation=scores)


def _each(stats: CueStats) -> list[CueStats]:
    return [stats[n] for n in range(len(stats))]
