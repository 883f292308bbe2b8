"""Every kind of episode. A simple one is a row at the end, and a function that puts it in words."""

from kapi2otel.diagnose.changes import FLOW_CONTROL, POLICIES, WEBHOOKS
from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.detectors import (
    aggregated_api,
    authentication,
    authorization,
    errors,
    etcd,
    heavy_client,
    leader_lost,
    lease_stopped,
    restart,
    slower,
    timeouts,
    webhook,
)
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import (
    BLIP,
    FEW,
    FLOOD,
    LASTING,
    LONG,
    LONG_INPUT,
    MANY,
    OUTAGE,
    RETRY_GAP,
    SEVERAL,
)
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import LOOPBACK, SERVES_THE_API
from kapi2otel.model.units import SECOND
from kapi2otel.model.words import counted

_DENIERS = {
    "webhook": "the webhook {}",
    "policy": "the admission policy {}",
    "quota": "the quota {}",
    None: "the admission plugin {}",
}
_NEXT_FOR_STORAGE = {
    "encryption": "Check that the KMS plugin is running, and that the encryption configuration "
    "still has every key that an object was written with.",
    "decode": "Take a snapshot of etcd. Then find that object's key, and restore or delete it.",
    "sql": "Check the database's disk, its size and whether compaction keeps up.",
}
_RESTART = 90 * SECOND  # a replica that restarts is away for less


def _admission(evidence: EvidenceSet, scene: Scene) -> Episode:
    name, resources = evidence.commonest("subject"), words.some(evidence.names("resource"))
    denier = evidence.commonest("reason")
    remedies = {"quota": "raise it", None: "look at that namespace's labels"}
    remedy = remedies.get(denier, "revert its last change")
    namespace = evidence.only("namespace")
    return Episode(
        kind="admission",
        evidence=evidence,
        # A workload that outgrows its quota tries again and again, and hurts no other.
        is_major=evidence.length >= BLIP
        and scene.is_many(evidence, FLOOD if denier == "quota" else MANY),
        subject=name,
        what=f"{_DENIERS[denier].format(name)} denied {counted(evidence.count, 'request')}"
        + (f" for {resources}" if resources else "")
        + (f" in {namespace}" if namespace else ""),
        next=f"If it was not meant to deny these, {remedy}.",
    )


def _storage(evidence: EvidenceSet, scene: Scene) -> Episode:
    errors, slow = evidence.of(Kind.STORAGE_ERROR), evidence.of(Kind.SLOW_SQL)
    reason = errors.commonest("reason") or "sql"
    objects = words.some(errors.names("subject")) or "stored objects"
    failures = f"{counted(errors.failures, 'call')} failed" if errors else ""
    if reason == "sql":
        longest = words.format_duration(slow.longest)
        waits = f"{counted(slow.count, 'query')} took up to {longest}" if slow else ""
        what = f"the SQL datastore was in trouble: {words.listed([waits, failures])}"
    else:
        how = "decrypted or encrypted" if reason == "encryption" else "decoded"
        what = f"{objects} could not be {how}{scene.on(evidence.instances)}, and {failures}"
    # A KMS plugin comes up beside the apiserver.
    is_starting = evidence.length < LASTING and scene.is_start_up(evidence)
    long_queries = slow.where(lambda each: each.longest >= LONG)
    return Episode(
        kind="storage",
        evidence=evidence,
        is_major=max(errors.count, long_queries.count) >= FEW and not is_starting,
        subject=errors.only("subject"),
        reason=reason,
        what=what,
        next=_NEXT_FOR_STORAGE[reason],
    )


def _node_connection(evidence: EvidenceSet, scene: Scene) -> Episode:
    nodes = evidence.names("subject")
    target = f"the kubelet on {words.some(nodes)}" if nodes else "the kubelets"
    what = f"the apiserver could not reach {target}"
    next_step = (
        "Check that the kubelet is running, and the path from the apiserver to its port 10250."
    )
    if evidence.of(reason="certificate"):
        next_step = "Check that the kubelet's serving certificate was approved: kubectl get csr."
    if evidence.of(reason="tunnel"):
        what = "the tunnel from the apiserver to the nodes did not work"
        tunnel = "k3s' agents" if "k3s" in evidence.names("service") else "the konnectivity agents"
        next_step = f"Check {tunnel} and their server. Webhooks and aggregated APIs need them too."
    is_lasting = evidence.failures >= SEVERAL and evidence.length > BLIP
    return Episode(
        kind="node_connection",
        evidence=evidence,
        is_major=is_lasting and not scene.is_start_up(evidence),
        subject=evidence.only("subject"),
        what=f"{what}{scene.on(evidence.instances)}, "
        f"and {counted(evidence.failures, 'call')} failed",
        next=next_step,
    )


def _throttled(evidence: EvidenceSet, scene: Scene) -> Episode:
    who, number = next(iter(evidence.counted_by("subject").most_common(1)), (None, 0))
    what = f"priority and fairness turned away {counted(evidence.count, 'request')} with 429"
    what += scene.on(evidence.instances)
    if who:
        what += f", {'all' if number == evidence.count else f'{number:,}'} of them from {who}"
    return Episode(
        kind="throttled",
        evidence=evidence,
        is_major=scene.is_many(evidence, SEVERAL),
        subject=who if 2 * number >= evidence.count else None,
        what=what,
        next="See which priority level was full (apiserver_flowcontrol_rejected_requests_total), "
        "and who filled it (kapi2otel requests --by user).",
    )


def _watch_storm(evidence: EvidenceSet, scene: Scene) -> Episode:
    resources = words.some(evidence.names("subject")) or "a resource"
    slow, everyone = evidence.of(Kind.WATCH_CLOSED), evidence.of(Kind.WATCHES_ENDED)
    closed = [
        f"{counted(slow.count, 'watcher')} of {resources} that could not keep up" if slow else "",
        f"all watchers of {resources} {words.times(everyone.count)}" if everyone else "",
    ]
    # To end a resource's watches once is routine, as when its definition changes.
    endings = max(everyone.counted_by("subject").values(), default=0)
    return Episode(
        kind="watch_storm",
        evidence=evidence,
        is_major=slow.count >= FLOOD or endings >= 2 * MANY,
        subject=evidence.only("subject"),
        what=f"the watch cache closed {words.listed(closed)}{scene.on(evidence.instances)}",
        more="Each of them then lists again.",
        next="Find who writes that resource so often (kapi2otel requests --by user,verb,resource), "
        "and whether the watchers were short of CPU.",
    )


def _is_a_clients_failure_to_connect(evidence: Evidence) -> bool:
    """The apiserver also calls itself, before it listens."""
    is_a_client = evidence.service not in SERVES_THE_API or evidence.kind is Kind.LEASE_TROUBLE
    return is_a_client and bool(evidence.address)


def _unreachable(evidence: EvidenceSet, scene: Scene) -> Episode:
    clients, addresses = evidence.names("service"), evidence.names("address")
    # A sidecar or a controller beside one replica is cut off whenever that one is replaced.
    shared = evidence.where(lambda each: not each.address.startswith(LOOPBACK))
    is_lasting = any(
        each.length >= _RESTART and each.count >= MANY for each in shared.bursts(RETRY_GAP)
    )
    is_a_blip = evidence.length <= min(OUTAGE, scene.period_of(evidence).length // 2)
    return Episode(
        kind="apiserver_unreachable",
        evidence=evidence,
        is_major=is_lasting or (evidence.count >= MANY and not scene.servers and not is_a_blip),
        subject=evidence.only("address"),
        what=f"{words.some(clients)} could not connect to the apiserver at {words.some(addresses)}",
        next="Check that an apiserver was running, and the load balancer or Service in front of it."
        + ("" if scene.servers else " Its own log may say why it was not."),
    )


# In the order in which they run. The last few use what the others found.
_ROWS = [
    restart.RESTART,
    etcd.ETCD_TROUBLE,
    Detector(
        kind="storage",
        rule="Objects could not be decrypted or decoded, or an SQL store failed or was slow",
        describe=_storage,
        evidence=(Kind.STORAGE_ERROR, Kind.SLOW_SQL),
        least=1,
        apart_by=("reason",),
        can_be_chronic=lambda each: each.kind is Kind.SLOW_SQL,
        chronic_after=LONG_INPUT,
    ),
    webhook.WEBHOOK,
    Detector(
        kind="node_connection",
        rule="Calls to a kubelet, or through the tunnel to the nodes, failed",
        describe=_node_connection,
        evidence=(Kind.NODE_UNREACHABLE,),
        least=2,
        apart_by=(),
        can_be_chronic=lambda each: each.reason != "tunnel",
    ),
    aggregated_api.AGGREGATED_API,
    heavy_client.HEAVY_CLIENT,
    Detector(
        kind="throttled",
        rule="Several requests got 429 from priority and fairness",
        describe=_throttled,
        evidence=(Kind.THROTTLED,),
        least=SEVERAL,
        apart_by=(),
        changed_by=FLOW_CONTROL,
        harmful_verbs=("create", "update", "patch", "delete"),
    ),
    authentication.AUTHENTICATION,
    authorization.AUTHORIZATION,
    Detector(
        kind="admission",
        rule="A policy, a webhook or a quota denied many requests. To deny a few is its job",
        describe=_admission,
        evidence=(Kind.DENIED,),
        least=MANY,
        apart_by=("subject", "namespace"),
        changed_by=(*POLICIES, *WEBHOOKS, "resourcequotas", "namespaces"),
    ),
    Detector(
        kind="watch_storm",
        rule="The watch cache closed several watches, each of which then lists again",
        describe=_watch_storm,
        evidence=(Kind.WATCH_CLOSED, Kind.WATCHES_ENDED),
        least=SEVERAL,
    ),
    restart.EXHAUSTED,
    slower.SLOWER,
    Detector(
        kind="apiserver_unreachable",
        rule="Clients logged that they could not connect. It is major if that outlasted a restart, "
        "or if no apiserver's log was given",
        describe=_unreachable,
        evidence=(Kind.UNREACHABLE, Kind.LEASE_TROUBLE),
        counts=_is_a_clients_failure_to_connect,
        apart_by=(),
        chronic_after=LONG_INPUT,
    ),
    leader_lost.LEADER_LOST,
    timeouts.TIMEOUTS,
    errors.ERRORS,
    lease_stopped.LEASE_STOPPED,
]
DETECTORS = {detector.kind: detector for detector in _ROWS}
