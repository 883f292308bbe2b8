"""Things that have a start and an end, and the search for those of a given time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import Generic, Protocol, TypeVar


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
