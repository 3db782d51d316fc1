"""From blocks of spectra to the rows that `locate` reports. Files, pipes and arrays all come this way."""

from collections.abc import Callable, Sequence
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from binloc.core.answers.location import HOLD_S, LocateOptions, Location
from binloc.core.answers.posterior import widened
from binloc.core.features.channels import Fault
from binloc.core.features.windows import Window, Windows
from binloc.core.localize.belief import BelievingTrack
from binloc.core.localize.observation import Observation, Observer
from binloc.core.localize.rows import Answer, Answered, rows_of
from binloc.core.localize.sources import Scene, Source, find_sources
from binloc.core.localize.tracking import Sighting, Track, Tracker
from binloc.core.models.likelihood import FAULT_NATS, Likelihood
from binloc.core.models.model import Model
from binloc.core.space.pose import Motion, head_axes
from binloc.errors import UsageError

if TYPE_CHECKING:
    from binloc.core.localize.handedness import Handedness
    from binloc.core.localize.room_frame import RoomFrame

# Locating this many windows at once costs little more than one.
BATCH = 64
# A second of sound changes the log odds of a fault by at most this, and they stay within it, so that one odd
# window raises no alarm.
FAULT_NATS_PER_S = 12.0
# When all tracks drift together, the radius covers this much of their motion.
DRIFT_S = 1.0


class Posed(NamedTuple):
    """What it takes to answer in the room's frame."""

    room: RoomFrame
    pose: Motion
    handedness: Handedness
    start_s: float = 0.0  # of the first frame


class Pipeline:
    """Locates in one recording, whose spectra are pushed through it in blocks of any size."""

    def __init__(
        self,
        model: Model,
        likelihood: Likelihood,
        options: LocateOptions,
        report: Callable[[Fault], None],
        posed: Posed | None = None,
    ) -> None:
        """Each fault goes to `report` once."""
        self._model, self._likelihood, self._options = model, likelihood, options
        observer = Observer(
            likelihood,
            model.settings,
            options.sources != 1,
            posed and posed.pose,
            posed.start_s if posed else 0,
        )
        summarise = (lambda spectra: posed.handedness.watch(observer(spectra))) if posed else observer
        self.windows = Windows(
            model.settings, summarise, observer.add, options.window_s or inf, options.step_s
        )
        self._posed = posed
        self._fault_nats = 0.0
        self._report, self._reported = report, set[Fault]()
        self._waiting: list[Window[Observation]] = []
        hold_s = HOLD_S if options.hold_s is None else options.hold_s
        step_s = options.step_s or options.window_s or 0
        self._tracker = (
            Tracker(step_s, hold_s, options.most_sources, BelievingTrack if posed else Track)
            if options.track
            else None
        )

    def push(self, spectra: np.ndarray) -> list[Location]:
        """The rows of a whole batch of windows, if these frames complete one."""
        self._waiting += self.windows.push(spectra)
        return self.flush() if len(self._waiting) >= BATCH else []

    def close(self, duration_s: float) -> list[Location]:
        """The rest of the rows."""
        self._waiting += self.windows.close(duration_s)
        if self._posed:
            self._posed.handedness.judge()
        return self.flush()

    def flush(self) -> list[Location]:
        """The rows of the windows that have ended."""
        if not self._waiting:
            return []
        windows, self._waiting = self._waiting, []
        found = scenes(
            self._model, self._likelihood, self._options, windows, self._posed and self._posed.room
        )
        answered = [self.answer(*each) for each in zip(windows, found, strict=True)]
        return [row for rows in rows_of(answered, self._model.region, self._options) for row in rows]

    def answer(self, window: Window[Observation], scene: Scene) -> Answered:
        """For the next window: its sources, or its tracks."""
        notes = ("channels",) if self._is_faulty(window, scene) else ()
        empty = Location(window.start_s, window.end_s, None, None, None, None, None, scene.level_db, notes)
        answered = Answered(empty, several=scene.several)
        if self._posed:
            middle_s = (window.start_s + window.end_s) / 2
            answered = answered._replace(axes=head_axes(*self._posed.pose.at(middle_s)))
        if self._tracker is None:
            sources = enumerate(scene.sources, 1)
            return answered._replace(
                answers=[Answer(n, each.doa, each.radius_deg, each) for n, each in sources]
            )
        tracks = self._tracker.step([_sighting(source, scene, answered.axes) for source in scene.sources])
        if notes:
            return answered
        drift_deg = 0.0 if self._posed else self._tracker.drift_deg()
        answers = [
            Answer(
                track.source,
                track.doa,
                float(widened(track.radius_deg, drift_deg * DRIFT_S)) if drift_deg else track.radius_deg,
                None if track.sighting is None else scene.sources[track.sighting],
            )
            for track in tracks
        ]
        return answered._replace(answers=answers, turning=bool(drift_deg))

    def _is_faulty(self, window: Window[Observation], scene: Scene) -> bool:
        """A fault lasts, so the evidence for it adds up from window to window."""
        most = FAULT_NATS_PER_S * min(window.end_s - window.start_s, self._options.step_s or inf, 1)
        change = min(max(scene.fault_nats, -most), most)
        self._fault_nats = min(max(self._fault_nats + change, -FAULT_NATS_PER_S), FAULT_NATS_PER_S)
        lasting = scene.fault_nats > 0 and self._fault_nats > FAULT_NATS
        if not scene.fault or scene.sources or not (lasting or scene.fault_nats == inf):
            return False
        if scene.fault not in self._reported:
            self._reported.add(scene.fault)
            self._report(scene.fault)
        return True


def _sighting(source: Source, scene: Scene, axes: np.ndarray) -> Sighting:
    found, n, *_ = source
    return Sighting(
        found.draws[n], source.doa, source.radius_deg, found.model_error_deg[n], scene.slip_deg, axes
    )


def scenes(
    model: Model,
    likelihood: Likelihood,
    options: LocateOptions,
    windows: Sequence[Window[Observation]],
    room: RoomFrame | None = None,
) -> list[Scene]:
    """`find_sources`, where a window may have no frames."""
    sounding = [window.summary for window in windows if window.summary is not None]
    found = iter(find_sources(likelihood, model.settings.hop_s, options, sounding, room) if sounding else ())
    return [Scene([]) if window.summary is None else next(found) for window in windows]


def check(model: Model, options: LocateOptions, has_background: bool, has_pose: bool = False) -> None:
    """Refuse options that the model cannot serve."""
    allowed, region = options.allowed, model.region.turned if has_pose else model.region
    if model.head is None:
        asked = {
            "--sources": options.sources != 1,
            "--background": has_background,
            "--pose": has_pose,
            "a range": allowed,
        }
        for option, given in asked.items():
            if given:
                raise UsageError(
                    f"the {model.method} method cannot serve {option}. "
                    "Leave it out, or train with --method aligned"
                )
    if options.window_s is not None and options.window_s < model.settings.hop_s:
        raise UsageError(
            f"--window is shorter than the model's hop; give at least {model.settings.hop_s:g} seconds"
        )
    if allowed and not allowed.overlaps(region):
        raise UsageError(f"the range ({allowed}) lies outside what the model covers ({region})")
