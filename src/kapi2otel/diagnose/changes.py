"""Changes: the writes that are rare for whoever made them, with those that matter most first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from kapi2otel.diagnose.thresholds import BACK_OFF, FEW, LASTING, MANY, SEVERAL, SURGE
from kapi2otel.diagnose.traffic import PROGRAM, Ticks
from kapi2otel.model import words
from kapi2otel.model.routes import WRITES
from kapi2otel.model.units import MINUTE, SECOND
from kapi2otel.model.words import counted
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

PAST_TENSE = {
    "create": "created",
    "update": "updated",
    "patch": "patched",
    "delete": "deleted",
    "deletecollection": "deleted all",
    "eviction": "evicted",
    "get": "read",
    "list": "listed",
    "watch": "watched",
}
WEBHOOKS = "validatingwebhookconfigurations", "mutatingwebhookconfigurations"
POLICIES = (
    *("validatingadmissionpolicies", "validatingadmissionpolicybindings"),
    *("mutatingadmissionpolicies", "mutatingadmissionpolicybindings"),
)
RIGHTS = "roles", "clusterroles", "rolebindings", "clusterrolebindings"
FLOW_CONTROL = "flowschemas", "prioritylevelconfigurations"
OWNERS_OF_PODS = "namespaces", "deployments", "statefulsets", "daemonsets", "cronjobs", "jobs"
_GOVERNING = (
    *(*WEBHOOKS, *POLICIES, *RIGHTS, *FLOW_CONTROL, "apiservices", "customresourcedefinitions"),
    *("namespaces", "nodes", "resourcequotas", "limitranges", "priorityclasses"),
)
_MOST_PARTS, _MOST_OCCASIONS, _LONGEST_FIELDS = 64, 300, 80

# A review is a question. An event, a lease and a status report on something, and do not change it.
_WRITES = f"""
CREATE TEMP VIEW writes AS
SELECT *, verb ^@ 'delete' OR subresource = 'eviction' AS is_deletion,
    resource IN {literal(_GOVERNING)} OR name = 'aws-auth' AS governs
FROM traffic
WHERE verb IN {literal(WRITES)} AND status BETWEEN 200 AND 299 AND is_audited AND NOT is_dry_run
    AND resource NOT IN ('events', 'leases') AND NOT suffix(resource, 'reviews')
    AND subresource NOT IN ('status', 'token', 'binding', 'proxy')
"""
# Kubernetes removes the pods of a namespace, a workload or a node that someone has just written.
_REMOVALS = f"""
SELECT cause.id, count(DISTINCT (pod.namespace, pod.name)) AS pods
FROM (
    SELECT start, namespace, name, if(contains(actor, ':node-controller'), '', namespace) AS place
    FROM writes WHERE by_kubernetes AND verb = 'delete' AND resource = 'pods'
) pod ASOF JOIN (
    SELECT id, start, CASE resource WHEN 'namespaces' THEN name ELSE namespace END AS place
    FROM writes WHERE NOT by_kubernetes
        AND ((verb ^@ 'delete' AND resource IN {literal(OWNERS_OF_PODS)}) OR resource = 'nodes')
) cause ON pod.place = cause.place AND pod.start >= cause.start
WHERE pod.start <= cause.start + {2 * MINUTE} GROUP BY cause.id
"""
# The input is cut into equal parts. What a user writes in many of them is routine. So is what many
# short-lived accounts do with one program, as the jobs of a build do. A minute in which a user
# removed far more than it usually does is never routine.
_RARE = f"""
WITH others AS MATERIALIZED (
    SELECT id, start, stream, actor, is_deletion, governs, coalesce(pods, 0) AS pods,
        hash({PROGRAM}, verb, resource, actor ^@ 'system:serviceaccount:') AS craft,
        1::UBIGINT << (tick * {{parts}} // {{ticks}})::UBIGINT AS part
    FROM writes JOIN ticks ON bin = start // {{width}} LEFT JOIN ({_REMOVALS}) USING (id)
    WHERE NOT by_kubernetes
), habits AS (
    SELECT stream, bit_count(bit_or(part)) AS parts FROM others GROUP BY ALL
), crafts AS (
    SELECT craft, count(DISTINCT actor) AS makers, bit_count(bit_or(part)) AS craft_parts
    FROM others JOIN habits USING (stream)
    WHERE parts < {{routine}} GROUP BY ALL
), sweeps AS (
    SELECT actor, start // {MINUTE} AS minute, sum(is_deletion::INT + pods) AS removed
    FROM others WHERE is_deletion OR pods > 0 GROUP BY actor, minute
    QUALIFY removed >= {MANY}
        AND removed >= {SURGE} * quantile_disc(removed, 0.75) OVER (PARTITION BY actor)
)
SELECT id, start, actor, pods, is_deletion::INT + pods AS removed,
    3 * governs::INT + 2 * is_deletion::INT + 2 * (NOT actor ^@ 'system:')::INT
        - ln(parts) - ln(coalesce(makers, 1)) AS weight,
    start - lag(start) OVER (PARTITION BY actor ORDER BY start, id) AS pause
FROM others JOIN habits USING (stream) LEFT JOIN crafts USING (craft)
WHERE (
    parts < {{routine}}
        AND NOT (actor ^@ 'system:' AND makers >= {MANY} AND craft_parts >= {{routine}})
    OR (removed > 0 AND (actor, start // {MINUTE}) IN (SELECT actor, minute FROM sweeps))
)
    AND id IN (SELECT id FROM requests) AND id NOT IN {{told}}
"""
# One user's rare writes, each within a minute of the last, are one occasion.
_OCCASIONS = f"""
CREATE TEMP TABLE rare_writes AS
SELECT *, hash(actor, count(*) FILTER (pause > {MINUTE}) OVER by_time) AS occasion FROM ({_RARE})
WINDOW by_time AS (PARTITION BY actor ORDER BY start, id)
"""
_LIKELIEST = f"""
SELECT occasion, min(start), max(weight) + 1.5 * ln(1 + sum(removed)) AS its_weight, count(*),
    sum(pods)::BIGINT
FROM rare_writes GROUP BY occasion
ORDER BY ({{is_just_before}}) DESC, its_weight DESC, min(id) LIMIT {_MOST_OCCASIONS}
"""
CHANGE = """audit_id, start, user, impersonated_user, verb, resource, subresource, namespace, name,
    file, line, CASE WHEN verb = 'patch' THEN detail ELSE '' END"""
# The weightiest write of each object. One that is created under a generated name has none.
_OBJECTS = """
CREATE TEMP TABLE objects AS
SELECT occasion, id, row_number() OVER (PARTITION BY occasion ORDER BY weight DESC, id) AS place,
    if(subresource = 'eviction', subresource, verb) AS deed, resource, namespace
FROM (
    SELECT * FROM rare_writes JOIN all_requests USING (id) WHERE occasion IN {occasions}
    QUALIFY name = '' OR 1 = row_number() OVER (
        PARTITION BY occasion, resource, namespace, name ORDER BY weight DESC, id
    )
)
"""
_FIRST_TWO = f"""
SELECT occasion, {CHANGE}
FROM all_requests JOIN (SELECT occasion, id, place FROM objects) USING (id)
WHERE place <= 2 ORDER BY place
"""
_OTHERS = """
SELECT occasion, sum(objects)::BIGINT, list_distinct(flatten(list(deeds))),
    len(list_distinct(flatten(list(namespaces)))), list(resource ORDER BY first)
FROM (
    SELECT occasion, resource, count(*) AS objects, min(place) AS first,
        list(DISTINCT deed) AS deeds, list(DISTINCT nullif(namespace, '')) AS namespaces
    FROM objects WHERE place > 1 GROUP BY ALL
) GROUP BY occasion
"""


@dataclass(frozen=True)
class Change:
    """A successful write. It may stand for others that the same user made with it."""

    audit_id: str
    time: int
    user: str
    impersonated_user: str
    verb: str
    resource: str
    subresource: str
    namespace: str
    name: str
    file: str
    line: int
    fields: str  # that a patch set
    count: int = 1
    more: str = ""  # about the others, and what followed
    occasion: int | None = None  # of them all, in the table `rare_writes`

    @property
    def who(self) -> str:
        if self.impersonated_user:
            return f"{words.user(self.impersonated_user)} (through {words.user(self.user)})"
        return words.user(self.user)

    @property
    def target(self) -> str:
        subresource = self.subresource.removesuffix("eviction")
        path = "/".join(filter(None, [self.resource, self.name, subresource]))
        is_inside = self.namespace and self.resource != "namespaces"
        return f"{path} in {self.namespace}" if is_inside else path

    @property
    def did(self) -> str:
        return PAST_TENSE["eviction" if self.subresource == "eviction" else self.verb]

    @property
    def deed(self) -> str:
        return f"{self.who} {self.did} {self.target}"

    @property
    def setting(self) -> str:
        return f" ({words.shortened(self.fields, _LONGEST_FIELDS)})" if self.fields else ""

    @property
    def text(self) -> str:
        return f"{self.deed}{self.setting}{self.more}"

    def is_to_the_object_of(self, other: "Change | None") -> bool:
        own = self.resource, self.namespace, self.name
        return other is not None and own == (other.resource, other.namespace, other.name)


class _Occasion(NamedTuple):
    id: int
    start: int
    weight: float
    writes: int
    removed_pods: int


class _Others(NamedTuple):
    """The objects of an occasion, but for the first."""

    objects: int
    deeds: list[str]
    namespaces: int
    resources: list[str]  # the weightiest first


def create_writes(store: Store) -> None:
    store.run(_WRITES)


def find_changes(
    store: Store, ticks: Ticks, told: list[Change], onsets: list[int], most: int
) -> list[Change]:
    """`told` began or ended an incident, and come first. Then come those just before an onset."""
    if not ticks.total:
        return []
    parts = max(1, min(_MOST_PARTS, ticks.total * ticks.width // LASTING))
    ids = f"(SELECT id FROM writes WHERE audit_id IN {literal([each.audit_id for each in told])})"
    store.run(
        _OCCASIONS.format(
            parts=parts,
            ticks=ticks.total,
            width=ticks.width,
            routine=max(FEW + 1, parts // 4),
            told=ids,
        )
    )
    is_just_before = " OR ".join(
        f"(min(start) <= {onset + SECOND} AND max(start) >= {onset - BACK_OFF})" for onset in onsets
    )
    occasions = store.typed(
        _Occasion, _LIKELIEST.format(is_just_before=is_just_before or "count(*) = 0")
    )

    def weight(occasion: _Occasion) -> float:
        """What came nearer to an onset counts for more."""
        leads = [onset + SECOND - occasion.start for onset in onsets]
        lead = max(SECOND, min((each for each in leads if each >= 0), default=math.inf))
        return occasion.weight + (SEVERAL + math.log(BACK_OFF / lead) if lead <= BACK_OFF else 0)

    chosen = sorted(occasions, key=weight, reverse=True)[:most]
    return [*told, *_described(chosen, store)] if chosen else told


def _described(occasions: list[_Occasion], store: Store) -> Iterator[Change]:
    """The weightiest write stands for its occasion."""
    store.run(_OBJECTS.format(occasions=literal([each.id for each in occasions])))
    others = {id_: _Others(*rest) for id_, *rest in store.all(_OTHERS)}
    writes: dict[int, list[Change]] = {}
    for id_, *change in store.all(_FIRST_TWO):
        writes.setdefault(id_, []).append(Change(*change))
    for occasion in occasions:
        more = f", writing it {words.times(occasion.writes)} in all" if occasion.writes > 1 else ""
        if occasion.id in others:
            more = _and_others(writes[occasion.id][1], others[occasion.id])
        more += _what_followed(occasion.removed_pods)
        yield replace(
            writes[occasion.id][0], count=occasion.writes, more=more, occasion=occasion.id
        )


def with_what_followed(change: Change, store: Store) -> Change:
    own = f"SELECT id FROM writes WHERE start = {change.time} AND line = {change.line}"
    pods = store.value(f"SELECT max(pods) FROM ({_REMOVALS}) WHERE id IN ({own})")
    return replace(change, more=_what_followed(pods))


def _what_followed(removed_pods: int | None) -> str:
    return f"; Kubernetes then deleted {counted(removed_pods, 'pod')}" if removed_pods else ""


def _and_others(second: Change, others: _Others) -> str:
    if others.objects == 1:
        return f", and {second.did} {second.target}"
    did = second.did if len(others.deeds) == 1 else "wrote"
    where = f" in {counted(others.namespaces, 'namespace')}" if others.namespaces > 1 else ""
    return f", and {did} {others.objects:,} more objects{where}: {words.some(others.resources)}"
