"""Cutting a recording in which the head turns before one source into a take for each direction."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import add
from typing import NamedTuple

import numpy as np

from binloc.core.features import cues, itd
from binloc.core.features.onsets import unmuted
from binloc.core.features.stats import CueStats
from binloc.core.features.stft import Settings
from binloc.core.space.directions import normalize, to_local
from binloc.core.space.pose import Pose, head_axes
from binloc.core.space.spacing import farthest_first
from binloc.core.training import takes
from binloc.core.training.checks import SUSPECT_ITD_S
from binloc.core.training.examples import diffuse_field, examples
from binloc.errors import BinlocError

# Frames are summed in cells this wide. Narrower ones cost memory; wider ones blur the treble's phase.
CELL_DEG = 4.0
# Cells are then joined into takes of the least radius at which a usual take has this share of its bins
# trusted. Noise fills them at once, and speech slowly.
RADII_DEG = (4.5, 7, 10, 14)
ENOUGH_TRUST = 0.4
# Turning changes the treble's level as a pause would, so pauses are looked for below this.
UNSHADED_HZ = 750.0
# Steady segments this close in level are all source or all background. Less would cost memory.
ALIKE_DB = 3.0
# The head's speed is its mean over this much on each side, which evens out a tracker's jitter.
SPEED_S = 0.1
# A lag is believed by half if it changes the ITD this fast beyond what direction explains: 6 degrees a
# second. So a sweep in one way at one speed, which cannot show a lag, is given none.
LEAST_ITD_RATE = 50e-6
# A log explains the ITD if it leaves under this share: of its spread, or of what the opposite yaw leaves.
UNEXPLAINED_SHARE = 0.25
# A head that turns less than this, in sines, shows nothing of which way it did.
LEAST_TURN = 0.05
# A longer lag cannot be taken out along the head's velocity.
MOST_LAG_S = 0.3
_LAG_ROUNDS = 3


class WrongWay(BinlocError):
    """The sound moves as it would if the head turned the other way."""


class Sweep(NamedTuple):
    """The takes that a recording was cut into."""

    stats: CueStats
    doa: np.ndarray  # (N, 3) in the head's frame
    lag_s: float  # how much later than the sound the log shows each pose


class Cell(NamedTuple):
    """The frames in which the source lay about one way, and was moving to one side."""

    stats: CueStats
    scale: np.ndarray  # as in `takes.Sums`
    path: np.ndarray  # (3, 3) as `_path` gives, summed with the frames' weights

    def plus(self, other: Cell | None) -> Cell:
        return self if other is None else Cell(*map(add, self, other, strict=True))


_Cells = dict[tuple[int, ...], Cell]


def pooled(
    segments: Iterable[np.ndarray],
    settings: Settings,
    pose: Pose,
    source: np.ndarray,
    background: np.ndarray | None,
    raw: bool,
) -> list[Cell]:
    """The cells that heard the source, at (3,) in the room, in a whole recording's spectra."""
    first = cues.usable_bins(settings).start
    band = slice(
        first, max(first + takes.LOUD_BINS, int(np.searchsorted(settings.frequencies_hz, UNSHADED_HZ)))
    )
    # Which segments hold the source shows only at the end. Those alike are added now, to keep memory flat.
    kinds: dict[int | None, tuple[takes.Levels, _Cells]] = {}
    position = 0
    for spectra in segments:
        # Each frame carries its number through `unmuted`, as a fifth row.
        numbers = np.indices(spectra.shape[1:], np.float32)[:1]
        kept = unmuted(np.concatenate([spectra, numbers]))
        time_s = (position + kept[4, :, 0].astype(int)) * settings.hop_s + settings.frame_s / 2
        position += spectra.shape[1]

        segment, path = takes.Segment(kept[:4], settings, background, band), _path(pose, source, time_s)
        kind = None if segment.levels.has_pauses else round(segment.levels.steady_db / ALIKE_DB)
        _, cells = kinds.setdefault(kind, (segment.levels, {}))
        places = np.column_stack([np.rint(path[:, 0] / np.radians(CELL_DEG)), path[:, 1, 1] > 0])
        keys, cell_of = np.unique(places.astype(int), axis=0, return_inverse=True)
        path *= segment.weights.weight.sum(axis=1)[:, None, None]
        for n, key in enumerate(map(tuple, keys.tolist())):
            frames = np.flatnonzero(cell_of == n)
            cells[key] = Cell(*segment.sums(raw, frames), path[frames].sum(axis=0)).plus(cells.get(key))

    total: _Cells = {}
    if kinds:
        levels, parts = zip(*kinds.values(), strict=True)
        for n, steady in takes.with_source(levels, background is not None)[0].items():
            for key, cell in parts[n].items():
                stats = takes.Sums(cell.stats, cell.scale).less(steady)
                total[key] = cell._replace(stats=stats).plus(total.get(key))
    return [cell for cell in total.values() if cell.path.any()]


def sweep(cells: Sequence[Cell], settings: Settings) -> Sweep:
    """One recording's cells as takes, with the log's lag taken out of their directions."""
    stats = CueStats.stack([cell.stats for cell in cells])
    # Taking a mean background from a few frames may leave less power than the cues need.
    stokes = cues.STOKES @ stats.weighted
    stokes[:, 0] = np.maximum(stokes[:, 0], cues.length(stokes[:, 1:]))
    stats = replace(stats, weighted=cues.FROM_STOKES @ stokes)
    path = np.array([cell.path / np.linalg.norm(cell.path[0]) for cell in cells])
    doa, velocity, other_way = path.transpose(1, 0, 2)
    diffuse = diffuse_field(stats, doa)
    seen = examples(stats, doa, diffuse, settings)
    trust = seen.trust.mean(axis=1)
    clear = trust >= np.median(trust)
    itd_s = seen.itd_s[clear]
    if _misfit(other_way[clear], itd_s) < UNEXPLAINED_SHARE * _misfit(doa[clear], itd_s):
        raise WrongWay("the yaw turns the wrong way for the sound")
    lag_s, law = _lag_and_law(doa[clear], velocity[clear], itd_s)
    doa = normalize(doa + lag_s * velocity)
    astray = np.abs(seen.itd_s - itd.terms(doa) @ law) > max(SUSPECT_ITD_S, UNEXPLAINED_SHARE * itd_s.std())
    if abs(lag_s) > MOST_LAG_S or np.average(astray, weights=stats.weight.sum(axis=1)) > 0.5:
        raise BinlocError(
            "the sound does not follow the pose log. Check that the log is this take's, that both start "
            "together, and that only the loudspeaker sounds"
        )
    for radius_deg in RADII_DEG:
        joined = _joined(stats, doa, law, radius_deg, settings)
        if np.median(examples(*joined, diffuse, settings).trust.mean(axis=1)) >= ENOUGH_TRUST:
            break
    return Sweep(*joined, lag_s)


def _joined(
    stats: CueStats, doa: np.ndarray, law: np.ndarray, radius_deg: float, settings: Settings
) -> tuple[CueStats, np.ndarray]:
    """Sums of neighbouring cells and their mean directions, each cell first given the ITD of that mean."""
    chosen, take_of = farthest_first(doa, len(doa), radius_deg)

    def total(values: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(chosen), *values.shape[1:]), np.float32)
        np.add.at(sums, take_of, values)
        return sums

    centres = normalize(total(doa * stats.heard.sum(axis=1, keepdims=True)).astype(float))
    delay_s = (itd.terms(centres)[take_of] - itd.terms(doa)) @ law
    weighted, summed = (
        np.hstack([spectra[:, :1], cues.delayed(spectra[:, 1:], delay_s, settings.frequencies_hz)])
        for spectra in (stats.weighted, stats.total)
    )
    return CueStats(*map(total, replace(stats, weighted=weighted, total=summed).fields)), centres


def _path(pose: Pose, source: np.ndarray, time_s: np.ndarray) -> np.ndarray:
    """(frames, 3, 3): the source's DOA at the head, its change in a second, and its DOA with yaw negated."""
    before, now, after = to_local(source, pose.axes(time_s + np.array([[-SPEED_S], [0], [SPEED_S]])))
    other_way = to_local(source, head_axes(*(pose.at(time_s) * (-1, 1, 1)).T))
    return np.stack([now, (after - before) / (2 * SPEED_S), other_way], axis=1)


def _misfit(doa: np.ndarray, itd_s: np.ndarray) -> float:
    """One less the correlation of ITD with leftness: from 0 to 2."""
    covariance = np.mean(doa[:, 1] * (itd_s - itd_s.mean()))
    return float(1 - covariance / (np.hypot(doa[:, 1].std(), LEAST_TURN) * itd_s.std() + cues.TINY))


def _lag_and_law(doa: np.ndarray, velocity: np.ndarray, itd_s: np.ndarray) -> tuple[float, np.ndarray]:
    """The lag for which the ITDs follow one law of doa + lag * velocity, by robust Gauss-Newton steps."""
    lag_s = 0.0
    for _ in range(_LAG_ROUNDS):
        now, later = (itd.terms(normalize(doa + (lag_s + s) * velocity)) for s in (0, SPEED_S))
        law = itd.fit_model(now[:, 1:4], itd_s, is_head=True)
        miss_s, rate = itd_s - now @ law, (later - now) @ law / SPEED_S
        rate -= now @ np.linalg.lstsq(now, rate)[0]
        weight = 1 / (1 + (miss_s / (3 * np.median(np.abs(miss_s)) + cues.TINY)) ** 2) ** 2
        pull = np.average(rate * miss_s, weights=weight) - LEAST_ITD_RATE**2 * lag_s
        lag_s += float(pull / (np.average(rate**2, weights=weight) + LEAST_ITD_RATE**2))
    return lag_s, law
