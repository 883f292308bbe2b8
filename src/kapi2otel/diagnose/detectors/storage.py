"""Objects could not be decrypted or decoded, or the apiserver's SQL store was in trouble."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import LONG_ENOUGH, separate
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.rules.queries import LONG
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 65 * SECOND  # the watch cache tries again at least once a minute
_STARTING = 15 * SECOND  # in which a KMS plugin comes up beside the apiserver
_NEXT = {
    "encryption": "Check that the KMS plugin is running, and that the encryption configuration "
    "still has every key that an object was written with.",
    "decode": "Take a snapshot of etcd. Then find that object's key, and restore or delete it.",
    "sql": "Check the database's disk, its size and whether compaction keeps up.",
}


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    # Any SQL store takes a second now and then.
    chronic, slow = separate(
        scene.of(Kind.SLOW_SQL).grouped_by("kind"), scene, shortest=LONG_ENOUGH
    )
    if chronic:
        yield describe(chronic, scene).as_chronic()
    errors = scene.of(Kind.STORAGE_ERROR)
    for alike in (
        errors.of(reason="encryption"),
        errors.of(reason="decode"),
        errors.of(reason="sql") + slow,
    ):
        for burst in alike.bursts(_GAP):
            if burst.count >= 2 or burst.of(Kind.STORAGE_ERROR):
                yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    errors, slow = evidence.of(Kind.STORAGE_ERROR), evidence.of(Kind.SLOW_SQL)
    reason = errors.commonest("reason") or "sql"
    objects = words.some(errors.names("subject")) or "stored objects"
    failures = f"{counted(errors.failures, 'call')} failed"
    if reason == "sql":
        longest = words.format_duration(slow.longest)
        effects = [f"{counted(slow.count, 'query')} took up to {longest}"] * bool(slow)
        what = (
            f"the SQL datastore was in trouble: {words.listed(effects + [failures] * bool(errors))}"
        )
    else:
        how = "decrypted or encrypted" if reason == "encryption" else "decoded"
        what = f"{objects} could not be {how}{scene.on(evidence.instances)}, and {failures}"
    is_starting = evidence.length < _STARTING and scene.is_start_up(evidence)
    long_queries = slow.where(lambda each: each.longest >= LONG)
    return Episode(
        kind="storage",
        evidence=evidence,
        is_major=max(errors.count, long_queries.count) >= 3 and not is_starting,
        subject=errors.only("subject"),
        reason=reason,
        what=what,
        next=_NEXT[reason],
    )


DETECTOR = Detector(kind="storage", find=find, describe=describe)
