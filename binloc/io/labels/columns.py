"""What the headings of a label sheet mean."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from binloc.io.labels.cells import DEGREES, RADIANS, SECONDS_IN


@dataclass(frozen=True)
class Layout:
    """A kind of sheet. A role has its usual names, then names that count only if none of those is there."""

    names: dict[str, tuple[str, ...]]
    required: tuple[str, str]
    example: str
    may_be_empty: bool = False

    @property
    def angle(self) -> str:
        """The role of the angle that grows to the left."""
        return self.required[1]

    @cached_property
    def roles(self) -> dict[str, tuple[str, int]]:
        """The role and rank of each name."""
        return {
            name: (role, rank)
            for role, ranks in self.names.items()
            for rank, names in enumerate(ranks)
            for name in names.split()
        }


LABELS = Layout(
    {
        "file": ("file", "filename filepath path files", "name recording take wav audio clip sound stimulus"),
        "azimuth": ("azimuth", "az azi azim azimut azimuths", "horizontal angle"),
        "elevation": ("elevation", "el ele elev elevations", "vertical"),
        "start": ("start", "begin onset tstart", "from"),
        "end": ("end", "stop offset tend", "to until"),
    },
    required=("file", "azimuth"),
    example="file,azimuth,elevation",
)
# Passing over one of these would silently put every source on the horizon, or label a whole long take.
_SUSPECTS = {
    "elevation": {
        "elevation",
        "elev",
        "el",
        "theta",
        "phi",
        "pitch",
        "tilt",
        "inclination",
        "zenith",
        "polar",
    },
    "start": {"start", "begin", "onset"},
    "pitch": {"pitch", "elevation", "tilt"},
    "roll": {"roll", "bank"},
}
_UNITS = {
    **dict.fromkeys(["azimuth", "elevation", "yaw", "pitch", "roll"], "degrees"),
    **dict.fromkeys(["start", "end", "time"], "seconds"),
}
_CLOCKWISE = {"clockwise", "cw", "compass"}
_OTHER_UNITS = {"m", "cm", "mm", "metres", "meters", "sample", "samples", "frame", "frames", "h", "hours"}
_QUALIFIERS = {
    "source",
    "src",
    "speaker",
    "loudspeaker",
    "true",
    "target",
    "in",
    "time",
    "angle",
    "audio",
    "wav",
    "ccw",
}
_IGNORED = _QUALIFIERS | DEGREES | RADIANS | _CLOCKWISE | _OTHER_UNITS | set(SECONDS_IN)
_WORD = re.compile(r"[\u00b0\u00ba\u02da]|[^\W_\u00ba]+")


@dataclass(frozen=True)
class Header:
    """A row of headings, with the columns that claim each role."""

    cells: Sequence[str]
    claims: dict[str, list[int]]
    layout: Layout

    @property
    def complete(self) -> bool:
        return all(role in self.claims for role in self.layout.required)

    @cached_property
    def unused(self) -> list[str]:
        used = {columns[0] for columns in self.claims.values()}
        return [cell for column, cell in enumerate(self.cells) if cell and column not in used]

    @property
    def says_degrees(self) -> bool:
        return bool(DEGREES & self._words(self.layout.angle))

    @property
    def says_clockwise(self) -> bool:
        return bool(_CLOCKWISE & self._words(self.layout.angle))

    def unit(self, role: str) -> str:
        """What follows a one-word name in its heading, in lower case."""
        return "".join([word for word in _words(self.cell(self.cells, role)) if word not in _QUALIFIERS][1:])

    def cell(self, row: Sequence[str], role: str) -> str:
        """The row's cell for this role; empty if the sheet or the row lacks it."""
        column = self.claims.get(role, [len(row)])[0]
        return row[column] if column < len(row) else ""

    def others(self, row: Sequence[str]) -> dict[str, str]:
        """The row's cells that have no role, by their headings."""
        return {x: cell for x, cell in zip(self.cells, row, strict=False) if x in self.unused}

    def unit_s(self, role: str) -> float:
        return next((SECONDS_IN[word] for word in sorted(self._words(role)) if word in SECONDS_IN), 1.0)

    def problems(self, *, clockwise: bool) -> list[str]:
        """Why these headings cannot be used as they stand."""
        found = []
        for role, columns in self.claims.items():
            heading, words = self.cell(self.cells, role), self._words(role)
            if len(columns) > 1:
                names = " and ".join(repr(self.cells[column]) for column in columns)
                found.append(f"the columns {names} could each be the {role}; keep one and rename the rest")
            elif words & RADIANS:
                found.append(f"the column {heading!r} is in radians; convert it to degrees")
            elif role in _UNITS and words & _OTHER_UNITS and not re.search(r"m:ss", heading, re.IGNORECASE):
                found.append(f"the column {heading!r} is not in {_UNITS[role]}; convert it")
        if self.says_clockwise and not clockwise:
            heading = self.cell(self.cells, self.layout.angle)
            found.append(f"the column {heading!r} grows to the right; add --clockwise")
        if "end" in self.layout.names and ("start" in self.claims) != ("end" in self.claims):
            heading = self.cell(self.cells, "start") or self.cell(self.cells, "end")
            found.append(
                f"the column {heading!r} is half of a span; give both start and end, "
                "or rename it if it is not a time in the recording"
            )
        found += [
            f"the column {cell!r} may be the {role}; name it {role} if so, and otherwise remove it"
            for role in _SUSPECTS
            for cell in self.unused
            if role in self.layout.names and role not in self.claims and resembles(cell, role)
        ]
        return found

    def _words(self, role: str) -> set[str]:
        return set(_words(self.cell(self.cells, role)))


def read_header(cells: Sequence[str], layout: Layout) -> Header:
    """The roles that these cells would have as headings."""
    ranked: dict[str, dict[int, list[int]]] = {}
    for column, cell in enumerate(cells):
        if meaning := _meaning(cell, layout.roles):
            role, rank = meaning
            ranked.setdefault(role, {}).setdefault(rank, []).append(column)
    return Header(cells, {role: ranks[min(ranks)] for role, ranks in ranked.items()}, layout)


def _meaning(heading: str, roles: dict[str, tuple[str, int]]) -> tuple[str, int] | None:
    words = _words(re.split(r"[(\[]", heading)[0])
    core = "".join(word for word in words if word not in _IGNORED) or "".join(words[:1])
    return roles.get("".join(words)) or roles.get(core)


def _words(heading: str) -> list[str]:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()
    return _WORD.findall(re.sub(r"(counter|anti)[\s_-]*clockwise", "ccw", text))


def resembles(heading: str, role: str) -> bool:
    words = _words(heading)
    return bool(_SUSPECTS[role].intersection(words) or difflib.get_close_matches(role, words, cutoff=0.75))
