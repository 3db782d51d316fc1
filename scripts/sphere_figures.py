"""Measure how accuracy grows with the number of training directions, and how two talkers fare on a sphere.

Usage: python scripts/sphere_figures.py HEAD SPEECH

HEAD is a SOFA file or kemar, and SPEECH a mono file or a folder of them. Prints Markdown tables.
"""

import sys

import numpy as np
import soxr

import binloc
from binloc.core.answers import metrics
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import transform
from binloc.core.simulation import rendering
from binloc.core.simulation.responses import Responses
from binloc.core.simulation.room import Listener
from binloc.core.space.directions import arc_deg, unit
from binloc.core.space.spacing import apart_from, farthest_first, within
from binloc.core.training import pipeline, takes
from binloc.io.audio import read_any
from binloc.io.sofa import read_sofa
from binloc.steps.dry import dry_sounds

SETTINGS = binloc.Settings()
RATE = SETTINGS.rate_hz
TRIALS, SPEECH_S, SNR_DB = 300, 2, 20.0
ARC_COUNTS, SPHERE_COUNTS = (5, 7, 10, 19), (20, 50, 100, 200, 400)
TALKERS_TRAINED, TALKERS_APART_DEG = 300, 30


class Studio:
    """Plays noise and speech through one head."""

    def __init__(self, head: Responses, speech: str) -> None:
        self.head, self._listener, self._rng = head, Listener(head), np.random.default_rng(0)
        read = (read_any(str(path)) for path in dry_sounds(speech))
        self._speech = [soxr.resample(samples[:, 0], rate_hz, RATE) for samples, rate_hz in read]

    def _play(self, dry: np.ndarray, index: int, snr_db: float) -> np.ndarray:
        seed = np.random.SeedSequence(int(self._rng.integers(1 << 32)))
        dry = (dry * rendering.NOISE_RMS / dry.std()).astype(np.float32)
        scene = rendering.Scene(self._listener, [rendering.Source(dry, self.head.toward[index])])
        return np.concatenate(list(rendering.play(scene, snr_db, seed)))

    def talk(self, index: int) -> np.ndarray:
        reading = self._speech[self._rng.integers(len(self._speech))]
        start = self._rng.integers(len(reading) - SPEECH_S * RATE)
        return self._play(reading[start : start + SPEECH_S * RATE], index, SNR_DB)

    def train(self, among: np.ndarray, count: int) -> tuple[binloc.Model, np.ndarray]:
        """A model from noise at evenly spread directions, and the others, to test on."""
        among = among[np.argsort(self.head.toward[among, 1])]
        if np.ptp(self.head.toward[among, 2]) < 1e-3:
            chosen = among[np.linspace(0, len(among) - 1, count).round().astype(int)]
        else:
            chosen = among[farthest_first(self.head.toward[among], count)[0]]
        played = (self._play(self._rng.normal(size=RATE), index, 40) for index in chosen)
        heard = (takes.from_segments(transform([sound], SETTINGS), SETTINGS) for sound in played)
        stats = CueStats.stack([take.stats for take in heard if take])
        model = pipeline.train(stats, self.head.toward[chosen], SETTINGS).model
        return model, among[apart_from(self.head.toward[among], self.head.toward[chosen])]

    def pairs(self, among: np.ndarray) -> np.ndarray:
        drawn = self._rng.choice(among, (4 * TRIALS, 2))
        return drawn[arc_deg(*self.head.toward[drawn.T]) >= TALKERS_APART_DEG][:TRIALS]


def answers(localizer: binloc.Localizer, sound: np.ndarray) -> np.ndarray:
    """(sources, 4): each direction, then its radius."""
    rows = [row for row in localizer.locate((sound, RATE)) if row.source]
    found = np.array([(row.azimuth_deg, row.elevation_deg, row.radius_deg) for row in rows]).reshape(-1, 3)
    return np.column_stack([unit(found[:, 0], found[:, 1]), found[:, 2]])


def score(studio: Studio, localizer: binloc.Localizer, seats: np.ndarray) -> tuple[metrics.Scores, float]:
    """The scores of scenes (trials, talkers), and the percentage in which the count was right."""
    paired, counted = np.full((*seats.shape, 4), np.nan), 0
    for row, scene in zip(paired, seats, strict=True):
        found = answers(localizer, np.sum([studio.talk(index) for index in scene], axis=0))
        counted += len(found) == len(scene)
        for truth, answer in metrics.match(studio.head.toward[scene], found[:, :3]):
            row[truth] = found[answer]
    flat = paired.reshape(-1, 4)
    return metrics.score(studio.head.toward[seats.ravel()], flat[:, :3], flat[:, 3]), 100 * counted / len(
        seats
    )


def cells(scores: metrics.Scores) -> str:
    return (
        f"{scores.mean_error:.1f} | {scores.median_error:.1f} | {scores.within_10:.0f}% | "
        f"{scores.front_back:.0f}% | {scores.radius_held:.0f}% |"
    )


def main(head_name: str, speech: str) -> None:
    studio = Studio(read_sofa(head_name).resampled(RATE), speech)
    everywhere = np.arange(len(studio.head.toward))
    arc = np.flatnonzero(within(studio.head.toward, (-90, 90), (0, 0)))
    columns = "Mean error | Median | Within 10° | Front-back | Radius held |"
    print(f"| Region | Directions | {columns}\n|---|{'--:|' * 6}")
    for name, among, counts in ("Frontal arc", arc, ARC_COUNTS), ("All round", everywhere, SPHERE_COUNTS):
        for count in counts:
            model, unseen = studio.train(among, count)
            scores, _ = score(
                studio,
                binloc.Localizer(model),
                np.resize(np.random.default_rng(1).permutation(unseen), (TRIALS, 1)),
            )
            print(f"| {name} | {count} | {cells(scores)}", flush=True)

    model, unseen = studio.train(everywhere, TALKERS_TRAINED)
    print(f"\n| Two talkers | Counted right | {columns}\n|---|{'--:|' * 6}")
    for options in binloc.LocateOptions(sources=2), binloc.LocateOptions(sources="auto"):
        scores, counted = score(studio, binloc.Localizer(model, options), studio.pairs(unseen))
        print(f"| `--sources {options.sources}` | {counted:.0f}% | {cells(scores)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
