"""A server behind an APIService did not answer."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detectors.node_connection import through_the_tunnel
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
    after_a_restart,
    within_a_major,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet, joined_if_simultaneous
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_GAP = 65 * SECOND  # its OpenAPI document is fetched once a minute
_INSTALLING = 20 * SECOND  # for which every new one is unavailable


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    evidence = scene.of(Kind.API_UNAVAILABLE)
    chronic, new = separate(evidence.grouped_by("subject", "is_request"), scene)
    for stream in chronic.grouped_by("subject"):
        # The server's own calls to it come too seldom to be judged by themselves.
        bursts = new.of(subject=stream.items[0].subject).bursts(_GAP)
        own_calls = EvidenceSet.union(each for each in bursts if not each.requests)
        new = new.without(own_calls)
        yield describe(stream + own_calls, scene).as_chronic()
    # Calls to one that is down all the time fail whenever someone makes them.
    dead = set(chronic.lines.names("subject"))
    bursts = new.where(lambda each: each.subject not in dead).bursts_of_each("subject", _GAP)
    for burst in joined_if_simultaneous(bursts, 10 * SECOND):
        if burst.lines or burst.count >= 3:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    refused, lines, names = evidence.requests, evidence.lines, evidence.names("subject")
    effect = f"{counted(refused.count, 'request')} got 503"
    if not refused:
        effect = f"{counted(lines.count, 'call')} to it failed"
    is_felt = refused.count >= 5 or lines.of(reason="check").count >= 3
    is_brief = evidence.length < _INSTALLING and not (refused and scene.is_many(refused, 5))
    return Episode(
        kind="aggregated_api",
        evidence=evidence,
        is_major=is_felt and not is_brief and not scene.is_start_up(evidence),
        is_presumed=not lines,
        subject=evidence.only("subject"),
        what=f"the aggregated API {words.some(names)} did not answer, and {effect}",
        next=f"Run kubectl describe apiservice {names[0]}, and check the pods behind its Service. "
        "While it is down, discovery and the deletion of namespaces are held up too.",
    )


DETECTOR = Detector(
    kind="aggregated_api",
    find=find,
    describe=describe,
    caused_by={
        "node_connection": through_the_tunnel,
        "etcd": within_a_major,
        "restart": after_a_restart,
    },
    changed_by=("apiservices",),
)
