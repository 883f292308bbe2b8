"""Audit events (audit.k8s.io/v1). Their request and response bodies are never passed on."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from kapi2otel.formats import audit_batches, clocks, gotext
from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.entries import NO_CLUE, Clue, Entry, Facts, Format
from kapi2otel.model.facts import LoggedRequest, Target
from kapi2otel.model.places import column_of, line_of
from kapi2otel.model.text import valid_unicode

# What is left of an audit event, or is one in a vendor's form, may hold a body, and so is not text.
DEBRIS = re.compile(
    r'"(?:[rR]e(?:quest|sponse)Object|stageTimestamp|protoPayload|patch\.webhook[^"]*)\\*"'
)

WITHHELD = "…[the rest of this audit event may hold a body, and is withheld]"

LATENCY_ANNOTATION = "apiserver.latency.k8s.io/"
FAILED_OPEN_ANNOTATION = "failed-open."
UNTIMED_ANNOTATION = "kapi2otel/untimed"  # see cloud_audit.py
NO_QUERY_ANNOTATION = "kapi2otel/no-query"
_TARGET_KEYS = ("resource", "subresource", "namespace", "name", "apiGroup")
_UNAUTHORIZED, _FORBIDDEN = 401, 403
_AUDIT_ID_LENGTH = 64  # the server cuts it there in its log, but not in audit events
_BEFORE_BODIES = re.compile(
    r'\{"kind": ?"Event", ?"apiVersion": ?"audit(?:(?!"re\w+Object|"annotations").)*+'
)
_WHOLE_LINE = r'\{"kind":"Event","apiVersion":"audit\.k8s\.io/.*+(?<=\})(?=\n)'
_STAGE_TIME = re.compile(r'"stageTimestamp": ?"([^"]{20,40})"')
_ONLY_TIME = re.compile(r'"timestamp": ?"([^"]{20,40})"')


def is_event(record: Mapping[str, Any]) -> bool:
    return "auditID" in record and "stage" in record


def is_the_rest_of_one(line: str) -> bool:
    debris = DEBRIS.search(line)
    return debris is not None and "auditID" not in line[: debris.start()]


def is_last_stage(stage: object, status: int | None) -> bool:
    # A request that fails authentication has only the one event.
    is_refusal = stage == "ResponseStarted" and status == _UNAUTHORIZED
    return stage in ("ResponseComplete", "Panic") or is_refusal


def read_event(event: Mapping[str, Any]) -> LoggedRequest | None:
    # Up to 1.8 an event has one time, in whole seconds.
    only_time = "" if "stageTimestamp" in event else _text(event, "timestamp")
    received = clocks.timestamp(only_time or _text(event, "requestReceivedTimestamp"))
    finished = clocks.timestamp(only_time or _text(event, "stageTimestamp"))
    if not received or not finished or received.instant is None or finished.instant is None:
        return None
    audit_id = _text(event, "auditID")[:_AUDIT_ID_LENGTH]
    response, target = _object(event, "responseStatus"), _object(event, "objectRef")
    annotations = _object(event, "annotations")
    addresses = event.get("sourceIPs")
    address = _clean(addresses[0]) if isinstance(addresses, list) and addresses else ""
    own_attributes = {
        "impersonatedUser": _text(_object(event, "impersonatedUser"), "username"),
        "client.address": address,
        "name": _text(target, "name"),  # the URL of a create does not hold it
    }
    path, _, query = _text(event, "requestURI").partition("?")
    status = gotext.small_number(response.get("code"))
    decision = annotations.get("authorization.k8s.io/decision")
    request = LoggedRequest(
        is_audited=True,
        identity=f"{audit_id} {received.instant}",
        audit_id=audit_id,
        verb=_text(event, "verb").upper(),
        path=unquote(path),
        query=query,
        start=received.instant,
        end=max(received.instant, finished.instant),
        status=status,
        agent=_text(event, "userAgent"),
        address=address,
        error=_text(response, "message"),
        user=_text(_object(event, "user"), "username"),
        impersonated_user=own_attributes["impersonatedUser"],
        granted_by=audit_batches.granted_by(_text(annotations, "authorization.k8s.io/reason")),
        deprecated=_text(annotations, "k8s.io/removed-release")
        or _text(annotations, "k8s.io/deprecated"),
        was_admitted=status == _FORBIDDEN and decision == "allow",
        has_dry_run_option=_has_dry_run_option(_object(event, "requestObject")),
        shows_query=NO_QUERY_ANNOTATION not in annotations,
        target=Target(*[_text(target, key) for key in _TARGET_KEYS]) if target else None,
        timeout=gotext.asked_timeout(query),
        is_timed=not only_time and UNTIMED_ANNOTATION not in annotations,
        failed_open=tuple(
            _clean(name)
            for key, name in annotations.items()
            if key.startswith(FAILED_OPEN_ANNOTATION)
        ),
        attributes={key: value for key, value in own_attributes.items() if value},
        timings=gotext.durations(annotations, LATENCY_ANNOTATION),
    )
    # The proxy to an aggregated API ends a stream by a panic, and the event makes up a 500.
    if request.error.endswith("abort Handler") and request.is_stream:
        request.status, request.error = 200, ""
    return request


def _has_dry_run_option(body: Mapping[str, Any]) -> bool:
    options = body if body.get("kind") == "DeleteOptions" else _object(body, "deleteOptions")
    return bool(options.get("dryRun"))


def _read(entry: Entry, facts: Facts) -> None:
    if entry.line_count == 1:
        _read_one(entry, facts)
        return
    first = line_of(entry.position)
    places = [(number, 0) for number in range(first, first + entry.line_count)]
    others = audit_batches.read_usual_events(entry, places, facts)
    for index, line in _lines_at(others, entry.text):
        time = _clock(line).instant or entry.time
        facts.times.append(time)
        _read_one(entry.single(index, line, time), facts)


def _read_many(entries: list[Entry], facts: Facts) -> None:
    """Read as one batch the events that an export gave one by one."""
    singles = [each for each in entries if each.line_count == 1 and "\n" not in each.text]
    done = set()
    if len(singles) > 1:
        text = "\n".join(each.text for each in singles)
        batch = replace(singles[0], text=text, line_count=len(singles))
        places = [(line_of(each.position), column_of(each.position)) for each in singles]
        others = audit_batches.read_usual_events(batch, places, facts)
        done = set(singles).difference(singles[index] for index in others)
    for entry in entries:
        if entry not in done:
            _read(entry, facts)


def _lines_at(indexes: Sequence[int], text: str) -> Iterator[tuple[int, str]]:
    """Few are wanted, and to skip the others is much quicker than to split them."""
    start = reached = 0
    for index in indexes:
        for _ in range(index - reached):
            start = text.find("\n", start) + 1
        reached, end = index, text.find("\n", start)
        yield index, text[start:end] if end >= 0 else text[start:]


def _read_one(entry: Entry, facts: Facts) -> None:
    event = gotext.json_value(entry.text)
    request = read_event(event) if isinstance(event, dict) else None
    if request is None:
        reason = "this audit event is cut short, changed, or not in Kubernetes' own form"
        facts.add_unparsed(entry, _without_bodies(entry.text), reason)
        return
    facts.counts[Count.AUDIT_EVENTS] += 1
    if not facts.wants.traces:
        facts.counts[LeftOut.TRACES_NOT_WANTED] += 1
    elif not is_last_stage(event.get("stage"), request.status):
        facts.counts[LeftOut.EARLY_AUDIT_EVENT] += 1
        if facts.wants.unfinished_requests:
            request.has_ended = request.is_timed = False
            facts.requests.append((request, entry.origin()))
    else:
        facts.requests.append((request, entry.origin()))


def _without_bodies(text: str) -> str:
    """Return as much of a damaged audit event as is sure to be no part of a body."""
    safe = _BEFORE_BODIES.match(text)
    return f"{safe[0] if safe else ''}{WITHHELD}"


def _clock(text: str) -> Clue:
    found = _STAGE_TIME.match(text, max(0, text.rfind('"stageTimestamp"')))
    found = found or _ONLY_TIME.search(text, 0, 500)
    moment = clocks.timestamp(found[1]) if found else None
    return Clue(instant=moment.instant) if moment else NO_CLUE


def _continues(entry: Entry, previous: str, line: str) -> bool:
    return not previous.endswith("}}")


def _object(owner: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    value = owner.get(key)
    return value if isinstance(value, dict) else {}


def _text(owner: Mapping[str, Any], key: str) -> str:
    return _clean(owner.get(key))


def _clean(value: object) -> str:
    if not isinstance(value, str):
        return ""
    return value if value.isascii() else valid_unicode(value)


AUDIT = Format(
    name="audit",
    begins=r'\{"kind": ?"Event", ?"apiVersion": ?"audit\.k8s\.io/',
    read=_read,
    read_many=_read_many,
    clock=_clock,
    continues=_continues,
    is_over=lambda line: line.endswith("}"),
    comes_in_batches=True,
    run=rf"{_WHOLE_LINE}(?:\n{_WHOLE_LINE})*+",
    sign=r'auditID\\*"+ ?:|\bAuditId"?[:,;\t]|io\.k8s\.[\w.]+\.v\d\w*\.[a-z]+\.[a-z]+\b(?!\.)',
)
