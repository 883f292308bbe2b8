"""etcd's traces as spans: by themselves, or under the call that they served."""

from kapi2otel.model.places import line_of
from kapi2otel.model.records import Span
from kapi2otel.model.text import Value, clip, clip_values
from kapi2otel.model.units import in_ms
from kapi2otel.rebuild import cause, ids
from kapi2otel.rebuild.cause import Blame
from kapi2otel.rebuild.etcd_joins import INSIDE
from kapi2otel.rebuild.parts import Part

_ETCD: dict[str, Value] = {"kapi2otel.cause": "etcd", "kapi2otel.cause_basis": "logged"}


def identity_of(part: Part) -> str:
    return f"etcd {part.etcd_trace.number} {part.subject} {part.start}"


def etcd_spans(part: Part, parent_id: str | None, offset: int, salt: str) -> list[Span]:
    """`offset` is how far the member's clock is taken to be ahead."""
    trace, source = part.etcd_trace, part.origin.source
    span_id = ids.root_span_id(identity_of(part), salt)
    start, end = trace.start - offset, trace.end - offset
    attributes: dict[str, Value] = {key: value for key, value in trace.fields.items() if value}
    attributes |= {"kapi2otel.kind": "etcd", **_ETCD}
    attributes["kapi2otel.time.etcd_ms"] = cause.milliseconds(end - start)
    if part.subject:
        attributes["key"] = part.subject
    if trace.number is not None:
        attributes["kapi2otel.trace_number"] = trace.number % 2**63
    if parent_id:
        attributes["kapi2otel.joined"] = "inferred"
    if offset:
        attributes["kapi2otel.clock_offset_ms"] = in_ms(offset)
    if trace.error:
        attributes["error.type"] = "_OTHER"
    error = clip(trace.error) or None
    own = clip_values(attributes)
    whole = Span(span_id, parent_id, trace.operation, "server", start, end, own, error, source)
    spans = [whole._replace(place=f"{part.origin.file.name}:{line_of(part.origin.position)}")]
    # A step is the time since the one before. Brief ones are left out, so later ones may be early.
    reached = start
    for place, step in enumerate(trace.steps):
        began, reached = reached, min(reached + max(step.duration, 0), end)
        own = clip_values({**step.fields, "kapi2otel.kind": "step", "kapi2otel.cause": "etcd"})
        step_id = ids.related_span_id(span_id, place)
        spans.append(
            Span(step_id, span_id, step.name, "internal", began, reached, own, None, source)
        )
    return spans


def attach(spans: list[Span], blame: Blame, parts: list[Part], salt: str) -> Blame:
    """Add the spans of these traces to a request's, and return what is now known of its time."""
    served: list[Span] = []
    for part in sorted(parts, key=lambda part: part.start):
        start, end = part.start - part.clock_offset, part.end - part.clock_offset
        index = _call_around(spans, start, end)
        call = spans[index]
        # Within what the clocks can tell, a call's work lies inside it.
        nudge = min(0, start - call.start) or min(max(0, end - call.end), start - call.start)
        served += etcd_spans(part, call.span_id, part.clock_offset + nudge, salt)
        if 2 * (end - start) > call.end - call.start:
            _confirm(spans, index)
    root = spans[0]
    took = sum(part.end - part.start for part in parts)
    blame = cause.blame_request(root.start, root.end, blame, [{"etcd": took}])
    kept = {key: value for key, value in root.attributes.items() if "kapi2otel.time." not in key}
    spans[0] = root._replace(attributes=kept | blame.attributes())
    spans += served
    return blame


def _call_around(spans: list[Span], start: int, end: int) -> int:
    """Return the deepest span that holds an interval and is etcd's, or else the handler's."""
    depths: dict[str | None, int] = {}
    for span in spans:
        depths[span.span_id] = depths.get(span.parent_id, 0) + 1
    around = [
        index
        for index, span in enumerate(spans)
        if span.start - INSIDE <= start and end <= span.end + INSIDE
        if span.attributes["kapi2otel.cause"] == "etcd"
        or span.attributes["kapi2otel.kind"] != "step"
    ]

    def rank(index: int) -> tuple[int, int]:
        span = spans[index]
        return -depths[span.span_id], span.end - span.start

    return min(around, key=rank, default=0)


def _confirm(spans: list[Span], index: int) -> None:
    """What was presumed of a call, and so of the spans above it, is now logged."""
    wanted: str | None = spans[index].span_id
    for place in range(index, -1, -1):
        span = spans[place]
        if span.span_id == wanted:
            wanted = span.parent_id
            if span.attributes.get("kapi2otel.cause_basis") == "presumed":
                if span.attributes["kapi2otel.cause"] == "etcd":
                    spans[place] = span._replace(attributes={**span.attributes, **_ETCD})
