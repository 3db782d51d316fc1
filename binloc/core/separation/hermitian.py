"""Hermitian 2 x 2 matrices as four real numbers, on the last axis.

(a, b, c, d) stands for [[a + b, c + jd], [c - jd, a - b]]: a is the mean power of the two channels, and
(b, c, d) points to where the sound comes from, with length a for a single plane wave and 0 for none.
Sums over talkers or frames are then real matrix products, and inverses need no solver.
"""

import numpy as np

IDENTITY = np.array([1, 0, 0, 0], np.float32)
# Multiplying by these gives the adjugate: the inverse times the determinant.
ADJUGATE = np.array([1, -1, -1, -1], np.float32)
# The greatest length of (b, c, d) over a. Nearer 1 allows deeper nulls than 33 dB, but float32 then
# loses the determinant to rounding.
MAX_COHERENCE = 0.999
_LEAST_POWER = 1e-12


def from_spectra(spectra: np.ndarray) -> np.ndarray:
    """Matrices (..., 4) from spectra (4, ...). Each of the four numbers stays contiguous in memory."""
    left, right, real, imag = spectra
    return np.moveaxis(np.stack([(left + right) / 2, (left - right) / 2, real, imag]), 0, -1)


def to_complex(matrices: np.ndarray) -> np.ndarray:
    """The same matrices written out, (..., 2, 2)."""
    a, b, c, d = np.moveaxis(matrices, -1, 0)
    return np.stack([a + b, c + 1j * d, c - 1j * d, a - b], axis=-1).reshape(*a.shape, 2, 2)


def mixed_determinant(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Half the trace of x adj(y), (..., 1)."""
    return (
        x[..., :1] * y[..., :1]
        - x[..., 1:2] * y[..., 1:2]
        - x[..., 2:3] * y[..., 2:3]
        - x[..., 3:] * y[..., 3:]
    )


def determinant(x: np.ndarray) -> np.ndarray:
    """(..., 1)."""
    return mixed_determinant(x, x)


def sandwich(outer: np.ndarray, adjugate: np.ndarray) -> np.ndarray:
    """outer @ inner @ outer, given the adjugate of inner."""
    return 2 * mixed_determinant(outer, adjugate) * outer - determinant(outer) * adjugate


def geometric_mean(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The positive definite m for which m @ inv(x) @ m = y."""
    root_x, root_y = np.sqrt(determinant(x)), np.sqrt(determinant(y))
    total = x / root_x + y / root_y
    return total * np.sqrt(root_x * root_y / determinant(total))


def conditioned(x: np.ndarray) -> np.ndarray:
    """x with just enough added to its diagonal to be safely positive definite."""
    least = np.linalg.norm(x[..., 1:], axis=-1, keepdims=True) / MAX_COHERENCE + _LEAST_POWER
    return np.concatenate([np.maximum(x[..., :1], least), x[..., 1:]], axis=-1)


def unit_power(x: np.ndarray) -> np.ndarray:
    return x / x[..., :1]


def with_coherence(x: np.ndarray, coherence: float) -> np.ndarray:
    """x with all but that share of its power made directionless."""
    return x * np.array([1, coherence, coherence, coherence], x.dtype)
