"""Warnings and errors, grouped by pattern."""

import re
from dataclasses import dataclass

from kapi2otel import limits
from kapi2otel.model.records import SEVERITY_NAMES, Records
from kapi2otel.model.units import rfc3339
from kapi2otel.report.model import ROWS, Cell, Column, Coverage, Fit, Section, Table
from kapi2otel.report.words import gist

# A word with a digit or a slash in it is an address, a path, a version, an id or a time.
_VARIABLE = re.compile(r"(?<![\w./%@+-])[\w.%@+-]*?[\d/][\w./%@+:?&=-]*")
_WEBHOOK = re.compile(r'failed calling (?:admission )?webhook \\*"([^"\\]{1,253})')


@dataclass
class MessageRow:
    severity: str
    count: int
    pattern: str
    example: str
    first: str
    last: str


@dataclass(slots=True)
class _Alike:
    example: str
    count: int
    first: int
    last: int


class Messages:
    def __init__(self) -> None:
        self._patterns: dict[tuple[int, str], _Alike] = {}
        self._total = 0

    def add(self, records: Records) -> None:
        for log in records.logs:
            self._total += 1
            text = gist(log)
            webhook = _WEBHOOK.search(text)
            key = (log.severity, (webhook[1] if webhook else "") + _VARIABLE.sub("*", text[:200]))
            alike = self._patterns.get(key)
            if alike is None:
                if len(self._patterns) >= limits.KEYS:
                    self._patterns = dict(self._ranked()[: limits.KEYS // 2])
                alike = self._patterns[key] = _Alike(text, 0, log.time, log.time)
            alike.count += 1
            alike.first, alike.last = min(alike.first, log.time), max(alike.last, log.time)

    def _ranked(self) -> list[tuple[tuple[int, str], _Alike]]:
        return sorted(self._patterns.items(), key=lambda item: (-item[1].count, -item[0][0]))

    def section(self, coverage: Coverage) -> Section:
        rows = [
            MessageRow(
                SEVERITY_NAMES[severity],
                alike.count,
                _VARIABLE.sub("*", alike.example),
                alike.example,
                rfc3339(alike.first),
                rfc3339(alike.last),
            )
            for (severity, _), alike in self._ranked()[:ROWS]
        ]
        columns = [Column("Count"), Column("Level", Fit.TEXT), Column("Message", Fit.WIDE)]
        cells = [
            [
                Cell.number(row.count),
                Cell(row.severity),
                Cell(row.pattern if row.count > 1 else row.example),
            ]
            for row in rows
        ]
        return Section(
            data={"messages": rows},
            counts={"warnings_and_errors": self._total},
            tables=[Table("messages", "Repeated warnings and errors", columns, cells)],
        )
