"""Finding the input that a name in a sheet means."""

import os
import posixpath
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from binloc.io.formats import AUDIO_SUFFIXES

# A sheet names the audio, which may since have been converted or turned into features. Any other ending
# is part of the name, as in az12.5.
_SUFFIXES = AUDIO_SUFFIXES | {".h5"}

Parts = tuple[str, ...]


@dataclass(frozen=True)
class Match:
    """The inputs that share a name's last `depth` parts. `whole` says that no part of it was left over."""

    inputs: Sequence[int]
    depth: int
    whole: bool


def without_suffix(name: str) -> str:
    stem, dot, ending = name.rpartition(".")
    return stem if stem and (dot + ending).lower() in _SUFFIXES else name


def parts_of(path: str) -> Parts:
    """A path from any system, in one Unicode form. An absolute path starts with an empty part."""
    return tuple(posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/")).split("/"))


def _exact(parts: Parts) -> Parts:
    return parts


def _bare(parts: Parts) -> Parts:
    return (*parts[:-1], without_suffix(parts[-1]))


def _loose(parts: Parts) -> Parts:
    """Windows ignores case, and a spreadsheet turns 0007 into 7."""
    return tuple(part.lstrip("0") or "0" if part.isdigit() else part.casefold() for part in _bare(parts))


class Matcher:
    """Looks names up among the inputs, each in a time that does not depend on their number."""

    def __init__(self, paths: Sequence[str], sheet: str) -> None:
        here = os.getcwd()
        self._folders = dict.fromkeys([os.path.dirname(os.path.abspath(sheet)), here])
        # An input that is listed twice is one recording.
        self._inputs: dict[Parts, int] = {}
        for index, path in enumerate(paths):
            self._inputs.setdefault(parts_of(os.path.join(here, path)), index)
        self._deepest = max(map(len, self._inputs), default=0)
        self._indexes: dict[tuple[Callable[[Parts], Parts], int], dict[Parts, list[int]]] = {}

    def find(self, name: str) -> Match | None:
        """The input at that path from the sheet's folder or from here, else those with the longest tail."""
        parts = parts_of(name)
        for folder in self._folders:
            anchored = parts_of(os.path.join(folder, "/".join(parts)))
            if inputs := self._ending_in(anchored, (_exact, _bare)):
                return Match(inputs, len(anchored), whole=True)
        for depth in range(min(len(parts), self._deepest), 0, -1):
            if inputs := self._ending_in(parts[-depth:], (_exact, _bare, _loose)):
                return Match(inputs, depth, whole=depth == len(parts))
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
