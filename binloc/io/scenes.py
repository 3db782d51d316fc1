"""Reading a scene: which sound plays when, and from where. See docs/render.md."""

import difflib
import logging
import os
from dataclasses import dataclass, field

import numpy as np

from binloc.errors import BinlocError, UsageError, require
from binloc.io.labels import cells
from binloc.io.labels.columns import LABELS, Layout
from binloc.io.labels.label import Label, refuse
from binloc.io.labels.sheet import Sheet, read_sheet, refuse_radians
from binloc.io.source import PathLike

log = logging.getLogger(__name__)

MAX_SOURCES = 10_000
MAX_START_S = 24 * 3600
MAX_GAIN_DB = 100
# Nearer than this, a head's far-field responses are far from true.
MIN_DISTANCE_M = 0.3
MAX_DISTANCE_M = 20


def _names(role: str, prefixes: str) -> str:
    usual = " ".join(LABELS.names[role][:2]).split()
    return " ".join(prefix + name for prefix in prefixes.split(",") for name in usual)


_LAYOUT = Layout(
    {
        "sound": ("sound", *LABELS.names["file"]),
        "start": (*LABELS.names["start"], "time"),
        "azimuth": (_names("azimuth", ",start"),),
        "elevation": (_names("elevation", ",start"),),
        "gain_db": ("gaindb gain",),
        "distance": ("distance dist",),
        "end_azimuth": (_names("azimuth", "end") + " azimuthend",),
        "end_elevation": (_names("elevation", "end") + " elevationend",),
    },
    required=("sound", "azimuth"),
    example="sound,start,azimuth,elevation",
)
# Columns that ask for what a scene cannot do. To pass over them would play something else, silently.
_UNSUPPORTED = ["end", "stop", "duration", "length", "level", "volume"]


@dataclass(frozen=True)
class SceneSource:
    """One sound of a scene, as a row of its sheet gives it.

    sound: a path, or mono samples with their rate.
    start_s: when it begins.
    azimuth_deg, elevation_deg: where it is, or starts from.
    gain_db: by how much it is turned up.
    distance_m: by default the scene's.
    end_azimuth_deg, end_elevation_deg: each angle runs evenly to this as written, so -90 to 270 is a circle.
    """

    sound: PathLike | tuple[np.ndarray, int]
    start_s: float
    azimuth_deg: float
    elevation_deg: float = 0.0
    gain_db: float = 0.0
    distance_m: float | None = None
    end_azimuth_deg: float | None = None
    end_elevation_deg: float | None = None
    line: int | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        require("start_s", self.start_s, 0, MAX_START_S)
        require("azimuth_deg", self.azimuth_deg, -360, 360)
        require("elevation_deg", self.elevation_deg, -90, 90)
        require("gain_db", self.gain_db, -MAX_GAIN_DB, MAX_GAIN_DB)
        require("distance_m", self.distance_m, MIN_DISTANCE_M, MAX_DISTANCE_M)
        require("end_azimuth_deg", self.end_azimuth_deg, -360, 360)
        require("end_elevation_deg", self.end_elevation_deg, -90, 90)

    @property
    def ends_deg(self) -> np.ndarray:
        """The azimuth and elevation at its start, and at its end: (2, 2)."""
        start = self.azimuth_deg, self.elevation_deg
        end = self.end_azimuth_deg, self.end_elevation_deg
        return np.array([start, [a if b is None else b for a, b in zip(start, end, strict=True)]], float)


def read_scene(path: PathLike) -> list[SceneSource]:
    """A sheet's sources, with their sounds' paths joined to its folder. Bad lines are refused together."""
    path = os.fspath(path)
    sheet = read_sheet(path, _LAYOUT, clockwise=True)
    header = sheet.header
    if len(sheet.rows) > MAX_SOURCES:
        raise BinlocError(f"{path}: has more than {MAX_SOURCES:,} rows; split the scene")
    refuse(path, [f"line {sheet.header_line}: {problem}" for problem in _heading_problems(sheet)])
    if header.unused:
        log.info("%s: not using the columns %s", path, ", ".join(map(repr, header.unused)))
    # Where other rows have a start or an elevation, an empty cell is more likely forgotten than 0.
    needed = {"azimuth"}
    needed |= {
        role for role in ("start", "elevation") if any(header.cell(row, role) for _, row in sheet.rows)
    }
    sources, problems = [], []
    for line, row in sheet.rows:
        try:
            sources.append(_source(sheet, line, row, needed, os.path.dirname(path)))
        except (ValueError, UsageError) as error:
            problems.append(f"line {line}: {error}")
    refuse(path, problems)
    if not sheet.says_degrees:
        refuse_radians(path, [Label("", *end) for each in sources for end in each.ends_deg], several=True)
    return sources


def _heading_problems(sheet: Sheet) -> list[str]:
    header = sheet.header
    problems = [
        f"the column {cell!r} is not understood; a scene has {', '.join(_LAYOUT.names)}"
        for cell in header.unused
        if difflib.get_close_matches(cell.lower(), [*_LAYOUT.names, *_UNSUPPORTED], cutoff=0.7)
    ]
    if header.says_clockwise:
        problems.append("a scene's azimuths grow to the left, even with --clockwise; negate them")
    if header.unit("distance") not in ("", "m", "metres", "meters"):
        problems.append(f"the column {header.cell(header.cells, 'distance')!r} is not in metres; convert it")
    if "gain_db" in header.claims and header.unit("gain_db") != "db":
        problems.append("the gain may be a factor; give decibels, and head the column gain_db")
    return problems


def _source(sheet: Sheet, line: int, row: list[str], needed: set[str], folder: str) -> SceneSource:
    """A ValueError says what is wrong with the row."""
    if misaligned := sheet.misaligned(row):
        raise ValueError(misaligned[0])
    given = {role: cell for role in _LAYOUT.names if (cell := sheet.header.cell(row, role)) or role in needed}
    name = given.pop("sound", "")
    # Sheets travel between systems, and Windows takes either slash. A bare "-" would be standard input.
    sound = os.path.join(folder or os.curdir, name.replace("\\", "/"))
    if not os.path.isfile(sound):
        raise ValueError(f"there is no sound {name!r}; give a file's path from the sheet's own folder")
    values = {"start_s": 0.0}
    for role, cell in given.items():
        if role == "start":
            values["start_s"] = cells.time_s(cell, role, sheet.header.unit_s(role), sheet.decimal_marks)
        elif role == "gain_db":
            values["gain_db"] = cells.quantity(cell, "gain", "dB")
        elif role == "distance":
            values["distance_m"] = cells.quantity(cell, role, "m")
        else:
            values[f"{role}_deg"] = cells.angle_deg(cell, role.removeprefix("end_"))
    return SceneSource(sound, line=line, **values)
