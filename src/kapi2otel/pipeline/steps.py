"""The two steps that a worker can do alone: before the join, and after it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, starmap
from operator import attrgetter
from typing import Generic

from kapi2otel.dating.calendar import start_of
from kapi2otel.diagnose.rules.matching import match_failures_at_info, match_logs, match_requests
from kapi2otel.display.waterfall import as_json
from kapi2otel.filters.mask import mask
from kapi2otel.filters.select import Select
from kapi2otel.model.counts import Count, LeftOut, Notice
from kapi2otel.model.entries import Entry, Facts
from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.failures import failure_of
from kapi2otel.model.places import Origin
from kapi2otel.model.records import WARN, LogRecord
from kapi2otel.model.requests import Activity, Records
from kapi2otel.model.units import SECOND
from kapi2otel.pipeline.options import Plan, Product, nothing
from kapi2otel.pipeline.summary import Tally, tally_of
from kapi2otel.rebuild.describe import describe, describe_fast
from kapi2otel.rebuild.ids import link
from kapi2otel.rebuild.parts import (
    Joined,
    Part,
    block_part,
    etcd_part,
    may_have_a_trace,
    request_part,
    timeout_part,
)
from kapi2otel.store.tables import Rows, rows_of


@dataclass
class Result(Generic[Product]):
    product: Product
    rows: Rows | None  # for the store
    tally: Tally
    parts: list[Part]  # still to be joined


def read_entries(plan: Plan[Product], entries: list[Entry]) -> Result[Product]:
    """Read entries into finished log records and fast requests, and into parts of the others."""
    facts = Facts(plan.wants, plan.seen_failures)
    for (format, _, _), alike in groupby(entries, attrgetter("format", "source", "file")):
        if format.read_many:
            format.read_many(list(alike), facts)
        else:
            for entry in alike:
                format.read(entry, facts)
    facts.counts[Count.ENTRIES] += sum(entry.line_count for entry in entries)
    records = Records(facts.fast_requests, facts.logs, facts.counts, facts.times)
    records.times += [entry.time for entry in entries] + [log.time for log in facts.logs]
    parts = _parts_of(facts, plan, records)
    match_logs(records.logs)
    if plan.has_store:
        match_failures_at_info(records.logs)
        records.activity = list(_activity(records.logs))
    if plan.wants.only_trouble:
        records.logs = list(filter(_may_show_trouble, facts.logs))
        facts.counts[LeftOut.LOGS_NOT_WANTED] += len(facts.logs) - len(records.logs)
    link(records.logs, plan.options.id_salt)
    return _finish(plan, records, parts, facts.notices)


def _may_show_trouble(log: LogRecord) -> bool:
    return log.severity >= WARN or log.match is not None


def _activity(logs: list[LogRecord]) -> Iterator[Activity]:
    understood = (log for log in logs if "kapi2otel.unparsed" not in log.attributes)
    for (source, file, _), alike in groupby(
        understood, lambda log: (log.source, log.file, log.time // SECOND)
    ):
        times = [log.time for log in alike]
        names = source.service, source.instance, source.version, file
        yield Activity(*names, min(times), max(times), len(times))


def _parts_of(facts: Facts, plan: Plan[Product], records: Records) -> list[Part]:
    """Return what must be joined. A fast request that need not be goes into `records`."""
    options, slow_after = plan.options, plan.wants.slow_after
    has_year, has_zone = options.year is not None, options.timezone is not None
    parts = []
    for block, entry in facts.blocks:
        start = start_of(block, entry, year_is_given=has_year, zone_is_given=has_zone)
        parts.append(block_part(block, start, entry.origin()))
    for request, origin in facts.requests:
        if may_have_a_trace(request, slow_after) or _may_be_within_the_quota(request, facts):
            parts.append(request_part(request, origin, slow_after))
        else:
            _add_fast([(request, origin)], plan, records)
    parts += starmap(timeout_part, facts.timeouts)
    parts += starmap(etcd_part, facts.etcd_traces)
    # An export may put entries with one stamp in any order.
    parts.sort(key=lambda part: (part.origin.logged_at, part.origin.position))
    return parts


def _may_be_within_the_quota(request: LoggedRequest, facts: Facts) -> bool:
    """Failures that get here are counted, so that the fast path knows of them next time."""
    seen = facts.seen_failures
    if not failure_of(request) or (seen and seen.is_past_the_quota(request)):
        return False
    if seen:
        seen.add(request)
    return True


def _add_fast(
    told: list[tuple[LoggedRequest, Origin]], plan: Plan[Product], records: Records
) -> None:
    last, _ = told[-1]
    if failure_of(last):
        records.counts[LeftOut.PAST_THE_QUOTA] += 1
    elif last.is_audited and last.has_ended:  # an access line is a log record
        records.counts[LeftOut.FAST_AUDIT_EVENT] += 1
    if plan.wants.fast_requests:
        records.requests.append(describe_fast(told))


def passes_the_filters(joined: Joined, select: Select) -> bool:
    """Judge a fast request ahead of the stages, as they will."""
    request = describe_fast([(part.request, part.origin) for part in joined.requests])
    match_requests([request])
    mask(Records([request]))
    request.is_selected = select.matches(request)
    return select.why_left_out(request) is None


def build_requests(plan: Plan[Product], joins: list[Joined]) -> Result[Product]:
    """Build the request record, and the trace, of each set of joined parts."""
    records, salt = Records(), plan.options.id_salt
    for joined in joins:
        if joined.is_traced:
            records.requests.append(describe(joined, salt))
            records.counts[Count.ETCD_TRACES_JOINED] += len(joined.etcd)
        else:
            _add_fast([(part.request, part.origin) for part in joined.requests], plan, records)
    return _finish(plan, records, [], [])


def _finish(
    plan: Plan[Product], records: Records, parts: list[Part], notices: list[Notice]
) -> Result[Product]:
    """Run the stages. Rules need the true text, and filters the true names."""
    select = plan.options.select
    match_requests(records.requests)
    mask(records)
    select.mark(records)
    if not plan.has_store:
        select.drop(records)
    if plan.options.redact:
        plan.options.redact(records)
    rows = None
    if plan.has_store:
        for request in records.requests if plan.view.stores_waterfalls else ():
            request.waterfall = as_json(request) if request.trace else ""
        trouble = list(filter(_may_show_trouble, records.logs))
        rows = rows_of(Records(records.requests, trouble, activity=records.activity))
        if plan.view.render is not nothing:
            select.drop(records)
    for request in records.requests:
        if request.trace:
            records.times += request.start, request.end
    product = plan.view.render(records)  # before the tally, since it may leave records out
    return Result(product, rows, tally_of(records, notices), parts)
