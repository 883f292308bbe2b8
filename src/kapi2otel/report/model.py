"""The typed report, which knows nothing of how it will be drawn."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

from kapi2otel.model import words
from kapi2otel.model.counts import BY_THE_USER, Counts
from kapi2otel.model.records import Cause
from kapi2otel.model.units import MS, in_ms, rfc3339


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

    def caveats(self) -> list[str]:
        assumptions = {
            "The input names no time zone, so its clocks were read as UTC.": self.zone_assumed,
            "A log names no year, so one was assumed.": self.year_assumed,
        }
        return [text for text, was_made in assumptions.items() if was_made]

    def when(self, time: str) -> str:
        return f"{time[11:19]} UTC" if self.is_one_day else f"{time[11:19]} UTC on {time[:10]}"


class InputFacts(NamedTuple):
    """What the run read."""

    name: str
    time: TimeRange
    counts: Counts
    from_the_store: Sequence[str] = ()  # the arguments that ask a kept store, if there is one

    def offered(self, text: str) -> str:
        """Make the commands in a sentence quick, where that can be done."""
        command = "kapi2otel requests"
        return text.replace(command, f"{command} {shlex.join(self.from_the_store)}".rstrip())

    @property
    def filtered(self) -> int:
        return sum(self.counts[reason] for reason in BY_THE_USER)


Filters = Mapping[str, str]  # of the page's list: see page/links.py
NONE = "(none)"  # stands for an empty value, in a cell and in a filter


class Cell(NamedTuple):
    text: str
    order: float | str | None = None  # for sorting, where the text will not do
    cause: Cause | None = None
    link: Filters | None = None  # finds the requests that it counts


class Fit(Enum):
    TEXT = auto()
    NUMBER = auto()
    WIDE = auto()  # takes the spare room


Values = dict[str, Any]  # by the keys of its fields


@dataclass(frozen=True)
class Field:
    """A column of a table: where it comes from, what the JSON has of it, and how it is shown."""

    key: str
    kind: Literal["text", "wide", "count", "duration", "time", "cause", "share"] = "text"
    heading: str = ""  # it is shown only if it has one
    sql: str = ""  # if that is more than its key. Times and durations are in nanoseconds
    is_in_json: bool = True
    text: Callable[[Values], str] | None = None  # if that is more than its value
    link: Callable[[Values], Filters | None] | None = None  # finds the requests that it counts
    if_null: str = "–"

    @property
    def fit(self) -> Fit:
        if self.kind == "wide":
            return Fit.WIDE
        return Fit.NUMBER if self.kind in ("count", "duration", "share") else Fit.TEXT

    def from_store(self, value: Any) -> Any:
        if value is None or self.kind not in ("duration", "time"):
            return value
        return in_ms(value) if self.kind == "duration" else rfc3339(value)

    def cell(self, row: Values, within: TimeRange) -> Cell:
        value = row.get(self.key)
        cause = value if self.kind == "cause" else None
        if self.text:
            return Cell(self.text(row), cause=cause)
        if not value and not (value == 0 and self.kind in ("duration", "share")):
            return Cell(
                self.if_null if value is None else "–", 0 if self.fit is Fit.NUMBER else None
            )
        match self.kind:
            case "count":
                return Cell(f"{value:,}", value, link=self.link(row) if self.link else None)
            case "duration":
                return Cell(words.format_duration(value * MS), value)
            case "share":
                return Cell(words.percent(value), value)
            case "time":
                return Cell(
                    value[11:19] if within.is_one_day else value[5:19].replace("T", " "), value
                )
        return Cell(value, cause=cause)


@dataclass
class Fetched:
    """The first rows of a query, and how many it had."""

    fields: Sequence[Field]
    rows: list[Values]
    total: int = 0

    def as_json(self) -> list[Values]:
        keys = [each.key for each in self.fields if each.is_in_json]
        return [{key: row[key] for key in keys} for row in self.rows]

    def table(self, key: str, title: str, within: TimeRange, note: str = "") -> "Table":
        columns = [each for each in self.fields if each.heading]
        cells = [[column.cell(row, within) for column in columns] for row in self.rows]
        return Table(key, title, columns, cells, note, max(0, self.total - len(cells)))


@dataclass
class Table:
    key: str
    title: str
    columns: list[Field]
    rows: list[list[Cell]]  # the most important first
    note: str = ""
    unlisted: int = 0  # rows that there were besides
    bears_on_the_verdict: bool = False  # a short report shows no other table
    is_in_order_of_time: bool = False  # once cut to size; the first column is then the time
    # Unlisted rows that lead in some column. A table that can be sorted by it needs them.
    leaders: list[list[Cell]] = field(default_factory=list)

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
    # Sets of requests that no plain filter finds, as queries of their ids, by the filter `set`.
    sets: Mapping[str, str] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    findings: Sequence[str] = ()
    caveats: Sequence[str] = ()
