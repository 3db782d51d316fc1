"""Where a model errs, and by how much."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from binloc.core.answers import metrics
from binloc.core.space.directions import angles, arc_deg, wrap_deg
from binloc.core.space.region import Region
from binloc.plots import style

_LEAST_DEG = 0.1
_FOUND, _WRONG = style.COLOURS[:2]


@style.styled()
def errors_figure(truth: np.ndarray, found: np.ndarray, radius_deg: np.ndarray, name: str = "") -> Figure:
    """Answers (N, 3) against the truth, as `metrics.score` takes them: a row of NaN is a source missed."""
    scores = metrics.score(truth, found, radius_deg)
    figure = style.titled(name, f"errors on {scores.sources} sources, {scores.missed} missed", 4.0)
    places, shares = figure.subplots(1, 2, width_ratios=[2, 1])
    error = arc_deg(truth, found)
    missed = np.isnan(error)

    azimuth, elevation = angles(truth)
    turn = wrap_deg(angles(found)[0] - azimuth)
    style.whole_circle(places)
    if Region.spanning(truth).is_arc:
        start, end = np.zeros(len(truth)), turn
        places.axhline(0, color=style.GREY, linewidth=0.8)
        places.set(ylabel="Azimuth error (degrees, + is to the left)", title="The error at each true azimuth")
        tips, marks = azimuth, end
    else:
        start, end = elevation, angles(found)[1]
        style.whole_height(places)
        places.set_title("Each true direction, with a line to its answer")
        tips, marks = azimuth + turn, start
    lines = np.array([[azimuth, start], [tips, end]]).transpose(2, 0, 1)[~missed]
    # A line that leaves by one edge enters at the other.
    leaving = lines[np.abs(lines[:, 1, 0]) > 180]
    leaving[..., 0] -= 360 * np.sign(leaving[:, 1:, 0])
    places.add_collection(LineCollection([*lines, *leaving], colors=style.GREY, linewidths=0.6))
    has_radius = not np.isnan(scores.radius_held)
    kinds = [
        ("truth within the radius", error <= radius_deg, _FOUND),
        ("truth beyond it", error > radius_deg, _WRONG),
    ]
    for label, which, colour in kinds if has_radius else [("answered", ~missed, _FOUND)]:
        places.plot(azimuth[which], marks[which], "o", color=colour, markersize=3, label=label, clip_on=False)
    if missed.any():
        places.plot(azimuth[missed], start[missed], "kx", markersize=5, label="missed", clip_on=False)
    places.grid()
    figure.legend(loc="outside lower center", ncols=3)
    _cumulative(shares, error[~missed], scores)
    return figure


def _cumulative(axes: Axes, error_deg: np.ndarray, scores: metrics.Scores) -> None:
    """Sources missed never come within any error, so the curve then ends under 100%."""
    steps = [_LEAST_DEG, *np.sort(error_deg).clip(_LEAST_DEG), 180]
    counts = np.minimum(np.arange(len(steps)), len(error_deg))
    axes.step(steps, 100 * counts / scores.sources, where="post", color=_FOUND)
    axes.set(xscale="log", xlim=(_LEAST_DEG, 180), ylim=(0, 101))
    axes.set(xlabel="Error (degrees)", ylabel="Sources within that error (%)")
    axes.set_xticks([0.1, 1, 10, 100], ["0.1", "1", "10", "100"])
    axes.grid()
    if len(error_deg):
        held = "" if np.isnan(scores.radius_held) else f"\nThe radius held {scores.radius_held:.0f}%"
        axes.set_title(f"Mean {scores.mean_error:.1f}°, median {scores.median_error:.1f}°{held}")
