"""The records that every command is a view of. They know nothing of OTLP."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from kapi2otel.model.evidence import Match
from kapi2otel.model.places import Source
from kapi2otel.model.text import Value

Cause = Literal[
    "etcd",
    "webhook",
    "cache",
    "serialize",
    "client",
    "encryption",
    "queue",
    "auth",
    "server",
    "unknown",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)
UNKNOWN: Cause = "unknown"

DEBUG, INFO, WARN, ERROR, FATAL = 5, 9, 13, 17, 21
SEVERITY_NAMES = {0: "", DEBUG: "DEBUG", INFO: "INFO", WARN: "WARN", ERROR: "ERROR", FATAL: "FATAL"}

# The attribute that holds what the server answered, where that is no error of its own: a 4xx.
STATUS_MESSAGE = "kapi2otel.status_message"

SpanKind = Literal["server", "client", "internal"]


class SpanEvent(NamedTuple):
    time: int
    name: str
    attributes: Mapping[str, Value]


class SpanLink(NamedTuple):
    trace_id: str
    span_id: str


class Span(NamedTuple):
    """One span. `parent_id` is None at the root, and `error` is None unless it failed."""

    span_id: str
    parent_id: str | None
    name: str
    kind: SpanKind
    start: int
    end: int
    attributes: Mapping[str, Value]
    error: str | None
    source: Source | None = None  # if it is not the trace's own, as with a span of etcd's
    events: tuple[SpanEvent, ...] = ()
    links: tuple[SpanLink, ...] = ()
    place: str = ""  # its file and line, if they are not the trace's own


# An interval that a request spent on one cause: its start, its end and the cause.
Stretch = tuple[int, int, Cause]


class Trace(NamedTuple):
    """One request's spans, root first and each after its parent, and where it was logged."""

    trace_id: str
    spans: list[Span]
    source: Source
    file: str
    line: int

    @property
    def root(self) -> Span:
        return self.spans[0]

    @property
    def duration(self) -> int:
        return self.spans[0].end - self.spans[0].start


class CodePlace(dict[str, Value]):
    """The attributes of a plain line: the file and line of the code that printed it.

    All the lines from one place share one of these, and no stage needs to look inside.
    """

    __hash__ = object.__hash__  # type: ignore[assignment]  # so that its encoding can be cached


class LogRecord(NamedTuple):
    """An ordinary entry. `severity` is an OpenTelemetry severity number, or 0 if none was given."""

    time: int
    severity: int
    body: str
    attributes: Mapping[str, Value]
    trace_id: str | None
    source: Source
    file: str = ""
    line: int = 0
    column: int = 0  # of a line that holds many entries
    match: Match | None = None
