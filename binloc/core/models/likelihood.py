"""What every method offers, once its model has been made ready to locate."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from binloc.core.answers.grid import Grid, GridLikelihood
from binloc.core.answers.posterior import Posteriors
from binloc.core.features.onsets import Weights
from binloc.core.features.stats import CueStats
from binloc.core.models.scorer import CLASSES

# The channels are blamed from these log odds.
FAULT_NATS = 3.0


class Detection(NamedTuple):
    """What N windows hold."""

    classes: np.ndarray  # (N, scorer.CLASSES) log probabilities, of which the first is that of a source
    several: np.ndarray  # (N,) the log odds that there is more than one
    outside: np.ndarray  # (N,) the log odds that it is behind or above what the model covers
    moving: np.ndarray  # (N,) the log odds that it moves, as the head hears it
    sweep_deg: np.ndarray  # (N,) how far, if so
    evident: np.ndarray  # (N,) a Fault that needs no model to tell, or None

    @property
    def source(self) -> np.ndarray:
        """Whether each window holds sound with a direction.

        A source on a dummy's median plane is all but mono, so mono counts against it only once it is a fault.
        """
        source, mono = self.classes[:, 0], self.classes[:, CLASSES.index("mono")]
        source = np.where(mono < source + FAULT_NATS, np.logaddexp(source, mono), source)
        return (source > np.log(0.5)) & ~self.evident.astype(bool)


class Likelihood(Protocol):
    """The likelihood of a direction, for one model."""

    @property
    def grid(self) -> Grid: ...

    def weigher(self) -> Callable[[np.ndarray], Weights]:
        """A function from one recording's next spectra to their onset weights."""

    def statistics(self, spectra: np.ndarray, weights: Weights) -> CueStats:
        """What this method keeps of them."""

    def log_likelihood(self, stats: CueStats, divided: bool = False) -> tuple[GridLikelihood, Detection]:
        """For N windows, or `divided` shares of one. No result depends on the others in its batch."""

    def detect(self, stats: CueStats) -> Detection:
        """What they hold, at less cost. Only the directions can tell `outside`, so it is never noted."""


def posteriors(model: Likelihood, stats: CueStats, divided: bool = False) -> Posteriors:
    """For statistics that are known to hold one source each."""
    return model.grid.posteriors(model.log_likelihood(stats, divided)[0])
