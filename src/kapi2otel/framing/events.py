"""Exports that put each line in a record with named fields: JSON, CSV or logfmt.

To add a form, add the names of its fields to the table.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from kapi2otel.formats import audit
from kapi2otel.formats.catalog import ANCHOR, START
from kapi2otel.model.counts import LeftOut
from kapi2otel.model.entries import Format, Stamp

# Names are compared in lower case, without the objects or dotted prefixes around them. Where a
# record has several for one role, the earlier name wins.
_FIELD_NAMES = {
    "text": "log message @message textpayload line log_s logmessage logentry _raw body content msg",
    "stamp": "__realtime_timestamp time timestamp @timestamp timegenerated _time date",
    "pod": "pod_name podname pod pod_s logstreamname @logstream",
    "namespace": "namespace_name podnamespace namespace",
    "container": "container_name containername container",
    "node": "_hostname nodename node_name host hostname node computer",
    "cluster": "cluster_name",
    "component": "component_name component category syslog_identifier",
    "stream": "stream stream_s _pid",
    "tag": "_p logtag",
    "level": "severity",
    "file": "file",
}
_ROLES = {
    name: (role, rank)
    for role, names in _FIELD_NAMES.items()
    for rank, name in enumerate(names.split())
}
# Objects whose own fields are looked at. Any other may be a pod's labels or a line's pairs.
_CONTAINERS = frozenset(
    {"properties", "jsonPayload", "kubernetes", "labels", "resource", "sourceLocation", "_source"}
    | {"fields", "attributes", "result"}
)
_IDENTITY = ("pod", "namespace", "container", "node", "cluster", "component", "stream")
_DOCKER_FIELDS = frozenset({"log", "stream", "time", "attrs"})


Labels = tuple[tuple[str, str], ...]  # what an envelope says of the process that wrote a line


class Framed(NamedTuple):
    """Several lines as one row: see whole_entries.py."""

    format: Format
    text: str
    lines: int
    # Of the envelope that they came out of.
    stamp: Stamp = None
    labels: Labels | None = None


TITLE, TOO_LONG = LeftOut.TITLE, LeftOut.TOO_LONG

Row = tuple[int, Any]  # a position, and a line, a record, a Framed or why it is LeftOut
BATCH = 1_000  # rows that are handed on together, where a chunk of text does not decide it


class Event(NamedTuple):
    text: str
    stamp: Stamp = None
    labels: Labels = ()
    is_partial: bool = False
    header: tuple[str, str, str] | None = None  # where the export took the klog header apart
    from_docker: bool = False


def is_text_field(name: str) -> bool:
    return _role(name)[0] == "text"


def _role(name: str) -> tuple[str, int]:
    return _ROLES.get(name) or _ROLES.get(
        name.lower().rpartition(".")[2].removesuffix(" [utc]").strip(), ("", 0)
    )


def is_log_line(record: Mapping[str, Any]) -> bool:
    """Tell a line that a Go program logged as JSON from an envelope around one."""
    if "msg" not in record or "log" in record:
        return False
    is_go_logger = "level" in record and not ANCHOR.match(str(record["msg"]))
    return is_go_logger or any(key in record for key in ("ts", "caller", "v"))


def read_event(record: Mapping[str, Any]) -> Event | None:
    """Return the line in a record, or None if it holds none."""
    found: dict[str, tuple[int, Any]] = {}
    _gather(record, found, 0)
    values = {role: value for role, (_, value) in found.items()}
    text = _as_text(values.get("text"))
    if text is None or (values.keys() <= {"text", "stamp"} and not START.match(text)):
        text = _unlisted_text(record) or text
    if text is None:
        return None
    stamp = values.get("stamp")
    if isinstance(stamp, str) and _implies_utc(record) and stamp[-1:].isdigit() and len(stamp) < 24:
        stamp += "Z" if "-" in stamp else ""
    header = None
    if "level" in values and "file" in values:
        location = record.get("sourceLocation")
        line = location.get("line") if isinstance(location, dict) else None
        line = line or record.get("sourceLocation.line", "")
        header = (str(values["level"]), str(values["file"]), str(line))
        text = _with_pairs(text, record.get("jsonPayload"))
    return Event(
        text,
        stamp if isinstance(stamp, str | int | float) else None,
        tuple([(role, str(values[role])) for role in _IDENTITY if role in values]),
        values.get("tag") == "P",
        header,
        record.keys() <= _DOCKER_FIELDS,
    )


def _gather(record: Mapping[str, Any], found: dict[str, tuple[int, Any]], depth: int) -> None:
    for name, value in record.items():
        if isinstance(value, dict):
            if audit.is_event(value) or is_log_line(value):  # a shipper decoded the line
                found["text"] = (-1, as_json(value))
            elif name in _CONTAINERS and depth < 3:
                _gather(value, found, depth + 1)
        elif value is not None and (value != "" or name == "log"):
            role, rank = _role(name)
            if name == "sourceLocation.line" or (depth and name == "line" and len(str(value)) < 7):
                continue  # a line number, not Loki's line
            if role and (role not in found or rank < found[role][0]):
                found[role] = (rank, value)


def _with_pairs(text: str, payload: Any) -> str:
    """Put back, as klog prints them, the pairs that Cloud Logging took out of a structured line."""
    if not isinstance(payload, dict) or START.match(text):
        return text
    pairs = [f"{k}={as_json(v)}" for k, v in payload.items() if k not in ("message", "pid")]
    return " ".join([as_json(text), *pairs]) if pairs else text


def _implies_utc(record: Mapping[str, Any]) -> bool:
    return "@timestamp" in record or "TimeGenerated [UTC]" in record


def _as_text(value: Any) -> str | None:
    if isinstance(value, list):  # journalctl writes unprintable text as its bytes
        try:
            return bytes(value).decode(errors="surrogateescape")
        except (TypeError, ValueError):
            return None
    return value if isinstance(value, str) else None


def _unlisted_text(record: Mapping[str, Any]) -> str | None:
    return next((v for v in record.values() if isinstance(v, str) and START.match(v)), None)


def as_json(value: Any) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except UnicodeError:
        return json.dumps(value, separators=(",", ":"))
