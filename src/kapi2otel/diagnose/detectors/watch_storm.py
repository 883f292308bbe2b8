"""The watch cache closed many watchers, each of which then lists everything again."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
    after_a_restart,
    lies_within,
    within_a_major,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet, Intervals
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 30 * SECOND
_LEAST, _MANY = 5, 100


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    chronic, new = separate(scene.of(Kind.WATCH_CLOSED).grouped_by("subject"), scene)
    if chronic:
        yield describe(chronic, scene).as_chronic()
    # To close a resource's watchers once is routine, as when its definition changes.
    bursts = [burst for burst in new.bursts_of_each("subject", _GAP) if burst.count >= _LEAST]
    for chain in Intervals(bursts).chains(0):
        yield describe(EvidenceSet.union(chain), scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    resources = words.some(evidence.names("subject")) or "a resource"
    slow, everyone = evidence.of(reason="slow"), evidence.of(reason="all")
    closed = [f"{counted(slow.count, 'watcher')} of {resources} that could not keep up"] * bool(
        slow
    )
    closed += [f"all watchers of {resources} {words.times(everyone.count)}"] * bool(everyone)
    return Episode(
        kind="watch_storm",
        evidence=evidence,
        is_major=slow.count >= _MANY or everyone.count >= 4 * _LEAST,
        subject=evidence.only("subject"),
        what=f"the watch cache closed {words.listed(closed)}{scene.on(evidence.instances)}",
        more="Each of them then lists again.",
        next="Find who writes that resource so often (kapi2otel requests --by user,verb,resource), "
        "and whether the watchers were short of CPU.",
    )


DETECTOR = Detector(
    kind="watch_storm",
    find=find,
    describe=describe,
    caused_by={
        "storage": lies_within,
        "etcd": within_a_major,
        "heavy_client": lies_within,
        "webhook": within_a_major,
        "restart": after_a_restart,
    },
)
