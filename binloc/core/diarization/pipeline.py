"""From a recording's steps and its sample to its sources and their turns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import isnan
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import Location
from binloc.core.answers.posterior import Posteriors
from binloc.core.diarization import presence
from binloc.core.diarization.census import Census, Place, sources
from binloc.core.diarization.evidence import SHORT_S, Reader, Steps, level_db
from binloc.core.diarization.seats import Head, Seat
from binloc.core.localize.talkers import APART_ROUND_DEG
from binloc.core.space.directions import arc_deg, lateral_deg, to_local, unit
from binloc.core.space.pose import Pose

MOST_TALKERS = 8
# A talker has a turn with this many voiced steps, which a door that rings is too brief for.
LEAST_VOICED_STEPS = 4
# A turn with no voiced step is a cough or a knock, unless it is longer than this.
COUGH_S = 1.5
# A talker may be audible while the log odds of a turn are above this. Lower loses fewer faint words to the
# others' files, and leaves more to separate.
AUDIBLE_NATS = -4.0
# A talker gets the note `mirror` if this share of the posterior is near its mirror image.
MIRROR_SHARE = 0.1


@dataclass
class Run:
    """Successive steps of one source."""

    start_s: float
    end_s: float
    energy: float  # the mean square of its own steps, times their seconds
    voiced: int
    by_seat: np.ndarray  # its own steps


class Source(NamedTuple):
    """A talker, or something else that sounds from one place."""

    location: Location  # over the whole recording
    is_talker: bool
    turns: list[Run]
    audible: list[tuple[float, float, np.ndarray]]  # when it may be heard, and from where in the room


class Candidate(NamedTuple):
    """A source whose turns are still to be found."""

    location: Location
    is_talker: bool
    seats: list[Seat]
    doa: list[np.ndarray]


def diarize(
    reader: Reader,
    blocks: Iterable[Steps],
    duration_s: float,
    count: int | None,
    describe: Callable[[Posteriors], Location],
    locate: Callable[[], list[Location]],
) -> list[Source]:
    """A recording's sources, numbered: the talkers, strongest first, and then the others.

    `describe` makes a row of a posterior. `locate` gives the sources in the reader's loudest stretch, which
    serve where nobody takes turns.
    """
    head = Head(reader.fine.table, reader.pose)
    if not (excerpts := reader.excerpts):
        locate()
        return []
    census, found = Census(reader.likelihood, head, excerpts), []
    if duration_s > SHORT_S:
        chains = sources(census.count(count or 0), count or 1, count or MOST_TALKERS)
        found = [_candidate(chain, describe) for chain in chains]
    if len(found) < (count or 1) and len(rows := locate()) > len(found):
        doa = unit(*np.array([(row.azimuth_deg, row.elevation_deg) for row in rows]).T)
        found = [
            Candidate(row, is_speech, [seat], [seat.doa])
            for row, (seat, is_speech) in zip(rows, census.given(doa), strict=True)
        ]
    if not found:
        return []

    turns: list[list[Run]] = [[] for _ in found]
    audible: list[list[Run]] = [[] for _ in found]
    for block in presence.decode(head, [each.seats for each in found], blocks):
        for n, (in_turn, own) in enumerate(zip(block.in_turn, block.own, strict=True)):
            _extend(turns[n], in_turn > 0, own, block.steps, reader.step_s)
            _extend(audible[n], in_turn > AUDIBLE_NATS, own, block.steps, reader.step_s)

    everyone, first = [], 0
    for candidate, own_turns, spans in zip(found, turns, audible, strict=True):
        seats = slice(first, first := first + len(candidate.seats))
        speaks = candidate.is_talker and any(turn.voiced >= LEAST_VOICED_STEPS for turn in own_turns)
        spoken = [t for t in own_turns if speaks and (t.voiced or t.end_s - t.start_s > COUGH_S)]
        location = candidate.location._replace(start_s=0.0, end_s=duration_s)
        if isnan(location.level_db):
            location = location._replace(level_db=level_db(sum(run.energy for run in spans), duration_s))
        heard = [(run.start_s, run.end_s, candidate.doa[run.by_seat[seats].argmax()]) for run in spans]
        everyone.append(Source(location, bool(spoken), spoken, heard))
    everyone.sort(key=lambda source: (not source.is_talker, -source.location.level_db))
    return [
        source._replace(location=source.location._replace(source=number))
        for number, source in enumerate(everyone[: count or MOST_TALKERS], 1)
    ]


def rows(found: Sequence[Source], pose: Pose) -> list[Location]:
    """A row for each turn, in order of start."""
    turns = []
    for location, _, own_turns, _ in found:
        doa = unit(location.azimuth_deg or 0, location.elevation_deg or 0)
        lateral = lateral_deg(to_local(doa, pose.axes([(t.start_s + t.end_s) / 2 for t in own_turns])))
        turns += [
            location._replace(
                start_s=turn.start_s,
                end_s=min(turn.end_s, location.end_s),
                lateral_deg=lateral_deg,
                level_db=level_db(turn.energy, turn.end_s - turn.start_s),
            )
            for turn, lateral_deg in zip(own_turns, lateral.tolist(), strict=True)
        ]
    return sorted(turns, key=lambda row: (row.start_s, row.source))


def _candidate(chain: Sequence[Place], describe: Callable[[Posteriors], Location]) -> Candidate:
    """The direction is that of the strongest place, and the radius reaches the others."""
    main, doa = chain[0].posterior, np.array([place.doa for place in chain])
    row = describe(
        replace(main, model_error_deg=np.maximum(main.model_error_deg, arc_deg(doa, doa[0]).max()))
    )
    draws = main.draws[0]
    mirrored = (draws[:, 0] * doa[0, 0] < 0) & (arc_deg(draws, doa[0]) > APART_ROUND_DEG)
    notes = ("mirror",) * bool(mirrored.mean() > MIRROR_SHARE)
    location = row._replace(notes=row.notes + notes)
    return Candidate(location, chain[0].is_speech, [place.seat for place in chain], list(doa))


def _extend(runs: list[Run], present: np.ndarray, own: np.ndarray, steps: Steps, step_s: float) -> None:
    """Add the runs of steps that are `present` (T,). The first may continue the last one so far."""
    for start, stop in np.flatnonzero(np.diff(present, prepend=False, append=False)).reshape(-1, 2):
        start_s = float(steps.time_s[start]) - step_s / 2
        if not runs or start_s > runs[-1].end_s + step_s / 2:
            runs.append(Run(start_s, start_s, 0.0, 0, np.zeros(len(own), int)))
        run, mine = runs[-1], own[:, start:stop].any(axis=0)
        run.end_s = float(steps.time_s[stop - 1]) + step_s / 2
        run.energy += step_s * float(steps.power[start:stop] @ mine)
        run.voiced += int(steps.voiced[start:stop][mine].sum())
        run.by_seat += own[:, start:stop].sum(axis=1)
