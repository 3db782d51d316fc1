"""Tables of locations, and the files that tables go to."""

import csv
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

from binloc.core.answers.location import Location
from binloc.core.answers.turns import Turns
from binloc.errors import UsageError
from binloc.io.formats import STYLE_OF_SUFFIX
from binloc.io.outputs import whole_or_partial, writable
from binloc.io.ownership import is_stream, refuse_overwrite
from binloc.io.source import STANDARD_STREAM, PathLike
from binloc.io.turns import TURN_STYLES, recording_ids

COLUMNS = ("file", "start", "end", "source", "azimuth", "elevation", "radius", "lateral", "level", "note")
# A spreadsheet would run a name that starts with one of the first four; a reader would trim the others.
_UNSAFE_STARTS = ("=", "+", "-", "@", "#", " ", "\t", "\r")

type Cell = str | int | float | None
type Writer = Callable[[str, Sequence[Location]], None]


def as_text(path: str) -> str:
    """A path that a spreadsheet keeps as text. A lone dash, for standard input, is safe."""
    return f"./{path}" if path.startswith(_UNSAFE_STARTS) and path != STANDARD_STREAM else path


def inert(cell: str) -> str:
    """A user's cell that a spreadsheet will not run. A number stays one."""
    return (
        f"'{cell}" if cell.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"[-+][\d.,]*", cell) else cell
    )


def degrees(angle: float | None) -> float | None:
    """An angle as it is printed: to hundredths, never -0 or -180."""
    if angle is None:
        return None
    return 180.0 if (rounded := round(angle, 2) + 0.0) == -180 else rounded


def values(path: str, row: Location) -> list[Cell]:
    """A location's values under COLUMNS."""
    angles = map(degrees, (row.azimuth_deg, row.elevation_deg, row.radius_deg, row.lateral_deg))
    times = round(row.start_s, 3), round(row.end_s, 3)
    return [as_text(path), *times, row.source, *angles, round(row.level_db, 1) + 0.0, " ".join(row.notes)]


def csv_text(rows: Iterable[Sequence[Cell]]) -> str:
    """Rows that each end in a line feed."""
    # The writer quotes a carriage return only if its own rows end in one.
    lines = io.StringIO()
    writer = csv.writer(lines, lineterminator="\r\n")
    for row in rows:
        writer.writerow(row)
        lines.seek(lines.tell() - 2)
        lines.write("\n")
    return lines.getvalue()[: lines.tell()]


class CsvTable:
    """Rows under a header, which is written with the first of them."""

    _DECIMALS = {"start": 3, "end": 3, "level": 1}  # noqa: RUF012

    def __init__(self, stream: TextIO, columns: Sequence[str] = COLUMNS) -> None:
        self._stream, self._header = stream, csv_text([columns])
        self._formats = [f".{self._DECIMALS.get(column, 2)}f" for column in columns]

    def write(self, rows: Iterable[Sequence[Cell]]) -> None:
        self._stream.write(self._header + csv_text(map(self._formatted, rows)))
        self._stream.flush()
        self._header = ""

    def _formatted(self, row: Sequence[Cell]) -> list[Cell]:
        cells = zip(row, self._formats, strict=True)
        return [format(cell, style) if type(cell) is float else cell for cell, style in cells]


def location_writer(stream: TextIO, style: str) -> Writer:
    """A function that writes and flushes one input's next locations, as "csv" or "jsonl"."""
    if style == "csv":
        table = CsvTable(stream)
        return lambda path, rows: table.write(values(path, row) for row in rows)

    def write(path: str, rows: Sequence[Location]) -> None:
        for row in rows:
            modes = [
                {
                    "azimuth": degrees(az),
                    "elevation": degrees(el),
                    "weight": round(weight, 3),
                    "spread": round(spread, 2),
                }
                for az, el, weight, spread in row.modes
            ]
            fields = dict(zip(COLUMNS, values(path, row), strict=True), modes=modes)
            stream.write(json.dumps(fields) + "\n")
        stream.flush()

    return write


class LocationTable:
    """Where a command writes the locations of `paths`, and in which style: the one given, or the suffix's.

    An output that cannot take them, or would replace one of `paths` or of the other files `read`, is refused.
    """

    def __init__(
        self, output: str | None, style: str | None, paths: Sequence[str], read: Iterable[str | None] = ()
    ) -> None:
        self._output = output or STANDARD_STREAM
        self.style = style or STYLE_OF_SUFFIX.get(Path(self._output).suffix.lower(), "csv")
        self.holds_turns = self.style in TURN_STYLES
        self._kind = self.style if self.holds_turns else "table"
        refuse_overwrite([self._output], self._kind, [*paths, *read])
        if self.holds_turns and self.style != "rttm" and len(paths) > 1:
            raise UsageError(
                f"the {self.style} format describes one recording, and there are {len(paths)}. "
                "Give one at a time, or write rttm or csv."
            )
        self._ids = recording_ids(paths) if self.holds_turns else {}

    @contextmanager
    def writing(self, complete: Callable[[], bool], *, live: bool = False) -> Iterator[Writer]:
        """A function that takes an input's next locations. Turns are written when their recording ends.

        A TextGrid lasts until its last row ends, which may be a row with no source.
        """
        with table_output(self._output, complete, live=live, kind=self._kind) as stream:
            if not self.holds_turns:
                yield location_writer(stream, self.style)
                return
            waiting: dict[str, Turns] = {}

            def flush() -> None:
                if waiting:
                    path, turns = waiting.popitem()
                    stream.writelines(line + "\n" for line in TURN_STYLES[self.style](self._ids[path], turns))
                    stream.flush()

            def gather(path: str, rows: Sequence[Location]) -> None:
                if path not in waiting:
                    flush()
                waiting.setdefault(path, Turns()).add(rows)

            yield gather
            flush()


@contextmanager
def table_output(
    path: PathLike | None,
    complete: Callable[[], bool] = lambda: True,
    *,
    live: bool = False,
    kind: str = "table",
) -> Iterator[TextIO]:
    """Standard output, a pipe, or a file as `whole_or_partial` keeps it."""
    name = os.fspath(path or STANDARD_STREAM)
    if name == STANDARD_STREAM:
        yield sys.stdout
    elif is_stream(name):
        with writable(name), _opened(name, "a") as stream:
            yield stream
    else:
        # Files of turns do not say what they were made from, so it may have been a pipe.
        inputs_of = _inputs_of if kind == "table" else lambda _: {STANDARD_STREAM}
        with whole_or_partial(name, kind, complete, inputs_of, live=live) as draft:
            try:
                with _opened(draft, "w") as stream:
                    yield stream
            finally:
                if live:  # A full disk cuts a row short, where 135 degrees could read as 13.
                    os.truncate(draft, draft.read_bytes().rfind(b"\n") + 1)


def _inputs_of(table: Path) -> set[str]:
    with _opened(table, "r") as lines:
        first = lines.read(1)
        lines.seek(0)
        try:
            rows = map(json.loads, lines) if first == "{" else csv.DictReader(lines)
            return {row["file"] for row in rows if "file" in row}
        except ValueError, csv.Error:  # cut short, as only a live run's is
            return {STANDARD_STREAM}


def _opened(path: PathLike, mode: Literal["r", "w", "a"]) -> TextIO:
    return open(path, mode, encoding="utf-8", errors="surrogateescape", newline="")
