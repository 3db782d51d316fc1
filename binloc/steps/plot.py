"""Figures of recordings, models and evaluations. Importing this needs the extra `plot`."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from binloc.batch.inputs import Listing, listing
from binloc.core.answers.location import LocateOptions
from binloc.core.answers.trials import Trial
from binloc.core.features.stft import Settings
from binloc.core.models.model import Model
from binloc.core.space.directions import unit
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import Channels
from binloc.io.formats import PICTURE_SUFFIXES
from binloc.io.labels import label_inputs
from binloc.io.outputs import replacing
from binloc.io.source import STANDARD_STREAM, PathLike
from binloc.plots import manifold, style
from binloc.plots.cues import cues_figure, pooled_columns
from binloc.plots.errors import errors_figure
from binloc.plots.posterior import posterior_figure
from binloc.plots.track import track_figure
from binloc.steps.locate import Localizer
from binloc.steps.sounds import Sound, opened
from binloc.steps.takes import Watcher, by_recording, read_takes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)


def plot_cues(
    sound: Sound, *, settings: Settings | None = None, channels: Channels | None = None
) -> "Figure":
    """Spectrograms of a recording's level difference, phase difference and level."""
    with opened(sound, settings, channels) as recording:
        columns = pooled_columns(recording.spectra(), recording.settings.bins)
    if not columns.spectra.size:
        raise BinlocError(
            f"{recording.name}: lasts {recording.duration_s:.3f} s, less than one frame. Give more sound"
        )
    return cues_figure(columns, recording.settings, _name(sound))


def plot_posterior(
    sound: Sound,
    model: Model | PathLike,
    options: LocateOptions | None = None,
    *,
    channels: Channels | None = None,
    background: Sound | None = None,
) -> "Figure":
    """The posterior of each source in a whole recording."""
    options = replace(options or LocateOptions(), posterior=True)
    if options.window_s is not None:
        raise UsageError("a posterior is drawn for the whole recording; for windows, plot a track")
    localizer = Localizer(model, options, channels=channels, background=background)
    return posterior_figure(localizer.locate(sound), localizer.model.region, _name(sound))


def plot_track(
    sound: Sound,
    model: Model | PathLike,
    options: LocateOptions,
    *,
    channels: Channels | None = None,
    background: Sound | None = None,
) -> "Figure":
    """The rows of `locate` over time. `options` must have a window."""
    if options.window_s is None:
        raise UsageError("a track needs --window, for example --window 0.25")
    localizer = Localizer(model, options, channels=channels, background=background)
    rows = chain.from_iterable(localizer.stream(sound))
    return track_figure(rows, on_arc=localizer.model.region.is_arc, tracked=options.track, name=_name(sound))


def plot_manifold(
    inputs: PathLike | Sequence[PathLike] | Listing,
    *,
    labels: PathLike | None = None,
    pattern: str | None = None,
    clockwise: bool = False,
    settings: Settings | None = None,
    channels: Channels | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    watch: Watcher | None = None,
) -> "Figure":
    """The cues of labelled takes, in these files and folders, embedded in three dimensions."""
    found = listing(inputs)
    labelled = label_inputs(found.paths, sheet=labels, pattern=pattern, clockwise=clockwise)
    if len(labelled) > manifold.MOST_TAKES:
        logger.info("drawing %d of the %d takes", manifold.MOST_TAKES, len(labelled))
        picks = np.random.default_rng(0).choice(len(labelled), manifold.MOST_TAKES, replace=False)
        labelled = [labelled[index] for index in np.sort(picks)]
    read = read_takes(
        by_recording(labelled),
        "picture",
        settings=settings,
        channels=channels,
        jobs=jobs,
        scheduler=scheduler,
        watch=watch,
    )
    takes, directions = [], []
    for label, take in read.labelled:
        if take is not None and take.stats.total.any():
            takes.append(take)
            directions.append(label.direction)
    name = os.fspath(labels or found.name)
    if len(takes) < manifold.FEWEST_TAKES:
        raise BinlocError(
            f"{name}: only {len(takes)} takes hold sound. Give at least {manifold.FEWEST_TAKES} to embed"
        )
    if len(takes) < len(labelled):
        logger.warning("%s: left out %d takes that are silent or too short", name, len(labelled) - len(takes))
    toward = unit(*np.array(directions).T)
    vectors = manifold.cue_vectors(takes, toward, read.settings)
    return manifold.manifold_figure(manifold.embed(vectors, toward), toward, vectors.shape[1], name)


def plot_errors(trials: Sequence[Trial], name: str = "") -> "Figure":
    """The trials of an `Evaluation`, under the title `name`."""
    if not trials:
        raise BinlocError(
            "no window lies within a label, so there is nothing to draw. Use a shorter --window"
        )
    true_azimuth, true_elevation, azimuth, elevation, radius = np.array([t[3:8] for t in trials], float).T
    return errors_figure(unit(true_azimuth, true_elevation), unit(azimuth, elevation), radius, name)


def format_of(output: PathLike) -> str:
    """The format that a file's suffix asks for; PNG for "-"."""
    suffix = ".png" if os.fspath(output) == STANDARD_STREAM else Path(output).suffix.lower()
    if suffix not in PICTURE_SUFFIXES:
        raise UsageError(f"{os.fspath(output)}: names no picture format. End the name in .png, .svg or .pdf")
    return suffix[1:]


def save_figure(figure: "Figure", output: PathLike) -> None:
    """Write a figure atomically, as its suffix says."""
    content = style.encoded(figure, format_of(output))
    with replacing(output, "picture") as temporary:
        temporary.write_bytes(content)


def _name(sound: Sound) -> str:
    return os.fspath(sound) if isinstance(sound, str | os.PathLike) and sound != STANDARD_STREAM else ""
