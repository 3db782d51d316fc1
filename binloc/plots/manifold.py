"""Training takes laid out in three dimensions by how alike they sound, and coloured by direction.

A take's vector has up to three parts of equal variance: the ITD; the ILD and IPD with that delay removed;
and the spectrum at the ears, unless most takes have pauses, as speech does: its own would swamp the head's.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from binloc.core.features import cues
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.space.directions import angles
from binloc.core.space.region import Region
from binloc.core.training.examples import diffuse_field, examples
from binloc.core.training.takes import Take
from binloc.plots import require, style

# Isomap takes time as the cube of the number of takes, and needs more of them than dimensions.
FEWEST_TAKES, MOST_TAKES = 5, 2000
_SMOOTHING_BINS = 2
# Too few neighbours tear the surface, and too many join its front to its back.
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS = 3, 14

# From behind and above the listener, so that left is on the left.
_VIEW_DEG = {"elev": 35, "azim": 190}
# The box is at least this deep for its length, or a straight arc would have none.
_THINNEST = 0.3


def cue_vectors(takes: Sequence[Take], doa: np.ndarray, settings: Settings) -> np.ndarray:
    """A vector for each take (N, D): its delay, its cues less that delay, and perhaps its spectrum.

    Raw phase turns so fast with direction that all but the closest takes are equally far apart. The spectrum
    tells front from back on the median plane, but only if the source's own does not change, as speech does.
    """
    stats = CueStats.stack([take.stats for take in takes])
    seen = examples(stats, doa, diffuse_field(stats, doa), settings)
    aligned = cues.delayed(seen.cues, -seen.itd_s, settings.frequencies_hz[cues.usable_bins(settings)])
    trust = seen.trust[:, None]
    smoothed = cues.smooth(aligned * trust, _SMOOTHING_BINS) / (cues.smooth(trust, _SMOOTHING_BINS) + 1e-3)
    steady = np.mean([take.has_pauses for take in takes]) < 0.5
    parts = [seen.itd_s, smoothed, *([seen.levels_db] if steady else [])]
    centred = [(part - part.mean(axis=0)).reshape(len(takes), -1) for part in parts]
    # Their units differ, so each part gets the same total variance.
    return np.hstack([part / (np.linalg.norm(part) + 1e-12) for part in centred]) * np.sqrt(len(takes))


def embed(vectors: np.ndarray, doa: np.ndarray) -> np.ndarray:
    """Isomap's points (N, 3). The directions only turn the result, so that left is +y and up is +z."""
    require("sklearn", "scikit-learn")
    from scipy.linalg import orthogonal_procrustes
    from sklearn.manifold import Isomap  # Slow to import, and no other figure needs it.

    neighbours = int(np.clip(np.sqrt(len(vectors)) / 2, _FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS))
    # Repeats of a direction would fill each other's neighbourhoods.
    repeats = round(len(doa) / len(np.unique(doa.round(3), axis=0)))
    isomap = Isomap(
        n_neighbors=min(neighbours * repeats, len(vectors) - 1), n_components=3, eigen_solver="dense"
    )
    with warnings.catch_warnings():
        # It warns when it has to join separate clusters, which the picture then shows.
        warnings.simplefilter("ignore")
        points = isomap.fit_transform(vectors)
    return points @ orthogonal_procrustes(points, doa - doa.mean(axis=0))[0]


@style.styled()
def manifold_figure(points: np.ndarray, doa: np.ndarray, dimensions: int, name: str = "") -> Figure:
    """Points (N, 3) from vectors of this many dimensions, with lines between neighbouring directions."""
    figure = style.titled(name, f"{len(points)} takes, from {dimensions} dimensions to 3 by Isomap", 4.8)
    azimuth, elevation = angles(doa)
    on_arc = Region.spanning(doa).is_arc
    panels = [(azimuth, style.CYCLIC, -180, 180), (elevation, "viridis", elevation.min(), elevation.max())]
    panels = panels[:1] if on_arc else panels
    edges = points[_neighbours(doa, 2 if on_arc else 4)]
    low, high = points.min(axis=0), points.max(axis=0)
    size = 1.05 * np.maximum(high - low, _THINNEST * (high - low).max() + 1e-6)
    limits = (low + high)[:, None] / 2 + size[:, None] * [-0.5, 0.5]
    for index, (angle, colours, least, most) in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), index, projection="3d", computed_zorder=False)
        axes.add_collection(
            Line3DCollection(edges, colors="0.55", linewidths=0.8 if on_arc else 0.3), autolim=False
        )
        dots = axes.scatter(
            *points.T,
            c=angle,
            cmap=colours,
            vmin=least,
            vmax=most,
            s=float(np.clip(1500 / len(points) ** 0.7, 5, 60)),
            edgecolors="0.3",
            linewidths=0.25,
            depthshade=False,
            clip_on=False,
        )
        axes.view_init(**_VIEW_DEG)
        axes.set(xlim=limits[0], ylim=limits[1], zlim=limits[2], xticks=[], yticks=[], zticks=[])
        axes.set_box_aspect(size, zoom=1.05)
        axes.set_ylabel("Embedding (no units)", labelpad=-10)
        bar = figure.colorbar(dots, location="bottom", shrink=0.8 / (3 - len(panels)), pad=0.02, aspect=30)
        if angle is azimuth:
            style.whole_circle(bar.ax)
        else:
            bar.set_label(style.ELEVATION_LABEL)
    return figure


def _neighbours(doa: np.ndarray, count: int) -> np.ndarray:
    """Pairs (M, 2) of takes that each have the other among their `count` nearest directions."""
    nearest = np.argsort(-(doa @ doa.T).round(9), axis=1, kind="stable")[:, : count + 1]
    near = np.zeros((len(doa), len(doa)), bool)
    np.put_along_axis(near, nearest, True, axis=1)
    return np.argwhere(np.triu(near & near.T, 1))
