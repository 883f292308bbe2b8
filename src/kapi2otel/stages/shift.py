"""Moving records in time, for `replay`."""

from collections.abc import Callable
from dataclasses import dataclass

from kapi2otel.model.records import START, LogRecord, Records, Request, Trace
from kapi2otel.model.units import NEVER, rfc3339

_ORIGINAL_TIME = "kapi2otel.original_time"


@dataclass(frozen=True)
class Shift:
    offset: int
    not_after: int = NEVER  # only a file that grew since it was measured has anything later

    def __call__(self, records: Records) -> Records:
        for request in records.requests:
            self._move_request(request)
        records.logs = [self._moved(log) for log in records.logs]
        records.stints = [
            stint._replace(first=stint.first + self.offset, last=stint.last + self.offset)
            for stint in records.stints
        ]
        for hits in records.hits.values():
            hits[:] = [(hit[START] + self.offset, *hit[1:]) for hit in hits]
        return records

    def _move_request(self, request: Request) -> None:
        offset = min(self.offset, self.not_after - request.end)
        request.start += offset
        request.end += offset
        if trace := request.trace:
            request.trace = moved_trace(trace, lambda time: time + offset)

    def _moved(self, log: LogRecord) -> LogRecord:
        attributes = {**log.attributes, _ORIGINAL_TIME: rfc3339(log.time)}
        return log._replace(time=min(log.time + self.offset, self.not_after), attributes=attributes)


def moved_trace(trace: Trace, moved: Callable[[int], int]) -> Trace:
    """`moved` gives the new place of each time."""
    spans = [
        span._replace(
            start=moved(span.start),
            end=moved(span.end),
            attributes={**span.attributes, _ORIGINAL_TIME: rfc3339(span.start)},
            events=tuple(event._replace(time=moved(event.time)) for event in span.events),
        )
        for span in trace.spans
    ]
    stretches = [(moved(start), moved(end), cause) for start, end, cause in trace.stretches]
    return trace._replace(spans=spans, stretches=stretches)
