"""What the input covers: which processes, when, and how many requests in each second."""

from array import array
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import NamedTuple

from kapi2otel.diagnose.evidence_sets import Intervals
from kapi2otel.diagnose.thresholds import BLIP
from kapi2otel.model.units import HOUR, MINUTE, SECOND, SLOW
from kapi2otel.store.database import Store
from kapi2otel.store.views import ENTRIES

# A create may be a review, which etcd never sees.
_REQUESTS_BY_SECOND = f"""
SELECT instance, start // {SECOND}, count(*),
    count(*) FILTER (verb IN ('update', 'patch') AND status = 200 AND duration < {SLOW})
FROM ended WHERE is_logged_whole GROUP BY ALL ORDER BY ALL
"""
_BY_MINUTE = f"""
SELECT CASE WHEN is_request THEN '' ELSE service END, min(first), max(last), sum(entries)
FROM {ENTRIES} GROUP BY 1, last // {MINUTE} ORDER BY ALL
"""
_INSTANCES = f"""
SELECT service, instance, min(first), max(last), sum(entries) FILTER (NOT is_request)
FROM {ENTRIES} GROUP BY ALL
"""
# Inputs that lie further apart are of different times, and have no normal in common.
_ANOTHER_TIME = HOUR
_STRAY_GAP, _STRAY_SHARE = 10 * MINUTE, 0.01
OF_REQUESTS = ""  # in place of a service


class Instance(NamedTuple):
    """One process whose log was read: a replica, a member of etcd or another component."""

    service: str
    name: str
    first: int
    last: int
    lines: int | None


class Covered(NamedTuple):
    start: int
    end: int
    entries: int

    @property
    def length(self) -> int:
        return self.end - self.start


@dataclass
class _BySecond:
    seconds: "array[int]" = field(default_factory=lambda: array("q"))
    # The totals before each second, and after the last.
    requests: "array[int]" = field(default_factory=lambda: array("q", [0]))
    fast_writes: "array[int]" = field(default_factory=lambda: array("q", [0]))

    def between(self, totals: "array[int]", first: int, last: int) -> int:
        low, high = bisect_left(self.seconds, first), bisect_right(self.seconds, last)
        return max(0, totals[high] - totals[low])


class Coverage:
    def __init__(self, store: Store) -> None:
        self.instances = sorted(store.typed(Instance, _INSTANCES), key=lambda each: each[:2])
        self._by_second: dict[str, _BySecond] = {}
        for instance, second, requests, writes in store.each(_REQUESTS_BY_SECOND):
            if instance not in self._by_second:
                self._by_second[instance] = _BySecond()
            counts = self._by_second[instance]
            counts.seconds.append(second)
            counts.requests.append(counts.requests[-1] + requests)
            counts.fast_writes.append(counts.fast_writes[-1] + writes)
        minutes: dict[str, list[Covered]] = {}
        for service, *minute in store.each(_BY_MINUTE):
            minutes.setdefault(service, []).append(Covered(*minute))
        self._periods = {service: _periods(some) for service, some in minutes.items()}

    @property
    def shows_requests(self) -> bool:
        return bool(self._by_second)

    def requests(self, start: int, end: int, instances: list[str] | None = None) -> int:
        """Count the requests that began in the seconds of an interval."""
        names = self._by_second if instances is None else instances
        chosen = (self._by_second[name] for name in names if name in self._by_second)
        return sum(each.between(each.requests, start // SECOND, end // SECOND) for each in chosen)

    def fast_writes(self, instance: str, start: int, end: int) -> int:
        """Count the quick writes in the seconds that lie wholly inside an interval."""
        counts = self._by_second.get(instance, _BySecond())
        return counts.between(counts.fast_writes, -(-start // SECOND), end // SECOND - 1)

    def goes_on(self, instance: str, start: int, end: int, length: int) -> bool:
        """Tell whether a replica was heard from for this long in an interval, or more."""
        seconds = self._by_second.get(instance, _BySecond()).seconds
        heard, index = 0, bisect_left(seconds, start // SECOND)
        while index + 1 < len(seconds) and seconds[index + 1] * SECOND <= end and heard < length:
            heard += min((seconds[index + 1] - seconds[index]) * SECOND, BLIP)
            index += 1
        return heard >= length

    def periods(self, service: str) -> Intervals[Covered]:
        """Return the times that a service's lines cover, or with OF_REQUESTS the requests."""
        return self._periods.get(service, Intervals([]))


def _periods(minutes: list[Covered]) -> Intervals[Covered]:
    """Join minutes into periods. A stray entry far from the rest moves neither end."""
    periods = []
    for chain in Intervals(minutes).chains(_ANOTHER_TIME):
        parts = [_joined(part) for part in Intervals(chain).chains(_STRAY_GAP)]
        least = _STRAY_SHARE * max(part.entries for part in parts)
        periods.append(_joined([part for part in parts if part.entries >= least]))
    return Intervals(periods)


def _joined(parts: list[Covered]) -> Covered:
    end, entries = max(part.end for part in parts), sum(part.entries for part in parts)
    return Covered(parts[0].start, end, entries)
