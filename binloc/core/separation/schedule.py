"""Who may be heard when, and so which stretches of a recording need separating."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from binloc.core.space.directions import normalize, to_local
from binloc.core.space.pose import Pose

# A source's file is open from this long before it is heard, and stays open for its reverberation.
LEAD_S = 0.15
TAIL_S = 0.3
# It does not close for less than this, in which faint or sustained sound may have gone unheard.
BRIDGED_S = 1.5
# Files open and close over this long.
RAMP_S = 0.05
# Overlapping sound is separated with this much to each side, from which each talker's room is learnt.
CONTEXT_S = 0.75
# Longer segments learn the room from more sound; shorter ones take less memory and fit the voices closer.
SEGMENT_S = 5.0
# A segment ends sooner once the head has turned about this far, to within this long.
SEGMENT_DEG = 25.0
TICK_S = 0.4


class Span(NamedTuple):
    """A time in which a source may be heard, and its direction in the room then."""

    start_s: float
    end_s: float
    doa: np.ndarray


class Schedule:
    """Each source's spans, in order. A pause belongs to whoever was heard last."""

    def __init__(self, spans: Sequence[Sequence[Span]], duration_s: float, pose: Pose) -> None:
        self.sources, self._duration_s, self._pose = len(spans), duration_s, pose
        self._doa = [np.array([span.doa for span in each]) for each in spans]
        self._open = [np.array([(s.start_s - LEAD_S, s.end_s + TAIL_S) for s in each]) for each in spans]
        for times in self._open:
            np.copyto(times[:-1, 1], times[1:, 0], where=times[1:, 0] - times[:-1, 1] < BRIDGED_S)
        in_order = sorted((times for each in self._open for times in each), key=lambda times: times[0])
        # These rows are views, so the pauses are given away in place.
        last, self._crowded = in_order[0], list[list[float]]()
        last[0] = -np.inf
        for times in in_order[1:]:
            if times[0] < last[1]:
                self._add_crowded(times[0] - CONTEXT_S, min(times[1], last[1]) + CONTEXT_S)
            last[1] = max(last[1], times[0])
            last = max(last, times, key=lambda times: times[1])
        last[1] = np.inf

    def _add_crowded(self, start_s: float, end_s: float) -> None:
        if self._crowded and start_s < self._crowded[-1][1]:
            self._crowded[-1][1] = max(self._crowded[-1][1], end_s)
        else:
            self._crowded.append([start_s, end_s])

    def segments(self) -> Iterator[tuple[float, float, bool]]:
        """Starts and ends that tile the recording, and whether sources overlap between them."""
        edges_s = np.clip([0, *np.ravel(self._crowded), np.inf], 0, self._duration_s)
        for n, (start_s, end_s) in enumerate(pairwise(edges_s.tolist())):
            if end_s > start_s:
                cuts_s = self._cuts_s(start_s, end_s)
                yield from ((*times, n % 2 == 1) for times in pairwise(cuts_s.tolist()))

    def _cuts_s(self, start_s: float, end_s: float) -> np.ndarray:
        """Times that divide a stretch into parts of equal length, where turning counts as time."""
        time_s = np.linspace(start_s, end_s, 1 + ceil((end_s - start_s) / TICK_S))
        step_s = time_s[1] - time_s[0]
        turned = np.linalg.norm(np.diff(self._pose.at(time_s), axis=0), axis=1) / SEGMENT_DEG
        parts = np.r_[0, np.maximum(turned, step_s / SEGMENT_S).cumsum()]
        ticks = np.interp(np.linspace(0, parts[-1], 1 + max(1, round(parts[-1]))), parts, range(len(parts)))
        return time_s[np.unique(ticks.round().astype(int))]

    def gates(self, time_s: np.ndarray) -> dict[int, np.ndarray]:
        """How far each file is open at these times, for those that are at all. At least one is wholly."""
        gates: dict[int, np.ndarray] = {}
        for source, spans in enumerate(self._open):
            for start_s, end_s in spans[
                (spans[:, 0] - RAMP_S < time_s[-1]) & (spans[:, 1] + RAMP_S > time_s[0])
            ]:
                gate = (1 + np.minimum(time_s - start_s, end_s - time_s) / RAMP_S).clip(0, 1)
                gates[source] = np.maximum(gates.get(source, np.float32(0)), gate, dtype=np.float32)
        return gates

    def toward(self, sources: Sequence[int], start_s: float, end_s: float) -> np.ndarray:
        """Their mean directions (sources, 3) from the head, between these times."""
        middle_s = (start_s + end_s) / 2
        doa = np.array(
            [self._doa[n][np.abs(np.clip(middle_s, *self._open[n].T) - middle_s).argmin()] for n in sources]
        )
        axes = self._pose.axes(np.linspace(start_s, end_s)).mean(axis=0)
        return normalize(to_local(doa, axes))
