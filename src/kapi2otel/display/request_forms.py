"""The rows of `requests` as a table for a terminal, as CSV and as JSON Lines."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import msgspec

from kapi2otel.display.request_rows import Heading, Listing
from kapi2otel.model import words
from kapi2otel.model.text import printable
from kapi2otel.model.units import MS
from kapi2otel.store.database import Store

# A spreadsheet runs a cell that begins like a formula, but not after an apostrophe.
_FORMULA = "^ *[-=+@\t\r\uff1d\uff0b\uff0d\uff20]"
_WIDEST_KEY = 60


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
        what = f"{row['verb'] or ''} {row['path'] or ''}{' (dry run)' * row['dry_run']}"
        if row["verb"] == "deletecollection" and row["query"]:  # which says what it selected
            what += f"?{row['query']}"
        who = row["user"] or row["client"]
        who += f" as {row['impersonated_user']}" if row["impersonated_user"] else ""
        audit_id = (row["audit_id"] or "")[:8]
        yield printable(f"{numbers} {what}  {who}  {audit_id}").encode() + b"\n"


def as_table(store: Store, listing: Listing) -> Iterator[bytes]:
    """Align the columns by the first rows, since there may be any number of them."""
    names, widths = [column.name for column in listing.columns], list[int]()
    for batch in store.batches(listing.query()):
        rows = [list(map(_shown, names, row)) for row in batch]
        if not widths:
            rows.insert(0, [name.removesuffix("_ms") for name in names])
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
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:,}" if isinstance(value, int) else printable(value)
