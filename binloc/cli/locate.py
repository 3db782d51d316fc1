"""binloc locate"""

import os
from contextlib import ExitStack

import click

from binloc.batch.inputs import listing
from binloc.cli import locating, options
from binloc.cli.messages import Progress
from binloc.errors import UsageError
from binloc.io.formats import JSON_SUFFIXES
from binloc.io.ownership import is_file, refuse_overwrite
from binloc.io.tables import location_writer, table_output


@click.command("locate")
@options.inputs
@locating.request()
@click.option(
    "--format",
    "style",
    type=click.Choice(["csv", "jsonl"]),
    help="jsonl adds each mode.  [default: csv, or as OUT ends]",
)
@click.option(
    "--posterior", "maps", metavar="OUT.h5", type=options.PATH, help="Save every window's posterior."
)
@click.option("-o", "--output", metavar="OUT", type=options.PATH, help="Write the table here, not to stdout.")
@options.parallel
def command(
    inputs: tuple[str, ...],
    files_from: str | None,
    request: locating.Request,
    style: str | None,
    maps: str | None,
    output: str | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Tell where the sound in recordings came from.

    Prints a row for each source in each window: its azimuth (+90 is left), its elevation, and the radius
    that holds 90% of the posterior. The direction is empty where nothing has one. INPUT is an audio or
    feature file, a folder, or - for stdin.

    \b
    Examples:
      binloc locate take.wav -m human
      binloc locate takes -m head.h5 --sources auto -o found.csv
      arecord -f S16_LE -c 2 -r 48000 | binloc locate - -m head.h5 --window 0.25 --track
    """
    style = style or ("jsonl" if output and output.lower().endswith(JSON_SUFFIXES) else "csv")
    if maps and os.path.realpath(maps).casefold() == os.path.realpath(output or "-").casefold():
        raise UsageError(f"{maps}: cannot take both the table and --posterior; give each its own file")
    paths = listing(inputs, files_from).paths
    read = [*paths, *request.files, files_from]
    refuse_overwrite([output or "-"], "table", read)
    refuse_overwrite([maps or "-"], "posterior", read)
    localizer = request.localizer(modes=style == "jsonl", posterior=maps is not None)
    progress = Progress(localizer.batch(paths, jobs=jobs, scheduler=scheduler), len(paths))
    live = any(path == "-" or (os.path.exists(path) and not is_file(path)) for path in paths)
    interruption = None

    def complete() -> bool:
        return not progress.failed and not interruption

    with ExitStack() as stack:
        writers = [location_writer(stack.enter_context(table_output(output, complete, live=live)), style)]
        if maps:
            from binloc.io.posteriors import writing_posteriors

            writers.append(stack.enter_context(writing_posteriors(maps, localizer.model.region, complete)))
        try:
            for outcome in progress:
                for write in writers:
                    write(outcome.item, outcome.value)
        except BaseException as error:
            # Ctrl-C is how a live run ends. Its maps, unlike its rows, are readable only once closed.
            if not live:
                raise
            interruption = error
    if interruption:
        raise interruption
    progress.finish()
