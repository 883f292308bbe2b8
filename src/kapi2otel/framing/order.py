"""Putting the rows of an export in order: those that are newest first, or in no order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import Any

from kapi2otel.formats import clocks, gotext, klog, trace
from kapi2otel.formats.clocks import ISO_TIME
from kapi2otel.framing import events
from kapi2otel.framing.events import BATCH, Event, Labels, Row
from kapi2otel.model.places import LINE
from kapi2otel.model.units import MS
from kapi2otel.sources.compression import Damaged
from kapi2otel.sources.scratch import ScratchSorter

_LONGEST_TIE = 100_000
_JITTER = 100 * MS  # threads write a little out of order
_TIME = re.compile(rf"{ISO_TIME}|{klog.CLOCK}", re.ASCII)


def is_unordered(batches: Iterable[list[Row]]) -> bool:
    """Tell whether the stamps of some writer's lines both rise and fall.

    An audit event is whole in one row and has its own time, so its place does not matter.
    """
    latest: dict[Labels, int] = {}
    steps: Counter[bool] = Counter()  # by whether they rise
    leaps: set[bool] = set()
    for _, row in chain.from_iterable(batches):
        event, time = _stamped(row)
        if event and time and not event.from_docker:
            if "auditID" in event.text:
                return False
            if step := time - latest.get(event.labels, time):
                steps[step > 0] += 1
                leaps |= {step > 0} if abs(step) > _JITTER else set()
            latest[event.labels] = time
    return len(leaps) > 1 or 4 * min(steps[True], steps[False]) > max(4, steps.total())


def by_stamp(batches: Iterable[list[Row]], *, ties_are_reversed: bool) -> Iterator[list[Row]]:
    """Sort rows by their stamps. Of those with one stamp, a block's header goes before its body."""
    damage, time = None, 0
    with closing(ScratchSorter[Row]()) as sorter:
        try:
            for rows in batches:
                keyed = []
                for row in rows:
                    event, stamp = _stamped(row[1])
                    text, time = event.text.strip() if event else "", stamp or time
                    part = 1 + trace.is_end(text) if trace.LINE.match(text) else 0
                    keyed.append((time, 0 if trace.HEADER.match(text) else part, row))
                sorter.add(keyed)
        except Damaged as error:
            damage = error
        yield from sorter.in_order(BATCH, reverse_ties=ties_are_reversed)
    if damage:
        raise damage


def _record(row: Any) -> Any:
    return gotext.json_value(row) if isinstance(row, str) and row.startswith("{") else row


def _stamped(row: Any) -> tuple[Event | None, int | None]:
    record = _record(row)
    is_envelope = isinstance(record, dict) and not events.is_log_line(record)
    event = events.read_event(record) if is_envelope else None
    moment = clocks.timestamp(event.stamp) if event else None
    return event, (moment.instant or moment.wall) if moment else None


def oldest_first(batches: Iterable[list[Row]], ties_are_in_order: bool) -> Iterator[list[Row]]:
    damage = None
    with closing(ScratchSorter[list[Row]]()) as sorter:
        try:
            # A batch is kept as one item, which is far quicker than each of its rows.
            for number, rows in enumerate(filter(None, batches)):
                sorter.add([(-number, 0, rows)])
        except Damaged as error:
            damage = error
        backwards = (row for (batch,) in sorter.in_order(1) for row in reversed(batch))
        ordered = _restore_ties(backwards) if ties_are_in_order else backwards
        position = -(LINE**2)
        while rows := list(islice(ordered, BATCH)):
            # Positions must rise, also through a run of rows that kept its order.
            yield [
                (position := max(position + 1, 1 - (at // LINE + 1) * LINE), row)
                for at, row in rows
            ]
    if damage:
        raise damage


def _restore_ties(rows: Iterator[Row]) -> Iterator[Row]:
    """Turn back each run of rows with one time. A row with none goes with the one above it."""
    run: list[Row] = []
    timeless: list[Row] = []
    run_time = None
    for row in rows:
        timeless.append(row)
        if (time := _time_of(row[1])) is None and len(timeless) < _LONGEST_TIE:
            continue
        if time != run_time or len(run) > _LONGEST_TIE:
            yield from reversed(run)
            run, run_time = [], time
        run += timeless
        timeless = []
    yield from reversed(run)
    yield from reversed(timeless)


def _time_of(row: Any) -> object:
    record = _record(row)
    if isinstance(record, dict):
        event = events.read_event(record)
        return (event and event.stamp) or object()
    found = _TIME.search(row, 0, 200) if isinstance(row, str) else None
    return found[0] if found else None
