"""What goes to stderr: log records, which -q and -v choose among, and the progress of a batch."""

import io
import logging
import os
import sys
import time
from collections.abc import Callable, Generator, Iterable, Iterator

import click

from binloc.batch.outcomes import Outcome, SchedulerLost
from binloc.errors import BinlocError

_ERASE_LINE = "\r\x1b[K"
_BAR_COLUMNS = 30

_logger = logging.getLogger("binloc")


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        kind = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # On a terminal the line may hold a progress bar.
        start = _ERASE_LINE if sys.stderr.isatty() else ""
        return f"{start}{kind}{super().format(record)}"


def start() -> None:
    """Send binloc's log to stderr."""
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:  # closed by the shell, as with <&-
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # File names that are not UTF-8 go out as the bytes that came in.
            stream.reconfigure(errors="surrogateescape")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    _logger.handlers = [handler]
    _logger.propagate = False
    _logger.setLevel(logging.INFO)


def with_verbosity(command: click.Command) -> click.Command:
    """Give -q and -v to a command and those under it, so that they may stand anywhere on the line."""
    command.params += [
        _level_option(["-q", "--quiet"], logging.ERROR, "Print no messages but errors."),
        _level_option(["-v", "--verbose"], logging.DEBUG, "Print details, and tracebacks of errors."),
    ]
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            with_verbosity(subcommand)
    return command


def _level_option(names: list[str], level: int, help: str) -> click.Option:
    def choose(_context: click.Context, _option: click.Parameter, given: bool) -> None:
        if given:
            _logger.setLevel(level)

    return click.Option(names, is_flag=True, is_eager=True, expose_value=False, callback=choose, help=help)


def sound_progress(inputs: int, scheduler: str | None) -> Callable[[str, float, float | None], None] | None:
    """What shows how far a lone recording has come, on a terminal. `Progress` erases it."""

    def draw(stage: str, done_s: float, total_s: float | None) -> None:
        reached = f"{stage} {_clock(done_s)}"
        _show(f"{_bar(done_s / total_s)} {reached} of {_clock(total_s)}" if total_s else reached)

    return draw if inputs == 1 and scheduler is None and _shows_bars() else None


def _shows_bars() -> bool:
    return sys.stderr.isatty() and _logger.isEnabledFor(logging.INFO)


def _bar(share: float) -> str:
    return f"[{'#' * int(_BAR_COLUMNS * min(share, 1)):-<{_BAR_COLUMNS}}]"


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))


def _show(line: str) -> None:
    click.echo(_ERASE_LINE + line, nl=False, err=True)


class Progress[T, R]:
    """The good outcomes of a batch of `total` items. The others are reported, and counted in `failed`.

    progress = Progress(run(job, items), len(items))
    for outcome in progress:
        ...
    progress.finish()
    """

    def __init__(self, outcomes: Iterable[Outcome[T, R]], total: int) -> None:
        self.failed = 0
        self._outcomes = outcomes
        self._total = total
        self._shown = _shows_bars()

    def __iter__(self) -> Iterator[Outcome[T, R]]:
        reached = 0
        try:
            for outcome in self.all():
                reached = outcome.index + 1
                if outcome.error is None:
                    yield outcome
                else:
                    self.failed += 1
                    _logger.error("%s", outcome.error)
        except SchedulerLost as error:
            # Like any other failure, so that the results so far are saved.
            self.failed += max(self._total - reached, 1)
            _logger.error("%s", error)

    def all(self) -> Iterator[Outcome[T, R]]:
        """Every outcome, for a caller that reports the failures itself."""
        started = time.monotonic()
        self._draw(0, 0)
        try:
            for outcome in self._outcomes:
                self._erase()  # The caller may print on the same terminal.
                yield outcome
                self._draw(outcome.index + 1, time.monotonic() - started)
        finally:
            if isinstance(self._outcomes, Generator):
                self._outcomes.close()  # If the caller left its loop early, this stops the workers.
            self._erase()

    def finish(self) -> None:
        """End the command with status 1 if any input failed."""
        if self.failed and self._total == 1:
            raise click.exceptions.Exit(1)
        if self.failed:
            raise BinlocError(f"{self.failed} of {self._total} inputs failed")

    def _draw(self, done: int, elapsed_s: float) -> None:
        if self._shown and self._total > 1:
            left = f", {_clock(elapsed_s * (self._total - done) / done)} left" if done else ""
            _show(f"{_bar(done / self._total)} {done}/{self._total}{left}")

    def _erase(self) -> None:
        if self._shown:
            _show("")
