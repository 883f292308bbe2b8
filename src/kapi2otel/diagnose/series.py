"""Counts by key and time, in bins that widen so that there are never many."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

from kapi2otel.model.units import NEVER, SECOND

Key = TypeVar("Key", bound=Hashable)


class Series(Generic[Key]):
    """A bin is a power of two of seconds wide, so the result does not depend on the order."""

    def __init__(self, most_bins: int) -> None:
        self._most_bins = most_bins
        self.width = 1  # seconds
        self.first, self.last = NEVER, 0  # bins
        self.cells: Counter[tuple[Key, int]] = Counter()

    def count(self, keys: Iterable[Key], seconds: list[int]) -> None:
        """Count each key once, at its time."""
        if seconds:
            self._cover(min(seconds), max(seconds))
            width = self.width
            bins = seconds if width == 1 else [second // width for second in seconds]
            self.cells.update(zip(keys, bins, strict=False))

    def absorb(self, other: "Series[Key]") -> None:
        if not other.cells:
            return
        while self.width < other.width:
            self._widen()
        self._cover(other.first * other.width, other.last * other.width)
        ratio, cells = self.width // other.width, self.cells
        for (key, index), number in other.cells.items():
            cell = key, index // ratio
            cells[cell] = cells.get(cell, 0) + number

    def rename(self, keys: set[Key], name: Key) -> None:
        for key, index in [cell for cell in self.cells if cell[0] in keys]:
            self.cells[name, index] += self.cells.pop((key, index))

    def row(self, key: Key) -> list[int]:
        return [self.cells[key, index] for index in range(self.first, self.last + 1)]

    def total_row(self) -> list[int]:
        row = [0] * (self.last + 1 - self.first) if self.cells else []
        for (_, index), number in self.cells.items():
            row[index - self.first] += number
        return row

    def totals(self) -> Counter[Key]:
        totals: Counter[Key] = Counter()
        for (key, _), number in self.cells.items():
            totals[key] += number
        return totals

    def around(self, key: Key, start: int, end: int) -> tuple[int, int]:
        """Return the count in the bins that touch an interval, and the seconds that they cover."""
        width = self.width * SECOND
        bins = range(max(start // width, self.first), min(end // width, self.last) + 1)
        return sum(self.cells[key, index] for index in bins), len(bins) * self.width

    def within(self, key: Key, start: int, end: int) -> int:
        """Return the count in the bins that lie wholly inside an interval."""
        width = self.width * SECOND
        bins = range(max(-(-start // width), self.first), min(end // width, self.last + 1))
        return sum(self.cells[key, index] for index in bins)

    def _cover(self, first_second: int, last_second: int) -> None:
        self.first = min(self.first, first_second // self.width)
        self.last = max(self.last, last_second // self.width)
        while self.last - self.first >= self._most_bins:
            self._widen()

    def _widen(self) -> None:
        narrow, self.cells = self.cells, Counter()
        self.width *= 2
        self.first, self.last = self.first // 2, self.last // 2
        for (key, index), number in narrow.items():
            self.cells[key, index // 2] += number
