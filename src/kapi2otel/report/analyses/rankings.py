"""Slow requests by operation and by client, and the blocks of clients."""

from dataclasses import dataclass
from typing import NamedTuple

from kapi2otel.model.places import APISERVER
from kapi2otel.model.records import Cause
from kapi2otel.model.units import in_ms
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table

_ENOUGH_TO_RANK = 20  # slow requests
# The server's own work, and its requests to itself, are one client.
_CLIENT = f"""
CASE WHEN client = '{APISERVER}' THEN coalesce(
    (SELECT max(client) FROM requests WHERE is_slow AND client ^@ '{APISERVER}/'), client
) ELSE client END
"""


@dataclass
class RankingRow:
    name: str
    count: int
    failed: int
    total_ms: float
    median_ms: float
    max_ms: float
    cause: Cause


class Ranking(NamedTuple):
    rows: list[RankingRow]
    keys: int
    requests: int


def ranking(context: Context, rows: str) -> Ranking:
    """Rank by their total time the rows of a query of `name`, `duration`, `cause` and `failed`."""
    found = context.store.all(f"""
        WITH slow AS ({rows}), causes AS (
            SELECT name, first(cause ORDER BY time DESC, cause) AS cause
            FROM (SELECT name, cause, sum(duration) AS time FROM slow GROUP BY ALL) GROUP BY name
        )
        SELECT name, count(*), count(*) FILTER (failed), sum(duration) AS time, median(duration),
            max(duration), any_value(causes.cause), count(*) OVER (), sum(count(*)) OVER ()
        FROM slow JOIN causes USING (name) GROUP BY name
        ORDER BY time DESC, name LIMIT {context.rows}
    """)
    ranked = [
        RankingRow(name, count, failed, in_ms(total), in_ms(median), in_ms(longest), cause)
        for name, count, failed, total, median, longest, cause, _, _ in found
    ]
    return Ranking(ranked, *(found[0][-2:] if found else (0, 0)))


def _of_requests(context: Context, name: str, where: str) -> Ranking:
    columns = f"{name} AS name, duration, cause, error IS NOT NULL AS failed"
    return ranking(context, f"SELECT {columns} FROM requests WHERE {where}")


def rankings_section(context: Context) -> Section:
    operations = _of_requests(context, "operation", "is_slow")
    clients = _of_requests(context, _CLIENT, "is_slow")
    blocks = _of_requests(context, "operation || ' (' || service || ')'", "work = 'client_side'")
    tables = [
        _table("operations", "Slow requests alone, by operation", "Operation", operations),
        _table("clients", "Slow requests alone, by client", "Client", clients),
        _table("client-side", "Client-side blocks", "Block", blocks),
    ]
    tables[0].bears_on_the_verdict = (
        context.is_about_slowness and operations.requests >= _ENOUGH_TO_RANK
    )
    tables[2].note = "The own work of informers, the scheduler or a kubelet, and not slow requests."
    return Section(
        data={"operations": operations.rows, "clients": clients.rows, "client_side": blocks.rows},
        counts={"client_side": blocks.requests},
        tables=tables,
    )


def _table(key: str, title: str, heading: str, ranked: Ranking) -> Table:
    def filters(row: RankingRow) -> dict[str, str] | None:
        is_one_name = heading == "Operation" or not row.name.startswith(f"{APISERVER}/")
        return (
            {heading.lower(): row.name, "only": "slow"}
            if heading != "Block" and is_one_name
            else None
        )

    columns = [
        Column(heading, Fit.WIDE),
        *map(Column, ("Count", "Failed", "Total", "Median", "Max")),
    ]
    rows = [
        [
            Cell(row.name),
            Cell.number(row.count, filters(row)),
            Cell.number(row.failed),
            *map(Cell.duration, (row.total_ms, row.median_ms, row.max_ms)),
            Cell(row.cause, cause=row.cause),
        ]
        for row in ranked.rows
    ]
    return Table(
        key, title, [*columns, Column("Cause", Fit.TEXT)], rows, unlisted=ranked.keys - len(rows)
    )
