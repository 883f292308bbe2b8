"""Ordinary entries as log lines: klog text, JSON, logfmt or bare text."""

import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from kapi2otel import gotext, limits
from kapi2otel.model import Entry, Value
from kapi2otel.shapes import KLOG_KINDS, LEVEL_TAG
from kapi2otel.text import SURELY_SHORT, clip_values, valid_unicode

_KLOG_SEVERITIES = {"I": 9, "W": 13, "E": 17, "F": 21}
# By first letter: debug, trace, info, notice, warning, error, fatal, panic, critical.
_SEVERITIES = {**_KLOG_SEVERITIES, "D": 5, "T": 5, "N": 9, "P": 21, "C": 21}

_MESSAGE = re.compile(rf"{gotext.QUOTED} ")
_LEVEL_TAG = re.compile(LEVEL_TAG)
_AUDIT_ID = re.compile(r'audit(?:-?ID=|-id=|:)"([^"\\]{1,64})')
_AUDIT_ID_KEYS = ("audit-ID", "auditID", "audit-id")


class Line(NamedTuple):
    severity: int
    body: str
    attributes: dict[str, Value]


def read_line(entry: Entry) -> Line:
    if entry.kind in KLOG_KINDS:
        return _klog_line(entry.text)
    text = entry.text
    if entry.kind == "json" and isinstance(fields := gotext.json_value(text), dict):
        return _keyed_line(text, {valid_unicode(k): _scalar(v) for k, v in fields.items()})
    if text.startswith(("time=", "level=", "ts=")) and (pairs := gotext.pairs(text)):
        return _keyed_line(text, pairs)
    if entry.header:
        level, path, number = entry.header
        return Line(
            _severity(level), text, _klog_attributes(valid_unicode(f"{path}:{number}"), text)
        )
    if _LEVEL_TAG.match(text):
        return Line(_severity(text[1]), text, {})
    return Line(21 if text.startswith(("panic: ", "fatal error: ")) else 0, text, {})


def read_klog_run(entry: Entry) -> Iterator[tuple[int, int, str, dict[str, Value]]]:
    """Yield the time, and then the fields of a Line, for each line of a run."""
    minute = entry.time - int(entry.text[12:14] + entry.text[15:21]) * 1000
    for line in entry.text.split("\n"):
        header, _, body = line.partition("] ")
        time, body = minute + int(line[12:14] + line[15:21]) * 1000, body.rstrip()
        yield (
            time,
            _KLOG_SEVERITIES[line[0]],
            body,
            _klog_attributes(header.rpartition(" ")[2], body),
        )


def named_audit_id(body: str, attributes: dict[str, Value]) -> str | None:
    """Return the audit id of the request that a line is about, if it names one."""
    for key in _AUDIT_ID_KEYS:
        if value := attributes.get(key):
            return str(value)
    found = _AUDIT_ID.search(body)
    return found[1] if found else None


def _klog_line(text: str) -> Line:
    header, _, body = text.partition("]")
    body = body.removeprefix(" ")
    caller = header[header.rfind(" ") + 1 :]
    return Line(_KLOG_SEVERITIES[text[0]], body, _klog_attributes(caller, body))


def _klog_attributes(caller: str, body: str) -> dict[str, Value]:
    if body and body[0] == '"' and (message := _MESSAGE.match(body)):
        pairs = gotext.pairs(body, message.end())
        if pairs and len(pairs) <= limits.ATTRIBUTES:
            return (clip_values(pairs) if len(body) > SURELY_SHORT else pairs) | _caller(caller)
    return _caller(caller).copy()


def _keyed_line(text: str, fields: dict[str, Value]) -> Line:
    level = fields.pop("level", None)
    # klog's JSON has no level: only errors lack a verbosity.
    severity = _severity(str(level)) if level else 9 if "v" in fields or text[0] != "{" else 17
    body = str(fields.pop("msg", text)).rstrip("\n")
    fields.pop("ts" if "ts" in fields else "time", None)
    caller = _caller(str(fields.pop("caller", "")))
    attributes = clip_values(fields) if len(fields) <= limits.ATTRIBUTES else {}
    # The whole line is the body when the attributes cannot hold all of it.
    return Line(severity, body if attributes == fields else text, attributes | caller)


@lru_cache(maxsize=4096)
def _caller(caller: str) -> dict[str, Value]:
    path, _, number = caller.rpartition(":")
    if path and number.isdecimal() and len(number) < 10 and len(path) <= SURELY_SHORT:
        return {"code.file.path": path, "code.line.number": int(number)}
    return {}


def _severity(level: str) -> int:
    return 0 if level == "DEFAULT" else _SEVERITIES.get(level[:1].upper(), 0)


def _scalar(value: Any) -> Value:
    if isinstance(value, str):
        return value if value.isascii() else valid_unicode(value)
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return valid_unicode(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
