"""Directions over time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from binloc.core.answers.location import Location
from binloc.plots import style

# Thinning a long recording leaves from half as many as these to all: more dots than a figure keeps apart.
MOST_WINDOWS = 2048
_LEVEL_RANGE_DB = 70
_BAND_ALPHA = 0.18


@style.styled()
def track_figure(rows: Iterable[Location], *, on_arc: bool, tracked: bool, name: str = "") -> Figure:
    """Each window's azimuth, its elevation unless `on_arc`, and its level. `tracked` joins each source."""
    windows, stride = thinned(rows)
    some = f", one window in {stride}" if stride > 1 else ""
    figure = style.titled(name, f"direction over time{some}", 4.2 if on_arc else 5.4)
    heights = [3, 1] if on_arc else [3, 1.7, 1]
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    azimuth, level = panels[0], panels[-1]

    # Tracks are numbered without end, so those that share a colour share their artists too.
    by_colour: dict[str, list[Location]] = defaultdict(list)
    for row in (row for window in windows for row in window if row.source is not None):
        by_colour[style.source_colour(row.source or 1)].append(row)
    middles_s = [(window[0].start_s + window[0].end_s) / 2 for window in windows]
    end_s = windows[-1][0].end_s if windows else 0
    step_s = windows[1][0].start_s - windows[0][0].start_s if len(windows) > 1 else end_s
    for colour, own in by_colour.items():
        own.sort(key=lambda row: row.source or 0)
        _draw(azimuth, None if on_arc else panels[1], own, colour, step_s, tracked)

    style.mark_azimuth(azimuth.yaxis, sides=" ")
    azimuth.set(ylim=(-180, 180), yticks=range(-180, 181, 90))
    if not on_arc:
        style.whole_height(panels[1])
    levels_db = np.array([max(row.level_db for row in window) for window in windows])
    level.plot(middles_s, levels_db.clip(levels_db.max(initial=-200) - _LEVEL_RANGE_DB), color=style.GREY)
    level.set(xlabel=style.TIME_LABEL, ylabel="Level (dB)", xlim=(0, end_s or 1))
    for axes in panels:
        axes.grid()
    if by_colour:
        keys = _keys([row for own in by_colour.values() for row in own])
        azimuth.legend(
            handles=keys,
            ncols=len(keys),
            handletextpad=0,
            columnspacing=1,
            loc="lower left",
            bbox_to_anchor=(0, 1),
            borderpad=0,
        )
    else:
        style.say(azimuth, "no sound has a direction")
    figure.align_ylabels()
    return figure


def thinned(rows: Iterable[Location]) -> tuple[list[list[Location]], int]:
    """The rows of every n-th window, and that n."""
    kept: list[list[Location]] = []
    stride = 1
    for index, (_, window) in enumerate(groupby(rows, lambda row: row.start_s)):
        if index % stride == 0:
            kept.append(list(window))
        if len(kept) > MOST_WINDOWS:
            kept, stride = kept[::2], 2 * stride
    return kept, stride


def _draw(
    around: Axes, upward: Axes | None, rows: Sequence[Location], colour: str, step_s: float, joined: bool
) -> None:
    start_s, end_s, source, azimuth, elevation, radius = np.array([row[:6] for row in rows], float).T
    time_s, held = (start_s + end_s) / 2, np.array(["held" in row.notes for row in rows])
    reach = radius if upward is None else style.azimuth_reach_deg(elevation, radius)
    for axes, angle, spread in ((around, azimuth, reach), (upward, elevation, radius)):
        if axes is None:
            continue
        # A band that passes 180 degrees comes back at the other edge.
        beyond = (np.abs(angle) + spread > 180) & (axes is around) & (spread < 180)
        low = np.concatenate([angle - spread, (angle - spread - 360 * np.sign(angle))[beyond]])
        high = low + 2 * np.concatenate([spread, spread[beyond]])
        low[: len(angle)][spread >= 180], high[: len(angle)][spread >= 180] = -180, 180
        left = np.concatenate([time_s, time_s[beyond]]) - step_s / 2
        right = left + step_s
        corners = np.array([[left, low], [right, low], [right, high], [left, high]]).transpose(2, 0, 1)
        axes.add_collection(PolyCollection(list(corners), color=colour, alpha=_BAND_ALPHA, linewidth=0))
        if joined:
            ends = np.flatnonzero(np.diff(source)) + 1
            line = np.insert(angle, ends, np.nan), np.insert(time_s, ends, np.nan)
            axes.plot(*style.across_seam(*line)[::-1], color=colour, linewidth=0.9)
        for which, face in ((~held, colour), (held, "white")):
            axes.plot(time_s[which], angle[which], "o", color=colour, markerfacecolor=face, markersize=3)


def _keys(rows: Sequence[Location]) -> list[Line2D]:
    def key(label: str, colour: str, marker: str = "o", size: int = 4, **look: Any) -> Line2D:
        return Line2D([], [], marker=marker, markersize=size, linestyle="", color=colour, label=label, **look)

    numbers = sorted({row.source for row in rows if row.source})
    # With more sources than colours, a colour names no one of them.
    named = numbers if numbers[-1] <= len(style.COLOURS) else []
    keys = [key(f"source {number}", style.source_colour(number)) for number in named]
    if any("held" in row.notes for row in rows):
        keys.append(key("held", style.GREY, markerfacecolor="white"))
    return [*keys, key("90% radius", style.GREY, marker="s", size=9, alpha=2 * _BAND_ALPHA, mew=0)]
