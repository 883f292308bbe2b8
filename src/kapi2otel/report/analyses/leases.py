"""Leader-election leases whose renewals were slow."""

from dataclasses import dataclass

from kapi2otel import limits
from kapi2otel.model.records import Records, Request
from kapi2otel.model.units import MS, SECOND, in_ms, rfc3339
from kapi2otel.report import words
from kapi2otel.report.model import ROWS, Cell, Column, Coverage, Fit, Section, Table, TimeRange
from kapi2otel.report.words import counted

# client-go's default: a leader that cannot renew for this long steps down.
RENEW_DEADLINE = 10 * SECOND
# A renewal is a read and then a write, and the deadline covers both.
_BACK_TO_BACK = 100 * MS
_RETRY_PERIOD = 3 * SECOND  # 2 s by default, with jitter


@dataclass(slots=True)
class _Lease:
    count: int = 0
    failed: int = 0
    renewal_start: int = 0
    goes_on_from: int = 0
    goes_on_until: int = 0
    longest: int = 0
    longest_at: int = 0


@dataclass
class LeaseRow:
    lease: str
    client: str
    count: int
    failed: int
    max_ms: float
    max_at: str
    share_of_deadline: float


def _lease_name(request: Request) -> str | None:
    namespace, name = request.namespace, request.name
    if not name or request.verb not in ("get", "update", "patch"):
        return None
    if request.client.startswith("kubectl/") and request.verb == "get":
        return None  # someone looking
    if request.resource == "leases":
        # Node heartbeats and the apiservers' identities are leases, but elect no one.
        elects = namespace != "kube-node-lease" and not (
            namespace == "kube-system" and name.startswith(("apiserver-", "kube-apiserver-"))
        )
    else:  # older releases hold their locks in these
        elects = (
            request.resource in ("endpoints", "configmaps")
            and namespace == "kube-system"
            and request.agent.endswith("/leader-election")
        )
    return f"{namespace}/{name}" if elects else None


class Leases:
    def __init__(self) -> None:
        self._leases: dict[tuple[str, str], _Lease] = {}

    def add(self, records: Records) -> None:
        for request in records.slow_requests():
            if name := _lease_name(request):
                self._add(name, request)

    def _add(self, name: str, request: Request) -> None:
        if len(self._leases) >= limits.KEYS:
            self._leases = dict(self._ranked()[: limits.KEYS // 2])
        lease = self._leases.setdefault((name, request.client), _Lease())
        if not lease.goes_on_from - _BACK_TO_BACK <= request.start <= lease.goes_on_until:
            lease.renewal_start = request.start
        # A renewal goes on to its write after a read, and to another try after a failure.
        is_read = request.verb == "get"
        pause = _RETRY_PERIOD if request.error else _BACK_TO_BACK if is_read else -SECOND
        lease.goes_on_from, lease.goes_on_until = request.end, request.end + pause
        lease.count += 1
        lease.failed += request.error is not None
        if request.end - lease.renewal_start > lease.longest:
            lease.longest, lease.longest_at = request.end - lease.renewal_start, lease.renewal_start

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
                round(lease.longest / RENEW_DEADLINE, 4),
            )
            for (name, client), lease in self._ranked()[:ROWS]
        ]
        columns = [Column("Lease", Fit.WIDE), Column("Client", Fit.TEXT)]
        columns += map(Column, ("Slow", "Failed", "Longest", "Of 10 s"))
        cells = [
            [
                Cell(row.lease),
                Cell(row.client.partition("/")[0]),
                *map(Cell.number, (row.count, row.failed)),
                Cell.duration(row.max_ms),
                Cell(words.percent(row.share_of_deadline), row.share_of_deadline),
            ]
            for row in rows
        ]
        note = "A leader that cannot renew for 10 s, the usual deadline, steps down."
        return Section(
            data={"leases": rows},
            tables=[Table("leases", "Leader-election leases", columns, cells, note)],
            findings=[_finding(rows, coverage.time)] if rows else [],
        )


def _finding(rows: list[LeaseRow], within: TimeRange) -> str:
    worst = rows[0]
    name, took = worst.lease, words.duration(worst.max_ms)
    if worst.share_of_deadline >= 1:
        return (
            f"A leader election may have been lost: a renewal of {name} took {took} at "
            f"{within.when(worst.max_at)}, past the usual 10 s deadline."
        )
    if failed := sum(row.failed for row in rows):
        return (
            f"{counted(failed, 'slow request')} for a leader-election lease failed, so check "
            f"whether a leader stepped down. The slowest renewal, of {name}, took {took}; "
            "the usual deadline is 10 s."
        )
    return (
        "No slow lease renewal reached the usual 10 s deadline for a leader; the slowest, "
        f"of {name}, took {took}."
    )
