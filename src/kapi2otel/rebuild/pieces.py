"""The little that joining needs to know of a block, an access line or an audit event."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from kapi2otel.model import MS, Block, Entry, File, Request, Source
from kapi2otel.rebuild import vocabulary
from kapi2otel.rebuild.routes import METHODS, is_stream, route_of

# The apiserver's own threshold for printing a block.
SLOW = 500 * MS

Role = Literal["handler", "inner", "access", "audit", "alone"]


class Origin(NamedTuple):
    """An entry, less its text."""

    logged_at: int
    source: Source
    file: File
    position: int
    already_sent: bool

    @classmethod
    def of(cls, entry: Entry) -> "Origin":
        return cls(entry.time, entry.source, entry.file, entry.position, entry.already_sent)


@dataclass(slots=True, eq=False)
class Piece:
    role: Role
    name: str  # a block's plain name, or a request's HTTP method
    audit_id: str
    subject: str  # a URL path, a storage key, a Go type or a webhook's resource
    detail: str  # a user agent, or a webhook call's operation
    start: int
    end: int
    content: Any  # opaque here: whatever the pipeline needs to build the trace
    origin: Origin
    stands_alone: bool = True  # worth a trace even if nothing joins it
    failed: bool = False  # the request may have ended before its handler did
    inferred: bool = False


def block_piece(block: Block, start: int, entry: Entry) -> Piece:
    name, fields = vocabulary.plain_name(block.name)
    fields = fields | block.fields if fields else block.fields
    audit_id = fields.get("audit-id")
    role: Role = "alone"
    if name in vocabulary.HANDLERS and "url" in fields:
        role = "handler"
    # An audit id that is printed but empty marks the server's own work.
    elif audit_id or (audit_id is None and vocabulary.trace_meaning(name, fields).role):
        role = "inner"
    subject = fields.get("url") or fields.get("key") or fields.get("type") or fields.get("resource")
    detail = fields.get("user-agent") or fields.get("operation", "")
    end, origin = start + block.total, Origin.of(entry)
    return Piece(role, name, audit_id or "", subject or "", detail, start, end, block, origin)


def request_piece(request: Request, entry: Entry) -> Piece | None:
    """Return None for a request that neither is slow nor can have a block."""
    slow = request.end - request.start >= SLOW
    if request.verb == "WATCH" or not (slow or request.status == 504):
        return None
    is_request_stream = is_stream(request.verb, route_of(request.path), request.query)
    return Piece(
        role=request.told_by,
        name=METHODS.get(request.verb, ""),
        audit_id=request.audit_id,
        subject=request.path,
        detail=str(request.attributes.get("user_agent.original", "unknown")),  # as a block has it
        start=request.start,
        end=request.end,
        content=request,
        origin=Origin.of(entry),
        stands_alone=slow and not is_request_stream,
        failed=(request.status or 0) >= 500,
    )
