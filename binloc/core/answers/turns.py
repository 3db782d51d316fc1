"""Who was heard when."""

from collections.abc import Iterable

from binloc.core.answers.location import Location

# Tables give times to a millisecond, so a shorter pause cannot be told from none.
TICK_S = 0.001


class Turns:
    """Joins one recording's rows, which come in order of start, into each source's unbroken turns.

    A `held` row is no speech. A turn has the direction of the surest of its rows.
    """

    def __init__(self, rows: Iterable[Location] = ()) -> None:
        self.by_source: dict[int, list[Location]] = {}
        self.end_s = 0.0
        self.add(rows)

    def add(self, rows: Iterable[Location]) -> None:
        for row in rows:
            self.end_s = max(self.end_s, row.end_s)
            if row.source is None or "held" in row.notes or row.end_s - row.start_s < TICK_S:
                continue
            turns = self.by_source.setdefault(row.source, [])
            if turns and row.start_s < turns[-1].end_s + TICK_S:
                last = turns.pop()
                surest = min(last, row, key=lambda each: each.radius_deg or 0)
                row = surest._replace(start_s=last.start_s, end_s=max(last.end_s, row.end_s))
            turns.append(row._replace(modes=(), posterior=None))

    def in_order(self) -> list[Location]:
        every = (turn for turns in self.by_source.values() for turn in turns)
        return sorted(every, key=lambda turn: (turn.start_s, turn.source))
