"""klog lines that lost their level, or their level and date, on the way into a bug report."""

import re

from kapi2otel.formats import clocks, klog, plain, trace
from kapi2otel.model.entries import Clue, Entry, Facts, Format

_HEADER = r"(?:[01]\d[0-3]\d )?[0-2]\d:[0-5]\d:[0-6]\d\.\d{6} +\d+ [\w.-]{1,100}\.go:\d+\] "
_CLOCK = re.compile(r"(?:(\d\d)(\d\d) )?(\S{8})\.(\d{6})")


def _read(entry: Entry, facts: Facts) -> None:
    caller, body = klog.split_header(entry.text)
    attributes = klog.attributes_of(caller, body)
    plain.add_text(entry, 0, body, attributes, facts)


def _clock(text: str) -> Clue:
    found = _CLOCK.match(text)
    assert found
    month, day, second, fraction = found.groups()
    time_of_day = clocks.time_of_day(second) + int(fraction) * 1000
    return Clue(time_of_day=time_of_day, month_and_day=(int(month), int(day)) if month else None)


CUT_KLOG = Format(
    name="cut_klog",
    # In front of a block, what is left of the header is taken for a prefix.
    begins=rf"{_HEADER}(?!{trace.HEADER_MARK})",
    read=_read,
    clock=_clock,
    continues=klog.takes_any_line,
    sign=_HEADER,
)
