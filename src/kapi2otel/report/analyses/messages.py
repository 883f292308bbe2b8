"""Warnings and errors, grouped by pattern."""

import re
from dataclasses import dataclass

from kapi2otel import limits
from kapi2otel.model.records import SEVERITY_NAMES, WARN, Records
from kapi2otel.model.units import rfc3339
from kapi2otel.model.words import gist, shortened
from kapi2otel.report.model import Cell, Column, Coverage, Fit, Section, Table

# A word with a digit or a slash in it is an address, a path, a version, an id or a time.
_VARIABLE = re.compile(r"(?<![\w./%@+-])[\w.%@+-]*?[\d/][\w./%@+:?&=-]*")
# Unless it is a status code, an APIService or a word of Kubernetes' own.
_TELLING = re.compile(
    r"[1-5]\d\d:?|v\d\w*\.[a-z][a-z\d.-]*:?|metav1\.Status:?|[Hh][Tt]{2}[Pp]/?2:?|x509:?|i/o"
)
_COMPARED = 300  # characters, from both ends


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
    pattern: str
    count: int
    first: int
    last: int


def _pattern(text: str, subject: str) -> str:
    def masked(word: re.Match[str]) -> str:
        is_serial = text.endswith("#", 0, word.start())
        is_telling = word[0].rstrip(":") == subject or _TELLING.fullmatch(word[0])
        return word[0] if is_telling and not is_serial else "*"

    return _VARIABLE.sub(masked, text)


class Messages:
    def __init__(self) -> None:
        self._patterns: dict[tuple[int, str], _Alike] = {}
        self._total = 0

    def add(self, records: Records) -> None:
        for log in records.logs:
            if log.severity < WARN:
                continue
            self._total += 1
            text = gist(log)
            pattern = _pattern(text, log.signal.subject if log.signal else "")
            key = (log.severity, shortened(pattern, _COMPARED))
            alike = self._patterns.get(key)
            if alike is None:
                if len(self._patterns) >= limits.KEYS:
                    self._patterns = dict(self._ranked()[: limits.KEYS // 2])
                alike = self._patterns[key] = _Alike(text, pattern, 0, log.time, log.time)
            alike.count += 1
            alike.first, alike.last = min(alike.first, log.time), max(alike.last, log.time)

    def _ranked(self) -> list[tuple[tuple[int, str], _Alike]]:
        return sorted(self._patterns.items(), key=lambda item: (-item[1].count, -item[0][0]))

    def section(self, coverage: Coverage) -> Section:
        rows = [
            MessageRow(
                SEVERITY_NAMES[severity],
                alike.count,
                alike.pattern,
                alike.example,
                rfc3339(alike.first),
                rfc3339(alike.last),
            )
            for (severity, _), alike in self._ranked()[: coverage.rows]
        ]
        columns = [Column("Count"), Column("First", Fit.TEXT), Column("Last", Fit.TEXT)]
        columns += [Column("Message", Fit.WIDE)]
        cells = [
            [
                Cell.number(row.count),
                *(
                    Cell.clock(time, coverage.time, to_the_second=True)
                    for time in (row.first, row.last)
                ),
                Cell(row.pattern if row.count > 1 else row.example),
            ]
            for row in rows
        ]
        return Section(
            data={"messages": rows},
            counts={"warnings_and_errors": self._total},
            tables=[
                Table(
                    "messages",
                    "Repeated warnings and errors",
                    columns,
                    cells,
                    unlisted=len(self._patterns) - len(rows),
                )
            ],
        )
