"""The model file: parameters and settings, and nothing that can be derived from them."""

import dataclasses
import os

import h5py
import numpy as np

from binloc.core.answers.metrics import Scores
from binloc.core.features import cues
from binloc.core.features.stft import Settings
from binloc.core.models.head import LEVEL_BANDS, HeadModel
from binloc.core.models.model import METHODS, Model
from binloc.core.space.region import Region
from binloc.errors import BinlocError
from binloc.gllim import Gllim
from binloc.io import hdf5
from binloc.io.builtin import BUILT_IN_MODELS, resolve
from binloc.io.features import read_channels, read_settings
from binloc.io.migrations import head_from_version_1
from binloc.io.source import PathLike

# A lookup model of 20,000 directions has fewer values than this in any one array.
MAX_ITEMS = 1 << 26
# Far beyond any cue, weight or angle; larger values would overflow float32.
_LARGEST = 1e12
# Each data set of a head, and its field.
_HEAD_ARRAYS = {"delay_law": "itd_model", "diffuse": "diffuse", "cue_error": "cue_error", "prior": "prior"}


def model_path(name: PathLike) -> str:
    """The file that a model's name stands for."""
    return resolve(name, ".h5")


def save_model(model: Model, path: PathLike) -> None:
    """Write a model, whole or not at all. The same model gives the same bytes."""
    with hdf5.writing(path, "model") as file:
        hdf5.write_attributes(
            file,
            method=model.method,
            **dataclasses.asdict(model.settings),
            channels=model.channels,
            region_deg=list(model.region),
            blur_deg=model.model_error_deg,
            from_population=int(model.from_population),
        )
        hdf5.write_array(file, "directions", model.directions)
        hdf5.write_attributes(file.create_group("validation"), **model.validation._asdict())
        group = file.create_group("gllim")
        for field in dataclasses.fields(Gllim):
            array = getattr(model.gllim, field.name)
            if field.name != "slopes" or array.any():
                hdf5.write_array(group, field.name, array)
        if model.head is not None:
            group = file.create_group("head")
            for key, name in _HEAD_ARRAYS.items():
                hdf5.write_array(group, key, getattr(model.head, name))


def load_model(name: PathLike) -> Model:
    """Read a model file, or the built-in model "human" or "kemar"."""
    path = model_path(name)
    if path != "-" and not os.path.exists(path):
        raise BinlocError(
            f"{path}: no such model. Give a file from `binloc train`, "
            f"or the built-in {' or '.join(BUILT_IN_MODELS)}"
        )
    with hdf5.reading(path) as file:
        version = hdf5.check_format(file, "model", path)
        if (method := hdf5.attribute(file, "method")) not in METHODS:
            raise hdf5.Unusable(f"has the unknown method {method!r}")
        settings, mixture = (
            read_settings(file),
            _gllim(file["gllim"], local=version > 1 and method == "aligned"),
        )
        bins = len(settings.frequencies_hz[cues.usable_bins(settings)])
        head = _head(file["head"], settings, mixture, bins) if method == "aligned" else None
        if head is None and mixture.slopes.shape[1] != 3 * bins:
            raise hdf5.Unusable(f"maps to {mixture.slopes.shape[1]} cues, and its settings give {3 * bins}")
        region = Region(*map(float, hdf5.attribute(file, "region_deg")))
        model_error_deg = float(hdf5.attribute(file, "blur_deg"))
        width = region.azimuth_high - region.azimuth_low
        if not (
            0 <= width <= 360
            and -90 <= region.elevation_low <= region.elevation_high <= 90
            and 0 <= model_error_deg <= 360
        ):
            raise hdf5.Unusable(f"has the region {tuple(region)} and the error {model_error_deg}: impossible")
        validation = Scores._make(hdf5.attribute(file["validation"], key) for key in Scores._fields)
        directions = _array(file, "directions", (None, 3))
        if head is not None and version == 1:
            head = head_from_version_1(head, directions)
            mixture = head.gllim
        return Model(
            method,
            settings,
            mixture,
            head,
            directions,
            region,
            model_error_deg,
            validation,
            read_channels(file),
            bool(hdf5.attribute(file, "from_population", 0)),
        )


def _gllim(group: h5py.Group, local: bool) -> Gllim:
    """With `local`, each component has its own noise."""
    intercepts = _array(group, "intercepts", (None, None))
    shape = (*intercepts.shape, 3)
    slopes = _array(group, "slopes", shape) if "slopes" in group else np.zeros(shape, np.float32)
    return Gllim(
        hdf5.read_array(group, "log_weights", MAX_ITEMS),
        _array(group, "centres", (shape[0], 3)),
        _array(group, "covariances", (shape[0], 3, 3)),
        slopes,
        intercepts,
        _array(group, "noise", shape[:2] if local else shape[1:2]),
    )


def _head(group: h5py.Group, settings: Settings, mixture: Gllim, bins: int) -> HeadModel:
    shapes = (5,), (4, settings.bins), (bins,), (3,)
    itd_model, diffuse, error, prior = (
        _array(group, *each) for each in zip(_HEAD_ARRAYS, shapes, strict=True)
    )
    knots, spare = divmod(mixture.slopes.shape[1] - LEVEL_BANDS, 3)
    if spare or not 1 <= knots <= bins or error.min() < 0 or np.abs(itd_model).max() > 0.1:
        raise hdf5.Unusable("has a head whose parameters do not fit together")
    return HeadModel(settings, mixture, itd_model, diffuse, error, prior)


def _array(group: h5py.Group, key: str, shape: tuple[int | None, ...]) -> np.ndarray:
    array = hdf5.read_array(group, key, MAX_ITEMS)
    if array.ndim != len(shape) or any(
        size not in (None, own) for size, own in zip(shape, array.shape, strict=True)
    ):
        raise hdf5.Unusable(f"{key!r} has the shape {array.shape}, not {shape}")
    if not (array.size and array.min() > -_LARGEST and array.max() < _LARGEST):
        raise hdf5.Unusable(f"{key!r} is empty, or has values that are not finite")
    return array
