"""Dating entries. A klog header has neither year nor zone, so both come from what is around it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import groupby
from typing import NamedTuple

from kapi2otel.dating import clues
from kapi2otel.dating.clues import LONG_GAP, QUARTER, SHIPPING_DELAY, find_clue, place_in_year
from kapi2otel.formats import clocks, klog
from kapi2otel.model.entries import Clue, Entry
from kapi2otel.model.facts import Block
from kapi2otel.model.places import Source
from kapi2otel.model.units import DAY, HOUR, MINUTE, SECOND

# How many dated entries make a stretch of a log as trustworthy as any other.
_ESTABLISHED = 3
_LOOKED_AT = 200  # entries, for the date on which a log begins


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


@dataclass(eq=False)
class _Stretch:
    """Entries whose dates lie close together. A stray date is a stretch of its own."""

    reached: int  # the wall time of the latest
    weight: int = 0


class _StatedZone(NamedTuple):
    wall: int
    utc_offset: int
    source: Source


class Calendar:
    """Gives the entries of one input their times, in the order in which they were written."""

    def __init__(self, opening: Opening, year: int | None, zone: tzinfo | None) -> None:
        self._zone = zone
        self._year_is_given = year is not None
        self._stamps_are_live = opening.stamps_are_live
        self._utc_offset = opening.utc_offset
        last_day = clocks.midnight(year, 12, 30) if year else None
        self._not_after = last_day or opening.not_after
        self._stretches: list[_Stretch] = []  # the one last added to comes first
        self._has_begun = False  # to date entries that have no year
        self._stated: _StatedZone | None = None  # since the last entry that has no zone
        self._last_wall: int | None = None  # of that entry
        self._batch: list[Entry] = []
        self._blocks: Iterator[Entry] = iter(())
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
        self._batch = entries
        # For looking ahead, through the batch once at most.
        self._blocks = (entry for entry in entries if entry.format.is_block)
        for index, entry in enumerate(entries):
            if entry.source is not source:
                source = entry.source
                minute = self._minutes.get(source)
            text, format = entry.text, entry.format
            # Neither year nor zone changes within a minute, so evidence is weighed once in each.
            if (
                minute is not None
                and self._stated is None
                and text[1:11] == minute.printed
                and format.has_klog_header
                and (minute.confirmed or not format.is_block)
            ):
                entry.time = latest = minute.start + klog.into_minute(text)
                entry.utc_offset = minute.utc_offset
            else:
                self._latest = latest
                entry.time = latest = self._weigh(entry, entries[index + 1 : index + 4]) or latest
                entry.utc_offset = self._utc_offset
                minute = self._minutes.get(source)
        self._latest = latest
        if entries and not entries[0].time:
            undated = self._if_undated or self._not_after - self._utc_offset
            first = next((entry.time for entry in entries if entry.time), undated)
            for entry in entries:
                entry.time = entry.time or first

    def _weigh(self, entry: Entry, following: list[Entry]) -> int | None:
        clue = find_clue(entry, stamps_are_live=self._stamps_are_live)
        if entry.format.has_klog_header:
            return self._date_klog(entry, clue, following)
        if clue.wall is not None and not self._year_is_given:
            self._note(clue.wall)
        if clue.instant is not None:
            if self._zone is not None:
                local = datetime.fromtimestamp(clue.instant // SECOND, self._zone)
                self._utc_offset = _offset_of(local)
            elif clue.utc_offset is not None and entry.format.clock(entry.text).wall is not None:
                self._utc_offset = clue.utc_offset  # its own wall time, against an instant
            elif clue.utc_offset not in (None, self._utc_offset):
                offset = clue.utc_offset or 0
                self._stated = _StatedZone(clue.instant + offset, offset, entry.source)
            return clue.instant
        if clue.wall is not None:
            return self._date_wall(clue.wall, entry.source, clue.utc_offset)
        if clue.time_of_day is not None:
            day = self._day_of_a_cut_line(clue.time_of_day, clue.month_and_day, following)
            if day is None:
                return None
            self._note(day + clue.time_of_day)
            return self._date_wall(day + clue.time_of_day, entry.source)
        wall = self._stamp_wall(entry, following)
        if wall is None:
            return None
        return self._instant(wall) if self._stamp_offset is None else wall - self._stamp_offset

    def _date_klog(self, entry: Entry, clue: Clue, following: list[Entry]) -> int | None:
        text = entry.text
        if clue.wall is not None and not self._year_is_given:
            wall = clues.klog_wall(text, clue.wall)
        else:
            day = self._day_of((int(text[1:3]), int(text[3:5])), following)
            wall = day and clues.klog_wall(text, day)
        if not wall:
            return None
        self._note(wall)
        instant = self._date_wall(wall, entry.source, clue.utc_offset)
        if (stamped := self._stamp_wall(entry, following)) is not None:
            self._stamp_offset = clues.zone_between(stamped, instant)
        if len(self._minutes) > 10_000:
            self._minutes.clear()
        start = instant - klog.into_minute(text)
        confirmed = entry.format.is_block
        self._minutes[entry.source] = _Minute(text[1:11], start, self._utc_offset, confirmed)
        return instant

    def _date_wall(self, wall: int, source: Source, evident_offset: int | None = None) -> int:
        """Return the instant of a wall time, in the zone that holds for its writer's clock."""
        stated, self._stated = self._stated, None
        if evident_offset is not None:
            self._utc_offset = evident_offset
        elif stated and stated.source == source:
            if clues.is_of_one_clock(stated.wall, self._last_wall, wall):
                self._utc_offset = stated.utc_offset
        self._last_wall = wall
        return self._instant(wall, evident_offset)

    def _note(self, wall: int, weight: int = 1) -> None:
        near = (each for each in self._stretches if abs(each.reached - wall) <= LONG_GAP)
        stretch = next(near, None) or _Stretch(wall)
        stretch.reached, stretch.weight = wall, min(stretch.weight + weight, _ESTABLISHED)
        others = [each for each in self._stretches if each is not stretch]
        self._stretches = [stretch, *others[:3]]

    def _day_of(self, date: tuple[int, int], following: list[Entry]) -> int | None:
        """Give a date its year: that of the stretch of the log which it continues."""
        if not self._has_begun:
            self._begin(date)
        fits = []
        for stretch in self._stretches:
            day = place_in_year(*date, stretch.reached)
            if day is not None and (apart := abs(day - stretch.reached)) <= LONG_GAP:
                fits.append((apart > 2 * DAY, -stretch.weight, day))
        if fits:
            return min(fits, key=lambda fit: fit[:2])[2]
        reached = max(self._stretches, key=lambda stretch: stretch.weight).reached
        then = clocks.date_of(reached)
        dates = filter(None, map(clues.month_and_day, following))
        if any(clues.are_near(other, (then.month, then.day)) for other in dates):
            return clocks.midnight(then.year, *date)  # a stray, after which the log goes on
        # After a long gap the nearest year may be wrong. The next block knows; if there is none, a
        # log is likelier to have gone on than back.
        undated = (block for block in self._blocks if not block.time)
        block = None if self._year_is_given else next(undated, None)
        latest = self._stretches[0].reached
        return place_in_year(*date, (block and find_clue(block).wall) or latest + 120 * DAY)

    def _begin(self, date: tuple[int, int]) -> None:
        """Start from the date of most of the first entries, which the very first may not have."""
        self._has_begun = True
        if any(stretch.weight >= _ESTABLISHED for stretch in self._stretches):
            return
        first = clues.without_strays(self._batch[:_LOOKED_AT])[:1]
        usual = next(filter(None, map(clues.month_and_day, first)), date)
        date = date if clues.are_near(date, usual) else usual
        day = place_in_year(*date, self._not_after, not_after=True)
        self._note(day or self._not_after, _ESTABLISHED)

    def _day_of_a_cut_line(
        self, time_of_day: int, date: tuple[int, int] | None, following: list[Entry]
    ) -> int | None:
        if date:
            return self._day_of(date, following)
        if self._stretches or self._if_undated:
            undated = (self._if_undated or 0) + self._utc_offset
            near = self._stretches[0].reached if self._stretches else undated
            return round((near - time_of_day) / DAY) * DAY
        return (self._not_after + MINUTE - time_of_day) // DAY * DAY

    def _stamp_wall(self, entry: Entry, following: list[Entry]) -> int | None:
        """Read a stamp that names no zone: it is in the host's, which may not be the process's."""
        if not isinstance(entry.stamp, str) or not self._stamps_are_live:
            return None
        if syslog := clues.syslog_time(entry):
            date, time_of_day = syslog
            if (day := self._day_of(date, following)) is None:
                return None
            self._note(day + time_of_day)
            return day + time_of_day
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
