"""Results as Markdown."""

import os
import platform
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

_LIBRARIES = ("binloc", "numpy", "scipy", "soundfile", "soxr", "h5py", "click", "pyroomacoustics")

type Row = Sequence[str | int | float]


class Table(NamedTuple):
    """`rows` may measure as it is read, and each row is shown when it is ready."""

    caption: str
    columns: Sequence[str]
    rows: Iterable[Row]


def show(name: str, table: Table) -> None:
    print(f"\n### {name}\n\n{table.caption}\n")
    _show_row(table.columns)
    _show_row(["---"] * len(table.columns))
    for row in table.rows:
        _show_row(row)


def conditions() -> str:
    """A line on the hardware and the libraries."""
    processor = platform.machine()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = named[1]
    software = [platform.system(), f"Python {platform.python_version()}"]
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            software.append(f"{name} {version(name)}")
    return f"{processor}, {os.cpu_count()} cores, one BLAS thread in each process; {', '.join(software)}."


def _show_row(row: Row) -> None:
    print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value: str | int | float) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
