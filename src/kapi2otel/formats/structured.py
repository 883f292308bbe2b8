"""Lines of named fields: JSON (klog's and zap's) and logfmt."""

import json
import math
import re
from typing import Any, NamedTuple

from kapi2otel import limits
from kapi2otel.formats import clocks, gotext, klog, plain, trace
from kapi2otel.formats.objects import add_objects
from kapi2otel.model.entries import NO_CLUE, Clue, Entry, Facts, Format
from kapi2otel.model.records import ERROR, INFO
from kapi2otel.model.text import Value, clip_values, valid_unicode

_OWN_TIME = re.compile(r'(?:\{.*?"(?:ts|time)": ?"?|time=")(\d[^",\n]{9,40})', re.ASCII)


class Message(NamedTuple):
    severity: int
    body: str
    attributes: dict[str, Value]


def json_line(text: str) -> Message:
    fields = gotext.json_value(text)
    if not isinstance(fields, dict):
        return Message(0, text, {})
    return line_of_fields(text, scalars(fields))


def scalars(fields: dict[str, Any]) -> dict[str, Value]:
    return {valid_unicode(key): _scalar(value) for key, value in fields.items()}


def line_of_fields(text: str, fields: dict[str, Value]) -> Message:
    level = fields.pop("level", None)
    # klog's JSON has no level: only errors lack a verbosity.
    unstated = INFO if "v" in fields or text[0] != "{" else ERROR
    severity = plain.severity_of(str(level)) if level else unstated
    if level and not severity:
        fields["level"] = level  # not understood, so it is kept as it is
    body = str(fields.pop("msg", text)).rstrip("\n")
    fields.pop("ts" if "ts" in fields else "time", None)
    caller = klog.code_place(str(fields.pop("caller", "")))
    attributes = clip_values(fields) if len(fields) <= limits.ATTRIBUTES else {}
    # The whole line is the body when the attributes cannot hold all of it.
    body = body if attributes == fields else text
    return Message(severity, body, add_objects(attributes) | caller)


def _scalar(value: Any) -> Value:
    if isinstance(value, str):
        return value if value.isascii() else valid_unicode(value)
    if isinstance(value, int) and abs(value) < 2**63:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return valid_unicode(json.dumps(value, ensure_ascii=False, separators=(",", ":")))


def _read_json(entry: Entry, facts: Facts) -> None:
    line = json_line(entry.text)
    if trace.HEADER.match(line.body):
        trace.add_block(entry, line.body, facts)
        return
    plain.add_line(entry, *line, facts)


def _read_logfmt(entry: Entry, facts: Facts) -> None:
    if pairs := gotext.pairs(entry.text):
        plain.add_text(entry, *line_of_fields(entry.text, pairs), facts)
    else:
        plain.TEXT.read(entry, facts)


def clock(text: str) -> Clue:
    own = _OWN_TIME.match(text)
    clue = clocks.own_time(own[1]) if own else NO_CLUE
    if trace.HEADER.search(text) and (block := trace.clock(text)).wall:
        offset = clue.utc_offset if block.utc_offset is None else block.utc_offset
        return Clue(block.wall, offset, clue.instant)
    return clue


JSON = Format(
    name="json",
    begins=r'\{"(?:level":"\w+","ts":|ts":[\d.]+,"(?:caller|logger|msg)":)',
    read=_read_json,
    clock=clock,
    sign=r'\{\\*"+(?:ts|level)\\*"+ ?:[^\n]{0,300}msg\\*"+ ?:'
    r'|"caller": ?"[\w./@-]{1,200}\.go:\d',
)
LOGFMT = Format(
    name="logfmt",
    begins=r"(?:time|level|ts)=",
    read=_read_logfmt,
    clock=clock,
    continues=plain.continues,
    sign=r"level=\w+ msg=",
    is_loose=True,
)
