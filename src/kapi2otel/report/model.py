"""The typed report, which knows nothing of how it will be drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from kapi2otel.model import words
from kapi2otel.model.counts import BY_THE_USER, Counts
from kapi2otel.model.records import Cause
from kapi2otel.model.units import MS, rfc3339

ROWS = 50  # of each table in the JSON and the page, unless --top says otherwise


class TimeRange(NamedTuple):
    first: str | None
    last: str | None
    year_assumed: bool
    zone_assumed: bool

    @classmethod
    def of(cls, first: int | None, last: int | None, year: bool, zone: bool) -> "TimeRange":
        return cls(rfc3339(first) if first else None, rfc3339(last) if last else None, year, zone)

    @property
    def is_one_day(self) -> bool:
        return (self.first or "")[:10] == (self.last or "")[:10]

    def when(self, time: str) -> str:
        return f"{time[11:19]} UTC" if self.is_one_day else f"{time[11:19]} UTC on {time[:10]}"


class InputFacts(NamedTuple):
    """What the run read."""

    name: str
    time: TimeRange
    counts: Counts

    @property
    def filtered(self) -> int:
        return sum(self.counts[reason] for reason in BY_THE_USER)


class Link(NamedTuple):
    """The requests that a cell counts, as a filter of the page's list."""

    filters: Mapping[str, str]
    total: int


class Cell(NamedTuple):
    text: str
    order: float | str | None = None  # for sorting, where the text will not do
    cause: Cause | None = None
    link: Link | None = None

    @classmethod
    def number(cls, number: int, filters: Mapping[str, str] | None = None) -> "Cell":
        """`filters` find the requests that it counts."""
        link = Link(filters, number) if filters and number else None
        return cls(f"{number:,}" if number else "–", number, link=link)

    @classmethod
    def duration(cls, milliseconds: float) -> "Cell":
        return cls(words.format_duration(milliseconds * MS), milliseconds)

    @classmethod
    def clock(cls, time: str, within: TimeRange, *, to_the_second: bool = False) -> "Cell":
        clock = time[11 : 19 if to_the_second else 23]
        return cls(clock if within.is_one_day else time[5:19].replace("T", " "), time)


class Fit(Enum):
    TEXT = auto()
    NUMBER = auto()
    WIDE = auto()  # takes the spare room


class Column(NamedTuple):
    heading: str
    fit: Fit = Fit.NUMBER


@dataclass
class Table:
    key: str
    title: str
    columns: list[Column]
    rows: list[list[Cell]]  # the most important first
    note: str = ""
    unlisted: int = 0  # rows that there were besides
    bears_on_the_verdict: bool = False  # a short report shows no other table
    is_in_order_of_time: bool = False  # once cut to size; the first column is then the time

    def cut_to(self, size: int) -> "Table":
        rows = self.rows[:size]
        if self.is_in_order_of_time:
            rows.sort(key=lambda row: str(row[0].order))
        unlisted = self.unlisted + len(self.rows) - len(rows)
        return replace(self, rows=rows, unlisted=unlisted)


@dataclass(kw_only=True)
class Section:
    """What one analysis found."""

    data: Mapping[str, object] = field(default_factory=dict)  # typed rows, by their JSON key
    counts: Mapping[str, int] = field(default_factory=dict)
    # Sets of requests that no plain filter finds, as queries of their ids, by a Link's `set`.
    sets: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    findings: Sequence[str] = ()
    caveats: Sequence[str] = ()
