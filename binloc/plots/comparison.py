"""Error against a condition, such as SNR, with a line for each model."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from binloc.core.answers.evaluation import Evaluation, as_number, in_order
from binloc.plots import style

_MARKERS = "osD^v"
# More values than this would write over each other.
_MOST_TICKS = 12


@style.styled()
def comparison_figure(models: Mapping[str, Mapping[str, Evaluation]], heading: str) -> Figure:
    """The mean error, with its interval, of each model's evaluation at each value of the column `heading`.

    The mean leaves out the sources missed, so their share stands beside it.
    """
    values = [value for (value,) in in_order((value,) for parts in models.values() for value in parts)]
    numbers = [as_number(value) for value in values]
    numeric = None not in numbers
    places = np.array(numbers if numeric else range(len(values)), float)
    figure = style.titled("", "mean error, with its 95% interval, and sources missed", 4.0)
    errors, misses = figure.subplots(1, 2, width_ratios=[2, 1])
    # Side by side, so that no interval hides another.
    nudge = (np.ptp(places) or 1) / 100
    for n, (name, parts) in enumerate(models.items()):
        at = np.array([places[values.index(value)] for value in parts]) + nudge * (n - (len(models) - 1) / 2)
        scores = [part.scores for part in parts.values()]
        colour = style.source_colour(n + 1)
        look = f"{_MARKERS[n % len(_MARKERS)]}{'-' if numeric else ''}"
        means = [each.mean_error for each in scores]
        errors.plot(at, means, look, color=colour, markersize=4, label=style.drawable(name))
        errors.vlines(at, *np.array([part.intervals()["mean_error"] for part in parts.values()]).T, colour)
        missed = [100 * each.missed / each.sources for each in scores]
        misses.plot(at, missed, look, color=colour, markersize=4, clip_on=False)
    errors.set(ylabel="Mean error (degrees)", ylim=(0, None))
    misses.set(ylabel="Sources missed (%)", ylim=(0, 100))
    for axes in errors, misses:
        axes.set_xlabel(style.drawable(heading))
        if not numeric:
            labels = [style.drawable(value) or "(empty)" for value in values]
            every = -(-len(values) // _MOST_TICKS)
            axes.set_xticks(places[::every], labels[::every], rotation=45, ha="right", rotation_mode="anchor")
            axes.set_xlim(-0.5, len(values) - 0.5)
        elif len(values) <= _MOST_TICKS:
            axes.set_xticks(places)
        axes.grid()
    if any(models):
        figure.legend(
            errors.lines, [line.get_label() for line in errors.lines], loc="outside lower center", ncols=3
        )
    return figure
