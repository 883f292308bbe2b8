"""Playing a log at a chosen speed, for `replay --speed`."""

import heapq
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import count, groupby
from operator import itemgetter

from kapi2otel import limits
from kapi2otel.filters.shift import LONG_SILENCE, SHORTENED_SILENCE, TimeShift
from kapi2otel.model.requests import Records
from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.otlp.batches import Encoded, Encoder
from kapi2otel.pipeline.run import Output
from kapi2otel.sources.inputs import Stop

_MOST_BEHIND = 5 * SECOND
_LONGEST_NAP = 0.2


class Pacer:
    """Gives out each record when it is due, shifted so that it ends then."""

    def __init__(self, encoder: Encoder, speed: float, stop: Stop) -> None:
        self._encoder, self._speed, self._stop = encoder, speed, stop
        self.first: int | None = None
        self.last: int | None = None
        self.silences = 0  # that were shortened
        # From each of these times of the log on, it is played from this time of the present.
        self._anchors: list[tuple[int, int]] = []

    def _due(self, then: int) -> int:
        place = max(0, bisect_right(self._anchors, then, key=itemgetter(0)) - 1)
        in_the_log, in_the_present = self._anchors[place] if self._anchors else (then, 0)
        due = in_the_present + int((then - in_the_log) / self._speed)
        # A record that comes out of order may lie in a silence that was skipped.
        return min([due, *(later for _, later in self._anchors[place + 1 : place + 2])])

    def moved(self, then: int) -> int:
        """Return when a time of the log was played."""
        return min(self._due(then), time.time_ns())

    def paced(
        self, outputs: Iterable[Output[Records]], *, from_end_to_end: bool
    ) -> Iterator[Output[Encoded]]:
        """With `from_end_to_end`, time that has no record to send is played as well."""
        latest = 0
        due_now: list[Encoded] = []
        for ended, one in _in_order(outputs):
            if one is None:
                yield Output(due_now, 0)
                due_now = []
                continue
            is_played = bool(from_end_to_end or one.requests or one.logs)
            if self._anchors or is_played:
                self._keep_up(ended, latest, is_played=is_played)
                latest = max(latest, ended)
            if not is_played:
                continue
            due = self._due(ended)
            while (wait := (due - time.time_ns()) / SECOND) > 0:
                if self._stop.is_requested():
                    return
                yield Output(due_now, 0, is_quiet=wait > _LONGEST_NAP)
                due_now = []
                time.sleep(min(wait, _LONGEST_NAP))
            TimeShift.by(due - ended)(one)
            start = one.requests[0].start if one.requests else due
            self.first, self.last = min(self.first or start, start), max(self.last or due, due)
            due_now.append(self._encoder(one))
        yield Output(due_now, 0)

    def _keep_up(self, then: int, latest: int, *, is_played: bool) -> None:
        """Skip a long silence. A live pipe or a slow receiver may fall behind, but no date may."""
        now = time.time_ns()
        if self._anchors and then - latest > LONG_SILENCE:
            self.silences += 1
            self._anchors.append((then, max(now, self._due(latest + SHORTENED_SILENCE))))
        elif not self._anchors or (
            is_played and then >= latest and self._due(then) < now - _MOST_BEHIND
        ):
            self._anchors.append((then, now))


def _in_order(outputs: Iterable[Output[Records]]) -> Iterator[tuple[int, Records | None]]:
    """Yield single records by the time at which they ended, and None after each output.

    An empty one stands for entries that give no record, a few in each minute.
    """
    held: list[tuple[int, int, Records]] = []
    arrivals = count()
    for output in outputs:
        for records in output.products:
            for _, times in groupby(sorted(records.times), lambda time: time // MINUTE):
                first, *others = times
                for edge in (first, *others[-1:]):
                    heapq.heappush(held, (edge, next(arrivals), Records()))
            for request in records.requests:
                heapq.heappush(held, (request.end, next(arrivals), Records(requests=[request])))
            for log in records.logs:
                heapq.heappush(held, (log.time, next(arrivals), Records(logs=[log])))
        while held and (held[0][0] <= output.horizon or len(held) > limits.PACED_RECORDS):
            ended, _, one = heapq.heappop(held)
            yield ended, one
        yield 0, None
