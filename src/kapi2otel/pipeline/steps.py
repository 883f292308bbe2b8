"""The two steps that a worker can do alone: before the join, and after it."""

from dataclasses import dataclass
from itertools import starmap
from typing import Generic

from kapi2otel.dating.calendar import start_of
from kapi2otel.model.counts import Count, LeftOut, Notice
from kapi2otel.model.entries import Entry, Facts
from kapi2otel.model.facts import Teller
from kapi2otel.model.records import Records
from kapi2otel.pipeline.options import Plan, Product
from kapi2otel.pipeline.summary import Tally, tally_of
from kapi2otel.rebuild.describe import describe
from kapi2otel.rebuild.links import link
from kapi2otel.rebuild.parts import (
    Joined,
    Part,
    Role,
    block_part,
    may_have_a_trace,
    request_part,
    timeout_part,
)
from kapi2otel.stages.chain import run_stages


@dataclass
class Result(Generic[Product]):
    product: Product
    tally: Tally
    parts: list[Part]  # still to be joined


def read_entries(plan: Plan[Product], entries: list[Entry]) -> Result[Product]:
    """Read entries into finished log records, and into parts of requests."""
    options, wants = plan.options, plan.view.wants
    facts = Facts(wants._replace(every_time=options.select.has_window))
    for entry in entries:
        entry.format.read(entry, facts)
    facts.counts[Count.ENTRIES] = sum(entry.run_length for entry in entries)
    parts = _parts_of(facts, plan)

    logs = facts.logs
    times = [entry.time for entry in entries] + facts.times
    if wants.least_severity:
        times += [log.time for log in logs]
        logs = [log for log in logs if log.severity >= wants.least_severity]
        facts.counts[LeftOut.LOGS_NOT_WANTED] += len(facts.logs) - len(logs)
    link(logs, options.id_salt)
    return _finish(plan, Records([], logs, facts.counts, times), parts, facts.notices)


def _parts_of(facts: Facts, plan: Plan[Product]) -> list[Part]:
    has_year, has_zone = plan.options.year is not None, plan.options.timezone is not None
    parts = []
    for block, entry in facts.blocks:
        start = start_of(block, entry, year_is_given=has_year, zone_is_given=has_zone)
        parts.append(block_part(block, start, entry.origin()))
    for request, origin in facts.requests:
        if may_have_a_trace(request):
            parts.append(request_part(request, origin))
        elif request.told_by is Teller.AUDIT_EVENT:
            facts.counts[LeftOut.FAST_AUDIT_EVENT] += 1
    parts += starmap(timeout_part, facts.timeouts)
    # An export may put entries with one stamp in any order.
    parts.sort(key=lambda part: (part.origin.logged_at, part.origin.position))
    return parts


def build_requests(plan: Plan[Product], joins: list[Joined]) -> Result[Product]:
    """Build the request record, and the trace, of each set of joined parts."""
    records = Records()
    for joined in joins:
        if joined.main or any(part.stands_alone for part in joined.requests):
            records.requests.append(describe(joined, plan.options.id_salt))
        elif joined.requests[-1].role is Role.AUDIT:  # an access line is a log record in any case
            records.counts[LeftOut.FAST_AUDIT_EVENT] += 1
    return _finish(plan, records, [], [])


def _finish(
    plan: Plan[Product], records: Records, parts: list[Part], notices: list[Notice]
) -> Result[Product]:
    records = run_stages(plan.options.stages(), records)
    tally = tally_of(records, notices)
    return Result(plan.view.render(records), tally, parts)
