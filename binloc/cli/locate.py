"""binloc locate"""

import os
from contextlib import ExitStack

import click

from binloc.batch.inputs import listing
from binloc.cli import locating, options, tables
from binloc.cli.messages import Progress
from binloc.errors import UsageError
from binloc.io.ownership import is_file, refuse_overwrite
from binloc.io.tables import LocationTable


@click.command("locate")
@options.inputs
@locating.request()
@tables.output
@click.option(
    "--posterior", "maps", metavar="OUT.h5", type=options.PATH, help="Save every window's posterior."
)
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
      arecord -t raw -f S16_LE -c 2 -r 48000 | binloc locate - --raw 48000 -m head.h5 --window 0.25 --track
    """
    if maps and os.path.realpath(maps).casefold() == os.path.realpath(output or "-").casefold():
        raise UsageError(f"{maps}: cannot take both the table and --posterior; give each its own file")
    paths = listing(inputs, files_from).paths
    read = [*request.files, files_from]
    table = LocationTable(output, style, paths, read)
    if table.holds_turns and not request.options["track"]:
        raise UsageError(
            f"{output or '--format'}: {table.style} holds each talker's turns, and only a track stays with "
            "a talker. Add --window 0.25 --track, or use binloc diarize."
        )
    refuse_overwrite([maps or "-"], "posterior", [*paths, *read])
    localizer = request.localizer(modes=table.style == "jsonl", posterior=maps is not None)
    progress = Progress(localizer.batch(paths, jobs=jobs, scheduler=scheduler), len(paths))
    live = any(path == "-" or (os.path.exists(path) and not is_file(path)) for path in paths)
    interruption = None

    def complete() -> bool:
        return not progress.failed and not interruption

    with ExitStack() as stack:
        writers = [stack.enter_context(table.writing(complete, live=live))]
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
