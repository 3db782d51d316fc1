"""The fine term of the likelihood: how well each bin's cue agrees with the one expected from a direction."""

from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.stats import CueStats
from binloc.core.models.head import HeadModel
from binloc.core.models.steering import SteeringTable
from binloc.core.space.products import rowwise_product
from binloc.core.space.region import Region

# The factors of the five terms in `variance` below. The scorer scales their result in each band.
NOISE = 0.9  # noise, which falls with the sum of the weights
SCATTER = 0.7  # the scatter of the bin's own frames
ECHO = 0.73  # the echoes in the bins around, which do not average out over time
MODEL = 3.0  # the model's own error between recordings
FLOOR = 0.02  # microphones that have drifted since
# Echoes bias the cues least near this frequency. Below it they are not told from the direct sound, and
# above it the head's own error grows.
ECHO_BEST_HZ = 1200.0
ECHO_WIDTH_NEPERS = 1.4
ECHO_REACH_HZ = 470.0
# A steady tone stands this far above the bins two away on both sides.
TONE_PROMINENCE = 4.0
# The term has a part for each of this many bands, nearly an octave wide, and one more for steady tones.
ALPHA_BANDS = 8
ALPHA_CORNER_HZ = 1000.0


class MeanCues(NamedTuple):
    """A von Mises-Fisher distribution of the whitened cue, for each window and usable bin."""

    y: np.ndarray  # (windows, 3, bins) of unit length
    kappa: np.ndarray  # the concentration
    direct_share: np.ndarray  # the length of the frames' mean cue
    tones: np.ndarray  # (windows, 3, bins) the cues of steady tones, which are no onsets; zero elsewhere


class FineTerm:
    """sum_f kappa_f (y_f . mu_f(doa) - 1) at the nodes of a lattice, for one head under one whitening."""

    def __init__(self, head: HeadModel, region: Region, whitener: np.ndarray) -> None:
        self.head, self.whitener, self.table = head, whitener, SteeringTable(head, region, whitener)
        self.bins, hertz = cues.usable_bins(head.settings), head.frequencies_hz
        self.all_bands = cues.triangles(
            head.settings.frequencies_hz.clip(max=cues.TOP_HZ), ALPHA_BANDS, ALPHA_CORNER_HZ
        )
        self.bands = self.all_bands[self.bins]
        self._whitener = np.ascontiguousarray(whitener[..., self.bins])
        self._echo = np.float32(ECHO) * np.exp(
            (np.log(hertz / ECHO_BEST_HZ) / ECHO_WIDTH_NEPERS) ** 2, dtype="f4"
        )
        self._reach = round(ECHO_REACH_HZ / (hertz[1] - hertz[0]))
        self._least_variance = (MODEL * head.cue_error + FLOOR).astype(np.float32)

    def whitened(self, covariances: np.ndarray) -> np.ndarray:
        """Mean cues (..., 3, usable bins) of covariances over all bins."""
        return cues.whitened(self._whitener, covariances[..., self.bins])

    def mean_cues(self, stats: CueStats) -> MeanCues:
        mean = self.whitened(stats.weighted)
        weight, heard, frames = (
            each[:, self.bins] for each in (stats.weight + 1e-9, stats.heard, stats.effective_frames)
        )
        direct = np.maximum(cues.length(mean), 1e-3)
        diffuse = np.maximum(1 - direct, 0)
        diffuse_nearby, heard_nearby = cues.smooth(np.stack([diffuse * heard, heard]), self._reach)
        variance = (
            (NOISE / (weight * direct**2) + SCATTER * diffuse / frames) / direct**2
            + self._echo * diffuse_nearby / (heard_nearby + 1e-9)
            + self._least_variance
        )
        power = np.abs(stats.ear_power).sum(axis=1) + cues.TINY
        beside = np.maximum(np.roll(power, 2, axis=1), np.roll(power, -2, axis=1))
        tonal = 1 - np.minimum(TONE_PROMINENCE * beside, power) / power
        tones = self.whitened(stats.total).clip(-1, 1) * tonal[:, None, self.bins]
        return MeanCues(mean / direct[:, None], 1 / variance, direct, tones)

    def __call__(self, heard: MeanCues, alpha: np.ndarray | None = None) -> np.ndarray:
        """(windows, nodes), with each part times its alpha (windows, parts). By default, onsets alone."""
        kappa = heard.kappa if alpha is None else heard.kappa * rowwise_product(alpha[:, :-1], self.bands.T)
        weighted, perfect = heard.y * kappa[:, None], kappa
        if alpha is not None:
            tones = alpha[:, -1:, None] * heard.tones
            weighted, perfect = weighted + tones, perfect + cues.length(tones)
        merge = self.table.merge
        agreement = self.table.tiled.products(merge(weighted).reshape(len(kappa), -1))
        return agreement - merge(perfect).sum(axis=1, keepdims=True)
