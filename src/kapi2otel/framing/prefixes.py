"""Envelopes that put text in front of each line.

The table lists those whose parts mean something. Any other prefix is found by where the log's own
text begins, and its shape is remembered for the lines that have no such beginning.
"""

import re
from typing import NamedTuple

from kapi2otel.formats.catalog import ANCHOR, START
from kapi2otel.formats.clocks import ISO_TIME, SYSLOG_TIME
from kapi2otel.framing.events import Labels
from kapi2otel.sources.names import COMPONENTS

_HOST_AND_PROGRAM = r"(?P<node>[\w.-]+) (?:[\w./-]*/)?(?!Trace\[)(?P<component>[\w.@()-]+)"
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
        rf"(?:<\d+>)?(?P<stamp>{SYSLOG_TIME}) {_HOST_AND_PROGRAM}(?:\[(?P<stream>\d+)\])?: ?",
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
        rf"(?P<stamp>{SYSLOG_TIME}) (?!.*(?:{ANCHOR.pattern}))",
    )
]
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
_ISO_TIME = re.compile(ISO_TIME)
_WORD = re.compile(r"(?<![\w.-])[A-Za-z][\w.-]{2,}")
_POD = re.compile(rf"{_KNOWN_POD}(?<!\.log)(?<!\.txt)")
_OWN_TEXT = re.compile(r"(?![ \w:.]*\.go:\d+\] $).*\w")  # not just the end of a klog header
_DIGITS = str.maketrans("123456789", "000000000")
# How far into a line the log's own text may begin.
_LONGEST = 600
_MOST_SHAPES = 64


class Prefix(NamedTuple):
    end: int
    stamp: str | None
    labels: Labels
    is_partial: bool = False
    is_syslog: bool = False
    is_text: bool = False  # no prefix after all, but a line of the log


def undecorated(line: str) -> str:
    """Undo what a terminal or a web page did to a line."""
    if line.startswith(("* ==> ", "* Log file created at: ")):  # older releases of minikube
        return line[2:]
    if "\xa0" in line and START.match(spaced := line.replace("\xa0", " ")):
        return spaced
    return (_COLOUR.sub("", line) if "\x1b" in line else line).lstrip("\ufeff")


def listed_prefix(line: str) -> Prefix | None:
    for pattern in _TABLE:
        if match := pattern.match(line):
            labels = match.groupdict("")
            stamp, tag = labels.pop("stamp", None), labels.pop("tag", None)
            return Prefix(match.end(), stamp, tuple(labels.items()), tag == "P", "node" in labels)
    return None


class UnlistedPrefixes:
    """Finds, and learns, the prefixes of one file that no table explains."""

    def __init__(self) -> None:
        self.shapes: dict[str, None] = {}
        self._seen_once: str | None = None

    def find(self, line: str, *, among_bare_lines: bool, inside_a_value: bool) -> Prefix | None:
        anchor = ANCHOR.search(line, 0, _LONGEST + 300)
        if anchor is None or not 0 < anchor.start() <= _LONGEST:
            shape = line[:_LONGEST].translate(_DIGITS)
            known = (len(s) for s in self.shapes if shape.startswith(s) or shape == s.rstrip())
            return _described(line[:end]) if (end := max(known, default=0)) else None
        text = line[: anchor.start()]
        is_quoted = text.count('"') % 2 and text[-2:-1] not in ("", ",", ";", "\t", " ")
        if is_quoted or (text[-1].isalpha() and anchor[0][0] == "T"):
            return None
        if (shape := text.translate(_DIGITS)) not in self.shapes:
            # Words in front of one line only are the end of another, whose line break was lost.
            is_own = inside_a_value or shape != self._seen_once
            if among_bare_lines and is_own and _OWN_TEXT.match(text):
                self._seen_once = shape
                return Prefix(len(text), None, (), is_text=True)
            if len(self.shapes) >= _MOST_SHAPES:
                self.shapes.clear()
            self.shapes[shape] = None
        return _described(text)


def _described(text: str) -> Prefix:
    stamp = _ISO_TIME.search(text)
    # What is left of a klog header names a source file, not a process.
    words = [word for word in _WORD.findall(_ISO_TIME.sub("", text)) if not word.endswith(".go")]
    labels = [("label", " ".join(words))] if words else []
    if pod := next(filter(_POD.fullmatch, words), None):
        labels = [("pod", pod)]
    return Prefix(len(text), stamp[0] if stamp else None, tuple(labels))
