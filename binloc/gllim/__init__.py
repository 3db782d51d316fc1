"""Gaussian locally linear mapping (GLLiM) on arrays. See docs/gllim.md.

A point x of L coordinates produces D cues y through one of K affine maps:

    p(k) = pi_k      p(x | k) = N(c_k, Gamma_k)      p(y | x, k) = N(A_k x + b_k, Sigma_k)

`fit` learns this from N pairs, and `Gllim.posterior` inverts it. The letters N, K, L and D name the same
axes throughout. Points are (N, L), or (K, N, L) where each component has coordinates of its own.

After Deleforge, Forbes and Horaud, "High-dimensional regression with Gaussian mixtures and partially-latent
response variables" (Statistics and Computing, 2014).
"""

from binloc.gllim.em import Fit, e_step, fit, kmeans, m_step
from binloc.gllim.inputs import Observations
from binloc.gllim.model import Gllim, Mixture

__all__ = ["Fit", "Gllim", "Mixture", "Observations", "e_step", "fit", "kmeans", "m_step"]
