"""Locating in blocks of samples as they come, as from an audio callback."""

from collections import deque
from math import inf, isfinite
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from binloc.core.answers.location import LocateOptions, Location
from binloc.core.features.stft import Resampler, Spectrogram
from binloc.core.features.windows import SEGMENT_S
from binloc.core.localize.pipeline import check
from binloc.core.models.model import Model
from binloc.core.space.pose import Pose
from binloc.errors import BinlocError, UsageError
from binloc.io.audio import Channels, array_audio
from binloc.io.source import PathLike
from binloc.steps.locate import Localizer
from binloc.steps.poses import PoseLike
from binloc.steps.sounds import Sound

_NAME = "stream"


class _RecentPoses:
    """The poses that came with the blocks, as far back as a window reaches."""

    def __init__(self, kept_s: float) -> None:
        self._kept_s, self._rows = kept_s, deque[tuple[float, ...]]()

    def add(self, time_s: float, angles_deg: np.ndarray) -> None:
        rows = self._rows
        if rows:
            angles_deg = angles_deg + 360 * np.rint((rows[-1][1:] - angles_deg) / 360)
        rows.append((time_s, *angles_deg.tolist()))
        while len(rows) > 2 and rows[1][0] < rows[-2][0] - self._kept_s:
            rows.popleft()

    def at(self, time_s: ArrayLike) -> np.ndarray:
        table = np.array(self._rows)
        return Pose(table[:, 0], table[:, 1:]).at(time_s)


class Stream:
    """Gives the rows of a whole recording, however its samples are cut into blocks.

    model: a `Model`, its path, or the name of a built-in one.
    rate_hz: of the samples.
    channels, background, pose, clockwise, and any other keyword: as for `locate`.

    Its tables are built here, so make it before the sound starts. It uses no threads and no files.
    """

    def __init__(
        self,
        model: Model | PathLike,
        rate_hz: int,
        *,
        channels: Channels | None = None,
        background: Sound | None = None,
        pose: PoseLike | None = None,
        clockwise: bool = False,
        **options: Any,
    ) -> None:
        chosen = LocateOptions(**options)
        localizer = Localizer(
            model, chosen, channels=channels, background=background, pose=pose, clockwise=clockwise
        )
        self._localizer, self._rate_hz = localizer, array_audio(np.zeros((1, 2)), rate_hz, _NAME).rate_hz
        self._resampler = Resampler(self._rate_hz, localizer.model.settings.rate_hz)
        self._spectrogram = Spectrogram(localizer.model.settings)
        self._recent = _RecentPoses((chosen.window_s or inf) + SEGMENT_S)
        self._logged, self._yaw_sign = localizer.posed(_NAME), -1 if clockwise else 1
        self._pipeline = localizer.pipeline(_NAME, posed=self._logged)
        # Whether poses will come shows only with the first block, when there is no time to prepare.
        self._turning = localizer.posed(_NAME, self._recent) if localizer.model.head else None
        localizer.prepare()
        self._samples, self._has_poses, self._closed = 0, False, False

    def push(
        self,
        samples: ArrayLike,
        *,
        yaw_deg: float | None = None,
        pitch_deg: float | None = None,
        roll_deg: float | None = None,
    ) -> list[Location]:
        """The rows that these samples complete. After a `BinlocError`, go on as if the block had not come.

        samples: (n, channels), as floats with full scale at 1, or as integers of up to 32 bits.
        yaw_deg, pitch_deg, roll_deg: the head's pose at the end of the block. If the first block has one, the
            rows are in the room's frame. Later blocks may go without.
        """
        if self._closed:
            raise UsageError("the stream is closed; make a new one")
        angles_deg = self._checked_pose(yaw_deg, pitch_deg, roll_deg)
        # Unless channels were chosen, more of them than samples can only be a transposed block.
        audio = array_audio(samples, self._rate_hz, _NAME, whole=self._localizer.channels is None)
        audio.choose(self._localizer.channels)
        audio.samples_read = self._samples
        blocks = list(audio.blocks()) if audio.frames else []
        self._localizer.check_pose(_NAME, self._logged, audio.samples_read / self._rate_hz, whole=False)

        self._samples = audio.samples_read
        if angles_deg is not None:
            if not self._has_poses:
                self._has_poses = True
                self._pipeline = self._localizer.pipeline(_NAME, posed=self._turning)
            self._recent.add(self._samples / self._rate_hz, angles_deg)
        rows = [row for block in blocks for row in self._rows(self._resampler.push(block))]
        return rows + self._pipeline.flush()

    def close(self) -> list[Location]:
        """The rest of the rows: those of a last, shorter window, or of the whole if there are no windows."""
        was_closed, self._closed = self._closed, True
        if was_closed or not self._samples:
            return []
        return self._rows(self._resampler.close()) + self._pipeline.close(self._samples / self._rate_hz)

    def _rows(self, samples: np.ndarray) -> list[Location]:
        return [row for spectra in self._spectrogram.push(samples) for row in self._pipeline.push(spectra)]

    def _checked_pose(self, *angles_deg: float | None) -> np.ndarray | None:
        if all(angle is None for angle in angles_deg):
            return None
        if not all(angle is None or (isinstance(angle, Real) and isfinite(angle)) for angle in angles_deg):
            raise BinlocError(f"{_NAME}: the pose is {angles_deg}; give each angle as one finite number")
        if not self._has_poses:
            if self._samples or self._logged:
                raise UsageError("give a pose with the first block, or else with none; and not beside pose=")
            check(self._localizer.model, self._localizer.options, has_background=False, has_pose=True)
        return np.array([angle or 0 for angle in angles_deg], float) * [self._yaw_sign, 1, 1]
