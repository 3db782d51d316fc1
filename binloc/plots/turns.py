"""Talkers over time, beside their seats round the head."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from binloc.core.answers.location import Location
from binloc.core.answers.turns import Turns
from binloc.plots import style

_HEAD_RADIUS = 0.18
_BAND_ALPHA = 0.25
# Talkers sit on rings of their own between these radii, so that two who are in line both show.
_NEAREST, _FURTHEST = 0.55, 0.9


@style.styled()
def turns_figure(turns: Turns, name: str = "") -> Figure:
    """A row of bars for each talker, and their directions as seen from above."""
    talkers = dict(sorted(turns.by_source.items()))
    figure = style.titled(name, "who spoke when, and from where", 3.6)
    grid = figure.add_gridspec(1, 2, width_ratios=[2.4, 1])
    _timeline(figure.add_subplot(grid[0]), talkers, turns.end_s)
    _seats(figure.add_subplot(grid[1], projection="polar"), {n: own[0] for n, own in talkers.items()})
    return figure


def _timeline(axes: Axes, talkers: Mapping[int, Sequence[Location]], end_s: float) -> None:
    labels = []
    for row, (source, own) in enumerate(talkers.items()):
        spans = [(turn.start_s, turn.end_s - turn.start_s) for turn in own]
        # The edge keeps a short turn of a long meeting visible.
        axes.broken_barh(spans, (row - 0.3, 0.6), color=style.source_colour(source), linewidth=0.3)
        labels.append(f"source {source}, {sum(length_s for _, length_s in spans):.0f} s")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlim=(0, end_s or 1), ylim=(max(len(labels), 1) - 0.5, -0.5), xlabel=style.TIME_LABEL)
    axes.grid(axis="x")
    if not talkers:
        style.say(axes, "nobody speaks")


def _seats(axes: Any, seats: Mapping[int, Location]) -> None:
    axes.set_theta_zero_location("N")
    axes.set_xticks(np.radians([0, 90, 180, 270]), ["ahead", "left", "behind", "right"])
    axes.set(ylim=(0, 1), yticks=[], xlabel="From above, with each 90% radius")
    outline = np.linspace(-np.pi, np.pi, 73)
    nose = np.maximum(0, 0.35 - 1.3 * np.abs(outline))
    axes.fill(outline, _HEAD_RADIUS * (1 + nose), facecolor="0.9", edgecolor=style.GREY, zorder=3)
    for (source, seat), ring in zip(seats.items(), np.linspace(_FURTHEST, _NEAREST, len(seats)), strict=True):
        azimuth_deg, elevation_deg, radius_deg = np.array(seat[3:6], float)
        azimuth, colour = np.radians(azimuth_deg), style.source_colour(source)
        reach = np.radians(style.azimuth_reach_deg(elevation_deg, radius_deg))
        arc = azimuth + np.linspace(-reach, reach, 73)
        axes.plot(arc, np.full_like(arc, ring), color=colour, alpha=_BAND_ALPHA, lw=6, solid_capstyle="butt")
        axes.plot(azimuth, ring, "o", color=colour, markersize=12, zorder=4)
        axes.text(azimuth, ring, source, color="white", weight="bold", ha="center", va="center", zorder=5)
