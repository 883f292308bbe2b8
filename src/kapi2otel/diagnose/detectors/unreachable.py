"""Clients could not connect to the apiserver. Only their own logs tell of it."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import LONG_ENOUGH, separate
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
    began_during,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import LOOPBACK, SERVES_THE_API
from kapi2otel.model.units import SECOND

_GAP = 35 * SECOND  # an informer's longest back-off
# A replica that restarts is away for less than this.
_LASTING = 90 * SECOND


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    refused = scene.of(Kind.UNREACHABLE, Kind.LEASE_TROUBLE).where(lambda each: each.address)
    # The apiserver calls itself before it listens.
    refused = refused.where(
        lambda each: each.service not in SERVES_THE_API or each.kind is Kind.LEASE_TROUBLE
    )
    chronic, new = separate(refused.grouped_by("address"), scene, shortest=LONG_ENOUGH)
    if chronic:
        yield describe(chronic, scene).as_chronic()
    for burst in new.bursts(_GAP):
        if burst.count >= 3:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    clients, addresses = evidence.names("service"), evidence.names("address")
    # A sidecar or a controller beside one replica is cut off whenever that one is replaced.
    shared = evidence.where(lambda each: not each.address.startswith(LOOPBACK))
    is_lasting = any(each.length >= _LASTING and each.count >= 10 for each in shared.bursts(_GAP))
    return Episode(
        kind="apiserver_unreachable",
        evidence=evidence,
        is_major=is_lasting or (evidence.count >= 10 and not scene.servers),
        subject=evidence.only("address"),
        what=f"{words.some(clients)} could not connect to the apiserver at {words.some(addresses)}",
        next="Check that an apiserver was running, and the load balancer or Service in front of it."
        + ("" if scene.servers else " Its own log may say why it was not."),
    )


def _was_down(cause: Episode, effect: Episode) -> bool:
    return cause.subject in SERVES_THE_API and began_during(cause, effect)


DETECTOR = Detector(
    kind="apiserver_unreachable",
    find=find,
    describe=describe,
    caused_by={"exhausted": _was_down, "restart": _was_down},
)
