"""What entries state, before anything is joined or inferred."""

from dataclasses import dataclass, field
from typing import NamedTuple

from kapi2otel.model.routes import is_stream
from kapi2otel.model.text import Value

THROTTLED = "Too many requests, please try again later"  # as priority and fairness answers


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
    has_offsets: bool = False  # its steps count from its start, as in a legacy block


class Target(NamedTuple):
    """The object or collection that a request is about."""

    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    group: str = ""


class Timeout(NamedTuple):
    """A line that says that the server gave up on a request."""

    method: str
    path: str
    audit_id: str


@dataclass(slots=True, kw_only=True)
class LoggedRequest:
    """What one access line or audit event says of a whole request."""

    is_audited: bool  # otherwise an access line tells of it
    identity: str  # what its ids are made from, if it has no block
    audit_id: str
    verb: str  # in upper case: an HTTP method or an API verb
    path: str
    query: str
    start: int
    end: int
    status: int | None
    agent: str
    address: str
    error: str = ""
    user: str = ""
    impersonated_user: str = ""
    granted_by: str = ""
    deprecated: str = ""
    was_admitted: bool = False
    has_dry_run_option: bool = False  # a delete or an eviction asks for one in its body
    shows_query: bool = True  # false where an export dropped it
    timeout: int | None = None  # that the client asked for
    is_timed: bool = True  # false where an export dropped one of the two times
    has_ended: bool = True
    failed_open: tuple[str, ...] = ()  # the webhooks that were skipped
    target: Target | None = None  # only an audit event states it
    attributes: dict[str, Value] = field(default_factory=dict)  # for its span, besides the above
    timings: dict[str, int] = field(default_factory=dict)  # latencies, by their logged names

    @property
    def is_stream(self) -> bool:
        return is_stream(self.verb, self.path, self.query, self.status)

    @property
    def is_the_servers_failure(self) -> bool:
        """A 429 is one too, unless it is a disruption budget's answer to an eviction."""
        if self.status == 429:
            return not self.path.endswith("/eviction") or self.error.startswith(THROTTLED)
        return (self.status or 0) >= 500


class EtcdStep(NamedTuple):
    name: str
    fields: dict[str, str]
    duration: int


class EtcdTrace(NamedTuple):
    """A slow call, as the member of etcd that served it tells it."""

    number: int | None  # the text form has slow-read lines instead, with no number
    operation: str
    fields: dict[str, str]
    key: str
    start: int
    end: int
    steps: list[EtcdStep]
    error: str = ""
    is_key_only: bool = False  # a "request stats" line, which names the key of a trace
