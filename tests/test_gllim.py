"""GLLiM against slow, dense formulas, on correlated and asymmetric data."""

import subprocess
import sys
import tracemalloc
from dataclasses import fields, replace

import numpy as np
import pytest
from gllim_cases import (
    DEGENERATE,
    NOISES,
    WEIGHTINGS,
    assert_close,
    dense_posterior,
    dense_terms,
    noise_of,
    random_model,
    sample,
    weigh,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from binloc.gllim import Mixture, Observations, e_step, fit, kmeans, m_step


@pytest.fixture
def rng():
    return np.random.default_rng(5)


@pytest.mark.parametrize("own_coordinates", [False, True])
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_forward_model_and_e_step_match_the_dense_formula(rng, noise, weighting, own_coordinates):
    model = random_model(rng, noise, size=3)
    x, y, _ = sample(rng, model, 11)
    if own_coordinates:
        x = x + rng.normal(size=(3, *x.shape))
    y, weights, full = weigh(rng, y, weighting)
    prior, cues, means = dense_terms(model, x, y, full)
    gates = prior - logsumexp(prior, axis=1, keepdims=True)
    assert_close(model.log_gates(x), gates)
    assert_close(model.predict(x), np.einsum("nk,knd->nd", np.exp(gates), means))
    assert_close(model.log_density(x, y, weights), logsumexp(gates + cues, axis=1))

    shares, objective = e_step(model, x, Observations(y, weights), temper=0.3, ridge=2.0)
    penalty = 0.3 * (model.slopes**2 / noise_of(model)[..., None]).sum()
    assert_close(shares, softmax(prior + 0.3 * cues, axis=1))
    assert_close(objective, (logsumexp(prior + 0.3 * cues, axis=1).sum() - penalty) / 11)


@pytest.mark.parametrize("size", [1, 2, 4])
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_posterior_matches_the_dense_formula(rng, noise, weighting, size):
    model = random_model(rng, noise, size=size)
    y, weights, full = weigh(rng, sample(rng, model, 6)[1], weighting)
    posterior = model.posterior(y, weights)
    for n in range(len(y)):
        expected = dense_posterior(model, y[n], noise_of(model) / np.where(full[n] > 0, full[n], 1))
        for actual, wanted in zip(posterior, expected, strict=True):
            assert_close(actual[n], wanted)


@pytest.mark.parametrize("noise", NOISES)
def test_mean_and_scatter_give_the_posterior_of_all_the_frames(rng, noise):
    model = random_model(rng, noise)
    counts = np.array([3, 0, 1, 5, 2, 4, 1])
    cue = np.repeat(np.arange(7), counts)
    framewise = replace(
        model, slopes=model.slopes[:, cue], intercepts=model.intercepts[:, cue], noise=model.noise[..., cue]
    )
    frames = sample(rng, framewise, 1)[1][0]
    mean = np.bincount(cue, frames) / np.where(counts > 0, counts, np.nan)
    scatter = np.where(counts > 0, np.bincount(cue, (frames - mean[cue]) ** 2), np.nan)
    posterior = model.posterior(mean[None], counts[None], scatter[None])
    for actual, wanted in zip(
        posterior, dense_posterior(framewise, frames, noise_of(framewise)), strict=True
    ):
        assert_close(actual[0], wanted)


@pytest.mark.parametrize("noise", NOISES)
def test_posterior_matches_numerical_integration(rng, noise):
    model = random_model(rng, noise)
    y, weights, full = weigh(rng, sample(rng, model, 1)[1], "entries")
    axis, step = np.linspace(-7, 9, 161, retstep=True)
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    prior, cues, _ = dense_terms(model, grid, y, full)
    mass = softmax(logsumexp(prior + cues, axis=1))
    posterior = model.posterior(y, weights)
    assert_close(np.exp(posterior.log_density(grid)), mass / step**2, 1e-6)
    assert_close(posterior.mean()[0], mass @ grid, 1e-6)


@given(seed=st.integers(0, 1000), size=st.integers(1, 2))
def test_the_mode_is_at_least_as_high_as_any_point_of_a_grid(seed, size):
    rng = np.random.default_rng(seed)
    model = random_model(rng, components=6, cues=1, size=size, spread=1.5)
    posterior = model.posterior(sample(rng, model, 3)[1])
    grid = np.stack(np.meshgrid(*[np.linspace(-5, 7, 100)] * size), axis=-1).reshape(-1, size)
    for n, mode in enumerate(posterior.mode()):
        single = Mixture(*(part[[n]] for part in posterior))
        nearby = mode + 1e-3 * rng.normal(size=(20, size))
        assert single.log_density(mode[None]) >= single.log_density(np.vstack([grid, nearby])).max() - 1e-9


def test_low_components_that_overlap_can_make_the_mode():
    means = np.array([[[-9.0], [4.5], [5.5]]])
    mixture = Mixture(np.log([[0.4, 0.3, 0.3]]), means, np.ones((1, 3, 1, 1)))
    assert_close(mixture.mode(), [[5]], 1e-5)


def test_one_coordinate_needs_no_axis_of_its_own(rng):
    x, y, _ = sample(rng, random_model(rng, size=1), 80)
    flat, column = (fit(points, y, 3).model for points in (x[:, 0], x))
    assert np.array_equal(flat.predict(x[:, 0]), column.predict(x))
    assert np.array_equal(flat.log_density(x[:, 0], y), column.log_density(x, y))
    assert np.array_equal(flat.posterior(y).log_density(x[:, 0]), column.posterior(y).log_density(x))
    with pytest.raises(ValueError, match=r"x must have shape \(N, 2\).*not \(2,\)"):
        random_model(rng).predict(np.zeros(2))


def test_a_batch_of_mixtures_takes_one_point_each(rng):
    model = random_model(rng)
    x, y, _ = sample(rng, model, 4)
    singly = [model.posterior(y[[n]]).log_density(x[[n]])[0] for n in range(4)]
    assert_close(model.posterior(y).log_density(x), singly)
    assert model.posterior(y[:0]).mean().shape == model.posterior(y[:0]).mode().shape == (0, 2)


@pytest.mark.parametrize(("components", "gather"), [(3, False), (40, False), (40, True)])
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_m_step_is_weighted_ridge_regression(rng, monkeypatch, noise, weighting, components, gather):
    monkeypatch.setattr("binloc.gllim.em.CALL_COST", 0 if gather else np.inf)
    count = 400
    x, y, _ = sample(rng, random_model(rng, cues=4), count)
    y, weights, full = weigh(rng, y, weighting)
    shares = np.zeros((count, components))
    for k in rng.integers(components, size=(2, count)):
        shares[np.arange(count), k] += rng.uniform(0.2, 1, count)
    model = m_step(x, Observations(y, weights), shares, noise=noise, ridge=0.7)

    shares /= shares.sum(axis=1, keepdims=True)
    design = np.vstack([np.column_stack([x, np.ones(count)]), np.sqrt(0.7) * np.eye(2, 3)])
    squares = np.empty((components, 4))
    for k, d in np.ndindex(squares.shape):
        roots = np.append(np.sqrt(shares[:, k] * full[:, d]), [1, 1])
        target = np.append(np.nan_to_num(y[:, d]), [0, 0])
        solution, (squares[k, d],), *_ = np.linalg.lstsq(design * roots[:, None], target * roots)
        assert_close([*model.slopes[k, d], model.intercepts[k, d]], solution)
    heard = shares.T @ (full > 0)
    assert_close(model.noise, squares / heard if noise == "component" else squares.sum(0) / heard.sum(0))
    assert_close(model.covariances[1], np.cov(x.T, aweights=shares[:, 1], bias=True))
    assert_close(np.exp(model.log_weights), shares.mean(axis=0))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    seed=st.integers(0, 1000),
    count=st.integers(2, 60),
    components=st.integers(1, 8),
    noise=st.sampled_from(NOISES),
    weighting=st.sampled_from(WEIGHTINGS),
    own_coordinates=st.booleans(),
    temper=st.sampled_from([0, 0.01, 0.3, 1]),
    ridge=st.sampled_from([1e-4, 3]),
    floor=st.sampled_from([1e-4, 0.5]),
)
def test_objective_never_falls(
    seed, count, components, noise, weighting, own_coordinates, temper, ridge, floor
):
    rng = np.random.default_rng(seed)
    x, y, _ = sample(rng, random_model(rng), count)
    if own_coordinates:
        x = np.sin(x + rng.normal(size=(components, 1, 2)))
    seen = Observations(*weigh(rng, y, weighting)[:2])
    shares = rng.dirichlet(np.ones(components), count)
    # The steps are driven here because `fit` would stop at a fall, and so hide it.
    objective = []
    for _ in range(12):
        model = m_step(x, seen, shares, noise=noise, covariance_floor=floor, noise_floor=floor, ridge=ridge)
        shares, value = e_step(model, x, seen, temper=temper, ridge=ridge)
        objective.append(value)
    assert np.diff(objective).min() > -1e-8


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("noise", NOISES)
def test_known_parameters_are_recovered(rng, noise, dtype):
    truth = replace(random_model(rng, noise), centres=np.array([[-3.0, 0], [0, 2], [3, -1]]))
    x, y, _ = sample(rng, truth, 9000)
    result = fit(x, weigh(rng, y, "nan")[0].astype(dtype), 3, noise=noise)
    model, order = result.model, np.argsort(result.model.centres[:, 0])
    assert result.converged
    assert_close(model.log_weights[order], truth.log_weights, 0.05)
    assert_close(model.centres[order], truth.centres, 0.05)
    assert_close(model.covariances[order], truth.covariances, 0.06)
    assert_close(model.slopes[order], truth.slopes, 0.2)
    assert_close(model.predict(truth.centres), truth.predict(truth.centres), 0.15)
    assert_close(noise_of(model)[order] / noise_of(truth), 1, 0.06)


def test_report_describes_the_model_returned(rng):
    x, y, _ = sample(rng, random_model(rng), 200)
    result = fit(x, y, 5, temper=0.5, max_iterations=3, seed=2)
    shares, objective = e_step(result.model, x, Observations(y), temper=0.5)
    assert (result.iterations, result.converged) == (3, False)
    assert_close(result.responsibilities, shares)
    assert_close(result.objective[-1], objective)
    again = fit(x, y, 5, temper=0.5, max_iterations=3, responsibilities=kmeans(x, 5, seed=2))
    assert np.array_equal(again.objective, result.objective)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("noise", NOISES)
def test_taking_the_components_in_blocks_changes_nothing(rng, monkeypatch, noise, weighting):
    x, y, _ = sample(rng, random_model(rng), 150)
    y, weights, _ = weigh(rng, y, weighting)
    options = {"weights": weights, "noise": noise, "ridge": 0.1, "max_iterations": 3}
    whole = fit(x, y, 5, **options)
    monkeypatch.setattr("binloc.gllim.em.BLOCK_ENTRIES", 2 * len(x))
    in_blocks = fit(x, y, 5, **options)
    assert_close(in_blocks.objective, whole.objective)
    assert_close(in_blocks.model.predict(x), whole.model.predict(x))


def test_rotating_and_shifting_each_components_coordinates_changes_nothing(rng):
    x, y, _ = sample(rng, random_model(rng), 150)
    own = x @ np.linalg.qr(rng.normal(size=(4, 2, 2))).Q + rng.normal(size=(4, 1, 2)) * 100
    options = {"ridge": 0.1, "max_iterations": 5, "responsibilities": kmeans(x, 4)}
    shared, separate = (fit(points, y, 4, **options) for points in (x, own))
    assert_close(separate.objective, shared.objective)
    assert_close(separate.model.predict(own), shared.model.predict(x))


@given(exponents=st.lists(st.integers(-9, 9), min_size=2, max_size=2), single=st.booleans())
def test_the_units_of_x_change_nothing(exponents, single):
    rng, units = np.random.default_rng(5), 10.0 ** np.array(exponents)
    x, y, _ = sample(rng, random_model(rng), 150)
    y = y.astype(np.float32 if single else np.float64)
    plain, scaled = (fit(points, y, 4, max_iterations=5).model for points in (x, x * units))
    assert_close(scaled.predict(x * units), plain.predict(x), 1e-3)
    assert_close(scaled.posterior(y).mean() / units, plain.posterior(y).mean(), 1e-3)


def test_a_given_floor_is_in_units_of_x_squared(rng):
    x, y, _ = sample(rng, random_model(rng), 150)
    model = fit(x * [1e-3, 1], y, 2, covariance_floor=0.01, max_iterations=2).model
    assert_close(np.linalg.eigvalsh(model.covariances)[:, 0], 0.01)


def test_own_coordinates_follow_a_circle_across_its_seam(rng):
    def planes(angles):
        return np.angle(np.exp(1j * (angles - np.arange(12)[:, None] * np.pi / 6)))[..., None]

    def cues(angles):
        return np.column_stack([np.cos(angles), np.sin(angles)])

    angles, seam = rng.uniform(-np.pi, np.pi, 400), np.array([-np.pi, np.pi - 0.01])
    nearest = np.eye(12)[np.abs(planes(angles)[..., 0]).argmin(axis=0)]
    model = fit(planes(angles), cues(angles), 12, responsibilities=nearest).model
    assert_close(model.predict(planes(seam)), cues(seam), 0.02)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_float32_survives_large_offsets(rng, weighting):
    x, y, _ = sample(rng, random_model(rng, spread=4), 300)
    y, weights, _ = weigh(rng, (y + 1e5).astype(np.float32), weighting)
    single = fit(x + 1e4, y, 3, weights=weights, max_iterations=3).model
    double = fit(x, y.astype(np.float64) - 1e5, 3, weights=weights, max_iterations=3).model
    assert single.predict(x + 1e4).dtype == np.float32
    assert_close(single.noise, double.noise, 1e-3)
    assert_close(single.predict(x + 1e4) - 1e5, double.predict(x), 0.02)
    assert_close(single.posterior(y, weights).mean() - 1e4, double.posterior(y - 1e5, weights).mean(), 0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_give_finite_answers(rng, case, noise, dtype):
    fresh_x, fresh_y, _ = sample(rng, random_model(rng), 30)
    x, y = DEGENERATE[case](fresh_x, fresh_y)
    y = y.astype(dtype)
    for weights, ridge in [(None, None), (None, 0), (weigh(rng, y, "entries")[2] * ~np.isnan(y), 0)]:
        result = fit(x, y, 6, weights=weights, noise=noise, ridge=ridge, max_iterations=6)
        model = result.model
        posterior = model.posterior(y, weights)
        answers = [result.objective, model.predict(fresh_x), model.log_density(x, y, weights), *posterior]
        answers += [posterior.log_density(x), model.posterior(fresh_y[:, : y.shape[1]].astype(dtype)).mean()]
        assert np.isfinite(posterior.mode()).all()
        assert all(np.isfinite(answer).all() for answer in answers)
        assert (np.diff(result.objective) >= 0).all()
        assert_close(result.responsibilities.sum(axis=1), 1, 1e-6)


def test_an_empty_component_keeps_its_place_and_has_no_say(rng):
    x, y, k = sample(rng, random_model(rng), 90)
    padded, plain = (fit(x, y, n, responsibilities=np.eye(n)[k], max_iterations=4).model for n in (4, 3))
    assert len(padded.centres) == 4
    assert_close(padded.predict(x), plain.predict(x))
    assert_close(padded.posterior(y * 50).mean(), plain.posterior(y * 50).mean())


def test_memory_stays_far_below_a_dense_method(rng):
    count, components, cues = 200, 100, 3000
    x, y = rng.normal(size=(count, 2)), rng.normal(size=(count, cues)).astype(np.float32)
    weights = np.abs(y[::-1])
    tracemalloc.start()
    fit(x, y, components, weights=weights, max_iterations=1).model.posterior(y, weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < count * components * cues * y.itemsize / 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.zeros((4, 2))}, r"x must have shape \(5, L\) or \(2, 5, L\), not \(4, 2\)"),
        ({"x": np.zeros((3, 5, 2))}, "x must have shape"),
        ({"x": np.zeros((5, 0))}, "at least one coordinate"),
        ({"x": np.full((5, 2), np.nan)}, "x must be finite"),
        ({"x": np.zeros((0, 2)), "y": np.zeros((0, 3))}, "one point"),
        ({"y": np.zeros(5)}, "y must have shape"),
        ({"y": np.zeros((5, 3), complex)}, "real numbers"),
        ({"y": np.full((5, 3), np.inf)}, "y must be finite"),
        ({"y": np.full((5, 3), np.nan), "weights": np.ones(5)}, "y must be finite"),
        ({"weights": np.ones(3)}, "weights must have shape"),
        ({"weights": -np.ones(5)}, "weights must not be negative"),
        ({"responsibilities": np.ones((5, 3))}, "responsibilities must have shape"),
        ({"responsibilities": np.zeros((5, 2))}, "every observation"),
        ({"components": 0}, "components must be"),
        ({"noise": "full"}, "'shared' or 'component'"),
        ({"temper": np.nan}, "temper must be"),
        ({"covariance_floor": 0}, "covariance_floor must be"),
        ({"ridge": -1}, "ridge must be"),
    ],
)
def test_fit_names_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        fit(**{"x": np.zeros((5, 2)), "y": np.zeros((5, 3)), "components": 2} | change)


def test_model_names_bad_parameters_and_input(rng):
    model = random_model(rng)
    for field in fields(model):
        with pytest.raises(ValueError, match=f"{field.name} must be finite"):
            replace(model, **{field.name: getattr(model, field.name) * np.nan})
    with pytest.raises(ValueError, match="positive definite"):
        replace(model, covariances=-model.covariances)
    with pytest.raises(ValueError, match="noise must be positive"):
        replace(model, noise=0 * model.noise)
    with pytest.raises(ValueError, match=r"y must have shape \(N, 7\)"):
        model.posterior(np.zeros(7))
    with pytest.raises(ValueError, match="scatter must not be negative"):
        model.posterior(np.zeros((1, 7)), scatter=-np.ones((1, 7)))


def test_importing_needs_only_numpy():
    code = "import sys, binloc.gllim; print(sorted({'scipy', 'h5py', 'numpy.random'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
