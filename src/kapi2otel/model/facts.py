"""What entries state, before anything is joined or inferred."""

from typing import NamedTuple

from kapi2otel.model.requests import Request
from kapi2otel.model.text import Value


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


class Timeout(NamedTuple):
    """A line that says that the server gave up on a request."""

    method: str
    path: str
    audit_id: str


class LoggedRequest(Request, kw_only=True):
    """A request as one access line or audit event tells of it, with what only its span needs."""

    identity: str  # what its ids are made from, if it has no block
    logged_verb: str  # in upper case: an HTTP method or an API verb
    agent: str
    shows_query: bool = True  # false where an export dropped it
    timeout: int | None = None  # that the client asked for
    attributes: dict[str, Value]  # besides those that its fields give
    timings: dict[str, int]  # latencies, by their logged names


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
