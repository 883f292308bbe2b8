"""Kubernetes' objectives for the latency of API calls."""

from kapi2otel.model import words
from kapi2otel.model.columns import KEYS
from kapi2otel.model.routes import BUILT_IN_GROUPS
from kapi2otel.model.units import MS, SECOND, SLOW
from kapi2otel.model.words import counted
from kapi2otel.report.context import Context
from kapi2otel.report.model import Field, Section, Values
from kapi2otel.store.percentiles import by_group
from kapi2otel.store.schema import literal
from kapi2otel.store.views import in_window

_ONE_OBJECT, _MANY_OBJECTS = SECOND, 30 * SECOND
# These are answered without being stored.
_VIRTUAL = "(resource LIKE '%reviews' OR resource IN ('componentstatuses', 'bindings'))"
# The time in webhooks and in the queue does not count. The log gives it only for a slow request.
_COVERED = f"""
SELECT verb || ' ' || resource || coalesce('/' || nullif(subresource, ''), '') AS name,
    {KEYS["scope"].sql} AS scope, status, start,
    greatest(0, latency - coalesce(shares['webhook'], 0) - coalesce(shares['queue'], 0)) AS latency
FROM {{rows}}
WHERE is_logged_whole AND latency IS NOT NULL AND resource <> '' AND NOT is_dry_run
    AND verb IN ('get', 'list', 'create', 'update', 'patch', 'delete')
    AND "group" IN {literal(["", *sorted(BUILT_IN_GROUPS)])}
    AND NOT {_VIRTUAL} AND subresource <> 'log'
"""
_HAS_FAST_ONES = f"SELECT bool_or(latency < {SLOW}) FROM ended WHERE is_logged_whole"


_OBJECTIVE = f"CASE WHEN scope = 'resource' THEN {_ONE_OBJECT} ELSE {_MANY_OBJECTS} END"
_FIELDS = [
    Field("name"),
    Field("scope"),
    Field("requests", "count"),
    Field("p99_ms", "duration", sql="p99"),
    Field("objective_ms", "duration", sql=_OBJECTIVE),
    Field("met", sql=f"p99 <= {_OBJECTIVE}"),
]
_MOST_OPERATIONS = 10_000  # more than Kubernetes has, so none is left out


def objectives_section(context: Context) -> Section:
    if not context.store.value(_HAS_FAST_ONES):
        return Section(data={"slo": []})
    # A percentile of the slow requests alone says nothing of the objective.
    select, judged = context.select, "requests"
    if select.follows_latency:
        judged = f"(FROM ended WHERE {in_window(select)})"
    covered = by_group(_COVERED.format(rows=judged), ["name", "scope"])
    worst_first = f"({covered}) ORDER BY p99 / {_OBJECTIVE} DESC, name, scope"
    rows = context.fetch(_FIELDS, worst_first, _MOST_OPERATIONS).rows
    return Section(data={"slo": rows}, findings=[_finding(rows)] if rows else [])


def _finding(rows: list[Values]) -> str:
    missed, worst = sum(not row["met"] for row in rows), rows[0]
    if not missed:
        return f"Kubernetes' latency objectives are met, in {counted(len(rows), 'operation')}."
    p99, objective = (words.format_duration(worst[key] * MS) for key in ("p99_ms", "objective_ms"))
    over = "just over" if p99 == objective else f"{p99}, which is over"
    return (
        f"Kubernetes' latency objectives are missed in {missed:,} "
        f"of {counted(len(rows), 'operation')}: "
        f"{worst['name']} has a 99th percentile of {over} {objective}."
    )
