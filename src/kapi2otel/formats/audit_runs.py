"""The fast path for a run of audit events: those of plain, fast requests are only counted.

Every other event is left to audit.py. A property test holds the two paths equal.
"""

from datetime import datetime
from typing import Annotated

import msgspec

from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.entries import Entry, Facts
from kapi2otel.model.records import Hit
from kapi2otel.model.routes import client_of, is_stream, list_cost, route_of
from kapi2otel.model.signs import is_notable
from kapi2otel.model.units import FIRST_YEAR, LAST_YEAR, SLOW

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_EARLIEST, _LATEST = (datetime(year, 1, 2).timestamp() for year in (FIRST_YEAR, LAST_YEAR))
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


def count_plain_events(entry: Entry, facts: Facts, failed_open: str) -> list[int]:
    """Count what can be counted, and return the indexes of the other lines."""
    everything = list(range(entry.run_length))
    try:
        events = _decode_lines(entry.text)
    except (msgspec.MsgspecError, RecursionError):
        return everything
    ends = [event.stage_timestamp.timestamp() for event in events]
    if len(events) != entry.run_length or not _EARLIEST < min(ends) <= max(ends) < _LATEST:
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
        start = round(event.request_received_timestamp.timestamp() * 1e6) * 1000
        took = 0 if verb == "watch" else round(ends[index] * 1e6) * 1000 - start
        resource = target.resource if target else ""
        if (
            not 0 <= took < slow
            or status < 200
            or is_notable(verb, resource, status, took)
            or index in skipped_a_webhook
            or (target.subresource in _MAY_BE_STREAMS if target else _is_unusual(event.uri))
        ):
            others.append(index)
            continue
        cost = list_cost(event.uri.partition("?")[2], version) if verb == "list" else 0
        user, client = event.user.username, client_of(event.user_agent)
        hits.append((start, took, user, client, verb, resource, status, cost))

    counted = len(events) - len(others)
    facts.counts[Count.AUDIT_EVENTS] += counted
    facts.counts[LeftOut.FAST_AUDIT_EVENT] += len(hits)
    facts.counts[LeftOut.EARLY_AUDIT_EVENT] += counted - len(hits)
    facts.add_hits(entry.source, hits)
    covered = ends if facts.wants.every_time else (min(ends), max(ends))
    facts.times += [round(end * 1e6) * 1000 for end in covered]
    return others


def _is_unusual(uri: str) -> bool:
    """Tell whether an event that names no object may still be about one, or be a stream."""
    path, _, query = uri.partition("?")
    return "%" in path or bool(route_of(path).resource) or is_stream("", path, query)
