"""A joined group of pieces to a filtered, rendered trace."""

import pickle
from typing import Any, NamedTuple

from kapi2otel.model import Source, line_of
from kapi2otel.pipeline.digest import FAST_AUDIT_EVENT, OUTSIDE_THE_WINDOW, Plan
from kapi2otel.rebuild.joins import Group
from kapi2otel.rebuild.pieces import Piece
from kapi2otel.rebuild.spans import Parts, Started, build_trace


class Finished(NamedTuple):
    """A rendered trace, and what the summary and the links need to know of it."""

    product: Any
    source: Source
    trace_id: str
    name: str
    start: int
    end: int
    is_stream: bool
    counts: tuple[int, ...]  # in the order of COUNTED


COUNTED = ("traces", "spans", "requests", "blocks", "nested", "steps", "incomplete")


class Prepared(NamedTuple):
    """A block that a worker finished on the guess that nothing would join it."""

    outcome: Finished | str
    pickled_block: bytes


def prepare(piece: Piece, plan: Plan) -> None:
    piece.content = Prepared(_build(Group(piece), plan), pickle.dumps(piece.content))


def finish(group: Group, plan: Plan) -> Finished | str | None:
    """Return the trace, or the counter of the reason why there is none."""
    if group.main is None:
        if not any(piece.stands_alone for piece in group.requests):
            # An access line is a log record in any case.
            return FAST_AUDIT_EVENT if group.requests[-1].role == "audit" else None
    elif isinstance(group.main.content, Prepared) and not group.inner and not group.requests:
        return group.main.content.outcome
    return _build(group, plan)


def _build(group: Group, plan: Plan) -> Finished | str:
    options, first = plan.options, group.main or group.requests[0]
    parts = Parts(
        _started(group.main) if group.main else None,
        [_started(piece) for piece in group.inner],
        [piece.content for piece in group.requests],
        first.origin.source,
        first.origin.file.name,
        line_of(first.origin.position),
    )
    trace = build_trace(parts, options.id_salt)
    root = trace.root
    if root.end < (options.since or 0) or root.start > (options.until or root.start):
        return OUTSIDE_THE_WINDOW
    if root.end - root.start < options.min_duration:
        return "filtered:shorter than --min-duration"
    kinds = [span.attributes["kapi2otel.kind"] for span in trace.spans]
    incomplete = [part.block.complete for part in (parts.main, *parts.inner) if part].count(False)
    counts = (1, len(kinds), *map(kinds.count, ("request", "block", "nested", "step")), incomplete)
    assert plan.rendering.trace
    product, is_stream = plan.rendering.trace(trace), "kapi2otel.stream" in root.attributes
    return Finished(
        product, trace.source, trace.trace_id, root.name, root.start, root.end, is_stream, counts
    )


def _started(piece: Piece) -> Started:
    content = piece.content
    block = pickle.loads(content.pickled_block) if isinstance(content, Prepared) else content
    return Started(block, piece.start, piece.inferred)
