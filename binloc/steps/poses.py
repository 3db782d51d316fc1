"""A head's pose as the Python API takes it, and the log that belongs to each input."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from binloc.core.space.pose import Pose
from binloc.errors import BinlocError, UsageError
from binloc.io.labels.assign import Parts, name_parts
from binloc.io.poses import pose_from_rows, read_pose, refuse_radians, usual_step_s
from binloc.io.source import PathLike

type PoseLike = PathLike | Pose | np.ndarray | Sequence[Sequence[float]]
"""A log's path, a folder of logs named as the inputs, a `Pose`, or rows of time,yaw[,pitch,roll]."""

LOG_SUFFIXES = (".csv", ".tsv", ".txt", ".log")
# The first or last pose may be held for a third of the sound, within these limits. More would forgive a
# later tracker, and hide a log cut short.
SLACK_S = 0.5, 1.0
# In milliseconds a log seems 1000 times as long as its sound, or this much if it was stopped early.
MILLISECONDS_RATIO = 500


class Poses:
    """The pose of each input. `clockwise` says that yaw grows to the right, in all but a `Pose`.

    `files` are the logs, which no output may replace.
    """

    def __init__(self, pose: PoseLike, clockwise: bool = False) -> None:
        self.files: list[str] = []
        self.clockwise = clockwise
        self._shared: Pose | None = None
        self._logs: dict[Parts, list[str]] = {}
        if isinstance(pose, Pose):
            self._shared = _checked(pose)
        elif not isinstance(pose, str | os.PathLike):
            self._shared = _from_rows(pose, clockwise)
        elif not os.path.isdir(pose):
            self._shared, self.files = read_pose(pose, clockwise=clockwise), [os.fspath(pose)]
        else:
            self._folder = os.fspath(pose)
            self.files = log_files(pose)
            for path in self.files:
                name = os.path.splitext(os.path.relpath(path, pose))[0].removesuffix(".pose")
                self._logs.setdefault(name_parts(name), []).append(path)
            if not self.files:
                raise BinlocError(f"{pose}: holds no pose logs; give a log, or a folder of .csv files")

    def of(self, input_name: str) -> Pose:
        """The one log, or the one whose path in the folder is the longest tail of the input's."""
        if self._shared is not None:
            return self._shared
        parts = name_parts(os.path.abspath(input_name))
        for start in range(len(parts)):
            if logs := self._logs.get(parts[start:]):
                logs = [path for path in logs if Path(path).stem.endswith(".pose")] or logs
                if len(logs) > 1:
                    raise BinlocError(f"{input_name}: its pose log could be {' or '.join(logs)}; keep one")
                return read_pose(logs[0], clockwise=self.clockwise)
        raise BinlocError(
            f"{input_name}: has no pose log in {self._folder}; name one {Path(input_name).stem}.csv, "
            "there or in subfolders named as the input's, or give the log itself"
        )


def log_files(pose: PathLike) -> list[str]:
    """A log, or those in a folder."""
    if not os.path.isdir(pose):
        return [os.fspath(pose)]
    return sorted(str(path) for path in Path(pose).rglob("*") if path.suffix.lower() in LOG_SUFFIXES)


def check_span(pose: Pose, name: str, duration_s: float) -> None:
    """Refuse a whole sound of this length if it lies well outside the log's times."""
    first_s, last_s = pose.time_s[0], pose.time_s[-1]
    slack_s = np.clip(duration_s / 3, *SLACK_S)
    # Whole milliseconds are at least 1 apart.
    if last_s > MILLISECONDS_RATIO * duration_s and usual_step_s(pose) >= 1:
        remedy = "Its times look like milliseconds: give seconds, or head the column 'time (ms)'"
    elif first_s > slack_s:
        remedy = "If that is clock time, count from the start of the audio; if not, cut the audio to the log"
    elif last_s < duration_s - slack_s:
        remedy = "Give this recording's whole log, in seconds, or cut the audio to it"
    else:
        return
    raise BinlocError(
        f"{name}: lasts {duration_s:.6g} s, and its pose log spans {first_s:.6g} to {last_s:.6g} s. {remedy}"
    )


def _checked(pose: Pose) -> Pose:
    """A caller's own `Pose`, which may hold lists."""
    time_s, angles_deg = _floats(pose.time_s), _floats(pose.angles_deg)
    fits = time_s.ndim == 1 and len(time_s) and angles_deg.shape == (len(time_s), 3)
    if not (fits and np.isfinite([time_s, *angles_deg.T]).all() and (np.diff(time_s) >= 0).all()):
        raise UsageError("a Pose needs rising time_s (n,) and angles_deg (n, 3), all finite")
    return Pose(time_s, angles_deg)


def _floats(values: object) -> np.ndarray:
    """Empty if they are no array of numbers."""
    try:
        return np.asarray(values, float)
    except TypeError, ValueError:
        return np.empty(0)


def _from_rows(rows: object, clockwise: bool) -> Pose:
    table = _floats(rows)
    if table.ndim != 2 or not len(table) or not 2 <= table.shape[1] <= 4:
        raise UsageError("pose must be a log's path, a folder, a Pose, or rows of time,yaw[,pitch,roll]")
    table = np.pad(table, [(0, 0), (0, 4 - table.shape[1])])
    pose = pose_from_rows(table, "pose[{}]".format, clockwise=clockwise)
    refuse_radians(table, "pose[{}]".format, "give a Pose")
    return pose
