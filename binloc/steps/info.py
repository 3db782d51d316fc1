"""Describing a file of any kind that binloc reads or writes."""

import os
from collections.abc import Iterator
from math import log10
from typing import Any

import numpy as np

from binloc.core.features.channels import Levels, Pair, compare_ears
from binloc.core.features.stft import Settings, resample, transform
from binloc.errors import BinlocError
from binloc.io.audio import USUAL_CHANNELS, Audio, Channels, checked_channels, decoding
from binloc.io.builtin import BUILT_IN
from binloc.io.source import HDF5_SIGNATURE, PathLike, open_source

Description = dict[str, Any]

# A normalised recording touches full scale once or twice without being clipped.
CLIPPED_SAMPLES = 3


def info(path: PathLike, *, channels: Channels | None = None) -> Description:
    """What a file, "-" or the model "kemar" holds, as values that JSON can carry. See docs/info.md.

    `channels` are the two of an audio file to compare as ears: by default the first two.
    """
    name, channels = os.fspath(path), checked_channels(channels)
    if path == BUILT_IN:
        return {"file": name, **_describe_hdf5(name, name)}
    with open_source(path) as source:
        if source.peek(0, len(HDF5_SIGNATURE)) != HDF5_SIGNATURE:
            with decoding(source) as audio:
                return {"file": name, "kind": "audio", **_describe_audio(audio, channels)}
        # The readers open a file by name, which a pipe has only once it is spooled.
        readable = f"/dev/fd/{source.whole().fileno()}" if source.live else path
        return {"file": name, **_describe_hdf5(readable, source.name)}


def _describe_hdf5(path: PathLike, name: str) -> Description:
    from binloc.steps.contents import describe  # Late, since audio does not need h5py or the models.

    try:
        return describe(path)
    except BinlocError as error:
        raise BinlocError(str(error).replace(os.fspath(path), name, 1)) from error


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
        "delay_ms": None if pair.delay_s is None else round(1000 * pair.delay_s, 3) + 0.0,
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
