"""Bringing the parts of all inputs into one order of time, for joining."""

import heapq
import pickle
from collections.abc import Iterator
from itertools import count
from typing import Protocol

from kapi2otel.pipeline.merge import Turn
from kapi2otel.rebuild.parts import Part
from kapi2otel.sources.scratch import scratch_database, using_scratch

_AT_A_TIME = 300


class Ordering(Protocol):
    def add(self, parts: list[Part], turn: Turn) -> tuple[list[Part], int]:
        """Take a turn's parts. Return those that can go on, and the time reached."""

    def rest(self) -> Iterator[list[Part]]: ...

    def held(self) -> list[Part]: ...


class Merged:
    """For inputs that are each in order: a part waits only for the others to catch up."""

    def __init__(self) -> None:
        self._ahead: list[tuple[int, int, Part]] = []
        self._arrivals = count()

    def add(self, parts: list[Part], turn: Turn) -> tuple[list[Part], int]:
        if turn.is_alone and not self._ahead:
            return parts, turn.horizon
        for part in parts:
            heapq.heappush(self._ahead, (part.origin.logged_at, next(self._arrivals), part))
        ready = []
        while self._ahead and self._ahead[0][0] <= turn.horizon:
            ready.append(heapq.heappop(self._ahead)[2])
        return ready, turn.horizon

    def rest(self) -> Iterator[list[Part]]:
        ahead, self._ahead = self._ahead, []
        yield [part for _, _, part in sorted(ahead)]

    def held(self) -> list[Part]:
        return [part for _, _, part in self._ahead]


class Sorted:
    """For files with audit events: exports often put one replica or stream after another.

    Every part waits in a temporary database until all have been read.
    """

    def __init__(self) -> None:
        self._database = scratch_database(
            "CREATE TABLE parts (time INTEGER, part BLOB)", "CREATE INDEX by_time ON parts (time)"
        )

    def add(self, parts: list[Part], turn: Turn) -> tuple[list[Part], int]:
        rows = [(part.origin.logged_at, pickle.dumps(part)) for part in parts]
        with using_scratch():
            self._database.executemany("INSERT INTO parts VALUES (?, ?)", rows)
        return [], 0

    def rest(self) -> Iterator[list[Part]]:
        with using_scratch():
            self._database.commit()
            cursor = self._database.execute("SELECT part FROM parts ORDER BY time, rowid")
        while rows := cursor.fetchmany(_AT_A_TIME):
            yield [pickle.loads(row[0]) for row in rows]
        self._database.close()

    def held(self) -> list[Part]:
        return []  # a run that saves its position is never sorted
