"""What single entries prove of the year and the zone."""

import re
from collections.abc import Iterable, Iterator

from kapi2otel.formats import clocks
from kapi2otel.model.entries import Clue, Entry
from kapi2otel.model.units import DAY, HOUR, MINUTE, SECOND

QUARTER = 15 * MINUTE
_ODD_ZONES = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_REAL_OFFSETS = frozenset(int(hours * HOUR) for hours in (*range(-12, 15), *_ODD_ZONES))
# How late an envelope may stamp a line and still be taken for the same moment.
SHIPPING_DELAY = 30 * SECOND
# Dates that lie further apart than this are not of one stretch of a log.
LONG_GAP = 30 * DAY
_ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T][\d:.]{8,18} ?(?:Z|[+-]\d\d:?\d\d)")
_SYSLOG_TIME = re.compile(r"([A-Za-z]{3})\S* +(\d\d?) (\d\d:\d\d:\d\d(?:\.\d{3})?)", re.ASCII)


def zone_between(wall: int, instant: int, tolerance: int = SHIPPING_DELAY) -> int | None:
    """Return the zone in which `wall` is `instant`, if there is such a zone on Earth."""
    offset = round((wall - instant) / QUARTER) * QUARTER
    return offset if offset in _REAL_OFFSETS and abs(wall - instant - offset) <= tolerance else None


def find_clue(entry: Entry, *, stamps_are_live: bool = True) -> Clue:
    """Put what an entry says of the time together with its envelope's stamp."""
    own = entry.format.clock(entry.text)
    wall, offset, instant = own.wall, own.utc_offset, own.instant
    stamp = clocks.timestamp(entry.stamp) if stamps_are_live else None
    if instant is None and stamp:
        instant = stamp.instant
    has_header = entry.format.has_klog_header
    if offset is None and instant is not None:
        local = klog_wall(entry.text, instant) if has_header else wall
        offset = None if local is None else zone_between(local, instant)
    if wall is None and instant is not None:
        wall = instant + (offset or 0)
    elif wall is None and stamp and has_header:
        wall = stamp.wall
    return own._replace(wall=wall, utc_offset=offset, instant=instant)


def stamps_are_live(entries: Iterable[Entry]) -> bool:
    """Tell whether the envelope stamped the lines as they were written."""
    votes = 0
    for entry in entries:
        stamp = clocks.timestamp(entry.stamp) if entry.format.has_klog_header else None
        if stamp and (wall := klog_wall(entry.text, stamp.wall)):
            votes += -1 if zone_between(wall, stamp.instant or stamp.wall) is None else 1
    return votes >= 0


def klog_wall(text: str, near: int, *, not_after: bool = False) -> int | None:
    day = place_in_year(int(text[1:3]), int(text[3:5]), near, not_after=not_after)
    return None if day is None else day + clocks.time_of_day(text[6:14]) + int(text[15:21]) * 1000


def place_in_year(month: int, day: int, near: int, *, not_after: bool = False) -> int | None:
    """Choose the year for a date: the closest to `near`, or the last that is not after it."""
    year = clocks.date_of(near).year
    # 29 February may be four years away.
    days = [start for y in range(year - 4, year + 2) if (start := clocks.midnight(y, month, day))]
    if not_after:
        return max((start for start in days if start <= near + DAY), default=None)
    return min(days, key=lambda start: abs(start - near), default=None)


def syslog_time(entry: Entry) -> tuple[tuple[int, int], int] | None:
    """Return the month and day, and the time of day, of a stamp that has no year."""
    found = _SYSLOG_TIME.match(entry.stamp) if isinstance(entry.stamp, str) else None
    if found is None:
        return None
    return (clocks.MONTHS.get(found[1].title(), 0), int(found[2])), clocks.time_of_day(found[3])


def month_and_day(entry: Entry) -> tuple[int, int] | None:
    if entry.format.has_klog_header:
        return int(entry.text[1:3]), int(entry.text[3:5])
    clue = find_clue(entry)
    if clue.wall is not None:
        date = clocks.date_of(clue.wall)
        return date.month, date.day
    syslog = syslog_time(entry)
    return clue.month_and_day or (syslog[0] if syslog else None)


def are_near(one: tuple[int, int], other: tuple[int, int], days: int = LONG_GAP // DAY) -> bool:
    """Tell whether two dates with no year can lie within about so many days."""
    apart = abs((one[0] - other[0]) * 30.5 + one[1] - other[1])
    return min(apart, 366 - apart) <= days + 1


def without_strays(entries: list[Entry]) -> list[Entry]:
    """Return the entries that have a date, less any few whose date is far from those around."""
    stretches: list[list[Entry]] = []
    dates: list[tuple[int, int]] = []
    for entry in entries:
        if date := month_and_day(entry):
            if not (dates and (date == dates[-1] or are_near(date, dates[-1]))):
                stretches.append([])
                dates.append(date)
            stretches[-1].append(entry)
    weights = [sum(entry.line_count for entry in stretch) for stretch in stretches]
    kept, whole = [], sum(weights)
    for index, stretch in enumerate(stretches):
        if index + 1 < len(stretches):
            is_apart = index == 0 or are_near(dates[index - 1], dates[index + 1])
        else:  # a log may go on after a long gap
            is_apart = not any(entry.format.has_klog_header for entry in stretch)
        if not (is_apart and 4 * weights[index] <= whole):
            kept += stretch
    return kept


def quoted_zones(entry: Entry) -> Iterator[int]:
    """Yield the zone of a klog line for each time that it quotes and that may be the present."""
    for quoted in _ZONED_TIME.findall(entry.text) if entry.format.has_klog_header else ():
        moment = clocks.timestamp(quoted)
        if moment and moment.instant and (wall := klog_wall(entry.text, moment.wall)):
            if (offset := zone_between(wall, moment.instant)) is not None:
                yield offset


def is_of_one_clock(wall: int, before: int | None, after: int | None) -> bool:
    """Tell whether a line that names its zone shares its clock with the lines around it."""
    if before is not None and after is not None and before <= wall <= after:
        return True
    return any(other is not None and abs(wall - other) < QUARTER for other in (before, after))
