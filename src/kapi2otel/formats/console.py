"""The console forms of other Go loggers, which k3s, operators and old servers mix with klog."""

import re

from kapi2otel.formats import clocks, gotext, klog, plain, structured, trace
from kapi2otel.model.entries import NO_CLUE, Clue, Entry, Facts, Format
from kapi2otel.model.text import Value

# A table's row can begin with a time and a level too, and have a log's line in a later cell.
_NOT_A_ROW = rf"(?![^\n]{{0,200}}?(?:{klog.HEADER}|{trace.LINE_PATTERN}))"
_ZAP_LEVEL = r"(?i:debug|info|warn|error|dpanic|panic|fatal)"
_ZAP = re.compile(
    rf"(?P<time>{clocks.ISO_TIME}|\d\.\d+e\+09)\t(?P<level>\w+)\t"
    r"(?:(?P<logger>[\w.-]+)\t(?!\{))??(?:(?P<caller>\S+\.go:\d+)\t)?"
    r"(?P<msg>[^\t\n]*)(?:\t(?P<pairs>\{[^\n]*\}))?(?P<stack>\n.*)?\Z",
    re.DOTALL,
)
_LOGRUS = re.compile(r"(?P<level>[A-Z]{4})\[(?P<time>[^\]]+)\] ")
_GRPC = re.compile(r"(?P<level>[A-Z]+): (?P<time>\S+ \S+) ")


def zap_line(text: str) -> structured.Message:
    found = _ZAP.match(text)
    if found is None:
        return structured.Message(plain.severity_of(text.split("\t")[1]), text, {})
    pairs = gotext.json_value(found["pairs"] or "{}")
    if not isinstance(pairs, dict):
        return structured.Message(plain.severity_of(found["level"]), text, {})
    fields: dict[str, Value] = structured.scalars(pairs)
    fields |= {key: found[key] for key in ("level", "logger", "caller") if found[key]}
    fields["msg"] = found["msg"] + (found["stack"] or "")
    return structured.line_of_fields(text, fields)


def zap_clock(text: str) -> Clue:
    time = text[: text.index("\t")]
    return clocks.own_time(f"{float(time):.6f}" if "e+" in time else time)


def _read_zap(entry: Entry, facts: Facts) -> None:
    plain.add_text(entry, *zap_line(entry.text), facts)


def _read_tagged(entry: Entry, facts: Facts) -> None:
    header = _LOGRUS.match(entry.text) or _GRPC.match(entry.text)
    assert header
    body = entry.text[header.end() :]
    plain.add_text(entry, plain.severity_of(header["level"]), body, {}, facts)


def _tagged_clock(text: str) -> Clue:
    header = _LOGRUS.match(text) or _GRPC.match(text)
    return clocks.own_time(header["time"]) if header else NO_CLUE


ZAP = Format(
    name="zap",
    begins=rf"(?:{clocks.ISO_TIME}|\d\.\d{{1,20}}e\+09)\t{_ZAP_LEVEL}\t{_NOT_A_ROW}",
    read=_read_zap,
    clock=zap_clock,
    continues=klog.takes_any_line,  # a stack follows an error
    sign=rf"\dZ\t{_ZAP_LEVEL}\t",
)
# logrus counts seconds from its start unless it is told to print the time.
LOGRUS = Format(
    name="logrus",
    begins=r"(?:TRAC|DEBU|INFO|WARN|ERRO|FATA|PANI)"
    rf"\[(?:\d{{4,9}}|{clocks.ISO_TIME})\] {_NOT_A_ROW}",
    read=_read_tagged,
    clock=_tagged_clock,
    continues=plain.continues,
    sign=r"INFO\[\d{4}\] ",
)
GRPC = Format(
    name="grpc",
    begins=r"(?:INFO|WARNING|ERROR|FATAL): \d{4}/\d\d/\d\d \d\d:\d\d:\d\d(?:\.\d+)? ",
    read=_read_tagged,
    clock=_tagged_clock,
    continues=plain.continues,
)
