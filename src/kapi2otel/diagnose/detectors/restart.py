"""A component stopped, crashed or could not start."""

from collections.abc import Iterator
from itertools import pairwise

from kapi2otel.diagnose.citations import cite
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.detectors.lives import STARTS, as_their_own, interruptions, logged_at, named
from kapi2otel.diagnose.episode import Citation, Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BACK_OFF, BLIP, FEW, START_UP, TRAIL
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
Loop = list[EvidenceSet]  # one interruption of a process, or the crashes of a crash loop
_LACKED = {
    "open_files": (
        "file descriptors",
        "Raise its limit of open files, and find who holds so many connections.",
    ),
    "memory": (
        "memory",
        "Give it more memory, and look for large lists just before "
        "(kapi2otel requests --where verb=list --by user,resource).",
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
    deaths = [_death_in(loop) for loop in loops if _is_a_logged_death(loop)]
    quotes = cite(deaths, scene.store) if deaths else {}
    for number, (loop, *others) in enumerate(_on_one_host(loops)):
        episode = _describe(loop, quotes, scene)
        if others:
            _add_others(episode, others)
        elif _can_be_dated(episode) and number < _MOST_DATED:
            episode.start = _last_entry(loop[0].items[0], scene) or episode.start
        yield episode


def _can_be_dated(episode: Episode) -> bool:
    """A member of etcd logs so little that its last line says nothing of when it was killed."""
    return episode.is_presumed and episode.reason == "crash" and episode.subject != ETCD


def _on_one_host(loops: list[Loop]) -> list[list[Loop]]:
    """Join those that stopped or started together. The one that says most about it comes first."""
    events: list[list[Loop]] = []
    for loop in sorted(
        loops, key=lambda each: (not _is_a_logged_death(each), _is_a_crash(each[0]))
    ):
        joinable = () if _is_a_logged_death(loop) else events
        event = next((each for each in joinable if _goes_with(loop, each)), None)
        if event:
            event.append(loop)
        else:
            events.append([loop])
    return events


def _goes_with(loop: Loop, event: list[Loop]) -> bool:
    own, service = loop[0], loop[0].items[0].service
    if any(service == each[0].items[0].service for each in event):
        return False
    starts, stops = own.of(*STARTS), own.of(Kind.STOPPING)
    for other in (interruption for each in event for interruption in each):
        if starts and other.of(*STARTS).overlapping(starts.start - START_UP, starts.end + START_UP):
            return True
        if stops and other.of(Kind.STOPPING).overlapping(stops.start - BLIP, stops.end + BLIP):
            return True
    return False


def _add_others(episode: Episode, others: list[Loop]) -> None:
    theirs = EvidenceSet.union(interruption for loop in others for interruption in loop)
    everyone = words.listed([*episode.services, *theirs.names("service")])
    if episode.reason == "shutdown":
        episode.what, episode.next = f"{everyone} stopped together, as when their host does", ""
    elif episode.is_presumed:
        episode.what = f"{everyone} started anew together, as after a reboot of their host"
        episode.reason, episode.next = "reboot", "Read the end of the host's previous journal."
    episode.evidence += theirs
    episode.instances = episode.evidence.instances
    episode.start, episode.end = episode.evidence.start, episode.evidence.end


def _is_a_logged_death(loop: Loop) -> bool:
    return _is_a_crash(loop[0]) and any(each.of(Kind.CRASHED) for each in loop)


def _death_in(loop: Loop) -> Evidence:
    """A process's own last word says more than its supervisor's, which has only whole seconds."""
    crashes = next(crashes for each in loop if (crashes := each.of(Kind.CRASHED)))
    at_once = crashes.overlapping(crashes.start, crashes.start + TRAIL)
    return min(at_once, key=lambda each: each.is_by_the_host)


def _given_up(scene: Scene) -> EvidenceSet:
    return EvidenceSet.union(
        scene.of(Kind.LEASE_LOST).during(each.start, each.end + TRAIL).of(instance=each.instance)
        for each in scene.of(Kind.LEASE_GIVEN_UP).items
    )


def _loops(interruptions: list[EvidenceSet]) -> Iterator[Loop]:
    """Join the crashes of a crash loop. A clean stop stands alone."""
    loop: Loop = []
    for each in interruptions:
        is_again = loop and each.start - loop[-1].end <= BACK_OFF + _STARTING
        if loop and not (is_again and _is_a_crash(each) and _is_a_crash(loop[-1])):
            yield loop
            loop = []
        loop.append(each)
    yield loop


def _is_a_crash(interruption: EvidenceSet) -> bool:
    """One that was asked to stop may still die on the way out."""
    first = _first(interruption)
    at_once = interruption.of(Kind.CRASHED).during(first.start, first.start + TRAIL)
    is_on_the_way_out = first.kind is Kind.STOPPING and not at_once.names("reason")
    return not is_on_the_way_out and bool(
        interruption.of(Kind.CRASHED, Kind.STARTED, Kind.PREPARING)
    )


def _first(interruption: EvidenceSet) -> Evidence:
    return min(interruption.items, key=logged_at)


def _last_entry(start: Evidence, scene: Scene) -> int | None:
    """Return when a process that was killed was last heard of."""
    names = {"service": literal(start.service), "instance": literal(start.instance)}
    last: int | None = scene.store.value(_LAST_ENTRY.format(before=start.start - SECOND, **names))
    return last


def _describe(loop: Loop, quotes: dict[Evidence, Citation], scene: Scene) -> Episode:
    evidence, first = EvidenceSet.union(loop), _first(loop[0])
    crashes, who = evidence.of(Kind.CRASHED), named(first.service, first.instance)
    is_a_crash, reason = _is_a_crash(loop[0]), None
    if is_a_crash and crashes:
        death = _death_in(loop)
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
        next_step = "Its pod's last state and the host's journal say what ended it."
    elif first.kind is Kind.STOPPING:
        reason, what = "shutdown", f"{who} shut down in good order"
        next_step = "If no one meant it to, the log of the kubelet or of systemd says who asked."
    else:
        what = f"{who} made the requests that it makes only as it starts"
        next_step = "Add that replica's own log, which shows how it ended."
    back, more = loop[-1].of(*STARTS), []
    if back and len(loop) == 1 and first.kind not in STARTS:
        away = max(0, back.start - first.start)
        more.append(f"It started again {words.format_duration(away)} later.")
    if upgrade := upgrade_in(evidence, scene):
        more.append(f"It went from {upgrade[0]} to {upgrade[1]}.")
    is_presumed = first.kind in STARTS and not crashes
    # One start with no stop before it shows no harm. What follows from it may.
    is_harm = is_a_crash and (bool(crashes) or len(loop) >= FEW)
    # Another container of it may have lost the lines of its start.
    is_heard_later = any(
        each.service == first.service and each.last > evidence.end + START_UP
        for each in scene.coverage.instances
        if each.name == first.instance or each.first > evidence.end
    )
    return Episode(
        kind="restart",
        evidence=evidence,
        is_major=is_harm and first.service in CONTROL_PLANE,
        is_presumed=is_presumed,
        is_ongoing=is_a_crash and not (back or is_heard_later),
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
    for alike in as_their_own(evidence).grouped_by("service", "instance", "reason"):
        for burst in alike.bursts(BACK_OFF):
            first = burst.items[0]
            was_killed = first.reason == "memory" and first.is_by_the_host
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
