"""binloc evaluate"""

import os

import click

from binloc.batch.inputs import listing
from binloc.cli import locating, options
from binloc.cli.messages import Progress
from binloc.io.formats import JSON_SUFFIXES
from binloc.io.ownership import refuse_overwrite
from binloc.io.tables import table_output, write_scores, write_trials
from binloc.steps.evaluate import examine, labelled, sum_up

_STYLE_BY_SUFFIX = dict.fromkeys(JSON_SUFFIXES, "json") | {".csv": "csv"}


@click.command("evaluate")
@options.inputs
@options.labels
@options.clockwise
@locating.request()
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "csv"]),
    help="csv gives each truth, answer and error.  [default: text, or as OUT ends]",
)
@click.option("-o", "--output", metavar="OUT", type=options.PATH, help="Write here, not to stdout.")
@options.parallel
def command(
    inputs: tuple[str, ...],
    files_from: str | None,
    labels: str | None,
    pattern: str | None,
    clockwise: bool,
    request: locating.Request,
    style: str | None,
    output: str | None,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Score a model on recordings from known directions.

    Prints the errors in degrees, the sources missed, and how often the radius held the truth. Labels with
    start and end are scored span by span, or window by window with --window. Rows that overlap are several
    sources.

    \b
    Examples:
      binloc evaluate takes -m head.h5 --labels takes/labels.csv
      binloc evaluate takes -m human --pattern 'az{azimuth}_el{elevation}' -o trials.csv
      binloc evaluate meeting.wav -m head.h5 --labels turns.csv --window 0.5 --sources auto
    """
    style = style or _STYLE_BY_SUFFIX.get(os.path.splitext(output or "")[1].lower(), "text")
    paths = listing(inputs, files_from).paths
    refuse_overwrite([output or "-"], "table", [*paths, *request.files, files_from, labels])
    recordings = labelled(paths, labels, pattern, clockwise)
    localizer = request.localizer()
    outcomes = examine(localizer, recordings, jobs=jobs, scheduler=scheduler)
    progress = Progress(outcomes, len(recordings))
    with table_output(output, lambda: not progress.failed) as stream:
        evaluation = sum_up((outcome.value for outcome in progress), localizer, clockwise=clockwise)
        if progress.failed == len(recordings):
            progress.finish()
        if style == "csv":
            write_trials(stream, evaluation.trials)
        else:
            write_scores(stream, evaluation.scores, evaluation.extra, style)
    progress.finish()
