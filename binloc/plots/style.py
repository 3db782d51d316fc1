"""What all figures share: their look, their axes, and their bytes."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib import font_manager, style
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from binloc.core.space.directions import wrap_deg

AZIMUTH_LABEL, ELEVATION_LABEL, TIME_LABEL = "Azimuth (degrees)", "Elevation (degrees)", "Time (s)"
CYCLIC = "twilight"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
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
    figure.suptitle(f"{_drawable(name)}: {subject}" if name else subject.capitalize(), fontsize=10)
    return figure


def _drawable(name: str) -> str:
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
