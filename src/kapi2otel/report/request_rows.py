"""The rows of `requests`: one for each request, or one for each group of them."""

from typing import NamedTuple

from kapi2otel.model.evidence import WEBHOOK_FAILURES
from kapi2otel.model.units import HOUR, MINUTE
from kapi2otel.store.percentiles import by_group
from kapi2otel.store.schema import literal


class Column(NamedTuple):
    name: str
    sql: str
    kind: str = "text"  # or "number", "boolean" or "time"


def _text(name: str, sql: str = "") -> Column:
    quoted = f'"{name}"'
    return Column(name, f"nullif({sql or quoted}, '')")


def _milliseconds(name: str, sql: str) -> Column:
    return Column(name, f"round(({sql}) / 1e6, 3)", "number")


def _time(name: str, unit: int = 1000) -> Column:
    return Column(name, f"make_timestamp(start // {unit} * {unit // 1000})", "time")


# These are part of the contract: a new one goes at the end. An empty cell is null.
COLUMNS = [
    _time("time"),
    _milliseconds("duration_ms", "CASE WHEN is_timed THEN duration END"),
    *map(_text, ("audit_id", "trace_id", "instance", "verb", "resource", "subresource")),
    *map(_text, ("namespace", "name")),
    Column("status", "status", "number"),
    *map(_text, ("user", "client", "address")),
    _text("cause", "CASE WHEN is_slow THEN cause END"),
    _text("path"),
    _text("error", "nullif(error, 'HTTP ' || status)"),
    _text("file"),
    Column("line", "line", "number"),
    Column("column", 'nullif("column", 0)', "number"),  # in a line that holds many entries
    *map(_text, ("group", "scope", "query")),
    Column("dry_run", "is_dry_run", "boolean"),
    *map(_text, ("impersonated_user", "deprecated", "version")),
]
_WEBHOOK = (
    f"CASE WHEN match.kind IN {literal(WEBHOOK_FAILURES)} THEN match.subject "
    "ELSE coalesce(failed_open[1], webhook_calls[1].name) END"
)
_ONLY_FOR_GROUPS = [_text("webhook", _WEBHOOK), _time("minute", MINUTE), _time("hour", HOUR)]
_MEASURES = [
    *(Column(name, name, "number") for name in ("requests", "failed", "throttled")),
    *(_milliseconds(f"{name}_ms", name) for name in ("p50", "p99", "max", "total")),
]
# What the input must hold for a key to have a value, and how to tell.
NEEDS = {
    "user": ("an audit log", "is_audited"),
    "deprecated": ("an audit log", "is_audited"),
    "status": ("an audit log or access lines", "is_logged_whole"),
    "dry_run": ("an audit log or access lines", "is_logged_whole"),
    "audit_id": ("an audit log, or a log of 1.22 or later", "audit_id <> ''"),
    "version": ("the start of an apiserver's log, or its own requests", "version <> ''"),
}


class Listing(NamedTuple):
    columns: list[Column]
    source: str  # what follows FROM

    def query(self, *, times_as_text: bool = True) -> str:
        def cell(column: Column) -> str:
            if column.kind != "time":
                return column.sql
            as_text = f"strftime({column.sql}, '%Y-%m-%dT%H:%M:%S.%fZ')"
            return as_text if times_as_text else f"timezone('UTC', {column.sql})"

        cells = ", ".join(f'{cell(column)} AS "{column.name}"' for column in self.columns)
        return f"SELECT {cells} FROM {self.source}"


def each_request() -> Listing:
    return Listing(COLUMNS, "listed ORDER BY NOT has_ended, start, id")


def groups(keys: list[str]) -> Listing:
    """Count the requests that ended: in order of time if that is a key, and else the most first."""
    known = {column.name: column for column in (*COLUMNS, *_ONLY_FOR_GROUPS)}
    chosen = [known[key] for key in keys]
    cells = [f'{each.sql} AS "{each.name}"' for each in chosen if each.name != "status"]
    rows = f"SELECT {', '.join([*cells, 'status', 'latency'])} FROM listed WHERE has_ended"
    order = [each.name for each in chosen if each.kind == "time"]
    order += ["requests DESC", *(f'"{key}"' for key in keys)]
    columns = [each._replace(sql=f'"{each.name}"') for each in chosen]
    return Listing(columns + _MEASURES, f"({by_group(rows, keys)}) ORDER BY {', '.join(order)}")
