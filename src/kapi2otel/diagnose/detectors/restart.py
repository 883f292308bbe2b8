"""A component stopped, crashed or could not start."""

from collections.abc import Iterator
from itertools import pairwise

from kapi2otel.diagnose.citations import cite
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.detectors.lives import (
    OF_THE_HOST,
    STARTS,
    as_their_own,
    interruptions,
    named,
)
from kapi2otel.diagnose.episode import Citation, Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BACK_OFF, TRAIL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROL_PLANE, ETCD, SERVES_THE_API
from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.store.schema import literal
from kapi2otel.store.views import ENTRIES

# A start that fails does so within this time: the apiserver waits 20 s for etcd.
_STARTING = MINUTE
_LAST_ENTRY = f"""
SELECT max(last) FROM {ENTRIES} WHERE service = {{service}} AND instance = {{instance}}
    AND last BETWEEN {{before}} - {BACK_OFF} AND {{before}}
"""
_MOST_DATED = 100  # kills, since each takes a query
_LACKED = {
    "open_files": (
        "file descriptors",
        "Raise its limit of open files, and find who holds so many connections.",
    ),
    "memory": (
        "memory",
        "Give it more memory, and look for large lists just before: "
        "kapi2otel requests --where verb=list --by user,resource.",
    ),
    "disk_space": ("disk space", "Free space on that disk, and find what filled it."),
}


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    lost = scene.of(Kind.LEASE_LOST).without(_given_up(scene))
    by_process: dict[tuple[str, str], list[EvidenceSet]] = {}
    for each in interruptions(scene):
        first = each.items[0]
        # To exit is how a controller steps down. Only an apiserver that goes with it is news.
        stepped_down = lost.during(each.start - BACK_OFF, each.start + TRAIL)
        if first.service in SERVES_THE_API or not stepped_down.of(instance=first.instance):
            by_process.setdefault((first.service, first.instance), []).append(each)
    loops = [loop for some in by_process.values() for loop in _loops(some)]
    deaths = [
        each.of(Kind.CRASHED).items[0] for loop in loops for each in loop if each.of(Kind.CRASHED)
    ]
    quotes = cite(deaths, scene.store) if deaths else {}
    for number, loop in enumerate(loops):
        episode = _describe(loop, quotes, scene)
        if episode.is_presumed and episode.is_major and number < _MOST_DATED:
            episode.start = _last_entry(loop[0].items[0], scene) or episode.start
        yield episode


def _given_up(scene: Scene) -> EvidenceSet:
    return EvidenceSet.union(
        scene.of(Kind.LEASE_LOST).during(each.start, each.end + TRAIL).of(instance=each.instance)
        for each in scene.of(Kind.LEASE_GIVEN_UP).items
    )


def _loops(interruptions: list[EvidenceSet]) -> Iterator[list[EvidenceSet]]:
    """Join the crashes of a crash loop. A clean stop stands alone."""
    loop: list[EvidenceSet] = []
    for each in interruptions:
        is_again = loop and each.start - loop[-1].end <= BACK_OFF + _STARTING
        if loop and not (is_again and _is_a_crash(each) and _is_a_crash(loop[-1])):
            yield loop
            loop = []
        loop.append(each)
    yield loop


def _is_a_crash(interruption: EvidenceSet) -> bool:
    """One that was asked to stop may still die on the way out."""
    first = interruption.items[0]
    is_on_the_way_out = first.kind is Kind.STOPPING and not interruption.of(Kind.CRASHED).during(
        first.start, first.start + TRAIL
    ).where(lambda each: each.reason)
    return not is_on_the_way_out and bool(
        interruption.of(Kind.CRASHED, Kind.STARTED, Kind.PREPARING)
    )


def _last_entry(start: Evidence, scene: Scene) -> int | None:
    """Return when a process that was killed was last heard of."""
    names = {"service": literal(start.service), "instance": literal(start.instance)}
    last: int | None = scene.store.value(_LAST_ENTRY.format(before=start.start - SECOND, **names))
    return last


def _describe(loop: list[EvidenceSet], quotes: dict[Evidence, Citation], scene: Scene) -> Episode:
    evidence, first = EvidenceSet.union(loop), loop[0].items[0]
    crashes, who = evidence.of(Kind.CRASHED), named(first.service, first.instance)
    is_a_crash, reason = _is_a_crash(loop[0]), None
    if is_a_crash and crashes:
        death = next(each for each in crashes.items if each in quotes)
        is_at_the_start = _is_at_the_start(death, scene)
        reason = "cannot_start" if is_at_the_start else "crash"
        says = words.shortened(quotes[death].says, 200).rstrip(".")
        what = f"{who} {'could not start' if is_at_the_start else 'died'}: {says}"
        next_step = (
            "Mend what that error names." if is_at_the_start else "Read the lines before that one."
        )
        if death.reason == "etcd":
            next_step = "It could not reach etcd as it started. Check etcd, and the path to it."
    elif is_a_crash:
        reason, what = "crash", f"{who} started again with no shutdown before it, as after a kill"
        next_step = "Look for an OOM kill in the kernel's log, and in the pod's last state."
    elif first.kind is Kind.STOPPING:
        reason, what = "shutdown", f"{who} shut down in good order"
        next_step = "If no one meant it to, look for a failed liveness probe in the kubelet's log."
    else:
        what = f"{who} made the requests that it makes only as it starts"
        next_step = "Add that replica's own log, which shows how it ended."
    back, more = loop[-1].of(*STARTS), []
    if back and len(loop) == 1 and first.kind not in STARTS:
        more.append(f"It started again {words.format_duration(back.start - first.start)} later.")
    if upgrade := upgrade_in(evidence, scene):
        more.append(f"It went from {upgrade[0]} to {upgrade[1]}.")
    is_presumed = first.kind in STARTS and not crashes
    # The others serve meanwhile. If they did not, that is an episode of its own.
    is_one_member = first.service == ETCD and is_presumed and len(loop) == 1
    return Episode(
        kind="restart",
        evidence=evidence,
        is_major=is_a_crash and first.service in CONTROL_PLANE and not is_one_member,
        is_presumed=is_presumed,
        is_ongoing=is_a_crash and not back,
        occurrences=len(crashes.bursts(TRAIL)) or len(loop),
        subject=first.service,
        reason=reason,
        what=what,
        more=" ".join(more),
        next=next_step,
    )


def _is_at_the_start(death: Evidence, scene: Scene) -> bool:
    def recent(since: int, *kinds: Kind) -> EvidenceSet:
        return scene.of(*kinds).during(since, death.start).of(instance=death.instance)

    if started := recent(death.start - _STARTING, Kind.PREPARING, Kind.STARTED):
        return bool(death.reason) or not recent(started.end, Kind.SERVING)
    # An error of the start may also end a process that had been running.
    return bool(death.reason) and not recent(0, Kind.SERVING)


def upgrade_in(evidence: EvidenceSet, scene: Scene) -> tuple[str, str] | None:
    """Return the versions before and after a restart, if they differ."""
    first = evidence.items[0]
    if first.service in SERVES_THE_API:
        versions = [each for each in scene.versions if each.instance == first.instance]
        for old, new in pairwise(versions):
            if evidence.start - MINUTE <= new.since <= evidence.end + MINUTE:
                return old.version, new.version
    starts = scene.of(Kind.STARTED).of(service=first.service, instance=first.instance)
    before = [each.version for each in starts.overlapping(0, evidence.start - 1) if each.version]
    after = evidence.of(Kind.STARTED).commonest("version")
    return (before[-1], after) if before and after and before[-1] != after else None


def _find_exhausted(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    evidence = scene.of(Kind.EXHAUSTED)
    kills = {each.second_id for each in evidence.items if each.service in OF_THE_HOST}
    for alike in as_their_own(evidence).grouped_by("service", "instance", "reason"):
        for burst in alike.bursts(BACK_OFF):
            first = burst.items[0]
            was_killed = first.reason == "memory" and first.second_id in kills
            verb = "was killed for want of" if was_killed else "ran out of"
            lacked, next_step = _LACKED[first.reason]
            yield Episode(
                kind="exhausted",
                evidence=burst,
                is_major=first.service in CONTROL_PLANE,
                subject=first.service,
                reason=first.reason,
                what=f"{named(first.service, first.instance)} {verb} {lacked}",
                next=next_step,
            )


RESTART = Detector(
    kind="restart",
    rule="A component logged its shutdown or its death, or started again without logging an end",
    find=find,
)
EXHAUSTED = Detector(
    kind="exhausted",
    rule="A component ran out of something, or the kernel killed it for its memory",
    find=_find_exhausted,
)
