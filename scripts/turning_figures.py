"""Measure what a turn of the head gains, for people with no calibration and for a bare pair.

Usage: python scripts/turning_figures.py SPEECH PEOPLE

SPEECH is a folder of mono files, and PEOPLE one of SOFA files. Prints a Markdown table.
"""

import sys
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from sphere_figures import ELEVATIONS_DEG, RATE, SNR_DB, heading, scored, voices

import binloc
from binloc.core.simulation.pair import spaced_pair
from binloc.core.space.directions import angles, unit
from binloc.core.space.spacing import within
from binloc.io.sofa import read_sofa

TRIALS, SECONDS, SPACING_M = 96, 3, 0.12
# The head swings this far each way, once, and its log is this late.
SWING_DEG, LAG_S = 30, 0.04


def log(swing_deg: float, lag_s: float = 0.0) -> np.ndarray:
    time_s = np.linspace(0, SECONDS, 151)
    return np.column_stack([time_s, swing_deg * np.sin(2 * np.pi * (time_s - lag_s) / SECONDS)])


def main(speech: str, people: str) -> None:
    readings = [each for each in voices(speech) if len(each) > SECONDS * RATE]
    crowd = [read_sofa(path).resampled(RATE) for path in sorted(Path(people).glob("*.sofa"))]
    heading("Microphones", "Head")
    for name, heads, model, elevations_deg in (
        ("Other people, `human`", crowd, binloc.load_model("human"), ELEVATIONS_DEG),
        ("A bare pair", [spaced_pair(SPACING_M, RATE)], binloc.train(spacing_m=SPACING_M), (-10, 10)),
    ):
        for motion, swing_deg in ("Still", 0), ("Turning", SWING_DEG):
            rng, trials = np.random.default_rng(0), []
            for seed, head in enumerate(islice(cycle(heads), TRIALS)):
                doa = rng.choice(head.doa[within(head.doa, None, elevations_deg)])
                azimuth, elevation = map(float, angles(doa))
                reading = readings[rng.integers(len(readings))]
                dry = reading[rng.integers(len(reading) - SECONDS * RATE) :][: SECONDS * RATE], RATE
                options = binloc.RenderOptions(
                    snr_db=SNR_DB, seed=seed, rt60_s=rng.uniform(0.2, 0.8), pose=log(swing_deg)
                )
                made = binloc.render(head, dry, azimuth_deg=azimuth, elevation_deg=elevation, options=options)
                trials.append((made.samples, unit(made.azimuth_deg, made.elevation_deg)[None]))
            localizer = binloc.Localizer(model, pose=log(swing_deg, LAG_S) if swing_deg else None)
            print(f"| {name} | {motion} | {scored(localizer, trials)[0]} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
