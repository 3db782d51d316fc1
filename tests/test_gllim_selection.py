"""Choosing the number of a GLLiM's components."""

import numpy as np
import pytest
from gllim_cases import assert_close, dense_terms, random_model, sample, weigh
from scipy.special import logsumexp

from binloc.gllim import choose_components, fit


@pytest.fixture
def pairs():
    rng = np.random.default_rng(3)
    return sample(rng, random_model(rng, spread=6), 400)[:2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"criterion": "held_out"},
        {"latents": 1},
        {"criterion": "held_out", "latents": 1, "groups": np.arange(400) % 6, "folds": 2},
    ],
)
def test_the_true_number_is_chosen(pairs, options):
    choice = choose_components(*pairs, [8, 1, 2, 3], max_iterations=15, **options)
    assert (choice.components, list(choice.scores)) == (3, [1, 2, 3, 8])
    assert choice.fit.responsibilities.shape == (400, 3)


@pytest.mark.parametrize(("noise", "variances"), [("shared", 7), ("component", 14)])
def test_bic_matches_its_formula(pairs, noise, variances):
    x, (y, weights, full) = pairs[0], weigh(np.random.default_rng(0), pairs[1], "entries")
    choice = choose_components(x, y, [2], weights=weights, noise=noise, temper=0.5)
    prior, cues, _ = dense_terms(choice.fit.model, x, y, full)
    parameters = 1 + 2 * (2 + 3 + 7 * 2 + 7) + variances
    assert_close(choice.scores[2], -2 * logsumexp(prior + cues, axis=1).sum() + parameters * np.log(400))


def test_groups_are_held_out_whole(pairs):
    (x, y), groups, cost = pairs, np.arange(400) < 150, 0
    for held in (groups, ~groups):
        prior, cues, _ = dense_terms(fit(x[~held], y[~held], 1).model, x[held], y[held], np.ones(7))
        cost -= (prior + cues).sum() / 400
    assert_close(choose_components(x, y, [1], criterion="held_out", folds=2, groups=groups).scores[1], cost)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"candidates": []}, "at least one"),
        ({"criterion": "aic"}, "'bic' or 'held_out'"),
        ({"groups": np.arange(5)}, "give criterion='held_out'"),
        ({"criterion": "held_out", "groups": np.arange(5) % 2}, "number of groups, 2, not 5"),
        ({"x": np.zeros((2, 5, 1))}, r"x must have shape \(5, L\)"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        choose_components(**{"x": np.zeros(5), "y": np.zeros((5, 3)), "candidates": [2]} | change)
