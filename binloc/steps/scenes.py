"""Rendering a scene: several sounds, which may overlap and move, and its truth."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from binloc.core.simulation.rendering import Dry, Scene, Source, play, truth
from binloc.core.simulation.room import DISTANCE_M, Listener
from binloc.core.space.directions import unit
from binloc.errors import BinlocError, UsageError
from binloc.io.formats import TRUTH_SUFFIX
from binloc.io.labels import Label, write_labels
from binloc.io.labels.label import refuse
from binloc.io.ownership import is_stream, refuse_overwrite
from binloc.io.scenes import SceneSource, read_scene
from binloc.io.source import PathLike
from binloc.io.wav_writer import writing_audio
from binloc.steps.dry import load, new_spool
from binloc.steps.heads import Head
from binloc.steps.poses import Poses
from binloc.steps.staging import (
    RenderOptions,
    files_read,
    label_angles,
    listener_of,
    poses_for,
    remove_sheet,
    room_for,
    warn_if_far,
    with_pose,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SceneRendering:
    """Samples (samples, 2), the left ear first, and the measured directions that sound in them, and when."""

    samples: np.ndarray
    rate_hz: int
    labels: list[Label]


def render_scene(
    head: Head, scene: PathLike | Sequence[SceneSource], *, options: RenderOptions | None = None
) -> SceneRendering:
    """Play several sounds, which may overlap and move.

    head: as for `render`.
    scene: a sheet, or its rows.
    """
    options = options or RenderOptions()
    with _staged(head, *_rows(scene), options, poses_for(options), "array") as (staged, blocks):
        return SceneRendering(np.concatenate(list(blocks)), staged.listener.rate_hz, _truth(staged, "array"))


def render_scene_file(
    head: Head,
    scene: PathLike | Sequence[SceneSource],
    *,
    output: PathLike,
    options: RenderOptions | None = None,
) -> list[Label]:
    """Like `render_scene`, in flat memory, into `output`: a WAV file with its truth beside it, or "-"."""
    options = options or RenderOptions()
    name, rows = _rows(scene)
    poses = poses_for(options)
    inputs = files_read(head, (row.sound for row in rows), options, poses)
    inputs += [scene] if isinstance(scene, str | os.PathLike) else []
    refuse_overwrite([output], "sound", inputs)
    sheet = None if is_stream(os.fspath(output)) else Path(output).with_suffix(TRUTH_SUFFIX)
    refuse_overwrite([sheet] if sheet else [], "labels", inputs)
    with (
        _staged(head, name, rows, options, poses, os.fspath(output)) as (staged, blocks),
        writing_audio(output, staged.listener.rate_hz) as writer,
    ):
        for block in blocks:
            writer.write(block)
        if sheet:
            # Only now, and before the new sound takes its name: a truth never lies beside another sound.
            remove_sheet(sheet)
    labels = _truth(staged, os.fspath(output))
    if sheet:
        write_labels(sheet, [replace(label, path=Path(output).name) for label in labels])
        log.info("%s: its truth is in %s", output, sheet)
    return labels


def _rows(scene: PathLike | Sequence[SceneSource]) -> tuple[str, Sequence[SceneSource]]:
    """A scene's name, for messages, and its sources."""
    if isinstance(scene, str | os.PathLike):
        return os.fspath(scene), read_scene(scene)
    rows = list(scene) if isinstance(scene, Iterable) else []
    if not rows or not all(isinstance(row, SceneSource) for row in rows):
        raise UsageError("scene: give a sheet's path, or a list of one or more SceneSource")
    return "scene", rows


@contextmanager
def _staged(
    head: Head,
    name: str,
    rows: Sequence[SceneSource],
    options: RenderOptions,
    poses: Poses | None,
    output: str,
) -> Iterator[tuple[Scene, Iterator[np.ndarray]]]:
    """A scene with its sounds loaded, and its blocks."""
    listener = listener_of(head, options)
    sources, offsets_m, problems = [], [], []
    loaded: dict[object, Dry] = {}
    places = [f"line {row.line}" if row.line else f"source {n}" for n, row in enumerate(rows)]
    with new_spool() as spool:
        for n, row in enumerate(rows):
            key = row.sound if isinstance(row.sound, str | os.PathLike) else n
            try:
                dry = loaded[key] = loaded.get(key) or load(
                    row.sound, spool, listener.rate_hz, options.duration_s
                )
            except BinlocError as error:
                problems.append(f"{places[n]}: {error}")
                continue
            sources.append(_source(listener, row, dry, options))
            offsets_m.append(sources[-1].distance_m * _path(row))
        refuse(name, problems)
        scene = Scene(listener, sources, room_for(listener, np.concatenate(offsets_m), options))
        scene = with_pose(scene, poses.of(output) if poses else None, name)
        for where, source in zip(places, sources, strict=True):
            warn_if_far(scene, source, f"{name}: {where}")
        yield scene, play(scene, options.snr_db, np.random.SeedSequence(options.seed))


def _path(row: SceneSource) -> np.ndarray:
    """Directions (N, 3) along a source's way, at most a degree apart."""
    first, last = row.ends_deg
    return unit(*np.linspace(first, last, 1 + int(np.ceil(np.hypot(*(last - first))))).T)


def _source(listener: Listener, row: SceneSource, dry: Dry, options: RenderOptions) -> Source:
    first, last = row.ends_deg
    speed_deg_s = (last - first) * listener.rate_hz / len(dry)
    doa = (lambda at_s: unit(*first + at_s * speed_deg_s)) if speed_deg_s.any() else unit(*first)
    return Source(dry, doa, row.start_s, row.distance_m or options.distance_m or DISTANCE_M, row.gain_db)


def _truth(scene: Scene, path: str) -> list[Label]:
    spans = sorted((span for source in scene.sources for span in truth(scene, source)), key=lambda x: x[:2])
    return [Label(path, *label_angles(doa), round(start, 4), round(end, 4)) for start, end, doa in spans]
