"""What requests and stored lines are evidence of, and the table `evidence` that this gives.

Each field of a rule is SQL over the view `selected`: see store/views.py.
"""

from dataclasses import dataclass

from kapi2otel.diagnose.rules import any_component
from kapi2otel.diagnose.thresholds import LONG
from kapi2otel.diagnose.traffic import PROGRAM
from kapi2otel.model.evidence import WEBHOOK_FAILURES
from kapi2otel.model.evidence import EvidenceKind as Kind
from kapi2otel.model.places import ETCD, SERVES_THE_API
from kapi2otel.model.units import MS, SECOND, SLOW
from kapi2otel.rebuild.deadlines import WRITE_TIMEOUT
from kapi2otel.store.database import Store
from kapi2otel.store.schema import literal

_COSTLY = 100 * MS  # for a list
# The check of etcd gives up after 2 s, and that of a KMS plugin after 3 s.
_ETCD_CHECK, _KMS_CHECK = 1_900 * MS, 2_900 * MS
_ITSELF = "user = 'system:apiserver'"
_ETCD_WAITS = "list_filter(waits, lambda wait: wait.cause = 'etcd')"
# Every kubelet has a user of its own, and they are refused together.
_REFUSED_USER = f"CASE WHEN actor LIKE 'system:node:%' THEN {PROGRAM} ELSE actor END"


@dataclass(frozen=True, kw_only=True)
class RequestRule:
    evidence: Kind | None  # None for the kind that its error matched
    where: str
    of_health_checks: bool = False
    each: str = ""  # a list, of which every item is evidence as `item`
    subject: str = "''"
    reason: str = "''"
    policy: str = "''"
    address: str = "''"
    resource: str = "''"
    namespace: str = "''"
    client: str = "''"
    is_presumed: str = "false"
    waited: str = "0"  # for what the evidence is about
    start: str = 'CASE WHEN is_stream THEN "end" ELSE start END'
    end: str = '"end"'


_AS_MATCHED = (Kind.ETCD_ERROR, Kind.STORAGE_ERROR, Kind.API_UNAVAILABLE, Kind.NODE_UNREACHABLE)
REQUEST_RULES = [
    RequestRule(
        evidence=Kind.ETCD_UNHEALTHY,
        where=f"status >= 500 AND duration BETWEEN {_ETCD_CHECK} AND {_KMS_CHECK}",
        of_health_checks=True,
        is_presumed="true",
    ),
    RequestRule(
        evidence=Kind.STARTING_UP,
        where=f"status >= 500 AND duration < {_ETCD_CHECK} AND {_ITSELF}",
        of_health_checks=True,
        reason="'not_ready'",
    ),
    # A post-start hook makes sure of the two built-in priority classes.
    RequestRule(
        evidence=Kind.STARTING_UP,
        where=f"resource = 'priorityclasses' AND verb = 'get' AND {_ITSELF} AND name ^@ 'system-'",
    ),
    # Any other 429 is from a cache that is filling, or is a refused eviction.
    RequestRule(
        evidence=Kind.THROTTLED,
        where="status = 429 AND NOT was_admitted AND subresource <> 'eviction' "
        "AND (error = 'HTTP 429' OR error ^@ 'Too many requests, please try again later')",
        subject="who",
        client="client",
    ),
    RequestRule(evidence=Kind.UNAUTHENTICATED, where="status = 401", client="client"),
    RequestRule(
        evidence=Kind.FORBIDDEN,
        where="status = 403 AND NOT was_admitted AND match IS NULL "
        "AND (error = 'HTTP 403' OR error LIKE '%cannot %')",
        subject=_REFUSED_USER,
        resource="resource",
        is_presumed="NOT is_audited",
    ),
    RequestRule(
        evidence=Kind.DENIED,
        where=f"match.kind = {literal(Kind.DENIED)} AND NOT is_dry_run",
        subject="match.subject",
        reason="match.reason",
        # A policy or a webhook is one for all namespaces, but a quota of one name is not.
        namespace="if(match.reason IN ('policy', 'webhook'), '', namespace)",
        resource="resource",
    ),
    RequestRule(
        evidence=None,
        where=f"match.kind IN {literal(_AS_MATCHED)}",
        subject="match.subject",
        reason="match.reason",
    ),
    RequestRule(
        evidence=Kind.WEBHOOK_FAILED,
        where=f"match.kind IN {literal(WEBHOOK_FAILURES)}",
        subject="match.subject",
        reason="match.reason",
        policy="'closed'",
        address="match.address",
        resource="resource",
    ),
    RequestRule(
        evidence=Kind.WEBHOOK_FAILED,
        where="failed_open IS NOT NULL",
        each="failed_open",
        subject="item",
        policy="'open'",
    ),
    RequestRule(
        evidence=Kind.WEBHOOK_SLOW,
        where=f"cause = 'webhook' AND item.duration >= {SLOW} AND match IS NULL "
        "AND NOT coalesce(list_contains(failed_open, item.name), false)",
        each="webhook_calls",
        subject="item.name",
        waited="item.duration",
    ),
    RequestRule(
        evidence=Kind.WEBHOOK_SLOW,
        where="is_slow AND cause = 'webhook' AND webhook_calls IS NULL AND failed_open IS NULL "
        "AND match IS NULL",
        waited="duration",
    ),
    RequestRule(
        evidence=Kind.NODE_UNREACHABLE,
        where=f"is_slow AND operation ^@ 'Proxy via ' AND duration >= {LONG}",
        reason="'tunnel'",
    ),
    RequestRule(
        evidence=Kind.TIMED_OUT,
        where="timed_out OR status = 504",
        reason=f"CASE WHEN duration >= {0.99 * WRITE_TIMEOUT} THEN 'limit' ELSE '' END",
    ),
    RequestRule(
        evidence=Kind.FAILED,
        where="status >= 500 AND status <> 504 AND NOT (timed_out OR is_stream) AND match IS NULL",
    ),
    RequestRule(
        evidence=Kind.COSTLY_LIST,
        where=f"is_unbounded AND latency >= {_COSTLY} AND status IS DISTINCT FROM 429",
        subject="who",
        reason="cause",
        resource="resource",
        client="client",
    ),
    RequestRule(evidence=Kind.SLOW, where=f"is_slow AND duration >= {SLOW}", waited="duration"),
    RequestRule(
        evidence=Kind.ETCD_WAIT,
        # All that a presumed list shows is an upper bound.
        where=f"is_slow AND duration >= {SLOW} AND cause = 'etcd' "
        "AND NOT (is_presumed AND verb = 'list')",
        # A list of everything is slow in a healthy etcd too, so it is told apart by its maker.
        subject="CASE WHEN is_unbounded THEN who ELSE '' END",
        waited="shares['etcd']",
        is_presumed="is_presumed",
        start=f"coalesce(CASE WHEN has_block THEN {_ETCD_WAITS}[1].start END, start)",
        end=f'coalesce(CASE WHEN has_block THEN {_ETCD_WAITS}[-1]."end" END, "end")',
    ),
    RequestRule(
        evidence=Kind.LEASE_CALL,
        where=f"lease <> '' AND (error IS NOT NULL OR duration >= {LONG})",
        subject="lease",
        client="client",
    ),
]

_SERVERS = literal((*SERVES_THE_API, ETCD))
_DATASTORES = "service LIKE '%kine%' OR service LIKE '%dqlite%' OR service LIKE '%konnectivity%'"
_MATCHED_LINES = f"""
SELECT match.kind, service, instance, match.subject, match.reason, match.policy, match.address,
    '', '', '', match.version, time - coalesce(match.took, 0), time, false, match.is_presumed,
    false, id, coalesce(match.took, 0)
FROM lines
WHERE match.kind NOT IN {literal((Kind.HARMLESS, Kind.DENIED, Kind.SAYS_IT_FAILED))}
    AND (service IN {_SERVERS} OR {_DATASTORES} OR match.kind IN {literal(any_component.KINDS)})
"""
FIELDS = "service, instance, subject, reason, policy, address, resource, namespace, client, version"


FLAGS = "is_request, is_presumed, is_long"
_TEXTS = FIELDS.split(", ")


def _query(rule: RequestRule) -> str:
    kind = literal(rule.evidence) if rule.evidence else "match.kind"
    rows = f"(SELECT *, unnest({rule.each}) AS item FROM selected)" if rule.each else "selected"
    return f"""
        SELECT {kind}, service, instance, {rule.subject}, {rule.reason}, {rule.policy},
            {rule.address}, {rule.resource}, {rule.namespace}, {rule.client}, '',
            {rule.start}, {rule.end}, true, {rule.is_presumed}, {rule.waited} >= {LONG}, id,
            CASE WHEN is_stream THEN 0 ELSE duration END
        FROM {rows}
        WHERE ({rule.where}) AND is_health_check = {rule.of_health_checks}
            AND work NOT IN ('client_side', 'etcd')
            AND match.kind IS DISTINCT FROM {literal(Kind.HARMLESS)}
    """


def create_evidence(store: Store) -> None:
    store.run(f"""
        CREATE TEMP TABLE evidence (
            second_id UBIGINT, kind VARCHAR, {", ".join(f"{name} VARCHAR" for name in _TEXTS)},
            start BIGINT, "end" BIGINT, is_request BOOLEAN, is_presumed BOOLEAN, is_long BOOLEAN,
            row_id BIGINT, took BIGINT
        )
    """)
    _insert(store, [*map(_query, REQUEST_RULES), _MATCHED_LINES])


def add_evidence(store: Store, rule: RequestRule) -> None:
    _insert(store, [_query(rule)])


def _insert(store: Store, queries: list[str]) -> None:
    """Rows that are alike and began in one second have the same `second_id`."""
    store.run(f"""
        INSERT INTO evidence
        SELECT hash(concat_ws('|', kind, {FIELDS}, {FLAGS}, start // {SECOND})),
            kind,
            {", ".join(f"coalesce({name}, '')" for name in _TEXTS)},
            start, "end", is_request, coalesce(is_presumed, false), is_long, row_id, took
        FROM ({" UNION ALL ".join(f"({query})" for query in queries)})
            found (kind, {FIELDS}, start, "end", {FLAGS}, row_id, took)
    """)
