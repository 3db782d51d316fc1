"""The exceptions that users see. A message gives the file, what was found and what to do."""

import math


class BinlocError(Exception):
    """An input cannot be used, or an output cannot be written. The command exits with 1."""


class UsageError(BinlocError):
    """The options are wrong, whatever the inputs hold. The command exits with 2."""


def require(name: str, value: float | None, low: float, high: float = math.inf) -> None:
    """Refuse a parameter that is given and is outside these limits, or NaN."""
    if value is not None and not low <= value <= high:
        span = f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise UsageError(f"{name} is {value:g}; give a number {span}")
