"""Bringing the pieces of all inputs into one order of time, for joining."""

import heapq
import pickle
import sqlite3
from collections.abc import Iterator
from itertools import count
from typing import Protocol

from kapi2otel.errors import Error
from kapi2otel.pipeline.merge import Batch
from kapi2otel.rebuild.pieces import Piece

_AT_A_TIME = 300


class Ordering(Protocol):
    def add(self, pieces: list[Piece], batch: Batch) -> tuple[list[Piece], int]:
        """Take a batch's pieces. Return those that can go on, and the time reached."""

    def rest(self) -> Iterator[list[Piece]]: ...

    def held(self) -> list[Piece]: ...


class Merged:
    """For inputs that are each in order: a piece waits only for the others to catch up."""

    def __init__(self) -> None:
        self._ahead: list[tuple[int, int, Piece]] = []
        self._arrivals = count()

    def add(self, pieces: list[Piece], batch: Batch) -> tuple[list[Piece], int]:
        if batch.is_alone and not self._ahead:
            return pieces, batch.horizon
        for piece in pieces:
            heapq.heappush(self._ahead, (piece.origin.logged_at, next(self._arrivals), piece))
        ready = []
        while self._ahead and self._ahead[0][0] <= batch.horizon:
            ready.append(heapq.heappop(self._ahead)[2])
        return ready, batch.horizon

    def rest(self) -> Iterator[list[Piece]]:
        ahead, self._ahead = self._ahead, []
        yield [piece for _, _, piece in sorted(ahead)]

    def held(self) -> list[Piece]:
        return [piece for _, _, piece in self._ahead]


class Sorted:
    """For files with audit events: exports often put one replica or stream after another.

    Every piece waits in a temporary database until all have been read.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE pieces (time INTEGER, piece BLOB)")
        self._database.execute("CREATE INDEX by_time ON pieces (time)")

    def add(self, pieces: list[Piece], batch: Batch) -> tuple[list[Piece], int]:
        rows = [(piece.origin.logged_at, pickle.dumps(piece)) for piece in pieces]
        try:
            self._database.executemany("INSERT INTO pieces VALUES (?, ?)", rows)
        except sqlite3.OperationalError as error:
            raise Error(f"cannot write a temporary file: {error}. TMPDIR says where.") from None
        return [], 0

    def rest(self) -> Iterator[list[Piece]]:
        cursor = self._database.execute("SELECT piece FROM pieces ORDER BY time, rowid")
        while rows := cursor.fetchmany(_AT_A_TIME):
            yield [pickle.loads(row[0]) for row in rows]
        self._database.close()

    def held(self) -> list[Piece]:
        return []  # a run that saves its position is never sorted
