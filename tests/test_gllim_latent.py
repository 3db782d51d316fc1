"""GLLiM with latent values, against formulas that build every D x D matrix."""

import tracemalloc
from dataclasses import replace
from itertools import islice, product

import numpy as np
import pytest
from gllim_cases import (
    DEGENERATE,
    NOISES,
    WEIGHTINGS,
    assert_close,
    dense_terms,
    noise_of,
    random_model,
    sample,
    weigh,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag, orthogonal_procrustes
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from binloc.gllim import Gaussian, LatentGllim, Observations, fit, fit_latent, latent_em


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def random_latent(rng, noise="shared", latents=2, **sizes):
    base = random_model(rng, noise, **sizes)
    return LatentGllim(base, rng.normal(size=(*base.intercepts.shape, latents)) + 0.3)


def sample_groups(rng, model, groups):
    """x, y, the components, and each group's w."""
    x, y, k = sample(rng, model.base, len(groups))
    w = rng.normal(size=(groups.max() + 1, model.loadings.shape[2]))
    return x, y + (model.loadings[k] @ w[groups, :, None])[..., 0], k, w


def dense_group(model, x, y, weights, k):
    """log p(y | x, k) and p(w | x, y, k) for pairs that share w, as one long Gaussian vector."""
    heard, latents = weights > 0, model.loadings.shape[2]
    if not heard.any():
        return 0.0, np.zeros(latents), np.eye(latents)
    errors = (y - (model.base.slopes[k] @ x[..., None])[..., 0] - model.base.intercepts[k])[heard]
    loadings = model.loadings[k][heard]
    total = np.diag(noise_of(model.base)[k][heard] / weights[heard]) + loadings @ loadings.T
    gain = loadings.T @ np.linalg.inv(total)
    return multivariate_normal(cov=total).logpdf(errors), gain @ errors, np.eye(latents) - gain @ loadings


def dense_marginals(model, x, y, weights):
    """log p(y | x, k), (N, K)."""
    components = range(len(model.loadings))
    return np.array(
        [
            [dense_group(model, x[[n]], y[[n]], weights[[n]], [k])[0] for k in components]
            for n in range(len(x))
        ]
    )


def dense_expectation(model, x, y, weights, w):
    """E log p(y | x, k, w), (N, K), by sigma points, which are exact for a quadratic."""
    steps = np.linalg.cholesky(len(w.mean) * w.covariance).T
    moved = (model.base.intercepts + model.loadings @ point for point in w.mean + np.vstack([steps, -steps]))
    return np.mean([dense_terms(replace(model.base, intercepts=b), x, y, weights)[1] for b in moved], axis=0)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_the_forward_model_marginalises_w(rng, noise, weighting):
    model = random_latent(rng, noise, latents=3)
    x, y, *_ = sample_groups(rng, model, np.arange(9))
    y, weights, full = weigh(rng, y, weighting)
    prior, _, means = dense_terms(model.base, x, y, full)
    gates = softmax(prior, axis=1)
    assert_close(
        model.log_density(x, y, weights), logsumexp(dense_marginals(model, x, y, full), axis=1, b=gates)
    )
    assert_close(model.predict(x), np.einsum("nk,knd->nd", gates, means))


@pytest.mark.parametrize("with_scatter", [False, True])
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_the_posterior_is_the_marginal_of_that_over_x_and_w(rng, noise, weighting, with_scatter):
    model = random_latent(rng, noise, latents=3)
    joint = replace(
        model.base,
        centres=np.pad(model.base.centres, [(0, 0), (0, 3)]),
        covariances=np.array([block_diag(region, np.eye(3)) for region in model.base.covariances]),
        slopes=np.concatenate([model.base.slopes, model.loadings], axis=2),
    )
    y, weights, _ = weigh(rng, sample(rng, joint, 6)[1], weighting)
    scatter = rng.uniform(0, 5, y.shape) if with_scatter else None
    actual, wanted = (each.posterior(y, weights, scatter) for each in (model, joint))
    assert_close(actual.log_weights, wanted.log_weights)
    assert_close(actual.means, wanted.means[..., :2])
    assert_close(actual.covariances, wanted.covariances[..., :2, :2])


@pytest.mark.parametrize("temper", [0, 1])
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_conditioning_is_exact_where_x_tells_the_component(rng, noise, weighting, temper):
    model = random_latent(rng, noise, latents=3, spread=100)
    x, y, k, _ = sample_groups(rng, model, np.zeros(7, int))
    y, weights, full = weigh(rng, y, weighting)
    first, last = ((x[rows], y[rows], None if weights is None else weights[rows]) for rows in (slice(6), [6]))
    evidence, mean, covariance = dense_group(model, x[:6], y[:6], full[:6], k[:6])
    w = model.latent_posterior(*first, temper=temper)
    assert_close(w.mean, mean)
    assert_close(w.covariance, covariance)
    assert_close(
        model.conditioned(w).log_density(*last), dense_group(model, x, y, full, k)[0] - evidence, 1e-6
    )


def test_the_cues_settle_assignments_that_x_leaves_open(rng):
    model = random_latent(rng, cues=60, spread=0.1)
    x, y, k, _ = sample_groups(rng, model, np.zeros(12, int))
    exact = dense_group(model, x, y, np.ones(y.shape), k)[1]
    assert_close(model.latent_posterior(x, y).mean, exact, 1e-4)
    assert np.abs(model.latent_posterior(x, y, temper=0).mean - exact).max() > 0.05


def test_no_pairs_leave_the_model_as_it_was(rng):
    model = random_latent(rng)
    same = model.conditioned(model.latent_posterior(np.zeros((0, 2)), np.zeros((0, 7))))
    assert_close(same.loadings, model.loadings)
    assert_close(same.base.intercepts, model.base.intercepts)


@pytest.mark.parametrize("noise", NOISES)
def test_the_diagonal_model_is_widened_by_what_is_left_of_w(rng, noise):
    model, root = random_latent(rng, noise), rng.normal(size=(2, 1))
    plain = model.conditioned(Gaussian(np.array([1.0, -2]), root @ root.T)).diagonal()
    left = np.einsum("kdd->kd", model.loadings @ root @ root.T @ model.loadings.mT)
    assert_close(plain.noise, model.base.noise + left)
    assert_close(plain.intercepts, model.base.intercepts + model.loadings @ [1, -2])


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_without_groups_the_objective_is_the_likelihood(rng, noise, weighting):
    x, y, *_ = sample_groups(rng, random_latent(rng), np.arange(60))
    y, weights, full = weigh(rng, y, weighting)
    result = fit_latent(x, y, 2, 2, weights=weights, noise=noise, temper=0.4, ridge=2.0, max_iterations=3)
    base = result.model.base
    logs = dense_terms(base, x, y, full)[0] + 0.4 * dense_marginals(result.model, x, y, full)
    penalty = 0.4 * (base.slopes**2 / noise_of(base)[..., None]).sum()
    assert_close(result.responsibilities, softmax(logs, axis=1))
    assert_close(result.objective[-1], (logsumexp(logs, axis=1).sum() - penalty) / 60)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_the_expected_log_density_matches_sigma_points(rng, noise, weighting):
    model, root = random_latent(rng, noise), rng.normal(size=(2, 2))
    x, y, *_ = sample_groups(rng, model, np.zeros(8, int))
    y, weights, full = weigh(rng, y, weighting)
    w = Gaussian(rng.normal(size=2), root @ root.T)
    actual = model.expected_log_density(model.base.offsets(x), Observations(y, weights), w)
    assert_close(actual.T, dense_expectation(model, x, y, full, w))


@pytest.mark.parametrize(("spread", "slack"), [(100, 1e-8), (0.3, 0.3)])
def test_the_bound_is_under_the_likelihood_and_meets_it_when_assignments_are_sure(rng, spread, slack):
    groups = np.arange(60) % 20
    x, y, k, _ = sample_groups(rng, random_latent(rng, components=2, cues=3, spread=spread), groups)
    y, weights, full = weigh(rng, y, "entries")
    result = fit_latent(
        x, y, 2, 2, groups=groups, weights=weights, ridge=0, responsibilities=np.eye(2)[k], max_iterations=9
    )
    prior, exact = dense_terms(result.model.base, x, y, full)[0], 0
    for rows in np.arange(60).reshape(3, 20).T:
        ways = map(list, product(range(2), repeat=3))
        exact += logsumexp(
            [
                prior[rows, k].sum() + dense_group(result.model, x[rows], y[rows], full[rows], k)[0]
                for k in ways
            ]
        )
    assert -1e-8 < exact / 60 - result.objective[-1] < slack


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("weighting", ["none", "entries"])
def test_em_ends_at_a_maximum_of_the_dense_likelihood(rng, weighting, grouped):
    groups = np.arange(90) % (15 if grouped else 90)
    x, y, k, _ = sample_groups(rng, random_latent(rng, latents=1, components=2, cues=5, spread=100), groups)
    y, weights, full = weigh(rng, y, weighting)
    options = {"weights": weights, "ridge": 0, "responsibilities": np.eye(2)[k], "tolerance": 1e-10}
    model = fit_latent(x, y, 2, 1, groups=groups if grouped else None, max_iterations=999, **options).model

    def likelihood(step, slopes, levels, loadings, noise):
        base = model.base
        intercepts = base.intercepts + step * (levels - (slopes @ base.centres[..., None])[..., 0])
        base = replace(
            base, slopes=base.slopes + step * slopes, intercepts=intercepts, noise=base.noise + step * noise
        )
        moved = LatentGllim(base, model.loadings + step * loadings)
        return sum(
            dense_group(moved, x[g], y[g], full[g], k[g])[0] for g in groups == np.unique(groups)[:, None]
        )

    for _ in range(3):
        direction = [rng.normal(size=shape) for shape in [(2, 5, 2), (2, 5), (2, 5, 1), 5]]
        assert abs(likelihood(1e-5, *direction) - likelihood(-1e-5, *direction)) / 2e-5 < 0.02


@given(
    seed=st.integers(0, 1000),
    count=st.integers(2, 50),
    components=st.integers(1, 5),
    latents=st.integers(1, 4),
    group_count=st.sampled_from([None, 1, 3, 8]),
    noise=st.sampled_from(NOISES),
    weighting=st.sampled_from(WEIGHTINGS),
    own_coordinates=st.booleans(),
    temper=st.sampled_from([0, 0.01, 0.3, 1]),
    ridge=st.sampled_from([1e-4, 3]),
    floor=st.sampled_from([1e-3, 0.5]),
)
def test_the_objective_never_falls(
    seed, count, components, latents, group_count, noise, weighting, own_coordinates, temper, ridge, floor
):
    rng = np.random.default_rng(seed)
    groups = rng.integers(group_count or count, size=count)
    x, y, *_ = sample_groups(rng, random_latent(rng), groups)
    if own_coordinates:
        x = np.sin(x + rng.normal(size=(components, 1, 2)))
    y, weights, _ = weigh(rng, y, weighting)
    with pytest.MonkeyPatch.context() as patch:
        # `converge` would stop at a fall, and so hide it.
        patch.setattr("binloc.gllim.em.converge", lambda steps, *_: [step[2] for step in islice(steps, 10)])
        objective = fit_latent(
            x,
            y,
            components,
            latents,
            groups=groups if group_count else None,
            weights=weights,
            noise=noise,
            temper=temper,
            covariance_floor=floor,
            noise_floor=floor,
            ridge=ridge,
            responsibilities=rng.dirichlet(np.ones(components), count),
        )
    assert np.diff(objective).min() > -1e-7


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("noise", NOISES)
def test_known_parameters_are_recovered_up_to_a_rotation_of_w(rng, noise, grouped):
    truth = random_latent(rng, noise, cues=12)
    truth = replace(truth, base=replace(truth.base, centres=np.array([[-3.0, 0], [0, 2], [3, -1]])))
    groups = np.arange(9000) % (150 if grouped else 9000)
    x, y, _, w = sample_groups(rng, truth, groups)
    result = fit_latent(x, weigh(rng, y, "nan")[0], 3, 2, groups=groups if grouped else None, noise=noise)
    base, order = result.model.base, np.argsort(result.model.base.centres[:, 0])
    # The groups drawn are a sample, and EM finds that sample's mean and spread.
    truth = truth.conditioned(Gaussian(w.mean(axis=0), np.cov(w.T)))
    assert result.converged
    assert_close(base.slopes[order], truth.base.slopes, 0.25)
    assert_close(base.levels[order], truth.base.levels, 0.15)
    assert_close(noise_of(base)[order] / noise_of(truth.base), 1, 0.1)
    # Groups tie the components' w together, so that one rotation serves them all.
    shape = (1 if grouped else 3, -1, 2)
    for found, wanted in zip(
        result.model.loadings[order].reshape(shape), truth.loadings.reshape(shape), strict=True
    ):
        assert_close(found @ orthogonal_procrustes(found, wanted)[0], wanted, 0.12)


def test_a_few_pairs_calibrate_a_new_group(rng):
    def cues(x, w):
        return np.sin(x[:, None] * frequencies + w @ shifts) + rng.normal(0, 0.02, (len(x), 30))

    frequencies, shifts = rng.normal(0, 2, 30), rng.normal(0, 0.2, (2, 30))
    x, groups = rng.uniform(-1, 1, 2000), np.arange(2000) % 40
    y = cues(x, rng.normal(size=(40, 2))[groups])
    population, plain = fit_latent(x, y, 8, 4, groups=groups).model, fit(x, y, 8).model
    new = cues(x[:203], np.array([1.0, -1]))
    own = population.conditioned(population.latent_posterior(x[:3], new[:3]))
    calibrated, uncalibrated = (np.std(model.predict(x[3:203]) - new[3:]) for model in (own, plain))
    assert calibrated < uncalibrated / 3


def test_labels_order_and_blocks_change_nothing(rng, monkeypatch):
    groups = rng.integers(7, size=120)
    x, y, k, _ = sample_groups(rng, random_latent(rng), groups)
    y, order = weigh(rng, y, "nan")[0], rng.permutation(120)
    first = fit_latent(x, y, 3, 2, groups=groups, responsibilities=np.eye(3)[k], max_iterations=4)
    monkeypatch.setattr(latent_em, "BLOCK_GROUPS", 2)
    names = [f"head {9 - group}" for group in groups[order]]
    second = fit_latent(
        x[order], y[order], 3, 2, groups=names, responsibilities=np.eye(3)[k[order]], max_iterations=4
    )
    assert_close(second.objective, first.objective)
    assert_close(second.model.loadings, first.model.loadings)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_give_finite_answers(rng, case, noise, grouped):
    x, y = DEGENERATE[case](*sample(rng, random_model(rng), 30)[:2])
    groups = np.arange(len(x)) % 4 if grouped else None
    for weights, ridge in [(None, None), (weigh(rng, y, "entries")[2] * ~np.isnan(y), 0)]:
        result = fit_latent(
            x, y, 6, 3, groups=groups, weights=weights, noise=noise, ridge=ridge, max_iterations=4
        )
        model = result.model.conditioned(result.model.latent_posterior(x, y, weights))
        answers = [result.objective, model.log_density(x, y, weights), *model.posterior(y, weights)]
        assert all(np.isfinite(answer).all() for answer in answers)


@pytest.mark.parametrize("grouped", [False, True])
def test_memory_stays_far_below_a_dense_method(rng, grouped):
    count, components, cues = 600, 60, 1000
    x, y = rng.normal(size=(count, 1)), rng.normal(size=(count, cues))
    groups, weights = np.arange(count) % 3 if grouped else None, np.abs(y[::-1])
    tracemalloc.start()
    model = fit_latent(x, y, components, 2, groups=groups, weights=weights, max_iterations=1).model
    model.conditioned(model.latent_posterior(x, y, weights, temper=0)).posterior(y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count * components * cues * y.itemsize / 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"latents": 0}, "latents must be"),
        ({"groups": np.zeros(4)}, r"groups must have shape \(5,\), not \(4,\)"),
        ({"groups": np.full(5, np.nan)}, "groups must not hold NaN"),
        ({"temper": -1}, "temper must be"),
        ({"noise": "full"}, "'shared' or 'component'"),
        ({"x": np.zeros(4)}, "x must have shape"),
    ],
)
def test_fit_names_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        fit_latent(**{"x": np.zeros((5, 2)), "y": np.zeros((5, 3)), "components": 2, "latents": 1} | change)


def test_the_model_names_bad_input(rng):
    model = random_latent(rng)
    with pytest.raises(ValueError, match=r"loadings must have shape \(3, 7, M\)"):
        replace(model, loadings=model.loadings.mT)
    with pytest.raises(ValueError, match="the mean of w must have shape"):
        model.conditioned(Gaussian(np.zeros(3), np.eye(3)))
    with pytest.raises(ValueError, match="positive semi-definite"):
        model.conditioned(Gaussian(np.zeros(2), np.diag([1.0, -1])))
