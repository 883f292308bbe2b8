"""Who loads the server: every request that an audit event or an access line tells of."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any

from kapi2otel import limits
from kapi2otel.diagnose.series import Series
from kapi2otel.model.records import Hit, Request
from kapi2otel.model.routes import UNBOUNDED, UNCACHED, list_cost
from kapi2otel.model.units import SECOND, SLOW

DIMENSIONS = ("user", "client", "verb", "resource", "status")
MEASURES = ("requests", "time", "throttled", "failed", "unbounded_lists", "uncached_lists")
OTHERS = "(others)"

_CHART_BINS = 240
_FINE_BINS = 8_000
_STORED_VERBS = frozenset({"update", "patch"})  # a create may be a review, which etcd never sees


def hit_of(request: Request) -> Hit:
    cost = list_cost(request.query, request.source.version) if request.verb == "list" else 0
    duration = 0 if request.is_stream or not request.is_timed else request.duration
    names = request.user, request.client, request.verb, request.resource
    return request.start, duration, *names, request.status or 0, cost


@dataclass
class Breakdown:
    """The load by one dimension."""

    totals: dict[str, Counter[Any]] = field(
        default_factory=lambda: {measure: Counter() for measure in MEASURES}
    )
    series: Series[Any] = field(default_factory=lambda: Series(_CHART_BINS))

    def heaviest(self) -> list[Any]:
        """Return the keys by their share of the requests or of the time, whichever is larger."""
        requests, time = self.totals["requests"], self.totals["time"]
        all_requests, all_time = requests.total(), time.total() or 1
        return sorted(
            requests,
            key=lambda key: (
                key == OTHERS,
                -max(requests[key] / all_requests, time[key] / all_time),
                str(key),
            ),
        )

    def absorb(self, other: "Breakdown") -> None:
        for measure, counter in other.totals.items():
            self.totals[measure].update(counter)
        self.series.absorb(other.series)

    def merge_the_lightest(self) -> set[Any]:
        lightest = set(self.heaviest()[limits.LOAD_KEYS // 2 :]) - {OTHERS}
        for counter in self.totals.values():
            counter[OTHERS] += sum(counter.pop(key, 0) for key in lightest)
        self.series.rename(lightest, OTHERS)
        return lightest


class Load:
    def __init__(self) -> None:
        self.by = {dimension: Breakdown() for dimension in DIMENSIONS}
        self.unbounded_lists = Series[str](_CHART_BINS)  # by user, and by client
        # By instance.
        self.requests = Series[str](_FINE_BINS)
        self.fast_writes = Series[str](_FINE_BINS)
        self.failures: Counter[str] = Counter()

    def count(self, instance: str, hits: Sequence[Hit]) -> None:
        """Column by column, since most of the work is then done by Counter."""
        starts, durations, users, clients, verbs, resources, statuses, costs = zip(
            *hits, strict=True
        )
        seconds = [start // SECOND for start in starts]
        columns = users, clients, verbs, resources, statuses
        for breakdown, column in zip(self.by.values(), columns, strict=True):
            breakdown.series.count(column, seconds)
            breakdown.totals["requests"] = breakdown.series.totals()
            time = dict.fromkeys(breakdown.totals["requests"], 0)
            for key, duration in zip(column, durations, strict=True):
                time[key] += duration
            breakdown.totals["time"].update(time)
        self.requests.count(repeat(instance), seconds)
        remarkable = [cost or status >= 429 for cost, status in zip(costs, statuses, strict=True)]
        self._count_remarkable(instance, compress(hits, remarkable))
        written = [
            second
            for second, verb, status, took in zip(seconds, verbs, statuses, durations, strict=True)
            if verb in _STORED_VERBS and status == 200 and took < SLOW
        ]
        self.fast_writes.count(repeat(instance), written)

    def _count_remarkable(self, instance: str, hits: Iterable[Hit]) -> None:
        keys: dict[str, list[tuple[object, ...]]] = {measure: [] for measure in MEASURES}
        listers, when = [], []
        for start, _, user, client, verb, resource, status, cost in hits:
            key = user, client, verb, resource, status
            if status == 429 or status >= 500:
                keys["throttled" if status == 429 else "failed"].append(key)
            if cost & UNCACHED:
                keys["uncached_lists"].append(key)
            if cost & UNBOUNDED:
                keys["unbounded_lists"].append(key)
                listers += [user, client]
                when += [start // SECOND] * 2
        for measure, rows in keys.items():
            for breakdown, column in zip(self.by.values(), zip(*rows, strict=True), strict=False):
                breakdown.totals[measure].update(column)
        self.failures[instance] += len(keys["failed"])
        self.unbounded_lists.count(listers, when)

    def absorb(self, other: "Load") -> None:
        self.unbounded_lists.absorb(other.unbounded_lists)
        self.requests.absorb(other.requests)
        self.fast_writes.absorb(other.fast_writes)
        self.failures.update(other.failures)
        for dimension, breakdown in self.by.items():
            breakdown.absorb(other.by[dimension])
            if len(breakdown.totals["requests"]) > limits.LOAD_KEYS:
                self.unbounded_lists.rename(breakdown.merge_the_lightest(), OTHERS)

    def total(self, measure: str = "requests") -> int:
        return self.by["verb"].totals[measure].total()
