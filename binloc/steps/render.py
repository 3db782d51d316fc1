"""Making recordings with known directions by playing a sound through a head."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from binloc.core.simulation.rendering import Dry, Scene, Source, WhiteNoise, play
from binloc.core.simulation.responses import Responses
from binloc.core.simulation.room import DISTANCE_M, Listener
from binloc.core.space import spacing
from binloc.core.space.directions import arc_deg, unit
from binloc.errors import BinlocError, require
from binloc.io.labels import Label, read_labels, write_labels
from binloc.io.ownership import refuse_file, refuse_overwrite
from binloc.io.source import PathLike
from binloc.io.wav_writer import writing_audio
from binloc.steps.dry import dry_sounds, load, new_spool
from binloc.steps.heads import SHEET_NAME, Head, name_of
from binloc.steps.poses import Poses
from binloc.steps.sounds import Sound
from binloc.steps.staging import (
    FAR_DEG,
    MAX_DURATION_S,
    MIN_DURATION_S,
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

NOISE_DURATION_S = 1.0
# File names give angles to a tenth of a degree, and must differ.
MIN_EVERY_DEG = 0.5


@dataclass(frozen=True)
class Rendering:
    """Samples (samples, 2), the left ear first, and the measured direction that they came from."""

    samples: np.ndarray
    rate_hz: int
    azimuth_deg: float
    elevation_deg: float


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
    takes = _takes(listener, {"array": doa}, dry_sounds(dry), options, poses_for(options))
    (samples,) = (np.concatenate(list(blocks)) for _, blocks in takes)
    return Rendering(samples, listener.rate_hz, *label_angles(doa))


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
    sounds, poses = dry_sounds(dry), poses_for(options)
    refuse_overwrite([output], "sound", files_read(head, sounds, options, poses))
    for name, blocks in _takes(listener, {os.fspath(output): doa}, sounds, options, poses):
        _write(name, blocks, listener.rate_hz)
    return Label(os.fspath(output), *label_angles(doa))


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

    listener = listener_of(head, options)
    doa = listener.head.doa
    allowed = _allowed(name_of(head), listener.head, azimuth_range_deg, elevation_range_deg, avoid)
    picks = allowed[spacing.spaced(doa[allowed], every_deg, offset_deg)].tolist()
    picks = [picks[n] for n in np.sort(np.random.default_rng(options.seed).permutation(len(picks))[:random])]
    labels = [_named(*label_angles(each)) for each in doa[picks]]
    directions = {str(folder / label.path): each for label, each in zip(labels, doa[picks], strict=True)}
    sounds, poses = dry_sounds(dry), poses_for(options)
    inputs = [*files_read(head, sounds, options, poses), avoid]
    refuse_overwrite([sheet], "labels", inputs)
    refuse_overwrite(directions, "sound", inputs)

    permissions = sheet.stat().st_mode if sheet.exists() else None
    for name, blocks in _takes(listener, directions, sounds, options, poses):
        # From the first new take until the last, an earlier sheet would vouch for a mixture of two runs.
        remove_sheet(sheet)
        _write(name, blocks, listener.rate_hz)
    write_labels(sheet, labels)
    if permissions and permissions != sheet.stat().st_mode:
        sheet.chmod(permissions)
    log.info("%s: wrote %d directions and %s", output, len(labels), SHEET_NAME)
    return [replace(label, path=str(folder / label.path)) for label in labels]


def _aimed(
    head: Head, azimuth_deg: float, elevation_deg: float, options: RenderOptions
) -> tuple[Listener, np.ndarray]:
    """The head, and the direction to play: if it is still, its nearest measured one, which is reported."""
    require("azimuth_deg", azimuth_deg, -360, 360)
    require("elevation_deg", elevation_deg, -90, 90)
    listener, wanted = listener_of(head, options), unit(azimuth_deg, elevation_deg)
    if options.pose is not None:
        return listener, wanted
    played = listener.played(wanted)
    far_deg = float(arc_deg(played, wanted))
    log.log(
        logging.WARNING if far_deg > FAR_DEG else logging.INFO,
        "%s: the nearest measured direction is azimuth %g, elevation %g (%.1f degrees away)",
        *(name_of(head), *label_angles(played), far_deg),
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
    room = room_for(listener, distance_m * np.array(list(directions.values())), options)

    def take(name: str, dry: Dry | None) -> tuple[str, Iterator[np.ndarray]]:
        doa, pose = directions[name], poses.of(name) if poses else None
        # Seeded by direction, so that a test set shares no noise with a training set.
        source_seed, noise_seed = np.random.SeedSequence([options.seed, listener.nearest(doa)]).spawn(2)
        noise_s = np.clip(pose.time_s[-1], MIN_DURATION_S, MAX_DURATION_S) if pose else NOISE_DURATION_S
        samples = round((options.duration_s or noise_s) * listener.rate_hz)
        source = Source(dry or WhiteNoise(samples, source_seed), doa, distance_m=distance_m)
        scene = with_pose(Scene(listener, [source], room), pose, name)
        warn_if_far(scene, source, name)
        return name, play(scene, options.snr_db, noise_seed)

    if not sounds:
        yield from (take(name, None) for name in names)
    for turn, sound in enumerate(sounds[: len(names)]):
        with new_spool() as spool:
            dry = load(sound, spool, listener.rate_hz, options.duration_s)
            yield from (take(name, dry) for name in names[turn :: len(sounds)])


def _write(path: PathLike, blocks: Iterable[np.ndarray], rate_hz: int) -> None:
    with writing_audio(path, rate_hz) as writer:
        for block in blocks:
            writer.write(block)
