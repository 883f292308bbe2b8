"""Nameless temporary files and databases, whose failures name the folder."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from kapi2otel.errors import Error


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
