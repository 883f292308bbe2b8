"""Dating entries. A klog header has neither year nor zone, so both come from what is around it."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from kapi2otel.model import DAY, HOUR, MINUTE, MS, SECOND, Block, Entry, Source
from kapi2otel.parse import clocks
from kapi2otel.shapes import FILE_HEADER, KLOG_KINDS

_QUARTER = 15 * MINUTE
_ODD_ZONES = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_REAL_OFFSETS = frozenset(int(hours * HOUR) for hours in (*range(-12, 15), *_ODD_ZONES))
# How late an envelope may stamp a line and still be taken for the same moment.
_SHIPPING_DELAY = 30 * SECOND
_LONG_GAP = 30 * DAY

_BLOCK_TIMES = re.compile(
    r" \((\d\d-[A-Z][a-z]{2}-\d{4} \d\d:\d\d:\d\d\.\d{3})\) \(\**total time: (\d{1,12})ms"
    r"| \(started:? ([^)]{25,80})\)",
    re.ASCII,
)
_OWN_TIME = re.compile(
    rf'(?:\{{.{{0,200}}?"(?:ts|time)": ?"?|time="|{FILE_HEADER}|(?=\d{{4}}[/-]))'
    r'(\d[^",\n]{9,40})',
    re.ASCII,
)
_AUDIT_TIME = re.compile(r'"stageTimestamp": ?"([^"]{20,40})"')
_SYSLOG_TIME = re.compile(r"([A-Za-z]{3})\S* +(\d\d?) (\d\d:\d\d:\d\d(?:\.\d{3})?)", re.ASCII)


class Clue(NamedTuple):
    """What one entry proves."""

    wall: int | None = None  # roughly the local time, year included
    utc_offset: int | None = None
    instant: int | None = None


class Evidence(NamedTuple):
    """How to date the start of an input."""

    not_after: int  # a wall time that the first entry does not pass
    utc_offset: int = 0
    stamps_are_live: bool = True  # false where an old log was stamped as it was printed again


def zone_between(wall: int, instant: int, tolerance: int = _SHIPPING_DELAY) -> int | None:
    """Return the zone in which `wall` is `instant`, if there is such a zone on Earth."""
    offset = round((wall - instant) / _QUARTER) * _QUARTER
    return offset if offset in _REAL_OFFSETS and abs(wall - instant - offset) <= tolerance else None


def find_clue(entry: Entry, *, stamps_are_live: bool = True) -> Clue:
    text = entry.text
    if entry.kind == "audit":
        found = _AUDIT_TIME.match(text, max(0, text.rfind('"stageTimestamp"')))
        moment = clocks.timestamp(found[1]) if found else None
        return Clue(moment.wall, None, moment.instant) if moment else Clue()

    stamp = clocks.timestamp(entry.stamp) if stamps_are_live else None
    instant = stamp.instant if stamp else None
    wall = offset = None
    if entry.kind in ("json", "text") and (own := _OWN_TIME.match(text)):
        if moment := clocks.timestamp(own[1]):
            if moment.instant is None:
                wall = moment.wall
            else:
                instant = moment.instant
                # The process printed a date in its own zone; an epoch number names none.
                offset = moment.utc_offset if "-" in own[1] else None
    if entry.kind != "klog" and "Trace" in text and (times := _BLOCK_TIMES.search(text)):
        if times[3] and (moment := clocks.timestamp(times[3])):
            wall, offset = moment
        elif times[1] and (day := clocks.block_date(times[1][:11])):
            wall = day + clocks.time_of_day(times[1][12:]) + min(int(times[2]) * MS, 365 * DAY)

    if offset is None and instant is not None:
        local = _klog_wall(text, instant) if entry.kind in KLOG_KINDS else wall
        offset = None if local is None else zone_between(local, instant)
    if wall is None and instant is not None:
        wall = instant + (offset or 0)
    elif wall is None and stamp and entry.kind in KLOG_KINDS:
        wall = stamp.wall
    return Clue(wall, offset, instant)


def stamps_are_live(entries: Iterable[Entry]) -> bool:
    """Tell whether the envelope stamped the lines as they were written."""
    votes = 0
    for entry in entries:
        stamp = clocks.timestamp(entry.stamp) if entry.kind in KLOG_KINDS else None
        if stamp and (wall := _klog_wall(entry.text, stamp.wall)):
            votes += -1 if zone_between(wall, stamp.instant or stamp.wall) is None else 1
    return votes >= 0


def _klog_wall(text: str, near: int, *, not_after: bool = False) -> int | None:
    day = _place(int(text[1:3]), int(text[3:5]), near, not_after=not_after)
    return None if day is None else day + clocks.time_of_day(text[6:14]) + int(text[15:21]) * 1000


def _place(month: int, day: int, near: int, *, not_after: bool = False) -> int | None:
    """Choose the year for a date: the closest to `near`, or the last that is not after it."""
    year = clocks.date_of(near).year
    # 29 February may be four years away.
    days = [start for y in range(year - 4, year + 2) if (start := clocks.midnight(y, month, day))]
    if not_after:
        return max((start for start in days if start <= near + DAY), default=None)
    return min(days, key=lambda start: abs(start - near), default=None)


class _Minute(NamedTuple):
    printed: str
    start: int
    utc_offset: int
    confirmed: bool  # by a block, which prints its year


class Calendar:
    """Gives the entries of one input their times, in the order in which they were written."""

    def __init__(self, evidence: Evidence, year: int | None, zone: tzinfo | None) -> None:
        self._zone = zone
        self._year_is_given = year is not None
        self._stamps_are_live = evidence.stamps_are_live
        self._utc_offset = evidence.utc_offset
        last_day = clocks.midnight(year, 12, 30) if year else None
        self._near = last_day or evidence.not_after
        self._has_begun = False
        self._latest = 0
        self._stamp_offset: int | None = None
        self._minutes: dict[Source, _Minute] = {}

    def date(self, entries: list[Entry]) -> None:
        """Set `time` and `utc_offset`. An entry with no time takes that of its neighbour."""
        source, minute, latest = None, None, self._latest
        later = iter(entries)  # for looking ahead, through the batch once at most
        for entry in entries:
            if entry.source is not source:
                source = entry.source
                minute = self._minutes.get(source)
            text, kind = entry.text, entry.kind
            # Neither year nor zone changes within a minute, so evidence is weighed once in each.
            if (
                minute is not None
                and text[1:11] == minute.printed
                and kind in KLOG_KINDS
                and (minute.confirmed or kind != "klog_block")
            ):
                entry.time = latest = minute.start + int(text[12:14] + text[15:21]) * 1000
                entry.utc_offset = minute.utc_offset
            else:
                self._latest = latest
                entry.time = latest = self._weigh(entry, later) or latest
                entry.utc_offset = self._utc_offset
                minute = self._minutes.get(source)
        self._latest = latest
        if entries and not entries[0].time:
            first = next((e.time for e in entries if e.time), self._near - self._utc_offset)
            for entry in entries:
                entry.time = entry.time or first

    def _weigh(self, entry: Entry, later: Iterator[Entry]) -> int | None:
        clue = find_clue(entry, stamps_are_live=self._stamps_are_live)
        if clue.utc_offset is not None and self._zone is None:
            self._utc_offset = clue.utc_offset
        if clue.wall is not None and not self._year_is_given:
            self._near = clue.wall
        if entry.kind in KLOG_KINDS:
            return self._date_klog(entry, clue, later)
        if clue.instant is not None:
            if self._zone is not None:
                local = datetime.fromtimestamp(clue.instant // SECOND, self._zone)
                self._utc_offset = _offset_of(local)
            return clue.instant
        if clue.wall is not None:
            return self._instant(clue.wall)
        wall = self._stamp_wall(entry)
        if wall is None:
            return None
        return self._instant(wall) if self._stamp_offset is None else wall - self._stamp_offset

    def _date_klog(self, entry: Entry, clue: Clue, later: Iterator[Entry]) -> int | None:
        wall = _klog_wall(entry.text, self._near, not_after=not self._has_begun)
        if wall and self._has_begun and abs(wall - self._near) > _LONG_GAP:
            # After a long gap the nearest year may be wrong. The next block knows; if there is
            # none, a log is likelier to have gone on than back.
            undated = (other for other in later if not other.time and other.kind == "klog_block")
            block = None if self._year_is_given else next(undated, None)
            near = (block and find_clue(block).wall) or self._near + 120 * DAY
            wall = _klog_wall(entry.text, near)
        if wall is None:
            return None
        self._near, self._has_begun = wall, True
        instant = self._instant(wall, clue.utc_offset)
        if (stamped := self._stamp_wall(entry)) is not None:
            self._stamp_offset = zone_between(stamped, instant)
        if len(self._minutes) > 10_000:
            self._minutes.clear()
        start = instant - int(entry.text[12:14] + entry.text[15:21]) * 1000
        confirmed = entry.kind == "klog_block"
        self._minutes[entry.source] = _Minute(entry.text[1:11], start, self._utc_offset, confirmed)
        return instant

    def _stamp_wall(self, entry: Entry) -> int | None:
        """Read a stamp that names no zone: it is in the host's, which may not be the process's."""
        if not isinstance(entry.stamp, str) or not self._stamps_are_live:
            return None
        if syslog := _SYSLOG_TIME.match(entry.stamp):
            day = _place(clocks.MONTHS.get(syslog[1].title(), 0), int(syslog[2]), self._near)
            return None if day is None else day + clocks.time_of_day(syslog[3])
        moment = clocks.timestamp(entry.stamp)
        return moment.wall if moment else None

    def _instant(self, wall: int, evident_offset: int | None = None) -> int:
        if self._zone is not None:
            local = datetime(1970, 1, 1, tzinfo=self._zone) + timedelta(seconds=wall // SECOND)
            self._utc_offset = _offset_of(local)
            # When the clocks go back an hour comes twice: the second time, if the first is past.
            second = _offset_of(local.replace(fold=1))
            if second == evident_offset or wall - self._utc_offset < self._latest - 5 * MINUTE:
                self._utc_offset = second
        return wall - self._utc_offset


def _offset_of(local: datetime) -> int:
    return int((local.utcoffset() or timedelta()).total_seconds()) * SECOND


def start_of(block: Block, entry: Entry, *, year_is_given: bool, zone_is_given: bool) -> int:
    """Return the instant at which a block began."""
    own_zone = block.utc_offset is not None and not zone_is_given
    start = block.wall_start - ((block.utc_offset or 0) if own_zone else entry.utc_offset)
    # A block is written as it ends. A gap of an hour means that the clocks changed inside it.
    gap = entry.time - start - block.total
    if abs(gap) < _QUARTER:
        return start
    if year_is_given and entry.kind == "klog_block":
        start += round(gap / DAY) * DAY
        gap = entry.time - start - block.total
    for change in (HOUR, -HOUR, HOUR // 2, -HOUR // 2):
        if abs(gap - change) < _SHIPPING_DELAY and not own_zone:
            return start + change
    return start
