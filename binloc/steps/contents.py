"""What the HDF5 files hold, for `info`: features, models, posteriors and SOFA."""

import dataclasses
import os
from typing import Any

import h5py

from binloc.errors import BinlocError
from binloc.io import hdf5
from binloc.io.features import FeatureFile
from binloc.io.formats import KIND_NAMES
from binloc.io.model import load_model, model_path
from binloc.io.sofa import describe_sofa
from binloc.io.source import PathLike
from binloc.io.tables import figures


def describe(path: PathLike) -> dict[str, Any]:
    """The kind and contents of an HDF5 file, or of the built-in model."""
    name = os.fspath(path)
    with hdf5.reading(model_path(path)) as file:
        kind = hdf5.kind_of(file)
        if kind is None:
            raise BinlocError(
                f"{name}: is {KIND_NAMES[kind]}. Give audio, a SOFA file, or a file that binloc wrote."
            )
        if kind == "sofa":
            return {"kind": kind, **describe_sofa(path)}
        header = {"kind": kind, "format_version": hdf5.check_format(file, kind, name)}
        if kind == "model":
            return header | _model(path)
        return header | (_features(FeatureFile(file, name)) if kind == "features" else _posterior(file))


def _features(features: FeatureFile) -> dict[str, Any]:
    # Checksums are tested as the data is read, and a damaged file should not pass for good.
    for _ in features.spectra():
        pass
    return {
        **dataclasses.asdict(features.settings),
        "channels": features.channels and list(features.channels),
        "source_rate_hz": features.source_rate_hz,
        "duration_s": round(features.total_s, 3),
        "frames": features.frames,
        "bins": features.settings.bins,
    }


def _model(path: PathLike) -> dict[str, Any]:
    model = load_model(path)
    region = [round(end, 2) + 0.0 for end in model.region]
    return {
        "method": model.method,
        **dataclasses.asdict(model.settings),
        "channels": model.channels and list(model.channels),
        "components": model.components,
        "takes": len(model.directions),
        "azimuth_deg": region[:2],
        "elevation_deg": region[2:],
        "largest_gap_deg": round(model.region.largest_gap_deg(model.directions), 1),
        "cross_validation": figures(model.validation),
    }


def _posterior(file: h5py.File) -> dict[str, Any]:
    maps, elevations, azimuths = hdf5.numeric_dataset(file, "probability").shape
    return {"recordings": len(file["files"]), "maps": maps, "azimuths": azimuths, "elevations": elevations}
