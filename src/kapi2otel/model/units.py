"""Times and durations.

A time is nanoseconds since the Unix epoch, and a duration is nanoseconds. A "wall" time is a local
clock reading counted as if it were UTC; less the zone's offset it gives the instant.
"""

from datetime import UTC, datetime, timedelta

MS = 1_000_000
SECOND = 1_000 * MS
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = 1 << 80
LATEST = (1 << 63) - 1  # that the store can hold

# OTLP times are unsigned 64-bit nanoseconds; anything outside these years is damage.
FIRST_YEAR, LAST_YEAR = 1971, 2200

# The apiserver's own threshold for printing a block.
SLOW = 500 * MS

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def utc(time: int) -> datetime:
    return EPOCH + timedelta(microseconds=time // 1000)


def rfc3339(time: int) -> str:
    return utc(time).isoformat(timespec="microseconds").replace("+00:00", "Z")


def in_ms(duration: float) -> float:
    return round(duration / MS, 3)
