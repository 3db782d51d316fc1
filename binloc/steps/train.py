"""Training a model from labelled recordings, impulse responses or a SOFA file."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from numbers import Number
from typing import Any, Literal

import numpy as np

from binloc.batch.inputs import Listing, as_names, listing
from binloc.core.features.stft import Settings
from binloc.core.models.model import METHODS, Model
from binloc.core.simulation.pair import spaced_pair
from binloc.core.simulation.responses import Responses
from binloc.core.space.directions import angles
from binloc.core.training import pipeline
from binloc.core.training.validation import MOST_COMPONENTS
from binloc.errors import BinlocError, UsageError, require
from binloc.io.audio import Channels, checked_channels
from binloc.io.builtin import BUILT_IN_HEAD
from binloc.io.formats import SOFA_SUFFIX
from binloc.io.labels import label_inputs
from binloc.io.population import load_population
from binloc.io.scorer import load_scorer
from binloc.io.source import PathLike
from binloc.steps import hints
from binloc.steps.heads import Head, labelled_responses, read_responses
from binloc.steps.hints import coverage_notes, doubts, summary
from binloc.steps.material import Material, check_count, of_responses, of_takes
from binloc.steps.poses import PoseLike, Poses
from binloc.steps.sounds import Sound
from binloc.steps.takes import (
    Directions,
    Labelled,
    Watcher,
    abridged,
    by_recording,
    only_paths,
    read_takes,
    with_directions,
)

# The narrowest and the widest pair that `--spacing` takes.
SPACING_M = 0.01, 1.0
_MIRRORED = "the labels mirror the sound: what is labelled left reaches the right channel first or loudest"
_SOFA_ALONE = (
    "a SOFA file holds its directions: give it alone, without --labels, --pattern, --pose or --files-from"
)

logger = logging.getLogger(__name__)


def is_sofa(name: PathLike) -> bool:
    """Whether an input is a SOFA file, or the built-in one."""
    return name == BUILT_IN_HEAD or (
        os.fspath(name).lower().endswith(SOFA_SUFFIX) and not os.path.isdir(name)
    )


def training_inputs(
    inputs: PathLike | Sequence[PathLike], files_from: str | None = None, *, impulse_responses: bool = False
) -> Listing:
    """The files that these names mean to `train`."""
    names = as_names(inputs)
    if not any(map(is_sofa, names)):
        return listing(names, files_from, features=not impulse_responses)
    if files_from is not None:
        raise UsageError(_SOFA_ALONE)
    # Not searched for, since the built-in name wins over a folder.
    return Listing(names, names[0])


def train(
    inputs: Head | Sound | Sequence[Sound] | Listing | None = None,
    *,
    spacing_m: float | None = None,
    labels: PathLike | Directions | None = None,
    pattern: str | None = None,
    pose: PoseLike | None = None,
    azimuth_deg: float | None = None,
    elevation_deg: float | None = None,
    method: str = "aligned",
    components: int | Literal["auto"] = "auto",
    seed: int = 0,
    background: Sound | None = None,
    impulse_responses: bool = False,
    clockwise: bool = False,
    channels: Channels | None = None,
    settings: Settings | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    watch: Watcher | None = None,
) -> Model:
    """Learn a head from labelled recordings, or from its impulse responses.

    inputs: files and folders; a SOFA file; `(hrirs, directions_deg, rate_hz)`; or, if `labels` is a list, a
        list of `(samples, rate_hz)` or of files.
    spacing_m: instead of inputs, how far apart two bare microphones are.
    labels: a sheet, or for each input an azimuth, (azimuth, elevation), or a list of `Label` for its spans.
    pattern: finds the directions in the files' names instead.
    pose: how the head turned before a loudspeaker: a log, a folder of logs named as the inputs, a `Pose`, or
        rows of time,yaw[,pitch,roll]. Then `inputs` may also be `(samples, rate_hz)`, or a list of those.
    azimuth_deg, elevation_deg: where that loudspeaker stood at zero pose, unless labels or a pattern say so.
        By default it is straight ahead.
    method, components, seed: the kind of model, its size, and what draws its start.
    background: a recording of the steady noise alone.
    impulse_responses: whether the files are such, rather than takes.
    clockwise: whether the labels' azimuths and the yaw grow to the right.
    channels: the left and right ears', counted from 1.
    settings: the rate and frames of the analysis.
    jobs, scheduler, watch: how many recordings at a time, a Dask cluster's address, and a progress bar.
    """
    _check_options(method, components)
    channels, raw = checked_channels(channels), method != "aligned"
    if (inputs is None) == (spacing_m is None) or (
        inputs is None and (labels or pattern or clockwise or pose is not None)
    ):
        raise UsageError("give either inputs with their directions, or --spacing alone")
    if spacing_m is not None:
        inputs = _pair(spacing_m, settings or Settings())
    head: Head | None = None
    if pose is not None and labels is None and pattern is None:
        recordings, source = _before_loudspeaker(inputs, azimuth_deg or 0.0, elevation_deg or 0.0)
    elif (azimuth_deg, elevation_deg) != (None, None):
        raise UsageError("the loudspeaker's azimuth and elevation go with a pose log, in place of labels")
    else:
        head, recordings, source = _sorted_out(inputs, labels, pattern, clockwise, impulse_responses)
    labelled = [label for recording in recordings for label in recording.labels]
    check_count(len(labelled))
    from_responses = head is not None or impulse_responses
    if from_responses and (background is not None or pose is not None):
        option = "--background" if pose is None else "--pose"
        raise UsageError(f"{option} is for recorded takes; leave it out with impulse responses")
    if head is not None:
        settings = settings or Settings()
        # A head's receivers are no recorder's channels, so the model does not remember them. A pair's are.
        receivers, remembered = (None, channels) if spacing_m else (channels, None)
        responses = read_responses(head, clockwise=clockwise, channels=receivers)
        material = of_responses(responses, settings, raw)._replace(channels=remembered)
    elif impulse_responses:
        settings = settings or Settings()
        material = of_responses(labelled_responses(labelled, channels), settings, raw)
        material = material._replace(names=[label.where for label in labelled], channels=channels)
    else:
        read = read_takes(
            recordings,
            "model",
            settings=settings,
            channels=channels,
            background=background,
            poses=None if pose is None else Poses(pose, clockwise),
            raw=raw,
            jobs=jobs,
            scheduler=scheduler,
            watch=watch,
        )
        settings, material = read.settings, of_takes(read, source)
        if pose is not None and len(material.doa) < pipeline.FEWEST_DIRECTIONS:
            raise BinlocError(
                f"{source}: the head turned too little. Turn it through all that sources may reach"
            )

    try:
        trained = pipeline.train(
            material.stats,
            material.doa,
            settings,
            load_scorer(),
            method=method,
            components=None if components == "auto" else components,
            seed=seed,
            from_responses=from_responses,
            population=load_population(),
        )
    except pipeline.MirroredLabels:
        how = clockwise, channels
        remedy = (
            hints.for_sofa(*how)
            if head is not None
            else hints.for_recordings([label.path for label in labelled], *how)
        )
        raise BinlocError(f"{source}: {_MIRRORED}. {remedy}") from None
    except BinlocError as error:
        raise BinlocError(f"{source}: {error}") from None
    if spacing_m is None:
        # A turning head leaves some directions to the pauses, which is nobody's mistake.
        _report(trained if pose is None else trained._replace(silent=[], misfits=[]), material)
    else:
        logger.info("a bare pair tells left from right: read the column lateral, or turn it and give --pose")
    return dataclasses.replace(trained.model, channels=material.channels)


def _sorted_out(
    inputs: Any, labels: PathLike | Directions | None, pattern: str | None, clockwise: bool, responses: bool
) -> tuple[Head | None, list[Labelled], str]:
    """A head, or else labelled recordings, and what messages call the source of their directions."""
    if isinstance(inputs, Responses) or (
        isinstance(inputs, tuple) and len(inputs) == 3 and isinstance(inputs[2], Number)
    ):
        if labels is not None or pattern is not None:
            raise UsageError(
                "(hrirs, directions_deg, rate_hz) holds its directions; leave out labels and pattern"
            )
        return inputs, [], "inputs"
    if not (labels is None or isinstance(labels, str | os.PathLike)):
        recordings = with_directions(inputs, labels, pattern, clockwise=clockwise, several=False)
        if responses and any(recording.samples for recording in recordings):
            raise UsageError("give impulse responses in arrays as inputs=(hrirs, directions_deg, rate_hz)")
        return None, recordings, "labels"
    if not isinstance(inputs, Listing):
        inputs = training_inputs(only_paths(inputs), impulse_responses=responses)
    if any(map(is_sofa, inputs.paths)):
        if len(inputs.paths) > 1 or labels is not None or pattern is not None:
            raise UsageError(_SOFA_ALONE)
        return inputs.paths[0], [], inputs.name
    labelled = label_inputs(inputs.paths, sheet=labels, pattern=pattern, clockwise=clockwise)
    return None, by_recording(labelled), os.fspath(labels or inputs.name)


def _before_loudspeaker(inputs: Any, azimuth_deg: float, elevation_deg: float) -> tuple[list[Labelled], str]:
    """Takes that share one source, and what messages call them."""
    require("azimuth_deg", azimuth_deg, -360, 360)
    require("elevation_deg", elevation_deg, -90, 90)
    match inputs:
        case [_, Number()]:
            sounds, name = [inputs], "inputs"
        case [[_, Number()], *_]:
            sounds, name = inputs, "inputs"
        case _:
            found = listing(inputs)
            if any(map(is_sofa, found.paths)):
                raise UsageError(_SOFA_ALONE)
            sounds, name = found.paths, found.name
    directions = [(azimuth_deg, elevation_deg)] * len(sounds)
    return with_directions(sounds, directions, None, clockwise=False, several=False), name


def _check_options(method: str, components: int | str) -> None:
    if method not in METHODS:
        raise UsageError(f"--method is {method!r}; give one of {', '.join(METHODS)}")
    if components != "auto" and method == "lookup":
        raise UsageError("the lookup method has no components to choose; leave out --components")
    if components != "auto" and components not in range(1, MOST_COMPONENTS + 1):
        raise UsageError(f"--components is {components}; give auto or a number from 1 to {MOST_COMPONENTS}")


def _pair(spacing_m: float, settings: Settings) -> Responses:
    least, most = SPACING_M
    if not least <= spacing_m <= most:
        raise UsageError(f"--spacing is {spacing_m:g}; give it in metres, from {least:g} to {most:g}")
    return spaced_pair(spacing_m, settings.rate_hz)


def _report(trained: pipeline.Training, material: Material) -> None:
    lines = [
        f"{material.names[take]}: holds no directional sound in both channels" for take in trained.silent
    ]
    for take, heard in trained.misfits:
        sounds = "matches no direction" if heard is None else f"sounds like {_direction(heard)}"
        lines.append(f"{material.names[take]}: is labelled {_direction(material.doa[take])}, but {sounds}")
    for line in abridged([f"{line}; left out" for line in lines]):
        logger.warning("%s", line)
    for line in [*summary(trained.model), *coverage_notes(trained.model, trained.is_head)]:
        logger.info("%s", line)
    for line in doubts(trained):
        logger.warning("%s", line)


def _direction(doa: np.ndarray) -> str:
    azimuth, elevation = (round(float(angle)) for angle in angles(doa))
    return f"azimuth {azimuth}, elevation {elevation}"
