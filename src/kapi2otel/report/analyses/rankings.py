"""Slow requests: by operation, by client and one by one; and the blocks of clients."""

from collections.abc import Callable

from kapi2otel.model.columns import KEYS
from kapi2otel.model.places import APISERVER, place_name
from kapi2otel.report.context import Context
from kapi2otel.report.model import NONE, Fetched, Field, Filters, Section, Values
from kapi2otel.store.schema import literal

_ENOUGH_TO_RANK = 20  # slow requests
# The server's own work, and its requests to itself, are one client.
_CLIENT = f"""
CASE WHEN client = '{APISERVER}' THEN coalesce(
    (SELECT max(client) FROM requests WHERE is_slow AND client ^@ '{APISERVER}/'), client
) ELSE client END
"""


_RANKED = """(
    SELECT *,
        first(its_cause) OVER (PARTITION BY name ORDER BY in_cause DESC, its_cause) AS main_cause
    FROM (SELECT *, sum(duration) OVER (PARTITION BY name, its_cause) AS in_cause FROM ({rows}))
) GROUP BY name ORDER BY sum(duration) DESC, name"""


def ranking(
    context: Context,
    heading: str,
    rows: str,
    link: Callable[[Values], Filters] | None = None,
) -> Fetched:
    """Rank by their total time the rows of a query of name, duration, its_cause and has_failed."""

    def its_failed(row: Values) -> Filters | None:
        return {**link(row), "only": "failed"} if link else None

    fields = [
        Field("name", "wide", heading),
        Field("count", "count", "Count", "count(*)", link=link),
        Field("failed", "count", "Failed", "count(*) FILTER (has_failed)", link=its_failed),
        Field("total_ms", "duration", "Total", "sum(duration)"),
        Field("median_ms", "duration", "Median", "median(duration)"),
        Field("max_ms", "duration", "Max", "max(duration)"),
        Field("cause", "cause", "Cause", "any_value(main_cause)"),
        Field("in_all", sql="sum(count(*)) OVER ()", is_in_json=False),
    ]
    return context.fetch(fields, _RANKED.format(rows=rows))


def _named(name: str, where: str) -> str:
    columns = f"{name} AS name, duration, cause AS its_cause, error IS NOT NULL AS has_failed"
    return f"SELECT {columns} FROM requests WHERE {where}"


def _of_operation(row: Values) -> Filters:
    return {"operation": row["name"], "among": "slow"}


def _of_client(row: Values) -> Filters:
    if row["name"].startswith(f"{APISERVER}/"):  # it may go by two names
        return {"set": row["name"]}
    return {"client": row["name"] or NONE, "among": "slow"}


def _in_all(ranked: Fetched) -> int:
    return int(ranked.rows[0]["in_all"]) if ranked.rows else 0


def rankings_section(context: Context) -> Section:
    time = context.input.time
    operations = ranking(context, "Operation", _named("operation", "is_slow"), _of_operation)
    clients = ranking(context, "Client", _named(_CLIENT, "is_slow"), _of_client)
    of_clients = _named("operation || ' (' || service || ')'", "work = 'client_side'")
    blocks = ranking(context, "Block", of_clients)
    note = "The own work of informers, the scheduler or a kubelet, and not slow requests."
    tables = [
        operations.table("operations", "Slow requests alone, by operation", time),
        clients.table("clients", "Slow requests alone, by client", time),
        blocks.table("client-side", "Client-side blocks", time, note),
    ]
    tables[0].bears_on_the_verdict = (
        context.is_about_slowness and _in_all(operations) >= _ENOUGH_TO_RANK
    )
    return Section(
        data={
            "operations": operations.as_json(),
            "clients": clients.as_json(),
            "client_side": blocks.as_json(),
        },
        counts={"client_side": _in_all(blocks)},
        sets={
            name: f"SELECT id FROM requests WHERE is_slow AND {_CLIENT} = {literal(name)}"
            for row in clients.rows
            if (name := _of_client(row).get("set"))
        },
        tables=tables,
    )


def slowest_section(context: Context) -> Section:
    def cause(row: Values) -> str:
        return f"{row['cause']}?" if row["cause_basis"] == "presumed" else str(row["cause"])

    def described(row: Values) -> str:
        place = context.short(place_name(row["file"], row["line"], row["column"]))
        return f"{row['operation']}, by {row['client']} ({place})"

    basis = (
        "CASE WHEN cause = 'unknown' THEN NULL WHEN is_presumed THEN 'presumed' ELSE 'logged' END"
    )
    fields = [
        Field("trace_id"),
        *(Field(key, sql=KEYS[key].sql) for key in ("audit_id", "path", "column")),
        Field("start", "time"),
        Field("duration_ms", "duration", "Took", "duration"),
        Field("cause", "cause", "Cause", text=cause),
        Field("cause_basis", sql=basis),
        Field("operation", "wide", "Request, and where it is logged", text=described),
        *map(Field, ("client", "status", "error", "file", "line")),
    ]
    # Of two that took equally long the earlier comes first, in whichever order they were read.
    slowest = context.fetch(fields, "requests WHERE is_slow ORDER BY duration DESC, start, id")
    table = slowest.table("slowest", "The slowest requests", context.input.time)
    table.bears_on_the_verdict, table.unlisted = context.is_about_slowness, 0
    return Section(data={"slowest": slowest.as_json()}, tables=[table])
