"""What all figures share: their look, their axes, shapes on a map of the sphere, and their bytes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from binloc.core.space.directions import angles, unit, wrap_deg

AZIMUTH_LABEL, ELEVATION_LABEL, TIME_LABEL = "Azimuth (degrees)", "Elevation (degrees)", "Time (s)"
CYCLIC = "twilight"
# Okabe and Ito's colours, which stay apart for colour-blind readers. Their yellow is darkened.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c7b00")
GREY = "0.45"
WIDTH_IN = 9.0

_FONT = "DejaVu Sans"  # Comes with matplotlib, so every machine draws the same.
_LONGEST_NAME = 60
_SIDES = {0: "ahead", 90: "left", -90: "right", 180: "behind"}
_SETTINGS: dict[Any, Any] = {
    "font.family": _FONT,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.use": True,
    "grid.color": "0.88",
    "legend.frameon": False,
    "savefig.dpi": 120,
    "svg.hashsalt": "binloc",
    "text.parse_math": False,
}
# Signed, so that a later run knows that it may replace the file.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": "binloc"},
    "svg": {"Creator": "binloc", "Date": None},
    "pdf": {"Creator": "binloc", "CreationDate": None},
}


@contextmanager
def styled() -> Iterator[None]:
    """Our settings in place of the user's matplotlibrc, which might send file names through TeX."""
    with style.context(_SETTINGS, after_reset=True):
        yield


def titled(name: str, subject: str, height_in: float) -> Figure:
    """An empty figure about the user's file `name`."""
    figure = Figure(figsize=(WIDTH_IN, height_in))
    figure.suptitle(f"{drawable(name)}: {subject}" if name else subject.capitalize(), fontsize=10)
    return figure


def drawable(name: str) -> str:
    """The end of a name, with escapes for what the font would draw as boxes or cannot encode."""
    font = font_manager.get_font(font_manager.findfont(_FONT))
    text = "".join(c if c.isprintable() and font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in name)
    return text if len(text) <= _LONGEST_NAME else "…" + text[-_LONGEST_NAME:]


def degree_ticks() -> MaxNLocator:
    """Steps that land on right angles."""
    return MaxNLocator("auto", steps=[1, 1.5, 3, 4.5, 5, 9, 10], integer=True)


def mark_azimuth(axis: Axis, *, sides: str | None = "\n") -> None:
    """Ticks in (-180, 180]. `sides` goes between a number and its word, such as left; None omits words."""

    def label(value: float, _position: int) -> str:
        angle = round(value if abs(value) <= 180 else float(wrap_deg(value)), 6)
        side = _SIDES.get(wrap_deg(angle).item())
        number = f"{angle:+g}".replace("-", "\N{MINUS SIGN}") if angle else "0"
        return f"{number}{sides}{side}" if side and sides else number

    axis.set_major_locator(degree_ticks())
    axis.set_major_formatter(FuncFormatter(label))
    axis.set_label_text(AZIMUTH_LABEL)


def whole_circle(axes: Axes) -> None:
    """Azimuth all round from left to right, as the listener has it."""
    mark_azimuth(axes.xaxis)
    axes.set(xlim=(180, -180), xticks=range(-180, 181, 45))


def whole_height(axes: Axes) -> None:
    axes.set(ylim=(-90, 90), yticks=range(-90, 91, 45), ylabel=ELEVATION_LABEL)


def source_colour(number: int) -> str:
    return COLOURS[(number - 1) % len(COLOURS)]


def say(axes: Axes, text: str) -> None:
    """Explain why a panel is empty."""
    box = {"facecolor": "white", "edgecolor": "none"}
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", va="center", color=GREY, bbox=box)


@styled()
def encoded(figure: Figure, kind: str) -> bytes:
    """The figure as "png", "svg" or "pdf", with no date in it."""
    content = io.BytesIO()
    figure.savefig(content, format=kind, metadata=_METADATA[kind])
    return content.getvalue()


def circle(azimuth_deg: float, elevation_deg: float, radius_deg: float) -> tuple[np.ndarray, np.ndarray]:
    """The azimuths and elevations of a cone's rim."""
    turn, radius = np.linspace(0, 2 * np.pi, 361)[:, None], np.radians(radius_deg)
    across = np.cos(turn) * unit(azimuth_deg + 90) + np.sin(turn) * unit(azimuth_deg, elevation_deg + 90)
    return angles(np.cos(radius) * unit(azimuth_deg, elevation_deg) + np.sin(radius) * across)


def azimuth_reach_deg(elevation_deg: np.ndarray, radius_deg: np.ndarray) -> np.ndarray:
    """How far cones reach to each side in azimuth: all round, if they hold a pole."""
    sine = np.sin(np.radians(radius_deg)) / np.cos(np.radians(elevation_deg))
    return np.where(np.abs(elevation_deg) + radius_deg >= 90, 180, np.degrees(np.arcsin(sine.clip(-1, 1))))


def across_seam(
    azimuth_deg: np.ndarray, other: np.ndarray, centre_deg: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """A line that leaves one edge of the map and enters at the other, instead of crossing the whole map."""
    azimuth = centre_deg + wrap_deg(azimuth_deg - centre_deg)
    steps = np.diff(azimuth)
    jumps = np.flatnonzero(np.abs(steps) > 180)
    turn, gap = 360 * np.sign(steps[jumps]), np.full(len(jumps), np.nan)
    at = np.repeat(jumps + 1, 3)
    return (
        np.insert(azimuth, at, np.stack([azimuth[jumps + 1] - turn, gap, azimuth[jumps] + turn], 1).ravel()),
        np.insert(other, at, np.stack([other[jumps + 1], gap, other[jumps]], 1).ravel()),
    )
