"""Options that several commands share, each defined once."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from binloc.core.features.stft import Settings
from binloc.errors import UsageError
from binloc.io.audio import checked_channels
from binloc.io.raw import Raw, read_like

type Command = Callable[..., Any]


class InputPath(click.Path):
    """Names carry --raw with them, to whichever step or worker opens one as audio."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return read_like(ctx and ctx.meta.get("raw"), str(super().convert(value, param, ctx)))


# Files are checked when they are opened, so that a bad one costs only itself.
PATH = InputPath(readable=False, allow_dash=True)


def together(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    """One decorator from several options, which --help lists in this order."""
    return lambda command: functools.reduce(lambda inner, add: add(inner), reversed(decorators), command)


def _parse_channels(_context: click.Context, _option: object, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*(\d{1,4})\s*,\s*(\d{1,4})\s*", text)
    if not match:
        raise click.BadParameter(f"{text!r} is not two different channels counted from 1, such as 2,1")
    return checked_channels((int(match[1]), int(match[2])))


def _parse_raw(context: click.Context, _option: object, text: str | None) -> None:
    if text is None:
        return
    match = re.fullmatch(r"(\d{1,9})(?::(\w*)(?::(\d{1,9}))?)?", text.strip().lower())
    if not match:
        raise click.BadParameter(f"{text!r} is not RATE[:FORMAT[:CHANNELS]], such as 48000 or 16000:f32le:4")
    try:
        context.meta["raw"] = Raw("-", int(match[1]), match[2] or "s16le", int(match[3] or 2))
    except UsageError as error:
        raise click.BadParameter(str(error)) from error


inputs = together(
    click.argument("inputs", nargs=-1, metavar="INPUT...", type=PATH),
    click.option(
        "--files-from",
        metavar="LIST",
        type=PATH,
        help="Read more inputs from this file, or - for stdin: one a line, or NUL-separated.",
    ),
)

ears = click.option(
    "--channels",
    metavar="L,R",
    callback=_parse_channels,
    help="The channels of the left and right ears, counted from 1. 2,1 swaps them.",
)

# For commands that read recordings.
channels = together(
    ears,
    click.option(
        "--raw",
        metavar="RATE[:FORMAT[:CHANNELS]]",
        callback=_parse_raw,
        is_eager=True,
        expose_value=False,
        help="Read samples with no header. FORMAT is ffmpeg's name.  [default: s16le, 2 channels]",
    ),
)

parallel = together(
    click.option(
        "-j",
        "--jobs",
        metavar="N",
        type=click.IntRange(min=1),
        help="Files at a time. By default every core, when the batch is big enough to gain.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
)

clockwise = click.option(
    "--clockwise",
    is_flag=True,
    help="The given azimuths and yaw grow to the right, as on a compass. Output keeps +90 on the left.",
)

pose = click.option(
    "--pose",
    metavar="LOG",
    type=PATH,
    help="How the head turned: a table of time,yaw[,pitch,roll], or a folder of them named as the inputs.",
)

labels = together(
    click.option(
        "--labels", metavar="CSV", type=PATH, help="A table of file,azimuth[,elevation][,start,end]."
    ),
    click.option(
        "--pattern", metavar="PATTERN", help="Read labels from file names, as in 'az{azimuth}_el{elevation}'."
    ),
)


background = click.option(
    "--background",
    metavar="AUDIO",
    type=PATH,
    help="A recording of a steady noise alone, such as a fan, to ignore.",
)


def angle_range(name: str, help: str) -> Callable[[Command], Command]:
    return click.option(name, nargs=2, type=float, metavar="LO HI", help=help)


def count_or_auto(name: str, default: str, help: str) -> Callable[[Command], Command]:
    def parse(_context: click.Context, _option: object, text: str) -> int | str:
        if text != "auto" and not text.isdecimal():
            raise click.BadParameter(f"{text!r} is neither auto nor a whole number")
        return text if text == "auto" else int(text)

    return click.option(name, metavar="N|auto", default=default, show_default=True, callback=parse, help=help)


def settings(command: Command) -> Command:
    """--rate, --frame and --hop as one parameter, `settings`, which is None when none of them is given."""

    @click.option("--rate", metavar="HZ", type=int, help=f"Analysis rate.  [default: {Settings.rate_hz}]")
    @click.option("--frame", metavar="SAMPLES", type=int, help="STFT frame.  [default: about 32 ms]")
    @click.option("--hop", metavar="SAMPLES", type=int, help="STFT hop.  [default: half the frame]")
    @functools.wraps(command)
    def with_settings(*args: Any, rate: int | None, frame: int | None, hop: int | None, **rest: Any) -> Any:
        given = (rate, frame, hop) != (None, None, None)
        return command(*args, settings=_complete(rate, frame, hop) if given else None, **rest)

    return with_settings


def _complete(rate_hz: int | None, frame_samples: int | None, hop_samples: int | None) -> Settings:
    if rate_hz is None:
        rate_hz = Settings.rate_hz
    if frame_samples is None:
        # As long in time as the default frame, to the nearest length with a fast FFT.
        wanted = rate_hz * Settings.frame_samples / Settings.rate_hz
        fast = [factor << shift for factor in (2, 3) for shift in range(5, 12)]
        frame_samples = min(fast, key=lambda length: abs(length - wanted))
    return Settings(rate_hz, frame_samples, frame_samples // 2 if hop_samples is None else hop_samples)
