"""Who wrote a log: which program, and for an audit log which apiserver.

A file that is given by itself is the apiserver's unless it plainly is not. One of many is the
apiserver's only if its name or its content says so, and is otherwise named after its file. An audit
log belongs to the apiserver log that shares its ids, else to the nearest in the tree of folders.
"""

import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePath

from kapi2otel.dating.calendar import Opening
from kapi2otel.formats import audit, console, etcd, klog, plain
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import ALL_IN_ONE, APISERVER, ETCD, Source
from kapi2otel.model.units import NEVER, SECOND
from kapi2otel.sources import names
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.survey.audit_match import samples_of, shared_requests

_OUT_OF_ORDER = SECOND  # events are written nearly in the order in which they end


# The first that is found wins. k3s runs the others in its own process, so it comes before them.
_SIGNS = {
    "k3s": r'(?:msg="|\] )Starting k3s |msg="Running kube-apiserver |k3s is up and run',
    "rke2": r'msg="Starting rke2 ',
    APISERVER: r"[ /](?:httplog|instance|storage_scheduling|apf_controller|cacher)\.go:\d"
    r'|[ ,]url:/api|"etcd-client"|etcd3"',
    ETCD: etcd.SIGN,
    "kube-controller-manager": r"[ /](?:controllermanager|garbagecollector|replica_set"
    r"|node_lifecycle_controller|deployment_controller|resource_quota_monitor)\.go:\d",
    "kube-scheduler": r"Starting Kubernetes Scheduler|[ /](?:schedule_one|scheduler)\.go:\d"
    r'|: "Scheduling[ "]',
    "kubelet": r"[ /](?:kubelet|kubelet_node_status|kuberuntime_manager|pod_workers)\.go:\d",
    "kube-proxy": r"[ /](?:proxier|server_others)\.go:\d",
}
# Any server that is built on the apiserver's library may log these, so they are asked last.
_LIKELY_THE_APISERVER = re.compile(
    r"[ /](?:alloc|dispatcher|storage_rbac|handler_proxy|\w*available_controller|crd_finalizer"
    r"|genericapiserver)\.go:\d|quota admission added evaluator|external host was not specified"
    r"|apiserver (?:received an error|was unable to)|[Pp]ost-timeout activity|abort while handling"
    r"|Unable to authenticate the request|createTransport failed.{0,80}:2379|\] etcdserver: "
)
_KLOG = re.compile(klog.HEADER)
_PATTERNS = {component: re.compile(sign) for component, sign in _SIGNS.items()}


@dataclass(kw_only=True, eq=False)
class Findings:
    """What the survey learnt of one log."""

    log: RotatedSet
    source: Source  # of the set, before any envelope adds to it
    writers: set[Source]  # the apiservers among its first entries
    opening: Opening
    begins_at: int
    year_is_known: bool
    zone_is_known: bool
    lacks_dates: bool
    is_audit: bool
    has_etcd: bool  # it is a member's log, or may have one mixed in

    def take_zone(self, utc_offset: int) -> None:
        self.opening = self.opening._replace(utc_offset=utc_offset)
        self.begins_at -= utc_offset
        self.zone_is_known = True


def identified(log: RotatedSet, head: list[Entry], *, is_audit: bool) -> Source:
    """Name the program of the entries whose path and envelopes do not."""
    unnamed = [entry for entry in head if not entry.source.component]
    if log.source.component or not unnamed:
        return log.source
    if is_audit:  # an aggregated server's is in a folder of its own
        folder = PurePath(log.name).parent.name
        is_another = folder.endswith(("-apiserver", "oauth-server")) and folder != APISERVER
        return log.source._replace(component=folder if is_another else "")
    name = names.program_name(log.name)
    component = name if name in names.COMPONENTS else ""
    component = component or component_in("\n".join(entry.text for entry in unnamed))
    if not component and not names.says_apiserver(name):
        could_be = log.is_by_itself and any(map(_could_be_the_apiservers, unnamed))
        component = "" if could_be else name
    return log.source._replace(component="" if component == APISERVER else component)


def _could_be_the_apiservers(entry: Entry) -> bool:
    if entry.format is plain.TEXT:
        return entry.header is not None or entry.text.startswith(plain.LAST_WORDS)
    return entry.format not in (console.ZAP, console.LOGRUS)


def relate_audit_logs(findings: list[Findings]) -> None:
    """Give each audit log its instance. One that shares ids with a log gives that its zone."""
    servers = [found for found in findings if found.writers]
    audits = [found for found in findings if found.is_audit]
    owners = _by_ids(servers, audits)
    wholes = _in_parts(audits, owners)
    taken = set[Source]().union(*owners.values())
    unowned = [parts[0] for parts in wholes if not any(owners[part] for part in parts)]
    for parts in wholes:
        first = parts[0]
        if first in unowned:
            candidates = _nearest(first, servers, unowned) - taken
        else:
            candidates = set[Source]().union(*(owners[part] for part in parts))
        is_named = first.source.pod or first.source.node
        source = candidates.pop() if len(candidates) == 1 and not is_named else first.source
        for part in parts:
            part.source = source


def _in_parts(audits: list[Findings], owners: dict[Findings, set[Source]]) -> list[list[Findings]]:
    """Put together the files of one folder that follow each other in time. Replicas overlap."""

    def place(found: Findings) -> tuple[PurePath, Source]:
        return PurePath(found.log.name).parent, found.source._replace(input_name="")

    def goes_on(parts: list[Findings], found: Findings) -> bool:
        is_later = parts[-1].begins_at < found.begins_at
        is_anothers = owners[found] and any(owners[part] - owners[found] for part in parts)
        return is_later and ends[parts[-1]] <= found.begins_at + _OUT_OF_ORDER and not is_anothers

    wholes: list[list[Findings]] = []
    ends: dict[Findings, int] = {}
    for _, group in groupby(sorted(audits, key=lambda each: (place(each), each.begins_at)), place):
        files, here = list(group), list[list[Findings]]()
        ends |= {
            each: _end_of(each.log, files[-1].begins_at + _OUT_OF_ORDER) for each in files[:-1]
        }
        for found in files:
            if ended := [parts for parts in here if goes_on(parts, found)]:
                max(ended, key=lambda parts: ends[parts[-1]]).append(found)
            else:
                here.append([found])
        wholes += here
    return wholes


def _end_of(log: RotatedSet, far_enough: int) -> int:
    newest, end = log.inputs[-1], NEVER
    tail = newest.tail()
    for text in decode([tail] if tail else newest.peek()):
        end = audit.AUDIT.clock(text).instant or end
        if far_enough < end < NEVER:
            break
    return end


def _by_ids(servers: list[Findings], audits: list[Findings]) -> dict[Findings, set[Source]]:
    """Return the writers whose requests each audit log has. The nearest is tried first."""
    owners: dict[Findings, set[Source]] = {found: set() for found in audits}
    seen_ids: set[str] = set()
    for server in servers:
        possible = [found for found in audits if _could_be_of(found, server)]
        possible.sort(key=lambda found: _nearness(found, server), reverse=True)
        # Where there is no choice of owner, ids are sought only for the zone.
        is_settled = len(servers) == len(audits) == len(server.writers) == 1
        if not possible or (server.zone_is_known and is_settled):
            continue
        samples, unmatched = samples_of(server.log._replace(source=server.source)), server.writers
        for found in possible if samples else ():
            shared = shared_requests(samples, found.log.inputs)
            if seen_ids.isdisjoint(shared.audit_ids):  # otherwise this server's log is a copy
                owners[found] |= shared.writers
            if not server.zone_is_known and shared.utc_offset is not None:
                server.take_zone(shared.utc_offset)
            if not (unmatched := unmatched - shared.writers):
                seen_ids |= shared.audit_ids
                break
    return owners


def _could_be_of(audit_log: Findings, server: Findings) -> bool:
    """A log that names no program is kube-apiserver's, which may run inside k3s or the like."""
    own = audit_log.source.service
    return any(
        each.service == own or (own == APISERVER and each.service in ALL_IN_ONE)
        for each in server.writers
    )


def _nearest(found: Findings, servers: list[Findings], unowned: list[Findings]) -> set[Source]:
    """Return the writers of the nearest logs, unless another audit log is as near to them."""
    host = names.host_in(found.log.name)
    nearness = {
        server: _nearness(found, server)
        for server in servers
        if _could_be_of(found, server)
        if host in server.log.name or not names.host_in(server.log.name)
    }
    best, writers = max(nearness.values(), default=None), set[Source]()
    for server, ours in nearness.items():
        rivals = (each for each in unowned if each is not found and _could_be_of(each, server))
        if ours == best and all(_nearness(rival, server) < ours for rival in rivals):
            writers |= server.writers
    return writers


def _nearness(audit_log: Findings, server: Findings) -> tuple[bool, int, bool]:
    """A host's name counts first, as in NODE-audit.log, and then the folders that they share."""
    ours, theirs = (PurePath(each.log.name).parent for each in (audit_log, server))
    host = PurePath(audit_log.log.name).name.partition("audit")[0].strip("-_.")
    names_its_host = len(host) > 1 and any(each.instance.endswith(host) for each in server.writers)
    shared = {ours, *ours.parents} & {theirs, *theirs.parents}
    return names_its_host, len(shared), ours == theirs


def component_in(text: str) -> str:
    """Return the program that a sample of a log is plainly from, or nothing."""
    found = next((name for name, pattern in _PATTERNS.items() if pattern.search(text)), "")
    if found == ETCD and _KLOG.search(text):  # each line of a mixed log is judged by itself
        return APISERVER
    return found or (APISERVER if _LIKELY_THE_APISERVER.search(text) else "")
