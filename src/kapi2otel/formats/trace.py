"""Trace blocks: behind a klog header, bare, or as lines that lost their header."""

import re

from kapi2otel.errors import BlockError, LimitError
from kapi2otel.formats import clocks
from kapi2otel.formats.block_parser import GRAMMAR
from kapi2otel.formats.block_repair import read_block
from kapi2otel.model.counts import Count, LeftOut, Trouble
from kapi2otel.model.entries import NO_CLUE, Clue, Entry, Facts, Format
from kapi2otel.model.units import DAY, MS

HEADER_PATTERN = GRAMMAR.pattern("HEADER_PATTERN")
LINE_PATTERN = GRAMMAR.pattern("LINE_PATTERN")
WHOLE_BLOCK = GRAMMAR.pattern("WHOLE_BLOCK")
END_PATTERN = GRAMMAR.pattern("END_PATTERN")
HEADER = re.compile(HEADER_PATTERN, re.ASCII)
LINE = re.compile(LINE_PATTERN, re.ASCII)
_ID = re.compile(GRAMMAR.pattern("ID_PATTERN"), re.ASCII)
_END = re.compile(rf"{END_PATTERN}\Z")
_WHOLE_LINE = re.compile(GRAMMAR.pattern("WHOLE_LINE_PATTERN"))
_LEGACY_STEP = re.compile(GRAMMAR.pattern("LEGACY_STEP_PATTERN"))
_TIMES = re.compile(GRAMMAR.pattern("TIMES_PATTERN"), re.ASCII)
_STARTED = re.compile(GRAMMAR.pattern("STARTED_PATTERN"), re.ASCII)


def id_in(text: str) -> str | None:
    """Return the `Trace[id]` that every line of this block has."""
    found = _ID.search(text, 0, 300)
    return found[0] if found else None


def is_end(line: str) -> bool:
    return bool(_END.search(line[-10:]))


def is_whole(line: str) -> bool:
    """Tell a line of a block from one that stops in the middle of a value."""
    return bool(_WHOLE_LINE.search(line[-60:]) or _LEGACY_STEP.match(line))


def always_prints_end(header: str) -> bool:
    return bool(_TIMES.search(header)) or not _STARTED.search(header)


def add_block(entry: Entry, text: str, facts: Facts) -> None:
    """Read `text`, which begins with a block's header."""
    written_at = entry.time + entry.utc_offset if entry.format.has_klog_header else None
    try:
        block, left_out = read_block(text, written_at)
    except BlockError as error:
        kind = Trouble.PARTIAL if isinstance(error, LimitError) else Trouble.UNPARSED
        facts.add_unparsed(entry, text, f"this block cannot be read: {error}", kind)
        return
    if left_out:
        facts.add_unparsed(entry, "\n".join(left_out), "part of this block is cut short or changed")
    if facts.wants.traces:
        facts.counts[Count.BLOCKS_READ] += 1
        facts.blocks.append((block, entry))
    else:
        facts.counts[LeftOut.TRACES_NOT_WANTED] += 1


def clock(text: str) -> Clue:
    """Return when a block was written. A field can hold a date too, so the header's last counts."""
    number = id_in(text)
    header = text.split(number, 2)[1] if number else text.partition("\n")[0]
    times, started = (list(pattern.finditer(header)) for pattern in (_TIMES, _STARTED))
    if times and (not started or times[-1].start() > started[-1].start()):
        date, second, fraction, total = times[-1].groups()
        if not (day := clocks.block_date(date)):
            return NO_CLUE
        began = day + clocks.time_of_day(second) + int(fraction) * MS
        return Clue(began + min(int(total or 0) * MS, 365 * DAY))
    # In a header that is cut short, a date that more fields follow is in one of them.
    if started and "," not in header[started[-1].end() :].partition("\n")[0]:
        if moment := clocks.timestamp(started[-1][1]):
            return Clue(moment.wall, moment.utc_offset)
    return NO_CLUE


def _read(entry: Entry, facts: Facts) -> None:
    header = HEADER.search(entry.text)
    add_block(entry, entry.text[header.start() if header else 0 :], facts)


def _read_fragment(entry: Entry, facts: Facts) -> None:
    facts.add_unparsed(entry, entry.text, "these lines belong to a block whose header is missing")


def _continues(entry: Entry, previous: str, line: str) -> bool:
    if is_end(previous):
        return False
    if id_in(entry.text) is None:  # the oldest dialect
        return bool(_LEGACY_STEP.match(line.lstrip()))
    return not is_whole(previous) or bool(_WHOLE_LINE.search(line[-60:]))


KLOG_BLOCK = Format(
    name="klog_block",
    begins=HEADER_PATTERN,
    read=_read,
    clock=clock,
    continues=_continues,
    is_over=is_end,
    sign=GRAMMAR.pattern("ANY_PATTERN"),
    has_klog_header=True,
    is_block=True,
)
BARE_BLOCK = Format(
    name="bare_block",
    # CoreDNS puts a level and its plugin in place of the klog header.
    begins=rf"(?:\[[A-Z]{{4,7}}\] \S+ )?{HEADER_PATTERN}",
    read=_read,
    clock=clock,
    continues=_continues,
    is_over=is_end,
    is_block=True,
)
FRAGMENT = Format(name="fragment", begins=LINE_PATTERN, read=_read_fragment, continues=_continues)
