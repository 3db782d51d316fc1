"""What is kept of a window while its sound goes by, in memory that does not grow with its length."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.features.windows import SEGMENT_S
from binloc.core.localize import pieces
from binloc.core.localize.pieces import Pieces
from binloc.core.localize.talkers import Bins
from binloc.core.models.likelihood import Likelihood
from binloc.core.space.pose import Motion

# Minutes of noise would drown a few words, so each segment of a long window counts by the probability that
# it holds a source. Noise has many chances in an hour, so the odds start this far against each.
PRESENCE_PRIOR_NATS = -3.0
# What a segment with no source still counts for: a faint one may show only in all of them together.
LEAST_PRESENCE = 1e-3
# A window is long from this many segments, and they are judged this many at a time.
LONG_SEGMENTS = 1.5
_BATCH = 16
# The head's speed is taken over this long, which a tracker's jitter hardly changes.
_SPEED_S = 0.1


class Segment(NamedTuple):
    """A stretch of a window, or several pooled."""

    stats: CueStats
    bins: Bins | None  # kept only to tell several talkers apart
    pieces: Pieces  # the same frames by the head's pose, if that is known
    presence: float = 0.0  # the probability of a source, once judged; when pooled, the greatest

    def joined(self, later: Segment) -> Segment:
        """Both, each weighted by its presence. Only a segment that counts for much keeps its bins."""
        presence = max(self.presence, later.presence)
        first, second = (each.presence / presence if presence else 1 for each in (self, later))
        stats = self.stats * first + later.stats * second if presence else self.stats + later.stats
        kept = [each.bins for each, share in ((self, first), (later, second)) if each.bins and share > 0.1]
        by_pose = pieces.joined(self.pieces, later.pieces, (first, second))
        return Segment(stats, reduce(Bins.joined, kept) if kept else None, by_pose, presence)


class Observation(NamedTuple):
    """A window so far."""

    whole: CueStats  # every frame alike, for the level
    judged: tuple[Segment, ...]  # at most one
    waiting: tuple[Segment, ...]


class Observer:
    """Turns one recording's spectra into observations, and adds them up."""

    def __init__(
        self,
        model: Likelihood,
        settings: Settings,
        keep_bins: bool,
        pose: Motion | None = None,
        start_s: float = 0,
    ) -> None:
        """The first frame starts at `start_s` in the time of the `pose`."""
        self._model, self._weigh, self._keep_bins = model, model.weigher(), keep_bins
        self._pose, self._hop_s, self._first_s = pose, settings.hop_s, start_s + settings.frame_s / 2
        self._segment_frames, self._frames = round(SEGMENT_S / settings.hop_s), 0

    def __call__(self, spectra: np.ndarray) -> Observation:
        weights, first = self._weigh(spectra), self._frames
        self._frames += spectra.shape[1]
        stats, by_pose, cells = self._model.statistics(spectra, weights), Pieces(), None
        if self._pose is not None:
            time_s = self._first_s + self._hop_s * np.arange(first, self._frames)
            now, before = self._pose.at([time_s, time_s - _SPEED_S])
            cells = pieces.cells_of(now)
            by_pose = pieces.cut(
                self._model.statistics, spectra, weights, cells, now, (now - before) / _SPEED_S
            )
        bins = Bins.of(spectra, weights, first, cells) if self._keep_bins else None
        return Observation(stats, (), (Segment(stats, bins, by_pose),))

    def add(self, so_far: Observation, later: Observation) -> Observation:
        (*waiting, last), (new,) = so_far.waiting, later.waiting
        waiting += [last.joined(new)] if last.stats.frames < self._segment_frames else [last, new]
        judged = so_far.judged
        if len(waiting) > _BATCH:
            judged, waiting = (_judged(self._model, judged, waiting[:_BATCH]),), waiting[_BATCH:]
        return Observation(so_far.whole + later.whole, judged, tuple(waiting))


def pooled(model: Likelihood, hop_s: float, window: Observation) -> Segment:
    """The window as one segment."""
    if window.whole.frames * hop_s < LONG_SEGMENTS * SEGMENT_S:
        return reduce(Segment.joined, window.waiting)
    return _judged(model, window.judged, list(window.waiting))


def _judged(model: Likelihood, earlier: tuple[Segment, ...], segments: list[Segment]) -> Segment:
    detection = model.detect(CueStats.stack([each.stats for each in segments]))
    source = np.exp(detection.classes[:, 0], dtype=float) * ~detection.evident.astype(bool)
    presence = source / (source + (1 - source) * np.exp(-PRESENCE_PRIOR_NATS)) + LEAST_PRESENCE
    judged = (each._replace(presence=own) for each, own in zip(segments, presence.tolist(), strict=True))
    return reduce(Segment.joined, (*earlier, *judged))
