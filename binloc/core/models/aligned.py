"""The default method's likelihood: the physics of each bin, and a learnt scorer beside it."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from binloc.core.answers.grid import GridLikelihood, LatticeGrid
from binloc.core.features.channels import evident_faults
from binloc.core.features.onsets import Weights
from binloc.core.features.stats import CueStats
from binloc.core.models import cones
from binloc.core.models.fine import MeanCues
from binloc.core.models.likelihood import Detection
from binloc.core.models.scorer import Encoding, Scorer
from binloc.core.models.scorer_inputs import MIRROR, WindowInputs
from binloc.core.models.views import View, Views
from binloc.core.space.products import rowwise_product
from binloc.core.space.region import Region

# A smaller difference in gain, 0.6 dB, is not worth a second look.
UNEVEN_NEPERS = 0.07
# A bare pair's likelihood spans at most this. Interpolation errs by a share of it, which in a sharper one
# would pass for evidence round the cone. Less blurs left and right for a narrow pair.
MOST_PAIR_NATS = 500.0


class AlignedLikelihood:
    """One head and the scorer, made ready to locate."""

    def __init__(
        self, views: Views, scorer: Scorer, allowed: Region | None = None, model_error_deg: float = 0.0
    ) -> None:
        self.views, self._scorer, self._model_error_deg = views, scorer, model_error_deg
        plain = views.view(0.0)
        lattice, directions = plain.fine.table.lattice, plain.inputs.directions
        log_prior = views.head.log_prior(lattice.nodes)
        self.grid = LatticeGrid(lattice, log_prior, views.region, allowed, conical=not views.head.is_head)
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
        groups, order = self.views.grouped(stats)
        likelihoods, detections = zip(*(self._under(*group, divided) for group in groups), strict=True)
        return _gathered(likelihoods, order), _gathered(detections, order)

    def detect(self, stats: CueStats) -> Detection:
        groups, order = self.views.grouped(stats)
        each = []
        for view, own in groups:
            *_, window = view.measure(own, divided=False)
            each.append(_detection(own, self._scorer.encode(window.inputs), np.full(len(own), -np.inf)))
        return _gathered(each, order)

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
        if not self.views.head.is_head:
            fine *= MOST_PAIR_NATS / np.maximum(np.ptp(fine, axis=1, keepdims=True), MOST_PAIR_NATS)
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
        return GridLikelihood(fine + g, g, error_deg), _detection(stats, encoding, outside)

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


def _detection(stats: CueStats, encoding: Encoding, outside: np.ndarray) -> Detection:
    motion = encoding.moving, np.exp(encoding.log_sweep_deg)
    return Detection(encoding.classes, encoding.several, outside, *motion, evident_faults(stats.total))


def _gathered[Fields: (GridLikelihood, Detection)](groups: Sequence[Fields], order: np.ndarray) -> Fields:
    """The results for `Views.grouped`'s groups, in the order of their windows."""
    if len(groups) == 1:
        return groups[0]
    return type(groups[0])(*(np.concatenate(field)[order] for field in zip(*groups, strict=True)))
