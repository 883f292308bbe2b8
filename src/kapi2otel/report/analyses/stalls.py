"""Stalls: two or more requests whose time in the same cause overlaps."""

from dataclasses import dataclass
from itertools import islice

from kapi2otel.model import words
from kapi2otel.model.records import Cause
from kapi2otel.model.units import MS, in_ms, rfc3339
from kapi2otel.model.words import CAUSE_WORDS
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table, TimeRange

# Briefer waits are ordinary, and would chain unrelated stalls together.
_SHORTEST = 200 * MS
_MOST_KEPT = 500
_MOST_NAMES = 10
# A presumed list is left out: all that the log gives is an upper bound.
_FIND = f"""
CREATE TABLE stalled AS
SELECT id, cause, start, "end", client, operation,
    sum(is_first) OVER (ORDER BY cause, start, "end", id) AS stall
FROM (
    SELECT *, coalesce(start >= max("end") OVER earlier, true)::INT AS is_first
    FROM (
        SELECT id, client, operation, unnest(waits, recursive := true) FROM requests
        WHERE is_slow AND NOT (is_presumed AND verb = 'list')
    )
    WHERE "end" - start >= {_SHORTEST}
    WINDOW earlier AS (
        PARTITION BY cause ORDER BY start, "end", id
        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
    )
);
CREATE TABLE stalls AS
SELECT stall, min(start) AS first, max("end") AS last, any_value(cause) AS cause,
    count(DISTINCT id) AS requests, sum("end" - start) AS waited, count(*) OVER () AS found
FROM stalled GROUP BY stall HAVING requests > 1 ORDER BY waited DESC, stall LIMIT {_MOST_KEPT}
"""
_NAMES = f"""
SELECT stall, {{key}}, count(DISTINCT id) AS n FROM stalled SEMI JOIN stalls USING (stall)
GROUP BY stall, {{key}}
QUALIFY row_number() OVER (PARTITION BY stall ORDER BY n DESC, {{key}}) <= {_MOST_NAMES}
ORDER BY n DESC, {{key}}
"""


@dataclass
class StallRow:
    start: str
    end: str
    length_ms: float
    cause: Cause
    requests: int
    waited_ms: float
    clients: dict[str, int]
    operations: dict[str, int]


def stalls_section(context: Context) -> Section:
    context.store.run(_FIND)
    found = context.store.all("FROM stalls ORDER BY waited DESC, stall")
    worst_first = {
        stall: StallRow(
            rfc3339(first), rfc3339(last), in_ms(last - first), cause, n, in_ms(waited), {}, {}
        )
        for stall, first, last, cause, n, waited, _ in found
    }
    for key in ("client", "operation") if found else ():
        for stall, name, number in context.store.all(_NAMES.format(key=key)):
            getattr(worst_first[stall], f"{key}s")[name] = number
    number, time = found[0][-1] if found else 0, context.input.time
    table = Table(
        "stalls",
        "Stalls",
        _COLUMNS,
        [_cells(stall, row, time) for stall, row in worst_first.items()],
        note="Requests that waited for the same thing at the same time.",
        unlisted=number - len(found),
        is_in_order_of_time=True,
    )
    # Only a stall that is a part of the story is worth a sentence.
    diagnosis = context.diagnosis
    story = diagnosis.incidents or [each for each in diagnosis.episodes if not each.is_chronic]
    telling = (
        worst_first[stall]
        for stall, first, last, *_ in found
        if context.is_about_slowness and any(each.evidence.during(first, last) for each in story)
    )
    return Section(
        data={"stalls": sorted(worst_first.values(), key=lambda row: (row.start, row.cause))},
        counts={"stalls": number},
        sets={
            f"stall-{stall}": f"SELECT DISTINCT id FROM stalled WHERE stall = {stall}"
            for stall in islice(worst_first, context.rows)
        },
        tables=[table],
        findings=[_finding(row, time) for row in islice(telling, 1)],
    )


_COLUMNS = [
    Column("Start (UTC)", Fit.TEXT),
    Column("Length"),
    Column("Cause", Fit.TEXT),
    Column("Requests"),
    Column("Who was hit", Fit.WIDE),
]


def _cells(stall: int, row: StallRow, within: TimeRange) -> list[Cell]:
    named = list(row.clients.items())[:3]
    who = ", ".join(f"{client.partition('/')[0]} ×{number:,}" for client, number in named)
    return [
        Cell.clock(row.start, within),
        Cell.duration(row.length_ms),
        Cell(row.cause, cause=row.cause),
        Cell.number(row.requests, {"set": f"stall-{stall}"}),
        Cell(who + (", …" if len(row.clients) > len(named) else "")),
    ]


def _finding(worst: StallRow, within: TimeRange) -> str:
    return (
        f"The worst stall began at {within.when(worst.start)} and lasted "
        f"{words.format_duration(worst.length_ms * MS)}, with {worst.requests:,} requests "
        f"{CAUSE_WORDS[worst.cause]}."
    )
