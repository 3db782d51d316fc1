"""What every method offers, once its model has been made ready to locate."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from binloc.core.answers.grid import Grid, GridLikelihood
from binloc.core.answers.posterior import Posteriors
from binloc.core.features.channels import Fault
from binloc.core.features.stats import CueStats


class Detection(NamedTuple):
    """What N windows hold."""

    source: np.ndarray  # (N,) whether there is sound with a direction
    several: np.ndarray  # (N,) whether it has more than one
    faults: list[Fault | None]


class Likelihood(Protocol):
    """The likelihood of a direction, for one model."""

    @property
    def grid(self) -> Grid: ...

    def accumulator(self) -> Callable[[np.ndarray], CueStats]:
        """A function from one recording's next spectra to their statistics."""

    def log_likelihood(self, stats: CueStats) -> tuple[GridLikelihood, Detection]:
        """For N windows. Each one's result is the same, to the bit, whichever others come with it."""


def posteriors(model: Likelihood, stats: CueStats) -> Posteriors:
    """For statistics that are known to hold one source each."""
    return model.grid.posteriors(model.log_likelihood(stats)[0])
