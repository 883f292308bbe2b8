"""A policy, a webhook or a quota denied requests in numbers. To deny a few is its job."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.model.words import counted

_GAP = MINUTE
_LEAST = 10
_LASTING = 10 * SECOND
_DENIERS = {
    "webhook": "the webhook {}",
    "policy": "the admission policy {}",
    "quota": "the quota {}",
    None: "the admission plugin {}",
}


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    chronic, new = separate(scene.of(Kind.DENIED).grouped_by("subject"), scene)
    for stream in chronic.grouped_by("subject"):
        yield describe(stream, scene).as_chronic()
    for burst in new.bursts_of_each("subject", _GAP):
        if burst.count >= _LEAST:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    name, resources = evidence.commonest("subject"), words.some(evidence.names("resource"))
    denier = evidence.commonest("reason")
    remedy = "raise it" if denier == "quota" else "revert its last change"
    return Episode(
        kind="admission",
        evidence=evidence,
        is_major=evidence.length >= _LASTING and scene.is_many(evidence, _LEAST),
        subject=name,
        what=f"{_DENIERS[denier].format(name)} denied {counted(evidence.count, 'request')}"
        + (f" for {resources}" if resources else ""),
        next=f"If it was not meant to deny these, {remedy}.",
    )


DETECTOR = Detector(
    kind="admission",
    find=find,
    describe=describe,
    changed_by=(
        *("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
        *("mutatingadmissionpolicies", "mutatingadmissionpolicybindings"),
        *("validatingwebhookconfigurations", "mutatingwebhookconfigurations"),
        *("resourcequotas", "namespaces"),
    ),
)
