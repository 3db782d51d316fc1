"""Measure `diarize` and `separate` in simulated meetings, on other people's heads with no calibration.

Usage: python scripts/meeting_figures.py SPEECH PEOPLE [MEETINGS]

SPEECH is a folder of mono files, each of one voice, and PEOPLE one of SOFA files. Prints a Markdown table.
"""

import sys
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sphere_figures import RATE, voices

import binloc
from binloc.core.answers.diarization_error import turn_errors, turn_scores
from binloc.core.simulation import rendering
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import unit, wrap_deg
from binloc.io.sofa import read_sofa

MEETINGS, TURNS_EACH, TURN_S, APART_DEG = 10, 3, (2.0, 6.0), 30
RT60_S, SNR_DB, COLLAR_S = (0.25, 0.85), (12, 30), 0.5
# This share of the turns start before the last has ended, by up to this long.
OVERLAP_SHARE, OVERLAP_S = 0.3, 1.5
SWING_PERIOD_S = 7.0


class Kind(NamedTuple):
    """What is special about a meeting."""

    name: str
    talkers: tuple[int, ...] = (3, 4, 5)
    brief_s: float = 0  # all that the first talker says
    mirrored: bool = False
    shift_deg: float = 0  # from one turn to the next
    fan_db: float = -np.inf
    swing_deg: float = 0
    at_once: bool = False


KINDS = (
    Kind("Three to five talkers"),
    Kind("Eight talkers", talkers=(8,)),
    Kind("One says only 2 s", brief_s=2),
    Kind("Two are mirror images", mirrored=True),
    Kind("Talkers shift by 3° between turns", shift_deg=3),
    Kind("A fan 12 dB down, with no `--background`", fan_db=-12),
    Kind("`--pose`: the head swings 30° each way", swing_deg=30),
    Kind("Two speak at once for 6 s", talkers=(2,), at_once=True),
    Kind("Three speak at once for 6 s", talkers=(3,), at_once=True),
)


class Meeting(NamedTuple):
    samples: np.ndarray  # (n, 2)
    images: np.ndarray  # (talkers, n, 2) each one's part of them
    turns: list[binloc.Location]
    pose: binloc.Pose | None


def seats_deg(kind: Kind, rng: np.random.Generator) -> np.ndarray:
    """Azimuths all round. Unless two are to be mirror images, they may be by chance."""
    while True:
        seats = rng.uniform(-180, 180, rng.choice(kind.talkers))
        seats[1] = wrap_deg(180 - seats[0]) if kind.mirrored else seats[1]
        if np.diff(np.sort(seats), append=seats.min() + 360).min() >= APART_DEG:
            return seats


def schedule(kind: Kind, talkers: int, rng: np.random.Generator) -> list[tuple[int, float, float]]:
    """Each turn's talker, start and length in seconds."""
    if kind.at_once:
        return [(talker, 0.0, TURN_S[1]) for talker in range(talkers)]
    order = [talker for _ in range(TURNS_EACH) for talker in rng.permutation(talkers).tolist()]
    turns, start_s = list[tuple[int, float, float]](), 0.5
    for n, talker in enumerate(order):
        is_brief = talker == 0 and kind.brief_s
        if is_brief and n >= talkers:
            continue
        turns.append((talker, start_s, kind.brief_s if is_brief else rng.uniform(*TURN_S)))
        overlaps = rng.random() < OVERLAP_SHARE and order[n + 1 : n + 2] != [talker]
        start_s += turns[-1][2] + (-rng.uniform(0, OVERLAP_S) if overlaps else rng.uniform(0.2, 1.5))
    return turns


def meeting(kind: Kind, listener: Listener, readings: list[np.ndarray], rng: np.random.Generator) -> Meeting:
    seats, room = seats_deg(kind, rng), Room.drawn(rng, rng.uniform(*RT60_S))
    turns = schedule(kind, len(seats), rng)
    length = round(RATE * (max(start_s + length_s for _, start_s, length_s in turns) + 0.5))
    time_s = np.arange(0, length / RATE + 0.1, 0.02)
    swing = np.outer(kind.swing_deg * np.sin(2 * np.pi * time_s / SWING_PERIOD_S), [1, 0, 0])
    pose = binloc.Pose(time_s, swing) if kind.swing_deg else None

    def heard(sources: list[rendering.Source]) -> np.ndarray:
        scene = rendering.Scene(listener, sources, room, pose.at if pose else None, length)
        samples = np.concatenate(list(rendering.play(scene, np.inf, np.random.SeedSequence(0))))
        return np.pad(samples, ((0, length), (0, 0)))[:length]

    images = []
    for talker, voice in enumerate(rng.choice(len(readings), len(seats), replace=False)):
        reading = (0.01 * readings[voice] / readings[voice].std()).astype(np.float32)
        elevation_deg, distance_m, sources = rng.uniform(-10, 15), rng.uniform(1, 2), []
        for _, start_s, length_s in (turn for turn in turns if turn[0] == talker):
            dry = reading[rng.integers(len(reading) - round(length_s * RATE)) :][: round(length_s * RATE)]
            doa = unit(seats[talker] + rng.normal(0, kind.shift_deg), elevation_deg)
            sources.append(rendering.Source(dry, doa, start_s, distance_m))
        images.append(heard(sources))
    samples = np.sum(images, axis=0)
    noises = [(listener.noise(length, rng).T, -rng.uniform(*SNR_DB))]
    if kind.fan_db > -np.inf:
        rumble = np.convolve(rng.normal(0, 0.003, length), 0.8 ** np.arange(40), "same").astype(np.float32)
        noises.append((heard([rendering.Source(rumble, unit(rng.uniform(-180, 180)))]), kind.fan_db))
    samples = samples + samples.std() * sum(10 ** (db / 20) * noise / noise.std() for noise, db in noises)
    rows = [binloc.Location(at, at + span, who + 1, None, None, None, None, 0) for who, at, span in turns]
    return Meeting(samples, np.array(images), rows, pose)


def sdr_gain_db(made: Meeting, separated: np.ndarray) -> float:
    """The mean rise in a talker's signal-to-distortion ratio, from the mixture to their nearest file."""
    files = separated if len(separated) else made.samples[None]
    before = [np.sum((made.samples - image) ** 2) for image in made.images]
    after = [np.sum((files - image) ** 2, axis=(1, 2)).min() for image in made.images]
    return float(np.mean(10 * np.log10(np.divide(before, after))))


def main(speech: str, people: str, meetings: int | str = MEETINGS) -> None:
    readings = [each for each in voices(speech) if len(each) > TURN_S[1] * RATE]
    crowd = [Listener(read_sofa(path).resampled(RATE)) for path in sorted(Path(people).glob("*.sofa"))]
    model, listeners = binloc.load_model("human"), cycle(crowd)
    print("| Meeting | Median error | Mean error | Counted right | SDR gain |\n|---" + "|--:" * 4 + "|")
    for seed, kind in enumerate(KINDS):
        rng, results = np.random.default_rng(seed), []
        for listener in islice(listeners, int(meetings)):
            made = meeting(kind, listener, readings, rng)
            errors = turn_errors(
                made.turns, binloc.diarize((made.samples, RATE), model, pose=made.pose), COLLAR_S
            )
            separated = binloc.separate((made.samples, RATE), model, pose=made.pose).sounds
            error = turn_scores(np.array([errors[:6]])).diarization_error
            results.append((error, errors.talkers == errors.talkers_found, sdr_gain_db(made, separated)))
        wrong, counted, gain_db = np.transpose(results)
        cells = (
            f"{np.median(wrong):.1f}% | {wrong.mean():.1f}% | {counted.sum():.0f} | {gain_db.mean():.0f} dB"
        )
        print(f"| {kind.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
