"""Envelopes that put text in front of each line.

The table lists those whose parts mean something. Any other prefix is found by where the log's own
text begins, and its shape is remembered for the lines that have no such beginning.
"""

import re
from typing import NamedTuple

from kapi2otel.read.names import COMPONENTS
from kapi2otel.shapes import ANCHOR, ISO_TIME

_SYSLOG_TIME = r"[^\W\d]{3,5}\.? [ \d]?\d \d\d:\d\d:\d\d(?:\.\d+)?"
_HOST_AND_PROGRAM = r"(?P<node>[\w.-]+) (?:[\w./-]*/)?(?P<component>[\w.@()-]+)"
_NAME = r"[a-z0-9][a-z0-9.-]*"
_KNOWN_POD = rf"(?:{'|'.join(COMPONENTS)})-{_NAME}"
_KNOWN_CONTAINER = rf"(?:{'|'.join(COMPONENTS)})[a-z-]*"

# Each is tried at the start of a line, and again on what it leaves. A group is named for a field of
# Source, or is the `stamp`, the `stream` that keeps one writer's lines together, or CRI's `tag`.
_TABLE = [
    re.compile(pattern)
    for pattern in (
        # CRI
        rf"(?P<stamp>{ISO_TIME}) (?P<stream>stdout|stderr)(?: (?P<tag>[FP]))?(?: |$)",
        # kubectl logs --prefix
        r"\[pod/(?P<pod>[^/\] ]+)/(?P<container>[^\] ]+)\] ?",
        # journalctl and classic syslog
        rf"(?:<\d+>)?(?P<stamp>{_SYSLOG_TIME}) {_HOST_AND_PROGRAM}(?:\[(?P<stream>\d+)\])?: ?",
        rf"(?P<stamp>{ISO_TIME}) {_HOST_AND_PROGRAM}"
        rf"(?:\[(?P<stream>\d+)\]|(?<=kernel)|(?<=apiserver)|(?=: (?:{ANCHOR.pattern}))): ?",
        # RFC 5424
        rf"<\d+>1 (?P<stamp>\S+) {_HOST_AND_PROGRAM} (?P<stream>\S+) \S+ "
        r"(?:-|(?:\[[^\]]*\])+) ?\ufeff?",
        # aws logs tail
        rf"(?P<stamp>{ISO_TIME}) (?P<pod>{_KNOWN_POD}) (?!{_KNOWN_CONTAINER} )",
        # stern
        rf"(?:(?P<namespace>{_NAME}) )??(?P<pod>{_KNOWN_POD}) (?P<container>{_KNOWN_CONTAINER}) ",
        # kubectl logs --timestamps, must-gather, and many others
        rf"(?P<stamp>{ISO_TIME})(?:[ \t]|$)",
    )
]
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_ISO_TIME = re.compile(ISO_TIME)
_WORD = re.compile(r"(?<![\w.-])[A-Za-z][\w.-]{2,}")
_POD = re.compile(rf"{_KNOWN_POD}(?<!\.log)(?<!\.txt)")
_DIGITS = str.maketrans("123456789", "000000000")
# How far into a line the log's own text may begin.
_LONGEST = 600
_MOST_SHAPES = 64


class Prefix(NamedTuple):
    end: int
    stamp: str | None
    facts: tuple[tuple[str, str], ...]
    is_partial: bool = False
    is_syslog: bool = False


def without_colours(line: str) -> str:
    return _COLOUR.sub("", line) if "\x1b" in line else line


def listed_prefix(line: str) -> Prefix | None:
    for pattern in _TABLE:
        if match := pattern.match(line):
            facts = match.groupdict("")
            stamp, tag = facts.pop("stamp", None), facts.pop("tag", None)
            return Prefix(match.end(), stamp, tuple(facts.items()), tag == "P", "node" in facts)
    return None


class UnlistedPrefixes:
    """Finds, and learns, the prefixes of one file that no table explains."""

    def __init__(self) -> None:
        self._shapes: dict[str, None] = {}

    def find(self, line: str) -> Prefix | None:
        anchor = ANCHOR.search(line, 0, _LONGEST + 300)
        if anchor and 0 < anchor.start() <= _LONGEST and not line[anchor.start() - 1].isalpha():
            end = anchor.start()
            # A header that follows an opening quote is being quoted by the line around it.
            if line.count('"', 0, end) % 2 and end > 1 and line[end - 2] not in ",;\t ":
                return None
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes.clear()
            self._shapes[line[:end].translate(_DIGITS)] = None
        else:
            shape = line[:_LONGEST].translate(_DIGITS)
            known = (len(s) for s in self._shapes if shape.startswith(s) or shape == s.rstrip())
            if not (end := max(known, default=0)):
                return None
        stamp = _ISO_TIME.search(line, 0, end)
        # What is left of a klog header names a source file, not a process.
        words = [w for w in _WORD.findall(_ISO_TIME.sub("", line[:end])) if not w.endswith(".go")]
        facts = [("label", " ".join(words))] if words else []
        if pod := next(filter(_POD.fullmatch, words), None):
            facts = [("pod", pod)]
        return Prefix(end, stamp[0] if stamp else None, tuple(facts))
