"""klog lines that lost part of their header, to a log viewer or on the way into a bug report."""

import re

from kapi2otel.formats import clocks, klog, plain, trace
from kapi2otel.model.entries import Clue, Entry, Facts, Format

_CALLER = r"[\w.-]{1,100}\.go:\d+\] "
_HEADER = rf"(?:[01]\d[0-3]\d )?[0-2]\d:[0-5]\d:[0-6]\d\.\d{{6}} +\d+ {_CALLER}"
# A viewer puts its own time in place of all but the caller.
_VIEWED = rf"{clocks.ISO_TIME}[ \t]+(?:(?:[IWEF]|[A-Z]{{4,7}}|\d+) +){{0,2}}{_CALLER}"
_LEVEL = re.compile(r"\s([A-Z]+) ")
_CLOCK = re.compile(r"(?:(\d\d)(\d\d) )?(\S{8})\.(\d{6})")


def _read(entry: Entry, facts: Facts) -> None:
    caller, body = klog.split_header(entry.text)
    caller = caller.rpartition("\t")[2]
    attributes = klog.attributes_of(caller, body)
    level = _LEVEL.search(entry.text, 0, entry.text.find(caller))
    severity = plain.severity_of(level[1]) if level else 0
    plain.add_text(entry, severity, body, attributes, facts)


def _clock(text: str) -> Clue:
    found = _CLOCK.match(text)
    if found is None or text[4] == "-":
        return clocks.own_time(text)
    month, day, second, fraction = found.groups()
    time_of_day = clocks.time_of_day(second) + int(fraction) * 1000
    return Clue(time_of_day=time_of_day, month_and_day=(int(month), int(day)) if month else None)


CUT_KLOG = Format(
    name="cut_klog",
    # In front of a block, what is left of the header is taken for a prefix.
    begins=rf"(?:{_HEADER}|{_VIEWED})(?!{trace.HEADER_PATTERN})",
    read=_read,
    clock=_clock,
    continues=klog.takes_any_line,
    sign=f"{_HEADER}|{_VIEWED}",
)
