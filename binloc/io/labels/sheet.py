"""Label sheets: read as spreadsheets save them and people type them, and written to read back the same."""

import csv
import io
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from binloc.errors import BinlocError
from binloc.io.labels import cells
from binloc.io.labels.columns import LABELS, Header, Layout, read_header
from binloc.io.labels.label import Label, in_convention, look_like_radians, refuse
from binloc.io.outputs import replacing
from binloc.io.tables import as_text, csv_text

log = logging.getLogger(__name__)

MAX_SHEET_BYTES = 256 << 20
MAX_ROWS = 1_000_000
MAX_TITLE_ROWS = 200
# Spaces come last: they split any title into words, some of which may pass for headings.
_DELIMITERS = ",;\t| "
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_HOW_TO_SAVE = 'in the spreadsheet or editor, use Save As and choose "CSV UTF-8"'
# A test set may well be one or two sources near the front; more than that, all so near, suggests radians.
_FEW_DIRECTIONS = 2

type Row = tuple[int, list[str]]


def read_labels(
    path: str | os.PathLike[str], *, clockwise: bool = False, several: bool = False
) -> list[Label]:
    """A sheet's rows, each with the file name as it is written there."""
    labels, problems = parse_sheet(os.fspath(path), clockwise=clockwise, several=several)
    refuse(os.fspath(path), [f"line {line}: {problem}" for line, problem in problems])
    return labels


class Sheet(NamedTuple):
    """A sheet's headings and the rows that hold data, with their cells still as text."""

    header: Header
    header_line: int
    rows: list[Row]
    delimiter: str
    decimal_marks: set[str]

    @property
    def says_degrees(self) -> bool:
        azimuths = (self.header.cell(row, "azimuth") for _, row in self.rows)
        return self.header.says_degrees or any(map(cells.says_degrees, azimuths))

    def misaligned(self, row: list[str]) -> list[str]:
        return misaligned(row, self.header, self.delimiter)


def open_sheet(path: str, layout: Layout, *, clockwise: bool) -> tuple[Header, int, str, Iterator[Row]]:
    """The header, its line, the delimiter and the rows that hold data."""
    delimiter, (header_line, headings), rest = _split(path, read_text(path), layout)
    header = read_header(headings, layout)
    refuse(path, [f"line {header_line}: {problem}" for problem in header.problems(clockwise=clockwise)])
    rows = (row for row in rest if _holds_data(row[1], header))
    if not (first := list(islice(rows, 1))) and not layout.may_be_empty:
        raise BinlocError(f"{path}: has no rows under the header on line {header_line}; add some")
    return header, header_line, delimiter, chain(first, rows)


def read_sheet(path: str, layout: Layout, *, clockwise: bool) -> Sheet:
    """Any kind of sheet, refused if its headings cannot be used or it lacks rows."""
    header, header_line, delimiter, rest = open_sheet(path, layout, clockwise=clockwise)
    rows = list(islice(rest, MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise BinlocError(f"{path}: has more than {MAX_ROWS:,} rows; split it")
    return Sheet(header, header_line, rows, delimiter, _decimal_marks(rows, header, delimiter))


def parse_sheet(path: str, *, clockwise: bool, several: bool) -> tuple[list[Label], list[tuple[int, str]]]:
    """The good rows, and the line and fault of each bad one."""
    sheet = read_sheet(path, LABELS, clockwise=clockwise)
    header, rows = sheet.header, sheet.rows
    level = not any(header.cell(row, "elevation") for _, row in rows)
    # Where several sources are allowed, trials are scored, and they keep the other columns.
    if header.unused and not several:
        log.info("%s: not using the columns %s", path, ", ".join(map(repr, header.unused)))
    if level and (header.unused or "elevation" in header.claims):
        log.info("%s: gives no elevations, so every one is 0", path)
    labels, problems = [], []
    for line, row in rows:
        label, faults = _label(line, row, header, level=level, marks=sheet.decimal_marks)
        problems += [(line, fault) for fault in faults or sheet.misaligned(row)]
        if label:
            labels.append(label)

    if not problems and not sheet.says_degrees:
        refuse_radians(path, labels, several=several)
    return [
        replace(x, azimuth_deg=in_convention(x.azimuth_deg, clockwise=clockwise)) for x in labels
    ], problems


def refuse_radians(source: str, labels: list[Label], *, several: bool) -> None:
    """Refuse angles, as they were written, that are too small to be degrees."""
    directions = list({label.direction for label in labels})
    if look_like_radians(directions) and not (several and len(directions) <= _FEW_DIRECTIONS):
        azimuths = [label.azimuth_deg for label in labels]
        raise BinlocError(
            f"{source}: the azimuths run only from {min(azimuths):g} to {max(azimuths):g}, which looks like "
            "radians; multiply the angles by 57.2958. If they are degrees, say so with a sheet whose "
            "column is headed 'azimuth (deg)'"
        )


def read_text(path: str) -> str:
    if path.lower().endswith(_WORKBOOKS):
        raise BinlocError(f"{path}: is a workbook, and sheets are read from CSV; {_HOW_TO_SAVE}")
    try:
        with open(path, "rb") as file:
            # In pieces, since one read up to the limit would reserve that much memory for any sheet.
            content = bytearray()
            while len(content) <= MAX_SHEET_BYTES and (piece := file.read(1 << 16)):
                content += piece
    except OSError as error:
        raise BinlocError(f"{path}: cannot read the sheet: {error.strerror}; give a CSV file") from error
    if len(content) > MAX_SHEET_BYTES:
        raise BinlocError(
            f"{path}: is over {MAX_SHEET_BYTES >> 20} MiB, too large for a sheet; give a CSV file"
        )
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BinlocError(f"{path}: line {line}: is not UTF-8 text; {_HOW_TO_SAVE}") from error


def _split(path: str, text: str, layout: Layout) -> tuple[str, Row, Iterator[Row]]:
    """The delimiter under which some early row is a header, that row, and the rows after it."""
    for delimiter in _DELIMITERS:
        rows = _rows(path, text, delimiter)
        # Under the wrong delimiter, sound quotes look broken.
        with suppress(BinlocError):
            for row in islice(rows, MAX_TITLE_ROWS):
                if read_header(row[1], layout).complete:
                    return delimiter, row, rows
    first = text.lstrip()[:80].splitlines()
    found = f"it starts with {first[0]!r}" if first else "it is empty"
    remedy = _HOW_TO_SAVE if "\0" in text else f"put a line such as {layout.example} above the rows"
    columns = " and ".join(layout.required)
    raise BinlocError(f"{path}: has no header with the columns {columns} ({found}); {remedy}")


def _rows(path: str, text: str, delimiter: str) -> Iterator[Row]:
    """Each row's first line and its cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            # An unclosed quote takes the rest of the sheet into one cell, and those labels would vanish.
            if reader.line_num > line and any(_swallowed_rows(cell, delimiter) for cell in row):
                raise BinlocError(f'{path}: line {line}: a quote (") runs on over the next rows; close it')
            yield line, [cells.unwrapped(cell) for cell in row]
            line = reader.line_num + 1
    except csv.Error as error:
        raise BinlocError(f'{path}: line {line}: {error}; look for a quote (") that is not closed') from error


def _swallowed_rows(cell: str, delimiter: str) -> bool:
    later_lines = cell.split("\n")[1:] if delimiter != " " else []
    return any(delimiter in line and any(map(cells.is_number, line.split(delimiter))) for line in later_lines)


def _holds_data(row: list[str], header: Header) -> bool:
    """False for empty rows, comments, Markdown fences, and the header again where sheets were joined."""
    if not any(row) or row == header.cells or row[0] == "```":
        return False
    if not row[0].startswith("#"):
        return True
    return row[0][1:2].strip() != "" and header.cell(row, header.layout.angle) != ""


def _decimal_marks(rows: list[Row], header: Header, delimiter: str) -> set[str]:
    """The sheet's decimal marks, which settle whether a time of 1,250 or 1.250 is about one or a thousand."""
    roles = ("azimuth", "elevation", "start", "end") if "start" in header.claims else ()
    marks = cells.decimal_marks(header.cell(row, role) for _, row in rows for role in roles)
    # Semicolons come from places where the point groups thousands.
    return marks or (set() if delimiter == ";" else {"."})


def misaligned(row: list[str], header: Header, delimiter: str) -> list[str]:
    """A decimal comma among commas, or a space among spaces, shifts the later cells to the right."""
    named = max(column for column, heading in enumerate(header.cells) if heading) + 1
    if any(row[len(header.cells) :]) or (
        delimiter == "," and any(map(cells.is_number, row[named : named + 1]))
    ):
        return [
            f"has more cells than the {named} headings; write decimals with a point, "
            f"and put quotes round text that holds {delimiter!r}"
        ]
    return []


def _label(
    line: int, row: list[str], header: Header, *, level: bool, marks: set[str]
) -> tuple[Label | None, list[str]]:
    name = header.cell(row, "file")
    faults = [] if name else ["the file name is empty; name the recording on every row"]
    timed = header.cell(row, "start") or header.cell(row, "end")
    values: dict[str, float] = {}
    for role in ["azimuth", *([] if level else ["elevation"]), *(["start", "end"] if timed else [])]:
        cell = header.cell(row, role)
        try:
            if role in cells.LIMITS_DEG:
                values[role] = cells.angle_deg(cell, role)
            else:
                values[role] = cells.time_s(cell, role, header.unit_s(role), marks)
        except ValueError as error:
            faults.append(str(error))
    start, end = values.get("start"), values.get("end")
    if start is not None and end is not None and end <= start:
        faults.append(
            f"the end, {end:g} s, is not after the start, {start:g} s; give the time at which it ends"
        )
    if faults:
        return None, faults
    return Label(
        name, values["azimuth"], values.get("elevation", 0.0), start, end, line, header.others(row)
    ), []


def write_labels(path: str | os.PathLike[str], labels: Sequence[Label]) -> None:
    """Write the sheet atomically. Paths go in as they are, so give them relative to its folder."""
    timed = any(label.start_s is not None for label in labels)
    azimuth = "azimuth (deg)" if look_like_radians([x.direction for x in labels]) else "azimuth"
    rows = [["file", azimuth, "elevation", *(["start", "end"] if timed else [])]]
    for label in labels:
        numbers = [label.azimuth_deg, label.elevation_deg, *([label.start_s, label.end_s] if timed else [])]
        rows.append([as_text(label.path), *("" if x is None else f"{x + 0.0:.12g}" for x in numbers)])
    content = csv_text(rows).encode(errors="surrogateescape")
    # A sheet of someone's recordings cannot be told from one that they typed, but the same one loses nothing.
    if os.path.isfile(path) and Path(path).read_bytes() == content:
        os.utime(path)
        return
    with replacing(path, "labels") as temporary:
        temporary.write_bytes(content)
