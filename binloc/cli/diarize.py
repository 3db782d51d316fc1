"""binloc diarize"""

import click

from binloc.batch.executors import run
from binloc.batch.inputs import listing
from binloc.cli import locating, options, tables
from binloc.cli.messages import Progress, sound_progress
from binloc.io.tables import LocationTable
from binloc.steps.diarize import Diarizer


@click.command("diarize")
@options.inputs
@locating.request(timed=False, sources="auto")
@tables.output
@options.parallel
def command(
    inputs: tuple[str, ...],
    files_from: str | None,
    request: locating.Request,
    style: str | None,
    output: str | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Tell who spoke when, and from where.

    Prints a row for each turn, with the columns of `binloc locate`. Talkers are told apart by their seats,
    and keep one `source` number, which is also that of their file from `binloc separate`. INPUT is an audio
    or feature file, a folder, or - for stdin.

    \b
    Examples:
      binloc diarize meeting.wav -m human
      binloc diarize meetings -m head.h5 --sources 4 -o turns.rttm
    """
    paths = listing(inputs, files_from).paths
    diarizer = Diarizer(**request.keywords, progress=sound_progress(len(paths), scheduler))
    table = LocationTable(output, style, paths, [*request.files, files_from])
    progress = Progress(run(diarizer.meeting, paths, jobs=jobs, scheduler=scheduler), len(paths))
    with table.writing(lambda: not progress.failed) as write:
        for outcome in progress:
            # The formats of turns take the recording's length from its empty row.
            write(outcome.item, outcome.value.turns + [outcome.value.nobody] * table.holds_turns)
    progress.finish()
