"""Telling which requests began and never ended, in memory that does not grow."""

import sqlite3
from collections.abc import Iterator

from kapi2otel.report.request_rows import Rendered
from kapi2otel.sources.scratch import scratch_database, using_scratch


class Unfinished:
    """An audit log has an event for each stage of a request, and its files come in any order."""

    def __init__(self) -> None:
        self._database: sqlite3.Connection = scratch_database(
            "CREATE TABLE begun (key TEXT PRIMARY KEY, text TEXT)",
            "CREATE TABLE ended (key TEXT PRIMARY KEY) WITHOUT ROWID",
        )

    def ended_of(self, rows: list[Rendered]) -> str:
        """Return the text of the rows that ended, and keep the others."""
        ended = [row for row in rows if row.has_ended]
        with using_scratch():
            begun = [(row.audit_id, row.text) for row in rows if not row.has_ended]
            self._database.executemany("INSERT OR REPLACE INTO begun VALUES (?, ?)", begun)
            keys = [(row.audit_id,) for row in ended]
            self._database.executemany("INSERT OR IGNORE INTO ended VALUES (?)", keys)
        return "".join(row.text for row in ended)

    def rest(self) -> Iterator[str]:
        query = "SELECT text FROM begun WHERE key NOT IN (SELECT key FROM ended) ORDER BY text"
        with using_scratch():
            cursor = self._database.execute(query)
        yield from (text for (text,) in cursor)
        self._database.close()
