"""The closing counts of a run."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from kapi2otel.model.counts import SENT, Count, Counts, LeftOut, Notice, Sent, Trouble
from kapi2otel.model.requests import Records
from kapi2otel.report.model import TimeRange

_SHOWN_OF_EACH_KIND = {Trouble.UNPARSED: 5, Trouble.PARTIAL: 20}
_SLOWEST = 100  # as many as a search in Jaeger lists
_SPAN_COUNTS = {
    "request": Count.REQUESTS,
    "block": Count.BLOCKS,
    "nested": Count.NESTED,
    "step": Count.STEPS,
    "etcd": Count.ETCD_SPANS,
}


class NamedTrace(NamedTuple):
    duration: int
    trace_id: str
    name: str


@dataclass
class Tally:
    """What one batch adds to the summary."""

    counts: Counts
    notices: list[Notice]
    period: tuple[int, int] | None
    slowest: list[NamedTrace]
    services: list[str]  # of each trace


def tally_of(records: Records, notices: list[Notice]) -> Tally:
    counts, traces, slow = records.counts, [], []
    for request in records.requests:
        if trace := request.trace:
            traces.append(trace)
            counts[Count.INCOMPLETE] += request.incomplete_blocks
            if request.is_slow:
                slow.append(NamedTrace(request.duration, trace.trace_id, trace.root.name))
    kinds = Counter(span.attributes["kapi2otel.kind"] for trace in traces for span in trace.spans)
    counts.update({count: kinds[kind] for kind, count in _SPAN_COUNTS.items()})
    counts[Count.SPANS] += kinds.total()
    counts[Count.TRACES] += len(traces)
    counts[Count.LOG_RECORDS] += len(records.logs)
    period = (min(records.times), max(records.times)) if records.times else None
    services = [trace.source.service for trace in traces]
    return Tally(+counts, notices, period, heapq.nlargest(_SLOWEST, slow), services)


@dataclass
class Summary:
    show: Callable[[str], None]
    counts: Counts = field(default_factory=Counter)
    notices: Counter[Trouble] = field(default_factory=Counter)
    first: int | None = None
    last: int | None = None
    assumed_years: set[int] = field(default_factory=set)
    zone_was_assumed: bool = False
    passed_over: list[str] = field(default_factory=list)  # the files
    slowest: list[NamedTrace] = field(default_factory=list)
    services: Counter[str] = field(default_factory=Counter)  # traces by service

    def notify(self, notice: Notice) -> None:
        self.notices[notice.kind] += 1
        if self.notices[notice.kind] <= _SHOWN_OF_EACH_KIND.get(notice.kind, 1_000):
            self.show(notice.text)

    def unshown_warnings(self) -> int:
        return self.notices[Trouble.PARTIAL] - _SHOWN_OF_EACH_KIND[Trouble.PARTIAL]

    def add(self, tally: Tally) -> None:
        self.counts.update(tally.counts)
        self.services.update(tally.services)
        for notice in tally.notices:
            self.notify(notice)
        if tally.period:
            first, last = tally.period
            self.first, self.last = min(self.first or first, first), max(self.last or last, last)
        if tally.slowest:
            self.slowest = heapq.nlargest(_SLOWEST, self.slowest + tally.slowest)

    def left_out(self) -> dict[LeftOut, int]:
        return {reason: self.counts[reason] for reason in sorted(LeftOut) if self.counts[reason]}

    def signals(self) -> list[Sent]:
        """Metrics are mentioned only where there are some."""
        has_metrics = self.counts[Count.METRIC_POINTS]
        return [sent for signal, sent in SENT.items() if signal != "metrics" or has_metrics]

    def exit_code(self, *, strict: bool) -> int:
        if self.notices[Trouble.FAILED]:
            return 1
        rejected = any(self.counts[each.rejected] for each in SENT.values())
        is_misread = strict and self.counts[Count.UNPARSED]
        return 3 if rejected or self.notices[Trouble.PARTIAL] or is_misread else 0

    def time_range(self) -> TimeRange:
        return TimeRange.of(self.first, self.last, bool(self.assumed_years), self.zone_was_assumed)

    def as_json(self, exit_code: int) -> dict[str, object]:
        """The layout of `--summary`, which is part of the contract."""
        counts = self.counts
        read = (Count.FILES, Count.FILES_PASSED_OVER, Count.FILES_ALREADY_SENT, Count.ENTRIES)
        built: tuple[Count, ...] = (
            Count.TRACES,
            Count.SPANS,
            *_SPAN_COUNTS.values(),
            Count.INCOMPLETE,
        )
        built += (
            Count.LOG_RECORDS,
            Count.UNPARSED,
            *([Count.METRIC_POINTS] if counts[Count.METRIC_POINTS] else []),
        )
        return {
            "schema_version": 1,
            "exit_code": exit_code,
            "read": {name: counts[name] for name in read},
            "built": {name: counts[name] for name in built},
            "masked": counts[Count.MASKED],
            "passed_over": self.passed_over,
            "filtered": self.left_out(),
            "accepted": {each.key: counts[each.accepted] for each in self.signals()},
            "rejected": {each.key: counts[each.rejected] for each in self.signals()},
            "unacknowledged": counts[Count.UNACKNOWLEDGED],
            "time": self.time_range()._asdict(),
        }
