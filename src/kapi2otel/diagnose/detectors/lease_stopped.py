"""A node or a leader stopped renewing its lease, while the input goes on."""

from collections.abc import Iterator
from typing import NamedTuple

from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet, Intervals
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import BACK_OFF, BLIP, FEW, MANY, NODE_GRACE, SEVERAL, SURGE
from kapi2otel.diagnose.traffic import PROGRAM, SUCCEEDED
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROLLERS
from kapi2otel.model.units import HOUR
from kapi2otel.model.words import counted

_OF_NODES = "kube-node-lease"
_JITTER = (
    1.5  # A renewal comes by a timer. A lease that is written less regularly is no sign of life.
)
_MOST = 20_000  # stops

# An apiserver's own lease stops with it, which is a restart.
_STOPS = f"""
CREATE TEMP TABLE stops AS
WITH renewals AS MATERIALIZED (
    SELECT id, start, lease, lead(start) OVER (PARTITION BY lease ORDER BY start) AS resumed
    FROM (
        SELECT id, start, hash(namespace, name) AS lease FROM traffic
        WHERE resource = 'leases' AND verb IN ('update', 'patch') AND {SUCCEEDED}
            AND user <> 'system:apiserver'
    )
), paused AS (
    FROM renewals WHERE coalesce(resumed, {{input_end}}) - start >= {NODE_GRACE}
), habits AS (
    SELECT lease, approx_quantile(resumed - start, [0.25, 0.75]) AS usual
    FROM renewals SEMI JOIN paused USING (lease)
    GROUP BY lease HAVING count(*) >= {SEVERAL} AND usual[2] <= {_JITTER} * usual[1]
)
SELECT id, instance, namespace, name, habits.usual[1] AS usual, paused.start AS renewed,
    renewed + habits.usual[1] AS due,
    coalesce(resumed, {{input_end}}) AS until, resumed IS NULL AS is_for_good
FROM paused JOIN habits USING (lease) JOIN all_requests USING (id)
WHERE until - renewed >= {SURGE} * habits.usual[1] AND id IN (SELECT id FROM matched)
ORDER BY due, id LIMIT {_MOST}
"""
_IS_ITS_NODE = f"stops.namespace = '{_OF_NODES}' AND resource = 'nodes' AND other.name = stops.name"
# Kubernetes waits this long before it removes a lost node's pods.
_IS_SOON = f"start BETWEEN renewed - {BACK_OFF} AND least(until, renewed + {BACK_OFF})"
_WHAT_ELSE = f"""
WITH others AS MATERIALIZED (
    SELECT id, start, actor, verb, resource, subresource, namespace, name, by_kubernetes,
        {PROGRAM} AS program
    FROM traffic WHERE {SUCCEEDED} AND (
        (resource IN ('nodes', 'namespaces') AND verb IN ('update', 'patch', 'delete')
            AND NOT actor ^@ 'system:node:')
        OR (resource = 'leases' AND verb NOT IN ('update', 'patch', 'list', 'watch'))
        OR subresource = 'eviction'
    )
)
SELECT stops.id, instance, stops.namespace, stops.name, due, until, is_for_good,
    -- Kubernetes marked the node
    (SELECT min(other.id) FROM others other WHERE {_IS_ITS_NODE} AND by_kubernetes
        AND verb <> 'delete' AND start BETWEEN due + {BLIP} AND until),
    -- someone drained it
    EXISTS (FROM others other WHERE {_IS_ITS_NODE} AND NOT by_kubernetes
        AND start BETWEEN renewed - {HOUR} AND due
        AND (program = 'kubectl'
            OR actor IN (SELECT actor FROM others WHERE subresource = 'eviction'))),
    -- the node, the lease or its namespace was deleted
    EXISTS (FROM others other WHERE {_IS_ITS_NODE} AND verb = 'delete' AND {_IS_SOON})
    OR EXISTS (FROM others other WHERE resource = 'namespaces' AND verb = 'delete'
        AND other.name = stops.namespace AND {_IS_SOON})
    OR EXISTS (FROM others other WHERE resource = 'leases' AND verb ^@ 'delete'
        AND other.namespace = stops.namespace AND other.name IN (stops.name, '') AND {_IS_SOON})
FROM stops
-- A candidate that only looks at the lease has seen another hold it, on a replica not given.
WHERE stops.namespace = '{_OF_NODES}' OR {FEW} > (
    SELECT count(*) FROM others other WHERE resource = 'leases' AND verb = 'get'
        AND other.namespace = stops.namespace AND other.name = stops.name
        AND start BETWEEN renewed + {NODE_GRACE} // 2 AND until
)
"""
_REMOVED_PODS = f"""
SELECT count(DISTINCT (namespace, name)) FROM traffic
WHERE start BETWEEN {{start}} AND {{end}} AND verb = 'delete' AND resource = 'pods' AND {SUCCEEDED}
    AND (contains(actor, ':node-controller') OR contains(client, 'node-controller'))
"""


class _Stop(NamedTuple):
    last_renewal: int  # its row
    instance: str
    namespace: str
    name: str
    start: int  # when the next was due
    end: int
    is_for_good: bool
    mark: int | None  # the row in which Kubernetes marked the node
    was_drained: bool
    was_removed: bool


def find(scene: Scene, found: list[Episode]) -> Iterator[Episode]:
    if not scene.ticks.total:
        return
    scene.store.run(_STOPS.format(input_end=scene.ticks.end_of(-1)))
    if not scene.store.value("SELECT count(*) FROM stops"):
        return
    every = scene.store.typed(_Stop, _WHAT_ELSE)
    stops = [
        stop
        for stop in every
        if not (stop.was_drained or stop.was_removed)
        and scene.coverage.goes_on(stop.instance, stop.start, stop.end, NODE_GRACE - BLIP)
    ]
    nodes_do_go = any(stop.was_removed and stop.namespace == _OF_NODES for stop in every)
    for together in _together([each for each in stops if each.namespace == _OF_NODES]):
        # The input may end before a node's removal.
        may_go = all(each.is_for_good and each.end - each.start < BACK_OFF for each in together)
        if not (nodes_do_go and may_go and len(together) < FEW):
            yield _of_nodes(together, scene)
    for together in _together([each for each in stops if each.namespace != _OF_NODES]):
        yield _of_leaders(together)


def _together(stops: list[_Stop]) -> Iterator[list[_Stop]]:
    group: list[_Stop] = []
    for stop in Intervals(stops).items:
        if group and stop.start - group[0].start > NODE_GRACE:
            yield group
            group = []
        group.append(stop)
    if group:
        yield group


def _evidence(stops: list[_Stop]) -> EvidenceSet:
    items = []
    for stop in stops:
        for row in filter(None, (stop.last_renewal, stop.mark)):
            kind = Kind.LAST_RENEWAL if row == stop.last_renewal else Kind.NODE_MARKED
            items.append(Evidence.of_request(kind, row, stop.instance, stop.start, stop.end))
            items[-1].count = MANY  # its weight beside failed requests
    return EvidenceSet(items)


def _of_nodes(stops: list[_Stop], scene: Scene) -> Episode:
    evidence, nodes = _evidence(stops), sorted({stop.name for stop in stops})
    is_marked, is_one = any(stop.mark for stop in stops), len(nodes) == 1
    more = f"Kubernetes did not mark {'it' if is_one else 'them'} in this input."
    next_step = "A kubelet may only have moved to a replica whose audit log is missing."
    if is_marked:
        pods = scene.store.value(_REMOVED_PODS.format(start=evidence.start, end=evidence.end))
        more = f"Kubernetes then marked {'the node' if is_one else 'the nodes'}"
        more += f", and removed {counted(pods, 'pod')} meanwhile." if pods else "."
        next_step = "Read the kubelet's log there, and check the machine and its network."
    return Episode(
        kind="lease_stopped",
        evidence=evidence,
        is_major=is_marked,
        is_ongoing=any(stop.is_for_good for stop in stops),
        subject=nodes[0] if is_one else None,
        reason="node",
        what=f"the node {nodes[0]} stopped renewing its lease"
        if is_one
        else f"the nodes {words.some(nodes, SEVERAL)} stopped renewing their leases",
        more=more,
        next=next_step,
    )


def _of_leaders(stops: list[_Stop]) -> Episode:
    leases = sorted({f"{stop.namespace}/{stop.name}" for stop in stops})
    return Episode(
        kind="lease_stopped",
        evidence=_evidence(stops),
        is_major=any(stop.name in CONTROLLERS for stop in stops),
        is_ongoing=any(stop.is_for_good for stop in stops),
        subject=leases[0] if len(leases) == 1 else None,
        reason="leader",
        what=f"no leader renewed the lease {words.some(leases)}",
        next="Read that component's log. A leader that took over on a replica whose audit log is "
        "missing would not show here.",
    )


LEASE_STOPPED = Detector(
    kind="lease_stopped",
    rule="A node or a leader stopped renewing its lease, and was not drained, removed or replaced. "
    "It is major for the scheduler, the controller manager, and a node that Kubernetes marked",
    find=find,
)
