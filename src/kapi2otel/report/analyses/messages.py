"""Warnings and errors, grouped by pattern. Those that are routine come last."""

from kapi2otel.model.records import SEVERITY_NAMES, WARN
from kapi2otel.report.context import Context
from kapi2otel.report.model import Field, Section
from kapi2otel.store.views import in_window

_NAMES = " ".join(f"WHEN {number} THEN '{name}'" for number, name in SEVERITY_NAMES.items())
_FIELDS = [
    Field("severity", sql=f"CASE level {_NAMES} END"),
    Field("count", "count", "Count", "count(*)"),
    Field("first", "time", "First", "min(time)"),
    Field("last", "time", "Last", "max(time)"),
    Field(
        "pattern",
        "wide",
        "Message",
        text=lambda row: row["pattern" if row["count"] > 1 else "example"],
    ),
    Field("example", sql="arg_min(says, id)"),
    Field("in_all", sql="sum(count(*)) OVER ()", is_in_json=False),
]
_PATTERNS = f"""
(SELECT * RENAME (severity AS level) FROM lines) WHERE level >= {WARN} AND {{window}}
GROUP BY level, pattern
ORDER BY bool_and(match.kind IS NOT DISTINCT FROM 'harmless'), count DESC, level DESC, min(id)
"""


def messages_section(context: Context) -> Section:
    window = in_window(context.select, "time", "time")
    messages = context.fetch(_FIELDS, _PATTERNS.format(window=window))
    table = messages.table("messages", "Warnings and errors", context.input.time)
    return Section(
        data={"messages": messages.as_json()},
        counts={"warnings_and_errors": messages.rows[0]["in_all"] if messages.rows else 0},
        tables=[table],
    )
