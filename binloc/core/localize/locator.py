"""From a stream of spectra to the rows that `locate` reports."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from math import inf
from typing import NamedTuple

import numpy as np

from binloc.core.answers import posterior
from binloc.core.answers.inference import Inference, widened
from binloc.core.answers.location import HOLD_S, LocateOptions, Location, Peak
from binloc.core.features.windows import Frames, Window, windows
from binloc.core.localize.sources import BATCH, Ears, Heard, Scene, Source, check
from binloc.core.models.model import Model
from binloc.core.space.directions import angles, lateral_deg

# An answer is noted as outside from this far beyond the trained region. The model only guesses there, so
# this share of the distance goes into the radius.
OUTSIDE_DEG, OUTSIDE_DOUBT = 3.0, 0.5
# In a hole among the takes elevation is guessed, and each degree adds this many to the radius.
HOLE_DOUBT = 4.0
# A Gaussian's 90% radius is about this many times its RMS width.
_RADIUS_PER_RMS = 1.6
_SILENCE = Scene([], -200.0)


class Answer(NamedTuple):
    """One window's rows, and what is wrong with its wiring, if anything."""

    locations: list[Location]
    fault: str | None


@lru_cache(maxsize=2)
def _quiet_ears(model: Model, options: LocateOptions) -> Ears:
    """Remembered, so that a loop of single calls with one model builds its tables once."""
    return Ears(model, options, None)


class Locator:
    """Locates in any number of recordings with one model and one set of options."""

    def __init__(self, model: Model, options: LocateOptions, background: np.ndarray | None = None) -> None:
        check(model, options, background is not None)
        self.model, self.options, self._background = model, options, background

    @cached_property
    def _ears(self) -> Ears:
        if self._background is None:
            return _quiet_ears(self.model, self.options)
        return Ears(self.model, self.options, self._background)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Workers build their own tables, which is quicker than receiving them."""
        return Locator, (self.model, self.options, self._background)

    def hear(self, spectra: Iterable[np.ndarray], duration_s: Callable[[], float]) -> Iterator[Window[Heard]]:
        """One recording's windows. `duration_s` says how much of it has been read."""
        options, frames = self.options, Frames(spectra, self.model.settings)
        for window in windows(
            frames, self._ears.listener(), Heard.joined, options.window_s or inf, options.step_s
        ):
            yield window._replace(end_s=min(window.end_s, duration_s())) if frames.ended else window

    def answers(self, heard: Iterator[Window[Heard]], live: bool = False) -> Iterator[list[Answer]]:
        """An answer for each window, in batches, or at once if `live`. Untracked ones may be unrelated."""
        rows = self._tracked() if self.options.track else self._untracked()
        while batch := list(islice(heard, 1 if live else BATCH)):
            sounding = [window.summary for window in batch if window.summary is not None]
            scenes = iter(self._ears.scenes(sounding) if sounding else ())
            answers = []
            for start_s, end_s, summary in batch:
                scene = _SILENCE if summary is None else next(scenes)
                notes = ("channels",) if scene.fault else ()
                empty = Location(start_s, end_s, None, None, None, None, None, scene.level_db, notes)
                answers.append(Answer(rows(scene, empty) or [empty], scene.fault))
            yield answers

    def _untracked(self) -> Callable[[Scene, Location], list[Location]]:
        # A batch's windows share one inference, so its directions are described together.
        @lru_cache(maxsize=2)
        def described(inference: Inference) -> list[tuple[float, ...]]:
            return self._describe(inference.toward, inference.radius_deg)

        def rows(scene: Scene, empty: Location) -> list[Location]:
            return [
                self._row(empty, number, described(source.inference)[source.row], scene, source)
                for number, source in enumerate(scene.sources, 1)
            ]

        return rows

    def _tracked(self) -> Callable[[Scene, Location], list[Location]]:
        from binloc.core.localize.tracking import Sighting, Tracker

        options = self.options
        hold_s = HOLD_S if options.hold_s is None else options.hold_s
        tracker = Tracker(options.step_s or options.window_s or 0, hold_s, self._ears.most)

        def rows(scene: Scene, empty: Location) -> list[Location]:
            seen = [
                Sighting(i.draws[n], i.toward[n], i.radius_deg[n], i.faint_deg[n])
                for i, n, _ in scene.sources
            ]
            tracks = tracker.step(seen)
            if not tracks or scene.fault:
                return []
            toward = np.array([track.toward for track in tracks])
            if self.model.region.is_arc:
                toward = self.model.region._replace(azimuth_low=-180, azimuth_high=180).clamp(toward)
            described = self._describe(toward, np.array([track.radius_deg for track in tracks]))
            return [
                self._row(
                    empty,
                    track.source,
                    values,
                    scene,
                    None if track.sighting is None else scene.sources[track.sighting],
                )
                for track, values in zip(tracks, described, strict=True)
            ]

        return rows

    def _describe(self, toward: np.ndarray, radius_deg: np.ndarray) -> list[tuple[float, ...]]:
        """For each direction: azimuth, elevation, radius, lateral angle, and degrees beyond the region."""
        region, allowed = self.model.region, self.options.allowed
        toward = allowed.clamp(toward) if allowed else toward
        azimuth, elevation = angles(toward)
        sideways = region.azimuth_beyond(azimuth) * np.cos(np.radians(elevation))
        beyond = np.maximum(np.maximum(sideways, region.elevation_beyond(elevation)), 0)
        guess_deg = np.maximum(OUTSIDE_DOUBT * beyond, HOLE_DOUBT * self.model.into_hole_deg(toward))
        columns = azimuth, elevation, widened(radius_deg, guess_deg), lateral_deg(toward), beyond
        return list(zip(*(column.tolist() for column in columns), strict=True))

    def _row(
        self, empty: Location, number: int, values: tuple[float, ...], scene: Scene, source: Source | None
    ) -> Location:
        azimuth, elevation, radius, lateral, beyond = values
        excluded = source is not None and source.inference.excluded_deg[source.row] > OUTSIDE_DEG
        notes = ("outside",) * bool(beyond > OUTSIDE_DEG or excluded)
        notes += ("held",) if source is None else ("several",) * (scene.several and not notes)
        level = empty.level_db if source is None else source.level_db
        row = Location(empty.start_s, empty.end_s, number, azimuth, elevation, radius, lateral, level, notes)
        if source is None:
            return row
        inference, n, _ = source
        if self.options.modes:
            found = posterior.modes(
                inference.draws[n], inference.toward[n], inference.blur_deg[n] / _RADIUS_PER_RMS
            )
            row = row._replace(
                modes=tuple(Peak._make([*map(float, angles(m.toward)), *m[1:]]) for m in found)
            )
        if self.options.posterior:
            from binloc.core.answers.maps import on_grid

            row = row._replace(
                posterior=on_grid(*inference.weighted_points(n), inference.blur_deg[n], self.model.region)
            )
        return row
