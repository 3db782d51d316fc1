"""From blocks of spectra to the rows that `locate` reports. Files, pipes and arrays all come this way."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import inf

import numpy as np

from binloc.core.answers.location import HOLD_S, LocateOptions, Location, Peak
from binloc.core.answers.posterior import Posteriors, modes, widened
from binloc.core.features.channels import Fault
from binloc.core.features.windows import Window, Windows
from binloc.core.localize.observation import Observation, Observer
from binloc.core.localize.sources import Scene, Source, find_sources
from binloc.core.localize.tracking import Sighting, Tracker
from binloc.core.models.likelihood import Likelihood
from binloc.core.models.model import Model
from binloc.core.space.directions import angles, lateral_deg
from binloc.errors import UsageError

# Locating this many windows at once costs little more than one.
BATCH = 64
# An answer is noted as outside from this far beyond the trained region.
OUTSIDE_DEG = 3.0
# Beyond the region the model only guesses, so this share of the distance is added to the radius.
OUTSIDE_ERROR = 0.5
# A fault in the channels is reported from these log odds. A second of sound changes them by at most the
# second figure, and they stay within it, so that one odd window raises no alarm.
FAULT_NATS = 3.0
FAULT_NATS_PER_S = 12.0
# A Gaussian's 90% radius is about this many times its RMS width.
_RADIUS_PER_RMS = 1.6


class Pipeline:
    """Locates in one recording, whose spectra are pushed through it in blocks of any size."""

    def __init__(
        self,
        model: Model,
        likelihood: Likelihood,
        options: LocateOptions,
        report: Callable[[Fault], None],
        live: bool = False,
    ) -> None:
        """Each fault goes to `report` once. Unless the sound is `live`, windows wait for a whole batch."""
        self._model, self._likelihood, self._options = model, likelihood, options
        observer = Observer(likelihood, model.settings.hop_s, keep_bins=options.sources != 1)
        self.windows = Windows(
            model.settings, observer, observer.add, options.window_s or inf, options.step_s
        )
        self._fault_nats = 0.0
        self._report, self._reported = report, set[Fault]()
        self._waiting: list[Window[Observation]] = []
        self._batch = 1 if live else BATCH
        hold_s = HOLD_S if options.hold_s is None else options.hold_s
        step_s = options.step_s or options.window_s or 0
        self._tracker = Tracker(step_s, hold_s, options.most_sources) if options.track else None

    def push(self, spectra: np.ndarray) -> list[Location]:
        """The rows that these frames complete."""
        self._waiting += self.windows.push(spectra)
        return self._locate() if len(self._waiting) >= self._batch else []

    def close(self, duration_s: float) -> list[Location]:
        """The rest of the rows."""
        self._waiting += self.windows.close(duration_s)
        return self._locate()

    def _locate(self) -> list[Location]:
        windows, self._waiting = self._waiting, []
        found = scenes(self._model, self._likelihood, self._options, windows)
        return [row for each in zip(windows, found, strict=True) for row in self.rows(*each)]

    def rows(self, window: Window[Observation], scene: Scene) -> list[Location]:
        """The next window's rows: one for each source or track, or else an empty one."""
        notes = ("channels",) if self._is_faulty(window, scene) else ()
        empty = Location(window.start_s, window.end_s, None, None, None, None, None, scene.level_db, notes)
        if self._tracker:
            return self._tracked(self._tracker, scene, empty) or [empty]
        return [
            self._row(
                empty, number, _described(self._model, self._options, each.posteriors)[each.row], scene, each
            )
            for number, each in enumerate(scene.sources, 1)
        ] or [empty]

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
        tracks = tracker.step(
            [Sighting(found.draws[n], found.doa[n], found.radius_deg[n]) for found, n, *_ in scene.sources]
        )
        if not tracks or empty.notes:
            return []
        doa, region = np.array([track.doa for track in tracks]), self._model.region
        if region.is_arc:
            doa = region._replace(azimuth_low=-180, azimuth_high=180).clamp(doa)
        described = _describe(self._model, self._options, doa, np.array([t.radius_deg for t in tracks]))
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
        notes = ("outside",) * bool(beyond > OUTSIDE_DEG or excluded or uncovered)
        notes += ("held",) if source is None else ("several",) * (scene.several and not notes)
        level = empty.level_db if source is None else source.level_db
        row = Location(empty.start_s, empty.end_s, number, azimuth, elevation, radius, lateral, level, notes)
        if source is None:
            return row
        found, n, *_ = source
        if self._options.modes:
            each = modes(found.draws[n], found.doa[n], found.model_error_deg[n] / _RADIUS_PER_RMS)
            row = row._replace(modes=tuple(Peak._make([*map(float, angles(m.doa)), *m[1:]]) for m in each))
        return row._replace(posterior=found.on_map(n, self._model.region)) if self._options.posterior else row


def scenes(
    model: Model, likelihood: Likelihood, options: LocateOptions, windows: Sequence[Window[Observation]]
) -> list[Scene]:
    """`find_sources`, where a window may have no frames."""
    sounding = [window.summary for window in windows if window.summary is not None]
    found = iter(find_sources(likelihood, model.settings.hop_s, options, sounding) if sounding else ())
    return [Scene([]) if window.summary is None else next(found) for window in windows]


@lru_cache(maxsize=2)
def _described(model: Model, options: LocateOptions, found: Posteriors) -> list[tuple[float, ...]]:
    """Remembered, since the windows of a batch share their posteriors and are described together."""
    return _describe(model, options, found.doa, found.radius_deg)


def _describe(
    model: Model, options: LocateOptions, doa: np.ndarray, radius_deg: np.ndarray
) -> list[tuple[float, ...]]:
    """For each direction: azimuth, elevation, radius, lateral angle, and degrees beyond the region."""
    region, allowed = model.region, options.allowed
    doa = allowed.clamp(doa) if allowed else doa
    azimuth, elevation = angles(doa)
    sideways = region.azimuth_beyond(azimuth) * np.cos(np.radians(elevation))
    beyond = np.maximum(np.maximum(sideways, region.elevation_beyond(elevation)), 0)
    columns = azimuth, elevation, widened(radius_deg, OUTSIDE_ERROR * beyond), lateral_deg(doa), beyond
    return list(zip(*(column.tolist() for column in columns), strict=True))


def check(model: Model, options: LocateOptions, has_background: bool) -> None:
    """Refuse options that the model cannot serve."""
    allowed, region = options.allowed, model.region
    if model.head is None:
        asked = {"--sources": options.sources != 1, "--background": has_background, "a range": allowed}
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
