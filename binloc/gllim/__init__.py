"""Gaussian locally linear mapping (GLLiM) on arrays. See docs/gllim.md.

A point x of L coordinates produces D cues y through one of K affine maps:

    p(k) = pi_k      p(x | k) = N(c_k, Gamma_k)      p(y | x, k) = N(A_k x + b_k, Sigma_k)

`fit` learns this from N pairs, and `Gllim.posterior` inverts it. The letters N, K, L and D name the same
axes throughout. Points are (N, L), or (K, N, L) where each component has coordinates of its own.
`fit_latent` adds a term B_k w, for M values w that are never observed.

Wrong shapes and values that are not finite raise ValueError. `predict` follows the type of `slopes`, which
`fit` takes from y.

After Deleforge, Forbes and Horaud, "High-dimensional regression with Gaussian mixtures and partially-latent
response variables" (Statistics and Computing, 2014).
"""

import importlib
from typing import TYPE_CHECKING, Any

from binloc.gllim.inputs import Observations
from binloc.gllim.model import Gllim, Mixture

if TYPE_CHECKING:
    from binloc.gllim.em import Fit, e_step, fit, kmeans, m_step
    from binloc.gllim.latent import Gaussian, LatentGllim
    from binloc.gllim.latent_em import fit_latent
    from binloc.gllim.selection import Choice, choose_components
    from binloc.gllim.storage import load, save

# These load on first use, since inverting a plain model needs none of them.
_HOMES = {
    **dict.fromkeys(["Fit", "e_step", "fit", "kmeans", "m_step"], "em"),
    "Gaussian": "latent",
    "LatentGllim": "latent",
    "fit_latent": "latent_em",
    "Choice": "selection",
    "choose_components": "selection",
    "load": "storage",
    "save": "storage",
}
__all__ = [
    "Choice",
    "Fit",
    "Gaussian",
    "Gllim",
    "LatentGllim",
    "Mixture",
    "Observations",
    "choose_components",
    "e_step",
    "fit",
    "fit_latent",
    "kmeans",
    "load",
    "m_step",
    "save",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
