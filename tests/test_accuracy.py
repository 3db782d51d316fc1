"""Errors and the radius over many simulated scenes, which fail if a term of the likelihood is lost."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import SPEECH
from rigs import RATE, error_deg, noise_through

import binloc as api
from binloc.core.simulation import recorders
from binloc.core.simulation.responses import convolve
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import angles, unit
from binloc.core.space.pose import head_axes
from binloc.core.space.spacing import nearest, within

VOICE = soundfile.read(SPEECH, dtype="float32")[0][3000:-3000]


def scenes(head, count, rooms=True, seconds=1.0, ranges=(None, (-30, 60)), turned_deg=0.0):
    """Ears (2, samples) at unit power and 20 dB SNR, each in a room of its own, and their directions."""
    rng, listener = np.random.default_rng(0), Listener(head)
    samples, made = round(seconds * RATE), []
    for doa in head.doa[rng.choice(np.flatnonzero(within(head.doa, *ranges)), count)]:
        room = Room.drawn(rng, rng.uniform(0.25, 0.7)) if rooms else None
        dry = VOICE[rng.integers(len(VOICE) - samples - RATE // 2) :][: samples + RATE // 2]
        ears = convolve(dry, listener.brir(room, doa, rng.uniform(1, 2.5)))[:, RATE // 2 : len(dry)]
        noise = recorders.filtered(listener.noise(samples, rng), RATE, lambda hertz: (hertz + 100) ** -0.5)
        made.append(
            (ears / ears.std() + 0.1 * noise / noise.std(), doa @ head_axes(rng.normal(0, turned_deg)))
        )
    return made


def answers(model, trials, **options):
    """The errors and the radii, where no answer is 90 degrees off."""
    localizer, found = api.Localizer(model, **options), []
    for ears, doa in trials:
        (row,) = localizer.locate((0.02 * ears.T, RATE))
        found.append((error_deg(row, *angles(doa)), row.radius_deg) if row.source else (90, 0))
    return np.array(found).T


@pytest.fixture(scope="module")
def in_rooms(kemar):
    return scenes(kemar, 150)


@pytest.fixture(scope="module")
def in_the_open(kemar):
    return [trial for trial in scenes(kemar, 120, rooms=False) if abs(trial[1][1]) > 0.1]


def test_all_round_in_rooms(sphere_model, in_rooms):
    error, radius = answers(sphere_model, in_rooms)
    assert error.mean() < 20 and np.median(error) < 5.5
    assert 0.85 < np.mean(error <= radius) < 0.98 and np.median(radius) < 40


def test_the_arc_in_rooms_with_a_rig_that_was_moved(arc_model, kemar):
    error, radius = answers(arc_model, scenes(kemar, 150, ranges=((-75, 75), (0, 0)), turned_deg=1.2))
    assert np.sort(error)[:-2].mean() < 1.4 and np.sum(error > 30) <= 1
    assert np.mean(error <= radius) > 0.9 and np.median(radius) < 5


def test_the_built_in_model_on_a_head_that_it_has_not_met(in_rooms):
    error, radius = answers("human", in_rooms)
    assert error.mean() < 31 and np.median(error) < 15
    assert np.mean(error <= radius) > 0.8


def test_a_model_of_another_head_admits_it(sphere_model, kemar):
    # Played slower, the head and its ears are an eighth larger.
    larger = replace(kemar, rate_hz=14200).resampled(RATE)
    error, radius = answers(sphere_model, scenes(larger, 100, rooms=False))
    assert error.mean() < 20
    assert np.mean(error <= radius) > 0.85


@pytest.mark.parametrize(
    ("effect", "median_deg"),
    [
        (recorders.uneven_gain, 3),
        (recorders.clipped, 7),
        (recorders.coded, 3),
        (recorders.windy, 3),
        (recorders.gain_control, 3),
    ],
)
def test_what_recorders_do(sphere_model, in_the_open, effect, median_deg):
    rng = np.random.default_rng(0)
    error, radius = answers(sphere_model, [(effect(ears, RATE, rng), doa) for ears, doa in in_the_open])
    assert np.median(error) < median_deg
    assert np.mean(error <= radius) > 0.8


@pytest.mark.parametrize("recorded_gain", [0.3, 1, 6])
@pytest.mark.parametrize(("talker_db", "error_share"), [(15, 1.2), (5, 0.7), (-5, 0.5)])
def test_a_background_helps_at_whatever_gain_it_was_recorded(
    sphere_model, in_the_open, kemar, talker_db, error_share, recorded_gain
):
    def fan(seed, seconds):
        heard = noise_through(kemar.ir[nearest(kemar.doa, unit(-60))], seed, seconds).T
        heard = recorders.filtered(heard, RATE, lambda hertz: 1 / (1 + hertz / 600))
        hiss = np.random.default_rng(seed).normal(0, 0.02, heard.shape)
        return 10 ** (-talker_db / 20) * (heard / heard.std() + hiss)

    trials = [(ears + fan(n + 1, 1), doa) for n, (ears, doa) in enumerate(in_the_open[:36])]
    background = (0.02 * recorded_gain * fan(0, 4).T, RATE)
    plain, told = (answers(sphere_model, trials, background=each)[0] for each in (None, background))
    assert told.mean() < error_share * plain.mean()
