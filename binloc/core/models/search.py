"""Bayes' rule over the lattice: from a window's sums to a posterior over direction."""

from collections.abc import Callable

import numpy as np

from binloc.core.answers.inference import Inference, Verdicts
from binloc.core.features import cues, hearing
from binloc.core.models.colouring import Colouring
from binloc.core.models.detection import Detector
from binloc.core.models.doubt import doubt
from binloc.core.models.evidence import Evidence, Weigher
from binloc.core.models.head import Head
from binloc.core.models.prior import Prior
from binloc.core.models.table import Table
from binloc.core.space.region import Region

# Cells this far below the best hold no probability worth the work.
NEGLIGIBLE_NATS = 9.0
# Room for the prior and the colouring to change within a cell.
_CEILING_NATS = 0.2
# A background is whitened along with this much diffuse sound, and more freely than the head's own field.
BACKGROUND_DIFFUSE_SHARE, BACKGROUND_CONDITION = 5e-4, 5000.0


class AlignedFinder:
    """Locates with one head. If `steady`, a window's answer never depends on those batched with it."""

    def __init__(
        self,
        head: Head,
        region: Region,
        blur_deg: float = 0.0,
        allowed: Region | None = None,
        background: np.ndarray | None = None,
        steady: bool = False,
        holes_deg: float = 0.0,
    ) -> None:
        self.head, self._steady, self._on_arc = head, steady, region.is_arc
        self._blur_deg, self._holes_deg, self._background = blur_deg, holes_deg, background
        if background is None:
            self.whitener = cues.whitening(head.diffuse)
        else:
            shape = background / (background[0] + background[1] + cues.TINY)
            self.whitener = cues.whitening(
                shape + BACKGROUND_DIFFUSE_SHARE * head.diffuse, BACKGROUND_CONDITION
            )
        self.weigh = Weigher(head, self.whitener)
        self.table = Table(head, region, self.whitener)
        self.prior = Prior(self.table.lattice, region, allowed)
        self._leaning = head.log_prior(self.table.lattice.nodes).astype(np.float32)
        self._detector = Detector(self.table, self.weigh, head, steady, background)
        # A background bends the share of direct sound to its own spectrum.
        self._colouring = Colouring(self.table.levels * (background is None), head.frequencies_hz, steady)

    def hearer(self) -> hearing.Listener:
        return hearing.Listener(self.head.settings, self.whitener[0], self._background)

    def listener(self) -> Callable[[np.ndarray], np.ndarray]:
        hearer = self.hearer()
        return lambda spectra: hearing.reduce(spectra, *hearer.weigh(spectra))

    def infer(self, sums: np.ndarray, certain: bool = False) -> Inference:
        """Posteriors from sums (windows, rows, bins). With `certain`, each is known to hold a source."""
        evidence, centres = self.weigh(sums), self.table.lattice.centres
        scores, best = self._scores(evidence)
        verdicts, compromise = self._detector.judge(sums, evidence, centres[best])
        if compromise.any():
            # Low bins blend two talkers into a phantom between them. Equal weights pick a real one.
            evidence.precision[compromise] = (evidence.heard * evidence.length)[compromise]
            scores, best = self._scores(evidence)
            verdicts, _ = self._detector.judge(sums, evidence, centres[best])
        found = verdicts.found | certain
        verdicts = verdicts._replace(found=found)
        if not found.any():
            none = np.empty(0)
            return Inference(verdicts, np.empty((0, 3)), none, np.empty(0, int), none, none, none)
        if not found.all():
            evidence, scores, best = (
                Evidence(*(field[found] for field in evidence)),
                scores[found],
                best[found],
            )
        return self._posteriors(verdicts, evidence, scores, best)

    def _scores(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """The log likelihood (windows, nodes), were the bins independent, and its best cells."""
        pulls = evidence.mean * (evidence.precision / evidence.length)[:, None]
        scores = self.table.score(self.table.merge(pulls), self._steady)
        return scores, scores.take(self.table.lattice.centres, axis=1).argmax(axis=1)

    def _posteriors(
        self, verdicts: Verdicts, evidence: Evidence, scores: np.ndarray, best: np.ndarray
    ) -> Inference:
        lattice = self.table.lattice
        around = lattice.summits(scores, np.arange(len(scores)), best, self._steady)
        perfect = self.table.merge(evidence.precision).sum(axis=1)
        peak = np.minimum(around.max(axis=1), perfect)
        strain = perfect - peak
        leftness = lattice.nodes[lattice.centres[best], 1]
        power, blur, faint = doubt(
            evidence.heard.sum(axis=1), strain, leftness, self.head.temper, self._on_arc, self._holes_deg
        )
        logs = (scores - peak[:, None]) * power[:, None]
        others = self._colouring(evidence) + self._leaning
        logs += others

        # Any cell's summit may stand above its node by about as much as the best cell's does.
        slack = NEGLIGIBLE_NATS + 2 * power * np.ptp(around, axis=1)
        at_centres = logs.take(lattice.centres, axis=1)
        by_cell = at_centres + self.prior.by_cell
        rows, cells = np.nonzero(by_cell >= (by_cell.max(axis=1) - slack)[:, None])
        # Where cues change abruptly, interpolation overshoots; but nothing fits better than perfectly.
        ceiling = (power * strain)[rows] + others[rows, lattice.centres[cells]]
        fine = np.minimum(lattice.summits(logs, rows, cells, self._steady), ceiling[:, None] + _CEILING_NATS)
        fine += self.prior.by_point[cells]
        counts = np.bincount(rows) * fine.shape[1]
        summits = np.maximum.reduceat(fine.ravel(), np.cumsum(counts) - counts)
        probability = np.exp(np.maximum(fine - summits[rows, None], -60)).ravel()
        excluded = self.prior.excluded_deg(at_centres, summits)
        points = lattice.points[cells].reshape(-1, 3)
        return Inference(
            verdicts, points, probability, counts, np.maximum(self._blur_deg, blur), faint, excluded
        )
