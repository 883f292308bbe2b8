"""Stalls: two or more requests whose time in the same cause overlaps."""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter

from kapi2otel.diagnose.load import OTHERS
from kapi2otel.model import words
from kapi2otel.model.records import Cause, Records, Request
from kapi2otel.model.units import MS, in_ms, rfc3339
from kapi2otel.model.words import CAUSE_WORDS
from kapi2otel.report.model import Cell, Column, Coverage, Fit, Section, Table, TimeRange
from kapi2otel.report.ranking import count_capped

# Briefer waits are ordinary, and would chain unrelated stalls together.
_SHORTEST = 200 * MS
# Requests come nearly in order of time, so only this many recent intervals can still grow.
_MOST_OPEN = 2_000
_MOST_KEPT = 500
_MOST_KEYS = 50
_MOST_REMEMBERED = 1_000


@dataclass(slots=True)
class _Interval:
    cause: Cause
    start: int
    end: int
    waited: int = 0
    forgotten: int = 0  # requests that are counted but no longer in `requests`
    requests: set[int] = field(default_factory=set)
    clients: Counter[str] = field(default_factory=Counter)
    operations: Counter[str] = field(default_factory=Counter)

    def count(self) -> int:
        return self.forgotten + len(self.requests)


@dataclass
class StallRow:
    start: str
    end: str
    length_ms: float
    cause: Cause
    requests: int
    waited_ms: float
    clients: dict[str, int]
    operations: dict[str, int]


class Stalls:
    def __init__(self) -> None:
        self._open: dict[Cause, list[_Interval]] = {}  # disjoint, in order
        self._closed: list[_Interval] = []
        self._dropped = 0
        self._serial = 0

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            self._add(request)

    def _add(self, request: Request) -> None:
        if request.is_presumed and request.verb == "list":
            return  # all that the log gives is an upper bound, which would join stalls together
        self._serial += 1
        for start, end, cause in request.trace.stretches if request.trace else ():
            if end - start >= _SHORTEST:
                interval = self._covering(cause, start, end)
                interval.waited += end - start
                if self._serial not in interval.requests:
                    if len(interval.requests) >= _MOST_REMEMBERED:
                        interval.forgotten, interval.requests = interval.count(), set()
                    interval.requests.add(self._serial)
                    count_capped(interval.clients, request.client, 1, _MOST_KEYS)
                    count_capped(interval.operations, request.operation, 1, _MOST_KEYS)

    def _covering(self, cause: Cause, start: int, end: int) -> _Interval:
        intervals = self._open.setdefault(cause, [])
        if len(intervals) > _MOST_OPEN:
            self._close(intervals[: _MOST_OPEN // 2])
            del intervals[: _MOST_OPEN // 2]
        low = bisect_right(intervals, start, key=attrgetter("end"))
        high = bisect_left(intervals, end, key=attrgetter("start"))
        merged, *others = intervals[low:high] or [_Interval(cause, start, end)]
        for other in others:
            merged.waited += other.waited
            merged.forgotten += other.forgotten
            merged.requests |= other.requests
            for own, theirs in (
                (merged.clients, other.clients),
                (merged.operations, other.operations),
            ):
                for key, number in theirs.items():
                    count_capped(own, key, number, _MOST_KEYS)
        merged.start = min(merged.start, start)
        merged.end = max(end, (others[-1] if others else merged).end)
        intervals[low:high] = [merged]
        return merged

    def _close(self, intervals: list[_Interval]) -> None:
        stalls = self._closed + [interval for interval in intervals if interval.count() > 1]
        self._closed = heapq.nlargest(_MOST_KEPT, stalls, key=attrgetter("waited"))
        self._dropped += len(stalls) - len(self._closed)
        for interval in self._closed:
            interval.forgotten, interval.requests = interval.count(), set()

    def rows(self) -> list[StallRow]:
        """Return the worst stalls, in order of time."""
        while self._open:
            self._close(self._open.popitem()[1])
        return [
            StallRow(
                rfc3339(interval.start),
                rfc3339(interval.end),
                in_ms(interval.end - interval.start),
                interval.cause,
                interval.count(),
                in_ms(interval.waited),
                dict(interval.clients.most_common(10)),
                dict(interval.operations.most_common(10)),
            )
            for interval in sorted(self._closed, key=attrgetter("start", "cause"))
        ]

    def section(self, coverage: Coverage) -> Section:
        rows = self.rows()
        number = len(rows) + self._dropped
        worst_first = sorted(rows, key=lambda stall: -stall.waited_ms)
        table = Table(
            "stalls",
            "Stalls",
            _COLUMNS,
            [_cells(stall, coverage.time) for stall in worst_first],
            note="Requests that waited for the same thing at the same time.",
            unlisted=self._dropped,
            is_in_order_of_time=True,
        )
        return Section(
            data={"stalls": rows},
            counts={"stalls": number},
            tables=[table],
            findings=[_finding(stall, number, coverage.time) for stall in worst_first[:1]],
        )


_COLUMNS = [
    Column("Start (UTC)", Fit.TEXT),
    Column("Length"),
    Column("Cause", Fit.TEXT),
    Column("Requests"),
    Column("Who was hit", Fit.WIDE),
]


def _cells(stall: StallRow, within: TimeRange) -> list[Cell]:
    during = {"from": stall.start, "to": stall.end, "cause": stall.cause}
    named = [pair for pair in stall.clients.items() if pair[0] != OTHERS][:3]
    who = ", ".join(f"{client.partition('/')[0]} ×{number:,}" for client, number in named)
    return [
        Cell.clock(stall.start, within)._replace(leads_to=during),
        Cell.duration(stall.length_ms),
        Cell(stall.cause, cause=stall.cause),
        Cell.number(stall.requests),
        Cell(who + (", …" if len(stall.clients) > len(named) else "")),
    ]


def _finding(worst: StallRow, number: int, within: TimeRange) -> str:
    client, hits = next(pair for pair in worst.clients.items() if pair[0] != OTHERS)
    whose = "all" if hits >= worst.requests else f"{hits:,}"
    return (
        f"{'The one stall' if number == 1 else f'The worst of {number:,} stalls'} began at "
        f"{within.when(worst.start)} and lasted {words.duration(worst.length_ms)}: "
        f"{worst.requests:,} requests were {CAUSE_WORDS[worst.cause]}, "
        f"{whose} of them from {client}."
    )
