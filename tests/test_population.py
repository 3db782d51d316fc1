"""Training that starts from other people's heads, and GLLiM's noise as the model's error."""

import logging
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import rigs
from hypothesis import given
from hypothesis import strategies as st
from rigs import RATE, SETTINGS, noise_through, train_on
from test_accuracy import answers, scenes

import binloc as api
from binloc.core.features import cues
from binloc.core.models import gaussian_process, head
from binloc.core.simulation.room import Listener, Room
from binloc.core.space.directions import angles, unit
from binloc.core.space.region import Region
from binloc.core.space.spacing import farthest_first, nearest, within
from binloc.core.training.examples import Sites
from binloc.gllim import Gllim
from binloc.io.population import load_population

FIXTURES = Path(__file__).parent / "fixtures"


def trained(responses, picks, **options):
    directions = np.transpose(angles(responses.doa[picks]))
    return api.train((responses.ir[picks], directions, RATE), **options)


@pytest.fixture(scope="module")
def twelve_takes(kemar):
    listener, room = Listener(kemar), Room.drawn(np.random.default_rng(1), 0.3)
    doa = kemar.doa[farthest_first(kemar.doa, 12)[0]]
    return [noise_through(listener.brir(room, each, 1.0), n) for n, each in enumerate(doa)], doa


def test_twelve_takes_in_a_room_beat_both_none_and_the_takes_alone(kemar, twelve_takes):
    trials = scenes(kemar, 150)
    adapted = train_on(*twelve_takes, population=load_population()).model
    errors, radii = answers(adapted, trials)
    assert adapted.from_population and np.mean(errors <= radii) > 0.8
    assert np.median(errors) < np.median(answers("human", trials)[0])
    assert errors.mean() < 0.85 * answers(train_on(*twelve_takes).model, trials)[0].mean()


def test_train_says_when_it_started_from_the_population_and_the_file_remembers(kemar, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "binloc"):
        model = trained(kemar, farthest_first(kemar.doa, 10)[0])
    api.save_model(model, tmp_path / "ten.h5")
    assert "other people's heads" in caplog.text and api.load_model(tmp_path / "ten.h5").from_population


def test_a_head_like_nobody_s_and_a_bare_pair_do_not_start_from_it():
    def shaded(doa):
        """A ball of 8 cm whose microphones face 40 degrees forward."""
        facing = doa @ unit([50, -50]).T
        spectra = (1 + np.linspace(0, 1, 65) * 0.8 * facing[..., None]) * np.exp(
            -2j * np.pi * np.linspace(0, 0.5, 65) * (20 - 2 * facing[..., None])
        )
        return np.fft.irfft(spectra)

    doa = Region().scatter(30)
    assert not api.train((shaded(doa), np.transpose(angles(doa)), RATE)).from_population
    assert not api.train(spacing_m=0.15).from_population


def test_takes_of_a_member_of_the_population_reveal_it():
    population, rng = load_population(), np.random.default_rng(0)
    mean, latent = population.mean, population.gllim
    member = replace(latent.base, intercepts=latent.base.intercepts + latent.loadings @ rng.normal(size=32))
    taken, unseen = (Region(elevation_low=-40).scatter(count) for count in (15, 100))
    knots, levels_db = head.split(member.predict(taken))
    sites = Sites(taken, knots @ mean.basis, np.ones((15, len(mean.frequencies_hz))), levels_db + 7)
    truth = head.split(member.predict(unseen))[0] @ mean.basis
    found = population.likeliest(sites, mean.frequencies_hz)(unseen)[0]
    assert np.mean((found - truth) ** 2) < 0.3 * np.mean((mean.aligned_cues(unseen) - truth) ** 2)


def test_human_is_the_population_with_its_latents_as_noise():
    population = load_population()
    assert population.gllim.diagonal().noise == pytest.approx(population.mean.gllim.noise, rel=0.01)


def test_the_noise_is_greater_in_a_hole_and_the_answers_depend_on_it(kemar):
    in_hole = kemar.doa @ unit(60, 20) > np.cos(np.radians(45))
    picks = np.flatnonzero(~in_hole)[::2]
    model = trained(kemar, picks, components=300)
    hole, elsewhere = model.head.squared_error(unit([60, 170], 20)).mean(axis=1)
    assert hole > 2 * elsewhere

    def radius_deg(noise):
        mixture = replace(model.gllim, noise=noise)
        changed = replace(model, gllim=mixture, head=replace(model.head, gllim=mixture))
        return np.median(answers(changed, trials)[1])

    trials, noise = scenes(kemar, 30, rooms=False, ranges=((40, 80), (0, 40))), model.gllim.noise
    assert (
        1.05 * radius_deg(0 * noise + np.median(noise, axis=0))
        < radius_deg(noise)
        < radius_deg(20 * noise) / 1.2
    )


def test_the_kriging_error_is_that_of_the_predictions():
    rng, sites, others = np.random.default_rng(0), Region().scatter(150), Region().scatter(401)
    doa = np.vstack([sites, others])
    root = np.linalg.cholesky(gaussian_process.kernel(doa, doa) + 0.02 * np.eye(len(doa)))
    values = (root @ rng.normal(size=(len(doa), 40)) * np.repeat([1, 3], 20))[:, None].astype(np.float32)
    process = gaussian_process.fit(sites, values[:150], np.zeros(1))
    found, expected = (process.predict(others) - values[150:]) ** 2, process.squared_error(others)
    found, expected = (each.reshape(-1, 2, 20).mean(axis=(0, 2)) for each in (found, expected))
    assert expected == pytest.approx(found, rel=0.25)


@given(st.integers(1, 60), st.integers(0, 200), st.integers(0, 99))
def test_knots_come_back_from_their_interpolation(knots, more_bins, seed):
    values = np.random.default_rng(seed).normal(size=knots)
    curve = values @ head.interpolation(knots, knots + more_bins)
    assert head.at_knots(curve, knots) == pytest.approx(values, abs=1e-4)
    assert curve.mean() == pytest.approx(values.mean(), abs=1e-4)


def test_sources_behind_a_frontal_model_are_noted_and_those_in_front_seldom(kemar):
    model = trained(kemar, [nearest(kemar.doa, unit(azimuth)) for azimuth in range(-90, 91, 15)])
    localizer = api.Localizer(model)

    def rows(ranges):
        trials = scenes(kemar, 50, ranges=ranges)
        return [(localizer.locate((0.02 * ears.T, RATE))[0], doa) for ears, doa in trials]

    noted = [(row, doa) for row, doa in rows(((120, 240), (-20, 40))) if "outside" in row.notes]
    assert len(noted) > 25 and all(rigs.error_deg(row, *angles(doa)) <= row.radius_deg for row, doa in noted)
    assert sum("outside" in row.notes for row, _ in rows(((-70, 70), (0, 0)))) <= 4


def test_a_model_of_format_version_1_expects_the_cues_that_it_stored(tmp_path):
    model = api.load_model(FIXTURES / "model-v1.h5")
    with h5py.File(FIXTURES / "model-v1.h5") as file:
        stored = Gllim(**{key: values[()] for key, values in file["gllim"].items()})
    doa, bins = unit([-70, 5, 33]), len(SETTINGS.frequencies_hz[cues.usable_bins(SETTINGS)])
    coefficients, levels_db = head.split(stored.predict(doa))
    expected = coefficients @ head.cosines(coefficients.shape[2], bins)
    api.save_model(model, tmp_path / "again.h5")
    for each in model, api.load_model(tmp_path / "again.h5"):
        assert each.head.aligned_cues(doa) == pytest.approx(expected, abs=1e-3)
        assert each.head.expect(doa)[1] == pytest.approx(levels_db, abs=1e-2)


def test_a_model_of_format_version_2_opens_and_answers(kemar):
    model = api.load_model(FIXTURES / "model-v2.h5")
    assert model.from_population and model.gllim.noise.shape == (12, model.gllim.slopes.shape[1])
    errors, _ = answers(model, scenes(kemar, 10, rooms=False, ranges=((-60, 60), (0, 0))))
    assert errors.max() < 3 and within(model.directions, (-90, 90), (0, 0)).all()
