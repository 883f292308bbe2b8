"""Leader-election leases whose renewals were slow."""

from kapi2otel.model import words
from kapi2otel.model.units import MS, SECOND
from kapi2otel.report.context import Context
from kapi2otel.report.model import NONE, Field, Filters, Section, TimeRange, Values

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
        SELECT id, lease, client, start, "end", lease_deadline, error IS NOT NULL AS has_failed,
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
FROM renewals
"""
_LONGEST, _DEADLINE = 'max("end" - began)', "last(lease_deadline ORDER BY start, id)"


def _its(row: Values) -> Filters:
    return {"lease": row["lease"], "client": row["client"] or NONE, "among": "slow"}


def _its_failed(row: Values) -> Filters:
    return {**_its(row), "only": "failed"}


_FIELDS = [
    Field("lease", "wide", "Lease"),
    Field("client", heading="Client", text=lambda row: row["client"].partition("/")[0]),
    Field("count", "count", "Slow", "count(*)", link=_its),
    Field("failed", "count", "Failed", "count(*) FILTER (has_failed)", link=_its_failed),
    Field("max_ms", "duration", "Longest", _LONGEST),
    Field("max_at", "time", sql='first(began ORDER BY "end" - began DESC, began)'),
    Field("share_of_deadline", "share", "Of deadline", f"round({_LONGEST} / {_DEADLINE}, 4)"),
    Field("deadline_ms", "duration", sql=_DEADLINE),
]


def leases_section(context: Context) -> Section:
    time = context.input.time
    leases = context.fetch(
        _FIELDS, f"({_RENEWALS}) GROUP BY lease, client ORDER BY max_ms DESC, lease, client"
    )
    note = "A leader that cannot renew by its deadline steps down. The usual one is 10 s."
    least = 1 if context.has_incident("leader_lost") else _WORRYING
    return Section(
        data={"leases": leases.as_json()},
        tables=[leases.table("leases", "Leader-election leases", time, note)],
        findings=[
            _finding(row, time) for row in leases.rows[:1] if row["share_of_deadline"] >= least
        ],
    )


def _finding(worst: Values, within: TimeRange) -> str:
    took, deadline = (words.format_duration(worst[key] * MS) for key in ("max_ms", "deadline_ms"))
    risk = "may have been lost" if worst["share_of_deadline"] >= 1 else "was at risk"
    return (
        f"A leader election {risk}: a renewal of {worst['lease']} took {took} at "
        f"{within.when(worst['max_at'])}, and its deadline is {deadline}."
    )
