"""People's heads as one GLLiM with latent variables, and the member that is most like some takes.

    y = A_k x + B_k w + b_k + noise

One w ~ N(0, I) stands for a whole head. `human` is w = 0, with the diagonal of B B' added to its noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from binloc.core.features import cues
from binloc.core.models.head import NEGLIGIBLE_GATE, HeadModel, at_knots, band_means, joined, split
from binloc.core.training.examples import Sites
from binloc.gllim import LatentGllim

# A take's errors are alike at neighbouring knots, and a room adds to them, so each counts for only this much.
CUE_WEIGHT = 0.03
LEVEL_WEIGHT = 0.15


@dataclass(frozen=True, eq=False)
class Population:
    """The mean head, and how heads differ from it."""

    mean: HeadModel
    gllim: LatentGllim

    def likeliest(
        self, sites: Sites, frequencies_hz: np.ndarray
    ) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """A function from directions to the cues (N, 3, bins) and levels at the posterior mean of w."""
        own_hz, knots = self.mean.frequencies_hz, self.mean.knots
        inward = _resampling(frequencies_hz, own_hz)
        trust = band_means(sites.trust @ inward * (own_hz <= frequencies_hz[-1]), knots)
        usual, usual_db = self.mean.expect(sites.doa)
        # The sound that was played adds one spectrum to the levels of every take.
        played_db = np.mean(sites.levels_db - usual_db, axis=0)
        own = at_knots(sites.cues @ inward, knots)
        # Noise shortens the mean of unit cues. That says nothing of the head, so it is taken out.
        kept = cues.agreement(own, usual).sum(axis=0) / cues.agreement(usual, usual).sum(axis=0)
        kept = cues.smooth(kept, 2).clip(0.3, 1)
        y = joined(own / kept, sites.levels_db - played_db)
        weights = joined(CUE_WEIGHT * np.tile(trust, 3), np.full_like(sites.levels_db, LEVEL_WEIGHT))
        w = self.gllim.latent_posterior(sites.doa, y, weights, temper=0).mean
        member = replace(self.gllim.base, intercepts=self.gllim.base.intercepts + self.gllim.loadings @ w)
        outward = self.mean.basis @ _resampling(own_hz, frequencies_hz)

        def expect(doa: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            aligned_cues, levels_db = split(member.predict(doa, NEGLIGIBLE_GATE).astype(np.float32))
            return (kept * aligned_cues) @ outward, levels_db

        return expect


def _resampling(from_hz: np.ndarray, to_hz: np.ndarray) -> np.ndarray:
    """The matrix (from, to) of linear interpolation, which holds the ends."""
    return np.array([np.interp(to_hz, from_hz, row) for row in np.eye(len(from_hz))], np.float32)
