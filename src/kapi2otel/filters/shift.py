"""Moving records in time, for `replay`."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from kapi2otel.model.records import LogRecord, Trace
from kapi2otel.model.requests import Records
from kapi2otel.model.units import MINUTE, NEVER, SECOND, rfc3339

_ORIGINAL_TIME = "kapi2otel.original_time"
# A stretch with no entry is shortened if it is longer than the first, and becomes the second.
LONG_SILENCE, SHORTENED_SILENCE = 10 * MINUTE, 10 * SECOND

Period = tuple[int, int]


@dataclass(frozen=True)
class TimeShift:
    """Moves each period of a log by an offset of its own."""

    ends: tuple[int, ...]  # of the periods but the last
    offsets: tuple[int, ...]
    not_after: int = NEVER  # only a file that grew since it was measured has anything later

    @classmethod
    def by(cls, offset: int) -> "TimeShift":
        return cls((), (offset,))

    @classmethod
    def to_end_at(cls, now: int, periods: list[Period]) -> "TimeShift":
        """`periods` are those that have entries, in order, with long silences between them."""
        offsets, end = [], now
        for first, last in reversed(periods):
            offsets.append(end - last)
            end -= last - first + SHORTENED_SILENCE
        ends = tuple(last for _, last in periods[:-1])
        return cls(ends, tuple(reversed(offsets)) or (0,), not_after=now)

    def moved(self, time: int) -> int:
        return min(time + self.offsets[bisect_left(self.ends, time)], self.not_after)

    def __call__(self, records: Records) -> None:
        for request in records.requests:
            offset = self.moved(request.end) - request.end
            request.start += offset
            request.end += offset
            if request.trace:
                request.trace = moved_trace(request.trace, offset.__add__)
        records.logs = list(map(self._moved_log, records.logs))

    def _moved_log(self, log: LogRecord) -> LogRecord:
        attributes = {**log.attributes, _ORIGINAL_TIME: rfc3339(log.time)}
        return log._replace(time=self.moved(log.time), attributes=attributes)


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
    return trace._replace(spans=spans)


def joined_periods(periods: list[Period]) -> list[Period]:
    """Join the periods that no long silence separates."""
    joined: list[Period] = []
    for first, last in sorted(periods):
        if joined and first - joined[-1][1] <= LONG_SILENCE:
            joined[-1] = joined[-1][0], max(last, joined[-1][1])
        else:
            joined.append((first, last))
    return joined
