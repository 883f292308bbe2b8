"""The verdict and the episodes, as data."""

from dataclasses import dataclass

from kapi2otel.diagnose.diagnosis import Diagnosis
from kapi2otel.diagnose.episode import Episode
from kapi2otel.model.units import rfc3339
from kapi2otel.report.model import Section


@dataclass
class EvidenceRow:
    file: str
    line: int
    column: int | None  # in a line that holds many entries
    text: str
    says: str
    time: str


@dataclass
class EpisodeRow:
    id: int
    follows: int | None
    kind: str
    reason: str | None
    subject: str | None
    instances: list[str]
    basis: str
    start: str
    end: str
    severity: str
    text: str
    next: str
    evidence: list[EvidenceRow]


def episodes_section(diagnosis: Diagnosis) -> Section:
    return Section(
        data={"verdict": diagnosis.verdict, "episodes": list(map(_row, diagnosis.episodes))},
        counts={"episodes": len(diagnosis.episodes) + diagnosis.unlisted},
        findings=[f"{diagnosis.headline} {diagnosis.advice}".strip()],
    )


def _row(episode: Episode) -> EpisodeRow:
    return EpisodeRow(
        id=episode.id,
        follows=episode.follows.id if episode.follows else None,
        kind=episode.kind,
        reason=episode.reason,
        subject=episode.subject,
        instances=episode.instances,
        basis=episode.basis,
        start=rfc3339(episode.start),
        end=rfc3339(episode.end),
        severity=episode.severity,
        text=episode.text,
        next=episode.next,
        evidence=[
            EvidenceRow(
                each.file, each.line, each.column or None, each.text, each.says, rfc3339(each.time)
            )
            for each in episode.run.evidence()
        ],
    )


def qualifiers(episode: Episode) -> str:
    follows = f"follows from {episode.follows.id}" if episode.follows else ""
    return ", ".join(filter(None, [episode.severity, "presumed" * episode.is_presumed, follows]))
