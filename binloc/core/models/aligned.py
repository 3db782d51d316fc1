"""The default method's likelihood: the physics of each bin, and a learnt scorer beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from binloc.core.answers.grid import GridLikelihood, LatticeGrid
from binloc.core.features import cues
from binloc.core.features.background import excess, gain
from binloc.core.features.channels import evident_faults
from binloc.core.features.onsets import OnsetWeigher, Weights
from binloc.core.features.stats import CueStats
from binloc.core.models import cones
from binloc.core.models.fine import FineTerm, MeanCues
from binloc.core.models.head import HeadModel
from binloc.core.models.likelihood import Detection
from binloc.core.models.scorer import Encoding, Scorer
from binloc.core.models.scorer_inputs import MIRROR, ScorerInputs, WindowInputs
from binloc.core.space.products import rowwise_product
from binloc.core.space.region import Region

# Echoes and the model's error do not average out, so a longer window counts only as much as this.
LONGEST_S = 6.0
# A smaller difference in gain, 0.6 dB, is not worth a second look.
UNEVEN_NEPERS = 0.07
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


class AlignedLikelihood:
    """One head and the scorer, made ready to locate."""

    def __init__(
        self, views: Views, scorer: Scorer, allowed: Region | None = None, model_error_deg: float = 0.0
    ) -> None:
        self.views, self._scorer, self._model_error_deg = views, scorer, model_error_deg
        plain = views.view(0.0)
        lattice, directions = plain.fine.table.lattice, plain.inputs.directions
        self.grid = LatticeGrid(lattice, views.head.log_prior(lattice.nodes), views.region, allowed)
        self._embedded = cache(lambda mirrored: scorer.embed(directions * MIRROR if mirrored else directions))
        if views.tells_outside:
            self._uncovered, self._cones = (
                cones.uncovered(views.region),
                scorer.embed(scorer.weights["cones"]),
            )

    def weigher(self) -> Callable[[np.ndarray], Weights]:
        return self.views.weigher()

    def statistics(self, spectra: np.ndarray, weights: Weights) -> CueStats:
        return CueStats.of(spectra, weights)

    def log_likelihood(self, stats: CueStats, divided: bool = False) -> tuple[GridLikelihood, Detection]:
        shares = self.views.background_share(stats.total, stats.frames)
        if (shares == shares[0]).all():
            return self._under(self.views.view(float(shares[0])), stats, divided)
        each = [
            self._under(self.views.view(float(share)), stats[n : n + 1], divided)
            for n, share in enumerate(shares)
        ]
        likelihood, detection = (
            [np.concatenate(field) for field in zip(*part, strict=True)] for part in zip(*each, strict=True)
        )
        return GridLikelihood(*likelihood), Detection(*detection)

    def encode(self, view: View, stats: CueStats, divided: bool) -> tuple[MeanCues, WindowInputs, Encoding]:
        """Where the scorer finds that one channel has more gain, that is taken out and it looks again."""
        heard, _, window = view.measure(stats, divided)
        encoding = self._scorer.encode(window.inputs)
        nepers = np.where(window.mirrored[:, None], -encoding.imbalance, encoding.imbalance)
        uneven = (np.abs(nepers).mean(axis=1) > UNEVEN_NEPERS) & (encoding.classes.argmax(axis=1) == 0)
        # A background is whitened as it was recorded, with those gains.
        if uneven.any() and view is self.views.view(0.0):
            balanced = stats[uneven].balanced(rowwise_product(nepers[uneven], view.fine.all_bands.T))
            again, _, seen = view.measure(balanced, divided)
            second = self._scorer.encode(seen.inputs)._replace(classes=encoding.classes[uneven])
            for whole, part in zip((*heard, *window, *encoding), (*again, *seen, *second), strict=True):
                whole[uneven] = part
        return heard, window, encoding

    def _under(self, view: View, stats: CueStats, divided: bool) -> tuple[GridLikelihood, Detection]:
        """log p(window | doa) = sum_f alpha_f kappa_f (y_f . mu_f(doa) - 1) + g(window, mu(doa), doa)"""
        heard, window, encoding = self.encode(view, stats, divided)
        fine = view.fine(heard, encoding.alpha)
        coarse, outside = (
            np.zeros((len(stats), len(view.inputs.directions)), np.float32),
            np.full(len(stats), -np.inf),
        )
        # Nothing shades a bare pair, so the fine term says all that there is to say.
        for mirrored in set(window.mirrored.tolist()) if self.views.head.is_head else ():
            rows = window.mirrored == mirrored
            coarse[rows], outside[rows] = self._coarse(
                Encoding._make(field[rows] for field in encoding),
                WindowInputs._make(field[rows] for field in window),
                mirrored,
            )
        g = view.inputs.on_lattice(coarse)

        error_deg = np.maximum(self._model_error_deg, np.exp(encoding.log_error_deg))
        motion = encoding.moving, np.exp(encoding.log_sweep_deg)
        detection = Detection(
            encoding.classes, encoding.several, outside, *motion, evident_faults(stats.total)
        )
        return GridLikelihood(fine + g, g, error_deg), detection

    def _coarse(
        self, encoding: Encoding, window: WindowInputs, mirrored: bool
    ) -> tuple[np.ndarray, np.ndarray | float]:
        """For windows from one side: g (N, directions), and the log odds of a source that is not covered."""
        own, scorer = self._embedded(mirrored), self._scorer
        if not self.views.tells_outside:
            return scorer.coarse(encoding.hidden, window.cues, own), -np.inf
        both = np.concatenate(
            [np.broadcast_to(own, (len(window.cone), *own.shape)), self._cones[window.cone]], axis=1
        )
        g, on_cone = np.split(scorer.coarse(encoding.hidden, window.cues, both), [len(own)], axis=1)
        gains = on_cone - np.take_along_axis(g, window.best[:, None], axis=1)
        return g, scorer.outside(encoding, gains, self._uncovered[int(mirrored), window.cone])
