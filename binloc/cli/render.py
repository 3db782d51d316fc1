"""`binloc render`."""

import re
from typing import Any

import click

from binloc.cli import options
from binloc.core.simulation.room import DISTANCE_M
from binloc.errors import UsageError
from binloc.steps.render import NOISE_DURATION_S, render_file, render_folder
from binloc.steps.scenes import render_scene_file
from binloc.steps.staging import RenderOptions


@click.command("render")
@click.argument("head", type=options.PATH)
@click.argument("dry", type=options.PATH, required=False)
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    type=options.PATH,
    required=True,
    help="A WAV file or -; with --every, a folder.",
)
@click.option("--azimuth", "azimuth_deg", metavar="DEGREES", type=float, help="0 is ahead and +90 is left.")
@click.option("--elevation", "elevation_deg", metavar="DEGREES", type=float, help="+90 is up.  [default: 0]")
@click.option(
    "--every",
    "every_deg",
    metavar="DEGREES",
    type=float,
    help="Render directions about this far apart, with labels.csv.",
)
@click.option(
    "--offset",
    "offset_deg",
    metavar="DEGREES",
    type=float,
    help="Turn the grid of --every this far to the left.",
)
@click.option(
    "--avoid", metavar="CSV", type=options.PATH, help="Keep --every off the directions in these labels."
)
@click.option("--random", metavar="N", type=int, help="Keep N of the directions of --every, drawn by --seed.")
@options.angle_range("--azimuth-range", "Keep --every within these azimuths.")
@options.angle_range("--elevation-range", "Keep --every within these elevations.")
@click.option(
    "--scene", metavar="CSV", type=options.PATH, help="Play this sheet's sounds, and write OUT.truth.csv too."
)
@click.option(
    "--room", "rt60_s", metavar="RT60", type=float, help="Play in a room that rings this many seconds."
)
@click.option(
    "--distance",
    "distance_m",
    metavar="METRES",
    type=float,
    help=f"From the head, in --room.  [default: {DISTANCE_M:g}]",
)
@options.pose
@click.option(
    "--snr",
    "snr_db",
    metavar="DB",
    default=RenderOptions.snr_db,
    show_default=True,
    help="How far down the diffuse noise is; inf for none.",
)
@click.option(
    "--duration",
    "duration_s",
    metavar="S",
    type=float,
    help=f"Play only DRY's most sounding S seconds.  [default: all, or {NOISE_DURATION_S:g} s of noise]",
)
@click.option("--rate", "rate_hz", metavar="HZ", type=int, help="The output's rate.  [default: the head's]")
@click.option(
    "--seed",
    metavar="N",
    default=RenderOptions.seed,
    show_default=True,
    help="Draws all noise, and the room.",
)
@options.labels
@options.clockwise
@options.ears
def command(**given: Any) -> None:
    """Play a sound through a head, from known directions.

    HEAD is kemar, a SOFA file, or a folder of impulse responses with labels.csv, --labels or --pattern.
    DRY is an audio file, - or a folder whose files are taken in turn; without it, white noise is played.
    The nearest measured direction is used.

    A scene has the columns sound,start,azimuth,elevation, and may have gain_db, distance, end_azimuth and
    end_elevation. With --pose the head turns, directions are the room's, and noise lasts as long as LOG.

    \b
    Examples:
      binloc render kemar speech.flac --azimuth 40 --room 0.5 -o left.wav
      binloc render kemar --every 15 -o takes
      binloc render kemar speech.flac --every 30 --avoid takes/labels.csv -o test
      binloc render kemar --scene party.csv --room 0.4 -o party.wav
      binloc render kemar --azimuth 0 --pose turn.csv -o turn.wav
    """
    try:
        _render(**given)
    except UsageError as error:
        # An error that starts with a parameter's name is about parameters, which are flags here.
        flags = {str(each.name): each.opts[0] for each in command.params if isinstance(each, click.Option)}
        flags |= {f"{name}_deg": flag for name, flag in flags.items()}
        if str(error).partition(" ")[0] not in flags:
            raise
        raise UsageError(re.sub(r"\w+", lambda word: flags.get(word[0], word[0]), str(error))) from error


def _render(
    head: str,
    dry: str | None,
    output: str,
    azimuth_deg: float | None,
    elevation_deg: float | None,
    every_deg: float | None,
    offset_deg: float | None,
    avoid: str | None,
    random: int | None,
    azimuth_range: tuple[float, float] | None,
    elevation_range: tuple[float, float] | None,
    scene: str | None,
    labels: str | None,
    **rest: Any,
) -> None:
    how = RenderOptions(sheet=labels, **rest)
    if every_deg is None and any(
        x is not None for x in (offset_deg, avoid, random, azimuth_range, elevation_range)
    ):
        raise UsageError("--offset, --avoid, --random and the ranges go with --every")
    if scene is not None:
        if any(x is not None for x in (dry, azimuth_deg, elevation_deg, every_deg)):
            raise UsageError("--scene gives the sounds and directions; leave out DRY, the angles and --every")
        render_scene_file(head, scene, output=output, options=how)
    elif every_deg is not None:
        if (azimuth_deg, elevation_deg) != (None, None):
            raise UsageError("with --every, choose directions by --azimuth-range and --elevation-range")
        render_folder(
            head,
            dry,
            output=output,
            every_deg=every_deg,
            offset_deg=offset_deg or 0.0,
            azimuth_range_deg=azimuth_range,
            elevation_range_deg=elevation_range,
            avoid=avoid,
            random=random,
            options=how,
        )
    elif azimuth_deg is not None:
        render_file(
            head, dry, output=output, azimuth_deg=azimuth_deg, elevation_deg=elevation_deg or 0.0, options=how
        )
    else:
        raise UsageError("give --azimuth DEGREES for one direction, --every DEGREES for many, or --scene CSV")
