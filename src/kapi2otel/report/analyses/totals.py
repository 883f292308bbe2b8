"""How many slow requests there were, and where their time went."""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from kapi2otel.model import words
from kapi2otel.model.counts import Count
from kapi2otel.model.records import CAUSES, UNKNOWN
from kapi2otel.model.units import MS
from kapi2otel.model.words import CAUSE_WORDS, WHY_NO_BLOCKS, counted, percent
from kapi2otel.report.context import Context
from kapi2otel.report.model import Field, InputFacts, Section, Values

# A cause below this share is not worth a place in a sentence.
_NOTABLE = 0.1
_COUNTS = """
SELECT count(*) FILTER (is_slow), count(*) FILTER (is_slow AND error IS NOT NULL),
    count(*) FILTER (is_stream AND has_block), count(*) FILTER (is_slow AND is_logged_whole),
    count(*) FILTER (is_slow AND NOT has_block),
    count(*) FILTER (is_slow AND work <> 'api_request'),
    count(*) FILTER (is_slow AND work = 'unpaired_call')
FROM requests WHERE trace_id <> ''
"""
# Shares are cut to microseconds, as in the span's attribute.
_CAUSES = """(
    SELECT part.key AS its_cause, part.value // 1000 * 1000 AS time,
        part.key = cause AS is_main, is_presumed
    FROM (
        SELECT cause, is_presumed, unnest(map_entries(shares)) AS part FROM requests WHERE is_slow
    )
) GROUP BY its_cause HAVING sum(time) > 0 ORDER BY sum(time) DESC, its_cause
"""
_FIELDS = [
    Field("cause", "cause", "Cause", "its_cause"),
    Field("total_ms", "duration", "Time", "sum(time)"),
    Field("share", "share", "Share", "round(sum(time) / sum(sum(time)) OVER (), 4)"),
    Field("presumed_ms", "duration", sql="coalesce(sum(time) FILTER (is_presumed AND is_main), 0)"),
    Field(
        "requests",
        "count",
        "Requests mostly in it",
        "count(*) FILTER (is_main)",
        link=lambda row: {"cause": row["cause"]},
    ),
]


@dataclass
class _Counts:
    requests: int = 0
    failed: int = 0
    streams: int = 0
    with_status: int = 0
    without_block: int = 0
    outside_a_request: int = 0
    unpaired: int = 0


def totals_section(context: Context) -> Section:
    counts, causes = (
        _Counts(*context.store.all(_COUNTS)[0]),
        context.fetch(_FIELDS, _CAUSES, len(CAUSES)),
    )
    total = round(math.fsum(row["total_ms"] for row in causes.rows), 3)
    return Section(
        data={"total_ms": total, "causes": causes.as_json()},
        counts=asdict(counts) | {"filtered": context.input.filtered},
        tables=[causes.table("causes", "The time of slow requests, by cause", context.input.time)],
        findings=list(_findings(counts, causes.rows, context)),
        caveats=_caveats(counts, causes.rows, context.input),
    )


def _findings(counts: _Counts, causes: list[Values], context: Context) -> Iterator[str]:
    if not causes:
        if context.input.filtered:
            yield "The input shows no slow request within the filters."
        return
    total = words.format_duration(sum(row["total_ms"] for row in causes) * MS)
    took = f"{counted(counts.requests, 'slow request')} took {total} in all"
    if context.diagnosis.incidents:  # or it would be read as the incident's
        took = f"From start to end, {took}"
    known = [row for row in causes if row["cause"] != UNKNOWN]
    notable = known[:1] + [row for row in known[1:3] if row["share"] >= _NOTABLE]
    shares = [f"{percent(row['share'])} {CAUSE_WORDS[row['cause']]}" for row in notable]
    shares[:1] = [share.replace(" ", " of the time ", 1) for share in shares[:1]]
    yield f"{took}, {words.listed(shares)}." if shares else f"{took}."
    unknown = next((row["share"] for row in causes if row["cause"] == UNKNOWN), 0)
    if unknown >= _NOTABLE:
        why = "the input does not break it down"
        if counts.without_block == counts.requests:
            why = "the input has no Trace blocks, only the timings of whole requests"
        yield f"The cause of {percent(unknown)} of the time is unknown: {why}."


def _caveats(counts: _Counts, causes: list[Values], facts: InputFacts) -> list[str]:
    filtered, presumed = facts.filtered, sum(row["presumed_ms"] for row in causes) * MS
    notes = []
    if counts.requests:
        notes.append(
            "Times by cause, operation and client are of slow requests alone. For percentiles of "
            "all requests, run kapi2otel requests --by verb,resource."
        )
    if not (counts.requests or filtered or facts.counts[Count.AUDIT_EVENTS]):
        notes.append(WHY_NO_BLOCKS)
    if filtered:
        notes.append(f"The filters left out {counted(filtered, 'entry')}.")
    if presumed:
        notes.append(
            f"{words.format_duration(presumed)} of the etcd time is presumed: the log does not "
            "time some reads and deletes by themselves."
        )
    lacks_a_status = counts.with_status < counts.requests - counts.outside_a_request
    if lacks_a_status and not facts.counts[Count.AUDIT_EVENTS]:
        notes.append(
            "Blocks carry no status code, so more requests may have failed than are shown. "
            "Add the audit log to see them."
        )
    if counts.unpaired:
        notes.append(
            f"{counted(counts.unpaired, 'storage or webhook block')} could not be paired with "
            "a request. Each counts as one here, so its time may be counted twice."
        )
    if counts.streams:
        notes.append(f"Left out: {counted(counts.streams, 'long-running stream')}.")
    return notes + facts.time.caveats()
