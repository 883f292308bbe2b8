"""Access lines and audit events: what the server says of a whole request."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from kapi2otel import gotext
from kapi2otel.model import DAY, Request, Value
from kapi2otel.parse import clocks
from kapi2otel.parse.records import Line
from kapi2otel.text import valid_unicode

_LATENCY_ANNOTATION = "apiserver.latency.k8s.io/"
_AUDIT_ID_LENGTH = 64  # the server cuts it there in its log, but not in audit events
_ACCESS_UP_TO_1_17 = re.compile(
    r"(?P<verb>[A-Z]+) (?P<URI>/\S*): \((?P<latency>\S+)\) (?P<resp>\w+)"
)
_BEFORE_BODIES = re.compile(r'\{"kind": ?"Event", ?"apiVersion": ?"audit(?:(?!"re\w+Object).)*+')
_OLD_CLIENT = re.compile(r" \[\[?(?P<userAgent>.{0,1100}?)\]? (?P<srcIP>\S{1,60})\]\Z")


def read_access_line(line: Line, time: int) -> Request | None:
    """Read an httplog line of any release, written at `time`."""
    pairs = _access_pairs(line)
    latency = gotext.duration(str(pairs.get("latency")))
    if latency is None or not 0 <= latency < 365 * DAY or "URI" not in pairs:
        return None
    verb, uri = str(pairs.get("verb", "")), str(pairs["URI"])
    audit_id = str(pairs.get("audit-ID", ""))
    address, _, port = str(pairs.get("srcIP", "")).rpartition(":")
    attributes = {
        "user_agent.original": pairs.get("userAgent") or pairs.get("UserAgent"),
        "network.peer.address": address.strip("[]"),
        "network.peer.port": _small_number(port),
        "apf_pl": pairs.get("apf_pl"),
        "apf_fs": pairs.get("apf_fs"),
    }
    path, _, query = uri.partition("?")
    return Request(
        told_by="access",
        identity=f"{audit_id} {verb} {uri} {latency} {port}",
        audit_id=audit_id,
        verb=verb,
        path=unquote(path),
        query=query,
        start=time - latency,
        end=time,
        status=_small_number(pairs.get("resp")),
        error="",
        attributes={key: value for key, value in attributes.items() if value},
        timings=_durations(pairs, "fl_"),
    )


def _access_pairs(line: Line) -> Mapping[str, Value]:
    if "latency" in line.attributes:
        return line.attributes
    if old := _ACCESS_UP_TO_1_17.match(line.body):
        client = _OLD_CLIENT.search(line.body, max(old.end(), len(line.body) - 1200))
        return old.groupdict() | (client.groupdict() if client else {})
    return gotext.pairs(line.body.partition("\n")[0]) or {}


def read_audit_event(event: Mapping[str, Any]) -> Request | None:
    """Read the event that ends a request. Its bodies, if it has any, are left behind."""
    received = clocks.timestamp(_text(event, "requestReceivedTimestamp"))
    finished = clocks.timestamp(_text(event, "stageTimestamp"))
    if not received or not finished or received.instant is None or finished.instant is None:
        return None
    audit_id = _text(event, "auditID")[:_AUDIT_ID_LENGTH]
    response = _object(event, "responseStatus")
    addresses = event.get("sourceIPs")
    attributes = {
        "user.name": _text(_object(event, "user"), "username"),
        "impersonatedUser": _text(_object(event, "impersonatedUser"), "username"),
        "user_agent.original": _text(event, "userAgent"),
        "client.address": _clean(addresses[0]) if isinstance(addresses, list) and addresses else "",
        # The URL of a create does not hold the name.
        "name": _text(_object(event, "objectRef"), "name"),
    }
    path, _, query = _text(event, "requestURI").partition("?")
    return Request(
        told_by="audit",
        identity=f"{audit_id} {received.instant}",
        audit_id=audit_id,
        verb=_text(event, "verb").upper(),
        path=unquote(path),
        query=query,
        start=received.instant,
        end=max(received.instant, finished.instant),
        status=_small_number(response.get("code")),
        error=_text(response, "message"),
        attributes={key: value for key, value in attributes.items() if value},
        timings=_durations(_object(event, "annotations"), _LATENCY_ANNOTATION),
    )


def without_bodies(text: str) -> str:
    """Return as much of a damaged audit event as is sure to be no part of a body."""
    safe = _BEFORE_BODIES.match(text)
    return (
        f"{safe[0] if safe else ''}…[the rest of this audit event may hold a body, and is withheld]"
    )


def _durations(pairs: Mapping[str, Any], prefix: str) -> dict[str, int]:
    return {
        key.removeprefix(prefix): duration
        for key, value in pairs.items()
        if key.startswith(prefix) and (duration := gotext.duration(str(value))) and duration > 0
    }


def _small_number(value: object) -> int | None:
    text = str(value)
    return int(text) or None if text.isdecimal() and len(text) <= 5 else None


def _object(owner: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    value = owner.get(key)
    return value if isinstance(value, dict) else {}


def _text(owner: Mapping[str, Any], key: str) -> str:
    return _clean(owner.get(key))


def _clean(value: object) -> str:
    if not isinstance(value, str):
        return ""
    return value if value.isascii() else valid_unicode(value)
