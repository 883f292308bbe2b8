"""Warnings and errors, grouped by pattern. Those that are routine come last."""

from dataclasses import dataclass

from kapi2otel.model.records import SEVERITY_NAMES, WARN
from kapi2otel.model.units import rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table
from kapi2otel.store.schema import literal
from kapi2otel.store.views import in_window

_PATTERNS = f"""
SELECT severity, count(*) AS n, pattern, min(id), min(time), max(time),
    bool_and(match.kind IS NOT DISTINCT FROM 'harmless') AS is_routine,
    count(*) OVER (), sum(count(*)) OVER ()
FROM lines WHERE severity >= {WARN} AND {{window}} GROUP BY severity, pattern
ORDER BY is_routine, n DESC, severity DESC, min(id) LIMIT {{rows}}
"""


@dataclass
class MessageRow:
    severity: str
    count: int
    pattern: str
    example: str
    first: str
    last: str


def messages_section(context: Context) -> Section:
    window = in_window(context.select, "time", "time")
    found = context.store.all(_PATTERNS.format(window=window, rows=context.rows))
    ids = literal([first_id for _, _, _, first_id, *_ in found])
    examples = dict(context.store.all(f"SELECT id, says FROM lines WHERE id IN {ids}"))
    rows = [
        MessageRow(
            SEVERITY_NAMES[severity], n, pattern, examples[id_], rfc3339(first), rfc3339(last)
        )
        for severity, n, pattern, id_, first, last, *_ in found
    ]
    all_are_routine, patterns, total = found[0][-3:] if found else (True, 0, 0)
    time = context.input.time
    cells = [
        [
            Cell.number(row.count),
            *(Cell.clock(each, time, to_the_second=True) for each in (row.first, row.last)),
            Cell(row.pattern if row.count > 1 else row.example),
        ]
        for row in rows
    ]
    columns = [Column("Count"), Column("First", Fit.TEXT), Column("Last", Fit.TEXT)]
    table = Table("messages", "Warnings and errors", [*columns, Column("Message", Fit.WIDE)], cells)
    table.unlisted = patterns - len(rows)
    table.bears_on_the_verdict = (
        context.diagnosis.verdict.word == "cannot_tell" and not all_are_routine
    )
    return Section(data={"messages": rows}, counts={"warnings_and_errors": total}, tables=[table])
