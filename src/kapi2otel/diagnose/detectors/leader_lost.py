"""Leaders could not renew their leases in time, and stepped down."""

from collections.abc import Iterator

from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.detectors.lives import named
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import EvidenceSet, Intervals
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BLIP, FEW, TRAIL
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROL_PLANE, CONTROLLERS
from kapi2otel.model.units import SECOND

_TOGETHER = 30 * SECOND  # leaders that one outage cuts off have deadlines of different lengths
_NEXT = "Check what kept its requests from being answered, and that a new leader took over."
_DEADLINES = """
SELECT lease, client, max(lease_deadline) FROM all_requests WHERE lease <> '' GROUP BY ALL
"""


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    given_up = scene.of(Kind.LEASE_GIVEN_UP)
    lost = scene.of(Kind.LEASE_LOST).where(
        lambda each: not given_up.during(each.start - TRAIL, each.end).of(instance=each.instance)
    )
    for burst in lost.bursts(_TOGETHER):
        warnings = scene.of(Kind.LEASE_TROUBLE).during(burst.start - BLIP, burst.end)
        own = (warnings.of(instance=instance) for instance in burst.instances)
        yield describe(EvidenceSet.union([burst, *own]), scene)
    yield from _presumed(scene, lost)


def _lease_of(evidence: EvidenceSet) -> str:
    service = evidence.items[0].service
    usual = f"kube-system/{service}" if service in CONTROLLERS else ""
    return evidence.commonest("subject") or usual


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    leaders = evidence.of(Kind.LEASE_LOST).grouped_by("service", "instance")
    leases = list(dict.fromkeys(filter(None, map(_lease_of, leaders))))
    first = leaders[0].items[0]
    what = (
        f"{named(first.service, first.instance)} could not renew "
        f"{words.some(leases) or 'its lease'} in time, and stepped down"
    )
    if len(leaders) > 1:
        what = (
            f"{len(leaders):,} leaders could not renew their leases in time: {words.some(leases)}"
        )
    is_of_kubernetes = any(each.items[0].service in CONTROL_PLANE for each in leaders)
    return Episode(
        kind="leader_lost",
        evidence=evidence,
        # An add-on may lose its lease for reasons of its own.
        is_major=is_of_kubernetes or len(leaders) >= FEW,
        subject=leases[0] if len(leases) == 1 else None,
        what=what.removesuffix(": "),
        next=_NEXT,
    )


def _presumed(scene: Scene, lost: EvidenceSet) -> Iterator[Episode]:
    """Find the leaders whose calls hung or failed for a whole deadline, as the apiserver saw it."""
    calls = scene.of(Kind.LEASE_CALL)
    deadlines = (
        {(lease, client): n for lease, client, n in scene.store.all(_DEADLINES)} if calls else {}
    )
    overdue = []
    for of_one in calls.grouped_by("subject", "client"):
        lease, client = of_one.items[0].subject, of_one.items[0].client
        for burst in of_one.bursts(TRAIL):
            logged = lost.during(burst.start, burst.end + TRAIL)
            is_known = logged and (logged.of(subject=lease) or _lease_of(logged) in (lease, ""))
            if burst.length >= 0.99 * deadlines[lease, client] and not is_known:
                overdue.append(burst)
    for chain in Intervals(overdue).chains(0):
        evidence = EvidenceSet.union(chain)
        leases, clients = evidence.names("subject"), evidence.names("client")
        programs = sorted({client.partition("/")[0] for client in clients})
        yield Episode(
            kind="leader_lost",
            evidence=evidence,
            instances=programs,
            is_major=not set(programs).isdisjoint(CONTROL_PLANE) or len(leases) >= FEW,
            is_presumed=True,
            subject=evidence.only("subject"),
            what=f"calls by {words.some(programs)} for the lease {words.some(leases)} hung or "
            f"failed for {words.format_duration(evidence.length)}, "
            "so a leader probably stepped down",
            next=f"That component's own log says whether it did. {_NEXT}",
        )


LEADER_LOST = Detector(
    kind="leader_lost",
    rule="A component says so, or its calls for the lease hung for a whole deadline. It is minor "
    "for one or two add-ons",
    find=find,
)
