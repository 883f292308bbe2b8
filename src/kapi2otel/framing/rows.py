"""Cutting a file's text into rows: its lines, the records of a table, or those of a document."""

import pickle
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import count, islice, pairwise
from typing import Any, NamedTuple

from kapi2otel import limits
from kapi2otel.formats import gotext, klog, trace
from kapi2otel.formats.catalog import BY_NAME, WHOLE_ENTRIES
from kapi2otel.formats.clocks import ISO_TIME
from kapi2otel.framing import delimited, documents, events
from kapi2otel.framing.events import BATCH, TOO_LONG, Framed, Row
from kapi2otel.model.places import LINE
from kapi2otel.sources.compression import Damaged


class Layout(NamedTuple):
    """How a file is laid out, as judged from its beginning."""

    is_document: bool = False
    delimiter: str = ""  # of a table
    newline: str = "\n"
    is_collapsed: bool = False
    is_plain: bool = False  # so that several lines may be taken as one row
    prefix_shapes: tuple[str, ...] = ()  # of prefixes that no table explains
    is_docker: bool = False  # so a line that lacks its newline is only part of one
    newest_first: bool = False
    ties_are_in_order: bool = False  # in a newest-first file, among rows with the same time


_LONGEST_TIE = 100_000

_AFTER_LEVEL = klog.HEADER.removeprefix("[IWEF]")
# Where an entry begins in a line that has lost its breaks, each with a quick sign of its presence.
_BEGINNINGS = [
    (sign, re.compile(pattern, re.ASCII))
    for sign, pattern in (
        ("] ", rf'[IWEF](?<!std(?:out|err) [FP] .)(?<!\dZ .)(?<!".)(?<!\\n.){_AFTER_LEVEL}'),
        ('"ts":', r'\{(?<= .)(?<!std(?:out|err) [FP] .)(?<!\dZ .)"(?:level":"\w+","ts|ts)":'),
        (" std", rf"(?<= ){ISO_TIME} std(?:out|err) [FP] "),
    )
]
_BLOCK_END = re.compile(rf"s{trace.END_MARK} ")
# Any line this long is searched for lost breaks, even in a file that began with whole lines.
_SUSPICIOUS = 8_192
_TIME = re.compile(rf"{ISO_TIME}|{klog.CLOCK}", re.ASCII)


def read_rows(texts: Iterable[str], layout: Layout) -> Iterator[list[Row]]:
    """Yield batches of rows, oldest first. An empty one means that a live input is quiet."""
    if layout.is_document:
        batches = _document_rows(texts)
    elif layout.delimiter:
        lines = (text.replace(layout.newline, "\n") for text in texts)
        batches = delimited.table_rows(lines, layout.delimiter)
    else:
        batches = _line_rows(texts, layout)
    return _reversed(batches, layout.ties_are_in_order) if layout.newest_first else batches


def _line_rows(texts: Iterable[str], layout: Layout) -> Iterator[list[Row]]:
    position, pending, skipping = LINE, "", False
    for text in texts:
        if not text:
            yield []
            continue
        whole, newline, pending = (pending + text).rpartition(layout.newline)
        rows: list[Row] = []
        if newline:
            first, newline, others = whole.partition(layout.newline)
            if not skipping:
                rows += _parts_of_line(position, first, layout)
            position, skipping = (position // LINE + 1) * LINE, False
            if newline:
                position = _add_lines(rows, position, others, layout)
        if len(pending) > _SUSPICIOUS and not skipping:
            *restored, (position, pending) = _restore_breaks(position, pending)
            rows += restored
            if len(pending) > limits.ENTRY_CHARACTERS:
                rows.append((position, TOO_LONG))
                skipping = True
        if skipping:
            pending = ""
        if rows:
            yield rows
    if pending:
        yield _parts_of_line(position, pending, layout)


def _add_lines(rows: list[Row], position: int, text: str, layout: Layout) -> int:
    """Add whole lines that begin at `position`, and return the position after them."""
    text, start = f"\n{text}", 0
    for whole in WHOLE_ENTRIES.finditer(text) if layout.is_plain else ():
        if whole.start() > start:
            position = _add_single_lines(rows, position, text[start + 1 : whole.start()], layout)
        lines = (entry := whole[0][1:]).count("\n") + 1
        rows.append((position, Framed(BY_NAME[whole.lastgroup], entry, lines)))
        position, start = position + lines * LINE, whole.end()
    return _add_single_lines(rows, position, text[start + 1 :], layout)


def _add_single_lines(rows: list[Row], position: int, text: str, layout: Layout) -> int:
    lines = text.split(layout.newline)
    numbered = zip(count(position, LINE), lines)
    if layout.is_collapsed or max(map(len, lines)) > _SUSPICIOUS:
        rows += [row for start, line in numbered for row in _parts_of_line(start, line, layout)]
    else:
        rows += numbered
    return position + len(lines) * LINE


def _parts_of_line(position: int, line: str, layout: Layout) -> list[Row]:
    if layout.is_collapsed or position % LINE or len(line) > _SUSPICIOUS:
        rows = _restore_breaks(position, line)
        return [(at, row if len(row) <= limits.ENTRY_CHARACTERS else TOO_LONG) for at, row in rows]
    return [(position, line)]


def _restore_breaks(position: int, line: str) -> list[Row]:
    # A header inside an envelope or an audit event is part of a string, not a new entry.
    if line.startswith(('{"', 'time="')) and not line.startswith(('{"level":', '{"ts":')):
        return [(position, line)]
    cuts = {0, len(line), *(end.end() for end in _BLOCK_END.finditer(line))}
    for sign, beginning in _BEGINNINGS:
        if sign in line:
            cuts.update(found.start() for found in beginning.finditer(line))
    rows = [(position + start, line[start:end]) for start, end in pairwise(sorted(cuts))]
    return rows or [(position, line)]


def _document_rows(texts: Iterable[str]) -> Iterator[list[Row]]:
    position = 0
    rows: list[Row] = []
    try:
        for line, records in documents.read_documents(texts):
            for record in records or ():
                position = max(position + 1, line * LINE)
                rows.append((position, record))
                if len(rows) >= BATCH:
                    yield rows
                    rows = []
            if records is None:
                yield rows
                rows = []
    except Damaged:
        if rows:
            yield rows
        raise
    if rows:
        yield rows


def _reversed(batches: Iterable[list[Row]], ties_are_in_order: bool) -> Iterator[list[Row]]:
    damage = None
    with tempfile.TemporaryFile() as spool:
        offsets = []
        try:
            for rows in filter(None, batches):
                offsets.append(spool.tell())
                pickle.dump(rows, spool)
        except Damaged as error:
            damage = error

        def backwards() -> Iterator[Row]:
            for offset in reversed(offsets):
                spool.seek(offset)
                yield from reversed(pickle.load(spool))

        ordered = _restore_ties(backwards()) if ties_are_in_order else backwards()
        position = -(LINE**2)
        while rows := list(islice(ordered, BATCH)):
            # Positions must rise, also through a run of rows that kept its order.
            yield [
                (position := max(position + 1, 1 - (at // LINE + 1) * LINE), row)
                for at, row in rows
            ]
    if damage:
        raise damage


def _restore_ties(rows: Iterator[Row]) -> Iterator[Row]:
    """Turn back each run of rows with one time. A row with none goes with the one above it."""
    run: list[Row] = []
    timeless: list[Row] = []
    run_time = None
    for row in rows:
        timeless.append(row)
        if (time := _time_of(row[1])) is None and len(timeless) < _LONGEST_TIE:
            continue
        if time != run_time or len(run) > _LONGEST_TIE:
            yield from reversed(run)
            run, run_time = [], time
        run += timeless
        timeless = []
    yield from reversed(run)
    yield from reversed(timeless)


def _time_of(row: Any) -> object:
    record = gotext.json_value(row) if isinstance(row, str) and row.startswith("{") else row
    if isinstance(record, dict):
        event = events.read_event(record)
        return (event and event.stamp) or object()
    found = _TIME.search(row, 0, 200) if isinstance(row, str) else None
    return found[0] if found else None
