"""The diagnosis, as data."""

from kapi2otel.diagnose.changes import Change
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.shifts import Shift
from kapi2otel.diagnose.unexplained import Unexplained
from kapi2otel.model.units import rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import Section


def episodes_section(context: Context) -> Section:
    diagnosis = context.diagnosis
    data = {
        "verdict": diagnosis.verdict.word,
        "incidents": [each.id for each in diagnosis.incidents],
        "episodes": list(map(_row, diagnosis.episodes)),
        "changes": list(map(_change, diagnosis.changes)),
        "shifts": list(map(_shift, diagnosis.shifts)),
        "unexplained": list(map(_message, diagnosis.unexplained)),
    }
    return Section(data=data, counts={"episodes": len(diagnosis.episodes) + diagnosis.unlisted})


def _row(episode: Episode) -> dict[str, object]:
    return {
        "id": episode.id,
        "follows": episode.follows.id if episode.follows else None,
        "kind": episode.kind,
        "reason": episode.reason,
        "subject": episode.subject,
        "instances": episode.instances,
        "basis": episode.basis,
        "start": rfc3339(episode.start),
        "end": rfc3339(episode.end),
        "severity": episode.severity,
        "chronic": episode.is_chronic,
        "occurrences": episode.occurrences,
        "ongoing": episode.is_ongoing,
        "impact": episode.impact and episode.impact._asdict(),
        "trigger": _change(episode.trigger),
        "ended_by": _change(episode.ended_by),
        "text": episode.text,
        "next": episode.next,
        "evidence": [
            each._asdict() | {"time": rfc3339(each.time), "column": each.column or None}
            for each in sorted(episode.citations)
        ],
    }


def _change(change: Change | None) -> dict[str, object] | None:
    if change is None:
        return None
    keys = "audit_id", "user", "verb", "resource", "name", "file", "line", "count", "text"
    return {key: getattr(change, key) for key in keys} | {
        "time": rfc3339(change.time),
        "namespace": change.namespace or None,
        "impersonated_user": change.impersonated_user or None,
    }


def _shift(shift: Shift) -> dict[str, object]:
    return {key: value for key, value in vars(shift).items() if key != "rows"} | {
        "start": rfc3339(shift.start),
        "end": rfc3339(shift.end),
        "episode": shift.episode and shift.episode.id,
    }


def _message(message: Unexplained) -> dict[str, object]:
    keys = "service", "instances", "count", "text", "file", "line"
    times = {"first": rfc3339(message.first), "last": rfc3339(message.last)}
    return {key: getattr(message, key) for key in keys} | times
