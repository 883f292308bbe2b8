"""Totals by key, in bounded memory."""

import math
from collections import Counter
from dataclasses import dataclass, field

from kapi2otel import limits
from kapi2otel.diagnose.load import OTHERS
from kapi2otel.model.records import Cause
from kapi2otel.model.units import NEVER, in_ms
from kapi2otel.report.model import Cell, Column, Fit, Table

# Each bucket of the histogram is 1% wider than the one before, and so a median is within 0.5%.
_GROWTH = math.log(1.01)


@dataclass(slots=True)
class _Totals:
    count: int = 0
    failed: int = 0
    total: int = 0
    shortest: int = NEVER
    longest: int = 0
    histogram: Counter[int] = field(default_factory=Counter)
    causes: Counter[Cause] = field(default_factory=Counter)

    def absorb(self, other: "_Totals") -> None:
        self.count += other.count
        self.failed += other.failed
        self.total += other.total
        self.shortest = min(self.shortest, other.shortest)
        self.longest = max(self.longest, other.longest)
        self.histogram += other.histogram
        self.causes += other.causes

    def median(self) -> float:
        return (self._nth((self.count - 1) // 2) + self._nth(self.count // 2)) / 2

    def _nth(self, index: int) -> float:
        if index == 0 or index == self.count - 1:
            return self.longest if index else self.shortest
        for bucket in sorted(self.histogram):
            if (index := index - self.histogram[bucket]) < 0:
                return min(max(math.exp(bucket * _GROWTH), self.shortest), self.longest)
        return self.longest


@dataclass
class RankingRow:
    name: str
    count: int
    failed: int
    total_ms: float
    median_ms: float
    max_ms: float
    cause: Cause


class Ranking:
    def __init__(self) -> None:
        self._totals: dict[str, _Totals] = {}

    def add(self, key: str, duration: int, cause: Cause, *, failed: bool) -> None:
        totals = self._totals.get(key)
        if totals is None:
            if len(self._totals) >= limits.KEYS:
                self._merge_the_least()
            totals = self._totals[key] = _Totals()
        totals.count += 1
        totals.failed += failed
        totals.total += duration
        totals.shortest = min(totals.shortest, duration)
        totals.longest = max(totals.longest, duration)
        totals.histogram[round(math.log(duration or 1) / _GROWTH)] += 1
        totals.causes[cause] += duration

    def _merge_the_least(self) -> None:
        others = self._totals.pop(OTHERS, _Totals())
        for key in sorted(self._totals, key=lambda key: self._totals[key].total)[
            : limits.KEYS // 2
        ]:
            others.absorb(self._totals.pop(key))
        self._totals[OTHERS] = others

    def names(self) -> list[str]:
        return list(self._totals)

    def merge(self, key: str, into: str) -> None:
        if key in self._totals:
            self._totals[into].absorb(self._totals.pop(key))

    def worst(self, size: int) -> list[RankingRow]:
        ranked = sorted(
            self._totals.items(), key=lambda item: (item[0] == OTHERS, -item[1].total, item[0])
        )
        return [
            RankingRow(
                key,
                totals.count,
                totals.failed,
                in_ms(totals.total),
                in_ms(totals.median()),
                in_ms(totals.longest),
                max(totals.causes, key=totals.causes.__getitem__),
            )
            for key, totals in ranked[:size]
        ]

    def table(
        self, key: str, title: str, heading: str, size: int, *, with_cause: bool = True
    ) -> Table:
        """The page's filter for a row is named as the heading is."""
        columns = [Column(heading, Fit.WIDE)]
        columns += map(Column, ("Count", "Failed", "Total", "Median", "Max"))
        columns += [Column("Cause", Fit.TEXT)] if with_cause else []
        rows = [
            [
                Cell(row.name, leads_to={heading.lower(): row.name}),
                *map(Cell.number, (row.count, row.failed)),
                *map(Cell.duration, (row.total_ms, row.median_ms, row.max_ms)),
                Cell(row.cause, cause=row.cause),
            ][: len(columns)]
            for row in self.worst(size)
        ]
        return Table(key, title, columns, rows, unlisted=len(self._totals) - len(rows))


def count_capped(counter: Counter[str], key: str, number: int, most_keys: int) -> None:
    counter[key if key in counter or len(counter) < most_keys else OTHERS] += number
