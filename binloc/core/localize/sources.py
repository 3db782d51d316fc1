"""From windows to the sources in each: the likelihood, Bayes' rule, and several talkers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import LocateOptions
from binloc.core.answers.posterior import Posteriors
from binloc.core.features.channels import Fault
from binloc.core.features.stats import CueStats
from binloc.core.localize import tones
from binloc.core.localize.talkers import Bins, Talkers
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.likelihood import Likelihood, posteriors

# A segment holds onsets if the typical weight is this high in this many bins, as in steady noise it is not.
LIVELY_WEIGHT, LIVELY_BINS = 4.0, 3


@dataclass(frozen=True, slots=True)
class Observation:
    """What is kept of a stretch of sound."""

    stats: CueStats
    lively: CueStats | None = None  # of just those segments that hold onsets
    clearest: CueStats | None = None  # of the one such segment with the most weight
    bins: Bins | None = None  # kept only to tell several talkers apart

    @classmethod
    def of(cls, stats: CueStats, bins: Bins | None = None) -> "Observation":
        is_lively = np.count_nonzero(stats.weight_squared > LIVELY_WEIGHT * stats.weight) >= LIVELY_BINS
        return cls(stats, stats if is_lively else None, stats if is_lively else None, bins)

    def __add__(self, later: "Observation") -> "Observation":
        lively = self.lively if later.lively is None else later.lively
        if self.lively is not None and later.lively is not None:
            lively = self.lively + later.lively
        segments = (each for each in (self.clearest, later.clearest) if each is not None)
        clearest = max(segments, key=lambda stats: stats.weight.sum(), default=None)
        # Minutes of noise would outnumber a talker's bins, so dull segments give way to lively ones.
        if (self.lively is None) != (later.lively is None):
            bins = later.bins if self.lively is None else self.bins
        else:
            bins = self.bins and later.bins and self.bins.joined(later.bins)
        return Observation(self.stats + later.stats, lively, clearest, bins)


class Source(NamedTuple):
    """Which of a batch of posteriors is a source's."""

    posteriors: Posteriors
    row: int
    level_db: float


class Scene(NamedTuple):
    """One window's sources, strongest first."""

    sources: list[Source]
    level_db: float = -200.0
    several: bool = False  # its one source leaves much unexplained
    fault: Fault | None = None


def observer(model: Likelihood, options: LocateOptions) -> Callable[[np.ndarray], Observation]:
    """A function from one recording's next spectra to what is kept of them."""
    if options.sources == 1:
        accumulate = model.accumulator()
        return lambda spectra: Observation.of(accumulate(spectra))
    assert isinstance(model, AlignedLikelihood)
    weigher, frames = model.weigher(), 0

    def keep_bins(spectra: np.ndarray) -> Observation:
        nonlocal frames
        weights = weigher(spectra)
        bins, frames = Bins.of(spectra, weights, frames), frames + spectra.shape[1]
        return Observation.of(CueStats.of(spectra, weights), bins)

    return keep_bins


def find_sources(model: Likelihood, options: LocateOptions, windows: Sequence[Observation]) -> list[Scene]:
    """The scene in each window. They may come from different recordings."""
    stats = CueStats.stack([_worth_hearing(model, window) for window in windows])
    likelihood, detection = model.log_likelihood(stats)
    found = model.grid.posteriors(likelihood.select(detection.source)) if detection.source.any() else None
    rows, scenes = (np.cumsum(detection.source) - 1).tolist(), []
    for n, (window, level) in enumerate(zip(windows, stats.level_db.tolist(), strict=True)):
        if detection.faults[n]:
            scene = Scene([], level, fault=detection.faults[n])
        elif found and detection.source[n]:
            scene = Scene([Source(found, rows[n], level)], level, bool(detection.several[n]))
        else:
            scene = _retry(model, window, stats[n], level)
        if window.bins is not None and not scene.fault:
            scene = Scene(_talkers(model, options, window.bins, stats[n], scene.sources), level)
        scenes.append(scene)
    return scenes


def _has_source(model: Likelihood, stats: CueStats) -> bool:
    return bool(model.log_likelihood(CueStats.stack([stats]))[1].source[0])


def _worth_hearing(model: Likelihood, window: Observation) -> CueStats:
    """A window's statistics, less any long stretches with no source, which would drown a brief one."""
    stats, lively = window.stats, window.lively
    if lively is None or lively.frames > stats.frames / 2:
        return stats
    if _has_source(model, CueStats(*map(np.subtract, stats.fields, lively.fields))):
        return stats
    return replace(lively, total=stats.total, frames=stats.frames)


def _retry(model: Likelihood, window: Observation, stats: CueStats, level_db: float) -> Scene:
    """The source of the clearest segment, since talkers who take turns cancel; or else a steady tone."""
    clearest = window.clearest
    if clearest is not None and clearest is not window.stats and _has_source(model, clearest):
        return Scene([Source(posteriors(model, CueStats.stack([clearest])), 0, level_db)], level_db, True)
    if isinstance(model, AlignedLikelihood):
        tonal = tones.only(stats, model.head.settings, model.background)
        if tonal is not None:
            return Scene([Source(posteriors(model, CueStats.stack([tonal])), 0, level_db)], level_db)
    return Scene([], level_db)


def _talkers(
    model: Likelihood, options: LocateOptions, bins: Bins, stats: CueStats, single: list[Source]
) -> list[Source]:
    assert isinstance(model, AlignedLikelihood)
    # A tracker is told only of talkers that are really heard, or it would follow phantoms.
    least = 1 if options.sources == "auto" or options.track else options.most_sources
    each = Talkers(model, bins, stats).find(least, options.most_sources, bool(single))
    # One talker is best judged from the whole window, unless the ranges have shut others out.
    if not each or (len(each) == 1 and single and not options.allowed):
        return single
    own = CueStats.stack(each)
    found = posteriors(model, own)
    return [Source(found, row, level) for row, level in enumerate(own.level_db.tolist())]
