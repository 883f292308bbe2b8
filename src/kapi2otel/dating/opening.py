"""Weighing what the entries of an input say of the year and the zone in which it begins."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from kapi2otel.dating import clues
from kapi2otel.formats import clocks
from kapi2otel.model.entries import Entry

_MOST_VOTES = 25
_LOOKED_AT = 300  # entries of a batch that have more to say than a klog header does
_AROUND = 4


def dated_wall(entries: list[Entry], *, stamps_are_live: bool, least: int = 1) -> int | None:
    """Return a wall time from near the beginning of these entries, if `least` state a year."""
    walls = []
    for entry in clues.without_strays(_telling(entries)):
        if wall := clues.find_clue(entry, stamps_are_live=stamps_are_live).wall:
            walls.append((clocks.date_of(wall), wall))
            if len(walls) == _MOST_VOTES:
                break
    if len(walls) < least:
        return None
    first = walls[0][0]
    alike = sorted(
        wall
        for date, wall in walls
        if clues.are_near((date.month, date.day), (first.month, first.day))
    )
    return alike[len(alike) // 2]


def zone_of(entries: list[Entry], *, stamps_are_live: bool) -> int | None:
    """Return the zone that most of the first evidence gives for the clock of the klog lines."""
    votes: Counter[int] = Counter()
    for offset in _zones(_telling(entries), stamps_are_live):
        votes[offset] += 1
        if votes.total() == _MOST_VOTES:
            break
    return next((offset for offset, _ in votes.most_common(1)), None)


def _telling(entries: list[Entry]) -> list[Entry]:
    """Return the first entries that may state a year or a zone, each with its neighbours."""
    stamped = (index for index, entry in enumerate(entries) if entry.stamp)
    others = (
        index
        for index, entry in enumerate(entries)
        if entry.format.is_block or not entry.format.has_klog_header
    )
    places = [*islice(stamped, _LOOKED_AT), *islice(others, _LOOKED_AT)]
    wanted = {place + step for place in places for step in range(-_AROUND, _AROUND + 1)}
    return [entries[index] for index in sorted(wanted) if 0 <= index < len(entries)]


def _zones(entries: list[Entry], stamps_are_live: bool) -> Iterator[int]:
    for index, entry in enumerate(entries):
        clue = clues.find_clue(entry, stamps_are_live=stamps_are_live)
        if clue.utc_offset is None or clue.wall is None:
            continue
        if entry.format.has_klog_header or entry.format.clock(entry.text).wall is not None:
            yield clue.utc_offset
            continue
        # The line names a zone, but perhaps not that of the others.
        sides = reversed(entries[:index]), entries[index:]
        walls = [_first_klog_wall(side, clue.wall) for side in sides]
        if walls == [None, None] or clues.is_of_one_clock(clue.wall, *walls):
            yield clue.utc_offset


def _first_klog_wall(entries: Iterable[Entry], near: int) -> int | None:
    headed = (entry for entry in entries if entry.format.has_klog_header)
    return next((clues.klog_wall(entry.text, near) for entry in headed), None)
