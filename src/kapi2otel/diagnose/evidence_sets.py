"""Evidence as detectors see it: counted by the second, in sets that can be narrowed and divided."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import Generic, Protocol, TypeVar

import msgspec

from kapi2otel.diagnose.thresholds import BLIP
from kapi2otel.model.evidence import EvidenceKind
from kapi2otel.model.places import APISERVER


class Interval(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


Item = TypeVar("Item", bound=Interval)
_start = attrgetter("start")


class Intervals(Generic[Item]):
    def __init__(self, items: Iterable[Item]) -> None:
        self.items = sorted(items, key=_start)

    def __bool__(self) -> bool:
        return bool(self.items)

    @cached_property
    def reached(self) -> list[int]:
        """The latest end among the items up to each."""
        return list(accumulate((item.end for item in self.items), max))

    def overlapping(self, start: int, end: int) -> list[Item]:
        first, last = bisect_left(self.reached, start), bisect_right(self.items, end, key=_start)
        return [item for item in self.items[first:last] if item.end >= start]

    def chains(self, gap: int) -> list[list[Item]]:
        """Divide the items wherever more than `gap` lies between them."""
        chains: list[list[Item]] = []
        for index, item in enumerate(self.items):
            if not index or item.start - self.reached[index - 1] > gap:
                chains.append([])
            chains[-1].append(item)
        return chains


class Evidence(msgspec.Struct, gc=False, eq=False):
    """The lines or requests that showed the same thing, and began in the same second."""

    second_id: int  # in the table `evidence`
    kind: EvidenceKind
    service: str
    instance: str
    subject: str
    reason: str
    policy: str
    address: str
    resource: str
    namespace: str
    client: str
    version: str
    is_request: bool
    is_presumed: bool
    is_long: bool  # they waited for thresholds.LONG or more
    start: int
    end: int
    count: int
    time: int  # that they took in all
    longest: int
    row_id: int  # of the longest, in `all_requests` or `lines`
    is_by_the_host: bool = False  # systemd or the kernel said it of this service

    @classmethod
    def of_request(
        cls, kind: EvidenceKind, row_id: int, instance: str, start: int, end: int
    ) -> "Evidence":
        """Return a request that only illustrates a stretch of time, and is in no table."""
        names = APISERVER, instance, "", "", "", "", "", "", "", ""
        return cls(0, kind, *names, True, False, False, start, end, 1, 0, 0, row_id)


class EvidenceSet(Intervals[Evidence]):
    @classmethod
    def union(cls, sets: Iterable["EvidenceSet"]) -> "EvidenceSet":
        return cls(dict.fromkeys(each for some in sets for each in some.items))

    def __add__(self, other: "EvidenceSet") -> "EvidenceSet":
        return self.union((self, other))

    def without(self, other: "EvidenceSet") -> "EvidenceSet":
        unwanted = set(other.items)
        return self.where(lambda each: each not in unwanted)

    @property
    def start(self) -> int:
        return self.items[0].start

    @property
    def end(self) -> int:
        return self.reached[-1]

    @property
    def length(self) -> int:
        return self.end - self.start

    @cached_property
    def count(self) -> int:
        return sum(each.count for each in self.items)

    @property
    def failures(self) -> int:
        """Count them once, though a request and a line may each tell of the same one."""
        return self.requests.count or self.count

    @property
    def time(self) -> int:
        return sum(each.time for each in self.items)

    @property
    def longest(self) -> int:
        return max((each.longest for each in self.items), default=0)

    @property
    def instances(self) -> list[str]:
        return sorted({each.instance for each in self.items})

    @property
    def requests(self) -> "EvidenceSet":
        return self.of(is_request=True)

    @property
    def lines(self) -> "EvidenceSet":
        return self.of(is_request=False)

    def where(self, test: Callable[[Evidence], object]) -> "EvidenceSet":
        return EvidenceSet(filter(test, self.items))

    def of(self, *kinds: EvidenceKind, **equal: object) -> "EvidenceSet":
        """Return what is of one of these kinds, if any is named, and has these fields."""
        items = [each for each in self.items if each.kind in kinds] if kinds else self.items
        for name, value in equal.items():
            items = [each for each in items if getattr(each, name) == value]
        return EvidenceSet(items)

    def during(self, start: int, end: int) -> "EvidenceSet":
        return EvidenceSet(self.overlapping(start, end))

    def counted_by(self, name: str) -> Counter[str]:
        counts: Counter[str] = Counter()
        for each in self.items:
            if value := getattr(each, name):
                counts[value] += each.count
        return counts

    def names(self, name: str) -> list[str]:
        """Return the values of a field, the commonest first."""
        return [value for value, _ in self.counted_by(name).most_common()]

    def commonest(self, name: str) -> str | None:
        return next(iter(self.names(name)), None)

    def only(self, name: str) -> str | None:
        """Return the value of a field, unless there are several."""
        values = self.names(name)
        return values[0] if len(values) == 1 else None

    def grouped_by(self, *names: str) -> list["EvidenceSet"]:
        groups: dict[object, list[Evidence]] = {}
        key = attrgetter(*names) if names else type
        for each in self.items:
            groups.setdefault(key(each), []).append(each)
        return list(map(EvidenceSet, groups.values()))

    def bursts(self, gap: int) -> list["EvidenceSet"]:
        return list(map(EvidenceSet, self.chains(gap)))

    def bursts_of_each(self, name: str, gap: int) -> list["EvidenceSet"]:
        return [burst for alike in self.grouped_by(name) for burst in alike.bursts(gap)]

    def pauses(self) -> list[int]:
        """Return the time between each item and those before it."""
        pairs = zip(self.reached, self.items[1:], strict=False)
        return [max(0, each.start - reached) for reached, each in pairs]


def joined_if_simultaneous(bursts: list[EvidenceSet]) -> list[EvidenceSet]:
    """Join the bursts that began together and ended together, and so had one cause."""
    groups: list[list[EvidenceSet]] = []
    for burst in sorted(bursts, key=attrgetter("start")):
        first = groups[-1][0] if groups else None
        slack = max(BLIP, burst.length // 10)
        if first and burst.start - first.start <= BLIP and abs(burst.end - first.end) <= slack:
            groups[-1].append(burst)
        else:
            groups.append([burst])
    return list(map(EvidenceSet.union, groups))
