"""Measure binloc all round a head: by directions trained on, by recorder, with two talkers, and untrained.

Usage: python scripts/sphere_figures.py HEAD SPEECH [PEOPLE]

HEAD is a SOFA file or kemar, SPEECH a mono file or a folder of them, and PEOPLE a folder of SOFA files.
Test directions are drawn at random from those not trained on. Prints Markdown tables.
"""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import soxr

import binloc
from binloc.core.answers import metrics
from binloc.core.simulation import recorders, rendering
from binloc.core.simulation.room import DISTANCE_M, Listener, Room
from binloc.core.space.directions import angles, arc_deg, unit
from binloc.core.space.spacing import farthest_first, within
from binloc.io.audio import read_any
from binloc.io.sofa import read_sofa
from binloc.steps.dry import dry_sounds

RATE = binloc.Settings().rate_hz
TRIALS, SPEECH_S, SNR_DB = 300, 2, 20.0
ARC_COUNTS, SPHERE_COUNTS, USUAL_COUNT = (5, 10, 19), (6, 12, 25, 50, 100, 200, 300), 300
# Takes are recorded in a room with this reverberation time, from this far away.
LAB_RT60_S, LAB_DISTANCE_M = 0.3, 1.0
# A second of noise is steady, or on for the first of every so many samples.
SOUNDS = {"Steady noise": (1, 1), "Bursts of noise": (RATE // 50, RATE // 8)}
TALKERS_APART_DEG = 30
# Where talkers are. Untrained heads are tested only here.
ELEVATIONS_DEG = -30, 60
EFFECTS = {
    "Up to 7 dB more gain in one channel": recorders.uneven_gain,
    "Microphones reseated": recorders.reseated,
    "Gain control on each channel": recorders.gain_control,
    "Clipping": recorders.clipped,
    "MP3, Opus or Vorbis": recorders.coded,
    "Wind": recorders.windy,
    "Zeros and fades": recorders.edited,
}
COLUMNS = "Mean error | Median | Left-right | Within 10° | Front-back | Radius held"
# Samples (n, 2), and the directions (sources, 3) in them.
type Trial = tuple[np.ndarray, np.ndarray]


class Studio:
    """Plays noise and speech through one head."""

    def __init__(self, head: str | Path, speech: list[np.ndarray], rng: np.random.Generator) -> None:
        self._listener, self.speech, self._rng = Listener(read_sofa(head).resampled(RATE)), speech, rng
        self.doa = self._listener.head.doa

    def _play(
        self,
        dry: np.ndarray,
        index: int,
        snr_db: float,
        room: Room | None = None,
        distance_m: float = DISTANCE_M,
    ) -> np.ndarray:
        seed = np.random.SeedSequence(int(self._rng.integers(1 << 32)))
        dry = (dry * rendering.NOISE_RMS / dry.std()).astype(np.float32)
        scene = rendering.Scene(
            self._listener, [rendering.Source(dry, self.doa[index], distance_m=distance_m)], room
        )
        return np.concatenate(list(rendering.play(scene, snr_db, seed)))[: len(dry)]

    def trials(self, among: np.ndarray, count: int, in_rooms: bool, talkers: int = 1) -> list[Trial]:
        """Each in a room of its own, if in any."""
        made: list[Trial] = []
        while len(made) < count:
            seats = self._rng.choice(among, talkers)
            if talkers == 1 or arc_deg(*self.doa[seats]) >= TALKERS_APART_DEG:
                room = Room.drawn(self._rng, self._rng.uniform(0.2, 0.8)) if in_rooms else None
                sounds = [self._play(self._talk(), seat, SNR_DB, room) for seat in seats]
                made.append((np.sum(sounds, axis=0), self.doa[seats]))
        return made

    def _talk(self) -> np.ndarray:
        reading = self.speech[self._rng.integers(len(self.speech))]
        return reading[self._rng.integers(len(reading) - SPEECH_S * RATE) :][: SPEECH_S * RATE]

    def spread(self, among: np.ndarray, count: int) -> np.ndarray:
        """The indices of evenly spread directions."""
        among = among[np.argsort(self.doa[among, 1])]
        if np.ptp(self.doa[among, 2]) < 1e-3:
            return among[np.linspace(0, len(among) - 1, count).round().astype(int)]
        return among[farthest_first(self.doa[among], count)[0]]

    def train(
        self, chosen: np.ndarray, room: Room | None = None, on: int = 1, every: int = 1
    ) -> binloc.Model:
        """A model from takes of noise."""
        gate = np.arange(RATE) % every < on
        sounds = [self._play(gate * self._rng.normal(size=RATE), n, 40, room, LAB_DISTANCE_M) for n in chosen]
        return binloc.train([(each, RATE) for each in sounds], labels=np.transpose(angles(self.doa[chosen])))

    def measure(self, chosen: np.ndarray, room: Room) -> binloc.Model:
        """A model from impulse responses."""
        responses = [
            self._listener.brir(room, doa, LAB_DISTANCE_M)[:, : RATE // 20] for doa in self.doa[chosen]
        ]
        return binloc.train((responses, np.transpose(angles(self.doa[chosen])), RATE))


def scored(localizer: binloc.Localizer, trials: Iterable[Trial]) -> tuple[str, str]:
    """The cells under COLUMNS, and the share of trials in which the count was right."""
    truths, paired, counted = [], [], []
    for sound, truth in trials:
        rows = [row for row in localizer.locate((sound, RATE)) if row.source]
        found = np.array([(row.azimuth_deg, row.elevation_deg, row.radius_deg) for row in rows]).reshape(
            -1, 3
        )
        answers, own = np.column_stack([unit(*found.T[:2]), found[:, 2]]), np.full((len(truth), 4), np.nan)
        for source, answer in metrics.match(truth, answers[:, :3]):
            own[source] = answers[answer]
        truths.append(truth)
        paired.append(own)
        counted.append(len(rows) == len(truth))
    every = np.concatenate(paired)
    scores = metrics.score(np.concatenate(truths), every[:, :3], every[:, 3])
    errors = (f"{each:.1f}" for each in (scores.mean_error, scores.median_error, scores.lateral_error))
    shares = (f"{each:.0f}%" for each in (scores.within_10, scores.front_back, scores.radius_held))
    return " | ".join([*errors, *shares]), f"{np.mean(counted):.0%}"


def voices(speech: str) -> list[np.ndarray]:
    read = (read_any(str(path)) for path in dry_sounds(speech))
    return [soxr.resample(samples[:, 0], rate_hz, RATE) for samples, rate_hz in read]


def heading(*names: str) -> None:
    print(f"\n| {' | '.join(names)} | {COLUMNS} |\n|{'---|' * len(names)}{'--:|' * 6}")


def by_count(studio: Studio, rng: np.random.Generator) -> None:
    """Every row of a region has the same scenes, from directions that none was trained on."""
    print(f"| Region | Directions | {' | '.join(SOUNDS)} | Impulse responses |\n|---|{'--:|' * 4}")
    arc = np.flatnonzero(within(studio.doa, (-90, 90), (0, 0)))
    usual = rng.permutation(np.flatnonzero(within(studio.doa, None, ELEVATIONS_DEG)))
    on_arc = np.concatenate([studio.spread(arc, count) for count in ARC_COUNTS])
    lab = Room.drawn(rng, LAB_RT60_S)
    for name, among, unseen, counts in (
        ("Frontal arc", arc, np.setdiff1d(arc, on_arc), ARC_COUNTS),
        ("All round", usual[len(usual) // 4 :], usual[: len(usual) // 4], SPHERE_COUNTS),
    ):
        trials = studio.trials(unseen, 2 * TRIALS, True)
        for count in (0, *counts):
            models: list[binloc.Model | str] = ["human"]
            if count:
                chosen = studio.spread(among, count)
                models = [
                    *(studio.train(chosen, lab, *each) for each in SOUNDS.values()),
                    studio.measure(chosen, lab),
                ]
            cells = [scored(binloc.Localizer(model), trials)[0].split(" | ") for model in models]
            shown = [f"{mean} / {median} / {held}" for mean, median, *_, held in cells]
            print(f"| {name} | {count} | {' | '.join(shown * (1 if count else 3))} |", flush=True)


def main(head: str, speech: str, people: str | None = None) -> None:
    rng = np.random.default_rng(0)
    studio = Studio(head, [voice for voice in voices(speech) if len(voice) > SPEECH_S * RATE], rng)
    everywhere = np.arange(len(studio.doa))
    places = ("No room", False), ("Rooms", True)

    by_count(studio, rng)

    chosen = studio.spread(everywhere, USUAL_COUNT)
    model, unseen = studio.train(chosen), np.setdiff1d(everywhere, chosen)
    own, clean = binloc.Localizer(model), studio.trials(unseen, TRIALS, False)
    heading("Condition")
    print(f"| Clean | {scored(own, clean)[0]} |")
    print(f"| Rooms | {scored(own, studio.trials(unseen, TRIALS, True))[0]} |")
    for name, effect in EFFECTS.items():
        spoilt = ((0.01 * effect(sound.T / sound.std(), RATE, rng).T, truth) for sound, truth in clean)
        print(f"| {name} | {scored(own, spoilt)[0]} |")

    heading("Two talkers", "`--sources`", "Counted right")
    for place, in_rooms in places:
        pairs = studio.trials(unseen, TRIALS, in_rooms, talkers=2)
        for options in binloc.LocateOptions(sources=2), binloc.LocateOptions(sources="auto"):
            cells, counted = scored(binloc.Localizer(model, options), pairs)
            print(f"| {place} | {options.sources} | {counted} | {cells} |")

    if people:
        heading("Other people", "Model")
        crowd = [Studio(path, studio.speech, rng) for path in sorted(Path(people).glob("*.sofa"))]
        for place, in_rooms in places:
            seats = (np.flatnonzero(within(each.doa, None, ELEVATIONS_DEG)) for each in crowd)
            trials = [
                t
                for each, among in zip(crowd, seats, strict=True)
                for t in each.trials(among, 2 * TRIALS // len(crowd), in_rooms)
            ]
            for name, localizer in (
                ("`human`", binloc.Localizer("human")),
                ("`kemar`", binloc.Localizer("kemar")),
                ("Another person's", own),
            ):
                print(f"| {place} | {name} | {scored(localizer, trials)[0]} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
