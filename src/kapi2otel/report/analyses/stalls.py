"""Stalls: two or more requests whose time in the same cause overlaps."""

from itertools import islice
from operator import itemgetter

from kapi2otel.model import words
from kapi2otel.model.units import MS
from kapi2otel.model.words import CAUSE_WORDS
from kapi2otel.report.context import Context
from kapi2otel.report.model import Field, Section, TimeRange, Values
from kapi2otel.store.schema import literal

# Briefer waits are ordinary, and would chain unrelated stalls together.
_SHORTEST = 200 * MS
_MOST_KEPT = 500
_MOST_NAMES = 10
# A presumed list is left out: all that the log gives is an upper bound.
_FIND = f"""
CREATE TEMP TABLE stalled AS
SELECT id, cause, start AS began, "end" AS ended, client, operation,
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
)
"""
_STALLS = "stalled GROUP BY stall HAVING requests > 1 ORDER BY waited_ms DESC, stall"
_NAMES = f"""
SELECT stall, {{key}}, count(DISTINCT id) AS n FROM stalled WHERE stall IN {{stalls}}
GROUP BY stall, {{key}}
QUALIFY row_number() OVER (PARTITION BY stall ORDER BY n DESC, {{key}}) <= {_MOST_NAMES}
ORDER BY n DESC, {{key}}
"""


def _who_was_hit(row: Values) -> str:
    named = list(row["clients"].items())[:3]
    who = ", ".join(f"{client.partition('/')[0]} ×{number:,}" for client, number in named)
    return f"{who}, …" if len(row["clients"]) > len(named) else who


_FIELDS = [
    Field("stall", is_in_json=False),
    Field("start", "time", "Start (UTC)", "min(began)"),
    Field("end", "time", sql="max(ended)"),
    Field("period", sql="[min(began), max(ended)]", is_in_json=False),
    Field("length_ms", "duration", "Length", "max(ended) - min(began)"),
    Field("cause", "cause", "Cause", "any_value(cause)"),
    Field(
        "requests",
        "count",
        "Requests",
        "count(DISTINCT id)",
        link=lambda row: {"set": f"stall-{row['stall']}"},
    ),
    Field("waited_ms", "duration", sql="sum(ended - began)"),
    Field("clients", "wide", "Who was hit", "MAP {}", text=_who_was_hit),
    Field("operations", sql="MAP {}"),
]


def stalls_section(context: Context) -> Section:
    context.store.run(_FIND)
    stalls, time = context.fetch(_FIELDS, _STALLS, _MOST_KEPT), context.input.time
    rows = {row["stall"]: row for row in stalls.rows}
    for key in ("client", "operation") if rows else ():
        for stall, name, number in context.store.all(
            _NAMES.format(key=key, stalls=literal(list(rows)))
        ):
            rows[stall][f"{key}s"][name] = number
    note = "Requests that waited for the same thing at the same time."
    table = stalls.table("stalls", "Stalls", time, note)
    table.is_in_order_of_time = True
    # Only a stall that is a part of the story is worth a sentence.
    diagnosis = context.diagnosis
    story = diagnosis.incidents or [each for each in diagnosis.episodes if not each.is_chronic]
    telling = (
        row
        for row in stalls.rows
        if context.is_about_slowness and any(each.evidence.during(*row["period"]) for each in story)
    )
    return Section(
        data={"stalls": sorted(stalls.as_json(), key=itemgetter("start", "cause"))},
        counts={"stalls": stalls.total},
        sets={
            f"stall-{stall}": f"SELECT DISTINCT id FROM stalled WHERE stall = {stall}"
            for stall in islice(rows, context.rows)
        },
        tables=[table],
        findings=[_finding(row, time) for row in islice(telling, 1)],
    )


def _finding(worst: Values, within: TimeRange) -> str:
    return (
        f"The worst stall began at {within.when(worst['start'])} and lasted "
        f"{words.format_duration(worst['length_ms'] * MS)}, with {worst['requests']:,} requests "
        f"{CAUSE_WORDS[worst['cause']]}."
    )
