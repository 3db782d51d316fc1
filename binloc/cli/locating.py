"""The options of every command that locates, gathered into one `Localizer`."""

import functools
from typing import Any, NamedTuple

import click

from binloc.cli import options
from binloc.core.answers.location import HOLD_S, LocateOptions
from binloc.io.model import model_path
from binloc.steps.locate import Localizer


class Request(NamedTuple):
    """How the user asked to locate."""

    model: str
    options: dict[str, Any]
    channels: tuple[int, int] | None
    background: str | None
    pose: str | None
    clockwise: bool

    @property
    def files(self) -> list[str]:
        """The inputs that these options name, which no output may replace."""
        files = [model_path(self.model), *filter(None, [self.background])]
        if self.pose is None:
            return files
        from binloc.steps.poses import log_files  # Late, as in `Localizer`.

        return files + log_files(self.pose)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of the Python functions that take each option by its own name."""
        given = self._asdict()
        return given.pop("options") | given

    def localizer(self, **more: Any) -> Localizer:
        given: dict[str, Any] = self._asdict() | {"options": LocateOptions(**self.options | more)}
        return Localizer(**given)


class _Model(options.InputPath):
    def get_missing_message(self, *_args: Any, **_keywords: Any) -> str:
        return "Give -m human for anybody's head, or a model from binloc train."


def model_option(repeated: bool = False) -> Any:
    """-m, once or else any number of times."""
    return click.option(
        "-m",
        "--model",
        metavar="MODEL",
        required=not repeated,
        multiple=repeated,
        type=_Model(readable=False, allow_dash=True),
        help="A model file, or the built-in human or kemar." + " May be repeated." * repeated,
    )


windows = options.together(
    click.option(
        "--window", "window_s", metavar="S", type=float, help="Answer every S seconds, not once a file."
    ),
    click.option(
        "--step", "step_s", metavar="S", type=float, help="From window to window.  [default: its length]"
    ),
    click.option("--track", is_flag=True, help="Follow sources from window to window."),
    click.option(
        "--hold", "hold_s", metavar="S", type=float, help=f"Longest pause in a track.  [default: {HOLD_S:g}]"
    ),
)


def request(*, timed: bool = True, sources: str = "1", models: bool = False) -> Any:
    """A decorator that adds the options, and passes them on as the one parameter `request`.

    With `models`, its `model` is a tuple of any number.
    """

    def decorate(command: options.Command) -> options.Command:
        @functools.wraps(command)
        def gathered(*args: Any, **rest: Any) -> Any:
            chosen = {key: rest.pop(key) for key in LocateOptions.__dataclass_fields__ if key in rest}
            given = {key: rest.pop(key) for key in Request._fields if key != "options"}
            return command(*args, request=Request(options=chosen, **given), **rest)

        return options.together(
            model_option(repeated=models),
            *([windows] if timed else []),
            options.count_or_auto("--sources", sources, "How many sources to report; auto counts them."),
            options.background,
            options.pose,
            options.clockwise,
            options.angle_range("--azimuth-range", "Sources lie from LO leftward to HI."),
            options.angle_range("--elevation-range", "Sources lie from LO up to HI."),
            options.channels,
        )(gathered)

    return decorate
