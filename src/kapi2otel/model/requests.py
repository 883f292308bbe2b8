"""A request. Its fields are the columns of the store, and model/columns.py shows them."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Annotated, get_args, get_type_hints

import msgspec

from kapi2otel.model.counts import Counts
from kapi2otel.model.evidence import WEBHOOK_FAILURES, Match
from kapi2otel.model.places import APISERVER, place_name
from kapi2otel.model.records import UNKNOWN, Cause, LogRecord, Trace
from kapi2otel.model.routes import Reads

THROTTLED = "Too many requests, please try again later"  # as priority and fairness answers
# Types that also say what --redact does to a field. It leaves any other as it is.
Name = Annotated[str, "name"]
Prose = Annotated[str, "prose"]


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


class RequestFacts(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """What an audit event or an access line says of a request.

    Where several things tell of one request, each of these fields is taken from the last that
    has it, and the audit event comes last.
    """

    audit_id: str = ""
    # Who
    user: Name = ""
    impersonated_user: Name = ""
    client: Name = ""
    address: Name = ""
    granted_by: Name = ""  # the binding and the role by which RBAC allowed it
    # What
    verb: Name = ""  # the API verb, such as "list"
    path: str = ""
    query: str = ""
    group: Name = ""
    resource: Name = ""
    subresource: Name = ""
    namespace: Name = ""
    name: Name = ""
    about: Name = ""  # the object that an Event is about
    detail: Prose = ""  # what an Event says, or the fields that a patch set. No span has it
    deprecated: Name = ""  # the release that removes its API, or else "true"
    is_dry_run: bool = False
    is_stream: bool = False
    is_unbounded: bool = False  # a list of everything at once
    reads: Reads = ""
    # How it went
    status: int | None = None
    error: Prose | None = None
    was_admitted: bool = False  # it got past the filter that its 403 or 429 would point to
    failed_open: tuple[str, ...] = ()  # the webhooks that were skipped
    # What tells of it
    is_audited: bool = True
    has_ended: bool = True
    is_timed: bool = True  # false if it had not ended, or an export dropped one of its times

    @property
    def has_message(self) -> bool:
        """Tell whether its error says more than its status does."""
        return self.error not in (None, f"HTTP {self.status}")

    @property
    def message(self) -> str:
        return (self.error or "") if self.has_message else ""

    @property
    def is_the_servers_failure(self) -> bool:
        """A 429 is one too, unless it is a disruption budget's answer to an eviction."""
        if self.status == 429:
            return not self.path.endswith("/eviction") or self.message.startswith(THROTTLED)
        return (self.status or 0) >= 500


class Request(RequestFacts, kw_only=True):
    """One request, fast or slow. Each field but `trace` is a column of the store."""

    start: int
    end: int
    # Where it was logged
    service: Name = APISERVER
    instance: Name
    file: Name
    line: int
    column: int = 0  # of a line that holds many entries
    is_logged_whole: bool = True  # by an access line or an audit event
    # What follows from the facts
    work: Work = Work.API_REQUEST
    lease: Name = ""  # the lock of an election that it was slow or failed to renew
    lease_deadline: int = 0
    timed_out: bool = False
    match: Match | None = None  # of its error
    is_selected: bool = True  # by --where
    # Only of one that has a trace
    trace: Trace | None = None
    trace_id: str = ""
    span_id: str = ""
    operation: Prose = ""  # such as "Patch pods/status"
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
    def place(self) -> str:
        return place_name(self.file, self.line, self.column)

    @property
    def stated_cause(self) -> str:
        """Return its cause, or nothing if it was too fast to have one."""
        return self.cause if self.is_slow else ""

    @property
    def webhooks(self) -> list[str]:
        """Return the webhooks that failed, and then those that it was slow in."""
        failed = [self.match.subject] if self.match and self.match.kind in WEBHOOK_FAILURES else []
        return [*failed, *self.failed_open, *(call.name for call in self.webhook_calls)]


def fields_of_type(kind: object) -> list[str]:
    hints = get_type_hints(Request, include_extras=True)
    return [name for name, hint in hints.items() if kind in (hint, *get_args(hint))]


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
