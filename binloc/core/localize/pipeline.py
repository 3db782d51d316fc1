"""From blocks of spectra to the rows that `locate` reports. Files, pipes and arrays all come this way."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from binloc.core.answers.location import HOLD_S, LocateOptions, Location, Peak
from binloc.core.answers.posterior import Posteriors, modes, widened
from binloc.core.features.channels import Fault
from binloc.core.features.windows import Window, Windows
from binloc.core.localize.belief import BelievingTrack
from binloc.core.localize.observation import Observation, Observer
from binloc.core.localize.sources import Scene, Source, find_sources
from binloc.core.localize.tracking import Sighting, Track, Tracker
from binloc.core.models.likelihood import FAULT_NATS, Likelihood
from binloc.core.models.model import Model
from binloc.core.space.directions import angles, lateral_deg
from binloc.core.space.pose import Motion, head_axes
from binloc.core.space.region import Region
from binloc.errors import UsageError

if TYPE_CHECKING:
    from binloc.core.localize.handedness import Handedness
    from binloc.core.localize.room_frame import RoomFrame

# Locating this many windows at once costs little more than one.
BATCH = 64
# An answer is noted as outside from this far beyond the trained region.
OUTSIDE_DEG = 3.0
# Beyond the region the model only guesses, so this share of the distance is added to the radius.
OUTSIDE_ERROR = 0.5
# A second of sound changes the log odds of a fault by at most this, and they stay within it, so that one odd
# window raises no alarm.
FAULT_NATS_PER_S = 12.0
# When all tracks drift together, the radius covers this much of their motion.
DRIFT_S = 1.0
# A Gaussian's 90% radius is about this many times its RMS width.
_RADIUS_PER_RMS = 1.6
_STILL = np.eye(3)


class Posed(NamedTuple):
    """What it takes to answer in the room's frame."""

    room: "RoomFrame"
    pose: Motion
    handedness: "Handedness"
    start_s: float = 0.0  # of the first frame


class Pipeline:
    """Locates in one recording, whose spectra are pushed through it in blocks of any size."""

    def __init__(
        self,
        model: Model,
        likelihood: Likelihood,
        options: LocateOptions,
        report: Callable[[Fault], None],
        live: bool = False,
        posed: Posed | None = None,
    ) -> None:
        """Each fault goes to `report` once. Unless the sound is `live`, windows wait for a whole batch."""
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
        self._posed, self._region = posed, model.region.turned if posed else model.region
        self._fault_nats = 0.0
        self._report, self._reported = report, set[Fault]()
        self._waiting: list[Window[Observation]] = []
        self._batch = 1 if live else BATCH
        hold_s = HOLD_S if options.hold_s is None else options.hold_s
        step_s = options.step_s or options.window_s or 0
        self._tracker = (
            Tracker(step_s, hold_s, options.most_sources, BelievingTrack if posed else Track)
            if options.track
            else None
        )

    def push(self, spectra: np.ndarray) -> list[Location]:
        """The rows that these frames complete."""
        self._waiting += self.windows.push(spectra)
        return self._locate() if len(self._waiting) >= self._batch else []

    def close(self, duration_s: float) -> list[Location]:
        """The rest of the rows."""
        self._waiting += self.windows.close(duration_s)
        if self._posed:
            self._posed.handedness.judge()
        return self._locate()

    def _locate(self) -> list[Location]:
        windows, self._waiting = self._waiting, []
        found = scenes(
            self._model, self._likelihood, self._options, windows, self._posed and self._posed.room
        )
        return [row for each in zip(windows, found, strict=True) for row in self.rows(*each)]

    def rows(self, window: Window[Observation], scene: Scene) -> list[Location]:
        """The next window's rows: one for each source or track, or else an empty one."""
        notes = ("channels",) if self._is_faulty(window, scene) else ()
        empty = Location(window.start_s, window.end_s, None, None, None, None, None, scene.level_db, notes)
        if self._tracker:
            return self._tracked(self._tracker, scene, empty) or [empty]
        return [
            self._row(empty, number, self._described(each.posteriors, empty)[each.row], scene, each)
            for number, each in enumerate(scene.sources, 1)
        ] or [empty]

    def _described(self, found: Posteriors, row: Location) -> list[tuple[float, ...]]:
        if self._posed is None:
            return _remembered(self._model.region, self._options.allowed, found)
        return self._describe(found.doa, found.radius_deg, row)

    def _describe(self, doa: np.ndarray, radius_deg: np.ndarray, row: Location) -> list[tuple[float, ...]]:
        return _describe(self._model.region, self._options.allowed, doa, radius_deg, self._axes(row))

    def _axes(self, row: Location) -> np.ndarray:
        """The head's, in the middle of a window."""
        return head_axes(*self._posed.pose.at((row.start_s + row.end_s) / 2)) if self._posed else _STILL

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

    def _tracked(self, tracker: Tracker, scene: Scene, empty: Location) -> list[Location]:
        axes = self._axes(empty)
        tracks = tracker.step(
            [
                Sighting(
                    each.draws[n],
                    each.doa[n],
                    each.radius_deg[n],
                    each.model_error_deg[n],
                    scene.slip_deg,
                    axes,
                )
                for each, n, *_ in scene.sources
            ]
        )
        if not tracks or empty.notes:
            return []
        doa, region = np.array([track.doa for track in tracks]), self._model.region
        if region.is_arc:
            doa = region.turned.clamp(doa)
        radius_deg = np.array([track.radius_deg for track in tracks])
        if self._posed is None and (drift_deg := tracker.drift_deg()):
            radius_deg, empty = widened(radius_deg, drift_deg * DRIFT_S), empty._replace(notes=("turning",))
        described = self._describe(doa, radius_deg, empty)
        sources = (None if track.sighting is None else scene.sources[track.sighting] for track in tracks)
        return [
            self._row(empty, track.source, values, scene, source)
            for track, values, source in zip(tracks, described, sources, strict=True)
        ]

    def _row(
        self, empty: Location, number: int, values: tuple[float, ...], scene: Scene, source: Source | None
    ) -> Location:
        azimuth, elevation, radius, lateral, beyond = values
        excluded = source is not None and source.posteriors.excluded_deg[source.row] > OUTSIDE_DEG
        if uncovered := source is not None and source.uncovered:
            # It may be anywhere round its cone of confusion.
            radius = min(180, radius + 180 - 2 * abs(lateral))
        if moving := source is not None and source.sweep_deg:
            radius = min(180, radius + moving)
        notes = ("outside",) * bool(beyond > OUTSIDE_DEG or excluded or uncovered) + ("moving",) * bool(
            moving
        )
        notes += ("held",) if source is None else ("several",) * (scene.several and not notes)
        level = empty.level_db if source is None else source.level_db
        row = Location(
            empty.start_s,
            empty.end_s,
            number,
            azimuth,
            elevation,
            radius,
            lateral,
            level,
            notes + empty.notes,
        )
        if source is None:
            return row
        found, n, *_ = source
        if self._options.modes:
            each = modes(found.draws[n], found.doa[n], found.model_error_deg[n] / _RADIUS_PER_RMS)
            row = row._replace(modes=tuple(Peak._make([*map(float, angles(m.doa)), *m[1:]]) for m in each))
        return row._replace(posterior=found.on_map(n, self._region)) if self._options.posterior else row


def scenes(
    model: Model,
    likelihood: Likelihood,
    options: LocateOptions,
    windows: Sequence[Window[Observation]],
    room: "RoomFrame | None" = None,
) -> list[Scene]:
    """`find_sources`, where a window may have no frames."""
    sounding = [window.summary for window in windows if window.summary is not None]
    found = iter(find_sources(likelihood, model.settings.hop_s, options, sounding, room) if sounding else ())
    return [Scene([]) if window.summary is None else next(found) for window in windows]


@lru_cache(maxsize=2)
def _remembered(region: Region, allowed: Region | None, found: Posteriors) -> list[tuple[float, ...]]:
    """The windows of a batch share their posteriors, and are described together."""
    return _describe(region, allowed, found.doa, found.radius_deg)


def _describe(
    region: Region,
    allowed: Region | None,
    doa: np.ndarray,
    radius_deg: np.ndarray,
    axes: np.ndarray = _STILL,
) -> list[tuple[float, ...]]:
    """Each direction's azimuth, elevation and radius; and for a head with these `axes`, its lateral angle and
    degrees beyond the region."""
    doa = allowed.clamp(doa) if allowed else doa
    heard = doa @ axes.T
    azimuth, elevation = angles(heard)
    sideways = region.azimuth_beyond(azimuth) * np.cos(np.radians(elevation))
    beyond = np.maximum(np.maximum(sideways, region.elevation_beyond(elevation)), 0)
    columns = *angles(doa), widened(radius_deg, OUTSIDE_ERROR * beyond), lateral_deg(heard), beyond
    return list(zip(*(column.tolist() for column in columns), strict=True))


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
