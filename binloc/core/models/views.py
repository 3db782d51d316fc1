"""A head's tables under each whitening: that of diffuse sound, or of a known background with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from binloc.core.features import cues
from binloc.core.features.background import excess, gain
from binloc.core.features.onsets import OnsetWeigher, Weights
from binloc.core.features.stats import CueStats
from binloc.core.models.fine import FineTerm, MeanCues
from binloc.core.models.head import HeadModel
from binloc.core.models.scorer_inputs import ScorerInputs, WindowInputs
from binloc.core.space.region import Region

# Echoes and the model's error do not average out, so a longer window counts only as much as this.
LONGEST_S = 6.0
# A source is disturbed by the background, and by its own reverberation: about this share of its power.
REVERBERANT_SHARE = 1.0
# Their mixture is whitened, with the nearest of these shares of background in it. Each costs a table.
BACKGROUND_SHARES = np.array([0.0, 0.65, 0.99])
_BACKGROUND_CONDITION = 500.0


class View(NamedTuple):
    """A head under one whitening."""

    fine: FineTerm
    inputs: ScorerInputs

    def measure(self, stats: CueStats, divided: bool) -> tuple[MeanCues, np.ndarray, WindowInputs]:
        """The mean cues of N windows, their fine term without alpha, and the scorer's inputs."""
        longest = LONGEST_S / self.fine.head.settings.hop_s
        stats = stats * (longest / np.maximum(stats.frames, longest))
        heard = self.fine.mean_cues(stats)
        plain = self.fine(heard)
        return heard, plain, self.inputs.windows(stats, heard, plain, divided)


@dataclass(eq=False)
class Views:
    """A head, with where it was trained, under each whitening that a known background (4, bins) calls for."""

    head: HeadModel
    region: Region
    background: np.ndarray | None = None

    def __post_init__(self) -> None:
        # Not `cache` on the methods: its reference cycle would keep large tables until a full collection.
        self._whiteners, self._views = dict[float, np.ndarray](), dict[float, View]()

    @property
    def tells_outside(self) -> bool:
        """Whether there is a behind or an above that was not trained on, which a head's ears might tell."""
        return self.head.is_head and (self.region.is_arc or not self.region.all_round)

    def background_share(self, total: np.ndarray, frames: np.ndarray | int) -> np.ndarray:
        """The background's share (...) of what disturbs summed spectra (..., 4, bins)."""
        return self._share_and_gain(total, frames)[0]

    def grouped(self, stats: CueStats) -> tuple[list[tuple[View, CueStats]], np.ndarray]:
        """N windows by the view that each calls for, and where each is among the groups' windows."""
        shares = self.background_share(stats.total, stats.frames)
        if (shares == shares[0]).all():
            return [(self.view(float(shares[0])), stats)], np.arange(len(stats))
        groups = [(self.view(share), stats[shares == share]) for share in sorted(set(shares.tolist()))]
        return groups, np.argsort(np.argsort(shares, kind="stable"))

    def prepare(self) -> None:
        """Build every table now, for sound that cannot wait for one."""
        for share in BACKGROUND_SHARES.tolist() if self.background is not None else ():
            self.view(share)

    def weigher(self) -> Callable[[np.ndarray], Weights]:
        """A function from one recording's next spectra to their onset weights."""
        weigher = OnsetWeigher(self.head.settings, self.whitener(0.0), self.background)
        if self.background is None:
            return weigher

        def weigh(spectra: np.ndarray) -> Weights:
            share, at_gain = self._share_and_gain(spectra.sum(axis=1), spectra.shape[1])
            weigher.adapt(self.whitener(float(share)), float(at_gain))
            return weigher(spectra)

        return weigh

    def _share_and_gain(self, total: np.ndarray, frames: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        if self.background is None:
            return np.zeros(np.shape(frames)), np.zeros(np.shape(frames))
        bins = cues.usable_bins(self.head.settings)
        total, background = total[..., bins], self.background[:, bins]
        at_gain = gain(total, frames, background)
        share = 1 / (1 + REVERBERANT_SHARE * excess(total, frames, background, at_gain))
        return BACKGROUND_SHARES[np.abs(share[..., None] - BACKGROUND_SHARES).argmin(axis=-1)], at_gain

    def whitener(self, share: float) -> np.ndarray:
        """The whitening of diffuse sound with this share of background."""
        if share not in self._whiteners:
            field, condition = self.head.diffuse, cues.MAX_CONDITION
            if share and self.background is not None:
                shape = self.background / (self.background[0] + self.background[1] + cues.TINY)
                field, condition = share * shape + (1 - share) * field, _BACKGROUND_CONDITION
            self._whiteners[share] = cues.whitening(field, condition)
        return self._whiteners[share]

    def view(self, share: float) -> View:
        """The head under that whitening."""
        if share not in self._views:
            fine, background = FineTerm(self.head, self.region, self.whitener(share)), self.background
            inputs = ScorerInputs(fine, self.region, share, background if share else None)
            self._views[share] = View(fine, inputs)
        return self._views[share]
