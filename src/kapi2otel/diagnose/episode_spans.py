"""An episode as a trace, so that a backend has something to show even of a log with no blocks."""

from kapi2otel.diagnose.episode import Episode
from kapi2otel.model.places import Source
from kapi2otel.model.records import Span, SpanEvent, SpanLink, Trace
from kapi2otel.model.text import Value, clip_values
from kapi2otel.rebuild import ids

_MOST_LINKS = 20


def episode_trace(episode: Episode, salt: str) -> Trace:
    trace_id, span_id = _ids(episode, salt)
    attributes: dict[str, Value] = {
        "kapi2otel.kind": "episode",
        "kapi2otel.signal": episode.kind,
        "kapi2otel.episode.severity": episode.severity,
        "kapi2otel.episode.basis": episode.basis,
        "kapi2otel.episode.text": episode.text,
        "kapi2otel.episode.next": episode.next,
    }
    optional = {
        "kapi2otel.signal.subject": episode.subject,
        "kapi2otel.episode.reason": episode.reason,
        "kapi2otel.episode.instances": ", ".join(episode.instances),
        "kapi2otel.episode.follows": episode.follows and episode.follows.title,
    }
    attributes |= {key: value for key, value in optional.items() if value}
    evidence = episode.run.evidence()
    events = [
        SpanEvent(each.time, each.says, {"log.file.name": each.file, "kapi2otel.line": each.line})
        for each in evidence
    ]
    worst_first = sorted(episode.run.spells, key=lambda spell: -spell.longest)
    hit = dict.fromkeys(spell.evidence.request for spell in worst_first if spell.evidence.request)
    links = [_ids(episode.follows, salt)] if episode.follows else []
    links += list(hit)[:_MOST_LINKS]
    error = episode.text if episode.is_major else None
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
    symptom = episode.run.spells[0].symptom
    source = Source(input_name=symptom.instance, component=symptom.service)
    return Trace(trace_id, [span], source, evidence[0].file, evidence[0].line, [])


def _ids(episode: Episode, salt: str) -> SpanLink:
    identity = f"episode {episode.kind} {episode.subject} {episode.instances} {episode.start}"
    return SpanLink(ids.trace_id("", identity, salt), ids.root_span_id(identity, salt))
