"""Hermitian 2 x 2 matrices as four real numbers, on the first axis.

(a, b, c, d) stands for [[a + b, c + jd], [c - jd, a - b]]: a is the mean power of the two channels, and
(b, c, d) points to where the sound comes from, with length a for a single plane wave and 0 for none.
Sums over talkers or frames are then real matrix products, and inverses need no solver.
"""

import numpy as np

# The greatest length of (b, c, d) over a. Nearer 1 allows deeper nulls than 33 dB, but float32 then
# loses the determinant to rounding.
MAX_COHERENCE = 0.999
_LEAST_POWER = 1e-12


def from_spectra(spectra: np.ndarray) -> np.ndarray:
    """Matrices (4, ...) from spectra (4, ...)."""
    left, right, real, imag = spectra
    return np.stack([(left + right) / 2, (left - right) / 2, real, imag])


def times(x: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """x @ vectors, for complex vectors (2, ...)."""
    (a, b, c, d), (first, second) = x, vectors
    cross = c + 1j * d
    return np.stack([(a + b) * first + cross * second, cross.conj() * first + (a - b) * second])


def adjugate(x: np.ndarray) -> np.ndarray:
    """The inverse times the determinant."""
    return with_coherence(x, -1)


def mixed_determinant(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Half the trace of x adj(y)."""
    return x[0] * y[0] - np.einsum("i...,i...->...", x[1:], y[1:])


def determinant(x: np.ndarray) -> np.ndarray:
    return mixed_determinant(x, x)


def sandwich(outer: np.ndarray, adjugate: np.ndarray) -> np.ndarray:
    """outer @ inner @ outer, given the adjugate of inner."""
    return 2 * mixed_determinant(outer, adjugate) * outer - determinant(outer) * adjugate


def geometric_mean(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The positive definite m for which m @ inv(x) @ m = y."""
    root_x, root_y = np.sqrt(determinant(x)), np.sqrt(determinant(y))
    total = x / root_x + y / root_y
    return total * np.sqrt(root_x * root_y / determinant(total))


def overshot(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Twice the step from `old` to `new`, at the power of `new`: EM's steps are short, and keep their way."""
    further = sandwich(new.astype(np.float64), old.astype(np.float64))
    return conditioned(new[0] * unit_power(further)).astype(np.float32)


def conditioned(x: np.ndarray) -> np.ndarray:
    """x with just enough added to its diagonal to be safely positive definite."""
    least = np.sqrt(np.einsum("i...,i...->...", x[1:], x[1:])) / MAX_COHERENCE + _LEAST_POWER
    return np.concatenate([np.maximum(x[:1], least), x[1:]])


def unit_power(x: np.ndarray) -> np.ndarray:
    return x / x[0]


def with_coherence(x: np.ndarray, coherence: np.ndarray | float) -> np.ndarray:
    """x with all but that share of its power made directionless."""
    return np.concatenate([x[:1], coherence * x[1:]])


def mixed(matrices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sum_p matrices[:, p, f] weights[p, f, t], as (4, F, T)."""
    return _in_each_subband(matrices, weights)


def traces(matrices: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Half the trace of matrices[:, p, f] @ bins[:, f, t], as (P, F, T)."""
    return _in_each_subband(matrices.swapaxes(0, 1), bins)


def scatter(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sum_t bins[:, f, t] weights[p, f, t], as (4, P, F)."""
    return np.ascontiguousarray((bins.swapaxes(0, 1) @ weights.transpose(1, 2, 0)).transpose(1, 2, 0))


def _in_each_subband(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(I, J, F) times (J, F, T). Each plane of the product is contiguous, which elementwise steps need."""
    product = np.empty((len(left), *right.shape[1:]), np.float32)
    np.matmul(np.ascontiguousarray(left.transpose(2, 0, 1)), right.swapaxes(0, 1), out=product.swapaxes(0, 1))
    return product
