"""Choose the number of components, by BIC or by the likelihood of held-out observations."""

from collections.abc import Iterable
from math import log
from typing import Any, NamedTuple

import numpy as np

from binloc.gllim.algebra import log_sum
from binloc.gllim.em import EMPTY_LOG_WEIGHT, Fit, fit
from binloc.gllim.inputs import Observations, columns, finite
from binloc.gllim.latent import LatentGllim
from binloc.gllim.latent_em import fit_latent, members
from binloc.gllim.model import Gllim


class Choice(NamedTuple):
    """The best number of components, its fit to all the observations, and how every candidate scored."""

    components: int
    fit: Fit[Any]
    scores: dict[int, float]  # lower is better


def choose_components(
    x: np.ndarray,
    y: np.ndarray,
    candidates: Iterable[int],
    *,
    criterion: str = "bic",
    folds: int = 5,
    latents: int = 0,
    groups: np.ndarray | None = None,
    weights: np.ndarray | None = None,
    seed: int = 0,
    **options: Any,
) -> Choice:
    """Fit x, (N,) or (N, L), to y (N, D) with each number of components in `candidates`, and keep the best.

    criterion: "bic" scores -2 sum_n log p(x_n, y_n) + parameters log N. "held_out" scores the mean of
        -log p(x_n, y_n), each under a model fitted to the other `folds`.
    latents: how many latent values the model has. With any, the fits are those of `fit_latent`.
    groups: labels (N,) of observations that are held out together, and that share any latent values.
    weights, seed, options: as for `fit`. The seed also draws the folds.
    """
    seen = Observations(y, weights)
    x, y = finite("x", columns(x), (seen.count, "L")), np.asarray(y)
    if not (candidates := sorted(set(candidates))):
        raise ValueError("candidates must hold at least one number of components")
    if criterion not in ("bic", "held_out"):
        raise ValueError(f"criterion must be 'bic' or 'held_out', not {criterion!r}")
    if criterion == "bic" and groups is not None:
        raise ValueError(
            "BIC takes the observations to be independent; with groups, give criterion='held_out'"
        )

    def fitted(components: int, rows: np.ndarray) -> Fit[Any]:
        settings: dict[str, Any] = options | {"weights": _some(weights, rows), "seed": seed}
        if latents:
            return fit_latent(x[rows], y[rows], components, latents, groups=_some(groups, rows), **settings)
        return fit(x[rows], y[rows], components, **settings)

    def cost(model: Gllim | LatentGllim, rows: np.ndarray) -> float:
        """-sum_n log p(x_n, y_n)."""
        base = model.base if isinstance(model, LatentGllim) else model
        log_x = log_sum(base.log_prior(base.offsets(x[rows])))
        return -float(np.sum(log_x + model.log_density(x[rows], y[rows], _some(weights, rows))))

    everything = np.arange(seen.count)
    if criterion == "bic":
        models = ((components, fitted(components, everything).model) for components in candidates)
        scores = {
            k: 2 * cost(model, everything) + _parameters(model) * log(seen.count) for k, model in models
        }
    else:
        splits = [(np.setdiff1d(everything, held), held) for held in _folds(groups, seen.count, folds, seed)]
        scores = {
            k: sum(cost(fitted(k, kept).model, held) for kept, held in splits) / seen.count
            for k in candidates
        }
    # Fitting the best again costs less than keeping every candidate's responsibilities.
    best = min(scores, key=scores.__getitem__)
    return Choice(best, fitted(best, everything), scores)


def _some(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else np.asarray(values)[rows]


def _folds(groups: np.ndarray | None, count: int, folds: int, seed: int) -> list[np.ndarray]:
    """The indices in each fold, which holds whole groups."""
    units = members(np.arange(count) if groups is None else groups, count)
    if not 2 <= folds <= len(units):
        kind = "observations" if groups is None else "groups"
        raise ValueError(f"folds must be from 2 to the number of {kind}, {len(units)}, not {folds}")
    order = np.random.default_rng(seed).permutation(len(units))
    return [np.concatenate([units[n] for n in order[fold::folds]]) for fold in range(folds)]


def _parameters(model: Gllim | LatentGllim) -> int:
    """How many are free. Empty components have none, and rotating w changes nothing."""
    base, latents = (model.base, model.loadings.shape[2]) if isinstance(model, LatentGllim) else (model, 0)
    _, cues, size = base.slopes.shape
    components = int(np.sum(base.log_weights > EMPTY_LOG_WEIGHT))
    rank = min(latents, cues)
    region = 1 + size + size * (size + 1) // 2
    maps = cues * (1 + size + rank) - rank * (rank - 1) // 2
    return components * (region + maps) - 1 + cues * (components if base.noise.ndim == 2 else 1)
