"""The audit log (audit.k8s.io/v1). audit_events.py reads each of its events."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from kapi2otel.formats import audit_events, clocks
from kapi2otel.formats.audit_events import instant, request_of
from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.entries import NO_CLUE, Clue, Entry, Facts, Format
from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.places import column_of, line_of
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import LOCKS
from kapi2otel.model.units import FIRST_YEAR, LAST_YEAR, SLOW

# What is left of an audit event, or is one in a vendor's form, may hold a body, and so is not text.
DEBRIS = re.compile(
    r'"(?:[rR]e(?:quest|sponse)Object|stageTimestamp|protoPayload|patch\.webhook[^"]*)\\*"'
)

WITHHELD = "…[the rest of this audit event may hold a body, and is withheld]"

_BEFORE_BODIES = re.compile(
    r'\{"kind": ?"Event", ?"apiVersion": ?"audit(?:(?!"re\w+Object|"annotations").)*+'
)
_WHOLE_LINE = r'\{"kind":"Event","apiVersion":"audit\.k8s\.io/.*+(?<=\})(?=\n)'
_NO_PAUSE = timedelta(minutes=1)
_STAGE_TIME = re.compile(r'"stageTimestamp": ?"([^"]{20,40})"')
_ONLY_TIME = re.compile(r'"timestamp": ?"([^"]{20,40})"')


def is_event(record: Mapping[str, Any]) -> bool:
    return "auditID" in record and "stage" in record


def is_the_rest_of_one(line: str) -> bool:
    debris = DEBRIS.search(line)
    return debris is not None and "auditID" not in line[: debris.start()]


def _read(entry: Entry, facts: Facts) -> None:
    if entry.line_count == 1:
        _read_one(entry, facts)
        return
    first = line_of(entry.position)
    places = [(number, 0) for number in range(first, first + entry.line_count)]
    others = _read_fast_events(entry, places, facts)
    for index, line in _lines_at(others, entry.text):
        time = _clock(line).instant or entry.time
        facts.times.append(time)
        _read_one(entry.single(index, line, time), facts)


def _read_many(entries: list[Entry], facts: Facts) -> None:
    """Read as one batch the events that an export gave one by one."""
    singles = [each for each in entries if each.line_count == 1 and "\n" not in each.text]
    done = set()
    if len(singles) > 1:
        text = "\n".join(each.text for each in singles)
        batch = replace(singles[0], text=text, line_count=len(singles))
        places = [(line_of(each.position), column_of(each.position)) for each in singles]
        others = _read_fast_events(batch, places, facts)
        done = set(singles).difference(singles[index] for index in others)
    for entry in entries:
        if entry not in done:
            _read(entry, facts)


def _read_fast_events(batch: Entry, places: list[tuple[int, int]], facts: Facts) -> Sequence[int]:
    """The fast path: read the events that will be no spans, and return the indexes of the others.

    `places` has the line and column of each. A property test holds this equal to `_read_one`.
    """
    wants = facts.wants
    events = audit_events.decoded_lines(batch.text, batch.line_count) if wants.traces else []
    stamps = [event.stage_timestamp for event in events]
    if (
        not events
        or (first := min(stamps)).year <= FIRST_YEAR
        or (last := max(stamps)).year >= LAST_YEAR
    ):
        return range(batch.line_count)
    ended = {event.audit_id for event in events if event.stage == "ResponseComplete"}
    slow = timedelta(microseconds=min(SLOW, wants.slow_after) // 1000)
    log = batch.source.service, batch.source.instance, batch.file.name
    others, fast, flooding, add = [], 0, 0, facts.fast_requests.append
    for index, event in enumerate(events):
        status = event.response_status.code
        if event.stage == "RequestReceived" or not event.is_last_stage:
            if event.audit_id not in ended and wants.unfinished_requests:
                add(request_of(event, log, places[index]))
        elif (
            event.stage_timestamp - event.request_received_timestamp >= slow
            and event.verb != "watch"
        ):
            others.append(index)
        elif status < 500 and status != 429:
            fast += 1
            if wants.fast_requests:
                add(request_of(event, log, places[index]))
        elif _is_in_a_flood(request := request_of(event, log, places[index]), facts):
            flooding += 1
            if wants.fast_requests:
                add(request)
        else:
            others.append(index)
    read = len(events) - len(others)
    facts.counts[Count.AUDIT_EVENTS] += read
    facts.counts[LeftOut.FAST_AUDIT_EVENT] += fast
    facts.counts[LeftOut.PAST_THE_QUOTA] += flooding
    facts.counts[LeftOut.EARLY_AUDIT_EVENT] += read - fast - flooding
    # Only the edges matter, and any long pause.
    facts.times += map(instant, (first, last) if last - first < _NO_PAUSE else stamps)
    return others


def _is_in_a_flood(request: Request, facts: Facts) -> bool:
    """A 504 may have a block, and a leader's lock has more to be said of it."""
    if request.status == 504 or request.resource in LOCKS or facts.seen_failures is None:
        return False
    return facts.seen_failures.is_past_the_quota(request)


def _lines_at(indexes: Sequence[int], text: str) -> Iterator[tuple[int, str]]:
    """Few are wanted, and to skip the others is much quicker than to split them."""
    start = reached = 0
    for index in indexes:
        for _ in range(index - reached):
            start = text.find("\n", start) + 1
        reached, end = index, text.find("\n", start)
        yield index, text[start:end] if end >= 0 else text[start:]


def _read_one(entry: Entry, facts: Facts) -> None:
    request = read_event(entry)
    if request is None:
        reason = "this audit event is cut short, changed, or not in Kubernetes' own form"
        facts.add_unparsed(entry, _without_bodies(entry.text), reason)
        return
    facts.counts[Count.AUDIT_EVENTS] += 1
    if not facts.wants.traces:
        facts.counts[LeftOut.TRACES_NOT_WANTED] += 1
        return
    facts.counts[LeftOut.EARLY_AUDIT_EVENT] += not request.has_ended
    if request.has_ended or facts.wants.unfinished_requests:
        facts.requests.append((request, entry.origin()))


def read_event(entry: Entry) -> LoggedRequest | None:
    event = audit_events.decoded(entry.text)
    log = entry.source.service, entry.source.instance, entry.file.name
    place = line_of(entry.position), column_of(entry.position)
    return audit_events.logged(request_of(event, log, place), event) if event else None


def _without_bodies(text: str) -> str:
    """Return as much of a damaged audit event as is sure to be no part of a body."""
    safe = _BEFORE_BODIES.match(text)
    return f"{safe[0] if safe else ''}{WITHHELD}"


def _clock(text: str) -> Clue:
    found = _STAGE_TIME.match(text, max(0, text.rfind('"stageTimestamp"')))
    found = found or _ONLY_TIME.search(text, 0, 500)
    moment = clocks.timestamp(found[1]) if found else None
    return Clue(instant=moment.instant) if moment else NO_CLUE


def _continues(entry: Entry, previous: str, line: str) -> bool:
    return not previous.endswith("}}")


AUDIT = Format(
    name="audit",
    begins=r'\{"kind": ?"Event", ?"apiVersion": ?"audit\.k8s\.io/',
    read=_read,
    read_many=_read_many,
    clock=_clock,
    continues=_continues,
    is_over=lambda line: line.endswith("}"),
    comes_in_batches=True,
    run=rf"{_WHOLE_LINE}(?:\n{_WHOLE_LINE})*+",
    sign=r'auditID\\*"+ ?:|\bAuditId"?[:,;\t]|io\.k8s\.[\w.]+\.v\d\w*\.[a-z]+\.[a-z]+\b(?!\.)',
)
