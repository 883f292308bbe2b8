"""Looking into a file ahead of the run: its layout, and samples of its entries."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from weakref import WeakKeyDictionary

from kapi2otel.dating import clues
from kapi2otel.dating.calendar import Calendar, Opening
from kapi2otel.formats import catalog
from kapi2otel.framing import layout as layouts
from kapi2otel.framing.framer import Framer
from kapi2otel.framing.rows import Layout, read_rows
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import Source
from kapi2otel.model.units import SECOND
from kapi2otel.sources import copies
from kapi2otel.sources.compression import Damaged
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.sources.inputs import Input

_OVERLAP = 4096  # enough to complete a line that is cut between chunks
_AUDIT_MARKS = (b"stageTimestamp", b"protoPayload", b"StageReceivedTime")
_ACCESS_LINE = re.compile(rb"httplog\.go|wrap\.go:\d+\] [A-Z]+ /")
_CHUNKS_OF_START_UP = 64
_LAYOUTS: "WeakKeyDictionary[Input, Layout]" = WeakKeyDictionary()


def layout_of(found: Input) -> Layout:
    if found not in _LAYOUTS:
        _LAYOUTS[found] = _judge_layout(found)
    return _LAYOUTS[found]


def _judge_layout(found: Input) -> Layout:
    head = layouts.first_text(found.peek())
    layout = layouts.sniff(head)
    entries, framer = layouts.frame_sample(head, layout)
    # Any year and zone will do to compare times, as long as they hold throughout.
    are_live = clues.stamps_are_live(entries)
    walls = (clues.find_clue(entry, stamps_are_live=are_live).wall for entry in entries)
    near = next(filter(None, walls), int(found.modified) * SECOND)
    Calendar(Opening(near, 0, are_live), None, None).date(entries)
    return layouts.complete(layout, entries, framer)


def sampled(
    inputs: Iterable[Input], source: Source, is_wanted: Callable[[str], bool]
) -> Iterator[list[Entry]]:
    """Yield the entries at the start of each file, and those of later text that is wanted.

    Framing is slow and searching is quick, so the rest is not framed.
    """
    for found in inputs:
        layout = layout_of(found)
        with suppress(Damaged):
            texts = decode(found.peek())
            if not (layout.is_document or layout.delimiter or layout.newest_first):
                texts = _wanted_texts(texts, is_wanted)
            framer = Framer(source, lambda notice: None)
            framer.start_file(found.file, layout)
            for rows in read_rows(texts, layout):
                framer.feed(rows)
                if entries := framer.flush():
                    yield entries


def holds_any(text: str, marks: Iterable[str]) -> bool:
    return any(mark in text for mark in marks)


def _wanted_texts(texts: Iterable[str], is_wanted: Callable[[str], bool]) -> Iterator[str]:
    before, was_given = None, True
    for text in texts:
        if before is None or is_wanted(text) or is_wanted(before[-100:] + text[:100]):
            yield text if was_given else f"\n{before}{text}"
            was_given = True
        else:
            if was_given:
                yield text[:_OVERLAP]
            was_given = False
        before = text[-_OVERLAP:]


def heads_of(sets: list[RotatedSet]) -> list[copies.Head]:
    """Return how each file begins, if there are several and so one may be a copy."""
    files = [(found, rotated.source) for rotated in sets for found in rotated.inputs]
    heads = [
        copies.head_of(found.name, next(sampled([found], source, bool), []))
        for found, source in (files if len(files) > 1 else ())
    ]
    return [head for head in heads if head]


def has_audit_events(found: Input) -> bool:
    """A file that mixes them with other lines has them from its start, or else at its end.

    Only where the end cannot be reached at once, or an export may have put its streams one after
    another, is all of the file searched.
    """
    chunks = found.peek()
    head = next(chunks, b"")
    tail = found.tail() if catalog.START.match(head[:300].decode(errors="replace")) else None
    searched = chain([head], chunks if tail is None else [tail])
    return any(mark in chunk for chunk in searched for mark in _AUDIT_MARKS)


def has_access_lines(found: Input) -> bool:
    """A server that writes them at all does so from its first requests."""
    return any(_ACCESS_LINE.search(chunk) for chunk in islice(found.peek(), _CHUNKS_OF_START_UP))
