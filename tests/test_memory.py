"""Memory does not grow with the length of a recording."""

import gc
import tracemalloc
import weakref
from collections import deque

import numpy as np
import pytest
import soundfile

import binloc as api
from binloc.io.scorer import load_scorer

# A tenth of what the longer recording's extra samples take as float32.
ALLOWED_GROWTH_BYTES = 1_000_000


@pytest.fixture(scope="module")
def recordings(tmp_path_factory, scene):
    """The same speech for 20 s and for 100 s."""
    folder, sound = tmp_path_factory.mktemp("long"), scene(30, seconds=4)
    for repeats in (5, 25):
        soundfile.write(folder / f"{repeats}_az30.wav", np.tile(sound, (repeats, 1)), 16000)
    return str(folder / "5_az30.wav"), str(folder / "25_az30.wav")


def growth_bytes(work, recordings):
    work(recordings[0])  # Imports and tables are not counted.
    peaks = []
    for path in recordings:
        tracemalloc.start()
        try:
            work(path)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return peaks[1] - peaks[0]


def test_extracting(recordings, tmp_path):
    assert growth_bytes(lambda path: api.extract(path, tmp_path / "a.h5"), recordings) < ALLOWED_GROWTH_BYTES


def test_tracking(recordings, arc_model):
    localizer = api.Localizer(arc_model, api.LocateOptions(window_s=0.125, track=True))
    assert growth_bytes(lambda path: deque(localizer.stream(path), 0), recordings) < ALLOWED_GROWTH_BYTES


def test_posteriors_of_windows_with_two_jobs(recordings, arc_model):
    localizer = api.Localizer(arc_model, api.LocateOptions(window_s=0.125, posterior=True))

    def work(path):
        assert {outcome.error for outcome in localizer.batch([path, path], jobs=2)} == {None}

    assert growth_bytes(work, recordings) < ALLOWED_GROWTH_BYTES


def test_a_steering_table_is_freed_without_the_collector(arc_model):
    likelihood = api.load_model(arc_model).likelihood(load_scorer())
    table = weakref.ref(likelihood.views.view(0.0).fine.table)
    gc.disable()
    try:
        del likelihood
        assert table() is None
    finally:
        gc.enable()
