"""A crowd of heads as a GLLiM with latent variables, and its mean: a model of nobody in particular."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from binloc import gllim
from binloc.core.answers import metrics
from binloc.core.features import cues, itd
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.models.head import HeadModel, at_knots, joined, searched, split
from binloc.core.models.likelihood import posteriors
from binloc.core.models.model import Model
from binloc.core.models.scorer import Scorer
from binloc.core.simulation.responses import Responses
from binloc.core.space.region import Region
from binloc.core.space.spacing import farthest_first
from binloc.core.training.examples import aligned, diffuse_field, examples
from binloc.core.training.fit import MOST_SITES, RINGING_S, em_settings, knots_for, squared_error
from binloc.core.training.population import Population
from binloc.core.training.takes import response_stats

SETTINGS = Settings()
COMPONENTS = 160
# More of these describe a head better, and make the file larger.
LATENTS = 32
# With fewer heads than this for each, the latents would fit the noise.
HEADS_PER_LATENT = 12
ITERATIONS = 6
# With another head's ears the sound often leaves elevation and front or back open. The model then leans
# to where talkers usually are: nats gained ahead, and lost straight up and straight down.
PRIOR = np.array([0.15, 0.6, 2.0])
# Few sources are lower, and few heads were measured there.
REGION = Region(elevation_low=-45.0)
UNSCORED = metrics.Scores._make([0, 0, *[np.nan] * 10])


def crowd(heads: Sequence[Responses]) -> tuple[Model, Population]:
    """From these heads and their mirror images."""
    region, hertz = searched(REGION), SETTINGS.frequencies_hz[cues.usable_bins(SETTINGS)]
    heads = [head.select(head.doa[:, 2] > np.sin(np.radians(region.elevation_low))) for head in heads]
    heads += [Responses(head.ir[:, ::-1], head.doa * [1, -1, 1], head.rate_hz) for head in heads]
    fields, itd_models, ys = [], [], []
    for head in heads:
        stats = response_stats(head, SETTINGS)
        fields.append(diffuse_field(stats, head.doa))
        seen = examples(stats, head.doa, fields[-1], SETTINGS)
        # Each head's own ITD is taken out, or their differences in size would cancel the treble's phases.
        itd_models.append(itd.fit_model(head.doa, seen.itd_s, True))
        own = at_knots(aligned(seen, itd_models[-1], hertz), knots_for(RINGING_S, hertz))
        ys.append(joined(own, seen.levels_db - seen.levels_db.mean(axis=0)))
    doa, y = np.concatenate([head.doa for head in heads]), np.concatenate(ys)
    latent = gllim.fit_latent(
        doa,
        y,
        COMPONENTS,
        min(LATENTS, 1 + len(heads) // HEADS_PER_LATENT),
        groups=np.repeat(np.arange(len(ys)), list(map(len, ys))),
        noise="component",
        **em_settings(doa, region, COMPONENTS, ITERATIONS),
    ).model
    plain = latent.diagonal()
    plain = dataclasses.replace(
        plain, **{name: getattr(plain, name).astype(np.float32) for name in ("slopes", "intercepts", "noise")}
    )
    mean = HeadModel(SETTINGS, plain, np.mean(itd_models, axis=0), np.mean(fields, axis=0), 0 * hertz, PRIOR)
    scatter = squared_error(mean, split(y[::7])[0] @ mean.basis, mean.aligned_cues(doa[::7]), doa[::7])
    usual = cues.smooth(np.exp(np.log(scatter + 1e-6).mean(axis=0)), 4)
    mean = dataclasses.replace(mean, cue_error=usual)
    directions = doa[farthest_first(doa, MOST_SITES)[0]]
    return Model("aligned", SETTINGS, plain, mean, directions, REGION, 0.0, UNSCORED), Population(
        mean, latent
    )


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
