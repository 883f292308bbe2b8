"""A trace laid out as the rows of a waterfall, for a terminal or a page."""

from typing import NamedTuple

from kapi2otel.model import Span, Trace
from kapi2otel.report import words
from kapi2otel.report.facts import cause_of, facts_of, is_presumed

_MOST_ROWS = 60


class Row(NamedTuple):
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
    trace_id: str
    rows: list[Row]
    hidden: int


def lay_out(trace: Trace, *, every_span: bool = False) -> Waterfall:
    root, facts = trace.root, facts_of(trace)
    attributes = facts.attributes
    children: dict[str | None, list[Span]] = {}
    for span in trace.spans:
        children.setdefault(span.parent_id, []).append(span)
    rows: list[Row] = []

    def add(span: Span, depth: int) -> None:
        is_brief = depth and 100 * (span.end - span.start) < trace.duration and span.error is None
        if every_span or (not is_brief and len(rows) < _MOST_ROWS):
            below = sorted(children.get(span.span_id, []), key=lambda child: child.start)
            rows.append(_row(span, depth, below, trace))
            for child in below:
                add(child, depth + 1)

    add(root, 0)
    target = attributes.get("url.path") or attributes.get("key") or attributes.get("name", "")
    verb = attributes.get("verb", "")
    query = f"?{attributes['url.query']}" if "url.query" in attributes else ""
    status = attributes.get("http.response.status_code")
    who = [
        attributes.get("user_agent.original") and facts.client,
        attributes.get("user.name") and f"as {attributes['user.name']}",
        attributes.get("client.address") and f"from {attributes['client.address']}",
    ]
    return Waterfall(
        operation=facts.operation,
        time=words.nanoseconds(trace.duration),
        cause=cause_of(root),
        presumed=is_presumed(root),
        what=f"{verb} {target}{query}{f' → {status}' if status else ''}".strip(),
        who=" ".join(str(part) for part in who if part),
        when=f"{words.moment(root.start)} UTC",
        where=f"{trace.file}:{trace.line}",
        trace_id=trace.trace_id,
        rows=rows,
        hidden=len(trace.spans) - len(rows),
    )


def _row(span: Span, depth: int, below: list[Span], trace: Trace) -> Row:
    def fraction(time: int) -> float:
        return (time - trace.root.start) / (trace.duration or 1)

    attributes = span.attributes
    is_bound = attributes.get("kapi2otel.end") == "upper_bound"
    certain_until = max([span.start, *(child.end for child in below)]) if is_bound else span.end
    details = [
        attributes.get("webhook"),
        attributes.get("kapi2otel.joined") and "joined by time and type",
        attributes.get("kapi2otel.incomplete") and "the block is incomplete",
    ]
    # An error is shown where it arose, not on every span that it made fail.
    is_own_error = all(child.error != span.error for child in below)
    return Row(
        depth=depth,
        name=span.name,
        detail=", ".join(str(detail) for detail in details if detail),
        start=fraction(span.start),
        certain_until=fraction(certain_until),
        end=fraction(span.end),
        time=("≤" if is_bound else "") + words.nanoseconds(span.end - span.start),
        cause=cause_of(span),
        presumed=is_presumed(span),
        error=span.error if is_own_error else None,
    )
