"""Make the built-in model from the packaged KEMAR measurements alone.

Usage: python scripts/builtin_model.py OUT.h5

KEMAR is made into a crowd of heads that differ in size and ears. The model expects the crowd's mean
cues, and takes their scatter for its error.
"""

import dataclasses
import sys

import numpy as np

from binloc.core.answers import metrics
from binloc.core.answers.posterior import widened
from binloc.core.features import cues
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.likelihood import posteriors
from binloc.core.models.model import Model
from binloc.core.simulation.responses import Responses
from binloc.core.space.region import Region
from binloc.core.training import takes
from binloc.core.training.examples import aligned, diffuse_field, examples
from binloc.core.training.fit import HeadFitter, squared_error
from binloc.io.model import save_model
from binloc.io.sofa import read_sofa

HEADS, HELD_OUT_HEADS, COMPONENTS = 24, 4, 120
# The mean and deviation of the log of a head's size over KEMAR's, which is a little under an adult average.
SIZE, SIZE_SPREAD = 0.015, 0.04
# The ears' resonances shift by this much more, together and apart.
EARS_SPREAD, EAR_SPREAD = 0.08, 0.025
# Each microphone's response ripples by this share, over this many taps.
RIPPLE, RIPPLE_TAPS = 0.04, 6
# Real heads differ in ways that stretching does not imitate, and not independently from bin to bin.
TEMPER, BLUR_DEG = 0.2, 24.0
# With another head's ears the sound often leaves elevation and front or back open. The model then leans
# to where talkers usually are: nats gained ahead, and lost straight up and straight down.
PRIOR = np.array([0.15, 0.8, 2.0])
SETTINGS = Settings()


def another_head(kemar: Responses, traits: np.ndarray, rng: np.random.Generator) -> Responses:
    """The same directions, as a head of another size and with other ears would hear them.

    `traits` are its size and its ears', in standard deviations.
    """
    ir, taps = kemar.ir, kemar.ir.shape[2]
    size = np.exp(SIZE + SIZE_SPREAD * traits[0])
    ears = size * np.exp(EARS_SPREAD * traits[1] + rng.normal(0, EAR_SPREAD, 2))

    # Each response is stretched about its onset by the ear's factor, and its onset moves by the head's.
    energy = np.cumsum(ir**2, axis=2)
    onset = np.array([[np.interp(0.1 * ear[-1], ear, np.arange(taps)) for ear in pair] for pair in energy])
    radians = np.pi * np.arange(taps + 1) / taps
    spectra = np.stack(
        [ir[:, n] @ np.exp(-1j * np.outer(np.arange(taps) * ears[n], radians)) for n in (0, 1)], 1
    )
    spectra *= np.exp(-1j * radians * (onset * (size - ears) + taps / 8)[..., None])
    spectra *= np.exp(np.fft.rfft(rng.normal(0, RIPPLE, (2, RIPPLE_TAPS)), 2 * taps))
    return Responses(np.fft.irfft(spectra), kemar.toward, kemar.rate_hz)


def crowd(kemar: Responses, count: int, rng: np.random.Generator) -> tuple[CueStats, np.ndarray]:
    """The statistics of heads and of their mirror images, with their directions."""
    # Each head comes with its opposite, so that the crowd's mean is exact.
    traits = rng.normal(size=(count // 4, 2))
    traits /= np.sqrt(np.mean(traits**2, axis=0))
    heads = [another_head(kemar, each, rng) for each in (*traits, *-traits)]
    heads += [Responses(head.ir[:, ::-1], head.toward * [1, -1, 1], head.rate_hz) for head in heads]
    stats = [takes.response_stats(head, SETTINGS) for head in heads]
    return CueStats(*map(np.concatenate, zip(*(each.fields for each in stats), strict=True))), np.concatenate(
        [head.toward for head in heads]
    )


def build() -> Model:
    rng = np.random.default_rng(0)
    # At twice the model's rate, shrunken ears still fill its band.
    kemar = read_sofa("kemar").resampled(2 * SETTINGS.rate_hz)
    stats, toward = crowd(kemar, HEADS, rng)
    diffuse, region = diffuse_field(stats, toward), Region.spanning(kemar.toward)
    seen = examples(stats, toward, diffuse, SETTINGS)
    fitter = HeadFitter(seen, diffuse, SETTINGS, region)
    head = fitter.fit(COMPONENTS)
    own = aligned(seen, fitter.law, fitter.frequencies_hz)
    scatter = squared_error(fitter, own, head.aligned_cues(toward), toward)
    error = cues.smooth(np.exp(np.log(scatter + 1e-6).mean(axis=0)), 4)
    head = dataclasses.replace(head, cue_error=error, prior=PRIOR, temper=TEMPER)

    stats, truth = crowd(kemar, HELD_OUT_HEADS, rng)
    found = posteriors(AlignedLikelihood(head, region), stats[::5])
    scores = metrics.score(truth[::5], found.doa, widened(found.own_radius_deg, BLUR_DEG))
    return Model("aligned", SETTINGS, head.gllim, head, kemar.toward, region, BLUR_DEG, scores)


if __name__ == "__main__":
    save_model(build(), sys.argv[1])
