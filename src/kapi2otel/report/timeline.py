"""When the slow requests ran, in a size that does not grow with their number."""

import heapq
from collections import Counter
from typing import NamedTuple

from kapi2otel.model import MS, Trace
from kapi2otel.report.facts import Facts, cause_of

_MOST_BUCKETS = 160
_MOST_DOTS = 1_500


class Dot(NamedTuple):
    duration: int
    start: int
    cause: str
    operation: str
    client: str
    trace_id: str


class Timeline:
    """Counts every request by time and cause, and remembers the slowest one by one."""

    def __init__(self) -> None:
        self.bucket_width = 125 * MS
        self.buckets: dict[int, Counter[str]] = {}
        self.dots: list[Dot] = []
        self.first, self.last = 1 << 80, 0

    def add(self, trace: Trace, facts: Facts) -> None:
        root = trace.root
        self.first, self.last = min(self.first, root.start), max(self.last, root.end)
        while self.last - self.first > _MOST_BUCKETS * self.bucket_width:
            self._widen()
        cause = cause_of(root)
        self.buckets.setdefault(root.start // self.bucket_width, Counter())[cause] += 1
        keep = heapq.heappush if len(self.dots) < _MOST_DOTS else heapq.heappushpop
        names = (facts.operation[:80], facts.client[:80])
        keep(self.dots, Dot(trace.duration, root.start, cause, *names, trace.trace_id))

    def _widen(self) -> None:
        narrow, self.buckets = self.buckets, {}
        self.bucket_width *= 2
        for index, causes in narrow.items():
            self.buckets.setdefault(index // 2, Counter()).update(causes)
