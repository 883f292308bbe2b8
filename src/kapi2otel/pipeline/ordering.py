"""Bringing the parts of all inputs into one order of time, for joining."""

import heapq
from collections.abc import Iterator
from itertools import count
from typing import Protocol

from kapi2otel import limits
from kapi2otel.model.counts import Counts, LeftOut
from kapi2otel.pipeline.merge import EntryBatch
from kapi2otel.rebuild.parts import Part, Role
from kapi2otel.sources.scratch import ScratchSorter

_AT_A_TIME = 300


class Ordering(Protocol):
    def add(self, parts: list[Part], batch: EntryBatch) -> tuple[list[Part], int]:
        """Take a batch's parts. Return those that can go on, and the time reached."""

    def rest(self) -> Iterator[list[Part]]: ...

    def held(self) -> list[Part]: ...


class Merged:
    """For inputs that are each in order: a part waits only for the others to catch up."""

    def __init__(self, ranks: dict[str, int]) -> None:
        self._ranks = ranks
        self._ahead: list[tuple[int, int, int, Part]] = []
        self._arrivals = count()

    def add(self, parts: list[Part], batch: EntryBatch) -> tuple[list[Part], int]:
        if batch.is_alone and not self._ahead:
            return parts, batch.horizon
        for part in parts:
            place = part.origin.logged_at, _rank(part, self._ranks), next(self._arrivals)
            heapq.heappush(self._ahead, (*place, part))
        ready = []
        while self._ahead and self._ahead[0][0] <= batch.horizon:
            ready.append(heapq.heappop(self._ahead)[-1])
        return ready, batch.horizon

    def rest(self) -> Iterator[list[Part]]:
        ahead, self._ahead = self._ahead, []
        yield [part for *_, part in sorted(ahead)]

    def held(self) -> list[Part]:
        return [part for *_, part in self._ahead]


class Sorted:
    """For files with audit events: exports often put one replica or stream after another.

    Every part waits in a temporary database until all have been read.
    """

    def __init__(self, ranks: dict[str, int]) -> None:
        self._ranks = ranks
        self._sorter = ScratchSorter[Part]()

    def add(self, parts: list[Part], batch: EntryBatch) -> tuple[list[Part], int]:
        self._sorter.add((part.origin.logged_at, _rank(part, self._ranks), part) for part in parts)
        return [], 0

    def rest(self) -> Iterator[list[Part]]:
        yield from self._sorter.in_order(_AT_A_TIME)
        self._sorter.close()

    def held(self) -> list[Part]:
        return []  # a run that saves its position is never sorted


def _rank(part: Part, ranks: dict[str, int]) -> int:
    """Of an audit event's copies, the one in the best file must come first."""
    return ranks.get(part.origin.file.name, 0) + 1 if part.role is Role.AUDIT else 0


class AuditCopies:
    """Leaves out an audit event that came before. In order of time, its copies come together."""

    def __init__(self, counts: Counts) -> None:
        self._counts = counts
        self._recent: dict[tuple[str, int], None] = {}

    def without_copies(self, parts: list[Part]) -> list[Part]:
        kept = []
        for part in parts:
            if part.role is Role.AUDIT and part.audit_id:
                if (part.audit_id, part.start) in self._recent:
                    self._counts[LeftOut.COPY] += 1
                    continue
                self._recent[part.audit_id, part.start] = None
            kept.append(part)
        if len(self._recent) > 2 * limits.PENDING_JOINS:
            self._recent = dict.fromkeys(list(self._recent)[-limits.PENDING_JOINS :])
        return kept
