"""Changes: the writes that are rare for whoever made them, with those that matter most first."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import msgspec

from kapi2otel.diagnose.thresholds import BACK_OFF, FEW, LASTING, MANY, SURGE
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
_MOST_PARTS, _MOST_LINES, _LONGEST_FIELDS = 64, 300, 80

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
# The input is cut into equal parts. What a user writes in many of them is routine. So is what many
# short-lived accounts do with one program, as the jobs of a build do.
_RARE = f"""
CREATE TEMP TABLE rare_writes AS
WITH others AS MATERIALIZED (
    SELECT id, start, stream, actor, verb, resource, is_deletion, governs,
        hash({PROGRAM}, verb, resource, actor ^@ 'system:serviceaccount:') AS craft,
        1::UBIGINT << (tick * {{parts}} // {{ticks}})::UBIGINT AS part
    FROM writes JOIN ticks ON bin = start // {{width}} WHERE NOT by_kubernetes
), habits AS (
    SELECT stream, bit_count(bit_or(part)) AS parts FROM others GROUP BY ALL
), crafts AS (
    SELECT craft, count(DISTINCT actor) AS makers, bit_count(bit_or(part)) AS craft_parts
    FROM others JOIN habits USING (stream)
    WHERE parts < {{routine}} GROUP BY ALL
), sweeps AS (
    SELECT actor, start // {MINUTE} AS minute FROM others WHERE is_deletion GROUP BY actor, minute
    QUALIFY count(*) >= {MANY}
        AND count(*) >= {SURGE} * quantile_disc(count(*), 0.75) OVER (PARTITION BY actor)
)
SELECT id, start, actor, is_deletion,
    3 * governs::INT + 2 * is_deletion::INT + 2 * (NOT actor ^@ 'system:')::INT
        - ln(parts) - ln(coalesce(makers, 1)) AS weight
FROM others JOIN habits USING (stream) LEFT JOIN crafts USING (craft)
WHERE (
    parts < {{routine}}
        AND NOT (actor ^@ 'system:' AND makers >= {MANY} AND craft_parts >= {{routine}})
    OR (is_deletion AND (actor, start // {MINUTE}) IN (FROM sweeps))
)
    AND id IN (SELECT id FROM requests) AND id NOT IN {{told}}
"""
_LINES = f"""
SELECT list(id ORDER BY weight DESC, start, id), min(start),
    max(weight) + ln(1 + count(*) FILTER (is_deletion)) AS its_weight
FROM (
    SELECT *, count(*) FILTER (pause > {MINUTE}) OVER (PARTITION BY actor ORDER BY start, id)
        AS occasion
    FROM (
        SELECT *, start - lag(start) OVER (PARTITION BY actor ORDER BY start, id) AS pause
        FROM rare_writes
    )
) GROUP BY actor, occasion
ORDER BY ({{is_just_before}}) DESC, its_weight DESC, min(id) LIMIT {_MOST_LINES}
"""
CHANGE = """audit_id, start, user, impersonated_user, verb, resource, subresource, namespace, name,
    file, line, CASE WHEN verb = 'patch' THEN detail ELSE '' END"""
# The first write of each object. One that is created under a generated name has none.
_OBJECTS = f"""
SELECT of_line, {CHANGE} FROM all_requests JOIN chosen ON all_requests.id = row_id
QUALIFY name = '' OR place = min(place) OVER (PARTITION BY of_line, resource, namespace, name)
ORDER BY of_line, place
"""
_PODS = """
SELECT count(*) FILTER (verb = 'create'), count(DISTINCT name) FILTER (verb = 'delete')
FROM writes WHERE start BETWEEN {start} AND {end} AND namespace = {namespace}
    AND resource = 'pods' AND subresource = '' AND by_kubernetes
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

    @property
    def who(self) -> str:
        if self.impersonated_user:
            return f"{words.user(self.impersonated_user)} (through {words.user(self.user)})"
        return words.user(self.user)

    @property
    def target(self) -> str:
        path = "/".join(filter(None, [self.resource, self.name, self.subresource]))
        is_inside = self.namespace and self.resource != "namespaces"
        return f"{path} in {self.namespace}" if is_inside else path

    @property
    def deed(self) -> str:
        return f"{self.who} {PAST_TENSE[self.verb]} {self.target}"

    @property
    def setting(self) -> str:
        return f" ({words.shortened(self.fields, _LONGEST_FIELDS)})" if self.fields else ""

    @property
    def text(self) -> str:
        return f"{self.deed}{self.setting}{self.more}"

    def is_to_the_object_of(self, other: "Change | None") -> bool:
        own = self.resource, self.namespace, self.name
        return other is not None and own == (other.resource, other.namespace, other.name)


class _Line(NamedTuple):
    """One user's rare writes, each within a minute of the last."""

    ids: list[int]  # the weightiest first
    start: int
    weight: float


class _Chosen(msgspec.Struct, gc=False):
    of_line: int
    place: int
    row_id: int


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
        _RARE.format(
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
    lines = store.typed(_Line, _LINES.format(is_just_before=is_just_before or "count(*) = 0"))

    def weight(line: _Line) -> float:
        """What came nearer to an onset counts for more."""
        leads = [onset + SECOND - line.start for onset in onsets if line.start <= onset + SECOND]
        lead = max(min(leads, default=math.inf), SECOND)
        return line.weight + (MANY + math.log(BACK_OFF / lead) if lead <= BACK_OFF else 0)

    lines.sort(key=weight, reverse=True)
    lines = lines[:most]
    if not lines:
        return told
    store.add_table("chosen", _Chosen, _chosen(lines))
    objects = groupby(store.all(_OBJECTS), itemgetter(0))
    return told + [
        _summed_up([Change(*row[1:]) for row in rows], len(lines[number].ids), store)
        for number, rows in objects
    ]


def _chosen(lines: list[_Line]) -> Iterator[_Chosen]:
    for number, line in enumerate(lines):
        yield from (_Chosen(number, place, row) for place, row in enumerate(line.ids))


def _summed_up(objects: list[Change], writes: int, store: Store) -> Change:
    """The weightiest write stands for the line."""
    change, *others = objects
    more = _the_others(others) if others else ""
    if not others and writes > 1:
        more = f", writing it {words.times(writes)} in all"
    if change.verb.startswith("delete") and change.resource in OWNERS_OF_PODS:
        namespace = change.name if change.resource == "namespaces" else change.namespace
        if followed := what_followed(store, namespace, change.time, change.time + 2 * MINUTE):
            more += f"; {followed}"
    return replace(change, count=writes, more=more)


def _the_others(others: list[Change]) -> str:
    if len(others) == 1:
        return f", and {PAST_TENSE[others[0].verb]} {others[0].target}"
    verbs, namespaces = {each.verb for each in others}, {each.namespace for each in others} - {""}
    verb = PAST_TENSE[others[0].verb] if len(verbs) == 1 else "wrote"
    where = f" in {counted(len(namespaces), 'namespace')}" if len(namespaces) > 1 else ""
    resources = list(dict.fromkeys(each.resource for each in others))  # the weightiest first
    return f", and {verb} {len(others):,} more objects{where}: {words.some(resources)}"


def what_followed(store: Store, namespace: str, start: int, end: int) -> str:
    """Say what Kubernetes' own controllers did to the pods of a namespace meanwhile."""
    query = _PODS.format(start=start, end=end, namespace=literal(namespace))
    ((created, deleted),) = store.all(query)
    done = [
        f"{verb} {counted(number, 'pod')}"
        for verb, number in (("created", created), ("deleted", deleted))
        if number
    ]
    return f"Kubernetes then {words.listed(done)} there" if done else ""
