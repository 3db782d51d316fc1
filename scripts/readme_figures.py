"""Draw the README's pictures from the packaged head and speech.

python scripts/readme_figures.py [FOLDER]
"""

import io
import sys
from pathlib import Path

import numpy as np
import soundfile
from matplotlib.figure import Figure
from PIL import Image

from binloc.core.answers.location import LocateOptions
from binloc.core.simulation import rendering
from binloc.core.simulation.room import Listener
from binloc.core.space.directions import unit
from binloc.io.sofa import read_sofa
from binloc.plots.style import encoded
from binloc.steps.plot import plot_posterior, plot_track
from binloc.steps.train import train

ROOT = Path(__file__).parents[1]
SNR_DB, STRIDE_S = 20, 0.125
PAUSE_S = 1.5, 2.25


def save(figure: Figure, path: Path) -> None:
    """With a palette, which makes the file a third of the size."""
    Image.open(io.BytesIO(encoded(figure, "png"))).convert("RGB").quantize(dither=Image.Dither.NONE).save(
        path, optimize=True
    )


def main(folder: Path) -> None:
    speech, rate_hz = soundfile.read(ROOT / "data" / "speech.flac", dtype="float32")
    head = read_sofa("kemar").resampled(rate_hz)
    listener, model = Listener(head), train("kemar")

    def heard(dry: np.ndarray, azimuth_deg: float, elevation_deg: float) -> np.ndarray:
        scene = rendering.Scene(listener, [rendering.Source(dry, unit(azimuth_deg, elevation_deg))])
        blocks = rendering.play(scene, SNR_DB, np.random.SeedSequence(0))
        return np.concatenate(list(blocks))[: len(dry)]

    first, second = np.split(speech[: 4 * rate_hz], 2)
    talkers = heard(first, 50, 20) + heard(second, -120, -10)
    save(plot_posterior((talkers, rate_hz), model, LocateOptions(sources=2)), folder / "posterior.png")

    # One talker walks from the left, round the back, to the right, and pauses on the way.
    speech[slice(*(round(time_s * rate_hz) for time_s in PAUSE_S))] = 0
    stride = round(STRIDE_S * rate_hz)
    starts = range(0, len(speech), stride)
    path = zip(starts, np.linspace(40, 300, len(starts)), strict=True)
    walk = np.concatenate([heard(speech, azimuth, 10)[start : start + stride] for start, azimuth in path])
    options = LocateOptions(window_s=0.25, step_s=STRIDE_S, track=True)
    save(plot_track((walk, rate_hz), model, options), folder / "track.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "docs" / "images")
