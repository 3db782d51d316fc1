"""A trained model, whatever its method."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from binloc.core.answers.metrics import Scores
from binloc.core.features.stft import Settings
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.classic import ClosedFormLikelihood
from binloc.core.models.head import HeadModel
from binloc.core.models.likelihood import Likelihood
from binloc.core.models.scorer import Scorer
from binloc.core.models.views import Views
from binloc.core.space.region import Region, spacing_deg
from binloc.gllim import Gllim

METHODS = ("aligned", "classic", "lookup")


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` returns and `locate` takes."""

    method: str
    settings: Settings
    gllim: Gllim
    head: HeadModel | None  # the rest of what the aligned method needs
    directions: np.ndarray  # (N, 3) those trained on
    region: Region
    model_error_deg: float  # what cross-validation had to add to the radius
    validation: Scores  # on directions held out in turn
    channels: tuple[int, int] | None = None
    from_population: bool = False  # whether training started from other people's heads

    def likelihood(
        self, scorer: Scorer, allowed: Region | None = None, background: np.ndarray | None = None
    ) -> Likelihood:
        """The model made ready to locate, which costs far more than a short clip does."""
        if self.head is None:
            nearest = self.method == "lookup"
            return ClosedFormLikelihood(self.gllim, self.settings, self.region, self.model_error_deg, nearest)
        views = Views(self.head, self.region, background)
        return AlignedLikelihood(views, scorer, allowed, self.model_error_deg)

    @cached_property
    def spacing_deg(self) -> float:
        """The usual distance from a direction trained on to the next."""
        return spacing_deg(self.directions)

    @property
    def components(self) -> int:
        return len(self.gllim.centres)
