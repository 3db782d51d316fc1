"""binloc evaluate"""

import os
from collections.abc import Iterator, Mapping, Sequence

import click

from binloc.cli import options, scoring
from binloc.core.answers.evaluation import Evaluation, TurnEvaluation
from binloc.errors import UsageError
from binloc.io.formats import STYLE_OF_SUFFIX
from binloc.io.ownership import refuse_overwrite
from binloc.io.scores import Scored, write_scores, write_trials
from binloc.io.tables import table_output

_STYLE_OF_SUFFIX = STYLE_OF_SUFFIX | {".json": "json", ".csv": "csv"}


@click.command("evaluate")
@scoring.request("A row of scores for each value of these columns of the labels, as in snr,room.")
@click.option("--turns", is_flag=True, help="Score who spoke when, not directions. An RTTM implies it.")
@click.option(
    "--collar",
    "collar_s",
    metavar="S",
    type=click.FloatRange(0, 60),
    help="Do not score S/2 seconds each side of a true turn's start and end.",
)
@click.option("--intervals", is_flag=True, help="Add 95% bootstrap intervals.")
@click.option("--seed", metavar="N", type=click.IntRange(min=0), default=0, help="For --intervals.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "json", "jsonl", "csv"]),
    help="Without --by, csv gives each trial.  [default: text, or as OUT ends]",
)
@click.option("-o", "--output", metavar="OUT", type=options.PATH, help="Write here, not to stdout.")
def command(
    scoring: scoring.Scoring,
    turns: bool,
    collar_s: float | None,
    intervals: bool,
    seed: int,
    style: str | None,
    output: str | None,
) -> None:
    """Score models, or any tool's answers, against labels.

    Prints the errors in degrees, the sources missed, and how often the radius held the truth. Labels with
    start and end are scored span by span, or window by window with --window. Rows that overlap are several
    sources. For turns, it prints the diarization error and its three parts.

    \b
    Examples:
      binloc evaluate takes -m human --pattern 'az{azimuth}_el{elevation}' -o trials.csv
      binloc evaluate takes -m head.h5 -m human --labels labels.csv --by snr --intervals
      binloc evaluate --answers found.csv --labels labels.csv
      binloc evaluate meeting.wav -m human --labels meeting.rttm --collar 0.5
    """
    style = style or _STYLE_OF_SUFFIX.get(os.path.splitext(output or "")[1].lower(), "text")
    refuse_overwrite([output or "-"], "table", scoring.files)
    turns = turns or collar_s is not None or scoring.has_rttm
    of_trials = style == "csv" and not scoring.by and not turns
    if of_trials and intervals:
        raise UsageError("trials have no intervals. For a CSV of scores, add --by model")
    by = scoring.by or ["file"] * (style == "csv")
    # Every row names its model.
    scoring.by = [name for name in by if name != "model"]
    with table_output(output, scoring.complete) as stream:
        if of_trials:
            write_trials(stream, scoring.evaluations())
        else:
            scored = scoring.turns(collar_s or 0.0) if turns else scoring.evaluations()
            rows = list(_rows(scored, scoring.by, seed if intervals else None))
            write_scores(stream, rows if by or len(rows) > 1 else [rows[0]._replace(names={})], style)
    scoring.finish()


def _rows(
    evaluations: Mapping[str, Evaluation | TurnEvaluation], by: Sequence[str], seed: int | None
) -> Iterator[Scored]:
    headings = [name if name.casefold() != "model" else f"label_{name}" for name in by]
    for model, whole in evaluations.items():
        for values, part in (whole.by(*by) or {("",) * len(by): whole}).items():
            names = {"model": model, **dict(zip(headings, values, strict=True))}
            yield Scored(names, part.figures, {} if seed is None else part.intervals(seed))
