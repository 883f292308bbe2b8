"""The records that every command is a view of. They know nothing of OTLP."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Final, Literal, NamedTuple, get_args

from kapi2otel.model.counts import Counts
from kapi2otel.model.places import Source, Stint, place_name
from kapi2otel.model.signs import Signal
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


# An interval that a request spent on one cause: its start, its end and the cause.
Stretch = tuple[int, int, Cause]


class Trace(NamedTuple):
    """One request's spans, root first and each after its parent, and where it was logged."""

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
    file: str = ""
    line: int = 0
    column: int = 0  # of a line that holds many entries
    signal: Signal | None = None


class Work(Enum):
    """What a request record stands for. Blocks are printed for more than API requests."""

    API_REQUEST = auto()
    UNPAIRED_CALL = auto()  # a storage or webhook call whose request is not known
    OWN_WORK = auto()  # of the server, on no one's behalf
    CLIENT_SIDE = auto()  # of an informer, the scheduler or a kubelet
    ETCD = auto()  # a trace of etcd's that no request claims


class WebhookCall(NamedTuple):
    name: str
    duration: int


@dataclass(slots=True, kw_only=True)
class Request:
    """One request, fast or slow: who asked, for what, and how it went. A slow one has a trace."""

    work: Work
    operation: str  # such as "Patch pods/status"
    start: int
    end: int
    source: Source
    file: str
    line: int
    column: int = 0  # of a line that holds many entries
    trace_id: str
    audit_id: str = ""
    # Who
    user: str = ""
    agent: str = ""
    client: str = ""
    address: str = ""
    # What
    verb: str = ""  # the API verb, such as "list"
    path: str = ""
    query: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    is_stream: bool = False
    # How it went
    status: int | None = None
    error: str | None = None
    timeout: int | None = None  # that the client asked for
    timed_out: bool = False
    failed_open: tuple[str, ...] = ()  # the webhooks that were skipped
    cause: Cause = UNKNOWN
    is_presumed: bool = False
    shares: Mapping[Cause, int] = field(default_factory=dict)
    webhook_calls: tuple[WebhookCall, ...] = ()
    signal: Signal | None = None  # that its error shows
    # What tells of it
    has_block: bool = False
    is_logged_whole: bool = False  # by an access line or an audit event
    has_ended: bool = True
    is_timed: bool = True  # false if it had not ended, or an export dropped one of its times
    incomplete_blocks: int = 0
    trace: Trace | None = None

    @property
    def duration(self) -> int:
        return self.end - self.start

    @property
    def is_slow(self) -> bool:
        """Tell whether it is among the server's slow requests. A stream is meant to last."""
        is_the_servers = self.work not in (Work.CLIENT_SIDE, Work.ETCD)
        return bool(self.trace) and not self.is_stream and is_the_servers

    @property
    def has_message(self) -> bool:
        """Tell whether its error says more than its status does."""
        return self.error not in (None, f"HTTP {self.status}")

    @property
    def place(self) -> str:
        return place_name(self.file, self.line, self.column)

    @property
    def cause_basis(self) -> Literal["logged", "presumed"] | None:
        if self.cause == UNKNOWN:
            return None
        return "presumed" if self.is_presumed else "logged"


# All that the load needs of a request: its start, its duration (0 for a stream), user, client,
# verb, resource, status and list_cost. It is a plain tuple since there are millions.
Hit = tuple[int, int, str, str, str, str, int, int]
START: Final = 0
DURATION: Final = 1


@dataclass(slots=True)
class Records:
    """A batch of records on its way through the stages, and the counts of what became of it."""

    requests: list[Request] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    counts: Counts = field(default_factory=Counter)
    times: list[int] = field(default_factory=list)  # that the batch covers, as logged
    stints: list[Stint] = field(default_factory=list)
    hits: dict[Source, list[Hit]] = field(default_factory=dict)  # requests that have no record
    # The audit ids of requests that were filtered out, whose early events must not be listed.
    ended_unseen: list[str] = field(default_factory=list)

    def slow_requests(self) -> list[Request]:
        return [request for request in self.requests if request.is_slow]
