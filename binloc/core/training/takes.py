"""Reducing a training recording, or an impulse response, to the statistics of its source alone."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.onsets import FAR_LEAKAGE, MUTED_DB, OnsetWeigher, log_level, unmuted
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import POWER_FLOOR, Settings, from_stft
from binloc.core.models import classic
from binloc.core.simulation.responses import Responses, in_blocks

# Takes are judged this much at a time, which is long enough to hold both sound and pause.
SEGMENT_S = 20.0
# Power is averaged over this many frames and bins on each side before loud and quiet are told apart.
_REACH_FRAMES, _REACH_BINS = 2, 2
# The background of a bin is its mean wherever the power is near this quantile or under it.
QUIET_QUANTILE, QUIET_MARGIN = 0.2, 1.8
# A cell counts once it is this many times the background.
SOUNDING_RATIO = 3.0
# A take has pauses if, for this long, a few bins are far above their background. Otherwise it is steady
# sound, and all of it is the source.
LOUD_RATIO, LOUD_BINS, LOUD_S = 8.0, 3, 0.25
# Beside onsets, which are the cleanest, every sounding bin counts for this much.
SOUNDING_WEIGHT = 0.5
# A response is kept from before its onset until the head and shoulders have rung out, and fades before
# most of the room arrives.
BEFORE_S, KEPT_S, FADE_S, ONSET_SHARE = 0.002, 0.006, 0.006, 0.2
# What a measured response counts for, in weights and in frames: as much as a long clean take.
_RESPONSE_WEIGHT, _RESPONSE_FRAMES = 1000.0, 50.0
# A file is taken for a response if it peaks this early and its second half holds this little.
_EARLY_S, _TAIL_SHARE, FEWEST_FRAMES = 0.06, 0.02, 4


class Take(NamedTuple):
    """What is kept of one recording, or of a span of it."""

    stats: CueStats
    has_pauses: bool
    like_response: bool


class Levels(NamedTuple):
    """What tells whether a segment of a take holds the source."""

    has_pauses: bool
    mean: np.ndarray  # (4, bins) of all its spectra
    steady: np.ndarray  # (4, bins) its quiet spectra
    steady_db: float  # their level


class Sums(NamedTuple):
    """What is kept of some frames of a segment."""

    stats: CueStats
    scale: np.ndarray  # (bins,) what `stats.weighted` holds of a steady spectrum

    def less(self, steady: np.ndarray) -> CueStats:
        return replace(self.stats, weighted=self.stats.weighted - steady * self.scale)


class Segment:
    """Spectra (4, frames, bins), weighed for how much of the source each bin holds.

    Pauses are looked for in the bins of `band`, by default all.
    """

    def __init__(
        self,
        spectra: np.ndarray,
        settings: Settings,
        background: np.ndarray | None,
        band: slice | None = None,
    ) -> None:
        weights = OnsetWeigher(settings)(spectra)
        power = weights.power
        around = cues.smooth(cues.smooth(power, _REACH_BINS), _REACH_FRAMES, axis=0)
        rank = int(QUIET_QUANTILE * len(around))
        quiet = (around <= QUIET_MARGIN * np.partition(around, rank, axis=0)[rank]).astype(np.float32)
        steady = np.einsum("tf,ctf->cf", quiet, spectra) / np.maximum(quiet.sum(axis=0), 1)
        loud = around > LOUD_RATIO * cues.smooth(steady[0] + steady[1] + POWER_FLOOR, _REACH_BINS)
        loud_frames = np.count_nonzero(loud[:, band or cues.usable_bins(settings)].sum(axis=1) >= LOUD_BINS)
        has_pauses = bool(loud_frames * settings.hop_s >= LOUD_S)
        if background is None:
            background = steady * has_pauses

        # Bins that hold only the window's leakage, as above a low-pass filter, are as empty as background.
        least = SOUNDING_RATIO * cues.smooth(background[0] + background[1], _REACH_BINS)
        least += FAR_LEAKAGE * power[:, 2:].mean(axis=0).max() + 10 * POWER_FLOOR
        sounding = np.maximum(1 - least / np.maximum(around, POWER_FLOOR), 0)
        counted = (weights.weight + SOUNDING_WEIGHT * power / np.maximum(around, power)) * sounding
        steady_db = float(log_level(steady[:, band or slice(None)]))
        self.levels = Levels(has_pauses, spectra.mean(axis=1), steady, steady_db)
        self.weights = weights._replace(weight=counted)
        self._spectra, self._background = spectra, background
        self._heard = (weights.weight > classic.HEARD_WEIGHT) & (sounding > 0)

    def sums(self, raw: bool, frames: np.ndarray | slice = slice(None)) -> Sums:
        """Of some frames, less the background. `raw` adds the cues that the closed-form methods need."""
        spectra, weight, power = (
            self._spectra[:, frames],
            self.weights.weight[frames],
            self.weights.power[frames],
        )
        stats = CueStats.of(spectra, self.weights._replace(weight=weight, power=power))
        stats = replace(stats, total=stats.total - self._background * len(power))
        if raw:
            stats = replace(stats, ilpd=classic.ilpd_sums(spectra, self._heard[frames]))
        sums = Sums(stats, (weight / power).sum(axis=0))
        return sums._replace(stats=sums.less(self._background))


def from_segments(
    segments: Iterable[np.ndarray],
    settings: Settings,
    background: np.ndarray | None = None,
    raw: bool = False,
) -> Take | None:
    """The sounding part of spectra (4, frames, bins), less the background: as given, or from the pauses."""
    levels, sums, like_response = list[Levels](), [], False
    for spectra in segments:
        like_response = not levels and _like_response(spectra[:2].sum(axis=(0, 2)), settings)
        segment = Segment(unmuted(spectra), settings, background)
        levels.append(segment.levels)
        sums.append(segment.sums(raw))
    if not levels:
        return None
    left_in, has_pauses = with_source(levels, background is not None)
    first, *rest = (sums[n].less(steady) for n, steady in left_in.items())
    return Take(sum(rest, first), has_pauses, like_response)


def with_source(levels: Sequence[Levels], known: bool) -> tuple[dict[int, np.ndarray], bool]:
    """The background still in each segment that holds the source, by number, and whether the take pauses.

    A background that is `known` has been taken out of them all.
    """
    audible = dict(compress(enumerate(levels), _audible([each.mean for each in levels])))
    # A steady piece is the source if it is far above the quietest piece, which is then the background.
    quietest = min(audible.values(), key=lambda each: each.steady_db)
    found = {
        n: quietest.steady * (not known and not each.has_pauses)
        for n, each in audible.items()
        if each.has_pauses or each.steady_db - quietest.steady_db > 10 * np.log10(SOUNDING_RATIO)
    }
    return found or dict.fromkeys(audible, 0 * quietest.steady), bool(found)


def _audible(means: list[np.ndarray]) -> list[bool]:
    """Which segments, by their mean spectra, were not muted throughout."""
    levels_db = [log_level(mean) for mean in means]
    return [level >= max(levels_db) - MUTED_DB for level in levels_db]


def mean_spectra(segments: Iterable[np.ndarray]) -> tuple[np.ndarray, int]:
    """The mean (4, bins) of a steady sound, over its frames that were not muted, and their number."""
    sums = [(kept.sum(axis=1, dtype=float), kept.shape[1]) for kept in map(unmuted, segments)]
    sums = list(compress(sums, _audible([total / frames for total, frames in sums])))
    frames = sum(frames for _, frames in sums)
    return np.asarray(sum(total for total, _ in sums) / max(frames, 1), np.float32), frames


def _like_response(energy: np.ndarray, settings: Settings) -> bool:
    if len(energy) < FEWEST_FRAMES:
        return True
    early = energy.argmax() * settings.hop_s < _EARLY_S
    return bool(early and energy[len(energy) // 2 :].sum() < _TAIL_SHARE * energy.sum())


def direct_spectra(responses: Responses, settings: Settings) -> np.ndarray:
    """The spectra (measurements, 4, bins) of the direct sound, at the settings' frequencies."""
    rate_hz = responses.rate_hz
    time_s = np.arange(-round(2 * BEFORE_S * rate_hz), round((KEPT_S + FADE_S) * rate_hz)) / rate_hz
    fade = np.clip(np.minimum((time_s + 2 * BEFORE_S) / BEFORE_S, (KEPT_S + FADE_S - time_s) / FADE_S), 0, 1)
    hertz = settings.frequencies_hz
    heard = hertz < cues.HIGHEST_SHARE * rate_hz / 2 + 1e-6
    transform = np.exp(-2j * np.pi * np.outer(time_s, hertz)) * np.sin(np.pi / 2 * fade[:, None]) ** 2 * heard
    transform = transform.astype(np.complex64).view(np.float32)
    spectra = []
    for ir in in_blocks(responses.ir):
        height = np.abs(ir).max(axis=1)
        onset = np.argmax(height >= ONSET_SHARE * height.max(axis=1, keepdims=True), axis=1)
        padded = np.pad(ir.astype(np.float32), ((0, 0), (0, 0), (round(2 * BEFORE_S * rate_hz), len(time_s))))
        cut = np.take_along_axis(padded, (onset[:, None] + np.arange(len(time_s)))[:, None], axis=2)
        stft = (cut.reshape(-1, len(time_s)) @ transform).view(np.complex64).reshape(len(ir), 2, -1)
        spectra.append(from_stft(stft.transpose(1, 0, 2)).transpose(1, 0, 2))
    return np.concatenate(spectra)


def response_stats(responses: Responses, settings: Settings, raw: bool = False) -> CueStats:
    """The statistics of each response, as though it had been heard long and clean."""
    spectra = direct_spectra(responses, settings)
    power = spectra[:, 0] + spectra[:, 1]
    weight = np.float32(_RESPONSE_WEIGHT) * (power > FAR_LEAKAGE * power.max(axis=1, keepdims=True))
    frames = spectra.transpose(1, 0, 2)[:, :, None]
    return CueStats(
        weighted=spectra * (weight / (power + cues.TINY))[:, None],
        weight=weight,
        weight_squared=weight**2 / _RESPONSE_FRAMES,
        total=spectra * _RESPONSE_FRAMES,
        floor=power * _RESPONSE_FRAMES,
        frames=np.full(len(spectra), _RESPONSE_FRAMES, np.float32),
        ilpd=classic.ilpd_sums(frames, weight[:, None] > 0).astype(np.float32) if raw else spectra[:, :0],
    )
