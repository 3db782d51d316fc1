"""binloc extract"""

import logging

import click

from binloc.batch.inputs import find_inputs
from binloc.cli import options
from binloc.cli.messages import Progress
from binloc.core.features.stft import Settings
from binloc.steps.extract import extract_all, plan

logger = logging.getLogger(__name__)


@click.command("extract")
@options.inputs
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    required=True,
    type=options.PATH,
    help="A file that ends in .h5, - for stdout, or a folder that will mirror the input.",
)
@options.settings
@options.channels
@click.option(
    "--update", is_flag=True, help="Keep outputs that are up to date with their audio and settings."
)
@options.parallel
def command(
    inputs: tuple[str, ...],
    files_from: str | None,
    output: str,
    settings: Settings | None,
    channels: tuple[int, int] | None,
    update: bool,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Turn audio into feature files.

    They hold the level difference, phase difference and level of every time-frequency bin, in HDF5.
    INPUT is an audio file, a folder, or - for stdin.

    \b
    Examples:
      binloc extract take.wav -o take.h5
      binloc extract takes -o features --update
      sox take.aiff -t wav - | binloc extract - -o - | binloc locate - -m human
    """
    planned = plan(find_inputs(inputs, files_from, features=False), output, files_from)
    outcomes = extract_all(
        planned, settings=settings, channels=channels, update=update, jobs=jobs, scheduler=scheduler
    )
    progress = Progress(outcomes, len(planned))
    kept = sum(outcome.value for outcome in progress)
    if update:
        logger.info("%d of %d up to date", kept, len(planned))
    progress.finish()
