"""The replicas side by side."""

from dataclasses import dataclass

from kapi2otel.model.places import SERVES_THE_API
from kapi2otel.model.records import Cause
from kapi2otel.model.units import in_ms, rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table
from kapi2otel.store.views import ENTRIES, in_window


@dataclass
class InstanceRow:
    instance: str
    service: str
    inputs: list[str]
    first: str | None
    last: str | None
    version: str | None
    requests: int | None  # if the input tells of fast ones
    failed: int
    slow_requests: int
    slow_ms_by_cause: dict[Cause, float]


_INSTANCES = f"""
SELECT service, instance, list(DISTINCT file ORDER BY file), min(first), max(last)
FROM {ENTRIES} WHERE {{window}} GROUP BY ALL ORDER BY ALL
"""
_COUNTS = """
SELECT service, instance, count(*) FILTER (is_logged_whole),
    count(*) FILTER (
        CASE WHEN is_logged_whole THEN status >= 500 ELSE is_slow AND error IS NOT NULL END
    ),
    count(*) FILTER (is_slow)
FROM requests GROUP BY ALL
"""
_SLOW_TIME = """
SELECT service, instance, share.key, sum(share.value) AS time
FROM (SELECT service, instance, unnest(map_entries(shares)) AS share FROM requests WHERE is_slow)
GROUP BY ALL ORDER BY time DESC, share.key
"""
_VERSIONS = "SELECT DISTINCT service, instance, version FROM activity WHERE version <> ''"


def _instance_rows(context: Context) -> list[InstanceRow]:
    store, select = context.store, context.select
    rows = {}
    window = in_window(select, "first", "last")
    named = tuple(each for each in select.where if each.key == "instance")
    counts = {(service, name): rest for service, name, *rest in store.all(_COUNTS)}
    has_lines = set(store.all("SELECT DISTINCT service, instance FROM activity"))
    for service, name, files, first, last in store.all(_INSTANCES.format(window=window)):
        if not named or (service, name) in counts or (service, name) in has_lines:
            requests, failed, slow = counts.get((service, name), (0, 0, 0))
            times = rfc3339(max(first, select.since)), rfc3339(min(last, select.until))
            rows[service, name] = InstanceRow(
                name, service, files, *times, None, requests or None, failed, slow, {}
            )
    for service, name, cause, time in store.all(_SLOW_TIME):
        rows[service, name].slow_ms_by_cause[cause] = in_ms(time)
    announced = store.all(_VERSIONS)
    for (service, name), row in rows.items():
        versions = {version for *owner, version in announced if owner == [service, name]}
        if service in SERVES_THE_API:
            versions |= {v.version for v in context.diagnosis.scene.versions if v.instance == name}
        row.version = ", ".join(sorted(versions)) or None
    return list(rows.values())


def replicas_section(context: Context) -> Section:
    every = _instance_rows(context)
    rows = [row for row in every if row.service in SERVES_THE_API]
    others = [row for row in every if row.service not in SERVES_THE_API]
    columns = [Column("Replica", Fit.WIDE), Column("Version", Fit.TEXT)]
    columns += map(Column, ("Requests", "Failed", "Slow", "Slow time"))
    table = Table(
        "replicas", "Replicas", [*columns, Column("Mostly", Fit.TEXT)], list(map(_cells, rows))
    )
    table.rows.sort(key=lambda row: -float(row[-2].order or 0))
    table.bears_on_the_verdict = any(each.reason == "link" for each in context.diagnosis.incidents)
    return Section(data={"instances": rows, "other_components": others}, tables=[table])


def _cells(row: InstanceRow) -> list[Cell]:
    cause, its = next(iter(row.slow_ms_by_cause), None), {"instance": row.instance}
    return [
        Cell(row.instance),
        Cell(row.version or "–"),
        Cell.number(row.requests or 0, its | {"only": "logged"}),
        Cell.number(row.failed),
        Cell.number(row.slow_requests, its | {"only": "slow"}),
        Cell.duration(sum(row.slow_ms_by_cause.values())) if cause else Cell.number(0),
        Cell(cause or "–", cause=cause),
    ]
