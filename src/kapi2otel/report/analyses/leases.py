"""Leader-election leases whose renewals were slow."""

from bisect import insort
from dataclasses import dataclass, field
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.diagnose.elections import USUAL_DEADLINE, elected_lease, renew_deadline
from kapi2otel.model import words
from kapi2otel.model.records import Records, Request
from kapi2otel.model.units import MS, SECOND, in_ms, rfc3339
from kapi2otel.report.model import Cell, Column, Coverage, Fit, Section, Table, TimeRange

# A renewal is a read and then a write, and the deadline covers both.
_BACK_TO_BACK = 100 * MS
_RETRY_PERIOD = 3 * SECOND  # 2 s by default, with jitter
# A request that failed is held for its handler, so it comes up to a minute after its retries.
_CALLS_IN_HAND = 32


class _Call(NamedTuple):
    start: int
    end: int
    pause: int  # within which the renewal goes on


@dataclass(slots=True)
class _Lease:
    count: int = 0
    failed: int = 0
    calls: list[_Call] = field(default_factory=list)  # the latest, in order
    longest: int = 0
    longest_at: int = 0
    deadline: int = USUAL_DEADLINE

    def add(self, call: _Call) -> None:
        insort(self.calls, call)
        began, before = 0, None
        for each in self.calls:
            if not (before and -_BACK_TO_BACK <= each.start - before.end <= before.pause):
                began = each.start
            if each.end - began > self.longest:
                self.longest, self.longest_at = each.end - began, began
            before = each
        del self.calls[:-_CALLS_IN_HAND]


@dataclass
class LeaseRow:
    lease: str
    client: str
    count: int
    failed: int
    max_ms: float
    max_at: str
    share_of_deadline: float
    deadline_ms: float


class Leases:
    def __init__(self) -> None:
        self._leases: dict[tuple[str, str], _Lease] = {}

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            if name := elected_lease(request):
                self._add(name, request)

    def _add(self, name: str, request: Request) -> None:
        if len(self._leases) >= limits.KEYS:
            self._leases = dict(self._ranked()[: limits.KEYS // 2])
        lease = self._leases.setdefault((name, request.client), _Lease())
        # A renewal goes on to its write after a read, and to another try after a failure.
        is_read = request.verb == "get"
        pause = _RETRY_PERIOD if request.error else _BACK_TO_BACK if is_read else -SECOND
        lease.add(_Call(request.start, request.end, pause))
        lease.count += 1
        lease.deadline = renew_deadline(request) if request.timeout else lease.deadline
        lease.failed += request.error is not None

    def _ranked(self) -> list[tuple[tuple[str, str], _Lease]]:
        return sorted(self._leases.items(), key=lambda item: (-item[1].longest, item[0]))

    def section(self, coverage: Coverage) -> Section:
        rows = [
            LeaseRow(
                name,
                client,
                lease.count,
                lease.failed,
                in_ms(lease.longest),
                rfc3339(lease.longest_at),
                round(lease.longest / lease.deadline, 4),
                in_ms(lease.deadline),
            )
            for (name, client), lease in self._ranked()[: coverage.rows]
        ]
        columns = [Column("Lease", Fit.WIDE), Column("Client", Fit.TEXT)]
        columns += map(Column, ("Slow", "Failed", "Longest", "Of deadline"))
        cells = [
            [
                Cell(row.lease, leads_to={"q": row.lease.partition("/")[2]}),
                Cell(row.client.partition("/")[0]),
                *map(Cell.number, (row.count, row.failed)),
                Cell.duration(row.max_ms),
                Cell(words.percent(row.share_of_deadline), row.share_of_deadline),
            ]
            for row in rows
        ]
        note = "A leader that cannot renew by its deadline steps down. The usual one is 10 s."
        return Section(
            data={"leases": rows},
            tables=[Table("leases", "Leader-election leases", columns, cells, note)],
            findings=[
                _finding(row, coverage.time) for row in rows[:1] if row.share_of_deadline >= 1
            ],
        )


def _finding(worst: LeaseRow, within: TimeRange) -> str:
    return (
        f"A leader election may have been lost: a renewal of {worst.lease} took "
        f"{words.duration(worst.max_ms)} at {within.when(worst.max_at)}, and its deadline is "
        f"{words.duration(worst.deadline_ms)}."
    )
