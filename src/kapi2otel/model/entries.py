"""An entry, the format that reads it, and the facts that it is read into."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from kapi2otel.model.counts import Count, Counts, LeftOut, Notice, Trouble
from kapi2otel.model.facts import Block, EtcdTrace, LoggedRequest, Timeout
from kapi2otel.model.failures import SeenFailures
from kapi2otel.model.places import LINE, File, Origin, Source, column_of, line_of
from kapi2otel.model.records import LogRecord
from kapi2otel.model.requests import Request
from kapi2otel.model.text import Value
from kapi2otel.model.units import SLOW

Stamp = str | int | float | None
_MOST_NOTICES = 10


class Clue(NamedTuple):
    """What one entry proves of the time."""

    wall: int | None = None  # roughly the local time, year included
    utc_offset: int | None = None
    instant: int | None = None
    # Of a line that has lost its year, or its whole date.
    time_of_day: int | None = None
    month_and_day: tuple[int, int] | None = None


NO_CLUE = Clue()


@dataclass(frozen=True, eq=False, kw_only=True)
class Format:
    """All that the rest of the program knows of one kind of entry. See formats/catalog.py."""

    name: str
    begins: str  # a pattern for the start of its first line, after any klog header
    read: "Callable[[Entry, Facts], None]"
    read_many: "Callable[[list[Entry], Facts], None] | None" = None  # if that is quicker
    clock: Callable[[str], Clue] = lambda text: NO_CLUE  # the time that its own text states
    # Given the entry, its last line and a line with no header: is that more of the entry?
    continues: "Callable[[Entry, str, str], bool] | None" = None
    is_over: Callable[[str], bool] = lambda line: False  # nothing can follow this first line
    sign: str = ""  # a pattern that marks a file as a log, whatever quoting is around it
    has_klog_header: bool = False
    # An envelope can look the same, so `begins` is tried only once none was found.
    is_loose: bool = False
    is_block: bool = False
    # `read` takes many one-line entries as one. With a klog header, `run` follows from `begins`.
    comes_in_batches: bool = False
    run: str = ""  # a pattern for them

    def __post_init__(self) -> None:
        _FORMATS[self.name] = self

    def __reduce__(self) -> tuple[object, ...]:
        return _format_named, (self.read, self.name)


_FORMATS: dict[str, Format] = {}


def _format_named(read: object, name: str) -> Format:
    """Unpickling `read` has imported the format's module, so a worker has its own instance."""
    return _FORMATS[name]


@dataclass(slots=True, eq=False)
class Entry:
    """One record of a log, out of its envelope and with its continuation lines.

    It is mutable since there is one for every line, and it is dated in place.
    """

    format: Format
    text: str
    file: File
    position: int
    source: Source
    stamp: Stamp = None  # the envelope's time, as written
    header: tuple[str, str, str] | None = None  # level, file and line, where an export took them
    time: int = 0
    utc_offset: int = 0
    line_count: int = 1  # how many one-line entries it stands for
    already_sent: bool = False  # read again only because a later entry may join it

    def __reduce__(self) -> tuple[object, ...]:
        return Entry, _fields_of(self)  # several times faster than pickle's own way

    def lines(self) -> list[str]:
        """Return the text of each entry that this one stands for."""
        return self.text.split("\n") if self.line_count > 1 else [self.text]

    def single(self, index: int, line: str, time: int) -> "Entry":
        """Return one entry of a run."""
        position, text = self.position + index * LINE, line.rstrip()
        return Entry(
            *(self.format, text, self.file, position, self.source, self.stamp, self.header),
            *(time, self.utc_offset, 1, self.already_sent),
        )

    def origin(self, index: int = 0, time: int = 0) -> Origin:
        position = self.position + index * LINE
        return Origin(time or self.time, self.source, self.file, position, self.already_sent)


_fields_of = attrgetter(*Entry.__slots__)


class Wants(NamedTuple):
    """What a command has a use for. A format need not build the rest."""

    traces: bool = True
    logs: bool = True
    only_trouble: bool = False  # of the logs: warnings, errors and what a rule knows
    fast_requests: bool = False
    unfinished_requests: bool = False
    slow_after: int = SLOW

    @property
    def every_log(self) -> bool:
        return self.logs and not self.only_trouble


@dataclass(slots=True)
class Facts:
    """What a batch of entries states. Formats add to it."""

    wants: Wants
    seen_failures: SeenFailures | None = None  # None where filters may leave the earlier ones out
    logs: list[LogRecord] = field(default_factory=list)
    blocks: list[tuple[Block, Entry]] = field(default_factory=list)
    requests: list[tuple[LoggedRequest, Origin]] = field(default_factory=list)
    timeouts: list[tuple[Timeout, Origin]] = field(default_factory=list)
    times: list[int] = field(default_factory=list)  # of entries in runs that gave no record
    fast_requests: list[Request] = field(default_factory=list)  # that a fast path has built
    etcd_traces: list[tuple[EtcdTrace, Origin]] = field(default_factory=list)
    counts: Counts = field(default_factory=Counter)
    notices: list[Notice] = field(default_factory=list)

    def add_log(self, entry: Entry, severity: int, body: str, attributes: dict[str, Value]) -> None:
        if entry.already_sent:
            return
        if not self.wants.logs:
            self.counts[LeftOut.LOGS_NOT_WANTED] += 1
            return
        place = entry.file.name, line_of(entry.position), column_of(entry.position)
        self.logs.append(
            LogRecord(entry.time, severity, body, attributes, None, entry.source, *place)
        )

    def add_unparsed(
        self, entry: Entry, text: str, reason: str, kind: Trouble = Trouble.UNPARSED
    ) -> None:
        if entry.already_sent:
            return
        self.counts[Count.UNPARSED] += 1
        if len(self.notices) < _MOST_NOTICES or kind is not Trouble.UNPARSED:
            where = f"{entry.file.name}:{line_of(entry.position)}"
            remedy = "It is kept as a log record; the original file may have it whole."
            self.notices.append(Notice(kind, f"{where}: {reason}. {remedy}"))
        self.add_log(entry, 0, text, {"kapi2otel.unparsed": True})
