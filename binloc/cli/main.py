"""The `binloc` command group, and the one place where exceptions become messages and exit statuses."""

import importlib
import logging
import os
import sys

import click

from binloc import __version__
from binloc.batch.outcomes import explain
from binloc.batch.process import importing
from binloc.cli import messages
from binloc.errors import UsageError

COMMANDS = ("extract", "train", "locate", "diarize", "separate", "evaluate", "render", "plot", "info")
# As shells report a process that SIGPIPE ended.
_READER_LEFT = 141

logger = logging.getLogger(__name__)


class _LazyGroup(click.Group):
    """Imports only the command in use, since Make starts binloc once for each file."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS and cmd_name not in self.commands:
            with importing():
                module = importlib.import_module(f"binloc.cli.{cmd_name}")
            self.add_command(messages.with_verbosity(module.command), cmd_name)
        return self.commands.get(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # click would look for a likeness only among the commands that are loaded.
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for nearest in get_close_matches(args[0].lower(), COMMANDS, n=1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {nearest!r}?")
        found = super().resolve_command(ctx, args)
        if found[1] and not ctx.resilient_parsing:
            _refuse_repeats(click.Context(found[1], ctx, found[0]), found[2])
        return found


def _refuse_repeats(context: click.Context, args: list[str]) -> None:
    """click would take the last value silently. An option that may repeat says `multiple=True`."""
    command = context.command
    _, rest, given = command.make_parser(context).parse_args(list(args))
    for option in given:
        repeats = not isinstance(option, click.Option) or option.multiple or option.is_flag
        if not repeats and given.count(option) > 1:
            context.fail(f"{option.get_error_hint(context)} takes one value; give it once.")
    if isinstance(command, click.Group) and rest and (inner := command.get_command(context, rest[0])):
        _refuse_repeats(click.Context(inner, context, rest[0]), rest[1:])


@messages.with_verbosity
@click.group("binloc", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="binloc %(version)s")
def group() -> None:
    """Tell where a sound came from, from two ears.

    Angles are degrees: azimuth 0 is ahead and +90 is left, elevation +90 is up. Channel 1 is the left ear.

    \b
    Example:
      binloc render kemar --azimuth 40 -o noise.wav
      binloc locate noise.wav -m human
    """


def run() -> int:
    """Run the command line and return its exit status."""
    messages.start()
    try:
        status = group.main(prog_name="binloc", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except BrokenPipeError:
        return _READER_LEFT
    except SystemExit as ended:
        if ended.code == 1:  # click's way with a broken pipe
            return _READER_LEFT
        raise
    except Exception as error:
        logger.debug("the error arose here:", exc_info=True)
        logger.error("%s", explain(error))
        return 2 if isinstance(error, UsageError) else 1
    finally:
        _close_streams()


def _close_streams() -> None:
    """Drop what cannot be written, or Python would try again at exit, complain and change the status."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
