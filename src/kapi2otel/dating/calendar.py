"""Dating entries. A klog header has neither year nor zone, so both come from what is around it."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from itertools import groupby
from typing import NamedTuple

from kapi2otel.dating.clues import (
    QUARTER,
    SHIPPING_DELAY,
    find_clue,
    klog_wall,
    place_in_year,
    zone_between,
)
from kapi2otel.formats import clocks, klog
from kapi2otel.model.entries import Clue, Entry
from kapi2otel.model.facts import Block
from kapi2otel.model.places import Source
from kapi2otel.model.units import DAY, HOUR, MINUTE, SECOND

_LONG_GAP = 30 * DAY
_SYSLOG_TIME = re.compile(r"([A-Za-z]{3})\S* +(\d\d?) (\d\d:\d\d:\d\d(?:\.\d{3})?)", re.ASCII)


class Opening(NamedTuple):
    """How to date the start of an input."""

    not_after: int  # a wall time that the first entry does not pass
    utc_offset: int = 0
    stamps_are_live: bool = True  # false where an old log was stamped as it was printed again
    if_undated: int | None = None  # the time of an input that states none, if not `not_after`
    # The zones of sections that were written on another machine, by their component.
    own_zones: tuple[tuple[str, int], ...] = ()


class _Minute(NamedTuple):
    printed: str
    start: int
    utc_offset: int
    confirmed: bool  # by a block, which prints its year


class Calendar:
    """Gives the entries of one input their times, in the order in which they were written."""

    def __init__(self, opening: Opening, year: int | None, zone: tzinfo | None) -> None:
        self._zone = zone
        self._year_is_given = year is not None
        self._stamps_are_live = opening.stamps_are_live
        self._utc_offset = opening.utc_offset
        last_day = clocks.midnight(year, 12, 30) if year else None
        self._near = last_day or opening.not_after
        self._has_begun = False
        self._latest = 0
        self._stamp_offset: int | None = None
        self._minutes: dict[Source, _Minute] = {}
        self._if_undated = opening.if_undated
        self._apart = {
            component: Calendar(opening._replace(utc_offset=offset, own_zones=()), year, zone)
            for component, offset in opening.own_zones
        }

    def date(self, entries: list[Entry]) -> None:
        """Set `time` and `utc_offset`. An entry with no time takes that of its neighbour."""
        if not self._apart:
            self._date(entries)
            return
        for component, section in groupby(entries, lambda entry: entry.source.component):
            self._apart.get(component, self)._date(list(section))

    def _date(self, entries: list[Entry]) -> None:
        source, minute, latest = None, None, self._latest
        later = iter(entries)  # for looking ahead, through the batch once at most
        for entry in entries:
            if entry.source is not source:
                source = entry.source
                minute = self._minutes.get(source)
            text, format = entry.text, entry.format
            # Neither year nor zone changes within a minute, so evidence is weighed once in each.
            if (
                minute is not None
                and text[1:11] == minute.printed
                and format.has_klog_header
                and (minute.confirmed or not format.is_block)
            ):
                entry.time = latest = minute.start + klog.into_minute(text)
                entry.utc_offset = minute.utc_offset
            else:
                self._latest = latest
                entry.time = latest = self._weigh(entry, later) or latest
                entry.utc_offset = self._utc_offset
                minute = self._minutes.get(source)
        self._latest = latest
        if entries and not entries[0].time:
            undated = self._if_undated or self._near - self._utc_offset
            first = next((entry.time for entry in entries if entry.time), undated)
            for entry in entries:
                entry.time = entry.time or first

    def _weigh(self, entry: Entry, later: Iterator[Entry]) -> int | None:
        clue = find_clue(entry, stamps_are_live=self._stamps_are_live)
        if clue.utc_offset is not None and self._zone is None:
            self._utc_offset = clue.utc_offset
        if clue.wall is not None and not self._year_is_given:
            self._near = clue.wall
        if entry.format.has_klog_header:
            return self._date_klog(entry, clue, later)
        if clue.instant is not None:
            if self._zone is not None:
                local = datetime.fromtimestamp(clue.instant // SECOND, self._zone)
                self._utc_offset = _offset_of(local)
            return clue.instant
        if clue.wall is not None:
            return self._instant(clue.wall)
        if clue.time_of_day is not None:
            return self._date_by_time_of_day(clue.time_of_day, clue.month_and_day)
        wall = self._stamp_wall(entry)
        if wall is None:
            return None
        return self._instant(wall) if self._stamp_offset is None else wall - self._stamp_offset

    def _date_by_time_of_day(self, time_of_day: int, date: tuple[int, int] | None) -> int | None:
        near = self._near
        if date:
            day = place_in_year(*date, near, not_after=not self._has_begun)
        elif self._has_begun or self._if_undated:
            near = near if self._has_begun else (self._if_undated or 0) + self._utc_offset
            day = round((near - time_of_day) / DAY) * DAY
        else:
            day = (near + MINUTE - time_of_day) // DAY * DAY
        if day is None:
            return None
        self._near, self._has_begun = day + time_of_day, True
        return self._instant(self._near)

    def _date_klog(self, entry: Entry, clue: Clue, later: Iterator[Entry]) -> int | None:
        wall = klog_wall(entry.text, self._near, not_after=not self._has_begun)
        if wall and self._has_begun and abs(wall - self._near) > _LONG_GAP:
            # After a long gap the nearest year may be wrong. The next block knows; if there is
            # none, a log is likelier to have gone on than back.
            undated = (other for other in later if not other.time and other.format.is_block)
            block = None if self._year_is_given else next(undated, None)
            near = (block and find_clue(block).wall) or self._near + 120 * DAY
            wall = klog_wall(entry.text, near)
        if wall is None:
            return None
        self._near, self._has_begun = wall, True
        instant = self._instant(wall, clue.utc_offset)
        if (stamped := self._stamp_wall(entry)) is not None:
            self._stamp_offset = zone_between(stamped, instant)
        if len(self._minutes) > 10_000:
            self._minutes.clear()
        start = instant - klog.into_minute(entry.text)
        confirmed = entry.format.is_block
        self._minutes[entry.source] = _Minute(entry.text[1:11], start, self._utc_offset, confirmed)
        return instant

    def _stamp_wall(self, entry: Entry) -> int | None:
        """Read a stamp that names no zone: it is in the host's, which may not be the process's."""
        if not isinstance(entry.stamp, str) or not self._stamps_are_live:
            return None
        if syslog := _SYSLOG_TIME.match(entry.stamp):
            day = place_in_year(clocks.MONTHS.get(syslog[1].title(), 0), int(syslog[2]), self._near)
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
    if abs(gap) < QUARTER:
        return start
    if year_is_given and entry.format.has_klog_header:
        start += round(gap / DAY) * DAY
        gap = entry.time - start - block.total
    for change in (HOUR, -HOUR, HOUR // 2, -HOUR // 2):
        if abs(gap - change) < SHIPPING_DELAY and not own_zone:
            return start + change
    return start
