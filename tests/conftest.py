import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import soundfile
from hypothesis import settings

from binloc.core.features.stft import Settings
from binloc.core.simulation import rendering
from binloc.core.simulation.room import Listener
from binloc.core.space.directions import unit
from binloc.core.space.spacing import spaced, within
from binloc.core.training import pipeline, takes
from binloc.io.model import save_model
from binloc.io.scorer import load_scorer
from binloc.io.sofa import read_sofa

SPEECH = Path(__file__).parents[1] / "data" / "speech.flac"

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: str


@pytest.fixture(scope="session")
def binloc():
    """Run the command in a real process. Other keywords, such as `cwd`, go to `subprocess.run`."""

    def run(*arguments, stdin=b"", **options):
        command = [sys.executable, "-m", "binloc", *map(str, arguments)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 300} | options
        done = subprocess.run(command, input=stdin, **options)
        return Finished(done.returncode, done.stdout, (done.stderr or b"").decode(errors="surrogateescape"))

    return run


@pytest.fixture(scope="session")
def kemar():
    """The packaged head's responses at 16 kHz."""
    return read_sofa("kemar").resampled(16000)


@pytest.fixture(scope="session")
def scene(kemar):
    """Make samples (n, 2) at 16 kHz of speech from the nearest measured direction."""
    speech = np.tile(soundfile.read(SPEECH, dtype="float32")[0][3000:-3000], 4)
    listener = Listener(kemar)

    def play(azimuth, elevation=0, seconds=1.5, start=0.0, snr_db=30):
        dry = speech[round(start * 16000) :][: round(seconds * 16000)]
        alone = rendering.Scene(listener, [rendering.Source(dry, unit(azimuth, elevation))])
        seed = np.random.SeedSequence([round(azimuth + 360), round(1000 * start)])
        return np.concatenate(list(rendering.play(alone, snr_db, seed)))[: len(dry)]

    return play


def _saved_model(head, path, components=None):
    stats = takes.response_stats(head, Settings())
    save_model(pipeline.train(stats, head.doa, Settings(), load_scorer(), components=components).model, path)
    return path


@pytest.fixture(scope="session")
def arc_model(kemar, tmp_path_factory):
    """The path of a model of the frontal arc, trained every 10 degrees."""
    arc = kemar.select(within(kemar.doa, (-90, 90), (0, 0)))
    return _saved_model(arc.select(spaced(arc.doa, 10)), tmp_path_factory.mktemp("arc") / "arc.h5")


@pytest.fixture(scope="session")
def sphere_model(kemar, tmp_path_factory):
    """The path of a model of all that was measured, trained about every 15 degrees."""
    head = kemar.select(spaced(kemar.doa, 15))
    return _saved_model(head, tmp_path_factory.mktemp("sphere") / "sphere.h5", 300)
