"""Whether a pose log's yaw turns the way that the sound does.

Under yaw of the wrong sign, a still source in front moves from ear to ear just as a still one behind would.
So only the ears' own sense of front and back can tell, and it takes a lot to be sure.
"""

from collections.abc import Callable

from binloc.core.localize import pieces
from binloc.core.localize.observation import Observation
from binloc.core.localize.pieces import Pieces
from binloc.core.localize.room_frame import RoomFrame

# A source is taken to keep its place for this long.
SPAN_S = 3.0
# A head that takes one talker's front for back does so every time, so the spans' evidence is this alike.
CORRELATION = 0.7
# From the first figure, either way, the matter is likely settled. The second is more than the prior against
# a source behind a frontal model can give.
LIKELY_NATS = 3.0
SURE_NATS = 6.0
MOST_SPANS = 10


class Handedness:
    """Weighs one recording's first turns. If yaw seems reversed, `report` is told whether that is sure."""

    def __init__(self, room: RoomFrame, hop_s: float, report: Callable[[bool], None]) -> None:
        self._room, self._hop_s, self._report = room, hop_s, report
        self._span, self._each_nats, self._settled = Pieces(), list[float](), False

    def watch(self, segment: Observation) -> Observation:
        """Take in the next segment, and hand it on."""
        if not self._settled:
            self._span = pieces.joined(self._span, segment.waiting[0].pieces)
            if sum(piece.stats.frames for piece in self._span.values()) * self._hop_s >= SPAN_S:
                self.judge(last=False)
        return segment

    def judge(self, last: bool = True) -> None:
        """Add the evidence of what has been watched since the last time."""
        span, self._span = self._span, {}
        if len(span) > 2 and (found := self._room.reversal_nats(span)) is not None:
            self._each_nats.append(found)
        count = len(self._each_nats)
        nats = sum(self._each_nats) / (1 + CORRELATION * (count - 1))
        if not self._settled and (last or count == MOST_SPANS or not -LIKELY_NATS < nats < SURE_NATS):
            self._settled = True
            if nats > LIKELY_NATS:
                self._report(nats >= SURE_NATS)
