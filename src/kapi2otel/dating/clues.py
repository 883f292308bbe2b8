"""What single entries prove of the year and the zone."""

import re
from collections.abc import Iterable

from kapi2otel.formats import clocks
from kapi2otel.model.entries import Clue, Entry
from kapi2otel.model.units import DAY, HOUR, MINUTE, SECOND

QUARTER = 15 * MINUTE
_ODD_ZONES = (-9.5, -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 6.5, 8.75, 9.5, 10.5, 12.75, 13.75)
_REAL_OFFSETS = frozenset(int(hours * HOUR) for hours in (*range(-12, 15), *_ODD_ZONES))
# How late an envelope may stamp a line and still be taken for the same moment.
SHIPPING_DELAY = 30 * SECOND
# Only a reading of the process's own clock has the monotonic part.
_OWN_NOW = re.compile(r"(\d{4}-\d\d-\d\d [\d:.]{8,18} [+-]\d{4}) \S{1,10} m=\+")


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


def quoted_zone(entry: Entry) -> int | None:
    """Return the zone of a klog line that quotes the present time, as minikube's do."""
    if entry.format.has_klog_header and " m=+" in entry.text:
        for quoted in _OWN_NOW.findall(entry.text):
            moment = clocks.timestamp(quoted)
            wall = moment and klog_wall(entry.text, moment.wall)
            if moment and wall and abs(wall - moment.wall) < SHIPPING_DELAY:
                return moment.utc_offset
    return None
