"""Sharing out a request's time among causes, each instant once."""

import heapq
from bisect import bisect_right
from dataclasses import dataclass, replace
from operator import itemgetter

from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.records import CAUSES, UNKNOWN, Cause, Stretch
from kapi2otel.model.text import Value
from kapi2otel.rebuild.timing import Node
from kapi2otel.rebuild.vocabulary import NO_MEANING, PRESUMED_ETCD, TIMINGS

_SHARE_KEYS = {cause: f"kapi2otel.time.{cause}_ms" for cause in CAUSES}
_END = itemgetter(1)
# A real step overlaps a few; looking no further keeps a block of any size linear.
_MOST_STRETCHES = 100


@dataclass(slots=True)
class Blame:
    shares: dict[Cause, int]
    presumed: dict[Cause, int]  # the part of each share that is not in the log
    stretches: list[Stretch]

    @property
    def cause(self) -> Cause:
        return _largest(self.shares)

    def is_presumed(self, cause: Cause) -> bool:
        return cause in self.presumed and 2 * self.presumed[cause] > self.shares[cause]

    def attributes(self) -> dict[str, Value]:
        shares = self.shares
        cause = _largest(shares)
        attributes: dict[str, Value] = {"kapi2otel.cause": cause}
        if cause != UNKNOWN:
            attributes["kapi2otel.cause_basis"] = (
                "presumed" if self.is_presumed(cause) else "logged"
            )
        for name, share in shares.items():
            attributes[_SHARE_KEYS[name]] = milliseconds(share)
        return attributes


# Start, end, rank (the lowest is the most specific), cause, and whether it is presumed.
_Claim = tuple[int, int, int, Cause, bool]


def _largest(shares: dict[Cause, int]) -> Cause:
    """Return the first of the largest shares. For so few, `max` with a key is much slower."""
    largest, most = UNKNOWN, -1
    for cause, share in shares.items():
        if share > most:
            largest, most = cause, share
    return largest


def milliseconds(duration: int) -> float:
    return duration // 1000 / 1000


def presume_untraced_calls(handler: Node, *, complete: bool, stream: bool) -> None:
    """Decide about the storage calls whose time the log does not give."""
    # Beside a webhook or the cache, or in a stream, such a step was not all etcd.
    for child in handler.children:
        if child.kind == "step" and child.meaning.presumed and child.meaning.cause == "etcd":
            if stream or any(
                c.meaning.cause in ("webhook", "cache") for c in handler.children[:64]
            ):
                child.meaning = NO_MEANING
    # From 1.32, up to 5 s of writing the response can hide behind a list's upper bound.
    if handler.name == "List" and handler.children and "api-version" in handler.fields:
        last = handler.children[-1]
        if not last.exact and last.meaning.cause == "etcd":
            last.meaning = replace(last.meaning, presumed=True)
    # A Get that fails returns before the step that would have timed its read.
    if handler.name == "Get" and complete and not stream and not handler.children:
        handler.meaning = PRESUMED_ETCD


def blame(root: Node) -> Blame:
    """Give each instant of `root` to the most specific thing that was running."""
    claims: list[_Claim] = []
    _collect(root, 0, claims)
    claims.sort(reverse=True)
    shares: dict[Cause, int] = {}
    presumed: dict[Cause, int] = {}
    stretches: list[Stretch] = []
    running: list[tuple[int, int, Cause, bool]] = []
    now = root.start
    while claims or running:
        if not running and claims[-1][0] > now:
            now = claims[-1][0]
        while claims and claims[-1][0] <= now:
            _, until, rank, cause, is_presumed = claims.pop()
            heapq.heappush(running, (rank, until, cause, is_presumed))
        _, until, cause, is_presumed = running[0]
        end = claims[-1][0] if claims and claims[-1][0] < until else until
        if end > now:
            shares[cause] = shares.get(cause, 0) + end - now
            if is_presumed:
                presumed[cause] = presumed.get(cause, 0) + end - now
            if stretches and stretches[-1][1:] == (now, cause):
                now = stretches.pop()[0]
            stretches.append((now, end, cause))
            now = end
        if until <= now:
            heapq.heappop(running)
    if unexplained := root.end - root.start - sum(shares.values()):
        shares[UNKNOWN] = unexplained
    return Blame(shares, presumed, stretches)


def _collect(node: Node, depth: int, claims: list[_Claim]) -> None:
    meaning = node.meaning
    if meaning.cause != UNKNOWN and node.end > node.start:
        # A handler's step often covers a sibling trace again, so the trace goes first.
        rank = -2 * depth - (node.kind != "step")
        claims.append((node.start, node.end, rank, meaning.cause, meaning.presumed))
    for child in node.children:
        _collect(child, depth + 1, claims)


def own_cause(node: Node, whole: Blame) -> tuple[Cause, bool]:
    """Return the main cause of a step or nested trace, and whether it is presumed.

    Where its name does not settle that, it is whatever else the block shows running at the time.
    """
    if node.meaning.cause != UNKNOWN and not node.children:
        return node.meaning.cause, node.meaning.presumed
    shares = {UNKNOWN: node.end - node.start}
    first = bisect_right(whole.stretches, node.start, key=_END)
    for start, end, cause in whole.stretches[first : first + _MOST_STRETCHES]:
        if start >= node.end:
            break
        overlap = min(end, node.end) - max(start, node.start)
        shares[cause] = shares.get(cause, 0) + overlap
        shares[UNKNOWN] -= overlap
    cause = _largest(shares) if len(shares) > 1 else node.meaning.cause
    return cause, whole.is_presumed(cause)


def blame_request(
    start: int, end: int, inner: Blame | None, timings: list[dict[str, int]]
) -> Blame:
    """Extend a handler's shares to its whole request with what the server timed itself.

    Those timings have no start, so they only explain time that was unknown.
    """
    shares = {c: share for c, share in inner.shares.items() if c != UNKNOWN} if inner else {}
    presumed = dict(inner.presumed) if inner else {}
    stretches = list(inner.stretches) if inner else []
    unexplained = end - start - sum(shares.values())
    for timing in timings:
        measured: dict[Cause, int] = {}
        for name, duration in timing.items():
            # Serialising includes the writes that it makes.
            if name == "response-write":
                duration = max(0, duration - timing.get("serialize-response-object", 0))
            if cause := TIMINGS.get(name):
                measured[cause] = measured.get(cause, 0) + duration
        for cause, duration in measured.items():
            if cause in presumed:
                presumed[cause] = max(0, min(presumed[cause], shares[cause] - duration))
            if (extra := min(duration - shares.get(cause, 0), unexplained)) > 0:
                shares[cause] = shares.get(cause, 0) + extra
                unexplained -= extra
    placed = {cause for _, _, cause in stretches}
    # Wherever it began, a wait of more than half the request covered its middle.
    stretches += [
        (end - share, start + share, cause)
        for cause, share in shares.items()
        if cause not in placed and 2 * share > end - start
    ]
    if unexplained:
        shares[UNKNOWN] = unexplained
    return Blame(shares, presumed, stretches)


def presume_refusal(blame: Blame, requests: list[LoggedRequest]) -> None:
    """A request that never reached its handler spent its time in the filter that refused it."""
    cause: Cause
    if any(request.status == 401 for request in requests):
        cause = "auth"
    # A 429 with a message comes from a handler.
    elif all(request.status == 429 and not request.has_message for request in requests):
        cause = "queue"
    else:
        return
    if unexplained := blame.shares.pop(UNKNOWN, 0):
        blame.shares[cause] = blame.shares.get(cause, 0) + unexplained
        blame.presumed[cause] = unexplained
