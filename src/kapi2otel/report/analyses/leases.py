"""Leader-election leases whose renewals were slow."""

from dataclasses import dataclass

from kapi2otel.model import words
from kapi2otel.model.units import MS, SECOND, in_ms, rfc3339
from kapi2otel.report.context import Context
from kapi2otel.report.model import Cell, Column, Fit, Section, Table, TimeRange

# A renewal is a read and then a write, and the deadline covers both.
_BACK_TO_BACK = 100 * MS
_RETRY_PERIOD = 3 * SECOND  # 2 s by default, with jitter
_WORRYING = 0.5  # of the deadline
# A renewal goes on to its write after a read, and to another try after a failure.
_RENEWALS = f"""
WITH calls AS (
    SELECT *, coalesce(
        start - lag("end") OVER by_time BETWEEN -{_BACK_TO_BACK} AND lag(pause) OVER by_time, false
    ) AS goes_on
    FROM (
        SELECT id, lease, client, start, "end", lease_deadline, error IS NOT NULL AS failed,
            CASE WHEN error IS NOT NULL THEN {_RETRY_PERIOD} WHEN verb = 'get' THEN {_BACK_TO_BACK}
                ELSE -{SECOND} END AS pause
        FROM requests WHERE is_slow AND lease <> ''
    )
    WINDOW by_time AS (PARTITION BY lease, client ORDER BY start, id)
), renewals AS (
    SELECT *,
        max(start) FILTER (NOT goes_on) OVER (PARTITION BY lease, client ORDER BY start, id)
        AS began
    FROM calls
)
SELECT lease, client, count(*), count(*) FILTER (failed), max("end" - began) AS longest,
    first(began ORDER BY "end" - began DESC, began), last(lease_deadline ORDER BY start, id)
FROM renewals GROUP BY lease, client ORDER BY longest DESC, lease, client
"""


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


def leases_section(context: Context) -> Section:
    rows = [
        LeaseRow(
            lease=lease,
            client=client,
            count=count,
            failed=failed,
            max_ms=in_ms(longest),
            max_at=rfc3339(began),
            share_of_deadline=round(longest / deadline, 4),
            deadline_ms=in_ms(deadline),
        )
        for lease, client, count, failed, longest, began, deadline in context.store.all(
            f"{_RENEWALS} LIMIT {context.rows}"
        )
    ]
    columns = [Column("Lease", Fit.WIDE), Column("Client", Fit.TEXT)]
    columns += map(Column, ("Slow", "Failed", "Longest", "Of deadline"))
    cells = [
        [
            Cell(row.lease),
            Cell(row.client.partition("/")[0]),
            Cell.number(row.count, {"lease": row.lease, "client": row.client, "only": "slow"}),
            Cell.number(row.failed),
            Cell.duration(row.max_ms),
            Cell(words.percent(row.share_of_deadline), row.share_of_deadline),
        ]
        for row in rows
    ]
    note = "A leader that cannot renew by its deadline steps down. The usual one is 10 s."
    table = Table("leases", "Leader-election leases", columns, cells, note)
    is_told = context.has_incident("leader_lost")
    return Section(
        data={"leases": rows},
        tables=[table],
        findings=[
            _finding(row, context.input.time)
            for row in rows[:1]
            if row.share_of_deadline >= (1 if is_told else _WORRYING)
        ],
    )


def _finding(worst: LeaseRow, within: TimeRange) -> str:
    took, deadline = (words.format_duration(ms * MS) for ms in (worst.max_ms, worst.deadline_ms))
    risk = "may have been lost" if worst.share_of_deadline >= 1 else "was at risk"
    return (
        f"A leader election {risk}: a renewal of {worst.lease} took {took} at "
        f"{within.when(worst.max_at)}, and its deadline is {deadline}."
    )
