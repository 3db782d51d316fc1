"""An evaluation's scores: as a whole, by condition, and with their bootstrap intervals."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import nan
from typing import NamedTuple

import numpy as np

from binloc.core.answers import metrics
from binloc.core.answers.diarization_error import TurnErrors, TurnScores, turn_scores
from binloc.core.answers.metrics import Columns, Scores, Trial
from binloc.errors import UsageError, require

# More would steady an interval's ends, which now vary by about 2% of its width, at a cost in time.
RESAMPLES = 1000
_ENDS_PERCENT = (2.5, 97.5)
COUNTS = ("sources", "missed", "extra", "speech", "talkers", "talkers_found")

type Intervals = dict[str, tuple[float, float]]
type Key = tuple[str, ...]


class Evaluation(NamedTuple):
    """The scores, the trials that they sum up, and how many answers matched no true source."""

    scores: Scores
    trials: list[Trial]
    extra: int
    extra_conditions: Sequence[Columns] = ()  # under which each extra answer was given

    @classmethod
    def of(cls, trials: list[Trial], extra_conditions: Sequence[Columns] = ()) -> Evaluation:
        return cls(
            metrics.summary(metrics.measures_of(trials)), trials, len(extra_conditions), extra_conditions
        )

    @property
    def figures(self) -> dict[str, float]:
        return self.scores._asdict() | {"extra": self.extra}

    def by(self, *columns: str) -> dict[Key, Evaluation]:
        """An evaluation for each set of values of file, azimuth, elevation or the labels' own columns."""
        conditions = [trial.conditions for trial in self.trials]
        headings = headings_of(columns, conditions) if conditions else columns
        trials = _grouped(self.trials, conditions, headings)
        extras = _grouped(self.extra_conditions, self.extra_conditions, headings)
        return {key: Evaluation.of(trials[key], extras[key]) for key in in_order([*trials, *extras])}

    def intervals(self, seed: int = 0) -> Intervals:
        """Each score's 95% interval, from recordings that are drawn again with this `seed`."""
        files = [trial.file for trial in self.trials]
        return _bootstrap(metrics.measures_of(self.trials), files, metrics.summary, seed)


class TurnEvaluation(NamedTuple):
    """The diarization error of all the recordings together, and the seconds that each one adds to it."""

    scores: TurnScores
    recordings: list[TurnErrors]

    @classmethod
    def of(cls, recordings: list[TurnErrors]) -> TurnEvaluation:
        return cls(turn_scores(_numbers(recordings)), recordings)

    @property
    def figures(self) -> dict[str, float]:
        return self.scores._asdict()

    def by(self, *columns: str) -> dict[Key, TurnEvaluation]:
        """An evaluation for each set of values of file, or of columns that are constant in a recording."""
        conditions = [{"file": each.file, **each.columns} for each in self.recordings]
        groups = _grouped(self.recordings, conditions, headings_of(columns, conditions))
        return {key: TurnEvaluation.of(groups[key]) for key in in_order(groups)}

    def intervals(self, seed: int = 0) -> Intervals:
        """Each score's 95% interval, from recordings that are drawn again with this `seed`."""
        return _bootstrap(
            _numbers(self.recordings), [each.file for each in self.recordings], turn_scores, seed
        )


def _numbers(recordings: Sequence[TurnErrors]) -> np.ndarray:
    return np.array([each[:6] for each in recordings], float).reshape(-1, 6)


def headings_of(names: Iterable[str], conditions: Iterable[Columns]) -> list[str]:
    """The heading that each name means: in any case, and with or without a unit, as snr for "SNR (dB)"."""
    known = list(dict.fromkeys(heading for each in conditions for heading in each))
    meant = {re.split(r"[(\[]", heading)[0].strip().casefold(): heading for heading in reversed(known)}
    meant |= {heading.casefold(): heading for heading in known}
    headings = []
    for name in names:
        if name not in known and name.casefold() not in meant:
            raise UsageError(
                f"the labels have no column {name!r} to score by; give one of {', '.join(known)}"
            )
        headings.append(name if name in known else meant[name.casefold()])
    return headings


def shared(conditions: Sequence[Columns]) -> Columns:
    """The columns in which they all agree."""
    return {
        heading: value
        for heading, value in conditions[0].items()
        if all(each.get(heading) == value for each in conditions)
    }


def as_number(value: str) -> float | None:
    """What a cell such as -5, 0,3 or 10 dB comes to."""
    found = re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+))\s*\D*", value.replace(",", ".").replace("\u2212", "-"))
    return float(found[1]) if found else None


def in_order(keys: Iterable[Key]) -> list[Key]:
    """By each column in turn: numbers by size, then words as they first appear."""
    keys = list(dict.fromkeys(keys))
    ranks = [
        {value: n for n, value in enumerate(dict.fromkeys(column))} for column in zip(*keys, strict=True)
    ]

    def place(value: str, rank: dict[str, int]) -> tuple[float, int]:
        return np.inf if (number := as_number(value)) is None else number, rank[value]

    return sorted(keys, key=lambda key: list(map(place, key, ranks, strict=True)))


def _grouped[Item](
    items: Sequence[Item], conditions: Sequence[Columns], headings: Sequence[str]
) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item, each in zip(items, conditions, strict=True):
        groups[tuple(each.get(heading, "") for heading in headings)].append(item)
    return groups


def _bootstrap(
    rows: np.ndarray, files: Sequence[str], summary: Callable[[np.ndarray], Scores | TurnScores], seed: int
) -> Intervals:
    """Percentile intervals. A recording's rows err alike, so they are drawn together; one alone gives NaN."""
    require("seed", seed, 0)
    names, recording = np.unique(np.array(files, str), return_inverse=True)
    rng, count, fields = np.random.default_rng(seed), len(names), summary(rows)._fields
    if count < 2:
        return {name: (nan, nan) for name in fields if name not in COUNTS}
    times_drawn = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    drawn = np.array([summary(rows.repeat(times[recording], axis=0)) for times in times_drawn])
    intervals = {}
    for name, values in zip(fields, drawn.T, strict=True):
        if name not in COUNTS:
            low, high = np.nanpercentile(values, _ENDS_PERCENT) if np.isfinite(values).any() else (nan, nan)
            intervals[name] = float(low), float(high)
    return intervals
