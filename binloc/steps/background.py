"""A recording of the steady background alone, which serves only sound read from the same channels."""

from math import inf
from typing import NamedTuple

import numpy as np

from binloc.core.features.stft import Settings
from binloc.core.features.windows import Spans
from binloc.core.training.takes import mean_spectra
from binloc.errors import BinlocError
from binloc.io.audio import USUAL_CHANNELS, Channels, channel_option
from binloc.steps.sounds import Sound, opened

# The mean of less than this is too rough to subtract.
SHORTEST_BACKGROUND_S = 0.25


class Background(NamedTuple):
    """The mean spectra (4, bins) of a background, and where they came from."""

    spectra: np.ndarray
    name: str
    channels: Channels | None

    def require(self, name: str, channels: Channels | None) -> None:
        """Refuse sound whose ears are other channels, in which the background would be somewhere else."""
        own, theirs = self.channels or USUAL_CHANNELS, channels or USUAL_CHANNELS
        if own != theirs:
            raise BinlocError(
                f"{name}: was read with {channel_option(theirs)}, and the background {self.name} with "
                f"{channel_option(own)}. Add {channel_option(channels or own)}, so that both are read alike"
            )


def read_background(sound: Sound, settings: Settings, channels: Channels | None) -> Background:
    with opened(sound, settings, channels) as recording:
        mean, frames = mean_spectra(Spans(recording.spectra(), settings).segments(0, inf))
    if frames * settings.hop_s < SHORTEST_BACKGROUND_S or not mean.any():
        raise BinlocError(
            f"{recording.name}: is silent or under {SHORTEST_BACKGROUND_S} s. "
            "Give a few seconds of the background alone"
        )
    return Background(mean, recording.name, recording.channels)
