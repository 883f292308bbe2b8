"""Printed dates and times as numbers."""

import re
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from kapi2otel.model.entries import NO_CLUE, Clue, Stamp
from kapi2otel.model.units import DAY, FIRST_YEAR, HOUR, LAST_YEAR, MINUTE, MS, SECOND

ISO_TIME = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"

SYSLOG_TIME = r"[^\W\d]{3,5}\.? [ \d]?\d \d\d:\d\d:\d\d(?:\.\d+)?"
# A date near the start of a line, behind no more than a bracket or a level.
DATED_LINE = (
    r"\W{0,2}(?:[A-Za-z]{1,7}\W{1,3})?(\d{4}[/-]\d\d[/-]\d\d[T ]\d\d:\d\d:\d\d[^\]\"\n]{0,21})"
)
STAMPED_LINE = f"(?:{DATED_LINE}|{SYSLOG_TIME})"
MONTHS = {
    name: number
    for number, name in enumerate("Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(), 1)  # noqa: SIM905
}

_EPOCH = date(1970, 1, 1).toordinal()
_TIMESTAMP = re.compile(
    r"(\d{4})[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d{1,9}))?"
    r" ?(?:(Z|UTC)|([+-])([01]\d):?(\d\d))?",
    re.ASCII,
)
_EPOCH_NUMBER = re.compile(r"\d{10,19}(?:\.\d+)?", re.ASCII)


class Moment(NamedTuple):
    wall: int
    utc_offset: int | None

    @property
    def instant(self) -> int | None:
        return None if self.utc_offset is None else self.wall - self.utc_offset


@lru_cache(maxsize=1024)
def midnight(year: int, month: int, day: int) -> int | None:
    """Return the wall time at which a day begins, or None if there is no such day."""
    if not FIRST_YEAR <= year <= LAST_YEAR:
        return None
    try:
        return (date(year, month, day).toordinal() - _EPOCH) * DAY
    except ValueError:
        return None


def date_of(wall: int) -> date:
    return date.fromordinal(wall // DAY + _EPOCH)


@lru_cache(maxsize=1024)
def time_of_day(clock: str) -> int:
    """Read `hh:mm:ss` or `hh:mm:ss.mmm`."""
    seconds = int(clock[:2]) * 3600 + int(clock[3:5]) * 60 + int(clock[6:8])
    return seconds * SECOND + int(clock[9:12] or 0) * MS


@lru_cache(maxsize=64)
def block_date(text: str) -> int:
    """Return the wall time at which `14-Mar-2025` begins, or 0 if there is no such day."""
    return midnight(int(text[7:11]), MONTHS.get(text[3:6], 0), int(text[:2])) or 0


def timestamp(stamp: Stamp) -> Moment | None:
    """Read RFC 3339, Go's own format, or an epoch number in any of the usual units."""
    if stamp is None:
        return None
    if not isinstance(stamp, str):
        return _epoch(stamp)
    match = _TIMESTAMP.match(stamp)
    if match is None:
        is_number = _EPOCH_NUMBER.fullmatch(stamp)
        return _epoch(float(stamp) if "." in stamp else int(stamp)) if is_number else None
    year, month, day, clock, fraction, utc, sign, hours, minutes = match.groups()
    start = midnight(int(year), int(month), int(day))
    if start is None:
        return None
    wall = start + time_of_day(clock) + int((fraction or "").ljust(9, "0"))
    if sign:
        return Moment(wall, (int(hours) * HOUR + int(minutes) * MINUTE) * int(sign + "1"))
    return Moment(wall, 0 if utc else None)


def own_time(text: str) -> Clue:
    """Read the time that a process printed on its own line."""
    moment = timestamp(text)
    if moment is None:
        return NO_CLUE
    if moment.instant is None:
        return Clue(moment.wall)
    # A date is in the process's own zone, but an epoch number names none.
    return Clue(None, moment.utc_offset if "-" in text else None, moment.instant)


def _epoch(number: float) -> Moment | None:
    for unit in (SECOND, MS, 1000, 1):
        if 10**18 <= number * unit < 7 * 10**18:  # 2001 to 2191
            # A float holds no more than microseconds.
            exact = isinstance(number, int)
            return Moment(int(number) * unit if exact else round(number * unit / 1000) * 1000, 0)
    return None
