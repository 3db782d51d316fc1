"""Zeros, dither and fades say nothing of the noise, so they change no answer."""

import numpy as np
import pytest
import rigs
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import RATE, SETTINGS, error_deg, noise_through

import binloc as api
from binloc.core.features import cues
from binloc.core.features.onsets import OnsetWeigher
from binloc.core.space.directions import unit
from binloc.core.space.spacing import nearest
from binloc.core.training.takes import from_segments
from binloc.steps.sounds import read_background


def dither(seconds):
    return np.random.default_rng(1).normal(0, 2**-16, (round(seconds * RATE), 2)).astype(np.float32)


def zeros(seconds):
    return 0 * dither(seconds)


EDITS = {
    "zeros before": lambda sound: np.vstack([zeros(0.2), sound]),
    "zeros after": lambda sound: np.vstack([sound, zeros(0.2)]),
    "dither round it": lambda sound: np.vstack([dither(1.3), sound, dither(2.5)]),
    "a muted input": lambda sound: np.vstack([sound[:RATE], dither(0.4), sound[RATE:]]),
    "a dropout": lambda sound: np.vstack([sound[:RATE], zeros(0.1), sound[RATE:]]),
    "a fade": lambda sound: sound * np.minimum(np.arange(len(sound)) / (0.3 * RATE), 1)[:, None] ** 2,
}
edits = pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)


@pytest.fixture(scope="module")
def fan(kemar):
    return lambda seconds, seed: noise_through(kemar.ir[nearest(kemar.doa, unit(-60))], seed, seconds)


@edits
def test_speech_in_noise_is_found_as_before(sphere_model, scene, edit):
    localizer = api.Localizer(sphere_model)
    for n, direction in enumerate([(-30, 0), (55, 20), (-125, -10), (140, 30)]):
        sound = scene(*direction, seconds=2, start=n, snr_db=5)
        (before,), (row,) = (localizer.locate((each, RATE)) for each in (sound, edit(sound)))
        assert error_deg(row, *direction) < min(error_deg(before, *direction) + 5, row.radius_deg)


@settings(max_examples=20)
@given(at=st.integers(0, 2 * RATE), seconds=st.floats(0.1, 1), fill=st.sampled_from([zeros, dither]))
def test_a_gap_anywhere_leaves_the_noise_floor(at, seconds, fill):
    noise = np.random.default_rng(0).normal(0, 0.01, (2 * RATE, 2))
    plain, gapped = (
        OnsetWeigher(SETTINGS)(rigs.spectra(sound))
        for sound in (noise, np.vstack([noise[:at], fill(seconds), noise[at:]]))
    )
    assert np.median(gapped.floor / plain.floor) == pytest.approx(1, abs=0.2)
    assert gapped.weight.sum() < 2 * plain.weight.sum()


def test_windows_just_after_an_input_is_unmuted(arc_model, scene):
    sound = scene(35, seconds=2, snr_db=5)
    plain, muted = (
        api.locate((each, RATE), arc_model, window_s=0.25) for each in (sound, np.vstack([dither(1), sound]))
    )
    assert [row.source for row in muted[:3]] == [None] * 3
    heard = [row for row in muted if row.source]
    assert len(heard) >= sum(row.source is not None for row in plain) - 1 >= 5
    assert all(error_deg(row, 35) < max(6, row.radius_deg) for row in heard)
    assert np.median([row.radius_deg for row in heard]) < 10


@edits
def test_a_take_still_has_its_fan_taken_out(kemar, fan, edit):
    source = noise_through(kemar.ir[nearest(kemar.doa, unit(15))], 2, 1)
    take = 0.5 * fan(2.5, 1) + np.pad(source, ((3 * RATE // 2, 0), (0, 0)))
    found, plain = (from_segments([rigs.spectra(each)], SETTINGS).stats for each in (edit(take), take))
    with_fan = from_segments([rigs.spectra(take[3 * RATE // 2 :])], SETTINGS).stats

    def likeness(stats):
        axes = (cues.rescale(cues.STOKES[1:] @ each.weighted) for each in (stats, plain))
        return np.average(cues.agreement(*axes), weights=plain.heard)

    assert 1 - likeness(found) < (1 - likeness(with_fan)) / 3


@edits
def test_a_background_keeps_its_level(fan, edit):
    plain, edited = (read_background((each, RATE), SETTINGS, None) for each in (fan(3, 0), edit(fan(3, 0))))
    assert edited.spectra[:2].sum() == pytest.approx(plain.spectra[:2].sum(), rel=0.1)


def test_separation_finds_the_same_talkers(arc_model, scene):
    sound = scene(40, seconds=2.5, snr_db=10) + scene(-35, seconds=2.5, start=3, snr_db=10)
    result = api.separate((EDITS["dither round it"](sound), RATE), arc_model)
    assert sorted(row.azimuth_deg for row in result.locations) == pytest.approx([-35, 40], abs=3)
