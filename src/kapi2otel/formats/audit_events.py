"""What an audit event says of its request."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from msgspec import inspect

from kapi2otel.formats import audit_bodies, clocks, gotext
from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import WRITES, client_of, is_stream, query_facts, route_of
from kapi2otel.model.text import SURELY_SHORT, clip, valid_unicode
from kapi2otel.model.units import EPOCH, FIRST_YEAR, LAST_YEAR, SECOND, rfc3339

LATENCY_ANNOTATION = "apiserver.latency.k8s.io/"
FAILED_OPEN_ANNOTATION = "failed-open."
# An event that cloud_audit.py made may have these.
UNTIMED_ANNOTATION = "kapi2otel/untimed"
NO_QUERY_ANNOTATION = "kapi2otel/no-query"
_DECISION, _REASON = "authorization.k8s.io/decision", "authorization.k8s.io/reason"
_USUAL_ANNOTATIONS = {_DECISION, _REASON}
_ALLOWED_BY = re.compile(r'allowed by \w+ "([^"/]{1,253})[^"]*" of \w+ "([^"]{1,253})"')
_AUDIT_ID_LENGTH = 64  # the server cuts it there in its log, but not in audit events
_Time = Annotated[datetime, msgspec.Meta(tz=True)]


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


class AuditEvent(msgspec.Struct, gc=False, rename="camel"):
    request_received_timestamp: _Time
    stage_timestamp: _Time
    stage: str = ""
    verb: str = ""
    uri: str = msgspec.field(name="requestURI", default="")
    audit_id: str = msgspec.field(name="auditID", default="")
    addresses: tuple[str, ...] = msgspec.field(name="sourceIPs", default=())
    user_agent: str = ""
    user: _User = _User()
    impersonated_user: _User = _User()
    response_status: _Status = _Status()
    object_ref: _Target | None = None
    request_object: msgspec.Raw = msgspec.Raw()
    response_object: msgspec.Raw = msgspec.Raw()
    annotations: dict[str, str] = {}

    @property
    def is_last_stage(self) -> bool:
        if self.stage == "ResponseStarted":  # one that fails authentication has no later event
            return self.response_status.code == 401
        return self.stage in ("ResponseComplete", "Panic")


_decode = msgspec.json.Decoder(AuditEvent).decode
_decode_lines = msgspec.json.Decoder(AuditEvent).decode_lines


def decoded_lines(text: str, number: int) -> list[AuditEvent]:
    """Return an event for each line, or none unless all are in Kubernetes' own form."""
    try:
        events = _decode_lines(text)
    except (msgspec.MsgspecError, RecursionError):
        return []
    return events if len(events) == number else []


def decoded(text: str) -> AuditEvent | None:
    """Decode one event, less any field that an export or a hand has spoilt."""
    try:
        event = _decode(text)
    except (msgspec.MsgspecError, RecursionError):
        record = gotext.json_value(text)
        return _salvaged(record) if isinstance(record, dict) else None
    times = event.request_received_timestamp, event.stage_timestamp
    return event if all(FIRST_YEAR <= time.year <= LAST_YEAR for time in times) else None


def _salvaged(record: dict[str, Any]) -> AuditEvent | None:
    is_timed = "stageTimestamp" in record  # up to 1.8 an event has one time, in whole seconds
    for key in ("requestReceivedTimestamp", "stageTimestamp"):
        moment = clocks.timestamp(str(record.get(key if is_timed else "timestamp")))
        if moment is None or moment.instant is None:
            return None
        record[key] = rfc3339(moment.instant)
    event: AuditEvent = _as_type(record, inspect.type_info(AuditEvent))
    if not is_timed:
        event.annotations[UNTIMED_ANNOTATION] = "true"
    return event


def _as_type(value: Any, wanted: inspect.Type) -> Any:
    """Return a JSON value as a field's type, or None if it is no such thing."""
    match wanted, value:
        case inspect.UnionType(), _:
            return _as_type(value, wanted.types[0])
        case inspect.StructType(), dict():
            found = {
                each.name: _as_type(value.get(each.encode_name), each.type)
                for each in wanted.fields
            }
            return wanted.cls(**{name: item for name, item in found.items() if item is not None})
        case inspect.DictType(), dict():
            return {valid_unicode(key): valid_unicode(str(item)) for key, item in value.items()}
        case inspect.VarTupleType(), list():
            return tuple(valid_unicode(item) for item in value if isinstance(item, str))
        case inspect.RawType(), dict() | list():
            return msgspec.Raw(json.dumps(value).encode())
        case inspect.DateTimeType(), str():
            return datetime.fromisoformat(value)
        case inspect.IntType(), _:
            return gotext.small_number(value)
        case inspect.StrType(), str():
            return valid_unicode(value)
    return None


def instant(time: datetime) -> int:
    since = time - EPOCH
    return (since.days * 86_400 + since.seconds) * SECOND + since.microseconds * 1000


def request_of(event: AuditEvent, log: tuple[str, str, str], place: tuple[int, int]) -> Request:
    """`log` is its service, its instance and its file, and `place` its line and column."""
    (service, instance, file), (line, column) = log, place
    start, end = instant(event.request_received_timestamp), instant(event.stage_timestamp)
    verb, status, notes = event.verb, event.response_status.code, event.annotations
    path, _, query = event.uri.partition("?")
    if "%" in path or len(event.uri) > SURELY_SHORT:
        path, query = clip(unquote(path)), clip(query)
    target = event.object_ref or _Target(*route_of(path)[1:])
    request = Request(
        start=start,
        end=end if end > start else start,
        service=service,
        instance=instance,
        file=file,
        line=line,
        column=column,
        audit_id=event.audit_id[:_AUDIT_ID_LENGTH],
        user=event.user.username,
        impersonated_user=event.impersonated_user.username,
        client=client_of(event.user_agent),
        address=event.addresses[0] if event.addresses else "",
        granted_by=_granted_by(notes.get(_REASON, "")),
        verb=verb,
        path=path,
        query=query,
        group=target.api_group,
        resource=target.resource,
        subresource=target.subresource,
        namespace=target.namespace,
        name=target.name,
        is_stream=verb == "watch",
        status=status or None,
    )
    # Most requests need none of what follows.
    if query or verb == "list":
        request.is_unbounded, request.reads, request.is_dry_run = query_facts(verb, query)
    is_plain = target.subresource in ("", "status") and target.resource and status >= 200
    if verb != "watch" and (not is_plain or "watch" in query):
        request.is_stream = is_stream(verb.upper(), path, query, status)
    if status >= 400:
        _add_error(request, event)
    if event.request_object or event.response_object or target.resource == "events":
        _add_from_bodies(request, event)
    if not notes.keys() <= _USUAL_ANNOTATIONS:
        _add_annotations(request, notes)
    if event.stage != "ResponseComplete" and not event.is_last_stage:
        request.has_ended = request.is_timed = False
    return request


@lru_cache(maxsize=4096)
def _granted_by(reason: str) -> str:
    """Return the binding and the role that RBAC names as its reason to allow a request."""
    found = _ALLOWED_BY.search(reason)
    return f"{found[1]} {found[2]}" if found else ""


def _add_from_bodies(request: Request, event: AuditEvent) -> None:
    sent, answer = event.request_object, event.response_object
    if request.verb not in WRITES:
        return
    if request.verb.startswith("delete") or request.subresource == "eviction":
        request.is_dry_run |= _has_dry_run_option(bytes(sent))
    elif request.verb == "create" and not (request.name or request.error):
        request.name = clip(audit_bodies.created_name(answer))
    if request.resource == "events":
        about, says = audit_bodies.event_of(sent if request.error else answer or sent)
        # An Event is named for its object, with a number after a dot.
        request.about, request.detail = clip(about or request.name.rpartition(".")[0]), clip(says)
    elif request.verb == "patch" and sent:
        request.detail = audit_bodies.patched_fields(sent)


def _add_error(request: Request, event: AuditEvent) -> None:
    message = event.response_status.message
    # The proxy to an aggregated API ends a stream by a panic, and the event makes up a 500.
    if request.is_stream and message.endswith("abort Handler"):
        request.status = 200
        return
    request.error = clip(message) or f"HTTP {request.status}"
    request.was_admitted = request.status == 403 and event.annotations.get(_DECISION) == "allow"


def _add_annotations(request: Request, notes: Mapping[str, str]) -> None:
    request.deprecated = notes.get("k8s.io/removed-release") or notes.get("k8s.io/deprecated", "")
    request.failed_open = tuple(
        name for key, name in notes.items() if key.startswith(FAILED_OPEN_ANNOTATION)
    )
    request.is_timed = UNTIMED_ANNOTATION not in notes
    if NO_QUERY_ANNOTATION in notes:
        request.is_unbounded, request.reads = False, ""


def _has_dry_run_option(text: bytes) -> bool:
    """A delete or an eviction asks for one in its body."""
    body = gotext.json_value(text.decode(errors="replace")) if b'"dryRun"' in text else None
    if isinstance(body, dict) and body.get("kind") != "DeleteOptions":
        body = body.get("deleteOptions")
    return isinstance(body, dict) and bool(body.get("dryRun"))


def logged(request: Request, event: AuditEvent) -> LoggedRequest:
    """Add what a request needs to become a span."""
    attributes = {
        "impersonatedUser": request.impersonated_user,
        "client.address": request.address,
        "name": event.object_ref and event.object_ref.name,  # the URL of a create does not hold it
    }
    return LoggedRequest(
        **msgspec.structs.asdict(request),
        identity=f"{request.audit_id} {request.start}",
        logged_verb=event.verb.upper(),
        agent=event.user_agent,
        shows_query=NO_QUERY_ANNOTATION not in event.annotations,
        timeout=gotext.asked_timeout(request.query),
        attributes={key: value for key, value in attributes.items() if value},
        timings=gotext.durations(event.annotations, LATENCY_ANNOTATION),
    )
