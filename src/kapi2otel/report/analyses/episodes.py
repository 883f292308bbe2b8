"""The verdict and the episodes, as data."""

from kapi2otel.diagnose.episode import Change, Episode
from kapi2otel.model.units import rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import Section


def episodes_section(context: Context) -> Section:
    diagnosis = context.diagnosis
    data = {
        "verdict": diagnosis.verdict.word,
        "incidents": [each.id for each in diagnosis.incidents],
        "episodes": list(map(_row, diagnosis.episodes)),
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
    return change._asdict() | {"time": rfc3339(change.time)} if change else None
