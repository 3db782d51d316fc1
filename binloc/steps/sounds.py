"""Sound as the Python API takes it: a path, "-", or samples."""

from contextlib import AbstractContextManager, nullcontext

import numpy as np

from binloc.core.features.stft import Settings
from binloc.errors import UsageError
from binloc.io.audio import Channels
from binloc.io.recording import Recording, from_samples, open_recording
from binloc.io.source import PathLike

# A path, "-", or samples (n, 2) with their rate.
Sound = PathLike | tuple[np.ndarray, int]


def opened(
    sound: Sound, settings: Settings | None, channels: Channels | None
) -> AbstractContextManager[Recording]:
    """Any kind of sound as a recording."""
    if isinstance(sound, np.ndarray):
        raise UsageError("samples need their rate: give the pair (samples, rate_hz)")
    if isinstance(sound, tuple):
        return nullcontext(from_samples(*sound, settings, channels))
    return open_recording(sound, settings, channels)
