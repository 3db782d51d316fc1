"""Figures of recordings, models and evaluations. Importing this needs the extra `plot`."""

# Otherwise `inspect.signature` looks for the names that only a type checker imports.
from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from binloc.batch.inputs import Listing
from binloc.core.answers.evaluation import Evaluation, headings_of
from binloc.core.answers.location import LocateOptions
from binloc.core.answers.metrics import Trial
from binloc.core.answers.turns import Turns
from binloc.core.features.stft import Settings
from binloc.core.models.model import Model
from binloc.core.space.directions import unit
from binloc.core.training.takes import Take, response_stats
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import Channels
from binloc.io.formats import PICTURE_SUFFIXES
from binloc.io.labels import label_inputs
from binloc.io.outputs import replacing
from binloc.io.source import STANDARD_STREAM, PathLike
from binloc.plots import manifold, style
from binloc.plots.comparison import comparison_figure
from binloc.plots.cues import cues_figure, pooled_columns
from binloc.plots.errors import errors_figure
from binloc.plots.posterior import posterior_figure
from binloc.plots.track import track_figure
from binloc.plots.turns import turns_figure
from binloc.steps.diarize import Diarizer
from binloc.steps.heads import read_responses
from binloc.steps.locate import Localizer
from binloc.steps.poses import PoseLike
from binloc.steps.sounds import Sound, opened
from binloc.steps.takes import Watcher, by_recording, read_takes
from binloc.steps.train import is_sofa, training_inputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger(__name__)


def plot_cues(sound: Sound, *, settings: Settings | None = None, channels: Channels | None = None) -> Figure:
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
    pose: PoseLike | None = None,
    clockwise: bool = False,
) -> Figure:
    """The posterior of each source in a whole recording."""
    options = replace(options or LocateOptions(), posterior=True)
    if options.window_s is not None:
        raise UsageError("a posterior is drawn for the whole recording; for windows, plot a track")
    localizer = Localizer(
        model, options, channels=channels, background=background, pose=pose, clockwise=clockwise
    )
    return posterior_figure(localizer.locate(sound), localizer.region, _name(sound))


def plot_track(
    sound: Sound,
    model: Model | PathLike,
    options: LocateOptions,
    *,
    channels: Channels | None = None,
    background: Sound | None = None,
    pose: PoseLike | None = None,
    clockwise: bool = False,
) -> Figure:
    """The rows of `locate` over time. `options` must have a window."""
    if options.window_s is None:
        raise UsageError("a track needs --window, for example --window 0.25")
    localizer = Localizer(
        model, options, channels=channels, background=background, pose=pose, clockwise=clockwise
    )
    rows = chain.from_iterable(localizer.stream(sound))
    return track_figure(rows, on_arc=localizer.model.region.is_arc, tracked=options.track, name=_name(sound))


def plot_turns(sound: Sound, model: Model | PathLike, **options: Any) -> Figure:
    """The turns of `diarize` over time, beside each talker's seat. The parameters are those of `diarize`."""
    meeting = Diarizer(model, **options).meeting(sound)
    return turns_figure(Turns([*meeting.turns, meeting.nobody]), _name(sound))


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
) -> Figure:
    """The cues of labelled takes, or of a head's impulse responses, embedded in three dimensions.

    inputs: files and folders of takes, or one SOFA file, or "kemar".
    labels, pattern: a sheet of the takes' directions, or what finds them in the files' names.
    clockwise: whether the given azimuths grow to the right.
    settings: the rate and frames of the analysis.
    channels: the left and right ears', counted from 1.
    jobs, scheduler, watch: how many recordings at a time, a Dask cluster's address, and a progress bar.
    """
    found = inputs if isinstance(inputs, Listing) else training_inputs(inputs)
    name = os.fspath(labels or found.name)
    if any(map(is_sofa, found.paths)):
        if len(found.paths) > 1 or labels is not None or pattern is not None:
            raise UsageError("a SOFA file holds its directions: give it alone, without --labels or --pattern")
        responses = read_responses(found.paths[0], clockwise=clockwise, channels=channels)
        responses, settings = responses.select(_drawn(len(responses.ir))), settings or Settings()
        stats, doa = response_stats(responses, settings), responses.doa
        takes = [Take(stats[n], has_pauses=False, like_response=True) for n in range(len(stats))]
        left_out = 0
    else:
        labelled = label_inputs(found.paths, sheet=labels, pattern=pattern, clockwise=clockwise)
        read = read_takes(
            by_recording(labelled[n] for n in _drawn(len(labelled))),
            "picture",
            settings=settings,
            channels=channels,
            jobs=jobs,
            scheduler=scheduler,
            watch=watch,
        )
        heard = [
            (label, take) for label, take in read.labelled if take is not None and take.stats.total.any()
        ]
        takes, settings = [take for _, take in heard], read.settings
        doa = unit([label.azimuth_deg for label, _ in heard], [label.elevation_deg for label, _ in heard])
        left_out = len(read.labelled) - len(takes)
    if len(takes) < manifold.FEWEST_TAKES:
        raise BinlocError(
            f"{name}: only {len(takes)} takes hold sound. Give at least {manifold.FEWEST_TAKES} to embed"
        )
    if left_out:
        logger.warning("%s: left out %d takes that are silent or too short", name, left_out)
    vectors = manifold.cue_vectors(takes, doa, settings)
    return manifold.manifold_figure(manifold.embed(vectors, doa), doa, vectors.shape[1], name)


def _drawn(count: int) -> np.ndarray:
    """The indices of the takes to embed: all of them, or a fixed random sample."""
    if count <= manifold.MOST_TAKES:
        return np.arange(count)
    logger.info("drawing %d of the %d takes", manifold.MOST_TAKES, count)
    return np.sort(np.random.default_rng(0).choice(count, manifold.MOST_TAKES, replace=False))


def plot_errors(
    trials: Sequence[Trial] | Mapping[str, Sequence[Trial]], name: str = "", *, by: str | None = None
) -> Figure:
    """Where a model errs; or, for several models or with `by`, their mean errors against a column.

    trials: those of an `Evaluation`, or a dict of each model's name and trials.
    name: a lone model's.
    by: a column of the labels, or azimuth or elevation. For several models it is azimuth by default.
    """
    models = trials if isinstance(trials, Mapping) else {name: trials}
    if not models or not all(models.values()):
        raise BinlocError(
            "no window lies within a label, so there is nothing to draw. Use a shorter --window"
        )
    if by or len(models) > 1:
        (heading,) = headings_of([by or "azimuth"], (x.conditions for each in models.values() for x in each))
        parts = {
            model: {value: part for (value,), part in Evaluation.of(list(each)).by(heading).items()}
            for model, each in models.items()
        }
        return comparison_figure(parts, heading)
    ((name, only),) = models.items()
    true_azimuth, true_elevation, azimuth, elevation, radius = np.array([t[3:8] for t in only], float).T
    return errors_figure(unit(true_azimuth, true_elevation), unit(azimuth, elevation), radius, name)


def format_of(output: PathLike) -> str:
    """The format that a file's suffix asks for; PNG for "-"."""
    suffix = ".png" if os.fspath(output) == STANDARD_STREAM else Path(output).suffix.lower()
    if suffix not in PICTURE_SUFFIXES:
        raise UsageError(f"{os.fspath(output)}: names no picture format. End the name in .png, .svg or .pdf")
    return suffix[1:]


def save_figure(figure: Figure, output: PathLike) -> None:
    """Write a figure atomically, as its suffix says."""
    content = style.encoded(figure, format_of(output))
    with replacing(output, "picture") as temporary:
        temporary.write_bytes(content)


def _name(sound: Sound) -> str:
    return os.fspath(sound) if isinstance(sound, str | os.PathLike) and sound != STANDARD_STREAM else ""
