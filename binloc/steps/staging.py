"""What every rendering is set up from: its options, the listener, the room and the pose."""

import logging
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from binloc.core.simulation.rendering import Scene, Source, miss_deg
from binloc.core.simulation.room import DISTANCE_M, HRIR_S, LOOP_S, Listener, Room
from binloc.core.space.directions import angles
from binloc.core.space.pose import Pose
from binloc.core.training.checks import responses_mirrored
from binloc.errors import BinlocError, UsageError, require
from binloc.io.audio import MAX_RATE_HZ, MIN_RATE_HZ, Channels
from binloc.io.labels.label import in_convention
from binloc.io.scenes import MAX_DISTANCE_M, MIN_DISTANCE_M
from binloc.io.source import PathLike
from binloc.steps import hints
from binloc.steps.heads import Head, head_files, is_folder, name_of, read_responses
from binloc.steps.poses import PoseLike, Poses, check_span
from binloc.steps.sounds import Sound

log = logging.getLogger(__name__)
MIN_DURATION_S, MAX_DURATION_S = 0.01, 24 * 3600
MIN_RT60_S, MAX_RT60_S = 0.1, 10
MIN_SNR_DB = -60
# Farther than this from what was asked for, the head was not measured thereabouts.
FAR_DEG = 10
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


def poses_for(options: RenderOptions) -> Poses | None:
    return None if options.pose is None else Poses(options.pose, options.clockwise)


def files_read(
    head: Head, sounds: Iterable[Sound], options: RenderOptions, poses: Poses | None
) -> list[PathLike]:
    """The files that are read, which no output may replace."""
    files = [sound for sound in sounds if isinstance(sound, str | os.PathLike)]
    return [*head_files(head, options.sheet), *files, *(poses.files if poses else [])]


def with_pose(scene: Scene, pose: Pose | None, name: str) -> Scene:
    """The scene with a head that follows a log, which must last as long."""
    if pose is None:
        return scene
    check_span(pose, name, max(scene.span(source)[1] for source in scene.sources) / scene.listener.rate_hz)
    # A tail that outlasted the log would have the two refused together.
    return replace(scene, pose_deg=pose.at, most_samples=round(pose.time_s[-1] * scene.listener.rate_hz))


def warn_if_far(scene: Scene, source: Source, name: str) -> None:
    if (far_deg := miss_deg(scene, source)) > FAR_DEG:
        log.warning("%s: is %.0f degrees from any measured direction", name, far_deg)


def listener_of(head: Head, options: RenderOptions) -> Listener:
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


def room_for(listener: Listener, offsets_m: np.ndarray, options: RenderOptions) -> Room | None:
    """The seed's room, large enough for sources at these offsets (N, 3) from the head."""
    if options.rt60_s is None:
        return None
    # Space is made all round, so that the room does not depend on which directions are played.
    room = Room.drawn(np.random.default_rng(options.seed), options.rt60_s)
    room = room.holding(DISTANCE_M * listener.head.doa).holding(offsets_m)
    log.info("the room is %.1f by %.1f m, and %.1f m high", *room.size_m)
    return room


def label_angles(doa: np.ndarray) -> tuple[float, float]:
    azimuth, elevation = (round(float(angle), 3) + 0.0 for angle in angles(doa))
    return in_convention(azimuth, clockwise=False), elevation


def remove_sheet(sheet: Path) -> None:
    try:
        sheet.unlink(missing_ok=True)
    except OSError as error:
        raise BinlocError(
            f"{sheet}: cannot be replaced ({error.strerror}). Choose another folder."
        ) from error
