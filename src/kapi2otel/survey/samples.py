"""Looking into a file ahead of the run: its layout, and samples of its entries."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from weakref import WeakKeyDictionary

from kapi2otel.dating import clues
from kapi2otel.dating.calendar import Calendar, Opening
from kapi2otel.formats import catalog
from kapi2otel.framing import cut_event, order
from kapi2otel.framing import layout as layouts
from kapi2otel.framing.framer import Framer
from kapi2otel.framing.rows import Layout, read_rows
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import Source
from kapi2otel.model.units import SECOND
from kapi2otel.sources.compression import Damaged
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.inputs import Input

_OVERLAP = 4096  # enough to complete a line that is cut between chunks
_AUDIT_MARKS = (b"stageTimestamp", b"protoPayload", b"StageReceivedTime")
_LAYOUTS: "WeakKeyDictionary[Input, Layout]" = WeakKeyDictionary()


def layout_of(found: Input) -> Layout:
    if found not in _LAYOUTS:
        _LAYOUTS[found] = _judge_layout(found)
    return _LAYOUTS[found]


def _judge_layout(found: Input) -> Layout:
    cut_lines = cut_event.count_lines(decode(found.peek()))
    head = layouts.first_text(cut_event.blanked(decode(found.peek()), cut_lines))
    layout = layouts.sniff(head)._replace(cut_lines=cut_lines)
    entries, framer = layouts.frame_sample(head, layout)
    # Any year and zone will do to compare times, as long as they hold throughout.
    are_live = clues.stamps_are_live(entries)
    walls = (clues.find_clue(entry, stamps_are_live=are_live).wall for entry in entries)
    near = next(filter(None, walls), int(found.modified) * SECOND)
    Calendar(Opening(near, 0, are_live), None, None).date(entries)
    layout = layouts.complete(layout, entries, framer)
    if not any(entry.stamp for entry in entries):
        return layout
    # A query's result may come in pieces that are each in order, so all of it is looked at.
    is_a_result = layout.is_document or bool(layout.delimiter)
    texts = decode(found.peek()) if is_a_result else [head]
    with suppress(Damaged):
        if order.is_unordered(read_rows(texts, layout._replace(newest_first=False))):
            return layout._replace(is_unordered=True)
    return layout


def sampled(
    inputs: Iterable[Input],
    source: Source,
    is_wanted: Callable[[str], bool],
    *,
    in_whole_entries: bool = False,
) -> Iterator[list[Entry]]:
    """Yield the entries at the start of each file, and those of later text that is wanted.

    Framing is slow and searching is quick, so the rest is not framed. An entry at the end of a
    chunk is cut there, unless `in_whole_entries` is given.
    """
    for found in inputs:
        layout = layout_of(found)
        with suppress(Damaged):
            texts = decode(found.peek())
            if not (layout.is_document or layout.delimiter or layout.is_reordered):
                texts = _wanted_texts(texts, is_wanted)
            framer = Framer(source, lambda notice: None)
            framer.start_file(found.file, layout)
            for rows in read_rows(texts, layout):
                framer.feed(rows)
                if entries := framer.assembler.release() if in_whole_entries else framer.flush():
                    yield entries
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
