"""Arithmetic on very many tiny matrices, and on probabilities kept as logarithms.

Small axes come first here, so that each numpy call sweeps a whole batch. LAPACK would be called once for
each matrix, and its overhead is many times the work in a 3 x 3 system.
"""

from collections.abc import Iterable
from math import log, pi

import numpy as np

LOG_2PI = log(2 * pi)

# A pivot below this many roundings of its diagonal entry is mostly error. Raising it to that level keeps
# singular systems bounded, at the price of shrinking the solution along directions that were barely resolved.
PIVOT_FLOOR_ROUNDINGS = 32

# Smaller probabilities become zero, since their products would be denormal numbers, which slow BLAS many
# times over. The mass that is lost is about this much.
NEGLIGIBLE_PROBABILITY = 1e-12

# The lower triangle of a batch of symmetric matrices: (row, column) to an array over the batch.
type Triangle = dict[tuple[int, int], np.ndarray]


def pairs(size: int) -> list[tuple[int, int]]:
    """The (row, column) of each entry in a lower triangle, in the order in which triangles are stacked."""
    return [(i, j) for i in range(size) for j in range(i + 1)]


def triangle(matrices: np.ndarray) -> Triangle:
    """The lower triangle of (..., M, M) matrices."""
    return {(i, j): matrices[..., i, j] for i, j in pairs(matrices.shape[-1])}


def pair_products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left[i] * right[j] for each of `pairs`, stacked: (M, ...) and (M, ...) to (M (M + 1) / 2, ...)."""
    indices = pairs(len(left))
    products = np.empty((len(indices), *left.shape[1:]), left.dtype)
    for row, (i, j) in zip(products, indices, strict=True):
        np.multiply(left[i], right[j], out=row)
    return products


def product(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """stack @ matrix in one BLAS call, where numpy would make one for each leading index."""
    return np.tensordot(stack, matrix, 1)


def dot(left: Iterable[np.ndarray], right: Iterable[np.ndarray]) -> np.ndarray:
    """The inner product over the first axis."""
    first, *rest = (a * b for a, b in zip(left, right, strict=True))
    return sum(rest, first)


class Factors:
    """The L D L' factors of a batch of positive semi-definite matrices."""

    def __init__(self, matrices: Triangle, precision: np.dtype | type = np.float64) -> None:
        """`precision` is the type whose rounding errors the entries carry."""
        limits = np.finfo(precision)
        self.size = max(matrices)[0] + 1
        self.lower: Triangle = {}
        self.pivots: list[np.ndarray] = []
        rest = dict(matrices)
        for j in range(self.size):
            floor = matrices[j, j] * (PIVOT_FLOOR_ROUNDINGS * limits.eps) + limits.tiny
            self.pivots.append(np.maximum(rest[j, j], floor))
            for i in range(j + 1, self.size):
                self.lower[i, j] = rest[i, j] / self.pivots[j]
                for column in range(j + 1, i + 1):
                    rest[i, column] = rest[i, column] - self.lower[i, j] * rest[column, j]

    def _forward(self, vectors: Iterable[np.ndarray]) -> list[np.ndarray]:
        rows = list(vectors)
        for i, j in pairs(self.size):
            if j < i:
                rows[i] = rows[i] - self.lower[i, j] * rows[j]
        return rows

    def solve(self, vectors: Iterable[np.ndarray]) -> np.ndarray:
        """matrix^-1 vector, for (M, ...) vectors."""
        rows = [row / pivot for row, pivot in zip(self._forward(vectors), self.pivots, strict=True)]
        for i, j in reversed(pairs(self.size)):
            if j < i:
                rows[j] = rows[j] - self.lower[i, j] * rows[i]
        return np.stack(rows)

    def inverse(self) -> np.ndarray:
        """The inverse matrices, (M, M, ...)."""
        return np.stack([self.solve(column) for column in np.eye(self.size)])

    def log_determinant(self) -> np.ndarray:
        return sum(map(np.log, self.pivots[1:]), np.log(self.pivots[0]))

    def log_gaussian(self, offsets: np.ndarray) -> np.ndarray:
        """The log density at (M, ...) offsets from the mean, with these matrices as covariances."""
        rows = self._forward(offsets)
        scaled = (row * (-0.5 / pivot) for row, pivot in zip(rows, self.pivots, strict=True))
        return dot(rows, scaled) - 0.5 * (self.log_determinant() + self.size * LOG_2PI)


def probabilities(logs: np.ndarray) -> np.ndarray:
    """exp(logs), with negligible values as exact zeros."""
    least = log(NEGLIGIBLE_PROBABILITY)
    return np.exp(logs, out=np.zeros_like(logs), where=logs > least)


def log_sum(logs: np.ndarray) -> np.ndarray:
    """log(sum(exp(logs))) over the first axis."""
    peak = logs.max(axis=0)
    return peak + np.log(probabilities(logs - peak).sum(axis=0))
