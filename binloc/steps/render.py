"""Making recordings with known directions by playing a sound through a head."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from binloc.core.simulation.rendering import Dry, Scene, Source, WhiteNoise, miss_deg, play, truth
from binloc.core.simulation.responses import Responses
from binloc.core.simulation.room import DISTANCE_M, HRIR_S, LOOP_S, Listener, Room
from binloc.core.space import spacing
from binloc.core.space.directions import angles, arc_deg, unit
from binloc.core.space.pose import Pose
from binloc.core.training.checks import responses_mirrored
from binloc.errors import BinlocError, UsageError, require
from binloc.io.audio import MAX_RATE_HZ, MIN_RATE_HZ, Channels
from binloc.io.formats import TRUTH_SUFFIX
from binloc.io.labels import Label, read_labels, write_labels
from binloc.io.labels.label import in_convention, refuse
from binloc.io.ownership import is_stream, refuse_file, refuse_overwrite
from binloc.io.scenes import MAX_DISTANCE_M, MIN_DISTANCE_M, SceneSource, read_scene
from binloc.io.source import PathLike
from binloc.io.wav_writer import writing_audio
from binloc.steps import hints
from binloc.steps.dry import dry_sounds, load, new_spool
from binloc.steps.heads import SHEET_NAME, Head, head_files, is_folder, name_of, read_responses
from binloc.steps.poses import PoseLike, Poses, check_span
from binloc.steps.sounds import Sound

log = logging.getLogger(__name__)

NOISE_DURATION_S = 1.0
MIN_DURATION_S, MAX_DURATION_S = 0.01, 24 * 3600
MIN_RT60_S, MAX_RT60_S = 0.1, 10
MIN_SNR_DB = -60
# File names give angles to a tenth of a degree, and must differ.
MIN_EVERY_DEG = 0.5
# Farther than this from what was asked for, the head was not measured thereabouts.
_FAR_DEG = 10
# A head with more of its energy than this after HRIR_S was measured in a room.
_REVERBERANT_SHARE = 0.01


@dataclass(frozen=True)
class RenderOptions:
    """How to play the sound, and how to read the head.

    snr_db: how far down the diffuse noise is; may be infinite.
    duration_s: the length of the noise, or of the most sounding part of each dry sound.
    rate_hz: the output's rate, by default the head's.
    seed: draws all noise, and the room.
    sheet, pattern, clockwise, channels: see `read_responses`.
    rt60_s: the reverberation time of a simulated room; None for no room.
    distance_m: how far away the sources are in that room.
    pose: how the head turns: a log, a folder of logs named as the outputs, a `Pose`, or rows of
        time,yaw[,pitch,roll]. Directions are then in the room's frame, and noise lasts as long as the log.
    """

    snr_db: float = 40.0
    duration_s: float | None = None
    rate_hz: int | None = None
    seed: int = 0
    sheet: PathLike | None = None
    pattern: str | None = None
    clockwise: bool = False
    channels: Channels | None = None
    rt60_s: float | None = None
    distance_m: float | None = None
    pose: PoseLike | None = None

    def __post_init__(self) -> None:
        require("snr_db", self.snr_db, MIN_SNR_DB)
        require("duration_s", self.duration_s, MIN_DURATION_S, MAX_DURATION_S)
        require("rate_hz", self.rate_hz, MIN_RATE_HZ, MAX_RATE_HZ)
        require("seed", self.seed, 0)
        require("rt60_s", self.rt60_s, MIN_RT60_S, MAX_RT60_S)
        require("distance_m", self.distance_m, MIN_DISTANCE_M, MAX_DISTANCE_M)
        if self.distance_m is not None and self.rt60_s is None:
            raise UsageError("distance_m is heard only in a room; give rt60_s too")


@dataclass(frozen=True)
class Rendering:
    """Samples (samples, 2), the left ear first, and the measured direction that they came from."""

    samples: np.ndarray
    rate_hz: int
    azimuth_deg: float
    elevation_deg: float


@dataclass(frozen=True)
class SceneRendering:
    """Samples (samples, 2), the left ear first, and the measured directions that sound in them, and when."""

    samples: np.ndarray
    rate_hz: int
    labels: list[Label]


def render(
    head: Head,
    dry: Sound | None = None,
    *,
    azimuth_deg: float,
    elevation_deg: float = 0.0,
    options: RenderOptions | None = None,
) -> Rendering:
    """Play a sound from one direction.

    head: "kemar", a SOFA file, a folder of impulse responses, or `(hrirs, directions_deg, rate_hz)`.
    dry: a path, "-", or `(samples, rate_hz)`; by default white noise.
    azimuth_deg, elevation_deg: the head's measured direction nearest to this is used.
    """
    options = options or RenderOptions()
    listener, doa = _aimed(head, azimuth_deg, elevation_deg, options)
    takes = _takes(listener, {"array": doa}, dry_sounds(dry), options, _poses(options))
    (samples,) = (np.concatenate(list(blocks)) for _, blocks in takes)
    return Rendering(samples, listener.rate_hz, *_direction(doa))


def render_file(
    head: Head,
    dry: Sound | None = None,
    *,
    output: PathLike,
    azimuth_deg: float,
    elevation_deg: float = 0.0,
    options: RenderOptions | None = None,
) -> Label:
    """Like `render`, into `output`, a WAV file or "-", in memory that does not grow with the length."""
    options = options or RenderOptions()
    listener, doa = _aimed(head, azimuth_deg, elevation_deg, options)
    sounds, poses = dry_sounds(dry), _poses(options)
    refuse_overwrite([output], "sound", _inputs(head, sounds, options, poses))
    for name, blocks in _takes(listener, {os.fspath(output): doa}, sounds, options, poses):
        _write(name, blocks, listener.rate_hz)
    return Label(os.fspath(output), *_direction(doa))


def render_folder(
    head: Head,
    dry: Sound | None = None,
    *,
    output: PathLike,
    every_deg: float,
    offset_deg: float = 0.0,
    azimuth_range_deg: tuple[float, float] | None = None,
    elevation_range_deg: tuple[float, float] | None = None,
    avoid: PathLike | None = None,
    random: int | None = None,
    options: RenderOptions | None = None,
) -> list[Label]:
    """Write a WAV file for each of many directions, all in one room, then labels.csv. Return their labels.

    head, dry: as for `render`. The files of a folder are taken in turn.
    output: the folder.
    every_deg: about how far apart the directions are.
    offset_deg: turns their grid to the left.
    azimuth_range_deg, elevation_range_deg: keep them within these ends.
    avoid: a label sheet whose directions are not to be used.
    random: keep only this many of the directions, drawn by the seed.
    """
    options = options or RenderOptions()
    require("every_deg", every_deg, MIN_EVERY_DEG, 360)
    require("offset_deg", offset_deg, -360, 360)
    require("random", random, 1)
    for end in azimuth_range_deg or ():
        require("azimuth_range_deg", end, -360, 360)
    for end in elevation_range_deg or ():
        require("elevation_range_deg", end, -90, 90)
    folder, sheet = Path(output), Path(output, SHEET_NAME)
    refuse_file(output)

    listener = _listener(head, options)
    doa = listener.head.doa
    allowed = _allowed(name_of(head), listener.head, azimuth_range_deg, elevation_range_deg, avoid)
    picks = allowed[spacing.spaced(doa[allowed], every_deg, offset_deg)].tolist()
    picks = [picks[n] for n in np.sort(np.random.default_rng(options.seed).permutation(len(picks))[:random])]
    labels = [_named(*_direction(each)) for each in doa[picks]]
    directions = {str(folder / label.path): each for label, each in zip(labels, doa[picks], strict=True)}
    sounds, poses = dry_sounds(dry), _poses(options)
    inputs = [*_inputs(head, sounds, options, poses), avoid]
    refuse_overwrite([sheet], "labels", inputs)
    refuse_overwrite(directions, "sound", inputs)

    permissions = sheet.stat().st_mode if sheet.exists() else None
    for name, blocks in _takes(listener, directions, sounds, options, poses):
        # From the first new take until the last, an earlier sheet would vouch for a mixture of two runs.
        _remove(sheet)
        _write(name, blocks, listener.rate_hz)
    write_labels(sheet, labels)
    if permissions and permissions != sheet.stat().st_mode:
        sheet.chmod(permissions)
    log.info("%s: wrote %d directions and %s", output, len(labels), SHEET_NAME)
    return [replace(label, path=str(folder / label.path)) for label in labels]


def render_scene(
    head: Head, scene: PathLike | Sequence[SceneSource], *, options: RenderOptions | None = None
) -> SceneRendering:
    """Play several sounds, which may overlap and move.

    head: as for `render`.
    scene: a sheet, or its rows.
    """
    options = options or RenderOptions()
    with _staged(head, *_rows(scene), options, _poses(options), "array") as (staged, blocks):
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
    poses = _poses(options)
    inputs = _inputs(head, (row.sound for row in rows), options, poses)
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
            _remove(sheet)
    labels = _truth(staged, os.fspath(output))
    if sheet:
        write_labels(sheet, [replace(label, path=Path(output).name) for label in labels])
        log.info("%s: its truth is in %s", output, sheet)
    return labels


def _poses(options: RenderOptions) -> Poses | None:
    return None if options.pose is None else Poses(options.pose, options.clockwise)


def _inputs(
    head: Head, sounds: Iterable[Sound], options: RenderOptions, poses: Poses | None
) -> list[PathLike]:
    """The files that are read, which no output may replace."""
    files = [sound for sound in sounds if isinstance(sound, str | os.PathLike)]
    return [*head_files(head, options.sheet), *files, *(poses.files if poses else [])]


def _turning(scene: Scene, pose: Pose | None, name: str) -> Scene:
    """The scene with a head that follows a log, which must last as long."""
    if pose is None:
        return scene
    check_span(pose, name, max(scene.span(source)[1] for source in scene.sources) / scene.listener.rate_hz)
    # A tail that outlasted the log would have the two refused together.
    return replace(scene, pose_deg=pose.at, most_samples=round(pose.time_s[-1] * scene.listener.rate_hz))


def _warn_if_far(scene: Scene, source: Source, name: str) -> None:
    if (far_deg := miss_deg(scene, source)) > _FAR_DEG:
        log.warning("%s: is %.0f degrees from any measured direction", name, far_deg)


def _listener(head: Head, options: RenderOptions) -> Listener:
    # SOFA fixes which way azimuths grow, so beside a log it is the log that is meant.
    how = options.clockwise and (options.pose is None or is_folder(head)), options.channels
    responses = read_responses(head, options.sheet, options.pattern, *how)
    if responses_mirrored(responses):
        remedy = hints.for_recordings([], *how) if is_folder(head) else hints.for_sofa(*how)
        raise BinlocError(
            f"{name_of(head)}: its directions mirror its sound: sources said to be on the left are louder or "
            f"earlier in the right ear. {remedy}."
        )
    responses = responses.resampled(options.rate_hz or responses.rate_hz)
    listener = Listener(responses, options.seed, max(LOOP_S, options.rt60_s or 0))
    if options.rt60_s is not None and listener.late_share > _REVERBERANT_SHARE:
        raise BinlocError(
            f"{name_of(head)}: holds a room already: {listener.late_share:.0%} of its energy comes over "
            f"{1000 * HRIR_S:g} ms after its peak. Use it with no simulated room, or give free-field HRIRs."
        )
    return listener


def _room(listener: Listener, offsets_m: np.ndarray, options: RenderOptions) -> Room | None:
    """The seed's room, large enough for sources at these offsets (N, 3) from the head."""
    if options.rt60_s is None:
        return None
    # Space is made all round, so that the room does not depend on which directions are played.
    room = Room.drawn(np.random.default_rng(options.seed), options.rt60_s)
    room = room.holding(DISTANCE_M * listener.head.doa).holding(offsets_m)
    log.info("the room is %.1f by %.1f m, and %.1f m high", *room.size_m)
    return room


def _aimed(
    head: Head, azimuth_deg: float, elevation_deg: float, options: RenderOptions
) -> tuple[Listener, np.ndarray]:
    """The head, and the direction to play: if it is still, its nearest measured one, which is reported."""
    require("azimuth_deg", azimuth_deg, -360, 360)
    require("elevation_deg", elevation_deg, -90, 90)
    listener, wanted = _listener(head, options), unit(azimuth_deg, elevation_deg)
    if options.pose is not None:
        return listener, wanted
    played = listener.played(wanted)
    far_deg = float(arc_deg(played, wanted))
    log.log(
        logging.WARNING if far_deg > _FAR_DEG else logging.INFO,
        "%s: the nearest measured direction is azimuth %g, elevation %g (%.1f degrees away)",
        *(name_of(head), *_direction(played), far_deg),
    )
    return listener, played


def _allowed(
    head: str,
    responses: Responses,
    azimuth_range_deg: tuple[float, float] | None,
    elevation_range_deg: tuple[float, float] | None,
    avoid: PathLike | None,
) -> np.ndarray:
    allowed = spacing.within(responses.doa, azimuth_range_deg, elevation_range_deg)
    if not allowed.any():
        raise BinlocError(f"{head}: has no measured direction within these ranges; widen them, low end first")
    if avoid is not None:
        used = np.array([label.direction for label in read_labels(avoid, several=True)])
        allowed &= spacing.apart_from(responses.doa, unit(*used.T))
        if not allowed.any():
            raise BinlocError(
                f"{avoid}: already has every direction of {head} here; make it with a larger --every"
            )
    return np.flatnonzero(allowed)


def _direction(doa: np.ndarray) -> tuple[float, float]:
    azimuth, elevation = (round(float(angle), 3) + 0.0 for angle in angles(doa))
    return in_convention(azimuth, clockwise=False), elevation


def _named(azimuth_deg: float, elevation_deg: float) -> Label:
    return Label(f"az{azimuth_deg:+06.1f}_el{elevation_deg:+05.1f}.wav", azimuth_deg, elevation_deg)


def _takes(
    listener: Listener,
    directions: dict[str, np.ndarray],
    sounds: Sequence[Sound],
    options: RenderOptions,
    poses: Poses | None,
) -> Iterator[tuple[str, Iterator[np.ndarray]]]:
    """Each output's name with its blocks of sound, which must be used before the next is asked for."""
    names, distance_m = list(directions), options.distance_m or DISTANCE_M
    room = _room(listener, distance_m * np.array(list(directions.values())), options)

    def take(name: str, dry: Dry | None) -> tuple[str, Iterator[np.ndarray]]:
        doa, pose = directions[name], poses.of(name) if poses else None
        # Seeded by direction, so that a test set shares no noise with a training set.
        source_seed, noise_seed = np.random.SeedSequence([options.seed, listener.nearest(doa)]).spawn(2)
        noise_s = np.clip(pose.time_s[-1], MIN_DURATION_S, MAX_DURATION_S) if pose else NOISE_DURATION_S
        samples = round((options.duration_s or noise_s) * listener.rate_hz)
        source = Source(dry or WhiteNoise(samples, source_seed), doa, distance_m=distance_m)
        scene = _turning(Scene(listener, [source], room), pose, name)
        _warn_if_far(scene, source, name)
        return name, play(scene, options.snr_db, noise_seed)

    if not sounds:
        yield from (take(name, None) for name in names)
    for turn, sound in enumerate(sounds[: len(names)]):
        with new_spool() as spool:
            dry = load(sound, spool, listener.rate_hz, options.duration_s)
            yield from (take(name, dry) for name in names[turn :: len(sounds)])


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
    listener = _listener(head, options)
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
        scene = Scene(listener, sources, _room(listener, np.concatenate(offsets_m), options))
        scene = _turning(scene, poses.of(output) if poses else None, name)
        for where, source in zip(places, sources, strict=True):
            _warn_if_far(scene, source, f"{name}: {where}")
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
    return [Label(path, *_direction(doa), round(start, 4), round(end, 4)) for start, end, doa in spans]


def _write(path: PathLike, blocks: Iterable[np.ndarray], rate_hz: int) -> None:
    with writing_audio(path, rate_hz) as writer:
        for block in blocks:
            writer.write(block)


def _remove(sheet: Path) -> None:
    try:
        sheet.unlink(missing_ok=True)
    except OSError as error:
        raise BinlocError(
            f"{sheet}: cannot be replaced ({error.strerror}). Choose another folder."
        ) from error
