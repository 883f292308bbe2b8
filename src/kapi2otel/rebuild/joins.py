"""Gathering the pieces of one request, within a bounded window.

Pieces come in the order in which they were logged. Every piece leaves in exactly one group, and a
group that has left is never added to. Time here is the log's own, and moves only when told to.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count, islice

from kapi2otel import limits
from kapi2otel.model import SECOND, Source
from kapi2otel.rebuild import pairing
from kapi2otel.rebuild.pieces import Piece
from kapi2otel.rebuild.timing import SLACK

# An access line or audit event follows its block at once.
SHORT_WAIT = SECOND
# A handler ends within the server's request timeout of 60 s.
LONG_WAIT = 65 * SECOND
# Searches stop after more requests than a server runs at once, which keeps joining linear.
_SEARCH = 1_000
_MOST_CANDIDATES = 64


@dataclass(slots=True, eq=False)
class Group:
    main: Piece | None = None
    inner: list[Piece] = field(default_factory=list)
    requests: list[Piece] = field(default_factory=list)
    due: int = 0
    keys: list[object] = field(default_factory=list)
    # A block with no audit id and the handlers that it could belong to point at each other.
    undecided: list["Group"] = field(default_factory=list)
    waited_briefly: bool = False

    def pieces(self) -> list[Piece]:
        return [self.main, *self.inner, *self.requests] if self.main else self.requests


class Joiner:
    def __init__(self) -> None:
        self.now = 0
        self._waiting: dict[Group, None] = {}  # oldest first
        # By audit id, by ("path", path), and blocks with no audit id by their source.
        self._index: dict[object, dict[Group, None]] = {}
        self._agenda: list[tuple[int, int, Group]] = []
        self._order = count()
        self._finished: list[Group] = []

    def pending(self) -> Iterator[Group]:
        return iter(self._waiting)

    def add(self, piece: Piece) -> None:
        self.now = max(self.now, piece.origin.logged_at)
        if piece.role == "handler":
            self._add_handler(piece)
        elif piece.role == "inner":
            self._add_inner(piece)
        elif piece.role == "alone":
            self._hold(Group(piece), SHORT_WAIT)  # only to keep its place among the others
        else:
            self._add_request(piece)
        self.advance(self.now)
        while len(self._waiting) > limits.PENDING_JOINS:
            self._give_up(next(iter(self._waiting)))

    def advance(self, time: int) -> None:
        self.now = max(self.now, time)
        while self._agenda and self._agenda[0][0] <= self.now:
            due, _, group = heapq.heappop(self._agenda)
            if group.due == due and group in self._waiting:
                self._on_due(group)
        if len(self._agenda) > 4 * limits.PENDING_JOINS:  # the log's clock has stopped
            self._agenda = sorted(item for item in self._agenda if item[2] in self._waiting)

    def flush(self) -> None:
        while self._waiting:
            self.advance(self.now + LONG_WAIT)

    def take_finished(self) -> list[Group]:
        finished, self._finished = self._finished, []
        return finished

    def _add_handler(self, handler: Piece) -> None:
        group = Group(handler)
        key = handler.audit_id or ("path", handler.subject)
        if key in self._index:
            self._adopt_inner_blocks(group, handler)
        if key in self._index or ("path", handler.subject) in self._index:
            self._adopt_requests(group, handler)
        for orphan in self._find(_instance(handler.origin.source)):
            assert orphan.main
            if orphan.main.origin.logged_at < handler.start - SHORT_WAIT:
                break
            if len(orphan.undecided) < _MOST_CANDIDATES:
                if pairing.could_be_inside(orphan.main, handler):
                    orphan.undecided.append(group)
                    group.undecided.append(orphan)
        self._hold(group, SHORT_WAIT, key)

    def _adopt_inner_blocks(self, group: Group, handler: Piece) -> None:
        found = [
            (other.main, other)
            for other in self._find(handler.audit_id)
            if other.main and other.main.role == "inner" and _began_inside(other.main, handler)
        ]
        for inner, other in sorted(found, key=lambda pair: pairing.distance(pair[0], handler)):
            # Two such calls at once are from two requests that were given one audit id.
            if not any(_overlap(inner, adopted) for adopted in group.inner):
                group.inner.append(inner)
                self._forget(other)
        group.inner.sort(key=lambda inner: inner.start)

    def _adopt_requests(self, group: Group, handler: Piece) -> None:
        waiting = [
            other
            for key in (handler.audit_id, ("path", handler.subject))
            for other in self._find(key)
            if other.main is None and _can_join(other.requests[0], handler)
        ]
        if waiting:
            best = min(waiting, key=lambda other: pairing.distance(other.requests[0], handler))
            group.requests = best.requests
            self._forget(best)

    def _add_inner(self, inner: Piece) -> None:
        if not inner.audit_id:
            self._hold(Group(inner), SHORT_WAIT, _instance(inner.origin.source))
            return
        for group in self._find(inner.audit_id):  # storage can outlive a handler that timed out
            if group.main and group.main.role == "handler" and _began_inside(inner, group.main):
                if not any(_overlap(inner, adopted) for adopted in group.inner):
                    group.inner.append(inner)
                    return
        self._hold(Group(inner), LONG_WAIT, inner.audit_id)

    def _add_request(self, request: Piece) -> None:
        keys = [key for key in (request.audit_id, ("path", request.subject)) if key]
        matches = [
            (pairing.distance(request, other), group)
            for key in keys
            for group in self._find(key)
            if (other := group.main or group.requests[0]).role != "inner"
            and all(known.role != request.role for known in group.requests)
            and _can_join(request, other)
        ]
        if matches:
            group = min(matches, key=lambda match: match[0])[1]
            group.requests = sorted([*group.requests, request], key=lambda piece: piece.role)
        else:
            self._hold(
                Group(requests=[request]), LONG_WAIT if request.failed else SHORT_WAIT, *keys
            )

    def _on_due(self, group: Group) -> None:
        if group.main is None or group.main.role != "inner" or group.main.audit_id:
            if not group.undecided:
                self._finish(group)
        elif group.waited_briefly:
            self._give_up(group)
        else:
            group.waited_briefly = True
            self._hold(group, LONG_WAIT - SHORT_WAIT)
            self._pair(group, certain=False)

    def _give_up(self, group: Group) -> None:
        """Stop waiting, on the evidence so far."""
        if group.main and group.main.role == "inner":
            self._pair(group, certain=group.waited_briefly and group.due <= self.now)
        elif group.undecided:
            # With one candidate gone, the others would look more certain than they are.
            for orphan in list(group.undecided):
                self._finish(orphan)
        if group in self._waiting:
            self._finish(group)

    def _pair(self, first: Group, *, certain: bool) -> None:
        """Join a block to its one candidate, and then those that this leaves with only one.

        Until it is `certain` that no other handler will come, the fit must be tight.
        """
        queue = [(first, certain)]
        while queue:
            orphan, certain = queue.pop()
            if orphan not in self._waiting or len(orphan.undecided) != 1:
                continue
            inner, group = orphan.main, orphan.undecided[0]
            assert inner and group.main
            rivals = [
                other
                for other in group.undecided
                if other is not orphan and other.main and _overlap(inner, other.main)
                if pairing.is_exclusive(inner, group.main)
            ]
            if any(len(rival.undecided) == 1 for rival in rivals):
                continue
            if not certain and not pairing.fits_tightly(inner, group.main):
                continue
            inner.inferred = True
            group.inner = sorted([*group.inner, inner], key=lambda piece: piece.start)
            for rival in rivals:
                if len(rival.undecided) < _MOST_CANDIDATES:
                    rival.undecided.remove(group)
                    group.undecided.remove(rival)
                    if rival.waited_briefly:
                        queue.append((rival, False))
            self._forget(orphan)

    def _find(self, key: object) -> list[Group]:
        """Return the groups under a key, newest first."""
        groups = self._index.get(key)
        return list(islice(reversed(groups), _SEARCH)) if groups else []

    def _hold(self, group: Group, wait: int, *keys: object) -> None:
        group.due = self.now + wait
        self._waiting[group] = None
        heapq.heappush(self._agenda, (group.due, next(self._order), group))
        group.keys += keys
        for key in keys:
            self._index.setdefault(key, {})[group] = None

    def _finish(self, group: Group) -> None:
        self._finished.append(group)
        self._forget(group)

    def _forget(self, group: Group) -> None:
        del self._waiting[group]
        for key in group.keys:
            del self._index[key][group]
            if not self._index[key]:
                del self._index[key]
        while group.undecided:
            handler = group.undecided.pop()
            handler.undecided.remove(group)
            if not handler.undecided and handler.due <= self.now:
                self._hold(handler, 0)


@lru_cache(maxsize=1024)
def _instance(source: Source) -> Source:
    return source._replace(version="")


def _began_inside(inner: Piece, handler: Piece) -> bool:
    same_process = _instance(inner.origin.source) == _instance(handler.origin.source)
    return same_process and handler.start - SLACK <= inner.start <= handler.end


def _overlap(one: Piece, other: Piece) -> bool:
    return (
        one.name == other.name and one.start < other.end - SLACK and other.start < one.end - SLACK
    )


def _can_join(request: Piece, other: Piece) -> bool:
    # An access line is in the same log as its block; an audit event may be anywhere.
    if request.role == "access" and other.role == "handler":
        if _instance(request.origin.source) != _instance(other.origin.source):
            return False
    return pairing.same_request(request, other)
