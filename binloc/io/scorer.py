"""The scorer's weights, as one numpy record: HDF5 takes longer over so many arrays than a clip does."""

from functools import cache

import numpy as np

from binloc.core.models.scorer import Scorer
from binloc.io.builtin import SCORER_PATH
from binloc.io.source import PathLike


def save_scorer(scorer: Scorer, path: PathLike) -> None:
    """Write the weights to a .npy file."""
    fields = [(name, "<f4", values.shape) for name, values in scorer.weights.items()]
    np.save(path, np.array(tuple(scorer.weights.values()), fields))


@cache
def load_scorer(path: PathLike = SCORER_PATH) -> Scorer:
    """The packaged scorer, or another from `save_scorer`."""
    record = np.load(path)
    return Scorer({name: record[name].copy() for name in record.dtype.names})
