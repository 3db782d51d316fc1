"""From windows to the sources in each: the likelihood, Bayes' rule, and several talkers."""

from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from binloc.core.answers.location import LocateOptions
from binloc.core.answers.posterior import Posteriors
from binloc.core.features.channels import Fault, dead_side
from binloc.core.features.stats import CueStats
from binloc.core.localize.observation import Observation, Segment, pooled
from binloc.core.localize.talkers import Talkers
from binloc.core.models.aligned import AlignedLikelihood
from binloc.core.models.likelihood import Detection, Likelihood, posteriors
from binloc.core.models.scorer import CLASSES

if TYPE_CHECKING:
    from binloc.core.localize.room_frame import RoomFrame


class Source(NamedTuple):
    """Which of a batch of posteriors is a source's."""

    posteriors: Posteriors
    row: int
    level_db: float
    uncovered: bool = False  # it sounds as if it were behind or above what the model covers
    sweep_deg: float = 0.0  # how far it moved within the window, as the head heard it

    @property
    def doa(self) -> np.ndarray:
        return self.posteriors.doa[self.row]

    @property
    def radius_deg(self) -> float:
        return float(self.posteriors.radius_deg[self.row])


class Scene(NamedTuple):
    """What one window holds."""

    sources: list[Source]  # strongest first
    level_db: float = -200.0
    several: bool = False  # its one source leaves another unreported
    fault: Fault | None = None  # the likeliest
    fault_nats: float = 0.0  # its log odds, which are infinite where it is evident
    slip_deg: float = 0.0  # how far a lagging pose log would turn its sources


def find_sources(
    model: Likelihood,
    hop_s: float,
    options: LocateOptions,
    windows: Sequence[Observation],
    room: RoomFrame | None = None,
) -> list[Scene]:
    """The scene in each window, as the head hears it or in the `room`. They may be of several recordings."""
    segments = [pooled(model, hop_s, window) for window in windows]
    stats = CueStats.stack([segment.stats for segment in segments])

    # log p(doa | window) = log p(window | doa) + log p(doa) + a constant
    if room is None:
        grid, (likelihood, detection) = model.grid, model.log_likelihood(stats)
        present, slips_deg = detection.source, np.zeros(len(windows))
    else:
        turned, detection = room.heard([segment.pieces for segment in segments]), model.detect(stats)
        *_, slips_deg, source, several, outside, moving, sweep_deg = map(np.array, zip(*turned, strict=True))
        present = detection.source | (source > 0.5) & ~detection.evident.astype(bool)
        detection = detection._replace(several=several, outside=outside, moving=moving, sweep_deg=sweep_deg)
        grid, likelihood = room.grid, room.likelihood(turned)
    # Talkers who take turns all round can cancel in the whole, though each segment had its source.
    present |= np.array([segment.presence > 0.5 for segment in segments])
    found = grid.posteriors(likelihood.select(present)) if present.any() else None

    levels_db = CueStats.stack([window.whole for window in windows]).level_db.tolist()
    several = (detection.several > 0) | ~detection.source & (room is None)
    rows, scenes = np.cumsum(present) - 1, []
    for n, (level_db, fault) in enumerate(zip(levels_db, _faults(stats, detection), strict=True)):
        sources = []
        if found and present[n]:
            uncovered, sweep_deg = (
                bool(detection.outside[n] > 0),
                detection.sweep_deg[n] * (detection.moving[n] > 0),
            )
            sources = [Source(found, int(rows[n]), level_db, uncovered, float(sweep_deg))]
        scenes.append(Scene(sources, level_db, bool(several[n]), *fault, float(slips_deg[n])))
    return scenes if options.sources == 1 else _with_talkers(model, options, scenes, segments, room)


def _with_talkers(
    model: Likelihood,
    options: LocateOptions,
    scenes: list[Scene],
    windows: list[Segment],
    room: RoomFrame | None,
) -> list[Scene]:
    """Each talker's share of a window gives a posterior, as a whole window does."""
    assert isinstance(model, AlignedLikelihood)
    shares = [
        _shares(model, options, window, room) if scene.sources else []
        for scene, window in zip(scenes, windows, strict=True)
    ]
    if talkers := [talker for each in shares for talker in each]:
        if room is None:
            found = posteriors(model, CueStats.stack([talker.stats for talker in talkers]), divided=True)
        else:
            turned = room.heard([talker.pieces for talker in talkers], divided=True)
            found = room.grid.posteriors(room.likelihood(turned))
    rows, divided = count(), []
    for scene, window, each in zip(scenes, windows, shares, strict=True):
        gain_db = scene.level_db - window.stats.level_db
        sources = [Source(found, next(rows), float(talker.stats.level_db + gain_db)) for talker in each]
        divided.append(scene._replace(sources=sources or scene.sources, several=False))
    return divided


def _shares(
    model: AlignedLikelihood, options: LocateOptions, window: Segment, room: RoomFrame | None
) -> list[Segment]:
    """A window divided among its talkers, loudest first: none if it is best left whole."""
    assert window.bins is not None
    # A tracker is told only of talkers that are really heard, or it would follow phantoms.
    least = 1 if options.sources == "auto" or options.track else options.most_sources
    stats = CueStats.stack([window.stats])[0]
    turning, allowed = room.turning(window.pieces) if room else (None, model.grid.allowed)
    search = Talkers(model.views, allowed, window.bins, stats, turning)
    members = search.find(least, options.most_sources)
    # One talker is best judged from the whole window, unless the ranges have shut others out.
    if not members or (len(members) == 1 and not options.allowed):
        return []
    parts = {cell: search.split(members, piece.stats, cell) for cell, piece in window.pieces.items()}
    return [
        Segment(own, None, {cell: piece.narrowed(parts[cell][n]) for cell, piece in window.pieces.items()})
        for n, own in enumerate(search.split(members, stats))
    ]


def _faults(stats: CueStats, detection: Detection) -> list[tuple[Fault, float]]:
    """Each window's likeliest fault, with the log odds that there is any."""
    healthy, faulty = np.split(detection.classes, [CLASSES.index("inverted")], axis=1)
    nats = np.logaddexp.reduce(faulty, axis=1) - np.logaddexp.reduce(healthy, axis=1)
    ears = stats.ear_power[..., 2:].sum(axis=2)
    return [
        (evident, np.inf)
        if evident
        else (
            (Fault.INVERTED, dead_side(left, right), Fault.MONO, Fault.LATE)[kind],
            odds,
        )
        for evident, kind, odds, (left, right) in zip(
            detection.evident, faulty.argmax(axis=1), nats.tolist(), ears, strict=True
        )
    ]
