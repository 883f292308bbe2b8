"""etcd was slow or away, as the apiservers or its own members tell it."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.detectors import etcd_reasons
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import FEW, LONG, LONG_INPUT, TRAIL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import ETCD, LOOPBACK
from kapi2otel.model.units import SECOND, SLOW
from kapi2otel.model.words import counted

# At the default verbosity only a call that runs out of time leaves a line.
_SPARSE_GAP = 30 * SECOND
_OF_SERVERS = (Kind.ETCD_ERROR, Kind.ETCD_UNREACHABLE, Kind.ETCD_DEADLINE, Kind.ETCD_UNHEALTHY)
_SLOW_CALLS = (Kind.SLOW_READ, Kind.LARGE_READ, Kind.SLOW_APPLY)


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    members = etcd_reasons.Members(scene)
    waits = scene.above_noise(scene.of(Kind.ETCD_WAIT))
    slow_calls = scene.of(*_SLOW_CALLS).where(lambda each: each.longest >= SLOW)
    # Some waiting is usual. Any of it that is long, or that is one client's lists, is judged apart.
    streams = (waits + slow_calls + scene.of(Kind.ETCD_DEADLINE)).grouped_by(
        "kind", "subject", "is_long"
    )
    chronic, new = separate(streams, scene, shortest=LONG_INPUT)
    stalls = EvidenceSet.union(
        burst
        for burst in chronic.of(subject="").bursts(TRAIL)
        if burst.count >= 2 and _is_major(burst, scene)
    )
    if usual := chronic.without(stalls).of(subject=""):
        yield _usual(usual, scene)
    stated = scene.of(Kind.ETCD_ERROR, Kind.ETCD_UNREACHABLE, Kind.ETCD_UNHEALTHY, Kind.SLOW_SYNC)
    sparse: list[Evidence] = []
    every = EvidenceSet.union((new, stalls, stated, scene.of(Kind.ETCD_CANCELLED), members.events))
    for burst in _divided_by_stops(every.bursts(TRAIL), scene):
        if _is_trouble(burst):
            yield describe(burst + members.explanation_of(burst), scene)
        else:
            sparse += burst.of(Kind.ETCD_DEADLINE, Kind.ETCD_UNREACHABLE).items
    for burst in EvidenceSet(sparse).bursts(_SPARSE_GAP):
        if burst.count >= FEW:
            yield describe(burst, scene)


def _divided_by_stops(bursts: list[EvidenceSet], scene: Scene) -> Iterator[EvidenceSet]:
    """What comes after a member was told to stop has that for its cause."""
    stops = scene.of(Kind.STOPPING).of(service=ETCD)
    for burst in bursts:
        stop = stops.during(burst.start + TRAIL, burst.end)
        after = burst.during(stop.start, burst.end).of(Kind.ETCD_UNREACHABLE) if stop else stop
        yield from filter(None, (burst.without(after), after))


def _is_trouble(burst: EvidenceSet) -> bool:
    """A client's own short timeout can end one call to a healthy etcd, so one is not enough."""
    if burst.count == 1 and burst.items[0].kind in (Kind.ETCD_WAIT, *_SLOW_CALLS):
        return False
    stated = (Kind.ETCD_ERROR, Kind.ETCD_UNHEALTHY, Kind.SLOW_SYNC, Kind.DEFRAGMENTING)
    deadlines = burst.of(Kind.ETCD_DEADLINE, Kind.ETCD_UNREACHABLE).count
    return bool(
        burst.of(*stated, Kind.LEADER_GONE, Kind.NEW_LEADER, Kind.CAMPAIGN)
        or deadlines + burst.of(Kind.ETCD_WAIT).count >= 2
        or (deadlines and burst.of(Kind.ETCD_CANCELLED).count >= 2)
        or burst.of(*_SLOW_CALLS).count >= 2
    )


def _is_major(evidence: EvidenceSet, scene: Scene) -> bool:
    long_waits = evidence.of(Kind.ETCD_WAIT, is_long=True)
    if scene.is_start_up(evidence) and not (
        long_waits or evidence.of(Kind.ETCD_ERROR, Kind.SLOW_SYNC, Kind.ETCD_DEADLINE)
    ):
        return False
    failures = evidence.of(Kind.ETCD_ERROR, Kind.ETCD_DEADLINE, Kind.ETCD_UNHEALTHY)
    return bool(
        (failures.count >= 2 and (not failures.requests or _is_felt(failures, scene)))
        or evidence.of(Kind.ETCD_ERROR, reason="full")
        or etcd_reasons.had_no_quorum(evidence, scene)
        or scene.is_many(long_waits, FEW)
        or evidence.of(Kind.SLOW_SYNC).longest >= LONG
        or evidence.of(*_SLOW_CALLS).where(lambda each: each.longest >= LONG).count >= FEW
        or _is_out_of_reach(evidence.of(Kind.ETCD_UNREACHABLE), scene)
    )


def _is_felt(failures: EvidenceSet, scene: Scene) -> bool:
    return bool(failures.of(Kind.ETCD_UNHEALTHY, Kind.ETCD_DEADLINE)) or scene.is_many(failures, 1)


def _is_out_of_reach(refused: EvidenceSet, scene: Scene) -> bool:
    """One member that refuses connections is being replaced, and the others serve meanwhile."""
    if refused.count < FEW:
        return False
    writes = [
        scene.coverage.fast_writes(each, refused.start, refused.end) for each in refused.instances
    ]
    if min(writes) >= refused.length // (2 * SECOND) > 0:
        return False
    remote = [each for each in refused.names("address") if not each.startswith(LOOPBACK)]
    return len(remote) != 1 or refused.of(reason="call").count >= FEW


def _usual(evidence: EvidenceSet, scene: Scene) -> Episode:
    return Episode(
        kind="etcd",
        evidence=evidence,
        instances=evidence.where(lambda each: each.service != ETCD).instances,
        is_major=False,
        is_chronic=True,
        what=f"now and then, {_effect(evidence, [], scene)}",
        next="Watch etcd's disk (etcd_disk_wal_fsync_duration_seconds) if this grows.",
    )


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    of_servers = evidence.where(lambda each: each.service != ETCD)
    # A cancelled call says nothing by itself, so it does not make a replica one of those hit.
    hit = of_servers.where(lambda each: each.kind is not Kind.ETCD_CANCELLED).instances
    finding = etcd_reasons.stated(evidence, scene) or etcd_reasons.presumed(of_servers, hit, scene)
    shown = evidence.of(Kind.ETCD_WAIT, *_OF_SERVERS, *_SLOW_CALLS, is_presumed=False)
    is_logged = finding.is_stated or shown.without(shown.of(Kind.ETCD_DEADLINE))
    effect = _effect(evidence, hit, scene)
    what, more = effect, finding.text and f"{finding.text[0].upper()}{finding.text[1:]}."
    if finding.is_stated or not effect:
        what, more = finding.text + (f", and {effect}" if effect else ""), ""
    return Episode(
        kind="etcd",
        evidence=evidence,
        instances=hit,
        is_major=_is_major(evidence, scene),
        is_presumed=finding.is_presumed or not is_logged,
        reason=finding.reason,
        subject=finding.member,
        what=what or "etcd was slow",
        more=more,
        next=etcd_reasons.next_step(finding.reason, scene),
    )


def _effect(evidence: EvidenceSet, hit: list[str], scene: Scene) -> str:
    waits, slow_calls = evidence.of(Kind.ETCD_WAIT), evidence.of(*_SLOW_CALLS)
    effects = []
    if waits:
        longest = words.format_duration(waits.longest)
        effects.append(
            f"{counted(waits.count, 'request')} waited for etcd (the slowest took {longest})"
        )
    for kind, noun, what in (
        (Kind.ETCD_ERROR, "call", "to etcd failed"),
        (Kind.ETCD_DEADLINE, "call", "to etcd ran out of time"),
        (Kind.ETCD_UNREACHABLE, "attempt", "to connect to etcd failed"),
    ):
        if number := evidence.of(kind).failures:
            effects.append(f"{counted(number, noun)} {what}")
    if checks := evidence.of(Kind.ETCD_UNHEALTHY):
        effects.append(
            "the health check of etcd failed"
            if checks.lines
            else "a health check failed after 2 s, the timeout of its etcd check"
        )
    if not effects and slow_calls:
        longest = words.format_duration(slow_calls.longest)
        return f"etcd logged {counted(slow_calls.count, 'slow call')} of up to {longest}"
    return words.listed(effects) + scene.on(hit) if effects else ""


def is_stated_by_a_member(etcd: Episode) -> bool:
    return etcd.reason in ("disk", "election", "peer", "defragmentation", "full", "quorum")


ETCD_TROUBLE = Detector(
    kind="etcd",
    rule="Two or more requests waited for etcd, or its errors, health check or log say so",
    find=find,
    describe=describe,
)
