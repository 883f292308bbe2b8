"""Playing a log at a chosen speed, for `replay --speed`."""

import heapq
import time
from collections.abc import Iterable, Iterator
from itertools import count

from kapi2otel import limits
from kapi2otel.model.records import Records
from kapi2otel.model.units import SECOND
from kapi2otel.otlp.batches import Encoded, Encoder
from kapi2otel.pipeline.run import Output
from kapi2otel.sources.stop import Stop
from kapi2otel.stages.shift import Shift

_MOST_BEHIND = 5 * SECOND
_LONGEST_NAP = 0.2


class Pacer:
    """Gives out each record when it is due, shifted so that it ends then."""

    def __init__(self, encoder: Encoder, speed: float, stop: Stop) -> None:
        self._encoder, self._speed, self._stop = encoder, speed, stop
        self.first: int | None = None
        self.last: int | None = None
        self._began = (0, 0)  # in the log, and in the present

    def _due(self, then: int) -> int:
        in_the_log, in_the_present = self._began
        return in_the_present + int((then - in_the_log) / self._speed)

    def moved(self, then: int) -> int:
        """Return when a time of the log was played."""
        return min(self._due(then), time.time_ns())

    def paced(
        self, outputs: Iterable[Output[Records]], *, from_end_to_end: bool
    ) -> Iterator[Output[Encoded]]:
        """With `from_end_to_end`, time that has no record to send is played as well."""
        latest = 0
        due_now: list[Encoded] = []
        for ended, one in _in_order(outputs, from_end_to_end):
            if one is None:
                yield Output(due_now, 0)
                due_now = []
                continue
            if self.first is None:
                self._began = (ended, time.time_ns())
            due = self._due(ended)
            # A live pipe or a slow receiver can fall behind, and the dates must not.
            if ended > latest and due < time.time_ns() - _MOST_BEHIND:
                self._began = (ended, due := time.time_ns())
            latest = max(latest, ended)
            while (wait := (due - time.time_ns()) / SECOND) > 0:
                if self._stop.is_requested():
                    return
                yield Output(due_now, 0, is_quiet=wait > _LONGEST_NAP)
                due_now = []
                time.sleep(min(wait, _LONGEST_NAP))
            one = Shift(due - ended)(one)
            start = one.requests[0].start if one.requests else due
            self.first, self.last = min(self.first or start, start), max(self.last or due, due)
            due_now.append(self._encoder(one))
        yield Output(due_now, 0)


def _in_order(
    outputs: Iterable[Output[Records]], with_edges: bool
) -> Iterator[tuple[int, Records | None]]:
    """Yield single records by the time at which they ended, and None after each output."""
    held: list[tuple[int, int, Records]] = []
    arrivals = count()
    for output in outputs:
        for records in output.products:
            if with_edges and records.times:
                for edge in (min(records.times), max(records.times)):
                    heapq.heappush(held, (edge, next(arrivals), Records()))
            for request in records.requests:
                heapq.heappush(held, (request.end, next(arrivals), Records(requests=[request])))
            for log in records.logs:
                heapq.heappush(held, (log.time, next(arrivals), Records(logs=[log])))
        while held and (held[0][0] <= output.horizon or len(held) > limits.PACED_RECORDS):
            ended, _, one = heapq.heappop(held)
            yield ended, one
        yield 0, None
