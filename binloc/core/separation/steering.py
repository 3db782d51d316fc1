"""From a head model and directions to what separation needs to know."""

import numpy as np

from binloc.core.features import cues
from binloc.core.models.head import Head
from binloc.core.separation.talkers import Talkers


def talkers_toward(head: Head, toward: np.ndarray) -> Talkers:
    """Talkers in the directions (S, 3), as this head hears them."""
    diffuse = head.diffuse[:, cues.usable_bins(head.settings)]
    return Talkers(
        head.frequencies_hz,
        cues.covariance_of(head.aligned_cues(toward)),
        head.delay_s(toward),
        diffuse / (diffuse[0] + diffuse[1] + cues.TINY),
    )
