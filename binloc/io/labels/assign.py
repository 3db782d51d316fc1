"""Giving inputs their labels, from the sheet rows that name them or from their own names."""

import logging
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace

from binloc.errors import BinlocError, UsageError
from binloc.io.formats import AUDIO_SUFFIXES
from binloc.io.labels import cells
from binloc.io.labels.columns import resembles
from binloc.io.labels.label import Label, conflicts, in_convention, refuse
from binloc.io.labels.sheet import parse_sheet, refuse_radians
from binloc.io.raw import RAW_SUFFIXES

log = logging.getLogger(__name__)

_NAMES_SHOWN = 3

# A sheet names the audio, which may since have been converted or turned into features. Any other ending
# is part of the name, as in az12.5.
_SUFFIXES = AUDIO_SUFFIXES | RAW_SUFFIXES | {".h5"}

type Parts = tuple[str, ...]

_FIELDS = {"azimuth": "azimuth", "az": "azimuth", "elevation": "elevation", "el": "elevation"}
_EXAMPLE = "as in 'az{azimuth}_el{elevation}', with * for any other text"
_SIGNS = "-+" + cells.DASHES


def label_inputs(
    paths: Sequence[str],
    *,
    sheet: str | os.PathLike[str] | None = None,
    pattern: str | None = None,
    clockwise: bool = False,
    several: bool = False,
) -> list[Label]:
    """Labels for `paths`, in their order and then by start, in binloc's convention.

    Each label's path is one of `paths`; inputs without a label are counted in a warning. `clockwise` says
    that the written azimuths grow to the right. With `several`, rows that overlap are simultaneous sources.
    """
    if (sheet is None) == (pattern is None):
        raise UsageError(
            "give the directions with one of --labels CSV and --pattern 'az{azimuth}_el{elevation}'"
        )
    if not paths:
        raise BinlocError(
            "there are no recordings to label; give audio or feature files, or a folder of them"
        )
    if sheet is not None:
        labels = _from_sheet(paths, os.fspath(sheet), clockwise=clockwise, several=several)
    else:
        labels = _labels_from_names(paths, str(pattern))
        refuse_radians(f"--pattern {pattern!r}", labels, several=several)
        labels = [replace(x, azimuth_deg=in_convention(x.azimuth_deg, clockwise=clockwise)) for x in labels]
    warn_of_unlabelled(paths, {label.path for label in labels})
    return labels


def warn_of_unlabelled(paths: Sequence[str], labelled: Container[str]) -> None:
    if left_out := [path for path in paths if path not in labelled]:
        log.warning(
            "left out, with no label: %d of %d inputs (%s)", len(left_out), len(paths), _few(left_out)
        )


def matched(names: Iterable[str], paths: Sequence[str], sheet: str) -> dict[str, str]:
    """Which of `paths` each of a sheet's names means, if any. A name that could mean several is refused."""
    inputs, faults = _resolve(list(names), paths, sheet)
    refuse(sheet, [fault for name, fault in faults.items() if fault != missing(name)])
    return {name: paths[index] for name, index in inputs.items()}


def _from_sheet(paths: Sequence[str], sheet: str, *, clockwise: bool, several: bool) -> list[Label]:
    rows, problems = parse_sheet(sheet, clockwise=clockwise, several=several)
    inputs, faults = _resolve(list(dict.fromkeys(row.path for row in rows)), paths, sheet)
    distinct: dict[int, dict[object, Label]] = {}
    for row in rows:
        if row.path in faults:
            problems.append((row.line or 0, faults[row.path]))
        else:
            distinct.setdefault(inputs[row.path], {}).setdefault((row.direction, row.span_s), row)
    labels = []
    for index in sorted(distinct):
        own = sorted(distinct[index].values(), key=lambda row: row.span_s[0])
        if not several:
            problems += [(second.line or 0, _conflict(first, second)) for first, second in conflicts(own)]
        labels += [replace(row, path=paths[index]) for row in own]
    refuse(sheet, [f"line {line}: {problem}" for line, problem in sorted(problems, key=lambda p: p[0])])
    return labels


def _resolve(names: list[str], paths: Sequence[str], sheet: str) -> tuple[dict[str, int], dict[str, str]]:
    """The input that each name means, and for the other names, why there is none."""
    matcher = _Matcher(paths, sheet)
    claims: dict[int, dict[str, _Match]] = {}
    faults = {}
    for name in names:
        match = matcher.find(name)
        if match is None:
            faults[name] = missing(name)
        elif len(match.inputs) > 1:
            candidates = _few([paths[index] for index in match.inputs[: _NAMES_SHOWN + 1]])
            faults[name] = (
                f"{name!r} could be any of {candidates}; write enough of its path to tell them apart"
            )
        else:
            claims.setdefault(match.inputs[0], {})[name] = match

    inputs, moved = {}, []
    for index, matches in claims.items():
        # A name from other folders stands for this input only if no other file has as good a claim:
        # day2/a.wav must not label day1/a.wav just because day2 was left off the command line.
        best = max((match.whole, match.depth) for match in matches.values())
        rivals = {_parts_of(_without_suffix(n)) for n, m in matches.items() if (m.whole, m.depth) == best}
        for name, match in matches.items():
            if not match.whole and (match.whole, match.depth) < best:
                faults[name] = missing(name)
            elif not match.whole and len(rivals) > 1:
                faults[name] = (
                    f"{name!r} and a name from another folder both end like {paths[index]}; "
                    "give the inputs in folders named as in the sheet"
                )
            else:
                inputs[name] = index
                if not match.whole:
                    moved.append(f"{name} is {paths[index]}")
    if moved and not faults:
        log.info("%s: %d names match inputs in other folders: %s", sheet, len(moved), moved[0])
    return inputs, faults


def missing(name: str) -> str:
    return f"no recording {name!r} among the inputs; add it to them, or correct or remove the row"


def _conflict(first: Label, second: Label) -> str:
    return (
        f"{second.path!r} has two directions for the same sound: ({second.azimuth_deg:g}, "
        f"{second.elevation_deg:g}) here and ({first.azimuth_deg:g}, {first.elevation_deg:g}) on line "
        f"{first.line}; remove one, or give each a start and end that do not overlap"
    )


def _few(names: Sequence[str]) -> str:
    return ", ".join([*names[:_NAMES_SHOWN], *(["..."] if len(names) > _NAMES_SHOWN else [])])


@dataclass(frozen=True)
class _Match:
    """The inputs that share a name's last `depth` parts. `whole` says that no part of it was left over."""

    inputs: Sequence[int]
    depth: int
    whole: bool


def _without_suffix(name: str) -> str:
    stem, dot, ending = name.rpartition(".")
    return stem if stem and (dot + ending).lower() in _SUFFIXES else name


def _parts_of(path: str) -> Parts:
    """A path from any system, in one Unicode form. An absolute path starts with an empty part."""
    return tuple(posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/")).split("/"))


def _exact(parts: Parts) -> Parts:
    return parts


def _bare(parts: Parts) -> Parts:
    return (*parts[:-1], _without_suffix(parts[-1]))


def _loose(parts: Parts) -> Parts:
    """Windows ignores case, and a spreadsheet turns 0007 into 7."""
    return tuple(part.lstrip("0") or "0" if part.isdigit() else part.casefold() for part in _bare(parts))


def name_parts(path: str) -> Parts:
    """A recording's path as it is compared with names that people gave to other files."""
    return _loose(_parts_of(path))


class _Matcher:
    """Looks names up among the inputs, each in a time that does not depend on their number."""

    def __init__(self, paths: Sequence[str], sheet: str) -> None:
        here = os.getcwd()
        self._folders = dict.fromkeys([os.path.dirname(os.path.abspath(sheet)), here])
        # An input that is listed twice is one recording.
        self._inputs: dict[Parts, int] = {}
        for index, path in enumerate(paths):
            self._inputs.setdefault(_parts_of(os.path.join(here, path)), index)
        self._deepest = max(map(len, self._inputs), default=0)
        self._indexes: dict[tuple[Callable[[Parts], Parts], int], dict[Parts, list[int]]] = {}

    def find(self, name: str) -> _Match | None:
        """The input at that path from the sheet's folder or from here, else those with the longest tail."""
        parts = _parts_of(name)
        for folder in self._folders:
            anchored = _parts_of(os.path.join(folder, "/".join(parts)))
            if inputs := self._ending_in(anchored, (_exact, _bare)):
                return _Match(inputs, len(anchored), whole=True)
        for depth in range(min(len(parts), self._deepest), 0, -1):
            if inputs := self._ending_in(parts[-depth:], (_exact, _bare, _loose)):
                return _Match(inputs, depth, whole=depth == len(parts))
        return None

    def _ending_in(self, tail: Parts, forms: Sequence[Callable[[Parts], Parts]]) -> list[int]:
        for form in forms if len(tail) <= self._deepest else ():
            if (form, len(tail)) not in self._indexes:
                index = self._indexes[form, len(tail)] = {}
                for parts, number in self._inputs.items():
                    index.setdefault(form(parts[-len(tail) :]), []).append(number)
            if inputs := self._indexes[form, len(tail)].get(form(tail)):
                return inputs
        return []


def _labels_from_names(paths: Sequence[str], pattern: str) -> list[Label]:
    """A label, with its angles as they are written, for each path whose end fits the pattern."""
    # A name fits in only one way if it reads the same with every * as short, and as long, as it can be.
    readers = [_compile(pattern, wildcard) for wildcard in ("[^/]*?", "[^/]*")]
    depth = len(_parts_of(pattern))
    labels, problems = [], []
    for path in dict.fromkeys(paths):
        name = _without_suffix("/".join(_parts_of(os.path.abspath(path))[-depth:]))
        readings = [found.groupdict() for reader in readers if (found := reader.fullmatch(name))]
        if not readings:
            continue
        if readings[0] != readings[1]:
            ways = " or as ".join(", ".join(reading.values()) for reading in readings)
            problems.append(f"{path} can be read as {ways}; put more of the name in the pattern")
            continue
        columns = readings[0]
        try:
            angles = {x: cells.angle_deg(columns.pop(x), x) for x in ("azimuth", "elevation") if x in columns}
        except ValueError as error:
            problems.append(f"{path}: {error}")
        else:
            labels.append(Label(path, angles["azimuth"], angles.get("elevation", 0.0), columns=columns))
    if not labels and not problems:
        problems.append(f"fits no input's name, such as {paths[0]}; it must cover the whole name, {_EXAMPLE}")
    refuse(f"--pattern {pattern!r}", problems)
    return labels


def _compile(pattern: str, wildcard: str) -> re.Pattern[str]:
    # Even tokens are text, perhaps empty; odd ones are wildcards and fields.
    tokens = re.split(r"(\*+|\{[^{}]*\})", _without_suffix("/".join(_parts_of(pattern))))
    marks = "." if "," in pattern else ".,"
    pieces, fields = [], []
    for position, token in enumerate(tokens):
        name = token[1:-1].partition(":")[0].strip()
        if position % 2 == 0:
            pieces.append(re.escape(token))
        elif token.startswith("*"):
            pieces.append(wildcard)
        elif field := _FIELDS.get(name.lower()):
            fields.append(field)
            # Nothing beside a field may take its sign, or some of its digits.
            guard = "" if tokens[position - 1] else rf"(?:(?=[{_SIGNS}])|(?<![{_SIGNS}\d])(?<!\d[{marks}]))"
            pieces.append(rf"{guard}(?P<{field}>[{_SIGNS}]?\d++(?:[{marks}]\d++)?+)")
        elif name.isidentifier() and name not in fields and not resembles(name, "elevation"):
            fields.append(name)
            pieces.append(f"(?P<{name}>{wildcard})")
        else:
            raise UsageError(f"--pattern {pattern!r}: {token} is not a field; name the angles {_EXAMPLE}")
    if fields.count("azimuth") != 1 or fields.count("elevation") > 1:
        raise UsageError(
            f"--pattern {pattern!r}: needs one {{azimuth}} and at most one {{elevation}}, {_EXAMPLE}"
        )
    return re.compile("".join(pieces), re.IGNORECASE)
