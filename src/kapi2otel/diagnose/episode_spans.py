"""An episode as a trace, so that a backend has something to show even of a log with no blocks."""

from kapi2otel.diagnose.episode import Episode
from kapi2otel.model.places import OWN_SERVICE, Source
from kapi2otel.model.records import Span, SpanEvent, SpanLink, Trace
from kapi2otel.model.text import Value, clip_values
from kapi2otel.rebuild import ids
from kapi2otel.store.database import Store

_TRACED = """
SELECT trace_id, span_id FROM hit JOIN requests USING (id)
WHERE episode = {episode} AND trace_id <> '' ORDER BY duration DESC, id LIMIT 20
"""


def episode_trace(episode: Episode, store: Store, salt: str) -> Trace:
    trace_id, span_id = ids_of(episode, salt)
    attributes: dict[str, Value] = {
        "kapi2otel.kind": "episode",
        "kapi2otel.signal": episode.kind,
        "kapi2otel.episode.severity": episode.severity,
        "kapi2otel.episode.basis": episode.basis,
        "kapi2otel.episode.text": episode.text,
        "kapi2otel.episode.next": episode.next,
        "kapi2otel.episode.chronic": episode.is_chronic,
    }
    optional = {
        "kapi2otel.signal.subject": episode.subject,
        "kapi2otel.episode.reason": episode.reason,
        "kapi2otel.episode.instances": ", ".join(episode.instances),
        "kapi2otel.episode.follows": episode.follows and episode.follows.title,
    }
    attributes |= {key: value for key, value in optional.items() if value}
    evidence = sorted(episode.citations)
    events = [
        SpanEvent(each.time, each.says, {"log.file.name": each.file, "kapi2otel.line": each.line})
        for each in evidence
    ]
    links = [ids_of(episode.follows, salt)] if episode.follows else []
    links += store.typed(SpanLink, _TRACED.format(episode=episode.id))
    error = episode.text if episode.is_major and not episode.is_chronic else None
    span = Span(
        span_id=span_id,
        parent_id=None,
        name=f"episode: {episode.kind}",
        kind="internal",
        start=episode.start,
        end=episode.end,
        attributes=clip_values(attributes),
        error=error,
        events=tuple(events),
        links=tuple(links),
    )
    return Trace(
        trace_id, [span], Source(component=OWN_SERVICE), evidence[0].file, evidence[0].line
    )


def ids_of(episode: Episode, salt: str) -> SpanLink:
    identity = f"episode {episode.kind} {episode.subject} {episode.instances} {episode.start}"
    return SpanLink(ids.trace_id("", identity, salt), ids.root_span_id(identity, salt))
