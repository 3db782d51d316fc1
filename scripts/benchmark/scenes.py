"""Talkers round the packaged head, as samples."""

from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import soundfile
import soxr

from binloc.core.simulation.responses import Responses
from binloc.core.space.directions import unit
from binloc.core.space.spacing import nearest
from binloc.io.sofa import read_sofa

_SPEECH = Path(__file__).parents[2] / "data" / "speech.flac"
_NOISE = 10 ** (-60 / 20)
_WALK_DEG_PER_S, _WALK_STEP_S = 20, 0.25

# One talker who stands, walks to and fro, or visits each direction once; or two who talk at once.
Scene = Literal["still", "moving", "tour", "pair"]


class Turn(NamedTuple):
    azimuth_deg: int
    start_s: float
    end_s: float
    ahead_s: float = 0  # in the one reading, so that two talkers say different things


def turns(scene: Scene, length_s: float) -> list[Turn]:
    if scene == "still":
        return [Turn(30, 0, length_s)]
    if scene == "pair":
        return [Turn(-40, 0, length_s), Turn(30, 0, length_s, ahead_s=3)]
    if scene == "tour":
        azimuths = np.arange(-90, 91, 15)
    else:
        walked = np.arange(0, length_s, _WALK_STEP_S) * _WALK_DEG_PER_S
        azimuths = np.abs(walked % 320 - 160) - 80
    each_s = length_s / len(azimuths)
    return [Turn(int(azimuth), i * each_s, (i + 1) * each_s) for i, azimuth in enumerate(azimuths)]


def play(scene: Scene, length_s: float, rate_hz: int) -> np.ndarray:
    """Samples (n, 2), with a little noise in each ear."""
    samples = np.random.default_rng(0).standard_normal((round(length_s * rate_hz), 2), np.float32) * _NOISE
    for turn in turns(scene, length_s):
        first, stop = round(turn.start_s * rate_hz), round(turn.end_s * rate_hz)
        heard = np.arange(first, stop) + round(turn.ahead_s * rate_hz)
        loop = _reading(turn.azimuth_deg, rate_hz)
        samples[first:stop] += loop.take(heard % len(loop), axis=0)
    return samples


@cache
def head(rate_hz: int) -> Responses:
    return read_sofa("kemar").resampled(rate_hz)


def looped(dry: np.ndarray, ir: np.ndarray) -> np.ndarray:
    """Samples (n, 2) of a sound through responses (ear, tap), whose end leads into their start."""
    return np.fft.irfft(np.fft.rfft(dry) * np.fft.rfft(ir, len(dry)), len(dry)).T.astype(np.float32, "C")


@cache
def _reading(azimuth_deg: int, rate_hz: int) -> np.ndarray:
    speech, speech_hz = soundfile.read(_SPEECH, dtype="float32")
    # Without the silence at its start, so that the shortest inputs hold speech.
    dry = soxr.resample(speech[speech_hz // 5 :], speech_hz, rate_hz)
    responses = head(rate_hz)
    return looped(dry / 2, responses.ir[nearest(responses.doa, unit(azimuth_deg))])
