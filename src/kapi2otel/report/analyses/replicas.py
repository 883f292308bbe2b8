"""The replicas side by side."""

from collections.abc import Callable
from typing import Any

from kapi2otel.diagnose.impact import HAS_FAILED
from kapi2otel.filters.select import Select
from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.units import LATEST, in_ms
from kapi2otel.report.context import Context
from kapi2otel.report.model import Fetched, Field, Filters, Section, Values
from kapi2otel.store.views import ENTRIES, in_window

_MOST = 100_000  # writers; a journal has many
_INSTANCES = f"""(
    SELECT service, instance, list(DISTINCT file ORDER BY file) AS inputs, min(first) AS began,
        max(last) AS ended
    FROM {ENTRIES} WHERE {{window}} GROUP BY ALL
) LEFT JOIN (
    SELECT service, instance, count(*) FILTER (is_logged_whole) AS logged,
        count(*) FILTER (
            CASE WHEN is_logged_whole THEN status >= 500 ELSE is_slow AND error IS NOT NULL END
        ) AS server_errors,
        count(*) FILTER ({HAS_FAILED} AND (work = 'api_request' OR is_slow)) AS any_errors,
        count(*) FILTER (is_logged_whole AND status >= 500) AS got_5xx,
        count(*) FILTER (is_slow) AS slow
    FROM requests GROUP BY ALL
) USING (service, instance) WHERE {{is_wanted}} ORDER BY service, instance
"""
_SLOW_TIME = """
SELECT service, instance, share.key, sum(share.value) AS time
FROM (SELECT service, instance, unnest(map_entries(shares)) AS share FROM requests WHERE is_slow)
GROUP BY ALL ORDER BY time DESC, share.key
"""
_VERSIONS = "SELECT DISTINCT service, instance, version FROM activity WHERE version <> ''"


def _its(**filters: str) -> Callable[[Values], Filters]:
    return lambda row: {"instance": row["instance"], **filters}


def _fields(select: Select) -> list[Field]:
    def count(key: str, heading: str, sql: str, **more: Any) -> Field:
        return Field(key, "count", heading, sql, if_null="unknown", **more)

    return [
        Field("instance", "wide", "Replica"),
        *map(Field, ("service", "inputs")),
        Field("first", "time", sql=f"greatest(began, {select.since})"),
        Field("last", "time", sql=f"least(ended, {min(select.until, LATEST)})"),
        Field("version", heading="Version", sql="NULL"),
        count("requests", "Requests", "nullif(logged, 0)", link=_its(among="logged")),
        Field("failed", "count", sql="coalesce(server_errors, 0)"),
        count(
            "any_error",
            "Failed",
            "if(logged > 0, any_errors, nullif(any_errors, 0))",
            link=_its(only="failed"),
            is_in_json=False,
        ),
        count(
            "status_5xx",
            "5xx",
            "if(logged > 0, got_5xx, NULL)",
            link=_its(among="logged", only="5xx"),
            is_in_json=False,
        ),
        Field("slow_requests", "count", "Slow", "coalesce(slow, 0)", link=_its(among="slow")),
        Field("slow_ms_by_cause", sql="MAP {}"),
        Field("slow_ms", "duration", "Slow time", "NULL", is_in_json=False),
        Field("cause", "cause", "Mostly", "NULL", is_in_json=False),
    ]


def replicas_section(context: Context) -> Section:
    store, select = context.store, context.select
    is_wanted = "logged IS NOT NULL OR instance IN (SELECT instance FROM activity)"
    source = _INSTANCES.format(
        window=in_window(select, "first", "last"),
        is_wanted=is_wanted if "instance" in select.by_key else "true",
    )
    fields = _fields(select)
    rows = {
        (row["service"], row["instance"]): row for row in context.fetch(fields, source, _MOST).rows
    }
    for service, name, cause, time in store.all(_SLOW_TIME):
        row = rows[service, name]
        row["slow_ms_by_cause"][cause] = in_ms(time)
        row["slow_ms"], row["cause"] = (row["slow_ms"] or 0) + in_ms(time), row["cause"] or cause
    announced = store.all(_VERSIONS)
    for (service, name), row in rows.items():
        versions = {version for *owner, version in announced if owner == [service, name]}
        if service in SERVES_THE_API:
            versions |= {each.version for each in select.versions if each.instance == name}
        row["version"] = ", ".join(sorted(versions)) or None
    servers = Fetched(fields, [row for row in rows.values() if row["service"] in SERVES_THE_API])
    others = Fetched(fields, [row for row in rows.values() if row["service"] not in SERVES_THE_API])
    data = {"instances": servers.as_json(), "other_components": others.as_json()}
    servers.rows.sort(key=lambda row: -(row["slow_ms"] or 0))
    table = servers.table("replicas", "Replicas", context.input.time)
    if any(row["any_error"] and not row["requests"] for row in servers.rows):
        table.note = "With no audit log or access lines, Failed counts only slow requests."
    table.bears_on_the_verdict = any(each.reason == "link" for each in context.diagnosis.incidents)
    return Section(data=data, tables=[table])
