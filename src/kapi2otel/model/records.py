"""The records that every command is a view of. They know nothing of OTLP."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal, NamedTuple, get_args

import msgspec

from kapi2otel.model.counts import Counts
from kapi2otel.model.evidence import WEBHOOK_FAILURES, Match
from kapi2otel.model.places import APISERVER, Source, place_name
from kapi2otel.model.routes import Reads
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


class Work(StrEnum):
    """What a request record stands for. Blocks are printed for more than API requests."""

    API_REQUEST = auto()
    UNPAIRED_CALL = auto()  # a storage or webhook call whose request is not known
    OWN_WORK = auto()  # of the server, on no one's behalf
    CLIENT_SIDE = auto()  # of an informer, the scheduler or a kubelet
    ETCD = auto()  # a trace of etcd's that no request claims


class WebhookCall(msgspec.Struct, frozen=True, gc=False):
    name: str
    duration: int


class Wait(msgspec.Struct, frozen=True, gc=False):
    """An interval that a request spent on one cause."""

    start: int
    end: int
    cause: Cause


class Request(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One request, fast or slow: who asked, for what, and how it went.

    Each field but `trace` is a column of the store's table `requests`.
    """

    start: int
    end: int
    # Where it was logged
    service: str = APISERVER
    instance: str
    file: str
    line: int
    column: int = 0  # of a line that holds many entries
    audit_id: str = ""
    # Who
    user: str = ""
    impersonated_user: str = ""
    client: str = ""
    address: str = ""
    granted_by: str = ""  # the binding and the role by which RBAC allowed it
    # What
    work: Work = Work.API_REQUEST
    verb: str = ""  # the API verb, such as "list"
    path: str = ""
    query: str = ""
    group: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    deprecated: str = ""  # the release that removes its API, or else "true"
    is_dry_run: bool = False
    is_stream: bool = False
    is_unbounded: bool = False  # a list of everything at once
    reads: Reads = ""
    lease: str = ""  # the lock of an election that it was slow or failed to renew
    lease_deadline: int = 0
    # How it went
    status: int | None = None
    error: str | None = None
    was_admitted: bool = False  # it got past the filter that its 403 or 429 would point to
    timed_out: bool = False
    failed_open: tuple[str, ...] = ()  # the webhooks that were skipped
    match: Match | None = None  # of its error
    # What tells of it
    is_audited: bool = True
    is_logged_whole: bool = True  # by an access line or an audit event
    has_ended: bool = True
    is_timed: bool = True  # false if it had not ended, or an export dropped one of its times
    is_selected: bool = True  # by --where and --min-duration
    # Only of one that has a trace
    trace: Trace | None = None
    trace_id: str = ""
    span_id: str = ""
    operation: str = ""  # such as "Patch pods/status"
    is_slow: bool = False  # it is among the server's slow requests; a stream is meant to last
    cause: Cause = UNKNOWN
    is_presumed: bool = False
    shares: dict[Cause, int] | None = None
    waits: tuple[Wait, ...] = ()
    webhook_calls: tuple[WebhookCall, ...] = ()
    has_block: bool = False
    incomplete_blocks: int = 0
    waterfall: str = ""  # as JSON, if a page is to show it

    @property
    def duration(self) -> int:
        return self.end - self.start

    @property
    def has_message(self) -> bool:
        """Tell whether its error says more than its status does."""
        return self.error not in (None, f"HTTP {self.status}")

    @property
    def place(self) -> str:
        return place_name(self.file, self.line, self.column)

    @property
    def stated_cause(self) -> str:
        """Return its cause, or nothing if it was too fast to have one."""
        return self.cause if self.is_slow else ""

    @property
    def webhooks(self) -> list[str]:
        """Return the webhooks that it was slow in, or that failed."""
        names = [*(call.name for call in self.webhook_calls), *self.failed_open]
        if self.match and self.match.kind in WEBHOOK_FAILURES:
            names.append(self.match.subject)
        return names


class Activity(msgspec.Struct, gc=False):
    """The lines that one writer logged in one second."""

    service: str
    instance: str
    version: str
    file: str
    first: int
    last: int
    lines: int


@dataclass(slots=True)
class Records:
    """A batch of records on its way through the stages, and the counts of what became of it."""

    requests: list[Request] = field(default_factory=list)
    logs: list[LogRecord] = field(default_factory=list)
    counts: Counts = field(default_factory=Counter)
    times: list[int] = field(default_factory=list)  # that the batch covers, as logged
    activity: list[Activity] = field(default_factory=list)  # only for a diagnosis
