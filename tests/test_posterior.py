import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from binloc.core.answers import metrics, posterior
from binloc.core.space.directions import arc_deg, normalize, unit
from binloc.core.space.region import Region


def cloud(centre, sigma_deg, count, seed=0):
    return normalize(centre + np.radians(sigma_deg) * np.random.default_rng(seed).normal(size=(count, 3)))


@given(st.floats(-180, 180), st.floats(-90, 90))
def test_mode_and_radius_are_right_anywhere_on_the_sphere(azimuth, elevation):
    centre = unit(azimuth, elevation)
    draws = cloud(centre, 2, posterior.DRAWS)[None]
    mode = posterior.main_mode(draws)
    assert arc_deg(mode[0], centre) < 0.6
    assert np.mean(
        arc_deg(draws[0], mode[0]) <= posterior.radius_deg(draws, mode)[0] + 1e-6
    ) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("front", "winner"), [(128, 40), (90, 140), (170, 40)])
def test_the_answer_is_the_heavier_mode_and_a_tie_goes_to_the_front(front, winner):
    draws = np.concatenate([cloud(unit(140), 2, 256 - front), cloud(unit(40), 2, front)])
    mode = posterior.main_mode(draws[None])
    assert arc_deg(mode[0], unit(winner)) < 1
    assert posterior.radius_deg(draws[None], mode)[0] > 95
    main, other = posterior.modes(draws, mode[0], 0)
    assert arc_deg(other.doa, unit(180 - winner)) < 1
    assert main.weight == pytest.approx((front if winner == 40 else 256 - front) / 256)


def test_draws_follow_each_posterior_s_own_probabilities():
    picks = posterior.draw(np.array([1, 3, 0, 50, 0, 50]), np.array([3, 3]))
    assert np.bincount(picks.ravel()).tolist() == [64, 192, 0, 128, 0, 128]


@pytest.mark.parametrize(("region", "centre"), [(Region(), (179.5, 30)), (Region(-90, 90, 0, 0), (-33.3, 0))])
def test_a_map_holds_nine_tenths_within_the_blur(region, centre):
    found = posterior.on_map(unit(*centre)[None], np.ones(1), 12, region)
    near = arc_deg(unit(found.azimuth_deg, found.elevation_deg[:, None]), unit(*centre)) <= 12
    assert found.probability.sum() == pytest.approx(1)
    assert found.probability[near].sum() == pytest.approx(0.9, abs=0.03)


def test_scores_count_misses_confusions_and_the_seam():
    truth = unit([179, 30, 0, 60])
    found = np.array([unit(-179), unit(150), [np.nan] * 3, unit(60, 8)])
    scores = metrics.score(truth, found, np.array([3.0, 5, np.nan, 9]))
    assert (scores.sources, scores.missed, scores.within_5, scores.within_10, scores.front_back) == (
        4,
        1,
        25,
        50,
        25,
    )
    assert scores.mean_error == pytest.approx(130 / 3)
    assert scores.azimuth_error == pytest.approx(122 / 3)
    assert scores.radius_held == pytest.approx(200 / 3)


def test_matching_minimises_the_total_error():
    assert metrics.match(unit([0, 20]), unit([11, 40, -12])) == [(0, 2), (1, 0)]
