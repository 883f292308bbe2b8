"""etcd's own log: its lines in JSON or console form, and the text form of 3.4 and before."""

import re
from functools import cache
from typing import Any

from lark import Lark, LarkError, Transformer, v_args

from kapi2otel.formats import clocks, gotext
from kapi2otel.formats.grammar import grammar_text
from kapi2otel.model.counts import Count
from kapi2otel.model.entries import NO_CLUE, Clue, Entry, Facts, Format
from kapi2otel.model.facts import EtcdStep, EtcdTrace
from kapi2otel.model.places import ETCD
from kapi2otel.model.records import DEBUG, ERROR, FATAL, INFO, WARN
from kapi2otel.model.text import Value, clip_values
from kapi2otel.model.units import DAY

_PACKAGES = (
    "etcdserver|etcdmain|embed|mvcc|wal|rafthttp|raft|v3rpc|traceutil|membership|backend|snap"
    "|fileutil|v3compactor|compactor|txn|etcdhttp|read|pkg/fileutil"
)
_OWN_CALLER = re.compile(rf"(?:{_PACKAGES})/")
_CAPNSLOG_TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{6}"
# Under systemd, up to 3.4 a line has no time, level or package.
_JOURNAL_SIGN = r"\betcd\[\d+\]: \S"
CAPNSLOG_HEADER = rf"{_CAPNSLOG_TIME} [CEWNIDT] \| "
_RAFT_HEADER = r"raft\d{4}/\d\d/\d\d \d\d:\d\d:\d\d [A-Z]+: "
_TEXT_LINE = re.compile(
    r"(?:raft)?(?P<time>\S+ \S+) (?P<level>[A-Z])(?:[A-Z]+:| \|) (?:(?P<package>[\w/.-]+): )?"
)
# What marks a log as etcd's. Its client, which the apiserver holds, has other callers.
SIGN = (
    rf'"logger":"raft"|"caller":"(?:{_PACKAGES})/|\t(?:{_PACKAGES})/\w+\.go:'
    rf"|[WIN] \| (?:{_PACKAGES})[:/]"
    rf"|{_RAFT_HEADER}"
)
_KEY = re.compile(r'(?<!\w)key:"([^"]*)"(?: range_end:"([^"]*)")?')
_SEVERITIES = {"C": FATAL, "F": FATAL, "P": FATAL, "E": ERROR, "W": WARN, "D": DEBUG, "T": DEBUG}


@v_args(inline=True)
class _Builder(Transformer[Any, Any]):
    def title(self, number: str, operation: str) -> tuple[int, str]:
        return int(number), str(operation)

    def field(self, key: str, value: str = "") -> tuple[str, str]:
        return str(key), str(value)

    def detail(self, *fields: tuple[str, str]) -> dict[str, str]:
        return dict(fields)

    def step(self, number: str, name: str, detail: dict[str, str] | None, took: str) -> EtcdStep:
        return EtcdStep(name[1:-2], detail or {}, gotext.duration(took) or 0)

    def slow_call(
        self, prefix: str | None, request: str, response: str | None, took: str
    ) -> dict[str, str]:
        """The names are those of the same message in JSON."""
        return {
            "prefix": str(prefix or ""),
            "request": gotext.unquote(request),
            "response": gotext.unquote(response or '""'),
            "took": str(took),
        }


@cache
def _parser() -> Lark:
    rules = ["title", "detail", "step", "slow_call"]
    return Lark(grammar_text("etcd"), parser="lalr", start=rules, transformer=_Builder())


def _parse(rule: str, text: object) -> Any:
    """Return what the builder makes of a text, or None if it does not fit the rule."""
    try:
        return _parser().parse(text, start=rule) if isinstance(text, str) else None
    except LarkError:
        return None


def wrote(entry: Entry, attributes: dict[str, Value]) -> bool:
    """k3s runs etcd in its own process, so each line is judged."""
    if entry.source.component == ETCD:
        return True
    caller = attributes.get("code.file.path")
    is_zap = not entry.text.startswith('{"ts"')  # as klog's JSON does
    if attributes.get("logger") == "raft":  # from 3.6 its caller is a module's path
        return is_zap
    return is_zap and isinstance(caller, str) and bool(_OWN_CALLER.match(caller))


def add_line(
    entry: Entry, severity: int, body: str, attributes: dict[str, Value], facts: Facts
) -> None:
    if entry.source.component != ETCD:
        entry.source = entry.source._replace(component=ETCD, version="")
    if body.startswith("trace[") and facts.wants.traces:
        if trace := _trace(body, attributes):
            facts.counts[Count.ETCD_TRACES] += 1
            facts.etcd_traces.append((trace, entry.origin()))
        else:
            facts.add_unparsed(entry, entry.text, "this trace of etcd's is cut short or changed")
        return
    facts.add_log(entry, severity, body, attributes)
    if body == "request stats" and facts.wants.traces and (named := _key_of_a_write(attributes)):
        facts.etcd_traces.append((named, entry.origin()))


def _instant(text: object) -> int | None:
    moment = clocks.timestamp(str(text))
    return moment.instant if moment else None


def _trace(body: str, attributes: dict[str, Value]) -> EtcdTrace | None:
    title = _parse("title", body)
    start, took = (
        _instant(attributes.get("start")),
        gotext.duration(str(attributes.get("duration"))),
    )
    printed = gotext.json_value(str(attributes.get("steps", "[]")))
    fields = _parse("detail", attributes.get("detail") or "{}")
    if not title or not start or took is None or not 0 <= took < DAY or fields is None:
        return None
    steps = [_parse("step", step) for step in printed] if isinstance(printed, list) else []
    if None in steps:
        return None
    keys = [
        each.get("range_begin") or each.get("key") for each in (fields, *(s.fields for s in steps))
    ]
    key = next(filter(None, keys), "")
    number, operation = title
    return EtcdTrace(number, operation, fields, key, start, start + took, steps)


def _key_of_a_write(attributes: dict[str, Value]) -> EtcdTrace | None:
    start = _instant(attributes.get("start time"))
    took = gotext.duration(str(attributes.get("time spent")))
    key = _KEY.search(str(attributes.get("request content")))
    if not (start and took and key and str(attributes.get("response type")).endswith("/Txn")):
        return None
    return EtcdTrace(None, "transaction", {}, key[1], start, start + took, [], is_key_only=True)


def _read_text(entry: Entry, facts: Facts) -> None:
    header = _TEXT_LINE.match(entry.text)
    assert header
    severity, package = _SEVERITIES.get(header["level"], INFO), header["package"] or ""
    if entry.text.startswith("raft"):  # what looks like a package is the start of its message
        package, body = "raft", entry.text.partition(": ")[2]
    else:
        body = entry.text[header.end() :]
    attributes: dict[str, Value] = {"logger": package} if package else {}
    if entry.source.component != ETCD and not _OWN_CALLER.match(f"{package}/"):
        facts.add_log(entry, severity, body, attributes)  # other programs use capnslog too
        return
    add_text_line(entry, severity, body, attributes, facts)


def add_text_line(
    entry: Entry, severity: int, body: str, attributes: dict[str, Value], facts: Facts
) -> None:
    """Add a message of the text form, which has its numbers in its words."""
    call = _parse("slow_call", body) if body.endswith(" to execute") else None
    add_line(entry, severity, body, attributes | clip_values(call or {}), facts)
    if call and call["prefix"] and facts.wants.traces and (read := _slow_read(call, entry.time)):
        facts.counts[Count.ETCD_TRACES] += 1
        facts.etcd_traces.append((read, entry.origin()))


def _slow_read(call: dict[str, str], end: int) -> EtcdTrace | None:
    key, took = _KEY.search(call["request"]), gotext.duration(call["took"])
    if not key or not took or took >= DAY:
        return None
    fields = {"range_begin": key[1], "range_end": key[2] or "", "response": call["response"]}
    error = call["response"].removeprefix("error:") if call["response"].startswith("error:") else ""
    return EtcdTrace(None, "range", fields, key[1], end - took, end, [], error)


def _text_clock(text: str) -> Clue:
    header = _TEXT_LINE.match(text)
    return clocks.own_time(header["time"]) if header else NO_CLUE


CAPNSLOG = Format(
    name="capnslog",
    begins=f"{CAPNSLOG_HEADER}|{_RAFT_HEADER}",
    read=_read_text,
    clock=_text_clock,
    continues=lambda entry, previous, line: line[0] in " \t",
    sign=f"{CAPNSLOG_HEADER}|{_RAFT_HEADER}|{_JOURNAL_SIGN}",
)
