"""Gathering the parts of one request, within a bounded window.

Parts come in the order in which they were logged. Every part leaves in exactly one Joined, and one
that has left is never added to. Time here is the log's own, and moves only when told to.
"""

import heapq
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, count, islice

from kapi2otel import limits
from kapi2otel.model.places import Source
from kapi2otel.model.routes import METHODS
from kapi2otel.model.units import MS, SECOND
from kapi2otel.rebuild import pairing
from kapi2otel.rebuild.etcd_joins import EtcdJoiner
from kapi2otel.rebuild.parts import Joined, Part, Role
from kapi2otel.rebuild.timing import SLACK

# "post-timeout activity" is logged as the handler ends, and names no id.
_AS_IT_ENDS = 100 * MS


# An access line or audit event follows its block at once.
SHORT_WAIT = SECOND
# A handler ends within the server's request timeout of 60 s.
LONG_WAIT = 65 * SECOND
# Searches stop after more requests than a server runs at once, which keeps joining linear.
_SEARCH = 1_000
_MOST_CANDIDATES = 64


class TimeoutLines:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, str], deque[Part]] = {}  # by audit id, or by method and path

    def add(self, line: Part) -> None:
        key = ("", line.audit_id) if line.audit_id else (line.name, line.subject)
        lines = self._lines[key] = self._lines.pop(key, deque(maxlen=100))
        lines.append(line)
        if len(self._lines) > limits.PENDING_TIMEOUTS:
            del self._lines[next(iter(self._lines))]

    def names(self, request: Part) -> bool:
        return ("", request.audit_id) in self._lines

    def take(self, joined: Joined) -> bool:
        """Tell whether a line names this request. No other can then have that line."""
        if not self._lines or (joined.main and joined.main.role is not Role.HANDLER):
            return False
        parts = [joined.main, *joined.requests] if joined.main else joined.requests
        first, start, end = parts[0], min(p.start for p in parts), max(p.end for p in parts)
        method = METHODS.get(first.name.upper(), first.name)
        found = False
        for key, since in (
            (("", first.audit_id), start),
            ((method, first.subject), end - _AS_IT_ENDS),
        ):
            for line in self._lines.get(key, ()):
                is_here = line.origin.source.instance == first.origin.source.instance
                if since <= line.start <= end + _AS_IT_ENDS and (line.audit_id or is_here):
                    self._lines[key].remove(line)
                    found = True
                    break
        return found


@dataclass(slots=True, eq=False)
class _Waiting(Joined):
    due: int = 0
    keys: list[object] = field(default_factory=list)
    # A block with no audit id and the handlers that it could belong to point at each other.
    undecided: list["_Waiting"] = field(default_factory=list)
    waited_briefly: bool = False


class Joiner:
    def __init__(self, *, expects_etcd: bool = False) -> None:
        self.now = 0
        self.etcd = EtcdJoiner(expects_traces=expects_etcd)  # takes what is finished here
        self._waiting: dict[_Waiting, None] = {}  # oldest first
        # By audit id, by ("path", path), and blocks with no audit id by their source.
        self._index: dict[object, dict[_Waiting, None]] = {}
        self._agenda: list[tuple[int, int, _Waiting]] = []
        self._order = count()
        self._timeouts = TimeoutLines()

    def pending(self) -> Iterator[Joined]:
        return chain(self._waiting, self.etcd.pending())

    def horizon(self) -> int:
        """Return a time before which nothing is still waiting."""
        oldest = next(iter(self._waiting), None)
        times = [part.origin.logged_at for part in oldest.parts()] if oldest else [self.now]
        return min(*times, self.etcd.horizon())

    def add_all(self, parts: list[Part]) -> None:
        for part in parts:
            self.add(part)

    def add(self, part: Part) -> None:
        self.now = max(self.now, part.origin.logged_at)
        if part.role is Role.HANDLER:
            self._add_handler(part)
        elif part.role is Role.INNER:
            self._add_inner(part)
        elif part.role is Role.TIMEOUT:
            self._add_timeout(part)
        elif part.role in (Role.ETCD, Role.ETCD_KEY):
            self.etcd.add_trace(part)
        elif part.role is Role.ALONE:
            self._hold(_Waiting(part), SHORT_WAIT)  # only to keep its place among the others
        else:
            self._add_request(part)
        self.advance(self.now)
        while len(self._waiting) > limits.PENDING_JOINS:
            self._give_up(next(iter(self._waiting)))

    def advance(self, time: int) -> None:
        self.now = max(self.now, time)
        while self._agenda and self._agenda[0][0] <= self.now:
            due, _, waiting = heapq.heappop(self._agenda)
            if waiting.due == due and waiting in self._waiting:
                self._on_due(waiting)
        self.etcd.advance(self.now)
        if len(self._agenda) > 2 * len(self._waiting) + 1_000:  # the log's clock has stopped
            self._agenda = sorted(item for item in self._agenda if item[2] in self._waiting)

    def flush(self) -> None:
        while self._waiting:
            self.advance(self.now + LONG_WAIT)
        self.etcd.flush()

    def take_finished(self) -> list[Joined]:
        return self.etcd.take_finished()

    def _add_handler(self, handler: Part) -> None:
        waiting = _Waiting(handler)
        key = handler.audit_id or ("path", handler.subject)
        if key in self._index:
            self._adopt_inner_blocks(waiting, handler)
        if key in self._index or ("path", handler.subject) in self._index:
            self._adopt_requests(waiting, handler)
        for orphan in self._find(_process(handler.origin.source)):
            assert orphan.main
            if orphan.main.origin.logged_at < handler.start - SHORT_WAIT:
                break
            if len(orphan.undecided) < _MOST_CANDIDATES:
                if pairing.could_be_inside(orphan.main, handler):
                    orphan.undecided.append(waiting)
                    waiting.undecided.append(orphan)
        self._hold(waiting, SHORT_WAIT, key)

    def _adopt_inner_blocks(self, waiting: _Waiting, handler: Part) -> None:
        found = [
            (other.main, other)
            for other in self._find(handler.audit_id)
            if other.main and other.main.role is Role.INNER and _began_inside(other.main, handler)
        ]
        for inner, other in sorted(found, key=lambda pair: pairing.distance(pair[0], handler)):
            # Two such calls at once are from two requests that were given one audit id.
            if not any(_overlap(inner, adopted) for adopted in waiting.inner):
                waiting.inner.append(inner)
                self._forget(other)
        waiting.inner.sort(key=lambda inner: inner.start)

    def _adopt_requests(self, waiting: _Waiting, handler: Part) -> None:
        matches = [
            other
            for key in (handler.audit_id, ("path", handler.subject))
            for other in self._find(key)
            if other.main is None and _can_join(other.requests[0], handler)
        ]
        if matches:
            best = min(matches, key=lambda other: pairing.distance(other.requests[0], handler))
            waiting.requests = best.requests
            self._forget(best)

    def _add_inner(self, inner: Part) -> None:
        if not inner.audit_id:
            self._hold(_Waiting(inner), SHORT_WAIT, _process(inner.origin.source))
            return
        for waiting in self._find(inner.audit_id):  # storage can outlive a handler that timed out
            if (
                waiting.main
                and waiting.main.role is Role.HANDLER
                and _began_inside(inner, waiting.main)
            ):
                if not any(_overlap(inner, adopted) for adopted in waiting.inner):
                    waiting.inner.append(inner)
                    return
        self._hold(_Waiting(inner), LONG_WAIT, inner.audit_id)

    def _add_request(self, request: Part) -> None:
        keys = [key for key in (request.audit_id, ("path", request.subject)) if key]
        matches = [
            (pairing.distance(request, other), waiting)
            for key in keys
            for waiting in self._find(key)
            if (other := waiting.main or waiting.requests[0]).role is not Role.INNER
            and all(known.role != request.role for known in waiting.requests)
            and _can_join(request, other)
        ]
        if matches:
            waiting = min(matches, key=lambda match: match[0])[1]
            waiting.requests = sorted([*waiting.requests, request], key=lambda part: part.role)
        else:
            self._hold(
                _Waiting(requests=[request]),
                LONG_WAIT if request.failed or self._timeouts.names(request) else SHORT_WAIT,
                *keys,
            )

    def _add_timeout(self, line: Part) -> None:
        self._timeouts.add(line)
        for waiting in self._find(line.audit_id):
            if waiting.main is None:  # its handler is still running
                self._hold(waiting, LONG_WAIT)

    def _on_due(self, waiting: _Waiting) -> None:
        if waiting.main is None or waiting.main.role is not Role.INNER or waiting.main.audit_id:
            if not waiting.undecided:
                self._finish(waiting)
        elif waiting.waited_briefly:
            self._give_up(waiting)
        else:
            waiting.waited_briefly = True
            self._hold(waiting, LONG_WAIT - SHORT_WAIT)
            self._pair(waiting, certain=False)

    def _give_up(self, waiting: _Waiting) -> None:
        """Stop waiting, on the evidence so far."""
        if waiting.main and waiting.main.role is Role.INNER:
            self._pair(waiting, certain=waiting.waited_briefly and waiting.due <= self.now)
        elif waiting.undecided:
            # With one candidate gone, the others would look more certain than they are.
            for orphan in list(waiting.undecided):
                self._finish(orphan)
        if waiting in self._waiting:
            self._finish(waiting)

    def _pair(self, first: _Waiting, *, certain: bool) -> None:
        """Join a block to its one candidate, and then those that this leaves with only one.

        Until it is `certain` that no other handler will come, the fit must be tight.
        """
        queue = [(first, certain)]
        while queue:
            orphan, certain = queue.pop()
            if orphan not in self._waiting or len(orphan.undecided) != 1:
                continue
            inner, waiting = orphan.main, orphan.undecided[0]
            assert inner and waiting.main
            rivals = [
                other
                for other in waiting.undecided
                if other is not orphan and other.main and _overlap(inner, other.main)
                if pairing.is_exclusive(inner, waiting.main)
            ]
            if any(len(rival.undecided) == 1 for rival in rivals):
                continue
            if not certain and not pairing.fits_tightly(inner, waiting.main):
                continue
            inner.inferred = True
            waiting.inner = sorted([*waiting.inner, inner], key=lambda part: part.start)
            for rival in rivals:
                if len(rival.undecided) < _MOST_CANDIDATES:
                    rival.undecided.remove(waiting)
                    waiting.undecided.remove(rival)
                    if rival.waited_briefly:
                        queue.append((rival, False))
            self._forget(orphan)

    def _find(self, key: object) -> list[_Waiting]:
        """Return the candidates under a key, newest first."""
        candidates = self._index.get(key)
        return list(islice(reversed(candidates), _SEARCH)) if candidates else []

    def _hold(self, waiting: _Waiting, wait: int, *keys: object) -> None:
        waiting.due = self.now + wait
        self._waiting[waiting] = None
        heapq.heappush(self._agenda, (waiting.due, next(self._order), waiting))
        waiting.keys += keys
        for key in keys:
            self._index.setdefault(key, {})[waiting] = None

    def _finish(self, waiting: _Waiting) -> None:
        joined = Joined(waiting.main, waiting.inner, waiting.requests)
        joined.timed_out = self._timeouts.take(joined)
        self.etcd.add_request(joined)
        self._forget(waiting)

    def _forget(self, waiting: _Waiting) -> None:
        del self._waiting[waiting]
        for key in waiting.keys:
            del self._index[key][waiting]
            if not self._index[key]:
                del self._index[key]
        while waiting.undecided:
            handler = waiting.undecided.pop()
            handler.undecided.remove(waiting)
            if not handler.undecided and handler.due <= self.now:
                self._hold(handler, 0)


@lru_cache(maxsize=1024)
def _process(source: Source) -> Source:
    return source._replace(version="")


def _began_inside(inner: Part, handler: Part) -> bool:
    same_process = _process(inner.origin.source) == _process(handler.origin.source)
    return same_process and handler.start - SLACK <= inner.start <= handler.end


def _overlap(one: Part, other: Part) -> bool:
    return (
        one.name == other.name and one.start < other.end - SLACK and other.start < one.end - SLACK
    )


def _can_join(request: Part, other: Part) -> bool:
    # An access line is in the same log as its block; an audit event may be anywhere.
    if request.role is Role.ACCESS and other.role is Role.HANDLER:
        if _process(request.origin.source) != _process(other.origin.source):
            return False
    return pairing.same_request(request, other)
