"""The fast path for a run of audit events: those of plain, fast requests are only counted.

Every other event is left to audit.py. A property test holds the two paths equal.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

import msgspec

from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.entries import Entry, Facts
from kapi2otel.model.records import Hit
from kapi2otel.model.routes import client_of, is_stream, list_cost, route_of
from kapi2otel.model.signs import is_notable
from kapi2otel.model.units import FIRST_YEAR, LAST_YEAR, NEVER, SLOW

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_MAY_BE_STREAMS = frozenset({"exec", "attach", "portforward", "proxy", "log"})


class _User(msgspec.Struct, gc=False, frozen=True):
    username: str = ""


class _Target(msgspec.Struct, gc=False):
    resource: str = ""
    subresource: str = ""


class _Status(msgspec.Struct, gc=False, frozen=True):
    code: Annotated[int, msgspec.Meta(ge=0, le=999)] = 0


class _Event(msgspec.Struct, gc=False, rename="camel"):
    stage: str
    verb: str
    request_received_timestamp: _Time
    stage_timestamp: _Time
    uri: str = msgspec.field(name="requestURI")
    user_agent: str = ""
    user: _User = _User()
    response_status: _Status = _Status()
    object_ref: _Target | None = None


_decode_lines = msgspec.json.Decoder(_Event).decode_lines


def count_plain_events(entry: Entry, facts: Facts, failed_open: str) -> Sequence[int]:
    """Count what can be counted, and return the indexes of the other lines."""
    everything = range(entry.run_length)
    try:
        events = _decode_lines(entry.text)
    except (msgspec.MsgspecError, RecursionError):
        return everything
    if len(events) != entry.run_length:
        return everything
    ends = [event.stage_timestamp for event in events]
    first, last = min(ends), max(ends)
    if not FIRST_YEAR < first.year <= last.year < LAST_YEAR:
        return everything
    lines = entry.lines() if failed_open in entry.text else []
    skipped_a_webhook = {index for index, line in enumerate(lines) if failed_open in line}
    slow, version = min(SLOW, facts.wants.slow_after), entry.source.version
    hits: list[Hit] = []
    others = []
    for index, event in enumerate(events):
        if event.stage == "RequestReceived":
            continue
        verb, status, target = event.verb, event.response_status.code, event.object_ref
        if event.stage != "ResponseComplete":
            if event.stage != "ResponseStarted" or status == 401:
                others.append(index)
            continue
        received = event.request_received_timestamp
        waited = event.stage_timestamp - received
        # Whole seconds would be slow in any case.
        took = NEVER if waited.seconds or waited.days else waited.microseconds * 1000
        if verb == "watch" and not (waited.days or facts.wants.every_time):
            took = 0  # as in a hit; but then it cannot be told whether it reaches into a window
        resource = target.resource if target else ""
        if (
            took >= slow
            or (took and verb == "watch")
            or status < 200
            or is_notable(verb, resource, status, took)
            or index in skipped_a_webhook
            or (target.subresource in _MAY_BE_STREAMS if target else _is_unusual(event.uri))
        ):
            others.append(index)
            continue
        cost = list_cost(event.uri.partition("?")[2], version) if verb == "list" else 0
        user, client = event.user.username, client_of(event.user_agent)
        start = round(received.timestamp() * 1e6) * 1000
        hits.append((start, took, user, client, verb, resource, status, cost))

    counted = len(events) - len(others)
    facts.counts[Count.AUDIT_EVENTS] += counted
    facts.counts[LeftOut.FAST_AUDIT_EVENT] += len(hits)
    facts.counts[LeftOut.EARLY_AUDIT_EVENT] += counted - len(hits)
    facts.add_hits(entry.source, hits)
    covered = ends if facts.wants.every_time else (first, last)
    facts.times += [round(end.timestamp() * 1e6) * 1000 for end in covered]
    return others


def _is_unusual(uri: str) -> bool:
    """Tell whether an event that names no object may still be about one, or be a stream."""
    path, _, query = uri.partition("?")
    return "%" in path or bool(route_of(path).resource) or is_stream("", path, query)
