"""The closing counts of a run."""

import heapq
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from kapi2otel.model import Notice
from kapi2otel.pipeline.finish import COUNTED, Finished
from kapi2otel.text import rfc3339

_SHOWN_OF_EACH_KIND = {"unparsed": 5, "partial": 20}
_SLOWEST = 3


@dataclass
class Summary:
    show: Callable[[str], None]
    counts: Counter[str] = field(default_factory=Counter)
    notices: Counter[str] = field(default_factory=Counter)
    first: int | None = None
    last: int | None = None
    assumed_years: set[int] = field(default_factory=set)
    zone_was_assumed: bool = False
    slowest: list[tuple[int, str, str]] = field(default_factory=list)  # duration, trace id, name
    services: Counter[str] = field(default_factory=Counter)  # traces by component

    def notify(self, notice: Notice) -> None:
        self.notices[notice.kind] += 1
        if self.notices[notice.kind] <= _SHOWN_OF_EACH_KIND.get(notice.kind, 1_000):
            self.show(notice.text)

    def cover(self, first: int, last: int) -> None:
        self.first = first if self.first is None else min(self.first, first)
        self.last = last if self.last is None else max(self.last, last)

    def add_traces(self, traces: list[Finished]) -> None:
        if not traces:
            return
        columns = zip(*(trace.counts for trace in traces), strict=True)
        self.counts.update(dict(zip(COUNTED, map(sum, columns), strict=True)))
        self.services.update(trace.source.component for trace in traces)
        self.cover(min(trace.start for trace in traces), max(trace.end for trace in traces))
        ranked = [(t.end - t.start, t.trace_id, t.name) for t in traces if not t.is_stream]
        self.slowest = heapq.nlargest(_SLOWEST, self.slowest + ranked)

    def filtered(self) -> dict[str, int]:
        return {
            name.removeprefix("filtered:"): number
            for name, number in sorted(self.counts.items())
            if name.startswith("filtered:") and number
        }

    def exit_code(self, *, strict: bool) -> int:
        if self.notices["failed"]:
            return 1
        rejected = self.counts["rejected_spans"] or self.counts["rejected_log_records"]
        return (
            3 if rejected or self.notices["partial"] or (strict and self.counts["unparsed"]) else 0
        )

    def as_json(self, exit_code: int) -> dict[str, Any]:
        """The layout of `--summary`, which is part of the contract."""

        def counts(prefix: str, *names: str) -> dict[str, int]:
            return {name: self.counts[prefix + name] for name in names}

        return {
            "schema_version": 1,
            "exit_code": exit_code,
            "read": counts("", "files", "files_passed_over", "files_already_sent", "entries"),
            "built": counts("", *COUNTED, "log_records", "unparsed"),
            "filtered": self.filtered(),
            "accepted": counts("accepted_", "spans", "log_records"),
            "rejected": counts("rejected_", "spans", "log_records"),
            "time": self.time_range(),
        }

    def time_range(self) -> dict[str, Any]:
        return {
            "first": self.first and rfc3339(self.first),
            "last": self.last and rfc3339(self.last),
            "year_assumed": bool(self.assumed_years),
            "zone_assumed": self.zone_was_assumed,
        }
