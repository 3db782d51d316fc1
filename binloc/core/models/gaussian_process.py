"""Gaussian-process interpolation over directions, which fills the gaps between recordings."""

from typing import NamedTuple

import numpy as np

from binloc.core.features.cues import smooth

# The distance over which aligned cues stay alike. Accuracy hardly depends on it.
LENGTH_DEG = 40.0
# The variance of an offset and of a linear trend. More would carry a trend further past the last site.
TREND_SHARE = 0.3
# The noise to choose among, as shares of the signal's variance: from exact interpolation to none.
NOISE_SHARES = 10.0 ** np.arange(-3.5, 2.2, 0.8)
# The size of the errors is taken from the sites within about this distance.
ERROR_REACH_DEG = 30.0
# How alike the two sides may be: not at all, as in a person, or as in a dummy, or exactly.
SYMMETRIES = (0.0, 0.7, 0.95, 0.9999)
_CHOICE_REACH = 8
_MIRROR = np.array([1, -1, 1])


class Kriging(NamedTuple):
    """A fitted process. `residuals` are those of each site when it is left out."""

    sites: np.ndarray  # (N, 3)
    mean: np.ndarray  # (rows, columns)
    coefficients: np.ndarray  # (N, rows, columns)
    residuals: np.ndarray  # (N, rows, columns)
    mirroring: np.ndarray  # (rows,) each row's correlation with its value in the mirrored direction
    noise: float  # the usual share among the columns
    error: float  # the mean log of the squared residuals

    def predict(self, doa: np.ndarray) -> np.ndarray:
        """The values (M, rows, columns) at other directions."""
        values = np.empty((len(doa), *self.mean.shape), np.float32)
        for rows, matrix in _kernels(doa, self.sites, self.mirroring):
            values[:, rows] = self.mean[rows] + np.tensordot(matrix, self.coefficients[:, rows], 1)
        return values

    def squared_error(self, doa: np.ndarray) -> np.ndarray:
        """What to expect of `predict`: the process's variance there, at the scale of the residuals nearby."""
        own = kernel(self.sites, self.sites) + TREND_SHARE
        precision = np.linalg.inv(own + self.noise * np.eye(len(own)))
        across = kernel(doa, self.sites) + TREND_SHARE
        variance = own[0, 0] + self.noise - np.vecdot(across @ precision, across)
        cosine = doa @ self.sites.T
        nearby = np.exp((cosine - cosine.max(axis=1, keepdims=True)) / np.radians(ERROR_REACH_DEG) ** 2)
        nearby *= (variance / (nearby @ (1 / np.diag(precision))))[:, None]
        return np.tensordot(nearby.astype(np.float32), self.residuals**2, 1)


def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Matern 3/2 on the chord, plus a linear trend that carries on past the last site."""
    cosine = a @ b.T
    distance = np.sqrt(np.maximum(2 - 2 * cosine, 0)) * (3**0.5 / np.radians(LENGTH_DEG))
    return (1 + distance) * np.exp(-distance) + TREND_SHARE * cosine


def _kernels(a: np.ndarray, b: np.ndarray, mirroring: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Masks of the rows that mirror alike, each with its covariances. Any row may have an offset."""
    direct, mirrored = kernel(a, b) + TREND_SHARE, kernel(a * _MIRROR, b) if mirroring.any() else 0
    return [(mirroring == each, direct + each * mirrored) for each in np.unique(mirroring)]


def fit(sites: np.ndarray, values: np.ndarray, mirroring: np.ndarray, centred: bool = False) -> Kriging:
    """Interpolate values (N, rows, columns) about their mean, or about zero if they are `centred` already.

    Nearby columns choose their noise by leave-one-out error.
    """
    mean = values.mean(axis=0) * (not centred)
    systems = []
    for rows, matrix in _kernels(sites, sites, mirroring):
        spectrum, basis = np.linalg.eigh(matrix)
        projected = np.tensordot(basis.T, (values - mean)[:, rows], 1)
        systems.append(
            (rows, np.maximum(spectrum, 0), basis.astype(np.float32), projected.astype(np.float32))
        )

    coefficients, residuals, trial, missed = np.zeros((4, *values.shape), np.float32)
    least, chosen = np.full((2, values.shape[2]), np.inf)
    for noise in NOISE_SHARES:
        for rows, spectrum, basis, projected in systems:
            scaled = basis / (spectrum + noise).astype(np.float32)
            trial[:, rows] = np.tensordot(scaled, projected, 1)
            missed[:, rows] = trial[:, rows] / np.einsum("ij,ij->i", scaled, basis)[:, None, None]
        # The mean of the logarithm stands for the usual direction, not for the few in a notch.
        error = smooth(np.log(np.einsum("nrc,nrc->nc", missed, missed) + 1e-4).mean(axis=0), _CHOICE_REACH)
        better = error < least
        least, chosen[better] = np.minimum(error, least), noise
        np.copyto(coefficients, trial, where=better)
        np.copyto(residuals, missed, where=better)
    return Kriging(
        sites, mean, coefficients, residuals, mirroring, float(np.median(chosen)), float(least.mean())
    )


def best_symmetry(sites: np.ndarray, values: np.ndarray, parity: np.ndarray, centred: bool) -> float:
    """How alike the sides are, by leave-one-out error. `parity` is 1 for even rows and -1 for odd ones."""
    return min(SYMMETRIES, key=lambda each: fit(sites, values, each * parity, centred).error)
