"""Check the caller's arrays, and put them in the form that the matrix products need."""

from functools import cached_property
from math import inf

import numpy as np

from binloc.gllim.algebra import LOG_2PI

# A cue or coordinate that spreads over fewer roundings of its own size than this counts as constant. Fewer
# would let rounding error pass for a very precise one.
CONSTANT_ROUNDINGS = 4


def floats(name: str, values: np.ndarray, *shapes: tuple[int | str, ...]) -> np.ndarray:
    """`values` as float32 if they are that, or else float64. A letter in a shape stands for any length."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    for shape in shapes:
        if len(shape) == array.ndim and all(
            isinstance(wanted, str) or wanted == found
            for wanted, found in zip(shape, array.shape, strict=True)
        ):
            return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    expected = " or ".join(str(shape).replace("'", "") for shape in shapes)
    raise ValueError(f"{name} must have shape {expected}, not {array.shape}")


def finite(name: str, values: np.ndarray, *shapes: tuple[int | str, ...]) -> np.ndarray:
    """As `floats`, and without NaN or infinity."""
    array = floats(name, values, *shapes)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite")
    return array


def non_negative(name: str, values: np.ndarray, *shapes: tuple[int | str, ...]) -> np.ndarray:
    """As `finite`, and with nothing below zero."""
    array = finite(name, values, *shapes)
    if array.min(initial=0) < 0:
        raise ValueError(f"{name} must not be negative")
    return array


def check_positive(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 < value < inf:
            raise ValueError(f"{name} must be finite and above zero, not {value}")


def check_non_negative(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < inf:
            raise ValueError(f"{name} must be finite and not negative, not {value}")


def columns(x: np.ndarray, size: int | str = "L") -> np.ndarray:
    """Points (N,) as (N, 1), unless more coordinates are expected. Other shapes are left alone."""
    x = np.asarray(x)
    return x[:, None] if x.ndim == 1 and size in (1, "L") else x


def coordinates(x: np.ndarray, components: int, count: int | str = "N", size: int | str = "L") -> np.ndarray:
    """Points (N,), (N, L) or (K, N, L), as float64 (L, 1, N) or (L, K, N)."""
    x = finite("x", columns(x, size), (count, size), (components, count, size))
    if not x.shape[-1]:
        raise ValueError("x must have at least one coordinate")
    return np.ascontiguousarray((x if x.ndim == 3 else x[None]).transpose(2, 0, 1), np.float64)


def spreads(points: np.ndarray) -> np.ndarray:
    """The variance (L,) of each coordinate of points (L, K, N). A constant one borrows that of the rest."""
    rounding = (CONSTANT_ROUNDINGS * np.finfo(np.float64).eps * np.abs(points).max(axis=(1, 2))) ** 2
    variances = (points - points[..., :1]).var(axis=2).mean(axis=1)
    return _or_borrowed(variances, variances > rounding)


def _or_borrowed(variances: np.ndarray, varying: np.ndarray) -> np.ndarray:
    return np.where(varying, variances, variances[varying].mean() if varying.any() else 1.0)


def regressors(offsets: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """(L, K, N) offsets from the centres behind a row of ones, which carries the intercept: (1 + L, K, N)."""
    return np.concatenate([np.ones_like(offsets[:1], dtype), offsets], dtype=dtype)


class Observations:
    """Cues y (N, D) and their weights, checked and prepared once for any number of EM steps.

    An entry of weight w is the mean of w frames, so its noise variance is Sigma / w. Weights are (N,) or
    (N, D) and need not be whole. Weight 0 marks a missing entry, and so does NaN when there are no weights.

    Squared residuals are expanded into matrix products, whose terms cancel. Cues are therefore kept as
    deviations from an `origin` (D,), by default their mean, so that an offset costs no precision.

    `weights` and `heard` (1 or 0) are (N, D), or (N, 1) where the columns would all be the same.
    """

    def __init__(
        self, y: np.ndarray, weights: np.ndarray | None = None, *, origin: np.ndarray | None = None
    ) -> None:
        y = floats("y", y, ("N", "D" if origin is None else len(origin)))
        self.count, self.cues = y.shape
        self.dtype = y.dtype
        if weights is not None:
            weights = non_negative("weights", weights, (self.count,), y.shape).astype(y.dtype, copy=False)
        elif (missing := np.isnan(y)).any():
            weights = (~missing).astype(y.dtype)

        self.uniform = weights is None
        self.weights = self.heard = np.ones((self.count, 1), y.dtype)
        if weights is not None:
            self.weights = weights if weights.ndim == 2 else weights[:, None]
            if not (heard := self.weights > 0).all():
                self.heard = heard.astype(y.dtype)
                y = np.where(heard, y, 0)
        if not np.isfinite(y).all():
            raise ValueError("y must be finite, except for missing entries (weight 0, or NaN if no weights)")

        if origin is None:
            total = self.weights.sum(axis=0, dtype=np.float64)
            origin = self._weigh(y).sum(axis=0, dtype=np.float64) / np.where(total > 0, total, 1)
        self.origin = origin.astype(y.dtype, copy=False)
        self.deviations = y - self.origin
        self.weighted = self._weigh(self.deviations)

    def select(self, rows: np.ndarray) -> Observations:
        """The observations at the indices `rows`, about the same origin."""
        weights = self.weights[rows] if self.weights.shape[1] > 1 else self.weights[rows, 0]
        part = Observations(self.deviations[rows], None if self.uniform else weights, origin=0 * self.origin)
        part.origin = self.origin
        return part

    def checked_scatter(self, scatter: np.ndarray) -> np.ndarray:
        """`scatter` (N, D) in the type of the cues, and zero where they are missing."""
        shape = self.weighted.shape
        scatter = np.where(self.heard > 0, floats("scatter", scatter, shape), 0)
        return non_negative("scatter", scatter, shape).astype(self.dtype, copy=False)

    def _weigh(self, values: np.ndarray) -> np.ndarray:
        return values if self.uniform else values * self.weights

    @cached_property
    def squares(self) -> np.ndarray:
        """Weighted squared deviations, (N, D)."""
        return self.weighted * self.deviations

    @cached_property
    def total_squares(self) -> np.ndarray:
        """`squares` summed over the observations, (D,)."""
        return self.squares.sum(axis=0, dtype=np.float64)

    @cached_property
    def total_heard(self) -> np.ndarray:
        """How many observations hold each cue, (D,) or (1,)."""
        return self.heard.sum(axis=0, dtype=np.float64)

    @cached_property
    def variances(self) -> np.ndarray:
        """A positive scale (D,) for each cue's noise. Constant and unheard cues borrow that of the rest."""
        variances = self.total_squares / np.maximum(self.total_heard, 1)
        limits = np.finfo(self.dtype)
        mean_weight = self.weights.sum(axis=0, dtype=np.float64) / np.maximum(self.total_heard, 1)
        rounding = mean_weight * (CONSTANT_ROUNDINGS * limits.eps * self.origin.astype(np.float64)) ** 2
        # The second term leaves room to invert a small share of the variance without overflow.
        return _or_borrowed(variances, variances > rounding + limits.tiny / limits.eps**2)

    @cached_property
    def log_normaliser(self) -> np.ndarray:
        """The part of each observation's log density that no parameter affects, (N,)."""
        logs = np.log(self.weights + (1 - self.heard)) - LOG_2PI * self.heard
        return 0.5 * logs.sum(axis=1, dtype=np.float64) * (self.cues if logs.shape[1] == 1 else 1)
