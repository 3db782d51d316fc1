"""binloc train"""

from typing import Any

import click

from binloc.cli import options
from binloc.cli.messages import Progress
from binloc.core.models.model import METHODS
from binloc.io.model import save_model
from binloc.io.outputs import refuse_terminal
from binloc.io.ownership import refuse_overwrite
from binloc.steps.heads import head_files
from binloc.steps.poses import log_files
from binloc.steps.train import is_sofa, train, training_inputs


@click.command("train")
@options.inputs
@options.labels
@options.pose
@click.option(
    "--azimuth",
    "azimuth_deg",
    metavar="DEGREES",
    type=click.FloatRange(-360, 360),
    help="With --pose: how far left the loudspeaker is at zero pose.  [default: 0]",
)
@click.option(
    "--elevation",
    "elevation_deg",
    metavar="DEGREES",
    type=click.FloatRange(-90, 90),
    help="And how far up.  [default: 0]",
)
@click.option(
    "-o", "--output", metavar="MODEL", required=True, type=options.PATH, help="The model file to write."
)
@click.option(
    "--method", type=click.Choice(METHODS), default=METHODS[0], show_default=True, help="How to locate."
)
@options.count_or_auto("--components", "auto", "The number of affine maps; auto cross-validates.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Chooses the directions held out.")
@options.background
@click.option("--impulse-responses", is_flag=True, help="The audio files are measured impulse responses.")
@click.option(
    "--spacing",
    "spacing_m",
    metavar="METRES",
    type=float,
    help="No INPUT: two bare microphones this far apart.",
)
@options.clockwise
@options.channels
@options.settings
@options.parallel
def command(inputs: tuple[str, ...], files_from: str | None, output: str, **chosen: Any) -> None:
    """Fit a model to recordings from known directions.

    INPUT is audio or feature files, or folders of them, labelled by --labels or --pattern. Or it is one
    SOFA file, or with --pose a take in which the head turns before a loudspeaker. Takes may hold noise,
    speech or sweeps, with silence round them.

    \b
    Examples:
      binloc train takes --labels takes/labels.csv -o head.h5
      binloc train takes --pattern 'az{azimuth}_el{elevation}' -o head.h5
      binloc train turn.wav --pose turn.csv -o head.h5
      binloc train subject3.sofa -o subject3.h5
      binloc train --spacing 0.08 -o pair.h5
    """
    found, files = None, []
    if inputs or files_from or chosen["spacing_m"] is None:
        found = training_inputs(inputs, files_from, impulse_responses=chosen["impulse_responses"])
        files = [file for name in found.paths for file in (head_files(name) if is_sofa(name) else [name])]
    files += log_files(chosen["pose"]) if chosen["pose"] else []
    refuse_overwrite([output], "model", [*files, files_from, chosen["labels"], chosen["background"]])
    refuse_terminal(output)
    save_model(train(found, watch=lambda outcomes, total: Progress(outcomes, total).all(), **chosen), output)
