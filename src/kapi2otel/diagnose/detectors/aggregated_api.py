"""A server behind an APIService did not answer."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detector import Detector, bursts_of
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import FEW, LASTING, RETRY_GAP, SEVERAL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.words import counted


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    evidence = scene.of(Kind.API_UNAVAILABLE)
    chronic, new = separate(evidence.grouped_by("subject", "is_request"), scene)
    for stream in chronic.grouped_by("subject"):
        # The server's own calls to it come too seldom to be judged by themselves.
        bursts = new.of(subject=stream.items[0].subject).bursts(RETRY_GAP)
        own_calls = EvidenceSet.union(each for each in bursts if not each.requests)
        new = new.without(own_calls)
        yield describe(stream + own_calls, scene).as_chronic()
    # Calls to one that is down all the time fail whenever someone makes them.
    dead = set(chronic.lines.names("subject"))
    for burst in bursts_of(new.where(lambda each: each.subject not in dead), ("subject",), 1):
        if burst.lines or burst.count >= FEW:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    refused, lines, names = evidence.requests, evidence.lines, evidence.names("subject")
    effect = f"{counted(refused.count, 'request')} got 503"
    if not refused:
        effect = f"{counted(lines.count, 'call')} to it failed"
    is_felt = refused.count >= SEVERAL or lines.of(reason="check").count >= FEW
    is_brief = evidence.length < LASTING and not (refused and scene.is_many(refused, SEVERAL))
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


AGGREGATED_API = Detector(
    kind="aggregated_api",
    rule="The server logs that an APIService does not answer, or a few requests to it got 503",
    find=find,
    describe=describe,
    changed_by=("apiservices",),
)
