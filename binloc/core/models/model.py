"""A trained model, whatever its method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binloc.core.answers.metrics import Scores
from binloc.core.features.stft import Settings
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.classic import ClosedFormLikelihood
from binloc.core.models.head import Head
from binloc.core.models.likelihood import Likelihood
from binloc.core.space.region import Region, nearest_deg, spacing_deg
from binloc.gllim import Gllim

METHODS = ("aligned", "classic", "lookup")
# Cross-validation speaks for directions within this share of the usual spacing of a take, or these degrees.
USUAL_REACH, LEAST_HOLE_DEG = 0.75, 6.0
_HOLE_PROBES = 200


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` returns and `locate` takes."""

    method: str
    settings: Settings
    gllim: Gllim
    head: Head | None  # the rest of what the aligned method needs
    directions: np.ndarray  # (N, 3) those trained on
    region: Region
    blur_deg: float  # what cross-validation had to add to the radius
    validation: Scores  # on directions held out in turn
    channels: tuple[int, int] | None = None

    def likelihood(self, allowed: Region | None = None, background: np.ndarray | None = None) -> Likelihood:
        """The model made ready to locate, which costs far more than a short clip does."""
        if self.head is None:
            nearest = self.method == "lookup"
            return ClosedFormLikelihood(self.gllim, self.settings, self.region, self.blur_deg, nearest)
        return AlignedLikelihood(self.head, self.region, self.blur_deg, allowed, background, self.holes_deg)

    @cached_property
    def spacing_deg(self) -> float:
        """The usual distance from a direction trained on to the next."""
        return spacing_deg(self.directions)

    def into_hole_deg(self, toward: np.ndarray) -> np.ndarray:
        """How much further directions (N, 3) are from any take than the usual spacing would leave them."""
        # Along an arc the delay bridges any gap.
        if self.region.is_arc:
            return np.zeros(len(toward))
        distance = nearest_deg(toward, self.directions)
        if distance.max() <= LEAST_HOLE_DEG:
            return 0 * distance
        return np.maximum(distance - max(LEAST_HOLE_DEG, USUAL_REACH * self.spacing_deg), 0)

    @cached_property
    def holes_deg(self) -> float:
        """How deep into a hole nine in ten of the region's directions are, at most."""
        return float(np.sort(self.into_hole_deg(self.region.scatter(_HOLE_PROBES)))[-_HOLE_PROBES // 10])

    @property
    def components(self) -> int:
        return len(self.gllim.centres)
