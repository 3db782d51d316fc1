"""The posterior over direction: a map for a model of the sphere, and a curve for one of an arc."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import NullLocator

from binloc.core.answers.location import Location, PosteriorMap
from binloc.core.space.region import Region
from binloc.plots import style

# Colours reach down to this share of each source's peak, so that a weak mirror image still shows.
FAINTEST = 1e-3
# A close-up spans this many radii on each side, within these limits.
_CLOSE_RADII, _CLOSEST_DEG, _WIDEST_DEG = 3, 8, 45
_UNTRAINED = "0.93"


class _Source(NamedTuple):
    number: int
    azimuth_deg: float
    elevation_deg: float
    radius_deg: float
    posterior: PosteriorMap
    notes: tuple[str, ...]


@style.styled()
def posterior_figure(rows: Sequence[Location], region: Region, name: str = "") -> Figure:
    """The rows of one window, located with `posterior=True`: all round, then a close-up of each source."""
    sources = [
        _Source._make((*row[2:6], row.posterior, row.notes)) for row in rows if row.posterior is not None
    ]
    wide_rows = -(-len(sources) // 3) if len(sources) > 1 else 0
    figure = style.titled(name, "posterior over direction", 3.5 + 2.9 * wide_rows)
    if wide_rows:
        grid = figure.add_gridspec(1 + wide_rows, min(len(sources), 3), height_ratios=[1.5] + [1] * wide_rows)
        whole, cells = grid[0, :], [grid[1 + n // 3, n % 3] for n in range(len(sources))]
    else:
        grid = figure.add_gridspec(1, 1 + len(sources), width_ratios=[2.2] + [1] * len(sources))
        whole, cells = grid[0], [grid[1]] if sources else []

    overview = figure.add_subplot(whole)
    draw = _curves if region.is_arc else _map
    image = draw(overview, sources, region, 0.0)
    style.whole_circle(overview)
    overview.set_title(f"Trained on {region}")
    if not sources:
        faulty = any("channels" in row.notes for row in rows)
        style.say(overview, "no direction: check the channels" if faulty else "no sound has a direction")
    for source, cell in zip(sources, cells, strict=True):
        axes = figure.add_subplot(cell)
        draw(axes, [source], region, source.azimuth_deg)
        _close_in(axes, source, region)
    if image is not None:
        bar = figure.colorbar(image, ax=overview, label="Density, over its peak", format="%g", pad=0.015)
        bar.ax.yaxis.set_minor_locator(NullLocator())
    return figure


def _close_in(axes: Axes, source: _Source, region: Region) -> None:
    reach = float(np.clip(_CLOSE_RADII * source.radius_deg, _CLOSEST_DEG, _WIDEST_DEG))
    place = f"azimuth {source.azimuth_deg:.1f}"
    if not region.is_arc:
        middle = float(np.clip(source.elevation_deg, reach - 90, 90 - reach))
        axes.set(ylim=(middle - reach, middle + reach))
        axes.set_box_aspect(1)
        axes.yaxis.set_major_locator(style.degree_ticks())
        reach = min(180, reach / max(np.cos(np.radians(source.elevation_deg)), 1e-3))
        place += f", elevation {source.elevation_deg:.1f}"
    axes.set_xlim(source.azimuth_deg + reach, source.azimuth_deg - reach)
    style.mark_azimuth(axes.xaxis, sides=None)
    notes = f" ({', '.join(source.notes)})" if source.notes else ""
    axes.set_title(f"{source.number}: {place}\n90% within {source.radius_deg:.1f}°{notes}")


def _thrice(posterior: PosteriorMap) -> np.ndarray:
    """The cells' azimuths over three turns, so that a view may cross 180 degrees."""
    return np.concatenate([posterior.azimuth_deg + turn for turn in (-360, 0, 360)])


def _untrained(region: Region) -> list[tuple[float, float]]:
    """Ranges of azimuth, over every turn that a view can reach."""
    turns = () if region.all_round else (-720, -360, 0, 360)
    return [(region.azimuth_high + turn, region.azimuth_low + 360 + turn) for turn in turns]


def _curves(axes: Axes, sources: Sequence[_Source], region: Region, _centre_deg: float) -> None:
    for low, high in _untrained(region):
        axes.axvspan(low, high, color=_UNTRAINED, linewidth=0, zorder=0)
    for source in sources:
        azimuth, colour = _thrice(source.posterior), style.source_colour(source.number)
        density = np.tile(source.posterior.probability[0], 3) / (azimuth[1] - azimuth[0])
        within = source.azimuth_deg + np.linspace(-1, 1, 721) * source.radius_deg
        axes.plot(azimuth, density, color=colour, linewidth=1.2)
        for turn in (-360, 0, 360):
            axes.fill_between(
                within + turn, np.interp(within, azimuth, density), color=colour, alpha=0.3, lw=0
            )
    axes.set(ylabel="Probability per degree", ylim=(0, None if sources else 1))
    axes.grid()


def _map(axes: Axes, sources: Sequence[_Source], region: Region, centre_deg: float) -> AxesImage | None:
    style.whole_height(axes)
    for edge in {region.elevation_low, region.elevation_high} - {-90, 90}:
        axes.axhline(edge, color="0.7", linestyle=":", linewidth=0.8)
    for edge in np.ravel(_untrained(region)):
        axes.axvline(edge, color="0.7", linestyle=":", linewidth=0.8)
    if not sources:
        return None
    for source in sources:
        rim = style.circle(source.azimuth_deg, source.elevation_deg, source.radius_deg)
        colour = "white"
        axes.plot(*style.across_seam(*rim, centre_deg), color=colour, linewidth=1)
        axes.plot(source.azimuth_deg, source.elevation_deg, "+", color=colour, markersize=4)
        if len(sources) > 1:
            place = source.azimuth_deg, source.elevation_deg
            axes.annotate(str(source.number), place, (8, 8), textcoords="offset points", color=colour)
    azimuth = _thrice(sources[0].posterior)
    half = (azimuth[1] - azimuth[0]) / 2
    density = np.max([_density(source.posterior, half) for source in sources], axis=0)
    return axes.imshow(
        np.tile(np.maximum(density, FAINTEST), 3),
        "viridis",
        LogNorm(FAINTEST, 1),
        origin="lower",
        aspect="auto",
        extent=(azimuth[0] - half, azimuth[-1] + half, -90 - half, 90 + half),
        interpolation="bilinear",
        interpolation_stage="rgba",
    )


def _density(posterior: PosteriorMap, half_cell_deg: float) -> np.ndarray:
    """Probability per solid angle, over its peak. Cells shrink toward the poles."""
    edges = np.clip(posterior.elevation_deg[:, None] + [-half_cell_deg, half_cell_deg], -90, 90)
    density = posterior.probability / np.diff(np.sin(np.radians(edges)))
    return density / density.max()
