"""When the slow requests ran, and a sample of requests that does not grow with their number."""

import heapq

from kapi2otel.diagnose.series import Series
from kapi2otel.model.records import Records, Request
from kapi2otel.model.units import SECOND
from kapi2otel.report.analyses.slowest import Slowest
from kapi2otel.report.model import Coverage, Section

_BINS = 240
# Of each kind: the slowest, and an even draw from the slow and the failed.
_SAMPLE = 1_500


class Timeline:
    def __init__(self, *, keeps_requests: bool) -> None:
        self.slow = Series[str](_BINS)  # by cause
        self.count = 0  # of the requests that the sample is drawn from
        self._slowest = Slowest(_SAMPLE) if keeps_requests else None
        self._drawn: list[tuple[str, int, Request]] = []

    def add(self, records: Records) -> None:
        slow = records.slow_requests()
        self.slow.count([each.cause for each in slow], [each.start // SECOND for each in slow])
        if self._slowest is None:
            return
        for request in records.requests:
            if request.is_slow or (request.error and request.is_logged_whole):
                self.count += 1
                self._slowest.consider(request)
                # An id is as good as a random number, and the same in every run.
                keep = heapq.heappush if len(self._drawn) < _SAMPLE else heapq.heappushpop
                keep(self._drawn, (request.trace_id, self.count, request))

    def requests(self) -> list[Request]:
        """Return the sample, the slowest and the drawn in turn, so that any part has both."""
        slowest = self._slowest.requests() if self._slowest else []
        drawn = [request for _, _, request in sorted(self._drawn)]
        both = (request for pair in zip(slowest, drawn, strict=True) for request in pair)
        return list({id(request): request for request in both}.values())

    def section(self, coverage: Coverage) -> Section:
        return Section()
