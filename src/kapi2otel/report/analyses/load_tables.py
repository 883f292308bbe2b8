"""Who loaded the server, from every audit event and access line."""

from dataclasses import asdict, dataclass

from kapi2otel.model.units import MS, SECOND, in_ms, rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table
from kapi2otel.store.schema import literal

DIMENSIONS = ("user", "client", "verb", "resource", "status")
_WITH_SERIES = 20  # keys of each dimension
_MOST_STEPS = 240
_HEADINGS = ("Requests", "Time", "429", "5xx", "No limit", "Uncached")
# One pass counts every combination, and the tables are made from that.
_COUNT = """
CREATE TABLE load AS
SELECT user, client, verb, resource, coalesce(status::VARCHAR, '') AS status,
    start // {width} AS step, count(*) AS requests, coalesce(sum(latency), 0) AS time,
    count(*) FILTER (is_unbounded) AS unbounded, count(*) FILTER (is_uncached) AS uncached,
    count(*) FILTER (status = 429) AS throttled, count(*) FILTER (status >= 500) AS failed
FROM requests WHERE is_logged_whole GROUP BY ALL
"""
_SUMS = "sum(requests), sum(time), sum(throttled), sum(failed), sum(unbounded), sum(uncached)"


@dataclass
class LoadRow:
    name: str
    requests: int
    total_ms: float
    throttled: int
    failed: int
    unbounded_lists: int
    uncached_lists: int
    series: list[int] | None


def load_section(context: Context) -> Section:
    store = context.store
    seconds = f"min(start) // {SECOND}, max(start) // {SECOND}"
    ((first, last),) = store.all(f"SELECT {seconds} FROM requests WHERE is_logged_whole")
    width = 1
    while first and last // width - first // width >= _MOST_STEPS:
        width *= 2
    steps = range(first // width, last // width + 1) if first else range(0)
    store.run(_COUNT.format(width=width * SECOND))
    whole = _row("", *(each or 0 for each in store.all(f"SELECT {_SUMS} FROM load")[0]))
    by_step = dict(store.all("SELECT step, sum(requests) FROM load GROUP BY step"))
    data = {key: value for key, value in asdict(whole).items() if key != "name"} | {
        "series_start": rfc3339(steps[0] * width * SECOND) if steps else None,
        "series_step_s": width,
        "series": [by_step.get(step, 0) for step in steps],
    }
    tables = []
    for dimension in DIMENSIONS:
        rows, keys = _rows(context, dimension, whole, steps) if steps else ([], 0)
        data[f"by_{dimension}"] = rows
        if any(row.name for row in rows):
            tables.append(_table(dimension, rows, keys))
    for table in tables[:1]:
        table.bears_on_the_verdict = context.has_incident(
            "heavy_client", "throttled", "watch_storm"
        )
        table.note = "Every request that ended, fast ones too. The last two columns count lists."
    return Section(data={"load": data}, tables=tables)


def _row(name: str, requests: int, time: int, *others: int) -> LoadRow:
    throttled, failed, unbounded, uncached = others
    return LoadRow(name, requests, in_ms(time), throttled, failed, unbounded, uncached, None)


def _rows(context: Context, key: str, whole: LoadRow, steps: range) -> tuple[list[LoadRow], int]:
    """Return the heaviest keys, by their share of the requests or of the time, and their number."""
    share = f"greatest(sum(requests) / {whole.requests}, sum(time) / {whole.total_ms * MS or 1})"
    found = context.store.all(
        f"SELECT count(*) OVER (), {key}, {_SUMS} FROM load GROUP BY {key} "
        f"ORDER BY {share} DESC, {key} LIMIT {context.rows}"
    )
    rows = [_row(*row[1:]) for row in found]
    series = {row.name: [0] * len(steps) for row in rows[:_WITH_SERIES]}
    for name, step, requests in context.store.all(
        f"SELECT {key}, step, sum(requests) FROM load "
        f"WHERE {key} IN {literal(list(series))} GROUP BY ALL"
    ):
        series[name][step - steps[0]] = requests
    for row in rows:
        row.series = series.get(row.name)
    return rows, found[0][0]


def _table(dimension: str, rows: list[LoadRow], keys: int) -> Table:
    cells = [
        [
            Cell(row.name or "(none)"),
            Cell.number(
                row.requests, {dimension: row.name, "only": "logged"} if row.name else None
            ),
            Cell.duration(row.total_ms),
            *map(Cell.number, (row.throttled, row.failed, row.unbounded_lists, row.uncached_lists)),
        ]
        for row in rows
    ]
    columns = [Column(dimension.title(), Fit.WIDE), *map(Column, _HEADINGS)]
    return Table(
        f"load-by-{dimension}", f"Load by {dimension}", columns, cells, "", keys - len(rows)
    )
