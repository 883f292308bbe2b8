"""Ordinary klog lines, and the header that blocks and access lines have too."""

import re
from functools import lru_cache, partial
from itertools import count

from kapi2otel import limits
from kapi2otel.formats import gotext
from kapi2otel.formats.objects import add_objects
from kapi2otel.model.counts import LeftOut
from kapi2otel.model.entries import Entry, Facts, Format
from kapi2otel.model.places import column_of, line_of
from kapi2otel.model.records import ERROR, FATAL, INFO, WARN, CodePlace, LogRecord
from kapi2otel.model.text import SURELY_SHORT, Value, clip_values

# I0314 09:26:54.204410       1 trace.go:236] message
MINUTE = r"[01]\d[0-3]\d [0-2]\d:[0-5]\d"
SECONDS = r":[0-6]\d\.\d{6}"
PID_AND_CALLER = r" ++\d++ [^\s\]]{1,200}+\]"
CLOCK = rf"[IWEF]{MINUTE}{SECONDS}"
HEADER = rf"{CLOCK}{PID_AND_CALLER} ?"

SEVERITIES = {"I": INFO, "W": WARN, "E": ERROR, "F": FATAL}
_HEADER_PARTS = re.compile(r"\n(.).{11}(..)\.(.{6}) ++\d++ ([^\]]++)\] ?", re.ASCII)
_MESSAGE = re.compile(rf"{gotext.QUOTED} ")
_record = partial(tuple.__new__, LogRecord)  # takes every field, in half the time


def into_minute(line: str) -> int:
    """Return how far into its minute a line was written."""
    return int(line[12:14] + line[15:21]) * 1000


def timed_lines(entry: Entry) -> list[tuple[int, str]]:
    """Return the time and text of each entry that this one stands for, all of one minute."""
    minute = entry.time - into_minute(entry.text)
    return [(minute + int(line[12:14] + line[15:21]) * 1000, line) for line in entry.lines()]


def split_header(line: str) -> tuple[str, str]:
    """Return the caller and the message."""
    header, _, body = line.partition("]")
    return header[header.rfind(" ") + 1 :], body.removeprefix(" ").rstrip()


def attributes_of(caller: str, body: str) -> dict[str, Value]:
    if body and body[0] == '"' and (message := _MESSAGE.match(body)):
        pairs = gotext.pairs(body, message.end())
        if pairs and len(pairs) <= limits.ATTRIBUTES:
            pairs = clip_values(pairs) if len(body) > SURELY_SHORT else pairs
            return add_objects(pairs) | code_place(caller)
    return code_place(caller)


@lru_cache(maxsize=4096)
def code_place(caller: str) -> CodePlace:
    path, _, number = caller.rpartition(":")
    if path and number.isdecimal() and len(number) < 10 and len(path) <= SURELY_SHORT:
        return CodePlace({"code.file.path": path, "code.line.number": int(number)})
    return CodePlace()


def leave_out(entry: Entry, facts: Facts) -> None:
    """Count the lines as unwanted, and note the time that they cover."""
    if not entry.already_sent:
        facts.counts[LeftOut.LOGS_NOT_WANTED] += entry.line_count
    if entry.line_count > 1:
        facts.times += [time for time, _ in timed_lines(entry)]


def read(entry: Entry, facts: Facts) -> None:
    if entry.already_sent or not facts.wants.logs:
        leave_out(entry, facts)
        return
    source, file, add = entry.source, entry.file.name, facts.logs.append
    minute, column = entry.time - into_minute(entry.text), column_of(entry.position)
    # Splitting at the headers gives each line's four parts, and then its message.
    parts = iter(_HEADER_PARTS.split(f"\n{entry.text}", entry.line_count)[1:])
    lines = zip(count(line_of(entry.position)), parts, parts, parts, parts, parts)
    for number, level, seconds, fraction, caller, message in lines:
        time, body = minute + int(seconds + fraction) * 1000, message.rstrip()
        pairs = attributes_of(caller, body) if body[:1] == '"' else code_place(caller)
        add(
            _record(
                (time, SEVERITIES[level], body, pairs, None, source, file, number, column, None)
            )
        )


def takes_any_line(entry: Entry, previous: str, line: str) -> bool:
    return True


KLOG = Format(
    name="klog",
    begins="",
    read=read,
    continues=takes_any_line,
    sign=HEADER,
    has_klog_header=True,
    comes_in_batches=True,
)
