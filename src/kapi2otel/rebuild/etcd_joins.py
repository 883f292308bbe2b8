"""Giving each of etcd's traces to the request that it served, by key and time.

It takes requests as the Joiner finishes them. A wrong join is worse than none.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.model.units import MS, NEVER, SECOND
from kapi2otel.rebuild.deadlines import REQUEST_TIMEOUT
from kapi2otel.rebuild.etcd_keys import keys_of_path
from kapi2otel.rebuild.parts import Joined, Part, Role
from kapi2otel.rebuild.skew import MOST_SKEW, Skew

_REQUESTS_WAIT = MOST_SKEW + 2 * SECOND
_TRACES_WAIT = REQUEST_TIMEOUT + 4 * _REQUESTS_WAIT
INSIDE = 10 * MS
# Two requests that fit a trace so nearly alike cannot be told apart.
_TIE = 3 * MS
_SAME_START = 3 * MS
_MOST_RIVALS = 200
_WRITES = ("transaction", "put")
_READERS = ("Get", "List", "List etcd3", "List(recursive=true) etcd3", "GET")


class _Held(NamedTuple):
    joined: Joined
    first: Part
    keys: set[str]


class EtcdJoiner:
    def __init__(self, *, expects_traces: bool) -> None:
        self.skew = Skew()
        self._is_on = expects_traces  # otherwise nothing is held
        self._now = self._settled_at = 0
        self._requests: deque[tuple[int, _Held]] = deque()
        self._traces: dict[Part, None] = {}  # oldest first
        self._keyless: deque[Part] = deque(maxlen=_MOST_RIVALS)
        self._finished: list[Joined] = []

    def pending(self) -> Iterator[Joined]:
        yield from (held.joined for _, held in self._requests)
        yield from map(Joined, self._traces)

    def horizon(self) -> int:
        parts = [held.first for _, held in islice(self._requests, 1)] + [*islice(self._traces, 1)]
        return min((part.origin.logged_at for part in parts), default=NEVER)

    def add_trace(self, trace: Part) -> None:
        self._is_on = True
        if trace.role is Role.ETCD_KEY:
            self._name_a_write(trace)
            return
        self._traces[trace] = None
        if trace.keys:
            self.skew.add(trace.keys[0], trace.start, trace.end, _member(trace))
        elif trace.name in _WRITES:
            self._keyless.append(trace)

    def add_request(self, joined: Joined) -> None:
        if not self._is_on:
            self._finished.append(joined)
            return
        first = joined.main or joined.requests[0]
        keys = {key for part in joined.parts() for key in part.keys}
        keys.update(keys_of_path(first.subject) if first.role is not Role.ALONE else ())
        if first.role in (Role.ACCESS, Role.AUDIT) and not first.is_slow:
            keys = set()
        for key in keys:
            self.skew.add(key, first.start, first.end)
        self._requests.append((self._now + _REQUESTS_WAIT, _Held(joined, first, keys)))

    def advance(self, now: int) -> None:
        self._now = now
        is_full = len(self._requests) + len(self._traces) > limits.PENDING_ETCD_TRACES
        if is_full or (self._is_on and now - self._settled_at >= SECOND):
            self._settled_at = now
            self._settle(NEVER if is_full else now)

    def flush(self) -> None:
        self._settle(NEVER)

    def take_finished(self) -> list[Joined]:
        finished, self._finished = self._finished, []
        return finished

    def _name_a_write(self, stats: Part) -> None:
        """A transaction's trace has no key, but the line about its call has, and the same start."""
        fitting = [
            trace
            for trace in self._keyless
            if _member(trace) == _member(stats)
            and abs(trace.start - stats.start) <= _SAME_START
            and trace.end <= stats.end + _SAME_START
        ]
        if fitting:
            trace = min(
                fitting, key=lambda each: abs(each.start - stats.start) + abs(each.end - stats.end)
            )
            self._keyless.remove(trace)
            trace.keys, trace.subject = stats.keys, stats.subject
            self.skew.add(trace.keys[0], trace.start, trace.end, _member(trace))

    def _settle(self, now: int) -> None:
        due = {id(held) for _, held in takewhile(lambda item: item[0] <= now, self._requests)}
        if due and self._traces:
            for trace, held in self._pairs():
                if id(held) in due:
                    held.joined.etcd.append(trace)
                    del self._traces[trace]
        while self._requests and id(self._requests[0][1]) in due:
            self._finished.append(self._requests.popleft()[1].joined)
        # A request that is still held may have been waiting for its own parts for long.
        oldest = min(
            [now - _TRACES_WAIT, *(held.first.start for _, held in islice(self._requests, 1))]
        )
        for trace in [*takewhile(lambda each: each.origin.logged_at < oldest, self._traces)]:
            del self._traces[trace]
            self._finished.append(Joined(trace))

    def _pairs(self) -> Iterator[tuple[Part, _Held]]:
        """Yield the closest fits first. The calls of one request do not overlap."""
        by_key: dict[str, list[_Held]] = {}
        for _, held in self._requests:
            for key in held.keys:
                by_key.setdefault(key, []).append(held)
        fits: dict[Part, list[tuple[int, _Held]]] = {}
        for trace in self._traces:
            rivals = by_key.get(trace.keys[0], []) if trace.keys else []
            trace.clock_offset = self.skew.offset(_member(trace))
            if len(rivals) <= _MOST_RIVALS:
                gaps = [(_gap(trace, held.first), held) for held in rivals]
                if fitting := [(gap, held) for gap, held in gaps if gap is not None]:
                    fits[trace] = sorted(fitting, key=lambda fit: fit[0])
        taken: dict[int, list[Part]] = {}
        for trace in sorted(fits, key=lambda each: fits[each][0][0]):
            free = [
                (gap, held)
                for gap, held in fits[trace]
                if not any(_overlap(trace, other) for other in taken.get(id(held), ()))
            ]
            if free and (len(free) == 1 or free[1][0] - free[0][0] > _TIE):
                taken.setdefault(id(free[0][1]), []).append(trace)
                yield trace, free[0][1]


def _member(part: Part) -> str:
    return part.origin.source.instance or "etcd"


def _gap(trace: Part, request: Part) -> int | None:
    """Return how loosely a trace fits inside a request, or None if it cannot be its call."""
    before = trace.start - trace.clock_offset - request.start
    after = request.end - (trace.end - trace.clock_offset)
    is_read = request.name in _READERS
    if min(before, after) < -INSIDE or (is_read and trace.name in _WRITES):
        return None
    # A list goes on to decode and encode what it read, so only its start tells.
    return abs(before) if is_read and request.name != "Get" else abs(before) + abs(after)


def _overlap(one: Part, other: Part) -> bool:
    shift = one.clock_offset - other.clock_offset
    return one.start - shift < other.end - _TIE and other.start < one.end - shift - _TIE
