"""Moving records in time, for `replay`."""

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
            request.trace = moved_trace(trace, offset)

    def _moved(self, log: LogRecord) -> LogRecord:
        attributes = {**log.attributes, _ORIGINAL_TIME: rfc3339(log.time)}
        return log._replace(time=min(log.time + self.offset, self.not_after), attributes=attributes)


def moved_trace(trace: Trace, offset: int) -> Trace:
    spans = [
        span._replace(
            start=span.start + offset,
            end=span.end + offset,
            attributes={**span.attributes, _ORIGINAL_TIME: rfc3339(span.start)},
            events=tuple(event._replace(time=event.time + offset) for event in span.events),
        )
        for span in trace.spans
    ]
    stretches = [(start + offset, end + offset, cause) for start, end, cause in trace.stretches]
    return trace._replace(spans=spans, stretches=stretches)
