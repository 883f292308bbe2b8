"""Why etcd was slow. No reason is better than a guess."""

from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from kapi2otel.diagnose.detectors.lives import named
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BLIP, FEW, LONG, RETRY_GAP, TRAIL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import ETCD
from kapi2otel.model.units import MS, SECOND
from kapi2otel.model.words import counted

_NEXT: dict[str | None, str] = {
    None: "Add the log of every etcd member for this time, to learn why. If they show nothing, "
    "check whether etcd was frozen or starved of CPU, and the network to it.",
    "unavailable": "Check that a quorum of etcd was up and reachable.",
    "link": "Check the network from that replica to etcd, and the member that it talks to.",
    "disk": "Check the latency of that disk (etcd_disk_wal_fsync_duration_seconds), and what else "
    "wrote to it.",
    "election": "Find out why the leader went: a restart, a pause, its disk or its network.",
    "peer": "Check the round trips between members (etcd_network_peer_round_trip_time_seconds), "
    "and their CPU.",
    "defragmentation": "Defragment one member at a time, and take it out of service meanwhile.",
    "expensive_read": "Find who lists so much (kapi2otel requests --where verb=list), and make "
    "it use a limit or an informer.",
    "quorum": "Bring back a majority of the members, or the network between them.",
    "cut_off": "Writes succeeded meanwhile. Check the network from that member to the others.",
    "overload": "etcd was over 5,000 entries behind in applying writes. Find who wrote so much "
    "(kapi2otel requests --where verb=write --by user), and check its disk and CPU.",
    "full": "Compact and defragment etcd, disarm its NOSPACE alarm, and find what filled it.",
}

_NEXT_IF_MEMBERS_ARE_SILENT = (
    "Check whether etcd was frozen or starved of CPU, and the network to it."
)

_NEARBY = SECOND
# A cluster that starts elects its first leader within a few election timeouts.
_FIRST_ELECTION = 15 * SECOND
_BLOCKED_APPLY = 300 * MS
_HINTS = (Kind.LATE_HEARTBEAT, Kind.SLOW_APPLY, Kind.LARGE_READ, Kind.SLOW_RAFT, Kind.SLOW_SYNC)


class Finding(NamedTuple):
    reason: str | None
    text: str  # a clause
    member: str | None = None
    is_presumed: bool = False
    is_stated: bool = False  # by the lines of a member


class Members:
    """What the members of etcd logged."""

    def __init__(self, scene: Scene) -> None:
        self._hints = scene.of(*_HINTS)
        self.events = EvidenceSet(
            [*_elections(scene), *_defragmentations(scene), *_deadlocks(scene)]
        )

    def explanation_of(self, burst: EvidenceSet) -> EvidenceSet:
        """Return the members' lines from its time that are no trouble alone, but say why."""
        near = self._hints.during(burst.start - _NEARBY, burst.end + _NEARBY)
        return near.where(lambda each: each.start >= burst.start - 3 * _NEARBY)


def _elections(scene: Scene) -> Iterator[Evidence]:
    """Yield the lines of elections, but for a cluster's first, and a leader's clean handover."""
    starts, gone = scene.of(Kind.MEMBER_ID), scene.of(Kind.LEADER_GONE)
    for each in scene.of(Kind.LEADER_GONE, Kind.NEW_LEADER).items:
        since = each.start - _FIRST_ELECTION
        is_first = starts.overlapping(since, each.end) and not gone.overlapping(since, each.end)
        is_clean = scene.of(Kind.HANDOVER).overlapping(each.start - TRAIL, each.end + TRAIL)
        if not is_first and not is_clean:
            yield each


def _defragmentations(scene: Scene) -> list[Evidence]:
    """Return each as one piece of evidence, from its first line to its last."""
    found: list[Evidence] = []
    for of_one in scene.of(Kind.DEFRAGMENTING, Kind.DEFRAGMENTED).grouped_by("instance"):
        is_open = False
        for each in of_one.items:
            if each.kind is Kind.DEFRAGMENTING:
                found.append(copy(each))
                is_open = True
            elif is_open:
                found[-1].end, is_open = each.end, False
    return found


def _deadlocks(scene: Scene) -> Iterator[Evidence]:
    """Yield each stretch in which a member stood for election again and again, and no one won."""
    won = scene.of(Kind.NEW_LEADER, Kind.LEADER_KNOWN)
    for of_one in scene.of(Kind.CAMPAIGN).bursts_of_each("instance", RETRY_GAP):
        # It may be restarted in between, so only a leader ends the stretch.
        terms = groupby(of_one.items, lambda each: bisect_left(won.reached, each.start))
        for burst in (EvidenceSet(campaigns) for _, campaigns in terms):
            if burst.count >= FEW and burst.length >= _FIRST_ELECTION:
                yield replace(burst.items[0], end=burst.end, count=burst.count)


def had_no_quorum(evidence: EvidenceSet, scene: Scene) -> bool:
    """A member that is cut off campaigns too, while the others keep their leader and serve."""

    def was_served(campaign: Evidence) -> bool:
        start, end = campaign.start + TRAIL, campaign.end - TRAIL
        return any(scene.coverage.fast_writes(each.name, start, end) for each in scene.servers)

    return not all(map(was_served, evidence.of(Kind.CAMPAIGN).items))


def stated(evidence: EvidenceSet, scene: Scene) -> Finding | None:
    """Return the first reason that the members' lines give. Each explains away those after it."""
    syncs, large = evidence.of(Kind.SLOW_SYNC), evidence.of(Kind.LARGE_READ)
    if evidence.of(Kind.ETCD_ERROR, reason="full"):
        return Finding("full", "etcd's database was full", is_stated=True)
    if campaigns := evidence.of(Kind.CAMPAIGN):
        text = f"{words.some(campaigns.instances)} stood for election in vain"
        missed = scene.of(Kind.PEER_UNREACHABLE).during(campaigns.start, campaigns.end + BLIP)
        if peers := missed.names("address"):
            text += f", and could not reach {words.some(peers)}"
        member = campaigns.only("instance")
        if had_no_quorum(evidence, scene):
            return Finding("quorum", f"etcd had no quorum: {text}", member, is_stated=True)
        return Finding("cut_off", f"a member of etcd was cut off: {text}", member, is_stated=True)
    if busy := evidence.of(Kind.DEFRAGMENTING):
        return _of("defragmentation", busy, "served nothing while it was defragmented")
    election = evidence.of(Kind.LEADER_GONE, Kind.NEW_LEADER)
    # One slow sync beside an election may be the pause that caused both.
    if syncs.count > bool(election):
        return _of(
            "disk", syncs, f"took up to {words.format_duration(syncs.longest)} to sync its disk"
        )
    if election:
        old = election.of(Kind.LEADER_GONE).commonest("subject")
        old = scene.of(Kind.MEMBER_ID).of(subject=old).commonest("instance") or old
        text = f"etcd lost its leader, {old}" if old else "etcd elected a new leader"
        return Finding("election", text, old, is_stated=True)
    if large.count >= 2:
        return _of("expensive_read", large, f"served {counted(large.count, 'very large read')}")
    late, applies = evidence.of(Kind.LATE_HEARTBEAT), evidence.of(Kind.SLOW_APPLY)
    blocked = applies.where(lambda each: each.longest >= _BLOCKED_APPLY)
    if late.count >= 4 or blocked.count >= 2:
        what = "was late with heartbeats or writes, as with a slow disk or too little CPU"
        return _of("disk", late + blocked, what)._replace(is_presumed=True)
    # Without every member's log, the slow one may be the one that is missing.
    if (
        evidence.of(Kind.SLOW_RAFT).count >= 2
        and len(scene.etcd_members) >= 3
        and applies.count < 2
    ):
        text = "etcd's members waited for each other, though none logged a slow disk"
        return Finding("peer", text, is_presumed=True, is_stated=True)
    return None


def _of(reason: str, evidence: EvidenceSet, what: str) -> Finding:
    members = evidence.instances
    who = f"etcd on each of {words.some(members)}" if len(members) > 1 else named(ETCD, members[0])
    return Finding(reason, f"{who} {what}", evidence.only("instance"), is_stated=True)


def presumed(evidence: EvidenceSet, hit: list[str], scene: Scene) -> Finding:
    """Return what the apiservers' side shows, where no member gives a reason."""
    if not hit:
        return Finding(None, "")
    if evidence.of(Kind.ETCD_ERROR, reason="election"):
        return Finding("election", "it answered that it had no leader, or had changed it")
    if evidence.of(Kind.ETCD_ERROR, reason="overload"):
        return Finding("overload", "it answered that it had too many requests")
    others = [name for name in scene.replicas(evidence.start, evidence.end) if name not in hit]
    worst = max(evidence.items, key=lambda each: each.longest)
    # A call that ran out of time has no logged start, but had been waiting.
    start, end = min(worst.start, worst.end - LONG), worst.end
    serving = [name for name in others if scene.coverage.fast_writes(name, start, end) >= 2]
    if serving and worst.longest >= SECOND:
        text = f"meanwhile {words.some(serving)} wrote to etcd as usual, so etcd itself was serving"
        return Finding("link", text, is_presumed=True)
    if others:
        return Finding(None, f"the input shows no such trouble on {words.some(others)}")
    if scene.etcd_members:
        return Finding(None, "the members' logs give no reason")
    if evidence.of(Kind.ETCD_ERROR, Kind.ETCD_UNREACHABLE):
        return Finding("unavailable", "")
    if len(hit) > 1 and (evidence.longest >= LONG or evidence.of(Kind.ETCD_DEADLINE)):
        return Finding("unavailable", "every replica was hit at once", is_presumed=True)
    return Finding(None, "")


def next_step(reason: str | None, scene: Scene) -> str:
    if reason is None and scene.etcd_members:
        return _NEXT_IF_MEMBERS_ARE_SILENT
    is_unexplained = reason == "unavailable" and not scene.etcd_members
    return _NEXT[reason] + (" Its members' logs may say why it was not." if is_unexplained else "")
