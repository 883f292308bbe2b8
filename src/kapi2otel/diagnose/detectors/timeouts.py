"""Requests ran out of time. It is a root cause only where nothing else explains it."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import FEW, LONG_INPUT, RETRY_GAP, TRAIL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_TRICKLE = 30  # requests
_KINDS = (Kind.POST_TIMEOUT, Kind.ABORTED, Kind.HANDLER_TIMEOUT, Kind.TIMED_OUT)
CAUSES_OF_TIMEOUTS = (
    *("etcd", "storage", "heavy_client", "node_connection", "webhook", "throttled"),
    *("aggregated_api", "restart"),
)


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    streams = scene.of(*_KINDS).grouped_by("kind", "reason")
    chronic, new = separate(streams, scene, shortest=LONG_INPUT)
    if chronic:
        yield describe(chronic, scene).as_chronic()
    new, explained, bursts = scene.above_noise(new), set[Evidence](), []
    for kind in CAUSES_OF_TIMEOUTS:
        for cause in (each for each in found if each.kind == kind and not each.is_chronic):
            if holds_up_requests(cause):
                during = new.overlapping(cause.start - SECOND, cause.end + TRAIL)
                own = [e for e in during if e.instance in cause.instances and e not in explained]
                bursts.append(EvidenceSet(own))
                explained.update(own)
    bursts += new.where(lambda each: each not in explained).bursts(RETRY_GAP)
    for burst in bursts:
        if _requests_in(burst).count >= 2 or burst.of(reason="limit"):
            yield describe(burst, scene)


def _requests_in(evidence: EvidenceSet) -> EvidenceSet:
    """Each message is left by some of the same requests, so the commonest counts them."""
    alike = [evidence.of(Kind.TIMED_OUT), *evidence.lines.grouped_by("kind", "reason")]
    return max(alike, key=lambda some: some.count)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    told, at_limit = _requests_in(evidence), evidence.of(reason="limit").count
    since = evidence.start - SECOND
    left = sum(
        scene.of(kind).during(since, evidence.end).count
        for kind in (Kind.CLIENT_LEFT, Kind.ETCD_CANCELLED)
    )
    clients_left = 2 * left > told.count
    what = f"{counted(told.count, 'request')} ran out of time{scene.on(evidence.instances)}"
    if at_limit:
        what += f", {at_limit:,} of them at the server's own limit"
    elif clients_left:
        what += ", or their clients left"
    missing = words.listed(
        [
            "" if scene.coverage.shows_requests else "the audit log",
            "" if scene.etcd_members else "etcd's log",
        ]
    )
    # One client with a short timeout of its own leaves a trickle.
    is_many = scene.is_many(told, _TRICKLE) or any(
        scene.is_many(burst, FEW) for burst in told.bursts(TRAIL)
    )
    is_of_kubernetes = not set(evidence.names("service")).isdisjoint(SERVES_THE_API)
    return Episode(
        kind="timeouts",
        evidence=evidence,
        is_major=is_of_kubernetes and (at_limit >= 2 or (is_many and not clients_left)),
        what=what,
        next=f"Add {missing}, to see what they waited for."
        if missing
        else "No log here says what they waited for. Check the apiserver's CPU and memory.",
    )


def holds_up_requests(cause: Episode) -> bool:
    """A webhook that refuses at once keeps no one waiting."""
    return cause.kind != "webhook" or cause.reason in ("slow", "timeout", None)


TIMEOUTS = Detector(
    kind="timeouts",
    rule="Two requests ran out of time, or one reached the server's own limit",
    find=find,
    describe=describe,
)
