"""Laying out takes in three dimensions by how alike they sound."""

import warnings
from collections.abc import Sequence

import numpy as np

from binloc.core.features import cues
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.training.examples import diffuse_field, examples
from binloc.core.training.takes import Take
from binloc.plots import require

# Isomap takes time as the cube of the number of takes, and needs more of them than dimensions.
FEWEST_TAKES, MOST_TAKES = 5, 2000
_SMOOTHING_BINS = 2
# Too few neighbours tear the surface, and too many join its front to its back.
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 3, 14


def cue_vectors(takes: Sequence[Take], toward: np.ndarray, settings: Settings) -> np.ndarray:
    """A vector for each take (N, D): its delay, its cues less that delay, and perhaps its spectrum.

    Raw phase turns so fast with direction that all but the closest takes are equally far apart. The spectrum
    tells front from back on the median plane, but only if the source's own does not change, as speech does.
    """
    stats = CueStats.stack([take.stats for take in takes])
    seen = examples(stats, toward, diffuse_field(stats, toward), settings)
    aligned = cues.delayed(seen.cues, -seen.delay_s, settings.frequencies_hz[cues.usable_bins(settings)])
    trust = seen.trust[:, None]
    smoothed = cues.smooth(aligned * trust, _SMOOTHING_BINS) / (cues.smooth(trust, _SMOOTHING_BINS) + 1e-3)
    steady = np.mean([take.has_pauses for take in takes]) < 0.5
    parts = [seen.delay_s, smoothed, *([seen.levels_db] if steady else [])]
    centred = [(part - part.mean(axis=0)).reshape(len(takes), -1) for part in parts]
    # Their units differ, so each part gets the same total variance.
    return np.hstack([part / (np.linalg.norm(part) + 1e-12) for part in centred]) * np.sqrt(len(takes))


def embed(vectors: np.ndarray, toward: np.ndarray) -> np.ndarray:
    """Isomap's points (N, 3). The directions only turn the result, so that left is +y and up is +z."""
    require("sklearn", "scikit-learn")
    from scipy.linalg import orthogonal_procrustes
    from sklearn.manifold import Isomap  # Slow to import, and no other figure needs it.

    neighbours = int(np.clip(np.sqrt(len(vectors)) / 2, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS))
    # Repeats of a direction would fill each other's neighbourhoods.
    repeats = round(len(toward) / len(np.unique(toward.round(3), axis=0)))
    isomap = Isomap(
        n_neighbors=min(neighbours * repeats, len(vectors) - 1), n_components=3, eigen_solver="dense"
    )
    with warnings.catch_warnings():
        # It warns when it has to join separate clusters, which the picture then shows.
        warnings.simplefilter("ignore")
        points = isomap.fit_transform(vectors)
    return points @ orthogonal_procrustes(points, toward - toward.mean(axis=0))[0]
