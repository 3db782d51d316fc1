"""Bringing what earlier releases wrote up to date."""

from dataclasses import replace

import numpy as np

from binloc.core.features import cues
from binloc.core.models.head import HeadModel, band_means, cosines, joined, split
from binloc.core.space.region import nearest_deg, spacing_deg

# No squared distance between unit cues is usually greater than this, which is what a guess gives.
GUESS_ERROR = 2.0
# The usual error is a geometric mean, and the noise an arithmetic one, which is about this much greater.
MEAN_OVER_USUAL = 3.0


def head_from_version_1(head: HeadModel, directions: np.ndarray) -> HeadModel:
    """Its GLLiM gave cosine coefficients in place of knots, and its noise held only EM's own error.

    The error at each place is estimated from the usual one, which was found one spacing away from the takes.
    """
    old, knots, bins = head.gllim, head.knots, len(head.frequencies_hz)
    to_knots = cosines(knots, knots) * np.float32(np.sqrt(knots / bins))

    def converted(y: np.ndarray) -> np.ndarray:
        coefficients, levels_db = split(y)
        return joined(coefficients @ to_knots, levels_db)

    gain = cues.whitening(head.diffuse)[0, :2, cues.usable_bins(head.settings)].mean(axis=0)
    usual = band_means(MEAN_OVER_USUAL * head.cue_error / gain**2, knots)
    growth = (0.5 + 0.5 * nearest_deg(old.centres, directions) / spacing_deg(directions)) ** 2
    of_cues = np.minimum(np.outer(growth, usual), GUESS_ERROR) / 3 + np.finfo(np.float32).eps
    mixture = replace(
        old,
        slopes=np.stack([converted(old.slopes[..., axis]) for axis in range(3)], axis=-1),
        intercepts=converted(old.intercepts),
        noise=joined(np.tile(of_cues, 3), np.tile(split(old.noise[None])[1], (len(growth), 1))).astype("f4"),
    )
    return replace(head, gllim=mixture)
