"""Matrix products in which a row's bits do not depend on the other rows, or on how many there are.

BLAS picks its kernel, and so its rounding, by the shapes that it is given. Here it is always given the same
ones, so that a window has one answer, alone or in a batch.
"""

import numpy as np

# With AVX-512, four rows take no longer than one. Other kernels first copy the matrix, which undoes that.
_ROWS = 4 if "X86_V4" in np.show_config("dicts")["SIMD Extensions"].get("found", ()) else 1
# This many columns stay in a core's own cache while all the rows pass.
_COLUMNS = 64


def rowwise_product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """rows @ matrix, for a small matrix."""
    return (_in_blocks(rows, _ROWS) @ matrix).reshape(-1, matrix.shape[1])[: len(rows)]


class TiledVectors:
    """Many vectors (M, K), laid out so that the inner products with all of them are quick."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._count = len(vectors)
        self._tiles = np.ascontiguousarray(_in_blocks(vectors, _COLUMNS).mT)

    def products(self, rows: np.ndarray) -> np.ndarray:
        """rows @ vectors.T, as (N, M)."""
        by_tile = (_in_blocks(rows, _ROWS) @ self._tiles[:, None]).reshape(len(self._tiles), -1, _COLUMNS)
        return by_tile[:, : len(rows)].swapaxes(0, 1).reshape(len(rows), -1)[:, : self._count]


def _in_blocks(rows: np.ndarray, size: int) -> np.ndarray:
    """(blocks, size, K), with zeros to fill the last."""
    padded = np.zeros((len(rows) + -len(rows) % size, rows.shape[1]), rows.dtype)
    padded[: len(rows)] = rows
    return padded.reshape(-1, size, rows.shape[1])
