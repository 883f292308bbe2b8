"""When the slow requests ran, in a size that does not grow with their number."""

import heapq
from collections import Counter
from typing import NamedTuple

from kapi2otel.model.records import Records, Request
from kapi2otel.model.units import MS, NEVER
from kapi2otel.report.model import Coverage, Section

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
        self.first, self.last = NEVER, 0

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            self._add(request)

    def section(self, coverage: Coverage) -> Section:
        return Section()

    def _add(self, request: Request) -> None:
        self.first, self.last = min(self.first, request.start), max(self.last, request.end)
        while self.last - self.first > _MOST_BUCKETS * self.bucket_width:
            self._widen()
        cause = request.cause
        self.buckets.setdefault(request.start // self.bucket_width, Counter())[cause] += 1
        keep = heapq.heappush if len(self.dots) < _MOST_DOTS else heapq.heappushpop
        names = (request.operation[:80], request.client[:80])
        keep(self.dots, Dot(request.duration, request.start, cause, *names, request.trace_id))

    def _widen(self) -> None:
        narrow, self.buckets = self.buckets, {}
        self.bucket_width *= 2
        for index, causes in narrow.items():
            self.buckets.setdefault(index // 2, Counter()).update(causes)
