"""The head and the model that come with binloc, under one name."""

import os

from binloc.io.source import checked_path

BUILT_IN = "kemar"
_FOLDER = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data")


def resolve(name: str | os.PathLike[str], suffix: str) -> str:
    """The file that a name stands for: the packaged one with this suffix, or the name itself."""
    path = checked_path(name, "the model or head")
    return os.path.join(_FOLDER, BUILT_IN + suffix) if name == BUILT_IN else path
