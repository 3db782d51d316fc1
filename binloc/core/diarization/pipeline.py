"""From a recording's steps and its sample to its sources and their turns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf, isnan, nan
from typing import NamedTuple

import numpy as np

from binloc.core.answers.location import Location
from binloc.core.diarization import presence
from binloc.core.diarization.census import Census, Place, across, chains
from binloc.core.diarization.evidence import SHORT_S, Reader, Steps, level_db
from binloc.core.diarization.seats import Head, Seat
from binloc.core.localize.sources import Scene
from binloc.core.localize.talkers import APART_ROUND_DEG
from binloc.core.separation.schedule import Span
from binloc.core.space.directions import arc_deg, lateral_deg, to_local, unit
from binloc.core.space.pose import Pose

MOST_TALKERS = 8
# A talker has a turn with this many voiced steps, which a door that rings is too brief for.
LEAST_VOICED_STEPS = 4
# A turn with no voiced step is a cough or a knock, unless it is longer than this.
COUGH_S = 1.5
# Beside talkers, another sound is a source if it is present for this share of the time, and if its energy is
# within this much of the strongest source's. Less of either gives a door or a faint fan a file of its own.
OTHER_SOUNDS_SHARE = 0.15
OTHER_SOUNDS_DB = 8.0
# Sound that dips by less than this is unbroken: something loud goes on through every pause. Meetings dip by
# 10 dB or more, and music or surf by 2 to 6. Such sound above the noise floor is sustained, as music is.
UNBROKEN_DB = 8.0
# A talker gets the note `mirror` if this share of the posterior is on the other side, front to back.
MIRROR_SHARE = 0.1


@dataclass
class Turn:
    """Successive steps in which a source is present."""

    start_s: float
    end_s: float
    energy: float  # the mean square of its own steps, times their seconds
    voiced: int  # how many of them are
    by_seat: np.ndarray  # how many of them each of its seats has


class Source(NamedTuple):
    """A talker, or something else that sounds from one place."""

    location: Location  # over the whole recording
    turns: list[Turn]  # none unless it is a talker
    audible: list[Span]
    is_sustained: bool  # it is part of a sound that holds its notes


class _Candidate(NamedTuple):
    """A source whose turns are still to be found."""

    location: Location
    is_speech: bool
    seats: list[Seat]
    doa: np.ndarray  # (seats, 3)


def diarize(
    reader: Reader,
    blocks: Iterable[Steps],
    duration_s: float,
    count: int | None,
    describe: Callable[[Scene], Location],
    locate: Callable[[], list[Location]],
) -> list[Source]:
    """A recording's sources, numbered: the talkers, strongest first, and then the others.

    `describe` makes a row of a scene with one source. `locate` gives the sources that sound at
    once in the reader's loudest stretch, which serve where too few take turns.
    """
    if not reader.excerpts:
        locate()  # It names any fault of the channels.
        return []
    head = Head(reader.fine.table, reader.pose, reader.noise_cues)
    seated, further = _candidates(reader, head, duration_s, count, describe, locate)
    found, sustained = seated + further, reader.dips.above_floor_db < UNBROKEN_DB
    if not found:
        return []

    turns: list[list[Turn]] = [[] for _ in found]
    for block in presence.decode(head, [each.seats for each in found], blocks):
        for own_turns, present, own in zip(turns, block.present, block.own, strict=True):
            _extend(own_turns, present, own, block.steps, reader.step_s)
    sources = [_source(*each, duration_s, sustained) for each in zip(found, turns, strict=True)]

    least_db = max(source.location.level_db for source in sources) - OTHER_SOUNDS_DB
    least_s = OTHER_SOUNDS_SHARE * duration_s * any(source.turns for source in sources)

    def stands_out(n: int) -> bool:
        present_s = sum(turn.end_s - turn.start_s for turn in turns[n])
        return n >= len(seated) or (sources[n].location.level_db >= least_db and present_s >= least_s)

    kept = [source for n, source in enumerate(sources) if count or source.turns or stands_out(n)]
    kept.sort(key=lambda source: (not source.turns, -source.location.level_db))
    return [
        source._replace(location=source.location._replace(source=number))
        for number, source in enumerate(kept[: count or MOST_TALKERS], 1)
    ]


def rows(sources: Sequence[Source], pose: Pose) -> list[Location]:
    """A row for each turn, in order of start."""
    found = []
    for location, turns, *_ in sources:
        axes = pose.axes([(turn.start_s + turn.end_s) / 2 for turn in turns])
        found += [
            location._replace(
                start_s=turn.start_s,
                end_s=min(turn.end_s, location.end_s),
                lateral_deg=lateral,
                level_db=level_db(turn.energy, turn.end_s - turn.start_s),
            )
            for turn, lateral in zip(turns, lateral_deg(to_local(_doa(location), axes)).tolist(), strict=True)
        ]
    return sorted(found, key=lambda row: (row.start_s, row.source))


def _doa(row: Location) -> np.ndarray:
    return unit(row.azimuth_deg or 0, row.elevation_deg or 0)


def _candidates(
    reader: Reader,
    head: Head,
    duration_s: float,
    count: int | None,
    describe: Callable[[Scene], Location],
    locate: Callable[[], list[Location]],
) -> tuple[list[_Candidate], list[_Candidate]]:
    """The sources that were heard alone, and those found in other ways."""
    census = Census(reader, head)
    overlapping = census.is_crowded or reader.dips.above_floor_db < UNBROKEN_DB
    unbroken = reader.dips.whole_db < UNBROKEN_DB
    # Seats that are seldom heard alone learn the others' sound too, and one source makes several on its cone.
    # `locate` then makes up the count better than needless seats do.
    least, round_deg = (0, inf) if overlapping or unbroken else (count or 0, APART_ROUND_DEG)
    places = census.count(least)
    if reader.posed:
        # A seat's windows are one talker's, which a few seconds of a meeting need not be.
        for place in sorted(places, key=lambda place: -place.nats):
            reader.posed.handedness.watch(place.heard)
        reader.posed.handedness.judge()

    # A blend of two sources can make a seat between them, so `locate` has the first say on what it hears.
    trusted, doubted = list[Place](), list[Place]()
    for place in places:
        (doubted if overlapping and reader.loudest_share(place.time_s) > 0.5 else trusted).append(place)
    joined = chains(trusted, least or 1, count or MOST_TALKERS, round_deg)
    seated = [_seated(chain, describe) for chain in joined]
    if count and len(seated) >= count:
        return seated, []

    taking_turns = duration_s > SHORT_S and not overlapping and any(each.is_speech for each in seated)
    spare = _given(census, locate()) if count or not taking_turns else []
    # The noise floor is summed as the head hears it, so it has no direction in the room if that turns.
    # A known background is that floor, and no source.
    is_unexplained = unbroken and not reader.posed and reader.likelihood.views.background is None
    if is_unexplained and (steady := census.steady(reader.noise)).sources:
        row = describe(steady)._replace(level_db=reader.level_db - reader.dips.whole_db)
        spare.append(_Candidate(row, False, [head.unheard(_doa(row))], _doa(row)[None]))
    spare += [_seated([place], describe) for place in doubted if count]
    return seated, _further(spare, trusted, count and count - len(seated))


def _seated(chain: Sequence[Place], describe: Callable[[Scene], Location]) -> _Candidate:
    """The direction is that of the strongest place, and the radius reaches the others."""
    main, doa = chain[0].located, np.array([place.path[0] for place in chain])
    error_deg = np.maximum(main.posteriors.model_error_deg, arc_deg(doa, doa[0]).max())
    widened = replace(main.posteriors, model_error_deg=error_deg)
    row = describe(Scene([main._replace(posteriors=widened, level_db=nan, sweep_deg=0.0)]))
    draws = widened.draws[main.row]
    mirrored = (draws[:, 0] * doa[0, 0] < 0) & (arc_deg(draws, doa[0]) > APART_ROUND_DEG)
    row = row._replace(notes=row.notes + ("mirror",) * bool(mirrored.mean() > MIRROR_SHARE))
    return _Candidate(row, chain[0].is_speech, [place.seat for place in chain], doa)


def _given(census: Census, located: list[Location]) -> list[_Candidate]:
    doa = np.array([_doa(row) for row in located]).reshape(-1, 3)
    return [
        _Candidate(row, is_speech, [seat], seat.doa[None])
        for row, (seat, is_speech) in zip(located, census.given(doa), strict=True)
    ]


def _further(spare: list[_Candidate], places: list[Place], count: int | None) -> list[_Candidate]:
    """Those on other cones than the places and than earlier ones; or `count`, made up by the furthest."""
    taken, chosen = [place.path for place in places], list[_Candidate]()
    while spare and len(chosen) != count:
        distance = [min([1, *(across(each.doa, doa) for doa in taken)]) for each in spare]
        if not count and max(distance) < 1:
            break
        chosen.append(spare.pop(int(np.argmax(distance))))
        taken.append(chosen[-1].doa)
    return chosen


def _extend(turns: list[Turn], present: np.ndarray, own: np.ndarray, steps: Steps, step_s: float) -> None:
    """Add the runs of steps that are `present` (T,). The first may continue the last turn so far."""
    for start, stop in np.flatnonzero(np.diff(present, prepend=False, append=False)).reshape(-1, 2):
        start_s = float(steps.time_s[start]) - step_s / 2
        if not turns or start_s > turns[-1].end_s + step_s / 2:
            turns.append(Turn(start_s, start_s, 0.0, 0, np.zeros(len(own), int)))
        turn, mine = turns[-1], own[:, start:stop].any(axis=0)
        turn.end_s = float(steps.time_s[stop - 1]) + step_s / 2
        turn.energy += step_s * float(steps.power[start:stop] @ mine)
        turn.voiced += int(steps.voiced[start:stop][mine].sum())
        turn.by_seat += own[:, start:stop].sum(axis=1)


def _source(candidate: _Candidate, turns: list[Turn], duration_s: float, sustained: bool) -> Source:
    location = candidate.location._replace(start_s=0.0, end_s=duration_s)
    if isnan(location.level_db):
        location = location._replace(level_db=level_db(sum(turn.energy for turn in turns), duration_s))
    # Other sounds than speech may go on with no onsets to show it, and music passes for speech.
    throughout = [Span(0, duration_s, candidate.doa[0])]
    if not candidate.is_speech or all(turn.voiced < LEAST_VOICED_STEPS for turn in turns):
        return Source(location, [], throughout, sustained)
    spans = [Span(turn.start_s, turn.end_s, candidate.doa[turn.by_seat.argmax()]) for turn in turns]
    return Source(
        location,
        [turn for turn in turns if turn.voiced or turn.end_s - turn.start_s > COUGH_S],
        throughout if sustained else spans,
        sustained,
    )
