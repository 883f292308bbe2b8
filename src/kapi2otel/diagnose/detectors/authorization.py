"""A user was forbidden what it needs. Everyday 403s are no trouble."""

from collections.abc import Iterator

from kapi2otel.diagnose.changes import RIGHTS
from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detector import Detector, bursts_of
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BLIP, FELT_SHARE, FEW, LASTING, MANY
from kapi2otel.diagnose.victims import served
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.words import counted


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    chronic, new = separate(scene.of(Kind.FORBIDDEN).grouped_by("subject"), scene)
    for stream in chronic.grouped_by("subject"):
        yield _episode(stream, is_major=False).as_chronic()
    for burst in bursts_of(new, ("subject",), FEW):
        # A component is refused for a moment as it starts, until its bindings are in the cache.
        if burst.count >= MANY and burst.length >= BLIP:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    return _episode(evidence, is_major=_is_major(evidence, scene))


def _is_major(evidence: EvidenceSet, scene: Scene) -> bool:
    users, record = evidence.names("subject"), served(evidence, scene)
    if record.meanwhile > evidence.count:
        return False
    if record.before >= FEW:  # it has lost what it had
        return True
    if evidence.length < LASTING or users == ["system:anonymous"]:
        return False
    is_of_kubernetes = any(user.startswith(("kubelet", "system:kube-")) for user in users)
    fills_the_input = evidence.length >= 0.8 * scene.period_of(evidence).length
    return is_of_kubernetes or (fills_the_input and (scene.share(evidence) or 0) >= FELT_SHARE)


def _episode(evidence: EvidenceSet, *, is_major: bool) -> Episode:
    users, resources = evidence.names("subject"), words.some(evidence.names("resource"))
    return Episode(
        kind="authorization",
        evidence=evidence,
        is_major=is_major,
        is_presumed=not evidence.of(is_presumed=False),
        subject=evidence.only("subject"),
        what=f"{counted(evidence.count, 'request')} from {words.some(users)} got 403"
        + (f" for {resources}" if resources else ""),
        next="Check its roles and their bindings, with kubectl auth can-i --list "
        f"--as {evidence.only('subject') or 'USER'}.",
    )


AUTHORIZATION = Detector(
    kind="authorization",
    rule="Many 403s went on for more than a blip. It is major if the user was served the same "
    "requests before, or is a part of Kubernetes",
    find=find,
    describe=describe,
    # On EKS the ConfigMap aws-auth maps identities to groups.
    changed_by=(*RIGHTS, "configmaps", "namespaces"),
    harmful_verbs=("update", "patch", "delete"),
)
