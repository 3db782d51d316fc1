"""One recording's turns as RTTM, Audacity labels or a Praat TextGrid.

`ownership` knows these files by their exact layout, which the programs that edit them do not keep.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

from binloc.core.answers.location import Location
from binloc.core.answers.turns import TICK_S, Turns
from binloc.errors import UsageError
from binloc.io.source import STANDARD_STREAM


def as_field(name: str) -> str:
    """A name as one field of RTTM, which has no quoting."""
    return re.sub(r'[\s"\ud800-\udfff]', "_", name)


def recording_id(path: str) -> str:
    """What RTTM calls a recording."""
    return "stdin" if path == STANDARD_STREAM else as_field(PurePath(path).stem)


def recording_ids(paths: Sequence[str]) -> dict[str, str]:
    """The same for each of several, with the folders that tell them apart if the names alone do not."""
    ids = [recording_id(path) for path in paths]
    if len(set(ids)) < len(ids):
        folders = [os.path.dirname(os.path.abspath(path)) for path in paths]
        common = os.path.commonpath(folders)
        ids = [
            as_field(PurePath(folder, name).relative_to(common).as_posix())
            for folder, name in zip(folders, ids, strict=True)
        ]
    owners: dict[str, str] = {}
    for path, name in zip(paths, ids, strict=True):
        if name in owners:
            raise UsageError(f"RTTM would call both {owners[name]} and {path} {name}. Rename or drop one.")
        owners[name] = path
    return {path: name for name, path in owners.items()}


def _rttm(name: str, turns: Turns) -> Iterator[str]:
    for turn in turns.in_order():
        times = f"{turn.start_s:.3f} {round(turn.end_s, 3) - round(turn.start_s, 3):.3f}"
        yield f"SPEAKER {name} 1 {times} <NA> <NA> source{turn.source} <NA> <NA>"


def _audacity(_name: str, turns: Turns) -> Iterator[str]:
    for turn in turns.in_order():
        yield f"{turn.start_s:.3f}\t{turn.end_s:.3f}\tsource{turn.source}: {_direction(turn)}"


def _textgrid(_name: str, turns: Turns) -> Iterator[str]:
    """A tier for each source. Praat wants at least one, with intervals that fill the whole time."""
    end_s = max(turns.end_s, TICK_S)
    tiers = {f"source{source}": each for source, each in sorted(turns.by_source.items())} or {"nobody": []}
    yield from ('File type = "ooTextFile"', 'Object class = "TextGrid"', "")
    yield from ("xmin = 0.000", f"xmax = {end_s:.3f}", "tiers? <exists>", f"size = {len(tiers)}", "item []:")
    for number, (name, spoken) in enumerate(tiers.items(), 1):
        times = [f"{time_s:.3f}" for turn in spoken for time_s in (turn.start_s, turn.end_s)]
        texts = [text for turn in spoken for text in ("", _direction(turn))]
        spans = zip(["0.000", *times], [*times, f"{end_s:.3f}"], [*texts, ""], strict=True)
        intervals = [(start, end, text) for start, end, text in spans if start != end]
        yield f"    item [{number}]:"
        for line in 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0.000", f"xmax = {end_s:.3f}":
            yield f"        {line}"
        yield f"        intervals: size = {len(intervals)}"
        for index, (start, end, text) in enumerate(intervals, 1):
            yield f"        intervals [{index}]:"
            for line in f"xmin = {start}", f"xmax = {end}", f'text = "{text}"':
                yield f"            {line}"


def _direction(turn: Location) -> str:
    return f"azimuth {turn.azimuth_deg:z.0f}, elevation {turn.elevation_deg:z.0f}"


# The lines of each style, from a recording's id and its turns.
TURN_STYLES: dict[str, Callable[[str, Turns], Iterator[str]]] = {
    "rttm": _rttm,
    "audacity": _audacity,
    "textgrid": _textgrid,
}
