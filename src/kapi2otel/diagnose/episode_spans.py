"""The diagnosis as traces, so that a backend has the whole story even of a log with no blocks."""

from collections.abc import Mapping

from kapi2otel.diagnose.changes import Change
from kapi2otel.diagnose.diagnosis import Diagnosis
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.shifts import Shift
from kapi2otel.model.places import OWN_SERVICE, Source
from kapi2otel.model.records import Span, SpanEvent, SpanLink, Trace
from kapi2otel.model.text import Value, clip_values
from kapi2otel.model.units import MS
from kapi2otel.rebuild import ids
from kapi2otel.rebuild.describe import trace_of_a_row
from kapi2otel.store.schema import literal

_MOST_LINKED = 20
# One of each user and status comes before the second of any.
_HIT = f"""
SELECT id, trace_id, span_id FROM hit JOIN requests USING (id)
WHERE episode = {{episode}} AND (trace_id <> '' OR ({{may_be_quick}} AND is_logged_whole))
ORDER BY row_number() OVER (PARTITION BY who, status ORDER BY duration DESC, id), duration DESC, id
LIMIT {_MOST_LINKED}
"""
# A write that the filters left out has not been sent, though it had a trace.
_WRITE = """
SELECT id, if(id IN (SELECT id FROM requests WHERE start = {time}), trace_id, ''), span_id
FROM all_requests WHERE start = {time} AND file = {file} AND line = {line}
"""


class StoryTraces:
    """With `with_requests`, the requests behind an incident are among them, however quick."""

    def __init__(self, diagnosis: Diagnosis, salt: str, *, with_requests: bool) -> None:
        self._store, self._salt, self._with_requests = diagnosis.scene.store, salt, with_requests
        self._requests: dict[int, Trace] = {}  # by their rows
        self._changes: dict[Change, SpanLink] = {}
        self.traces: list[Trace] = []
        told = {change for each in diagnosis.incidents for change in (each.trigger, each.ended_by)}
        for change in diagnosis.changes:
            is_a_request = with_requests and change in told
            self._changes[change] = self._write(change) if is_a_request else self._change(change)
        self.episodes = {each: self._episode(each) for each in diagnosis.episodes}
        for shift in diagnosis.shifts:
            self._shift(shift)
        self.traces += self._requests.values()

    def _request(self, row: int, trace_id: str, span_id: str) -> SpanLink:
        if trace_id:
            return SpanLink(trace_id, span_id)
        if row not in self._requests:
            ((_, request),) = self._store.requests([row])
            self._requests[row] = trace_of_a_row(request, self._salt)
        return SpanLink(self._requests[row].trace_id, self._requests[row].root.span_id)

    def _write(self, change: Change) -> SpanLink:
        query = _WRITE.format(time=change.time, file=literal(change.file), line=change.line)
        return self._request(*self._store.all(query)[0])

    def _ids(self, identity: str) -> SpanLink:
        salt = self._salt
        return SpanLink(ids.trace_id("", identity, salt), ids.root_span_id(identity, salt))

    def _ids_of(self, episode: Episode) -> SpanLink:
        names = f"{episode.kind} {episode.subject} {episode.instances}"
        return self._ids(f"episode {names} {episode.start}")

    def _add(self, own: SpanLink, span: Span, file: str, line: int) -> SpanLink:
        span = span._replace(span_id=own.span_id)
        self.traces.append(Trace(own.trace_id, [span], Source(component=OWN_SERVICE), file, line))
        return own

    def _episode(self, episode: Episode) -> SpanLink:
        impact, evidence = episode.impact, sorted(episode.citations)
        attributes: dict[str, Value | None] = {
            "kapi2otel.kind": "episode",
            "kapi2otel.signal": episode.kind,
            "kapi2otel.episode.severity": episode.severity,
            "kapi2otel.episode.basis": episode.basis,
            "kapi2otel.episode.text": episode.text,
            "kapi2otel.episode.next": episode.next,
            "kapi2otel.episode.chronic": episode.is_chronic,
            "kapi2otel.signal.subject": episode.subject,
            "kapi2otel.episode.reason": episode.reason,
            "kapi2otel.episode.instances": ", ".join(episode.instances),
            "kapi2otel.episode.follows": episode.follows.title if episode.follows else None,
            "kapi2otel.episode.trigger": episode.trigger.deed if episode.trigger else None,
            "kapi2otel.episode.ended_by": episode.ended_by.deed if episode.ended_by else None,
        }
        if impact:
            attributes |= {
                "kapi2otel.episode.impact.requests": impact.requests,
                "kapi2otel.episode.impact.failed": impact.failed,
                "kapi2otel.episode.impact.slow": impact.slow,
                "kapi2otel.episode.impact.of": impact.of,
            }
        links = [self._ids_of(episode.follows)] if episode.follows else []
        links += [self._changes[each] for each in (episode.trigger, episode.ended_by) if each]
        may_be_quick = self._with_requests and episode.is_incident
        query = _HIT.format(episode=episode.id, may_be_quick=may_be_quick)
        links += [self._request(*row) for row in self._store.all(query)]
        span = _span(f"episode: {episode.kind}", episode.start, episode.end, attributes)._replace(
            error=episode.text if episode.is_major and not episode.is_chronic else None,
            events=tuple(
                SpanEvent(each.time, each.says, _place(each.file, each.line)) for each in evidence
            ),
            links=tuple(links),
        )
        return self._add(self._ids_of(episode), span, evidence[0].file, evidence[0].line)

    def _change(self, change: Change) -> SpanLink:
        attributes = {
            "kapi2otel.kind": "change",
            "kapi2otel.change.text": change.deed + change.more,
            "kapi2otel.change.count": change.count,
            "user.name": change.user,
            "impersonatedUser": change.impersonated_user,
            "verb": change.verb,
            "resource": change.resource,
            "namespace": change.namespace,
            "name": change.name,
            "audit-id": change.audit_id,
            **_place(change.file, change.line),
        }
        name = f"change: {change.verb} {change.resource}"
        span = _span(name, change.time, change.time + MS, attributes)
        own = self._ids(f"change {change.audit_id} {change.time}")
        return self._add(own, span, change.file, change.line)

    def _shift(self, shift: Shift) -> SpanLink:
        attributes = {
            "kapi2otel.kind": "shift",
            "kapi2otel.shift.text": shift.text,
            "kapi2otel.shift.requests": shift.requests,
            "kapi2otel.shift.usual_per_minute": shift.usual_per_minute,
            "user.name": shift.users[0],
            "verb": shift.verbs[0],
            "resource": shift.resources[0],
            "namespace": shift.namespace,
            **_place(shift.file, shift.line),
        }
        span = _span(f"shift: {shift.kind}", shift.start, shift.end, attributes)
        span = span._replace(links=(self._ids_of(shift.episode),) if shift.episode else ())
        own = self._ids(f"shift {shift.kind} {shift.users[0]} {shift.resources[0]} {shift.start}")
        return self._add(own, span, shift.file, shift.line)


def _place(file: str, line: int) -> dict[str, Value]:
    return {"log.file.name": file, "kapi2otel.line": line}


def _span(name: str, start: int, end: int, attributes: Mapping[str, Value | None]) -> Span:
    known = {key: value for key, value in attributes.items() if value is not None and value != ""}
    return Span("", None, name, "internal", start, end, clip_values(known), None)
