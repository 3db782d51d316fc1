"""binloc plot"""

import os
from typing import Any

import click

from binloc.batch.process import importing
from binloc.cli import locating, options, scoring
from binloc.cli.messages import Progress
from binloc.core.answers.location import LocateOptions
from binloc.errors import UsageError
from binloc.io.outputs import refuse_terminal
from binloc.io.ownership import refuse_overwrite
from binloc.io.source import PathLike
from binloc.steps.heads import head_files
from binloc.steps.train import is_sofa, training_inputs

_recording = click.argument("recording", metavar="INPUT", type=options.PATH)
_output = click.option(
    "-o",
    "--output",
    metavar="PICTURE",
    required=True,
    type=options.PATH,
    help="A .png, .svg or .pdf file, or - for PNG on stdout.",
)


def _plotting(output: str, *inputs: PathLike | None) -> Any:
    """Check the output, and return the module that plots. It loads late, so --help works without it."""
    with importing():
        from binloc.steps import plot

    refuse_overwrite([output], "picture", inputs)
    plot.format_of(output)
    refuse_terminal(output)
    return plot


def _only(recording: str) -> str:
    if os.path.isdir(recording):
        raise UsageError(f"{recording}: is a folder, but this plot shows one recording. Name a file in it")
    return recording


def _arguments(request: locating.Request) -> dict[str, Any]:
    return request._asdict() | {"options": LocateOptions(**request.options)}


@click.group("plot")
def command() -> None:
    """Draw cues, posteriors, tracks, turns and errors.

    Needs the extra `plot`: in a clone of binloc, pip install ".[plot]".

    \b
    Example:
      binloc plot posterior take.wav -m human -o posterior.png
    """


@command.command()
@_recording
@_output
@options.settings
@options.channels
def cues(recording: str, output: str, **chosen: Any) -> None:
    """Spectrograms of the level and phase differences.

    Red is louder on the left. A source draws horizontal stripes in the phase, closer together the further it
    is to one side; noise and echoes draw speckle. Digital silence is blank. Frames are pooled into at most
    1,024 columns, in which the loudest sound decides.

    \b
    Example:
      binloc plot cues take.wav -o cues.png
    """
    plot = _plotting(output, recording)
    plot.save_figure(plot.plot_cues(_only(recording), **chosen), output)


@command.command()
@_recording
@locating.request(timed=False)
@_output
def posterior(recording: str, request: locating.Request, output: str) -> None:
    """The posterior over azimuth and elevation.

    Colour is probability per solid angle, on a log scale down to a thousandth of each source's peak. The
    white line is the radius, which over 90 degrees rings the opposite direction, and dotted lines bound the
    trained region. For a model of an arc, the radius is shaded under a curve, and grey is untrained.

    \b
    Example:
      binloc plot posterior talk.wav -m head.h5 --sources 2 -o posterior.png
    """
    plot = _plotting(output, recording, *request.files)
    plot.save_figure(plot.plot_posterior(_only(recording), **_arguments(request)), output)


@command.command()
@_recording
@locating.request()
@_output
def track(recording: str, request: locating.Request, output: str) -> None:
    """Direction over time. Needs --window.

    A dot for each row of `binloc locate`, with a band for its radius. --track joins each source's dots, and
    draws held ones hollow. Past 2,048 windows only some are drawn, and the title says so.

    \b
    Example:
      binloc plot track walk.wav -m head.h5 --window 0.25 --track -o track.png
    """
    plot = _plotting(output, recording, *request.files)
    plot.save_figure(plot.plot_track(_only(recording), **_arguments(request)), output)


@command.command()
@_recording
@locating.request(timed=False, sources="auto")
@_output
def turns(recording: str, request: locating.Request, output: str) -> None:
    """Who spoke when, and where each one sat.

    A row of bars for each talker of `binloc diarize`, beside their azimuth and its radius as seen from above.
    The rings only keep talkers apart, and are no distances.

    \b
    Example:
      binloc plot turns meeting.wav -m human -o turns.png
    """
    plot = _plotting(output, recording, *request.files)
    plot.save_figure(plot.plot_turns(_only(recording), **request.keywords), output)


@command.command()
@options.inputs
@options.labels
@_output
@options.clockwise
@options.channels
@options.settings
@options.parallel
def manifold(inputs: tuple[str, ...], files_from: str | None, output: str, **chosen: Any) -> None:
    """Training cues in 3-D, coloured by direction.

    INPUT is labelled takes, or one SOFA file, or kemar. Each take or response is a point, placed by its sound
    alone. Among takes, those of one steady noise give the clearest surface.

    Hundreds of cues vary with only two angles, so they lie on a surface, which Isomap lays out. The labels
    colour the points, join neighbours, turn the view to behind the listener, and weight the diffuse field
    that is taken out. Expect a curve for an arc, a loop for a ring, a sheet for a patch and a crumpled shell
    for the sphere, or in speech a spindle. A point far from its neighbours may have a wrong label. It needs
    5 takes, and samples 2,000 from more.

    \b
    Examples:
      binloc plot manifold subject3.sofa -o manifold.png
      binloc plot manifold takes --labels takes/labels.csv -o manifold.png
    """
    found = training_inputs(inputs, files_from)
    files = [file for name in found.paths for file in (head_files(name) if is_sofa(name) else [name])]
    plot = _plotting(output, *files, files_from, chosen["labels"])
    figure = plot.plot_manifold(
        found, watch=lambda outcomes, total: Progress(outcomes, total).all(), **chosen
    )
    plot.save_figure(figure, output)


@command.command()
@scoring.request("Draw the mean error against this column of the labels, with a line for each model.")
@_output
def errors(scoring: scoring.Scoring, output: str) -> None:
    """Where a model errs, and by how much.

    Each true direction has a line to its answer; colour says whether the radius held, and a cross is a miss.
    Beside them is the share of sources within each error. --by draws instead the mean error, with its 95%
    interval, and the share missed. Several models with no --by are drawn against azimuth.

    \b
    Examples:
      binloc plot errors test --labels test/labels.csv -m head.h5 -o errors.png
      binloc plot errors test --labels test/labels.csv -m head.h5 -m human --by snr -o snr.pdf
    """
    if len(scoring.by) > 1:
        raise UsageError("the picture has one axis for --by; give one column")
    if scoring.has_rttm:
        raise UsageError(
            "RTTM holds no directions, so there are no errors to draw. Score it with binloc evaluate"
        )
    plot = _plotting(output, *scoring.files)
    trials = {name: evaluation.trials for name, evaluation in scoring.evaluations().items()}
    # A picture cannot say which inputs it lacks, so none is drawn if any failed.
    scoring.finish()
    plot.save_figure(plot.plot_errors(trials, by=next(iter(scoring.by), None)), output)
