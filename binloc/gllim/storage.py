"""A model as a NumPy .npz file: an array for each field, and `format`, which says what the file holds."""

import dataclasses
import io
import os
import zipfile
import zlib
from typing import Any

import numpy as np

from binloc.gllim.latent import LatentGllim
from binloc.gllim.model import Gllim

PLAIN_FORMAT = "gllim 1"
LATENT_FORMAT = "latent gllim 1"

_FIELDS = [field.name for field in dataclasses.fields(Gllim)]
# What numpy and zipfile raise on bytes that they cannot read.
_DAMAGE = (ValueError, KeyError, EOFError, OSError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


def save(model: Gllim | LatentGllim, path: str | os.PathLike[str]) -> None:
    """Write `model` to exactly `path`, replacing any file there."""
    arrays: dict[str, Any]
    if isinstance(model, LatentGllim):
        base, arrays = model.base, {"format": LATENT_FORMAT, "loadings": model.loadings}
    elif isinstance(model, Gllim):
        base, arrays = model, {"format": PLAIN_FORMAT}
    else:
        raise TypeError(
            f"model must be a Gllim or a LatentGllim, such as a fit's .model, not {type(model).__name__}"
        )
    # Given a name, numpy would add .npz to it.
    with open(path, "wb") as file:
        np.savez(file, **arrays, **{name: getattr(base, name) for name in _FIELDS})


def load(path: str | os.PathLike[str]) -> Gllim | LatentGllim:
    """The model that `save` wrote to `path`. Any other file, or a damaged one, raises ValueError."""
    with open(path, "rb") as file:
        content = io.BytesIO(file.read())
    try:
        return _read(content)
    except _DAMAGE as error:
        reason = error.args[0] if isinstance(error, KeyError) else error
        raise ValueError(f"{os.fspath(path)}: is damaged, or is not a saved GLLiM: {reason}") from None


def _read(content: io.BytesIO) -> Gllim | LatentGllim:
    # numpy reads only as much as a header asks for, so a damaged header could escape the checksum.
    with zipfile.ZipFile(content) as archive:
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} fails its checksum")
    content.seek(0)
    with np.load(content, allow_pickle=False) as arrays:
        if (found := str(arrays["format"])) not in (PLAIN_FORMAT, LATENT_FORMAT):
            raise ValueError(f"its format is {found!r}, which this version does not know")
        base = Gllim(*(arrays[name] for name in _FIELDS))
        return LatentGllim(base, arrays["loadings"]) if found == LATENT_FORMAT else base
