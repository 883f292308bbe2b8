"""Who loaded the server, from every audit event and access line."""

from collections.abc import Callable

from kapi2otel.model.units import MS, SECOND, rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import NONE, Cell, Fetched, Field, Filters, Section, Values
from kapi2otel.store.schema import literal

DIMENSIONS = ("user", "client", "verb", "resource", "status")
_WITH_SERIES = 20  # keys of each dimension
_MOST_STEPS = 240
_LEADERS = 3  # of each count
# One pass counts every combination, and the tables are made from that.
_COUNT = """
CREATE TEMP TABLE load AS
SELECT user, client, verb, resource, coalesce(status::VARCHAR, '') AS status,
    start // {width} AS step, count(*) AS number, coalesce(sum(latency), 0) AS time,
    count(*) FILTER (is_unbounded) AS unbounded, count(*) FILTER (is_uncached) AS uncached,
    count(*) FILTER (status = 429) AS got_429, count(*) FILTER (status >= 500) AS got_5xx
FROM requests WHERE is_logged_whole GROUP BY ALL
"""


def _measures(dimension: str) -> list[Field]:
    def its(**more: str) -> Callable[[Values], Filters]:
        return lambda row: {dimension: row["name"] or NONE, "among": "logged", **more}

    return [
        Field("requests", "count", "Requests", "sum(number)", link=its()),
        Field("total_ms", "duration", "Time", "sum(time)"),
        Field("throttled", "count", "429", "sum(got_429)", link=its(status="429")),
        Field("failed", "count", "5xx", "sum(got_5xx)", link=its(only="5xx")),
        Field("unbounded_lists", "count", "No limit", "sum(unbounded)", link=its(only="unbounded")),
        Field("uncached_lists", "count", "Uncached", "sum(uncached)", link=its(only="uncached")),
    ]


def load_section(context: Context) -> Section:
    store = context.store
    seconds = f"min(start) // {SECOND}, max(start) // {SECOND}"
    ((first, last),) = store.all(f"SELECT {seconds} FROM requests WHERE is_logged_whole")
    width = 1
    while first and last // width - first // width >= _MOST_STEPS:
        width *= 2
    steps = range(first // width, last // width + 1) if first else range(0)
    store.run(_COUNT.format(width=width * SECOND))
    (whole,) = context.fetch(_measures(""), "load").rows
    by_step = dict(store.all("SELECT step, sum(number) FROM load GROUP BY step"))
    data = {key: value or 0 for key, value in whole.items()} | {
        "total_ms": whole["total_ms"] or 0.0,
        "series": [by_step.get(step, 0) for step in steps],
        "series_start": rfc3339(steps[0] * width * SECOND) if steps else None,
        "series_step_s": width,
    }
    tables = []
    for dimension in DIMENSIONS:
        heaviest = _heaviest(context, dimension, whole, steps) if steps else Fetched([], [])
        data[f"by_{dimension}"] = heaviest.as_json()
        if any(row["name"] for row in heaviest.rows):
            title = f"Load by {dimension}"
            tables.append(heaviest.table(f"load-by-{dimension}", title, context.input.time))
            if tables[-1].unlisted:
                tables[-1].leaders = _leaders(context, dimension, heaviest)
    for table in tables[:1]:
        table.bears_on_the_verdict = context.has_incident(
            "heavy_client", "throttled", "watch_storm"
        )
        table.note = "Every request that ended, fast ones too. The last two columns count lists."
    return Section(data={"load": data}, tables=tables)


def _leaders(context: Context, key: str, heaviest: Fetched) -> list[list[Cell]]:
    """Return the rows that were left out, though they are among the first by some count."""
    counts = [each.sql for each in heaviest.fields if each.kind == "count"]
    leads = " OR ".join(
        f"({each} > 0 AND row_number() OVER (ORDER BY {each} DESC, {key}) <= {_LEADERS})"
        for each in counts
    )
    listed = literal([row["name"] for row in heaviest.rows])
    source = f"load GROUP BY {key} QUALIFY ({leads}) AND {key} NOT IN {listed} ORDER BY {key}"
    found = context.fetch(heaviest.fields, source, _LEADERS * len(counts))
    return found.table("", "", context.input.time).rows


def _heaviest(context: Context, key: str, whole: Values, steps: range) -> Fetched:
    """Rank the keys by their share of the requests or of the time."""
    name = Field("name", "wide", key.title(), key, text=lambda row: row["name"] or NONE)
    share = (
        f"greatest(sum(number) / {whole['requests']}, sum(time) / {whole['total_ms'] * MS or 1})"
    )
    fields = [name, *_measures(key), Field("series", sql="NULL")]
    heaviest = context.fetch(fields, f"load GROUP BY {key} ORDER BY {share} DESC, {key}")
    with_series = {row["name"]: row for row in heaviest.rows[:_WITH_SERIES]}
    for row in with_series.values():
        row["series"] = [0] * len(steps)
    for name, step, requests in context.store.all(
        f"SELECT {key}, step, sum(number) FROM load "
        f"WHERE {key} IN {literal(list(with_series))} GROUP BY ALL"
    ):
        with_series[name]["series"][step - steps[0]] = requests
    return heaviest
