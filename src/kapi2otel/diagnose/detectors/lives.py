"""The lives of each process: how they ended, and when the next began."""

from collections.abc import Iterator

from msgspec.structs import replace

from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BACK_OFF
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import ALL_IN_ONE, CONTROL_PLANE, SERVES_THE_API
from kapi2otel.model.units import MINUTE, SECOND

_ONE_START = 10 * SECOND
STARTS = (Kind.PREPARING, Kind.STARTED, Kind.STARTING_UP)
_OF_THE_HOST = ("systemd", "kernel", "dmesg")
# What the kernel and systemd call these. The kernel keeps fifteen characters of a name.
_PROGRAMS = {
    "k3s-server": "k3s",
    "rke2-server": "rke2",
    "k0scontroller": "k0s",
    "kube-controller": "kube-controller-manager",
}


def named(service: str, instance: str) -> str:
    """Name a process, without a file's name that only repeats what it is."""
    is_its_file = instance.partition(".")[0] in (service, service.removeprefix("kube-"), "stdin")
    is_a_file = instance.endswith((".log", ".txt", ".gz", ".json"))
    return service if is_its_file else f"{service} {'in' if is_a_file else 'on'} {instance}"


def as_their_own(evidence: EvidenceSet) -> EvidenceSet:
    """Give the host's lines about a program to that program, and drop those about others."""
    own = []
    for each in evidence.items:
        if each.service in _OF_THE_HOST:
            service = _PROGRAMS.get(each.subject, each.subject)
            if service not in (*CONTROL_PLANE, "kubelet"):
                continue
            kind = Kind.STOPPING if each.kind is Kind.UNIT_STOPPED else each.kind
            each = replace(each, kind=kind, service=service, subject="", is_by_the_host=True)
        own.append(each)
    return EvidenceSet(own)


def interruptions(scene: Scene) -> Iterator[EvidenceSet]:
    """Yield each end of a process, with the start that followed it. Either may be missing."""
    evidence = as_their_own(scene.of(*STARTS, Kind.STOPPING, Kind.UNIT_STOPPED, Kind.CRASHED))
    instances = {(each.service, each.name): each for each in scene.coverage.instances}
    for of_one in evidence.grouped_by("service", "instance"):
        service, name = of_one.items[0].service, of_one.items[0].instance
        if service in ALL_IN_ONE:  # each component inside it announces itself too
            of_one = of_one.where(
                lambda each: each.kind not in STARTS[:2] or each.subject in ALL_IN_ONE
            )
        for number, life in enumerate(_divided(of_one)):
            instance = instances.get((service, name))
            # Others wait for a lease, or their start script for a port, before they say so.
            patience = _ONE_START if service in SERVES_THE_API else 2 * MINUTE
            is_first = number == 0 and instance and life.start - instance.first <= patience
            if life.of(Kind.STOPPING, Kind.CRASHED) or (life.of(*STARTS) and not is_first):
                yield life


def _divided(evidence: EvidenceSet) -> Iterator[EvidenceSet]:
    life: list[Evidence] = []
    for each in sorted(evidence.items, key=logged_at):
        if life and _begins_another(life[-1], each):
            yield EvidenceSet(life)
            life = []
        life.append(each)
    if life:
        yield EvidenceSet(life)


def logged_at(evidence: Evidence) -> int:
    """A start may be stamped in whole seconds, so a stop counts as the first thing in its own."""
    is_a_stop = evidence.kind is Kind.STOPPING
    return evidence.start // SECOND * SECOND - 1 if is_a_stop else evidence.start


def _begins_another(last: Evidence, following: Evidence) -> bool:
    pause = following.start - last.end
    if last.kind not in STARTS:  # a start pairs with the last stop, however long before
        return pause > BACK_OFF and following.kind not in STARTS
    if following.kind not in STARTS:
        return True
    is_a_later_step = following.kind is Kind.STARTING_UP or (
        last.kind is Kind.PREPARING and following.kind is not Kind.PREPARING
    )
    return pause > (
        BACK_OFF if is_a_later_step and last.kind is not Kind.STARTING_UP else _ONE_START
    )
