"""The packaged population: the model "human", and a file of what the population holds beyond that mean."""

from dataclasses import replace
from functools import cache

import numpy as np

from binloc.core.training.population import Population
from binloc.gllim import LatentGllim
from binloc.io import hdf5
from binloc.io.builtin import POPULATION_PATH
from binloc.io.model import MAX_ITEMS, load_model
from binloc.io.source import PathLike


def save_population(population: Population, path: PathLike) -> None:
    """Write B, in half precision, and the noise that is left beside it."""
    with hdf5.writing(path, "population") as file:
        hdf5.write_array(file, "loadings", population.gllim.loadings.astype(np.float16))
        hdf5.write_array(file, "noise", population.gllim.base.noise.astype(np.float32))


@cache
def load_population() -> Population:
    mean = load_model("human").head
    assert mean is not None
    with hdf5.reading(POPULATION_PATH) as file:
        loadings, noise = (hdf5.read_array(file, key, MAX_ITEMS) for key in ("loadings", "noise"))
    return Population(mean, LatentGllim(replace(mean.gllim, noise=noise), loadings))
