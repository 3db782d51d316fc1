"""Angles and times as people type them. A ValueError's text says what is wrong with the cell."""

import math
import re
from collections.abc import Iterable

MAX_TIME_S = 7 * 24 * 3600

# Word processors and spreadsheets put these where a minus sign was typed.
DASHES = "\u2212\u2010\u2011\u2012\u2013\u2014\ufe63\uff0d"
SECONDS_IN = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
}
DEGREES = {"deg", "degs", "degree", "degrees", "\u00b0", "\u00ba", "\u02da"}
RADIANS = {"rad", "rads", "radian", "radians"}
LIMITS_DEG = {"azimuth": 360, "elevation": 90}

_PLAIN = str.maketrans(dict.fromkeys(DASHES, "-") | dict.fromkeys("\u200b\u200e\u200f\u2060\ufeff"))
_QUANTITY = re.compile(r"([+-]?)\s*((?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?)\s*(\D*)")
_CLOCK = re.compile(r"(?:(\d{1,3}):(?=[0-5]?\d:))?(\d{1,5}):([0-5]\d(?:[.,]\d+)?)")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_FRACTION = re.compile(r"\d*([.,])\d+")


def unwrapped(cell: str) -> str:
    """A cell without padding, or the ="..." with which exports keep it as text."""
    cell = cell.strip().strip("\u200b\ufeff")
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def is_number(cell: str) -> bool:
    found = _QUANTITY.fullmatch(_plain(cell))
    return found is not None and not found[3]


def says_degrees(cell: str) -> bool:
    return _plain(cell).endswith(tuple(DEGREES))


def angle_deg(cell: str, name: str) -> float:
    """The angle that `name` says. No angle reaches 1000, so a comma is a decimal mark."""
    found = _QUANTITY.fullmatch(_plain(cell))
    if found and found[3] in RADIANS:
        raise ValueError(f"the {name} {cell!r} is in radians; give degrees")
    if not found or (found[3] and found[3] not in DEGREES):
        positive = "left" if name in ("azimuth", "yaw") else "up"
        fault = f"{cell!r} is not a number" if cell else "is empty"
        raise ValueError(
            f"the {name} {fault}; give degrees such as 30 or -12.5, where {positive} is positive"
        )
    value, limit = _number(found[1] + found[2]), LIMITS_DEG.get(name, math.inf)
    if abs(value) > limit:
        raise ValueError(f"the {name} {cell!r} is outside -{limit} to {limit} degrees")
    return value + 0.0


def quantity(cell: str, name: str, unit: str) -> float:
    """A number that may be followed by its unit. None reaches 1000, so a comma is a decimal mark."""
    found = _QUANTITY.fullmatch(_plain(cell))
    if not found or found[3] not in ("", unit.lower()):
        raise ValueError(f"the {name} {cell!r} is not a number of {unit}")
    return _number(found[1] + found[2])


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that these cells use in a way that can only be decimal."""
    numbers = (found for cell in cells if (found := _FRACTION.search(cell)))
    return {found[1] for found in numbers if not _MAYBE_THOUSANDS.fullmatch(found[0])}


def time_s(cell: str, name: str, unit_s: float, marks: set[str]) -> float:
    """Seconds from a number of `unit_s`, m:ss or h:mm:ss. `marks` are the sheet's known decimal marks."""
    text = _plain(cell)
    if clock := _CLOCK.fullmatch(text):
        value = 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + _number(clock[3])
    elif (found := _QUANTITY.fullmatch(text)) and (not found[3] or found[3] in SECONDS_IN):
        grouped = _MAYBE_THOUSANDS.fullmatch(found[2])
        if grouped and {grouped[1]} != marks:
            whole, rest = found[2].split(grouped[1])
            raise ValueError(
                f"the {name} {cell!r} is ambiguous; write {whole}{rest} for thousands, "
                f"or {found[2]}0 for a fraction"
            )
        value = _number(found[1] + found[2]) * SECONDS_IN.get(found[3], unit_s)
    else:
        raise ValueError(f"the {name} {cell!r} is not a time in the recording; give seconds (75.5) or 1:15.5")
    if not 0 <= value <= MAX_TIME_S:
        raise ValueError(f"the {name} {cell!r} is outside 0 to {MAX_TIME_S} s; count from the file's start")
    return round(value, 9)


def _plain(cell: str) -> str:
    # A leading apostrophe stops a spreadsheet from taking "+30" for a formula, and some exports keep it.
    return cell.translate(_PLAIN).strip().removeprefix("'").lower()


def _number(text: str) -> float:
    return float(text.replace(",", "."))
