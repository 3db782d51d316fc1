"""Names of inputs that hold samples with no header, as a microphone's driver gives them."""

import os
from typing import Self

from binloc.errors import UsageError

# ffmpeg's names.
FORMATS = ("u8", *(kind + order for kind in ("s16", "s24", "s32", "f32", "f64") for order in ("le", "be")))
RAW_SUFFIXES = frozenset({".raw", ".pcm"})
HINT = "If it is samples with no header, give --raw RATE[:FORMAT[:CHANNELS]]."


class Raw(str):
    """A path that says how to read headerless samples there. It goes wherever a recording's path does.

    path: a file, a folder, a pipe or "-". A file that has a header is still read by that.
    rate_hz: the sample rate.
    sample_format: ffmpeg's name for it, such as "s16le" or "f32le".
    channel_count: how many channels are interleaved.
    """

    layout: tuple[int, str, int]

    def __new__(
        cls, path: str | os.PathLike[str], rate_hz: int, sample_format: str = "s16le", channel_count: int = 2
    ) -> Self:
        if sample_format not in FORMATS:
            raise UsageError(f"the sample format {sample_format!r} is not one of {', '.join(FORMATS)}")
        if rate_hz % 1 or channel_count % 1 or min(rate_hz, channel_count) < 1:
            raise UsageError("the rate and the number of channels must be whole numbers, from 1 up")
        self = super().__new__(cls, os.fspath(path))
        self.layout = int(rate_hz), sample_format, int(channel_count)
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[str, int, str, int]]:
        return type(self), (str(self), *self.layout)


def read_like(given: object, path: str) -> str:
    """A path, to be read as the `given` one is."""
    return Raw(path, *given.layout) if isinstance(given, Raw) else path
