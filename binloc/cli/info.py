"""binloc info"""

import json
from collections.abc import Iterator
from typing import Any

import click

from binloc.cli import options
from binloc.steps.info import Description, info

_KEY_COLUMNS = 20


@click.command("info")
@click.argument("file", type=options.PATH)
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text", show_default=True)
@options.channels
def command(file: str, style: str, channels: tuple[int, int] | None) -> None:
    """Describe an audio, feature, model, posterior or SOFA file.

    For a model: its settings, coverage and cross-validated error. For audio: each channel's level and
    clipping, the delay between the ears, and faults in the wiring. FILE may be - for stdin, or human or
    kemar for a built-in model.

    \b
    Examples:
      binloc info take.wav
      binloc info kemar --format json
    """
    description = info(file, channels=channels)
    print(json.dumps(description) if style == "json" else "\n".join(_lines(description)))


def _lines(description: Description, indent: str = "") -> Iterator[str]:
    for key, value in description.items():
        if isinstance(value, dict):
            yield key
            yield from _lines(value, "  ")
        elif key == "faults":
            yield from (f"{'fault':<{_KEY_COLUMNS}}{fault}" for fault in value)
        elif isinstance(value, list) and isinstance(value[0], dict):
            for row in [value[0].keys(), *(each.values() for each in value)]:
                cells = zip(row, value[0], strict=True)
                yield "  ".join(_shown(cell).rjust(len(column)) for cell, column in cells)
        else:
            between = "," if key in ("channels", "ears") else " to "
            yield f"{indent + key:<{_KEY_COLUMNS}}{_shown(value, between)}"


def _shown(value: Any, between: str = "") -> str:
    if isinstance(value, list):
        return between.join(map(_shown, value))
    if isinstance(value, float):
        return f"{value:f}".rstrip("0").rstrip(".")
    # A SOFA file's own text may run over several lines.
    return "-" if value is None else " ".join(str(value).splitlines())
