"""The slowest requests, one by one."""

import heapq
from dataclasses import dataclass

from kapi2otel.model.records import Cause, Records, Request
from kapi2otel.model.units import in_ms, rfc3339
from kapi2otel.report.model import Coverage, Section


@dataclass
class RequestRow:
    trace_id: str
    audit_id: str | None
    operation: str
    path: str | None
    client: str
    start: str
    duration_ms: float
    cause: Cause
    cause_basis: str | None
    status: int | None
    error: str | None
    file: str
    line: int
    column: int | None  # in a line that holds many entries


class Slowest:
    def __init__(self, size: int) -> None:
        self._size = size
        self._heap: list[tuple[int, int, int, Request]] = []
        self._seen = 0

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            self.consider(request)

    def consider(self, request: Request) -> None:
        self._seen += 1
        keep = heapq.heappush if len(self._heap) < self._size else heapq.heappushpop
        # Of two that took equally long the earlier wins, in whichever order they were read.
        keep(self._heap, (request.duration, -request.start, -self._seen, request))

    def requests(self) -> list[Request]:
        return [request for *_, request in sorted(self._heap, reverse=True)]

    def section(self, coverage: Coverage) -> Section:
        return Section(data={"slowest": [_row(request) for request in self.requests()]})


def _row(request: Request) -> RequestRow:
    return RequestRow(
        request.trace_id,
        request.audit_id or None,
        request.operation,
        request.path or None,
        request.client,
        rfc3339(request.start),
        in_ms(request.duration),
        request.cause,
        request.cause_basis,
        request.status,
        request.error,
        request.file,
        request.line,
        request.column or None,
    )
