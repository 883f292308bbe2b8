"""The apiserver could not reach a kubelet, or had no tunnel to the nodes."""

from collections.abc import Iterator

from kapi2otel.diagnose.chronic import separate
from kapi2otel.diagnose.episode import (
    Detector,
    Episode,
    after_a_restart,
    lies_within,
)
from kapi2otel.diagnose.evidence_sets import EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.model.words import counted

_GAP = MINUTE
_RECONNECTING = 10 * SECOND  # as the tunnel's agents do when a server is replaced


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    evidence = scene.of(Kind.NODE_UNREACHABLE)
    tunnel = evidence.of(reason="tunnel")
    streams = evidence.without(tunnel).grouped_by("subject", "is_request")
    chronic, new = separate(streams, scene)
    if chronic:
        yield describe(chronic, scene).as_chronic()
    for burst in (new + tunnel).bursts(_GAP):
        if burst.count >= 2:
            yield describe(burst, scene)


def describe(evidence: EvidenceSet, scene: Scene) -> Episode:
    nodes, is_the_tunnel = evidence.names("subject"), bool(evidence.of(reason="tunnel"))
    target = f"the kubelet on {words.some(nodes)}" if nodes else "the kubelets"
    what = f"the apiserver could not reach {target}"
    next_step = (
        "Check that the kubelet is running, and the path from the apiserver to its port 10250."
    )
    if is_the_tunnel:
        what = "the tunnel from the apiserver to the nodes did not work"
        next_step = (
            "Check the konnectivity agents and server. Webhooks and aggregated APIs need them too."
        )
    is_starting = evidence.length < 3 * _RECONNECTING and scene.is_start_up(evidence)
    return Episode(
        kind="node_connection",
        evidence=evidence,
        is_major=evidence.failures >= 5 and evidence.length > _RECONNECTING and not is_starting,
        subject=evidence.only("subject"),
        what=f"{what}{scene.on(evidence.instances)}, "
        f"and {counted(evidence.failures, 'call')} failed",
        next=next_step,
    )


def through_the_tunnel(cause: Episode, effect: Episode) -> bool:
    return bool(cause.evidence.of(reason="tunnel")) and lies_within(cause, effect)


DETECTOR = Detector(
    kind="node_connection", find=find, describe=describe, caused_by={"restart": after_a_restart}
)
