"""Cutting a stream of spectra into windows. Whole files, windows and live input all come this way."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from math import ceil, inf
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from binloc.core.features.stft import Settings

# Longer pieces find a truer noise floor; shorter ones stay in the cache.
PIECE_S = 2.048

Summary = TypeVar("Summary")


class Window(NamedTuple, Generic[Summary]):
    """A span of time, and what its frames add up to: None if it has no frames."""

    start_s: float
    end_s: float
    summary: Summary | None


class Frames:
    """Hands out a stream's frames in pieces whose sizes do not depend on how the stream arrived."""

    def __init__(self, blocks: Iterable[np.ndarray], settings: Settings) -> None:
        self.position = 0
        self.ended = False
        self._blocks = iter(blocks)
        self._settings = settings
        self._pending = np.empty((4, 0, settings.bins), np.float32)

    def index(self, time_s: float) -> float:
        """The first frame whose centre is not before this time."""
        if time_s == inf:
            return inf
        offset = time_s * self._settings.rate_hz - self._settings.frame_samples / 2
        return max(0, ceil(offset / self._settings.hop_samples - 1e-6))

    def until(self, stop: float, piece_s: float = PIECE_S) -> Iterator[np.ndarray]:
        """The pieces from here up to frame `stop`, or to the end."""
        most = max(1, round(piece_s / self._settings.hop_s))
        while (
            self.position < stop and (piece := self._take(int(min(most, stop - self.position)))) is not None
        ):
            yield piece

    def span(self, start_s: float, end_s: float, piece_s: float = PIECE_S) -> Iterator[np.ndarray]:
        """The pieces of the frames that lie wholly within these times. Earlier frames are passed over."""
        half_frame_s = self._settings.frame_s / 2
        self.drain(self.index(start_s + half_frame_s))
        return self.until(self.index(end_s - half_frame_s), piece_s)

    def drain(self, stop: float = inf) -> None:
        """Pass over the frames up to `stop`, or to the end, where a recording's length is known."""
        for _ in self.until(stop):
            pass

    def _take(self, wanted: int) -> np.ndarray | None:
        parts = []
        while wanted and not self.ended:
            if self._pending.shape[1]:
                parts.append(self._pending[:, :wanted])
                self._pending = self._pending[:, wanted:]
                wanted -= parts[-1].shape[1]
                self.position += parts[-1].shape[1]
            elif (block := next(self._blocks, None)) is not None:
                self._pending = block
            else:
                self.ended = True
        if not parts:
            return None
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def windows(
    frames: Frames,
    summarise: Callable[[np.ndarray], Summary],
    add: Callable[[Summary, Summary], Summary],
    length_s: float = inf,
    step_s: float | None = None,
) -> Iterator[Window[Summary]]:
    """Each window as soon as its last frame has come. The last may end past the end of the stream.

    Every frame is summarised once, in order, however the windows overlap.
    """
    starts = (n * (step_s or length_s) if n else 0.0 for n in count())
    upcoming = next(starts)
    active: deque[Window[Summary]] = deque()
    covered = -1
    while True:
        while frames.index(upcoming) <= frames.position:
            active.append(Window(upcoming, upcoming + length_s, None))
            upcoming = next(starts)
        closing = frames.index(active[0].end_s) if active else inf
        for piece in frames.until(min(closing, frames.index(upcoming))):
            summary = summarise(piece)
            active = deque(
                Window(start_s, end_s, summary if so_far is None else add(so_far, summary))
                for start_s, end_s, so_far in active
            )
        if frames.ended:
            # Frames that no whole window covered get a shorter one, as does a recording with no frames.
            if active and frames.position > covered:
                yield active[0]
            return
        if frames.position >= closing:
            covered = frames.position
            yield active.popleft()
