"""Random GLLiMs with correlated, asymmetric parameters, data from them, and slow, dense formulas."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, norm

from binloc.gllim import Gllim

NOISES = ["shared", "component"]
WEIGHTINGS = ["none", "nan", "rows", "entries"]


def random_model(rng, noise="shared", components=3, cues=7, size=2, spread=1.0):
    roots = rng.normal(size=(components, size, size)) * 0.5
    return Gllim(
        np.log(rng.dirichlet(np.full(components, 8.0))),
        rng.normal(size=(components, size)) * spread + 1,
        roots @ roots.mT + 0.2 * np.eye(size),
        rng.normal(size=(components, cues, size)),
        rng.normal(size=(components, cues)) + 3,
        rng.uniform(0.5, 3, cues if noise == "shared" else (components, cues)),
    )


def noise_of(model):
    return np.broadcast_to(model.noise, model.intercepts.shape)


def sample(rng, model, count):
    k = rng.choice(len(model.centres), count, p=np.exp(model.log_weights))
    steps = rng.normal(size=(count, model.centres.shape[1], 1))
    x = model.centres[k] + (np.linalg.cholesky(model.covariances)[k] @ steps)[..., 0]
    y = (model.slopes[k] @ x[..., None])[..., 0] + model.intercepts[k]
    return x, y + rng.normal(size=y.shape) * np.sqrt(noise_of(model)[k]), k


def weigh(rng, y, weighting):
    """y with its gaps, the weights to pass, and the (N, D) weights that those stand for."""
    if weighting == "none":
        return y, None, np.ones(y.shape)
    shape = (len(y), 1) if weighting == "rows" else y.shape
    full = np.broadcast_to(rng.uniform(0.2, 4, shape) * (rng.random(shape) > 0.25), y.shape)
    y = np.where(full > 0, y, np.nan)
    if weighting == "nan":
        return y, None, (full > 0) * 1.0
    return y, full[:, 0] if weighting == "rows" else full, full


def dense_terms(model, x, y, weights):
    """log p(x, k) and log p(y | x, k), each (N, K), and the (K, N, D) predictions."""
    x = np.broadcast_to(x, (len(model.centres), *x.shape[-2:]))
    regions = zip(x, model.centres, model.covariances, strict=True)
    prior = np.stack([multivariate_normal(c, g).logpdf(points) for points, c, g in regions], axis=-1)
    means = x @ model.slopes.mT + model.intercepts[:, None]
    spread = np.sqrt(noise_of(model)[:, None] / np.where(weights > 0, weights, 1))
    cues = np.where(weights > 0, norm.logpdf(y, means, spread), 0).sum(axis=-1)
    return prior + model.log_weights, cues.T, means


def dense_posterior(model, y, variances):
    """Condition each joint Gaussian on the entries of y that are not NaN, given their (K, D) variances."""
    heard = ~np.isnan(y)
    logs, means, covariances = [], [], []
    for k, (centre, region) in enumerate(zip(model.centres, model.covariances, strict=True)):
        slopes = model.slopes[k, heard]
        expected = slopes @ centre + model.intercepts[k, heard]
        total = np.diag(variances[k, heard]) + slopes @ region @ slopes.T
        gain = region @ slopes.T @ np.linalg.inv(total)
        logs.append(multivariate_normal(expected, total).logpdf(y[heard]) if heard.any() else 0)
        means.append(centre + gain @ (y[heard] - expected))
        covariances.append(region - gain @ slopes @ region)
    logs = model.log_weights + logs
    return logs - logsumexp(logs), np.array(means), np.array(covariances)


def assert_close(actual, expected, tolerance=1e-8):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=False)


DEGENERATE = {
    "collinear": lambda x, y: (x[:, :1] * [1, -2], y),
    "collinear and vast": lambda x, y: (x[:, :1] * [1e6, -2e6], y),
    "duplicates": lambda x, y: (np.tile(x[:3], (10, 1)), np.tile(y[:3], (10, 1))),
    "one place": lambda x, y: (np.full_like(x, 0.1), y),
    "fewer points than components": lambda x, y: (x[:4], y[:4]),
    "one point": lambda x, y: (x[:1], y[:1]),
    "one cue": lambda x, y: (x, y[:, :1]),
    "a constant cue": lambda x, y: (x, np.where(np.arange(7) == 2, 0.1, y)),
    "all cues zero": lambda x, y: (x, 0 * y),
    "no noise": lambda x, y: (x, x @ y[:2]),
    "a cue never heard": lambda x, y: (x, np.where(np.arange(7) == 2, np.nan, y)),
    "nothing heard": lambda x, y: (x, y * np.nan),
    "large offset": lambda x, y: (x, y + 1e12),
    "tiny cues": lambda x, y: (x, y * 1e-20),
}
