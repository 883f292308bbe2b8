"""The two steps that a worker can do alone: before the join, and after it."""

from dataclasses import dataclass
from itertools import groupby, starmap
from operator import attrgetter
from typing import Generic

from kapi2otel.dating.calendar import start_of
from kapi2otel.diagnose.signals import mark_logs, mark_requests
from kapi2otel.formats import audit
from kapi2otel.model.counts import Count, LeftOut, Notice
from kapi2otel.model.entries import Entry, Facts, FastRequests
from kapi2otel.model.facts import LoggedRequest, Teller
from kapi2otel.model.places import Origin, Stint
from kapi2otel.model.records import Records
from kapi2otel.pipeline.options import Plan, Product
from kapi2otel.pipeline.slices import read_slice
from kapi2otel.pipeline.summary import Tally, tally_of
from kapi2otel.rebuild.describe import describe, describe_fast
from kapi2otel.rebuild.links import link
from kapi2otel.rebuild.parts import (
    Joined,
    Part,
    block_part,
    etcd_part,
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
    wants, salt = plan.wants, plan.options.id_salt
    facts = Facts(wants)
    records = Records(logs=facts.logs, counts=facts.counts, hits=facts.hits)
    for _, alike in groupby(entries, attrgetter("source", "file")):
        _read_alike(list(alike), facts, records)
    facts.counts[Count.ENTRIES] += sum(entry.run_length for entry in entries)
    parts = _parts_of(facts, plan, records)

    mark_logs(records.logs)
    if wants.least_severity:
        records.logs = [
            log for log in facts.logs if log.severity >= wants.least_severity or log.signal
        ]
        facts.counts[LeftOut.LOGS_NOT_WANTED] += len(facts.logs) - len(records.logs)
    link(records.logs, salt)
    return _finish(plan, records, parts, facts.notices)


def _read_alike(entries: list[Entry], facts: Facts, records: Records) -> None:
    """Read entries of one writer and file, and note the time that they cover."""
    known, unparsed = len(facts.logs), facts.counts[Count.UNPARSED]
    for entry in audit.less_counted(entries, facts):
        if entry.stored:
            read_slice(entry, entry.stored, facts)
        else:
            entry.format.read(entry, facts)
    times, facts.times = [entry.time for entry in entries] + facts.times, []
    if facts.wants.least_severity:
        times += [log.time for log in facts.logs[known:]]
    records.times += times
    is_a_log = facts.counts[Count.UNPARSED] - unparsed < sum(each.run_length for each in entries)
    if is_a_log and facts.wants.fast_requests is not FastRequests.DROPPED:
        # A format may have found that a line is another component's.
        for source in dict.fromkeys(entry.source for entry in entries):
            records.stints.append(Stint(source, entries[0].file.name, min(times), max(times)))


def _parts_of(facts: Facts, plan: Plan[Product], records: Records) -> list[Part]:
    """Return what must be joined. A fast request that need not be goes into `records`."""
    options, wants = plan.options, plan.wants
    has_year, has_zone = options.year is not None, options.timezone is not None
    parts = []
    for block, entry in facts.blocks:
        start = start_of(block, entry, year_is_given=has_year, zone_is_given=has_zone)
        parts.append(block_part(block, start, entry.origin()))
    for request, origin in facts.requests:
        is_told_twice = wants.fast_requests is FastRequests.JOINED and request.has_ended
        if is_told_twice or may_have_a_trace(request, wants.slow_after):
            parts.append(request_part(request, origin, wants.slow_after))
        else:
            _add_fast([(request, origin)], plan, records)
    parts += starmap(timeout_part, facts.timeouts)
    parts += starmap(etcd_part, facts.etcd_traces)
    # An export may put entries with one stamp in any order.
    parts.sort(key=lambda part: (part.origin.logged_at, part.origin.position))
    return parts


def _add_fast(
    told: list[tuple[LoggedRequest, Origin]], plan: Plan[Product], records: Records
) -> None:
    last, _ = told[-1]
    if last.told_by is Teller.AUDIT_EVENT and last.has_ended:  # an access line is a log record
        records.counts[LeftOut.FAST_AUDIT_EVENT] += 1
    if plan.wants.fast_requests is not FastRequests.DROPPED:
        records.requests.append(describe_fast(told, plan.options.id_salt))


def build_requests(plan: Plan[Product], joins: list[Joined]) -> Result[Product]:
    """Build the request record, and the trace, of each set of joined parts."""
    records = Records()
    for joined in joins:
        if joined.main or any(part.stands_alone for part in joined.requests):
            records.requests.append(describe(joined, plan.options.id_salt))
            records.counts[Count.ETCD_TRACES_JOINED] += len(joined.etcd)
        else:
            _add_fast([(part.request, part.origin) for part in joined.requests], plan, records)
    return _finish(plan, records, [], [])


def _finish(
    plan: Plan[Product], records: Records, parts: list[Part], notices: list[Notice]
) -> Result[Product]:
    mark_requests(records.requests)
    records = run_stages(plan.options.stages(), records)
    product = plan.view.render(records)  # first, since it may leave records out
    return Result(product, tally_of(records, notices), parts)
