"""One label, and the checks that labels pass wherever they were read."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from binloc.core.space.directions import wrap_deg
from binloc.errors import BinlocError

# Enough to mend a typed sheet in one go, without burying the terminal when every row has the same fault.
MAX_PROBLEMS_SHOWN = 100
# Radians that were rounded for display may overshoot a turn by this much.
_ROUNDING_RAD = 0.05


@dataclass(frozen=True)
class Label:
    """A sound's direction. The times are both None for a whole file; `line` is its line in the sheet.

    `columns` are the row's other cells by their headings, or the pattern's other fields.
    """

    path: str
    azimuth_deg: float
    elevation_deg: float = 0.0
    start_s: float | None = None
    end_s: float | None = None
    line: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @property
    def where(self) -> str:
        """Its sound, as a message names it."""
        if self.start_s is None:
            return self.path
        return f"{self.path} from {self.start_s:g} s (line {self.line})"

    @property
    def direction(self) -> tuple[float, float]:
        """Equal for labels that point the same way: at the poles, azimuth means nothing."""
        return (0.0 if abs(self.elevation_deg) == 90 else self.azimuth_deg), self.elevation_deg

    @property
    def span_s(self) -> tuple[float, float]:
        return self.start_s or 0.0, math.inf if self.end_s is None else self.end_s


def in_convention(azimuth_deg: float, *, clockwise: bool) -> float:
    """The azimuth growing to the left, in (-180, 180], rounded so that 347.7 and -12.3 come out equal."""
    return round(float(wrap_deg(-azimuth_deg if clockwise else azimuth_deg)), 9) + 0.0


def look_like_radians(angles_deg: ArrayLike) -> bool:
    """Whether azimuths and elevations (n, 2) all fit as radians, and are not all whole numbers."""
    sizes = np.abs(np.reshape(angles_deg, (-1, 2)))
    return bool((sizes - _ROUNDING_RAD <= (math.tau, math.pi / 2)).all() and (sizes % 1).any())


def conflicts(labels: Sequence[Label]) -> Iterator[tuple[Label, Label]]:
    """Pairs that give one sound two directions, among one recording's labels in order of start."""
    longest = labels[0]
    for label in labels[1:]:
        if label.span_s[0] < longest.span_s[1] and label.direction != longest.direction:
            yield longest, label
        if label.span_s[1] > longest.span_s[1]:
            longest = label


def refuse(source: str, problems: Sequence[str]) -> None:
    """Raise one error that lists these problems, if there are any."""
    if len(problems) == 1:
        raise BinlocError(f"{source}: {problems[0]}")
    if problems:
        shown = list(problems[:MAX_PROBLEMS_SHOWN])
        if len(problems) > len(shown):
            shown.append(f"and {len(problems) - len(shown)} more")
        raise BinlocError("\n  ".join([f"{source}: {len(problems)} problems:", *shown]))
