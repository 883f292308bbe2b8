"""Stalls: two or more requests whose time in the same cause overlaps."""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from kapi2otel.model import MS, Stretch
from kapi2otel.report.facts import Facts
from kapi2otel.report.ranking import count_capped, in_ms
from kapi2otel.text import rfc3339

# Briefer waits are ordinary, and would chain unrelated stalls together.
_SHORTEST = 200 * MS
# Requests come nearly in order of time, so only this many recent intervals can still grow.
_MOST_OPEN = 2_000
_MOST_KEPT = 500
_MOST_KEYS = 50
_MOST_REMEMBERED = 1_000


@dataclass(slots=True)
class _Interval:
    cause: str
    start: int
    end: int
    waited: int = 0
    forgotten: int = 0  # requests that are counted but no longer in `requests`
    requests: set[int] = field(default_factory=set)
    clients: Counter[str] = field(default_factory=Counter)
    operations: Counter[str] = field(default_factory=Counter)

    def count(self) -> int:
        return self.forgotten + len(self.requests)


class Stalls:
    def __init__(self) -> None:
        self._open: dict[str, list[_Interval]] = {}  # disjoint, in order
        self._closed: list[_Interval] = []
        self._dropped = 0
        self._serial = 0

    def add(self, stretches: list[Stretch], facts: Facts) -> None:
        self._serial += 1
        for start, end, cause in stretches:
            if end - start >= _SHORTEST:
                interval = self._covering(cause, start, end)
                interval.waited += end - start
                if self._serial not in interval.requests:
                    if len(interval.requests) >= _MOST_REMEMBERED:
                        interval.forgotten, interval.requests = interval.count(), set()
                    interval.requests.add(self._serial)
                    count_capped(interval.clients, facts.client, 1, _MOST_KEYS)
                    count_capped(interval.operations, facts.operation, 1, _MOST_KEYS)

    def _covering(self, cause: str, start: int, end: int) -> _Interval:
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

    def finish(self) -> tuple[list[dict[str, Any]], int]:
        """Return the worst stalls in order of time, and how many there were in all."""
        while self._open:
            self._close(self._open.popitem()[1])
        stalls = [
            {
                "start": rfc3339(interval.start),
                "end": rfc3339(interval.end),
                "length_ms": in_ms(interval.end - interval.start),
                "cause": interval.cause,
                "requests": interval.count(),
                "waited_ms": in_ms(interval.waited),
                "clients": dict(interval.clients.most_common(10)),
                "operations": dict(interval.operations.most_common(10)),
            }
            for interval in sorted(self._closed, key=attrgetter("start", "cause"))
        ]
        return stalls, len(stalls) + self._dropped
