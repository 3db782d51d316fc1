"""What comes with binloc: a head, two models, the population and the scorer's weights."""

import os

from binloc.io.source import checked_path

BUILT_IN_HEAD = "kemar"
BUILT_IN_MODELS = "human", "kemar"
_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data")
POPULATION_PATH = os.path.join(_FOLDER, "population.h5")
SCORER_PATH = os.path.join(_FOLDER, "scorer.npy")


def resolve(name: str | os.PathLike[str], suffix: str) -> str:
    """The file that a name stands for: the packaged head (.sofa) or model (.h5), or the name itself."""
    path = checked_path(name, "the model or head")
    return (
        os.path.join(_FOLDER, path + suffix)
        if name in (BUILT_IN_MODELS if suffix == ".h5" else [BUILT_IN_HEAD])
        else path
    )
