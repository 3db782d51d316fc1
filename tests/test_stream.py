"""Blocks from a callback give the rows of the whole recording."""

import threading
import tracemalloc

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import RATE

import binloc as api

TRACKED = {"window_s": 0.25, "track": True, "sources": 2}


@pytest.fixture(scope="module")
def model(arc_model):
    return api.load_model(arc_model)


@pytest.fixture(scope="module")
def sound(scene):
    return scene(40, seconds=1.3) + scene(-30, seconds=1.3, start=1.0)


def streamed(stream, blocks):
    return [row for block in blocks for row in stream.push(block)] + stream.close()


@settings(max_examples=15)
@given(
    cuts=st.lists(st.integers(0, 21000), max_size=8),
    rate_hz=st.sampled_from([RATE, 44100, 48000]),
    options=st.sampled_from([{}, TRACKED, {"window_s": 0.5, "step_s": 0.2, "modes": True}]),
)
def test_any_blocks_give_the_whole_recording_s_rows(model, sound, cuts, rate_hz, options):
    samples = soxr.resample(sound, RATE, rate_hz)
    blocks = np.split(samples, [1, *sorted(1 + cut for cut in cuts)])
    whole = api.locate((samples, rate_hz), model, **options)
    assert streamed(api.Stream(model, rate_hz, **options), blocks) == whole and whole[0].source


@pytest.mark.parametrize(("dtype", "scale", "zero"), [("i2", 2**15, 0), ("i4", 2**31, 0), ("u1", 128, 128)])
def test_integers_are_pcm_and_channels_are_chosen(model, sound, dtype, scale, zero):
    whole = np.rint(sound / np.abs(sound).max() * 0.9 * scale)
    four = np.c_[whole[:, ::-1], whole] + zero
    rows = streamed(api.Stream(model, RATE, channels=(2, 1)), np.split(four.astype(dtype), [1, 3, 5000]))
    assert rows == api.locate((whole / scale, RATE), model)


def test_poses_that_come_with_the_blocks_are_those_of_a_log(model, sound):
    stream, rows, log = api.Stream(model, RATE, **TRACKED), [], []
    for n, block in enumerate(np.split(sound, 52), 1):
        log.append((n * 400 / RATE, (175 + n / 4 + 180) % 360 - 180))
        rows += stream.push(block, yaw_deg=log[-1][1])
    assert rows + stream.close() == api.locate((sound, RATE), model, pose=log, **TRACKED)
    assert {np.sign(row.azimuth_deg) for row in rows if abs(row.azimuth_deg or 0) > 120} == {-1, 1}


@pytest.mark.parametrize(
    ("block", "pose", "cause"),
    [
        (np.full((10, 2), np.nan), {}, "not finite"),
        (np.r_[np.zeros((70000, 2)), [[np.inf, 0]]], {}, "at 4.875 s"),
        (np.zeros(100), {}, "shape"),
        (np.zeros((2, 100)), {}, "shape"),
        (np.zeros((100, 4)), {}, "4 channels"),
        (np.zeros((100, 1)), {}, "mono"),
        (b"\0" * 100, {}, "shape"),
        (np.zeros((100, 2), complex), {}, "complex"),
        (np.zeros((100, 2)), {"yaw_deg": np.nan}, "finite number"),
        (np.zeros((100, 2)), {"yaw_deg": 3}, "first block"),
    ],
)
def test_a_bad_block_is_refused_and_changes_nothing(model, sound, block, pose, cause):
    stream = api.Stream(model, RATE, window_s=0.25)
    rows = stream.push(sound[:8000])
    with pytest.raises(api.BinlocError, match=cause):
        stream.push(block, **pose)
    assert rows + streamed(stream, [sound[8000:]]) == api.locate((sound, RATE), model, window_s=0.25)


def test_a_buffer_may_be_used_again_as_a_callback_s_is(model, sound):
    buffer = np.empty((400, 2), np.float32)
    blocks = (np.copyto(buffer, block) or buffer for block in np.split(sound, 52))
    assert streamed(api.Stream(model, RATE, **TRACKED), blocks) == api.locate((sound, RATE), model, **TRACKED)


def test_a_closed_stream_takes_no_more_and_an_unused_one_has_no_rows(model, sound):
    stream = api.Stream(model, RATE)
    assert stream.close() == stream.close() == []
    with pytest.raises(api.UsageError, match="closed"):
        stream.push(sound)


def test_memory_is_flat_and_no_thread_starts(model, sound):
    stream, threads, sizes = api.Stream(model, RATE, window_s=0.25, track=True), threading.active_count(), []
    tracemalloc.start()
    for _ in range(14):
        for block in np.split(sound, 20):
            stream.push(block, yaw_deg=5.0)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] - sizes[4] < 100_000 and threading.active_count() == threads
