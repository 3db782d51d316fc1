"""Reading answers and true turns: the tables of locate, diarize and other tools, sheets, and RTTM."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from binloc.core.answers.location import Location
from binloc.core.answers.metrics import Columns
from binloc.errors import BinlocError
from binloc.io.formats import STYLE_OF_SUFFIX
from binloc.io.labels import cells
from binloc.io.labels.assign import matched
from binloc.io.labels.columns import LABELS, Layout
from binloc.io.labels.label import Label, in_convention, refuse
from binloc.io.labels.sheet import Sheet, read_sheet, read_text, refuse_radians
from binloc.io.source import STANDARD_STREAM, PathLike
from binloc.io.turns import as_field

_NAMES: dict[str, tuple[str, ...]] = LABELS.names | {
    "talker": ("talker talkerid speaker speakerid who", "source sourceid track", "label"),
    "radius": ("radius",),
    "note": ("note",),
}
_DIRECTIONS = Layout(_NAMES, ("file", "azimuth"), "file,azimuth,elevation", may_be_empty=True)
# Beside turns, a name is more likely a talker's than a recording's.
_TURNS = Layout(
    _NAMES
    | {
        "file": (*LABELS.names["file"][:2], "recording uri wav audio meeting"),
        "talker": (*_NAMES["talker"], "name"),
    },
    ("start", "end"),
    "file,start,end,speaker",
    may_be_empty=True,
)
# The other records that RTTM may hold.
_RTTM_TYPES = "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P"


class Rows(NamedTuple):
    """One recording's rows in order of start, and the cells of the table's other columns in each.

    A row with no times lasts from 0 for ever, and a row that names no talker has its direction's number.
    """

    locations: list[Location]
    columns: list[Columns]


class _Row(NamedTuple):
    file: str
    talker: object  # None where nothing was heard
    span_s: tuple[float, float]
    direction: tuple[float, float] | tuple[None, None] = (None, None)
    radius_deg: float | None = None
    notes: tuple[str, ...] = ()
    columns: Columns = {}  # noqa: RUF012


def is_rttm(path: PathLike | None) -> bool:
    return os.fspath(path or "").lower().endswith(".rttm")


def read_answers(path: PathLike) -> dict[str, Rows]:
    """The directions in a table, by the file's name as it is written there."""
    return _by_file(_sheet_rows(os.fspath(path), _DIRECTIONS))


def read_turns(path: PathLike) -> dict[str, Rows]:
    """The turns in a table or an RTTM. The name is empty if the table has no column of files."""
    return _by_file(_rttm_rows(os.fspath(path)) if is_rttm(path) else _sheet_rows(os.fspath(path), _TURNS))


def recordings_meant(names: Iterable[str], paths: Sequence[str], sheet: PathLike) -> dict[str, str]:
    """Which of `paths` each of a sheet's names means, if any, as labels are matched to inputs."""
    names = list(names)
    if "" in (*names, *paths) and max(len(names), len(paths)) > 1:
        raise BinlocError(f"{sheet}: there are several recordings, so give both tables a column of files")
    if "" in (*names, *paths):
        return dict(zip(names, paths, strict=False))
    # RTTM's names have lost their blanks, so names that are not found are tried again without.
    found: dict[str, str] = {}
    for spelt in str, as_field:
        left, by_spelling = [name for name in names if name not in found], {spelt(x): x for x in paths}
        meant = matched(map(spelt, left), list(by_spelling), os.fspath(sheet))
        found |= {name: by_spelling[meant[spelt(name)]] for name in left if spelt(name) in meant}
    return found


def _by_file(rows: Iterable[_Row]) -> dict[str, Rows]:
    files: dict[str, Rows] = {}
    numbers: dict[object, int] = {}
    for row in sorted(rows, key=lambda row: row.span_s):
        source = None if row.talker is None else numbers.setdefault(row.talker, len(numbers) + 1)
        own = files.setdefault(row.file, Rows([], []))
        azimuth, elevation = row.direction
        own.locations.append(
            Location(*row.span_s, source, azimuth, elevation, row.radius_deg, None, 0, row.notes)
        )
        own.columns.append(row.columns)
    return dict(sorted(files.items()))


def _rttm_rows(path: str) -> Iterator[_Row]:
    problems = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        fields = text.split()
        if not fields or fields[0].startswith((";", "#")) or fields[0].upper() in _RTTM_TYPES.split():
            continue
        try:
            # Blanks in a name would shift the fields, or join two talkers with one first name.
            if fields[0].upper() != "SPEAKER" or not 8 <= len(fields) <= 10 or not _is_optional(fields[8:]):
                raise ValueError(
                    "is not SPEAKER FILE 1 START DURATION <NA> <NA> TALKER <NA> <NA>, with no blanks in names"
                )
            start_s = cells.time_s(fields[3], "start", 1.0, {"."})
            end_s = start_s + cells.time_s(fields[4], "duration", 1.0, {"."})
        except ValueError as error:
            problems.append(f"line {line}: {error}")
        else:
            yield _Row(fields[1], fields[7], (start_s, end_s))
    refuse(path, problems)


def _is_optional(fields: Sequence[str]) -> bool:
    return all(field.upper().strip("<>") == "NA" or cells.is_number(field) for field in fields)


def _sheet_rows(path: str, layout: Layout) -> list[_Row]:
    if style := STYLE_OF_SUFFIX.get(os.path.splitext(path)[1].lower()):
        raise BinlocError(f"{path}: {style} cannot be scored here; give CSV, or for turns CSV or RTTM")
    sheet = read_sheet("/dev/stdin" if path == STANDARD_STREAM else path, layout, clockwise=True)
    header, rows, problems = sheet.header, [], []
    if "talker" not in header.claims and "azimuth" not in header.claims:
        raise BinlocError(f"{path}: does not say who spoke; add a column headed speaker, or azimuth")
    filled = {role for role in header.claims if any(header.cell(row, role) for _, row in sheet.rows)}
    for line, row in sheet.rows:
        try:
            rows.append(_row(sheet, row, filled, turns=layout is _TURNS))
        except ValueError as error:
            problems.append(f"line {line}: {error}")
    refuse(path, problems)
    # Only a tool that answers in degrees gives a radius.
    if layout is _DIRECTIONS and not sheet.says_degrees and "radius" not in filled:
        refuse_radians(
            path, [Label("", *x.direction) for x in rows if x.direction[0] is not None], several=True
        )
    return rows


def _row(sheet: Sheet, row: list[str], filled: set[str], *, turns: bool) -> _Row:
    """A ValueError says what is wrong with the row. `filled` are the roles that some row has."""
    header = sheet.header
    if misaligned := sheet.misaligned(row):
        raise ValueError(misaligned[0])
    given = {role: header.cell(row, role) for role in _NAMES}
    if "file" in header.claims and not given["file"]:
        raise ValueError("the file name is empty; name the recording on every row")
    start_s, end_s = 0.0, float("inf")
    if turns or given["start"] or given["end"]:
        start_s, end_s = (
            cells.time_s(given[role], role, header.unit_s(role), sheet.decimal_marks)
            for role in ("start", "end")
        )
    if end_s < start_s:
        raise ValueError(
            f"the end, {end_s:g} s, is before the start, {start_s:g} s; give the time at which it ends"
        )
    found = _Row(
        given["file"], None, (start_s, end_s), notes=tuple(given["note"].split()), columns=header.others(row)
    )
    if turns and given["talker"]:
        # People type one name in several ways.
        return found._replace(talker=unicodedata.normalize("NFKC", given["talker"]).casefold().rstrip("."))
    # A window in which `locate` heard nothing has neither a talker nor a direction.
    unheard = "azimuth" in header.claims and given["azimuth"].lower() in ("", "nan", "na")
    if unheard:
        return found
    if turns and ("talker" in filled or "azimuth" not in header.claims):
        raise ValueError("the talker is empty; name one on every row")
    azimuth = in_convention(cells.angle_deg(given["azimuth"], "azimuth"), clockwise=header.says_clockwise)
    direction = azimuth, cells.angle_deg(given["elevation"], "elevation") if "elevation" in filled else 0.0
    radius = cells.quantity(given["radius"], "radius", "degrees") if given["radius"] else None
    return found._replace(talker=given["talker"] or direction, direction=direction, radius_deg=radius)
