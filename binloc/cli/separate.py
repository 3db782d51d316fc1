"""binloc separate"""

import sys

import click

from binloc.batch.executors import run
from binloc.batch.inputs import find_inputs
from binloc.cli import locating, options
from binloc.cli.messages import Progress, sound_progress
from binloc.io.tables import COLUMNS, CsvTable, as_text, values
from binloc.steps.separate import Separator, plan


@click.command("separate")
@options.inputs
@locating.request(timed=False, sources="auto")
@click.option(
    "-o",
    "--output",
    metavar="FOLDER",
    required=True,
    type=options.PATH,
    help="It will mirror the input: a.wav becomes a.source1.wav, a.source2.wav and so on.",
)
@options.parallel
def command(
    inputs: tuple[str, ...],
    files_from: str | None,
    request: locating.Request,
    output: str,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Write each source of a recording to a stereo file of its own.

    The files have the input's rate and length, and add up to it. Talkers are those of `binloc diarize`, with
    the same numbers. Prints a row for each, with its file's path as `output`. INPUT is an audio file, a
    folder, or - for stdin.

    \b
    Examples:
      binloc separate meeting.wav -m head.h5 -o talkers
      binloc separate interviews -m human --sources 2 -o talkers > talkers.csv
    """
    found = find_inputs(inputs, files_from, features=False)
    separator = Separator(**request.keywords, progress=sound_progress(len(found), scheduler))
    tasks = plan(found, output, keep=[*request.files, *filter(None, [files_from])])
    progress = Progress(run(separator.write, tasks, jobs=jobs, scheduler=scheduler), len(tasks))
    table = CsvTable(sys.stdout, (*COLUMNS, "output"))
    for outcome in progress:
        table.write([*values(outcome.item.path, row), name and as_text(name)] for row, name in outcome.value)
    progress.finish()
