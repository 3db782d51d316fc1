"""Reading a pose log: which way the head faced, and when. See docs/pose.md."""

import math
from array import array
from collections.abc import Callable

import numpy as np

from binloc.core.space.pose import Pose
from binloc.errors import BinlocError
from binloc.io.labels import cells
from binloc.io.labels.columns import Layout
from binloc.io.labels.label import look_like_radians
from binloc.io.labels.sheet import misaligned, open_sheet
from binloc.io.source import PathLike, checked_path

# A log that starts later than this counts from something other than the start of the sound.
LATEST_START_S = 60
# So many rows come from a tracker, not from a hand, and no tracker is as slow as the step below.
TRACKER_ROWS = 50
SLOWEST_STEP_S = 2
# Rows with one time stamp are put this far apart, so that a jump stays a jump.
_TICK_S = 1e-9

_LAYOUT = Layout(
    {
        "time": ("time", "t timestamp timestamps stamp ts times elapsed", "s sec secs seconds ms millis"),
        "yaw": ("yaw", "headyaw heading", "azimuth az pan angle"),
        "pitch": ("pitch", "headpitch", "elevation el tilt"),
        "roll": ("roll", "headroll", "bank"),
    },
    required=("time", "yaw"),
    example="time,yaw,pitch,roll",
)


def read_pose(path: PathLike, *, clockwise: bool = False) -> Pose:
    """The pose in a log with the columns time,yaw[,pitch,roll], in seconds and degrees.

    path: the log, which is read as label sheets are.
    clockwise: its yaw grows to the right.
    """
    path = checked_path(path, "the pose log")
    header, _, delimiter, rows = open_sheet(path, _LAYOUT, clockwise=clockwise)
    roles = [role for role in _LAYOUT.names if role in header.claims]
    columns = [header.claims[role][0] for role in roles]
    unit_s, says_degrees = header.unit_s("time"), header.says_degrees
    width = len(header.cells) if header.cells[-1] else None
    lines, values = array("q"), array("d")
    for line, row in rows:
        try:
            if len(row) != width and (faults := misaligned(row, header, delimiter)):
                raise ValueError(faults[0])
            try:
                values.extend([float(row[column].replace(",", ".")) for column in columns])
            except ValueError, IndexError:
                values.extend([_typed(header.cell(row, role), role, unit_s) for role in roles])
                says_degrees = says_degrees or cells.says_degrees(header.cell(row, "yaw"))
        except ValueError as error:
            raise BinlocError(f"{path}: line {line}: {error}") from error
        lines.append(line)
    table = np.zeros((len(lines), len(_LAYOUT.names)))
    table[:, [role in roles for role in _LAYOUT.names]] = np.reshape(values, (len(lines), -1))
    table[:, 0] *= unit_s

    def where(row: int) -> str:
        return f"{path}: line {lines[row]}"

    pose = pose_from_rows(table, where, clockwise=clockwise)
    if not says_degrees:
        refuse_radians(table, where, "head the column 'yaw (deg)'")
    if len(table) >= TRACKER_ROWS and not header.unit("time") and usual_step_s(pose) >= SLOWEST_STEP_S:
        raise BinlocError(
            f"{where(1)}: the times rise by {usual_step_s(pose):g} a row, which looks like milliseconds; "
            "head the column 'time (ms)' if so, and 'time (s)' if they are seconds"
        )
    return pose


def pose_from_rows(table: np.ndarray, where: Callable[[int], str], *, clockwise: bool) -> Pose:
    """The pose in rows (n, 4) of time, yaw, pitch and roll. `where` names a row in a message."""
    time_s = table[:, 0]
    for row, column in np.argwhere(~np.isfinite(table))[:1]:
        role = list(_LAYOUT.names)[column]
        raise BinlocError(f"{where(row)}: the {role} is {table[row, column]}; remove the row, or mend it")
    for row in np.flatnonzero(np.diff(time_s) < 0)[:1] + 1:
        raise BinlocError(
            f"{where(row)}: the time runs backward, from {time_s[row - 1]:.12g} to {time_s[row]:.12g}; "
            "sort the rows, or split the log if it holds several recordings"
        )
    if time_s[0] > LATEST_START_S:
        raise BinlocError(
            f"{where(0)}: the first time is {time_s[0]:.12g} s, which looks like clock time or "
            "milliseconds; give seconds from the start of the audio"
        )
    ticks_s = _TICK_S * np.arange(len(table))
    if not np.diff(time_s).all():
        time_s = np.maximum.accumulate(time_s - ticks_s) + ticks_s
    angles_deg = np.unwrap(table[:, 1:], period=360, axis=0) * (-1 if clockwise else 1, 1, 1)
    # np.interp would copy a strided column at every call.
    return Pose(np.ascontiguousarray(time_s), np.asfortranarray(angles_deg))


def refuse_radians(table: np.ndarray, where: Callable[[int], str], if_degrees: str) -> None:
    """Refuse rows whose angles are too small to be degrees. `if_degrees` is how to say that they are."""
    yaw, tilts = table[:, 1], np.abs(table[:, 2:])
    if look_like_radians(table[:, 1:3]) and tilts.max() <= math.tau:
        raise BinlocError(
            f"{where(int(np.abs(yaw).argmax()))}: the yaw runs only from {yaw.min():g} to {yaw.max():g}, "
            f"which looks like radians; multiply the angles by 57.2958. If they are degrees, {if_degrees}"
        )


def usual_step_s(pose: Pose) -> float:
    """The median time from one row to the next."""
    return float(np.median(np.diff(pose.time_s))) if len(pose.time_s) > 1 else 0.0


def _typed(cell: str, role: str, unit_s: float) -> float:
    """A cell that is no plain number, in its column's unit."""
    if role != "time":
        return cells.angle_deg(cell, role)
    # Its mark is taken as decimal: one that grouped thousands would make the times run backward.
    try:
        return cells.time_s(cell, role, unit_s, set(cell) & set(".,")) / unit_s
    except ValueError as error:
        raise ValueError(f"{error}, not clock time") from error
