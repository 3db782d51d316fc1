"""The default method's likelihood: how well a window's cues agree with those expected from each direction."""

from collections.abc import Callable

import numpy as np

from binloc.core.answers.grid import GridLikelihood, LatticeGrid
from binloc.core.features import cues
from binloc.core.features.onsets import OnsetWeigher
from binloc.core.features.stats import CueStats
from binloc.core.models.concentration import Concentration, MeanCues
from binloc.core.models.head import Head
from binloc.core.models.likelihood import Detection
from binloc.core.models.rules import Colouring, Detector, doubt
from binloc.core.models.steering import SteeringTable
from binloc.core.space.lattice import rowwise_product
from binloc.core.space.region import Region

# A background is whitened along with this much diffuse sound, and more freely than the head's own field.
BACKGROUND_DIFFUSE_SHARE, BACKGROUND_CONDITION = 5e-4, 5000.0


class AlignedLikelihood:
    """One head, made ready to locate within a region."""

    def __init__(
        self,
        head: Head,
        region: Region,
        model_error_deg: float = 0.0,
        allowed: Region | None = None,
        background: np.ndarray | None = None,
        holes_deg: float = 0.0,
    ) -> None:
        self.head, self._on_arc = head, region.is_arc
        self._model_error_deg, self._holes_deg, self.background = model_error_deg, holes_deg, background
        if background is None:
            self.whitener = cues.whitening(head.diffuse)
        else:
            shape = background / (background[0] + background[1] + cues.TINY)
            self.whitener = cues.whitening(
                shape + BACKGROUND_DIFFUSE_SHARE * head.diffuse, BACKGROUND_CONDITION
            )
        self._concentration = Concentration(head, self.whitener)
        self.table = SteeringTable(head, region, self.whitener)
        self.grid = LatticeGrid(self.table.lattice, head.log_prior(self.table.lattice.nodes), region, allowed)
        self._detector = Detector(self.table, self._concentration, head, background)
        # A background bends the share of direct sound to its own spectrum.
        self._colouring = Colouring(self.table.levels * (background is None), head.frequencies_hz)

    def weigher(self) -> OnsetWeigher:
        return OnsetWeigher(self.head.settings, self.whitener, self.background)

    def accumulator(self) -> Callable[[np.ndarray], CueStats]:
        weigher = self.weigher()
        return lambda spectra: CueStats.of(spectra, weigher(spectra))

    def log_likelihood(self, stats: CueStats) -> tuple[GridLikelihood, Detection]:
        """alpha * sum_f kappa_f (y_f . mu_f(doa) - 1) + the DRR cue."""
        heard, lattice = self._concentration(stats), self.table.lattice
        agreement, best = self._agreement(heard)
        detection, compromise = self._detector.judge(stats, heard, lattice.centres[best])
        if compromise.any():
            # Low bins blend two talkers into a phantom between them. Equal weights pick a real one.
            heard.kappa[compromise] = (heard.heard * heard.length)[compromise]
            agreement, best = self._agreement(heard)
            detection, _ = self._detector.judge(stats, heard, lattice.centres[best])

        perfect = self.table.merge(heard.kappa).sum(axis=1)
        peak = np.minimum(lattice.maxima(agreement, np.arange(len(best)), best).max(axis=1), perfect)
        leftness = lattice.nodes[lattice.centres[best], 1]
        alpha, error_deg, own_deg = doubt(
            heard.heard.sum(axis=1), perfect - peak, leftness, self.head.temper, self._on_arc, self._holes_deg
        )
        coarse = self._colouring(heard)
        values = alpha[:, None] * (agreement - perfect[:, None]) + coarse
        return GridLikelihood(
            values, coarse, np.maximum(self._model_error_deg, error_deg), own_deg
        ), detection

    def _agreement(self, heard: MeanCues) -> tuple[np.ndarray, np.ndarray]:
        """sum_f kappa_f y_f . mu_f(doa), as (windows, nodes), and its best cells."""
        weighted = self.table.merge(heard.mean * (heard.kappa / heard.length)[:, None])
        agreement = rowwise_product(weighted.reshape(len(weighted), -1), self.table.matrix.T)
        return agreement, agreement.take(self.table.lattice.centres, axis=1).argmax(axis=1)
