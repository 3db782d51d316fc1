"""Cutting spectra into windows and labelled spans, the same however the blocks arrive."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from binloc.core.features.stft import Settings

# Frames are weighed a segment at a time. Longer ones find a truer noise floor; shorter ones stay in cache.
SEGMENT_S = 2.048


class Window[Summary](NamedTuple):
    """A span of time, and what its frames add up to: None if it has no frames."""

    start_s: float
    end_s: float
    summary: Summary | None


class _Queue:
    """Frames that have arrived and wait to be taken. `position` counts those taken."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.position, self.waiting = settings, 0, 0
        self._blocks: deque[np.ndarray] = deque()

    def index(self, time_s: float) -> float:
        """The first frame whose centre is not before this time."""
        offset = time_s * self.settings.rate_hz - self.settings.frame_samples / 2
        return inf if time_s == inf else max(0, ceil(offset / self.settings.hop_samples - 1e-6))

    def segment_end(self, stop: float, segment_s: float) -> int:
        """Where the next segment ends, at frame `stop` or before."""
        return int(min(stop, self.position + max(1, round(segment_s / self.settings.hop_s))))

    def put(self, spectra: np.ndarray) -> None:
        self._blocks.append(spectra)
        self.waiting += spectra.shape[1]

    def take(self, count: int) -> np.ndarray:
        self.position, self.waiting = self.position + count, self.waiting - count
        parts = []
        while count:
            block = self._blocks.popleft()
            if block.shape[1] > count:
                self._blocks.appendleft(block[:, count:])
            parts.append(block[:, :count])
            count -= parts[-1].shape[1]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


class Windows[Summary]:
    """Sums one recording's frames by window. Each is summarised once, however the windows overlap."""

    def __init__(
        self,
        settings: Settings,
        summarise: Callable[[np.ndarray], Summary],
        add: Callable[[Summary, Summary], Summary],
        length_s: float = inf,
        step_s: float | None = None,
    ) -> None:
        self._queue, self._summarise, self._sum = _Queue(settings), summarise, add
        self._length_s, self._step_s = length_s, step_s or length_s
        self._open: deque[Window[Summary]] = deque()
        self._opened, self._next_start_s = 0, 0.0
        self._covered = -1  # the frame up to which whole windows reach

    def push(self, spectra: np.ndarray) -> list[Window[Summary]]:
        """The windows that these frames complete."""
        self._queue.put(spectra)
        return self._advance()

    def close(self, duration_s: float) -> list[Window[Summary]]:
        """A shorter window for frames that no whole one covered, or for a recording with no frames."""
        done = self._advance()
        self._add(self._queue.waiting)
        if self._open and self._queue.position > self._covered:
            done.append(self._open[0]._replace(end_s=min(self._open[0].end_s, duration_s)))
        return done

    def _advance(self) -> list[Window[Summary]]:
        queue, done = self._queue, list[Window[Summary]]()
        while True:
            while queue.index(self._next_start_s) <= queue.position:
                self._open.append(Window(self._next_start_s, self._next_start_s + self._length_s, None))
                self._opened += 1
                self._next_start_s = self._opened * self._step_s
            closing = queue.index(self._open[0].end_s) if self._open else inf
            end = queue.segment_end(min(closing, queue.index(self._next_start_s)), SEGMENT_S)
            if end - queue.position > queue.waiting:
                return done
            self._add(end - queue.position)
            if queue.position >= closing:
                self._covered = queue.position
                done.append(self._open.popleft())

    def _add(self, frames: int) -> None:
        if frames:
            summary = self._summarise(self._queue.take(frames))
            self._open = deque(
                Window(start_s, end_s, summary if so_far is None else self._sum(so_far, summary))
                for start_s, end_s, so_far in self._open
            )


class Spans:
    """Reads labelled spans of one recording, in order of time."""

    def __init__(self, spectra: Iterable[np.ndarray], settings: Settings) -> None:
        self.ended = False
        self._blocks, self._queue = iter(spectra), _Queue(settings)

    def segments(self, start_s: float, end_s: float, segment_s: float = SEGMENT_S) -> Iterator[np.ndarray]:
        """The frames that lie wholly within these times. Earlier frames are passed over."""
        half_frame_s = self._queue.settings.frame_s / 2
        self.drain(self._queue.index(start_s + half_frame_s))
        return self._until(self._queue.index(end_s - half_frame_s), segment_s)

    def drain(self, stop: float = inf) -> None:
        """Pass over the frames up to `stop`, or to the end, where a recording's length is known."""
        for _ in self._until(stop, SEGMENT_S):
            pass

    def _until(self, stop: float, segment_s: float) -> Iterator[np.ndarray]:
        queue = self._queue
        while (wanted := queue.segment_end(stop, segment_s) - queue.position) > 0:
            while queue.waiting < wanted and not self.ended:
                if (block := next(self._blocks, None)) is None:
                    self.ended = True
                else:
                    queue.put(block)
            if not queue.waiting:
                return
            yield queue.take(min(wanted, queue.waiting))
