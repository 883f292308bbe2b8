"""Nameless temporary files and databases, whose failures name the folder."""

import os
import pickle
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Generic, TypeVar

from kapi2otel.errors import Error

Item = TypeVar("Item")


@contextmanager
def using_scratch() -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        reason = getattr(error, "strerror", None) or error
        folder = tempfile.tempdir or os.environ.get("TMPDIR", "the usual folders")
        raise Error(
            f"cannot write a temporary file in {folder}: {reason}. "
            "Make room there, or name another folder in TMPDIR."
        ) from None


class ScratchFile:
    """A file that is added to at its end, and read anywhere."""

    def __init__(self) -> None:
        with using_scratch():
            # Unbuffered, so that a failure comes from the write that met it.
            self.file: IO[bytes] = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self.size = 0

    def append(self, data: bytes) -> None:
        end = self.size + len(data)
        with using_scratch():
            self.file.seek(self.size)
            while self.size < end:
                self.size += self.file.write(data[self.size - end :])


def scratch_database(*statements: str) -> sqlite3.Connection:
    """Open a database that SQLite itself deletes. Use it inside `using_scratch`."""
    with using_scratch():
        database = sqlite3.connect("", check_same_thread=False)
        for statement in ("PRAGMA journal_mode = OFF", "PRAGMA synchronous = OFF", *statements):
            database.execute(statement)
        return database


class ScratchSorter(Generic[Item]):
    """Keeps items on disk, and gives them back in order of two numbers, and then as they came."""

    def __init__(self) -> None:
        # SQLite is slow with large values, so it holds only where each item is.
        self._pickles = ScratchFile()
        self._database = scratch_database(
            "CREATE TABLE items (major INTEGER, minor INTEGER, start INTEGER, size INTEGER, "
            "PRIMARY KEY (major, minor, start)) WITHOUT ROWID"
        )

    def add(self, items: Iterable[tuple[int, int, Item]]) -> None:
        rows, pickles, start = [], [], self._pickles.size
        for major, minor, item in items:
            pickles.append(data := pickle.dumps(item))
            rows.append((major, minor, start, len(data)))
            start += len(data)
        self._pickles.append(b"".join(pickles))
        with using_scratch():
            self._database.executemany("INSERT INTO items VALUES (?, ?, ?, ?)", rows)

    def in_order(self, at_a_time: int, *, reverse_ties: bool = False) -> Iterator[list[Item]]:
        ties = "DESC" if reverse_ties else "ASC"
        query = f"SELECT start, size FROM items ORDER BY major, minor, start {ties}"
        with using_scratch():
            self._database.commit()
            cursor = self._database.execute(query)
            while places := cursor.fetchmany(at_a_time):
                yield [self._load(start, size) for start, size in places]

    def _load(self, start: int, size: int) -> Item:
        self._pickles.file.seek(start)
        item: Item = pickle.loads(self._pickles.file.read(size))
        return item

    def close(self) -> None:
        self._database.close()
        self._pickles.file.close()
