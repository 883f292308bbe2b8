"""The rows of `requests`, one for each request or group: as a table, as CSV and as JSON Lines."""

import csv
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from kapi2otel.model import words
from kapi2otel.model.columns import COLUMNS, KEYS, time_as_text
from kapi2otel.model.text import printable
from kapi2otel.model.units import MS
from kapi2otel.store.database import Store
from kapi2otel.store.percentiles import by_group

# A spreadsheet runs a cell that begins like a formula, but not after an apostrophe.
_FORMULA = "^ *[-=+@\t\r\uff1d\uff0b\uff0d\uff20]"
_WIDEST_KEY, _LONGEST_NOTE = 60, 300
# "Failed" alone would be taken for every error.
_IN_A_TABLE = {"failed": "failed (5xx)", "throttled": "throttled (429)", "refused": "refused (4xx)"}


class Heading(NamedTuple):
    name: str
    sql: str
    kind: str


_MEASURES = [
    *(Heading(name, name, "number") for name in ("requests", "failed", "throttled")),
    *(
        Heading(f"{name}_ms", f"round({name} / 1e6, 3)", "number")
        for name in ("p50", "p99", "max", "total")
    ),
    Heading("refused", "refused", "number"),
    *(Heading(name, f'"{name}"', "time") for name in ("first", "last")),
]


class Listing(NamedTuple):
    columns: list[Heading]
    source: str  # what follows FROM

    def query(self, *, times_as_text: bool = True) -> str:
        def cell(column: Heading) -> str:
            if column.kind != "time":
                return column.sql
            return time_as_text(column.sql) if times_as_text else f"timezone('UTC', {column.sql})"

        cells = ", ".join(f'{cell(column)} AS "{column.name}"' for column in self.columns)
        return f"SELECT {cells} FROM {self.source}"


def each_request() -> Listing:
    columns = [Heading(column.name, column.sql, column.kind) for column in COLUMNS]
    return Listing(columns, "listed ORDER BY NOT has_ended, start, id")


def groups(keys: list[str]) -> Listing:
    """Count the requests that ended: in order of time if that is a key, and else the most first."""
    chosen = [KEYS[key] for key in keys]
    cells = [f'{each.sql} AS "{each.name}"' for each in chosen if each.name != "status"]
    rows = f"SELECT {', '.join([*cells, 'status', 'latency', 'start'])} FROM listed WHERE has_ended"
    order = [each.name for each in chosen if each.kind == "time"]
    order += ["requests DESC", *(f'"{key}"' for key in keys)]
    columns = [Heading(each.name, f'"{each.name}"', each.kind) for each in chosen]
    return Listing(columns + _MEASURES, f"({by_group(rows, keys)}) ORDER BY {', '.join(order)}")


def as_records(store: Store, listing: Listing) -> Iterator[dict[str, Any]]:
    names = [column.name for column in listing.columns]
    return (dict(zip(names, row, strict=True)) for row in store.each(listing.query()))


def as_json(store: Store, listing: Listing) -> Iterator[bytes]:
    return (msgspec.json.encode(row) + b"\n" for row in as_records(store, listing))


def as_csv(store: Store, listing: Listing) -> Iterator[bytes]:
    yield ",".join(column.name for column in listing.columns).encode() + b"\n"
    cells = ", ".join(map(_csv_cell, listing.columns))
    for batch in store.batches(f"SELECT {cells} FROM ({listing.query()})"):
        text = _csv(batch)
        if text.count("\n") > len(batch) or not text.replace("\n", "").isprintable():
            text = _csv([[printable(c) if isinstance(c, str) else c for c in row] for row in batch])
        yield text.encode()


def _csv_cell(column: Heading) -> str:
    cell = f'"{column.name}"'
    if column.kind == "text":
        return (
            f"CASE WHEN regexp_matches({cell}, '{_FORMULA}') THEN chr(39) || {cell} ELSE {cell} END"
        )
    return f"{cell}::VARCHAR" if column.kind == "boolean" else cell


def _csv(rows: list[Any]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_lines(store: Store, listing: Listing) -> Iterator[bytes]:
    yield b"Time (UTC)                  Took Code  Cause     Request, and who made it\n"
    for row in as_records(store, listing):
        time, took = row["time"][:23].replace("T", " "), _shown("_ms", row["duration_ms"])
        numbers = f"{time} {took:>8} {row['status'] or '–':>4}  {row['cause'] or '':<9}"
        what = f"{row['verb'] or ''} {row['path'] or ''}"
        if row["verb"] == "create" and row["name"] and not row["subresource"]:
            what += f"/{row['name']}"
        what += " (dry run)" if row["dry_run"] else ""
        if row["verb"] == "deletecollection" and row["query"]:  # which says what it selected
            what += f"?{row['query']}"
        who = row["user"] or row["client"]
        who += f" as {row['impersonated_user']}" if row["impersonated_user"] else ""
        audit_id = (row["audit_id"] or "")[:8]
        notes = [
            words.shortened(row[key], _LONGEST_NOTE) for key in ("detail", "error") if row[key]
        ]
        yield printable("  ".join([f"{numbers} {what}", who, audit_id, *notes])).encode() + b"\n"


def as_table(store: Store, listing: Listing) -> Iterator[bytes]:
    """Align the columns by the first rows, since there may be any number of them."""
    names, widths = [column.name for column in listing.columns], list[int]()
    for batch in store.batches(listing.query()):
        rows = [list(map(_shown, names, row)) for row in batch]
        if not widths:
            rows.insert(0, [_IN_A_TABLE.get(name, name.removesuffix("_ms")) for name in names])
            widths = [min(max(map(len, cells)), _WIDEST_KEY) for cells in zip(*rows, strict=True)]
        for row in rows:
            cells = [
                cell.rjust(width) if column.kind == "number" else cell.ljust(width)
                for cell, width, column in zip(row, widths, listing.columns, strict=True)
            ]
            yield "  ".join(cells).encode() + b"\n"


def _shown(name: str, value: Any) -> str:
    if value is None:
        return "–"
    if name.endswith("_ms"):
        return f"{value:.1f} ms" if value < 10 else words.format_duration(value * MS)
    if name in ("minute", "hour"):
        return str(value)[:16].replace("T", " ")
    if name in ("first", "last"):
        return str(value)[5:19].replace("T", " ")
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,}" if isinstance(value, int) else printable(value)
