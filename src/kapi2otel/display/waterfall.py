"""A trace laid out as the rows of a waterfall, for a terminal or a page."""

from typing import NamedTuple

import msgspec

from kapi2otel.model import words
from kapi2otel.model.places import Source
from kapi2otel.model.records import Span, Trace
from kapi2otel.model.requests import Request, Work
from kapi2otel.model.routes import operation_of
from kapi2otel.model.text import printable

_MOST_ROWS = 60
_LONGEST_TEXT = 600


class Bar(NamedTuple):
    depth: int
    name: str
    detail: str
    start: float  # as fractions of the whole trace
    certain_until: float
    end: float
    time: str
    cause: str
    presumed: bool
    error: str | None


class Waterfall(NamedTuple):
    operation: str
    time: str
    cause: str
    presumed: bool
    what: str
    who: str
    when: str
    where: str
    ids: str
    rows: list[Bar]
    hidden: int


def lay_out(request: Request, *, every_span: bool = False) -> Waterfall:
    trace = request.trace or _whole_request(request)
    children: dict[str | None, list[Span]] = {}
    for span in trace.spans:
        children.setdefault(span.parent_id, []).append(span)
    rows: list[Bar] = []

    def add(span: Span, depth: int) -> None:
        is_brief = depth and 100 * (span.end - span.start) < trace.duration and span.error is None
        if every_span or (not is_brief and len(rows) < _MOST_ROWS):
            below = sorted(children.get(span.span_id, []), key=lambda child: child.start)
            rows.append(_row(span, depth, below, trace))
            for child in below:
                add(child, depth + 1)

    add(trace.root, 0)
    root = trace.root.attributes
    target = request.path or root.get("key") or root.get("name", "")
    query = f"?{request.query}" if request.query else ""
    status = f" → {request.status}" if request.status else ""
    who = [
        request.client != "unknown" and request.work is Work.API_REQUEST and request.client,
        request.user and f"as {request.user}",
        request.address and f"from {request.address}",
    ]
    return Waterfall(
        operation=trace.root.name if request.trace is None else request.operation,
        time=words.format_duration(request.duration),
        cause=request.cause,
        presumed=request.is_presumed,
        what=f"{root.get('verb', '')} {target}{query}{status}".strip(),
        who=" ".join(part for part in who if part),
        when=f"{words.moment(request.start)} UTC",
        where=request.place,
        ids=f"trace {request.trace_id}"
        if request.trace
        else f"audit id {request.audit_id}, too fast for a trace",
        rows=rows,
        hidden=len(trace.spans) - len(rows),
    )


def as_json(request: Request) -> str:
    """Return the bars of a request for the page, in the order of `drawBar`'s arguments."""
    bars = [
        [
            *(bar.depth, shown(bar.name), shown(bar.detail), bar.time, bar.cause, bar.presumed),
            *(round(100 * at, 1) for at in (bar.start, bar.certain_until, bar.end)),
            shown(bar.error or ""),
        ]
        for bar in lay_out(request).rows
    ]
    return msgspec.json.encode(bars).decode()


def shown(text: str) -> str:
    return printable(words.shortened(text, _LONGEST_TEXT))


def _whole_request(request: Request) -> Trace:
    """A fast request has no spans, and is drawn as one bar."""
    attributes = {"kapi2otel.cause": request.cause, "verb": request.verb.upper()}
    times = request.start, request.end
    name = operation_of(request.verb, request.resource, request.subresource, request.path)
    span = Span("whole", None, name, "server", *times, attributes, request.error)
    return Trace("", [span], Source(), request.file, request.line)


def _row(span: Span, depth: int, below: list[Span], trace: Trace) -> Bar:
    def fraction(time: int) -> float:
        return (time - trace.root.start) / (trace.duration or 1)

    attributes = span.attributes
    is_bound = attributes.get("kapi2otel.end") == "upper_bound"
    certain_until = max([span.start, *(child.end for child in below)]) if is_bound else span.end
    is_etcd = attributes.get("kapi2otel.kind") == "etcd"
    details = [
        attributes.get("webhook"),
        attributes.get("kapi2otel.joined") and f"joined by {'key' if is_etcd else 'type'} and time",
        span.place and f"logged at {span.place}",
        attributes.get("kapi2otel.incomplete") and "the block is incomplete",
    ]
    # An error is shown where it arose, not on every span that it made fail.
    is_own_error = all(child.error != span.error for child in below)
    return Bar(
        depth=depth,
        name=f"{span.source.instance}: {span.name}" if is_etcd and span.source else span.name,
        detail=", ".join(str(detail) for detail in details if detail),
        start=fraction(span.start),
        certain_until=fraction(certain_until),
        end=fraction(span.end),
        time=("≤" if is_bound else "") + words.format_duration(span.end - span.start),
        cause=str(attributes["kapi2otel.cause"]),
        presumed=attributes.get("kapi2otel.cause_basis") == "presumed",
        error=span.error if is_own_error else None,
    )
