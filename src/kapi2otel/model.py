"""The records through which the stages meet. They know nothing of OTLP.

Times are nanoseconds since the Unix epoch, and durations are nanoseconds. A "wall" time is a
local clock reading counted as if it were UTC; less the zone's offset it gives the instant.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

MS = 1_000_000
SECOND = 1_000 * MS
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# A position orders the text of a file: the line number, then the column or event in that line.
# It is negated in a newest-first file, so that it always rises in reading order.
LINE = 1 << 40

Value = str | int | float | bool
Stamp = str | int | float | None


def line_of(position: int) -> int:
    return abs(position) // LINE


class Source(NamedTuple):
    """The process that wrote an entry, as far as the input reveals it."""

    input_name: str = ""
    component: str = ""
    version: str = ""
    pod: str = ""
    namespace: str = ""
    container: str = ""
    node: str = ""
    cluster: str = ""
    label: str = ""  # the words of a prefix that no table explains


class File(NamedTuple):
    name: str
    serial: int  # a followed name stands for one file after another


class Notice(NamedTuple):
    """Something that the user should hear about. The run goes on."""

    kind: Literal["note", "unparsed", "partial", "failed"]
    text: str


Notify = Callable[[Notice], None]


# ---- read -> parse


@dataclass(slots=True, eq=False)
class Entry:
    """One record of a log, out of its envelope and with its continuation lines.

    This alone is mutable: there is one for every line, and it is dated in place.
    """

    kind: str  # the name of a group in shapes.START, "klog_run" or "text"
    text: str
    file: File
    position: int
    source: Source
    stamp: Stamp = None  # the envelope's time, as written
    header: tuple[str, str, str] | None = None  # level, file and line, where an export took them
    time: int = 0
    utc_offset: int = 0
    run_length: int = 1  # how many one-line entries a "klog_run" stands for
    already_sent: bool = False  # read again only because a later entry may join it


# ---- parse -> rebuild


class Item(NamedTuple):
    """A step or a nested trace, as printed."""

    name: str
    fields: dict[str, str]
    duration: int
    clock: int  # the time of day; in a legacy block, the time since the block began
    items: "list[Item] | None" = None  # None for a step
    depth: int = 0


class Block(NamedTuple):
    number: int | None
    name: str
    fields: dict[str, str]
    identity: str  # the header, with its white space normalised
    wall_start: int
    utc_offset: int | None  # only legacy blocks print one
    total: int
    items: list[Item]
    complete: bool


class Request(NamedTuple):
    """What an access line or an audit event says of a whole request."""

    told_by: Literal["access", "audit"]
    identity: str
    audit_id: str
    verb: str  # in upper case: an HTTP method or an API verb
    path: str
    query: str
    start: int
    end: int
    status: int | None
    error: str
    attributes: dict[str, Value]
    timings: dict[str, int]  # filter latencies or latency annotations, by their logged names


# ---- rebuild -> export, report


class Span(NamedTuple):
    """One span. `parent_id` is None at the root, and `error` is None unless it failed."""

    span_id: str
    parent_id: str | None
    name: str
    kind: Literal["server", "client", "internal"]
    start: int
    end: int
    attributes: Mapping[str, Value]
    error: str | None


# An interval that a request spent on one cause: its start, its end and the cause.
Stretch = tuple[int, int, str]


class Trace(NamedTuple):
    """One request: its spans, root first and each after its parent, and where it was logged."""

    trace_id: str
    spans: list[Span]
    source: Source
    file: str
    line: int
    stretches: list[Stretch]

    @property
    def root(self) -> Span:
        return self.spans[0]

    @property
    def duration(self) -> int:
        return self.spans[0].end - self.spans[0].start


class LogRecord(NamedTuple):
    """An ordinary entry. `severity` is an OpenTelemetry severity number, or 0 if none was given."""

    time: int
    severity: int
    body: str
    attributes: Mapping[str, Value]
    trace_id: str | None
    source: Source


SEVERITY_NAMES = {0: "", 5: "DEBUG", 9: "INFO", 13: "WARN", 17: "ERROR", 21: "FATAL"}
WARN = 13
