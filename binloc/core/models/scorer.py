"""The learnt scorer: one small network for every head, which enters it as an input.

A window's encoder says how far to trust the fine term in each band and what the window holds. It also sets
up a layer for each direction, which compares the window's band cues y with those expected there, mu:

    hidden(doa) = relu(sum_j t_j [Q_j (y_j - mu_j)^2 + L_j (y_j - mu_j)] + sum_k u_k E_k e_k(doa) + shift)

`xp` is numpy, or jax.numpy when `make weights` learns the weights. docs/method.md describes how it does.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import log
from typing import Any, NamedTuple

import numpy as np

from binloc.core.space.products import rowwise_product

type Array = Any
# What a window may hold. `Scorer.classes` follows this order.
CLASSES = ("source", "nothing", "inverted", "dead", "mono", "late")
# The fine term is never sharpened by more than e to this power, since a perfect fit may be luck.
_MOST_LOG_ALPHA = 3.0
# No sweep or error is more than a full turn.
_MOST_LOG_DEG = log(360)
# Nats beyond which one direction is simply better than another.
_MOST_GAIN = 20.0


class Encoding(NamedTuple):
    """What the scorer makes of N windows."""

    hidden: Array  # (N, width)
    alpha: Array  # (N, parts) the inverse temperature of each part of the fine term
    imbalance: Array  # (N, bands) nepers by which the nearer ear's channel has too much gain
    classes: Array  # (N, CLASSES) log probabilities
    several: Array  # (N,) the log odds of more than one source
    moving: Array  # (N,) the log odds that it moves, as the head hears it
    outside: Array  # (N,) what `Scorer.outside` starts from
    log_sweep_deg: Array  # (N,) of how far it goes, if it moves
    log_error_deg: Array  # (N,) of the error to add to the radius


@dataclass(frozen=True, eq=False)
class Scorer:
    """Weights by name, and the forward pass."""

    weights: Mapping[str, Array]
    xp: Any = np
    product: Callable[[Array, Array], Array] = rowwise_product

    def encode(self, window: Array) -> Encoding:
        """From the inputs (N, inputs) of `ScorerInputs.windows`."""
        xp = self.xp
        hidden = self._swish(self._layer("window_1", window))
        hidden = hidden + self._swish(self._layer("window_2", hidden))
        alpha, verdicts = self._layer("alpha", hidden), self._layer("verdicts", hidden)
        logits = verdicts[:, : len(CLASSES)] - verdicts[:, : len(CLASSES)].max(axis=1, keepdims=True)
        return Encoding(
            hidden,
            xp.exp(xp.minimum(alpha[:, :1] + alpha[:, 1:], _MOST_LOG_ALPHA)),
            self._layer("imbalance", hidden),
            logits - xp.log(xp.exp(logits).sum(axis=1, keepdims=True)),
            *verdicts[:, len(CLASSES) : -2].T,
            *xp.minimum(verdicts[:, -2:], _MOST_LOG_DEG).T,
        )

    def embed(self, direction: Array) -> Array:
        """[mu^2, mu, e] from the inputs (..., directions, inputs) of `ScorerInputs.directions`."""
        w, mu = self.weights, direction[..., : len(self.weights["linear"])]
        hidden = self._swish(direction @ w["direction_1"] + w["direction_1_bias"])
        return self.xp.concatenate([mu * mu, mu, hidden @ w["direction_2"] + w["direction_2_bias"]], axis=-1)

    def coarse(self, hidden: Array, cues: Array, embedded: Array) -> Array:
        """g, as (N, directions), for the windows' band cues (N, J) and `embed`'s ([N,] directions, ...)."""
        w, xp = self.weights, self.xp
        trust = 1 + xp.tanh(self._layer("trust", hidden))
        y = cues * w["cue_scale"] + self._layer("cue_shift", hidden)
        # The square is expanded, so that all directions are one product.
        coefficients = xp.concatenate(
            [
                trust[..., None] * w["quadratic"],
                -2 * (trust * y)[..., None] * w["quadratic"] - trust[..., None] * w["linear"],
                self._layer("match", hidden)[..., None] * w["embedding"],
            ],
            axis=1,
        )
        shift = self._layer("shift", hidden) + self.product(trust * y, w["linear"])
        shift += self.product(trust * y * y, w["quadratic"])
        first = embedded @ coefficients + shift[:, None]
        second = xp.maximum(first, 0) @ w["pair"] + self._layer("pair_shift", hidden)[:, None]
        return xp.maximum(second, 0) @ w["score"] + first @ w["skip"]

    def outside(self, encoding: Encoding, gains: Array, uncovered: Array) -> Array:
        """The log odds (N,) that the source is beyond what the model covers.

        `gains` (N, points) is g round the window's cone, with the population's cues, less g at the model's
        best direction. Of those points, only the `uncovered` count.
        """
        gains = self.xp.where(uncovered, gains.clip(-_MOST_GAIN, _MOST_GAIN), -_MOST_GAIN)
        return encoding.outside + self.xp.log(self.xp.exp(gains).sum(axis=1))

    def _layer(self, name: str, rows: Array) -> Array:
        return self.product(rows, self.weights[name]) + self.weights[f"{name}_bias"]

    def _swish(self, x: Array) -> Array:
        return x * (0.5 + 0.5 * self.xp.tanh(0.5 * x))
