"""The fast path for many audit events at once: those of usual, fast requests.

Every other event is left to audit.py. A property test holds the two paths equal.
"""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Annotated

import msgspec

from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.entries import Entry, Facts
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import client_of, is_stream, query_facts, route_of
from kapi2otel.model.text import SURELY_SHORT
from kapi2otel.model.units import EPOCH, FIRST_YEAR, LAST_YEAR, SLOW

_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_MAY_BE_STREAMS = frozenset({"exec", "attach", "portforward", "proxy", "log"})
_ALLOWED_BY = re.compile(r'allowed by \w+ "([^"/]{1,253})[^"]*" of \w+ "([^"]{1,253})"')
_FAILED_OPEN = "failed-open."  # begins an annotation's name
_MICROSECOND = timedelta(microseconds=1)


class _User(msgspec.Struct, gc=False, frozen=True):
    username: str = ""


class _Target(msgspec.Struct, gc=False, rename="camel"):
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    api_group: str = ""


class _Status(msgspec.Struct, gc=False, frozen=True):
    code: Annotated[int, msgspec.Meta(ge=0, le=999)] = 0
    message: str = ""


class _Annotations(msgspec.Struct, gc=False, frozen=True):
    decision: str = msgspec.field(name="authorization.k8s.io/decision", default="")
    reason: str = msgspec.field(name="authorization.k8s.io/reason", default="")
    deprecated: str = msgspec.field(name="k8s.io/deprecated", default="")
    removed_in: str = msgspec.field(name="k8s.io/removed-release", default="")
    # An event that cloud_audit.py made has one of these.
    untimed: object = msgspec.field(name="kapi2otel/untimed", default=None)
    no_query: object = msgspec.field(name="kapi2otel/no-query", default=None)


class _Event(msgspec.Struct, gc=False, rename="camel"):
    stage: str
    verb: str
    request_received_timestamp: _Time
    stage_timestamp: _Time
    uri: str = msgspec.field(name="requestURI")
    audit_id: Annotated[str, msgspec.Meta(max_length=64)] = msgspec.field(name="auditID")
    addresses: tuple[str, ...] = msgspec.field(name="sourceIPs", default=())
    user_agent: str = ""
    user: _User = _User()
    impersonated_user: _User = _User()
    response_status: _Status = _Status()
    object_ref: _Target | None = None
    request_object: msgspec.Raw = msgspec.Raw()
    annotations: _Annotations = _Annotations()


_decode_lines = msgspec.json.Decoder(_Event).decode_lines
_NO_TARGET = _Target()


@lru_cache(maxsize=4096)
def granted_by(reason: str) -> str:
    """Return the binding and the role that RBAC names as its reason to allow a request."""
    found = _ALLOWED_BY.search(reason)
    return f"{found[1]} {found[2]}" if found else ""


def read_usual_events(batch: Entry, places: list[tuple[int, int]], facts: Facts) -> Sequence[int]:
    """Read the usual events, and return the indexes of the others.

    `places` has the line and column of each.
    """
    events = _decoded(batch) if facts.wants.traces else []
    ends = [event.stage_timestamp for event in events]
    if not events or min(ends).year <= FIRST_YEAR or max(ends).year >= LAST_YEAR:
        return range(batch.line_count)
    wants, requests = facts.wants, facts.fast_requests
    slow = min(SLOW, wants.slow_after)
    failed_open = _failed_open(batch)
    listed = events if wants.unfinished_requests else []
    ended = {event.audit_id for event in listed if event.stage == "ResponseComplete"}
    service, instance, file = batch.source.service, batch.source.instance, batch.file.name
    others, fast = [], 0
    for index, event in enumerate(events):
        stage, status = event.stage, event.response_status.code
        if stage != "ResponseComplete" and not (status == 401 and stage == "ResponseStarted"):
            if stage == "Panic" or (wants.unfinished_requests and event.audit_id not in ended):
                others.append(index)
            continue
        verb, uri, target, notes = event.verb, event.uri, event.object_ref, event.annotations
        start = (event.request_received_timestamp - EPOCH) // _MICROSECOND * 1000
        end = (event.stage_timestamp - EPOCH) // _MICROSECOND * 1000
        path, _, query = uri.partition("?")
        if (
            not 200 <= status < 429
            or end < start
            or (verb != "watch" and (end - start >= slow or "watch" in query))
            or index in failed_open
            or notes.untimed is not None
            or notes.no_query is not None
            or (event.request_object and b'"dryRun"' in bytes(event.request_object))
            or "%" in path
            or len(uri) + len(event.response_status.message) > SURELY_SHORT
            or (target.subresource in _MAY_BE_STREAMS if target else _is_unusual(path, query))
        ):
            others.append(index)
            continue
        fast += 1
        if not wants.fast_requests:
            continue
        target = target or _NO_TARGET
        line, column = places[index]
        request = Request(
            start=start,
            end=end,
            service=service,
            instance=instance,
            file=file,
            line=line,
            column=column,
            audit_id=event.audit_id,
            user=event.user.username,
            impersonated_user=event.impersonated_user.username,
            client=client_of(event.user_agent),
            address=event.addresses[0] if event.addresses else "",
            granted_by=granted_by(notes.reason),
            verb=verb,
            path=path,
            query=query,
            group=target.api_group,
            resource=target.resource,
            subresource=target.subresource,
            namespace=target.namespace,
            name=target.name,
            deprecated=notes.removed_in or notes.deprecated,
            is_stream=verb == "watch",
            status=status,
        )
        if query or verb == "list":
            request.is_unbounded, request.reads, request.is_dry_run = query_facts(verb, query)
        if status >= 400:
            request.error = event.response_status.message or f"HTTP {status}"
            request.was_admitted = status == 403 and notes.decision == "allow"
        requests.append(request)

    read = len(events) - len(others)
    facts.counts[Count.AUDIT_EVENTS] += read
    facts.counts[LeftOut.FAST_AUDIT_EVENT] += fast
    facts.counts[LeftOut.EARLY_AUDIT_EVENT] += read - fast
    facts.times += [(end - EPOCH) // _MICROSECOND * 1000 for end in ends]
    return others


def _decoded(batch: Entry) -> list[_Event]:
    try:
        events = _decode_lines(batch.text)
    except (msgspec.MsgspecError, RecursionError):
        return []
    return events if len(events) == batch.line_count else []


def _failed_open(batch: Entry) -> set[int]:
    lines = batch.lines() if _FAILED_OPEN in batch.text else []
    return {index for index, line in enumerate(lines) if _FAILED_OPEN in line}


def _is_unusual(path: str, query: str) -> bool:
    """Tell whether an event that names no object may still be about one, or be a stream."""
    return bool(route_of(path).resource) or is_stream("", path, query)
