"""Why etcd was slow. No reason is better than a guess."""

from dataclasses import dataclass, field, replace

from kapi2otel.diagnose.episode import Scene
from kapi2otel.diagnose.spells import Spell, Spells
from kapi2otel.diagnose.symptoms import LONG
from kapi2otel.model import words
from kapi2otel.model.places import ETCD
from kapi2otel.model.signs import Sign
from kapi2otel.model.units import MS, SECOND
from kapi2otel.model.words import counted

NEXT: dict[str | None, str] = {
    None: "Add the log of every etcd member for this time, to learn why. If they show nothing, "
    "check whether etcd was frozen or starved of CPU, and the network to it.",
    "unavailable": "Check that a quorum of etcd was up and reachable, and add its members' logs.",
    "link": "Check the network from that replica to etcd, and the member that it talks to.",
    "disk": "Check the latency of that disk (etcd_disk_wal_fsync_duration_seconds), and what else "
    "wrote to it.",
    "election": "Find out why the leader went: a restart, a pause, its disk or its network.",
    "peer": "Check the round trips between members (etcd_network_peer_round_trip_time_seconds), "
    "and their CPU.",
    "defragmentation": "Defragment one member at a time, and take it out of service meanwhile.",
    "expensive_read": "Find who lists so much (kapi2otel requests --where verb=list), and make "
    "it use a limit or an informer.",
    "full": "Compact and defragment etcd, disarm its NOSPACE alarm, and find what filled it.",
}

NEXT_IF_MEMBERS_ARE_SILENT = (
    "Check whether etcd was frozen or starved of CPU, and the network to it. Add the log of any "
    "member that is missing."
)

_NEARBY = SECOND
# A cluster that starts elects its first leader within a few election timeouts.
_FIRST_ELECTION = 15 * SECOND
_BLOCKED_APPLY = 300 * MS


@dataclass
class Finding:
    reason: str | None
    text: str
    member: str | None = None
    is_presumed: bool = False
    evidence: Spells = field(default_factory=lambda: Spells([]))


class Members:
    """What the members of etcd logged."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.count = sum(service == ETCD for service, _ in scene.instances)
        starts = scene.of(Sign.MEMBER_STARTED)
        self._names = {spell.symptom.subject: spell.symptom.instance for spell in starts.spells}
        gone = scene.of(Sign.LEADER_GONE)
        self.elections = gone + scene.of(Sign.NEW_LEADER).where(
            lambda spell: (
                not starts.during(spell.start - _FIRST_ELECTION, spell.end)
                or gone.during(spell.start - _FIRST_ELECTION, spell.end)
            )
        )
        self.defragmentations = Spells(_defragmentations(scene))
        self._slow = scene.of(
            *(Sign.SLOW_SYNC, Sign.LATE_HEARTBEAT, Sign.SLOW_APPLY),
            *(Sign.SLOW_READ, Sign.LARGE_READ, Sign.SLOW_RAFT),
        )

    def explain(self, run: Spells) -> Finding | None:
        """The first that holds is the reason: each explains away those after it."""
        near = self._slow.during(run.start - _NEARBY, run.end + _NEARBY)
        syncs, large = near.of(Sign.SLOW_SYNC), near.of(Sign.LARGE_READ)
        if full := run.of(Sign.ETCD_ERROR, detail="full"):
            return Finding("full", "Its database is full, so it refuses writes.", evidence=full)
        if busy := run.of(Sign.DEFRAGMENTING):
            return self._of(
                "defragmentation", busy, "was defragmenting, and served nothing meanwhile"
            )
        election = run.of(Sign.LEADER_GONE, Sign.NEW_LEADER)
        # One slow sync beside an election may be the pause that caused both.
        if syncs.count > bool(election):
            return self._of(
                "disk", syncs, f"took up to {words.nanoseconds(syncs.longest)} to sync its log"
            )
        if election:
            old = election.of(Sign.LEADER_GONE).commonest("subject")
            old = self._names.get(old or "", old)
            text = f"etcd lost its leader, {old}." if old else "etcd elected a new leader."
            return Finding("election", text, old, evidence=election)
        if large.count >= 2:
            return self._of(
                "expensive_read", large, f"served {counted(large.count, 'very large read')}"
            )
        late = near.of(Sign.LATE_HEARTBEAT)
        blocked = near.of(Sign.SLOW_APPLY).where(lambda spell: spell.longest >= _BLOCKED_APPLY)
        if late.count >= 4 or blocked.count >= 2:
            what = "was late with heartbeats or writes, as with a slow disk or too little CPU"
            return replace(self._of("disk", late + blocked, what), is_presumed=True)
        # Without every member's log, the slow one may be the one that is missing.
        raft = near.of(Sign.SLOW_RAFT)
        if raft.count >= 2 and self.count >= 3 and near.of(Sign.SLOW_APPLY).count < 2:
            text = "Its members waited for each other, and none logged a slow disk."
            return Finding("peer", text, is_presumed=True, evidence=raft)
        return None

    def _of(self, reason: str, evidence: Spells, what: str) -> Finding:
        members, named = evidence.instances, self._scene.named(evidence.instances)
        if len(members) == 1:
            return Finding(reason, f"The member {named} {what}.", members[0], evidence=evidence)
        return Finding(reason, f"Each of {named} {what}.", evidence=evidence)


def _defragmentations(scene: Scene) -> list[Spell]:
    """Return each as one spell, from its first line to its last."""
    spells: list[Spell] = []
    for run in scene.of(Sign.DEFRAGMENTING, Sign.DEFRAGMENTED).grouped_by("instance"):
        is_open = False
        for spell in run.spells:
            if spell.symptom.sign is Sign.DEFRAGMENTING:
                spells.append(replace(spell))
                is_open = True
            elif is_open:
                spells[-1].end, is_open = spell.end, False
    return spells


def from_servers(run: Spells, hit: list[str], scene: Scene, members: Members) -> Finding:
    """Return what the apiservers' side shows, where no member gives a reason."""
    if not hit:
        return Finding(None, "")
    if run.of(Sign.ETCD_ERROR, detail="election"):
        return Finding("election", "etcd said that it had no leader, or had changed it.")
    others = [name for name in scene.replicas(run.start, run.end) if name not in hit]
    worst = max(run.spells, key=lambda spell: spell.longest)
    # A call that ran out of time has no logged start, but had been waiting.
    start, end = min(worst.start, worst.end - LONG), worst.end
    serving = [name for name in others if scene.load.fast_writes.within(name, start, end) >= 2]
    if serving and worst.longest >= SECOND:
        text = (
            f"Meanwhile {scene.named(serving)} wrote to etcd as usual, so etcd itself was serving."
        )
        return Finding("link", text, is_presumed=True)
    if others:
        return Finding(None, f"The input shows no such trouble on {scene.named(others)}.")
    if members.count:
        return Finding(None, "The members' logs give no reason.")
    if run.of(Sign.ETCD_ERROR, Sign.ETCD_UNREACHABLE):
        return Finding("unavailable", "")
    if len(hit) > 1 and (run.longest >= LONG or run.of(Sign.ETCD_DEADLINE)):
        return Finding("unavailable", "Every replica was hit at once.", is_presumed=True)
    return Finding(None, "")
