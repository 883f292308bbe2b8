"""A node or a leader stopped renewing its lease, while the input goes on."""

from collections.abc import Iterator
from statistics import median_low
from typing import NamedTuple

from kapi2otel.diagnose.detector import Detector
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.evidence_sets import Evidence, EvidenceSet, Intervals
from kapi2otel.diagnose.scene import Scene
from kapi2otel.diagnose.thresholds import (
    BACK_OFF,
    BLIP,
    FEW,
    FLOOD,
    JOB,
    MANY,
    NODE_GRACE,
    SEVERAL,
    SURGE,
)
from kapi2otel.diagnose.traffic import PROGRAM, SUCCEEDED
from kapi2otel.model import words
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import CONTROLLERS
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
SELECT id, instance, namespace, name, {PROGRAM} AS program, habits.usual[1] AS usual,
    paused.start AS renewed,
    renewed + habits.usual[1] AS due,
    coalesce(resumed, {{input_end}}) AS until, resumed IS NULL AS is_for_good
FROM paused JOIN habits USING (lease) JOIN all_requests USING (id)
WHERE until - renewed >= {SURGE} * habits.usual[1] AND id IN (SELECT id FROM matched)
ORDER BY until - renewed DESC, id LIMIT {_MOST}
"""
_IS_ITS_NODE = f"stops.namespace = '{_OF_NODES}' AND resource = 'nodes' AND other.name = stops.name"
# Kubernetes waits this long before it removes a lost node's pods.
_IS_SOON = f"start BETWEEN renewed - {BACK_OFF} AND least(until, renewed + {BACK_OFF})"
_WHAT_ELSE = f"""
WITH others AS MATERIALIZED (
    SELECT id, start, actor, verb, resource, subresource, namespace, name, by_kubernetes,
        {PROGRAM} AS program, detail
    FROM traffic WHERE {SUCCEEDED} AND (
        (resource IN ('nodes', 'namespaces') AND verb IN ('update', 'patch', 'delete')
            AND NOT actor ^@ 'system:node:')
        OR (resource = 'leases' AND verb NOT IN ('update', 'patch', 'list', 'watch'))
        OR subresource = 'eviction'
    )
), evictions AS (
    SELECT actor, start FROM others WHERE subresource = 'eviction'
), cordons AS MATERIALIZED (
    -- A body shows a cordon. Without one, the evictions that follow it do.
    SELECT name, other.start, program = 'kubectl' AND detail = '' AS may_be_one,
        contains(detail, 'unschedulable') AS says_so,
        coalesce(evictions.start <= other.start + {JOB}, false) AS began_a_drain
    FROM others other ASOF LEFT JOIN evictions
        ON evictions.actor = other.actor AND evictions.start >= other.start
    WHERE resource = 'nodes' AND NOT by_kubernetes
        AND (program = 'kubectl' OR says_so OR other.actor IN (SELECT actor FROM evictions))
)
SELECT stops.id, instance, stops.namespace, stops.name, due, until, is_for_good,
    -- Kubernetes marked the node
    (SELECT min(other.id) FROM others other WHERE {_IS_ITS_NODE} AND by_kubernetes
        AND verb <> 'delete' AND start BETWEEN due + {BLIP} AND until),
    -- the last that someone did to it was to drain it
    coalesce((
        SELECT arg_max(
            began_a_drain OR ((says_so OR may_be_one) AND start >= renewed - {JOB}), start
        )
        FROM cordons
        WHERE stops.namespace = '{_OF_NODES}' AND cordons.name = stops.name AND start <= due
    ), false),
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
        AND other.program = stops.program
        AND start BETWEEN renewed + {NODE_GRACE} // 2 AND until
)
"""
_NODES = f"""
SELECT count(DISTINCT name) FROM traffic
WHERE start BETWEEN {{time}} - {2 * NODE_GRACE} AND {{time}} AND namespace = '{_OF_NODES}'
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
    stops = [
        stop
        for stop in scene.store.typed(_Stop, _WHAT_ELSE)
        if not stop.was_drained
        and scene.coverage.goes_on(stop.instance, stop.start, stop.end, NODE_GRACE - BLIP)
    ]
    yield from _lost_nodes([each for each in stops if each.namespace == _OF_NODES], scene)
    leaders = [each for each in stops if each.namespace != _OF_NODES and not each.was_removed]
    yield from map(_of_leaders, _recurring(list(_together(leaders))))


def _lost_nodes(stops: list[_Stop], scene: Scene) -> Iterator[Episode]:
    groups = []
    for group in _together(stops):
        # Machines are taken back every day, but not a large part of them at once.
        query = _NODES.format(time=group[0].start)
        is_a_disaster = len(group) >= FEW and FEW * len(group) > scene.store.value(query)
        if lost := [stop for stop in group if is_a_disaster or not stop.was_removed]:
            groups.append(lost)
    gone = [group for group in groups if len(group) < FEW and all(e.is_for_good for e in group)]
    nodes_do_go = any(stop.was_removed for stop in stops)
    for group in _recurring(groups):
        # Its removal may lie after the input's end, or in a log that is missing.
        may_be_removed = group in gone and (
            len(gone) >= FEW
            or (nodes_do_go and group[0].end - group[0].start < BACK_OFF)
            or (nodes_do_go and not _is_on_every_replicas_log(group[0], scene))
        )
        yield _of_nodes(group, scene, may_be_removed=may_be_removed)


def _is_on_every_replicas_log(stop: _Stop, scene: Scene) -> bool:
    start, end = stop.start, stop.start + BACK_OFF
    return all(
        scene.coverage.goes_on(each.name, start, end, BACK_OFF // 2) for each in scene.servers
    )


def _recurring(groups: list[list[_Stop]]) -> list[list[_Stop]]:
    """The same leases that stop again are one episode, and so are many that each came back."""
    came_back = [group for group in groups if not any(stop.is_for_good for stop in group)]
    is_a_plague = len({group[0].name for group in came_back}) > SEVERAL
    usual_size = median_low(map(len, came_back)) if came_back else 0
    merged: dict[object, list[_Stop]] = {}
    for group in groups:
        is_usual = len(group) < SURGE * usual_size and not any(stop.is_for_good for stop in group)
        names = None if is_a_plague and is_usual else frozenset(stop.name for stop in group)
        merged.setdefault((names, any(stop.mark for stop in group)), []).extend(group)
    return list(merged.values())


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
            # Its weight beside failed requests
            items[-1].count = FLOOD if stop.name in CONTROLLERS else MANY
    return EvidenceSet(items)


def _of_nodes(stops: list[_Stop], scene: Scene, *, may_be_removed: bool) -> Episode:
    evidence, nodes = _evidence(stops), sorted({stop.name for stop in stops})
    is_marked, is_one = any(stop.mark for stop in stops), len(nodes) == 1
    more = f"Kubernetes did not mark {'it' if is_one else 'them'} in this input."
    next_step = "A kubelet may only have moved to a replica whose audit log is missing."
    if is_marked:
        # Kubernetes waits some minutes before it removes them.
        last = max(min(stop.end, stop.start + 2 * BACK_OFF) for stop in stops)
        pods = scene.store.value(_REMOVED_PODS.format(start=evidence.start, end=last))
        more = f"Kubernetes then marked {'the node' if is_one else 'the nodes'}"
        more += f", and removed {counted(pods, 'pod')} meanwhile." if pods else "."
        next_step = "Read the kubelet's log there, and check the machine and its network."
    return Episode(
        kind="lease_stopped",
        evidence=evidence,
        is_major=is_marked and not may_be_removed,
        occurrences=len(list(_together(stops))),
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
        occurrences=len(list(_together(stops))),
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
