"""From windows of spectra to the sources in each, by whichever method the model has."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from binloc.core.answers.inference import Finder, Inference
from binloc.core.answers.location import MOST_SOURCES, LocateOptions
from binloc.core.features import hearing, wiring
from binloc.core.localize import tones
from binloc.core.models.model import Model
from binloc.core.models.search import AlignedFinder
from binloc.errors import UsageError

if TYPE_CHECKING:
    from binloc.core.localize.talkers import Bins

# Windows are located this many at a time.
BATCH = 32


class Heard(NamedTuple):
    """What is kept of a stretch of sound."""

    sums: np.ndarray
    lively: np.ndarray | None = None  # the sums of just those pieces that hold onsets
    clearest: np.ndarray | None = None  # the sums of the one such piece with the most weight
    bins: "Bins | None" = None  # kept only to tell several talkers apart

    def joined(self, later: "Heard") -> "Heard":
        lively = self.lively if later.lively is None else later.lively
        if self.lively is not None and later.lively is not None:
            lively = np.add(self.lively, later.lively, dtype=np.float64)
        pieces = (each for each in (self.clearest, later.clearest) if each is not None)
        clearest = max(pieces, key=lambda sums: sums[hearing.WEIGHT].sum(), default=None)
        # Minutes of noise would outnumber a talker's bins, so dull pieces give way to lively ones.
        if (self.lively is None) != (later.lively is None):
            bins = later.bins if self.lively is None else self.bins
        else:
            bins = self.bins and later.bins and self.bins.joined(later.bins)
        # Hours of float32 additions would lose the quiet stretches.
        return Heard(np.add(self.sums, later.sums, dtype=np.float64), lively, clearest, bins)


class Source(NamedTuple):
    """Which posterior of an inference is a source's."""

    inference: Inference
    row: int
    level_db: float


class Scene(NamedTuple):
    """One window's sources, strongest first."""

    sources: list[Source]
    level_db: float
    several: bool = False  # its one source leaves much unexplained
    fault: str | None = None


class Ears:
    """A model, made ready for one set of options. Building it costs far more than a short clip does."""

    def __init__(self, model: Model, options: LocateOptions, background: np.ndarray | None) -> None:
        self._restricted = options.allowed is not None
        self._settings, self._background = model.settings, background
        self.most = MOST_SOURCES if options.sources == "auto" else options.sources
        # A tracker is told only of talkers that are really heard, or it would follow phantoms.
        self._least = 1 if options.sources == "auto" or options.track else self.most
        self._aligned: AlignedFinder | None = None
        self._finder: Finder
        if model.head is None:
            from binloc.core.models.classic import ClosedFormFinder

            nearest = model.method == "lookup"
            self._finder = ClosedFormFinder(
                model.gllim, model.settings, model.region, model.blur_deg, nearest
            )
        else:
            # Whole files with several talkers are never batched.
            steady = self.most == 1 or options.window_s is not None
            self._finder = self._aligned = AlignedFinder(
                model.head, model.region, model.blur_deg, options.allowed, background, steady, model.holes_deg
            )

    def listener(self) -> Callable[[np.ndarray], Heard]:
        """A function from one recording's next spectra to what is kept of them."""
        if self._aligned is None or self.most == 1:
            summarise = self._finder.listener()
            return lambda spectra: _heard(summarise(spectra))
        from binloc.core.localize.talkers import Bins

        hearer, frames = self._aligned.hearer(), 0

        def keep_bins(spectra: np.ndarray) -> Heard:
            nonlocal frames
            scale, power = hearer.weigh(spectra)
            bins, frames = Bins.of(spectra, scale, power, frames), frames + len(power)
            return _heard(hearing.reduce(spectra, scale, power), bins)

        return keep_bins

    def scenes(self, windows: Sequence[Heard]) -> list[Scene]:
        sums = np.array([self._worth_hearing(heard) for heard in windows], np.float32)
        inference = self._finder.infer(sums)
        verdicts = inference.verdicts
        rows = (np.cumsum(verdicts.found) - 1).tolist()
        levels, faults = hearing.level_db(sums).tolist(), wiring.faults(sums, verdicts)
        scenes = []
        for n, (heard, level, fault) in enumerate(zip(windows, levels, faults, strict=True)):
            if fault:
                scenes.append(Scene([], level, fault=fault))
                continue
            if verdicts.found[n]:
                sources, several = [Source(inference, rows[n], level)], bool(verdicts.several[n])
            else:
                sources = self._clearest(heard, level)
                sources, several = sources or self._tone(sums[n], level), bool(sources)
            if heard.bins is None:
                scenes.append(Scene(sources, level, several))
            else:
                scenes.append(Scene(self._talkers(heard.bins, sums[n], sources), level))
        return scenes

    def _worth_hearing(self, heard: Heard) -> np.ndarray:
        """A window's sums, less any long stretches with no source, which would drown a brief one."""
        if heard.lively is None or heard.lively[hearing.FRAMES, 0] > heard.sums[hearing.FRAMES, 0] / 2:
            return heard.sums
        dull = np.asarray(heard.sums - heard.lively, np.float32)
        if self._finder.infer(dull[None]).verdicts.found[0]:
            return heard.sums
        kept = heard.lively.copy()
        kept[hearing.TOTAL], kept[hearing.FRAMES] = heard.sums[hearing.TOTAL], heard.sums[hearing.FRAMES]
        return kept

    def _clearest(self, heard: Heard, level_db: float) -> list[Source]:
        """The source of the clearest piece. Talkers who take turns, or walk, cancel in the whole window."""
        if heard.clearest is None or heard.clearest is heard.sums:
            return []
        inference = self._finder.infer(heard.clearest[None])
        return [Source(inference, 0, level_db)] if inference.verdicts.found[0] else []

    def _tone(self, sums: np.ndarray, level_db: float) -> list[Source]:
        tonal = None if self._aligned is None else tones.as_sums(sums, self._settings, self._background)
        return [] if tonal is None else [Source(self._finder.infer(tonal[None], certain=True), 0, level_db)]

    def _talkers(self, bins: "Bins", sums: np.ndarray, single: list[Source]) -> list[Source]:
        from binloc.core.localize.talkers import Talkers

        assert self._aligned is not None
        each = Talkers(self._aligned, bins, sums).find(self._least, self.most, bool(single))
        # One talker is best judged from the whole window, unless the ranges have shut others out.
        if not len(each) or (len(each) == 1 and single and not self._restricted):
            return single
        inference = self._finder.infer(each, certain=True)
        return [Source(inference, row, level) for row, level in enumerate(hearing.level_db(each).tolist())]


def _heard(sums: np.ndarray, bins: "Bins | None" = None) -> Heard:
    lively = sums if hearing.is_lively(sums) else None
    return Heard(sums, lively, lively, bins)


def check(model: Model, options: LocateOptions, has_background: bool) -> None:
    """Refuse options that the model cannot serve."""
    allowed, region = options.allowed, model.region
    if model.head is None:
        asked = {"--sources": options.sources != 1, "--background": has_background, "a range": allowed}
        for option, given in asked.items():
            if given:
                raise UsageError(
                    f"the {model.method} method cannot serve {option}. "
                    "Leave it out, or train with --method aligned"
                )
    if options.window_s is not None and options.window_s < model.settings.hop_s:
        raise UsageError(
            f"--window is shorter than the model's hop; give at least {model.settings.hop_s:g} seconds"
        )
    if allowed and not allowed.overlaps(region):
        raise UsageError(f"the range ({allowed}) lies outside what the model covers ({region})")
