"""Kubernetes' objectives for the latency of API calls."""

from dataclasses import dataclass

from kapi2otel.model import words
from kapi2otel.model.columns import KEYS
from kapi2otel.model.routes import BUILT_IN_GROUPS
from kapi2otel.model.units import MS, SECOND, SLOW, in_ms
from kapi2otel.model.words import counted
from kapi2otel.report.context import Context
from kapi2otel.report.model import Section
from kapi2otel.store.percentiles import by_group
from kapi2otel.store.schema import literal
from kapi2otel.store.views import in_window

_ONE_OBJECT, _MANY_OBJECTS = SECOND, 30 * SECOND
# These are answered without being stored.
_VIRTUAL = "(resource LIKE '%reviews' OR resource IN ('componentstatuses', 'bindings'))"
# The time in webhooks and in the queue does not count. The log gives it only for a slow request.
_COVERED = f"""
SELECT verb || ' ' || resource || coalesce('/' || nullif(subresource, ''), '') AS name,
    {KEYS["scope"].sql} AS scope, status,
    greatest(0, latency - coalesce(shares['webhook'], 0) - coalesce(shares['queue'], 0)) AS latency
FROM {{rows}}
WHERE is_logged_whole AND latency IS NOT NULL AND resource <> '' AND NOT is_dry_run
    AND verb IN ('get', 'list', 'create', 'update', 'patch', 'delete')
    AND "group" IN {literal(["", *sorted(BUILT_IN_GROUPS)])}
    AND NOT {_VIRTUAL} AND subresource <> 'log'
"""
_HAS_FAST_ONES = f"SELECT bool_or(latency < {SLOW}) FROM ended WHERE is_logged_whole"


@dataclass
class ObjectiveRow:
    name: str
    scope: str
    requests: int
    p99_ms: float
    objective_ms: float
    met: bool


def objectives_section(context: Context) -> Section:
    rows = []
    if context.store.value(_HAS_FAST_ONES):
        # A percentile of the slow requests alone says nothing of the objective.
        select, rows_judged = context.select, "requests"
        if select.follows_latency:
            rows_judged = f"(FROM ended WHERE {in_window(select)})"
        covered = by_group(_COVERED.format(rows=rows_judged), ["name", "scope"])
        query = f"SELECT name, scope, requests, p99 FROM ({covered})"
        for name, scope, requests, p99 in context.store.all(query):
            objective = _ONE_OBJECT if scope == "resource" else _MANY_OBJECTS
            rows.append(
                ObjectiveRow(name, scope, requests, in_ms(p99), in_ms(objective), p99 <= objective)
            )
    rows.sort(key=lambda row: (-row.p99_ms / row.objective_ms, row.name, row.scope))
    return Section(data={"slo": rows}, findings=[_finding(rows)] if rows else [])


def _finding(rows: list[ObjectiveRow]) -> str:
    missed, worst = sum(not row.met for row in rows), rows[0]
    if not missed:
        return f"Kubernetes' latency objectives are met, in {counted(len(rows), 'operation')}."
    p99, objective = (words.format_duration(ms * MS) for ms in (worst.p99_ms, worst.objective_ms))
    return (
        f"Kubernetes' latency objectives are missed in {missed:,} "
        f"of {counted(len(rows), 'operation')}: "
        f"{worst.name} has a 99th percentile of {p99}, against {objective}."
    )
