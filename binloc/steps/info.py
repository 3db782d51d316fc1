"""Describing a file of any kind that binloc reads or writes."""

import dataclasses
import os
import tempfile
from collections.abc import Iterator
from math import log10
from typing import TYPE_CHECKING, Any

import numpy as np

from binloc.core.features.channels import Levels, Pair, compare_ears
from binloc.core.features.stft import Settings, resample, transform
from binloc.errors import BinlocError
from binloc.io.audio import USUAL_CHANNELS, Audio, Channels, checked_channels, decoding
from binloc.io.builtin import BUILT_IN_MODELS
from binloc.io.formats import KIND_NAMES
from binloc.io.scores import rounded
from binloc.io.source import HDF5_SIGNATURE, PathLike, checked_path, open_source, spooling

if TYPE_CHECKING:
    from binloc.core.models.model import Model
    from binloc.io.features import FeatureFile

type Description = dict[str, Any]

# A normalised recording touches full scale once or twice without being clipped.
CLIPPED_SAMPLES = 3


def info(path: PathLike, *, channels: Channels | None = None) -> Description:
    """What a file, "-" or a built-in model holds, as values that JSON can carry. See docs/info.md.

    `channels` are the two of an audio file to compare as ears: by default the first two.
    """
    name, channels = checked_path(path, "the file to describe"), checked_channels(channels)
    if path in BUILT_IN_MODELS:
        return {"file": name, **_describe_hdf5(name)}
    with open_source(path) as source:
        if source.peek(0, len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
            with decoding(source) as audio:
                return {"file": name, "kind": "audio", **_describe_audio(audio, channels)}
        if not source.live:
            return {"file": name, **_describe_hdf5(name)}
        # The readers open a file by name, which a pipe lacks.
        with spooling(source.name), tempfile.TemporaryDirectory() as folder:
            with open(copy := os.path.join(folder, "piped"), "wb") as file:
                while piece := source.read(1 << 20):
                    file.write(piece)
            try:
                return {"file": name, **_describe_hdf5(copy)}
            except BinlocError as error:
                raise BinlocError(str(error).replace(copy, source.name, 1)) from error


def _describe_hdf5(name: str) -> Description:
    # Late, since audio needs neither h5py nor the models.
    from binloc.io import features, hdf5, model, sofa

    with hdf5.reading(model.model_path(name)) as file:
        if (kind := hdf5.kind_of(file)) is None:
            raise BinlocError(
                f"{name}: is {KIND_NAMES[kind]}. Give audio, a SOFA file, or a file that binloc wrote."
            )
        if kind == "sofa":
            return {"kind": kind, **sofa.describe_sofa(name)}
        found: Description = {"kind": kind, "format_version": hdf5.check_format(file, kind, name)}
        if kind == "model":
            found |= _describe_model(model.load_model(name))
        elif kind == "features":
            found |= _describe_features(features.FeatureFile(file, name))
        elif kind == "posterior":
            maps, elevations, azimuths = hdf5.numeric_dataset(file, "probability").shape
            found.update(recordings=len(file["files"]), maps=maps, azimuths=azimuths, elevations=elevations)
        return found


def _describe_features(features: FeatureFile) -> Description:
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


def _describe_model(model: Model) -> Description:
    region = [round(end, 2) + 0.0 for end in model.region]
    return {
        "method": model.method,
        **dataclasses.asdict(model.settings),
        "channels": model.channels and list(model.channels),
        "components": model.components,
        "takes": len(model.directions),
        "from_population": model.from_population,
        "azimuth_deg": region[:2],
        "elevation_deg": region[2:],
        "largest_gap_deg": round(model.region.largest_gap_deg(model.directions), 1),
        "cross_validation": rounded(model.validation._asdict()),
    }


def _describe_audio(audio: Audio, channels: Channels | None) -> Description:
    count = audio.channel_count
    if channels and max(channels) > count:
        audio.choose(channels)  # which refuses them
    ears = channels or USUAL_CHANNELS
    levels = Levels(count, 1 - 2.0 ** (-7 if audio.subtype in ("PCM_U8", "PCM_S8") else -15))

    def measured() -> Iterator[np.ndarray]:
        for block in audio.blocks():
            levels.add(block)
            if count > 1:
                yield block.take([ear - 1 for ear in ears], axis=1)

    settings = Settings()
    pair = compare_ears(transform(resample(measured(), audio.rate_hz, settings.rate_hz), settings), settings)
    return {
        "format": audio.format,
        "subtype": audio.subtype,
        "rate_hz": audio.rate_hz,
        "samples": audio.samples_read,
        "duration_s": round(audio.samples_read / audio.rate_hz, 3),
        "channels": [
            {
                "channel": n + 1,
                "level_db": _db(levels.rms[n]),
                "peak_db": _db(levels.peak[n]),
                "clipped_samples": int(levels.clipped[n]),
                "dc_offset": round(float(levels.offset[n]), 6) + 0.0,
            }
            for n in range(count)
        ],
        "ears": list(ears) if count > 1 else None,
        "delay_ms": None if pair.itd_s is None else round(1000 * pair.itd_s, 3) + 0.0,
        "faults": _faults(levels, pair),
    }


def _faults(levels: Levels, pair: Pair) -> list[str]:
    faults = [pair.fault.value] if pair.fault else []
    if len(levels.peak) == 1:
        faults.append("it is mono, and a direction needs two channels. Record or export it in stereo")
    if not levels.peak.any():
        faults.append("every sample is zero. Check the recorder's input")
    for n in np.flatnonzero(levels.clipped >= CLIPPED_SAMPLES):
        faults.append(f"channel {n + 1} is clipped. Record with less gain")
    return faults


def _db(amplitude: float) -> float | None:
    return round(20 * log10(amplitude), 1) + 0.0 if amplitude else None
