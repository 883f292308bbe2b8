"""A user was forbidden what it needs. Everyday 403s are no trouble."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.episode import (
    TRAIL,
    Detector,
    Episode,
    after_a_restart,
    lies_within,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet, joined_if_simultaneous
from kapi2otel.diagnose.rules.queries import REFUSED_USER
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import HOUR, MINUTE, SECOND
from kapi2otel.model.words import counted
from kapi2otel.store.schema import literal

_GAP = MINUTE  # an informer's longest back-off, and some more
_LEAST = 10
_LASTING = 20 * SECOND
_LARGE = 0.1  # share of all requests
# How often the user was served what it is now refused: before, and meanwhile.
_SERVED = f"""
SELECT count(*) FILTER (start < {{start}}),
    count(*) FILTER (start BETWEEN {{start}} + {TRAIL} AND {{end}} - {TRAIL})
FROM (
    SELECT *, hash(verb, resource, namespace) AS what FROM ended WHERE {REFUSED_USER} IN {{users}}
)
WHERE status < 400 AND start BETWEEN {{start}} - {HOUR} AND {{end}} AND what IN (
    SELECT hash(verb, resource, namespace) FROM ended
    WHERE status = 403 AND {REFUSED_USER} IN {{users}} AND start BETWEEN {{start}} AND {{end}}
)
"""


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    chronic, new = separate(scene.of(Kind.FORBIDDEN).grouped_by("subject"), scene)
    for stream in chronic.grouped_by("subject"):
        yield _episode(stream, is_major=False).as_chronic()
    bursts = [burst for burst in new.bursts_of_each("subject", _GAP) if burst.count >= 3]
    for burst in joined_if_simultaneous(bursts, 15 * SECOND):
        # A component is refused for a moment as it starts, until its bindings are in the cache.
        if burst.count >= _LEAST and burst.length >= _LASTING // 2:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    return _episode(evidence, is_major=_is_major(evidence, scene))


def _is_major(evidence: EvidenceSet, scene: Scene) -> bool:
    users = evidence.names("subject")
    query = _SERVED.format(users=literal(users), start=evidence.start, end=evidence.end)
    before, meanwhile = (count or 0 for count in scene.store.all(query)[0])
    if meanwhile > evidence.count:
        return False
    if before >= 3:  # it has lost what it had
        return True
    if evidence.length < _LASTING or users == ["system:anonymous"]:
        return False
    is_of_kubernetes = any(user.startswith(("kubelet", "system:kube-")) for user in users)
    fills_the_input = evidence.length >= 0.8 * scene.period_of(evidence).length
    return is_of_kubernetes or (fills_the_input and (scene.share(evidence) or 0) >= _LARGE)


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


DETECTOR = Detector(
    kind="authorization",
    find=find,
    describe=describe,
    caused_by={
        "webhook": lambda cause, effect: (
            "authorizer" in (cause.subject or "") and lies_within(cause, effect)
        ),
        "restart": after_a_restart,
    },
    # On EKS the ConfigMap aws-auth maps identities to groups.
    changed_by=("roles", "clusterroles", "rolebindings", "clusterrolebindings", "configmaps"),
    harmful_verbs=("update", "patch", "delete"),
)
