"""Cutting a file's text into rows: its lines, the records of a table, or those of a document."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.formats import audit
from kapi2otel.framing import cut_event, delimited, documents, order
from kapi2otel.framing.collapsed import restore_breaks
from kapi2otel.framing.events import BATCH, TOO_LONG, Framed, Row
from kapi2otel.framing.whole_entries import whole_entries
from kapi2otel.framing.wrapping import rejoined
from kapi2otel.model.places import LINE
from kapi2otel.sources.compression import Damaged


class Layout(NamedTuple):
    """How a file is laid out, as judged from its beginning."""

    is_document: bool = False
    delimiter: str = ""  # of a table
    newline: str = "\n"
    is_collapsed: bool = False
    wrapped_at: int = 0  # the column at which a terminal broke the lines
    is_plain: bool = False  # so that several lines may be taken as one row
    prefix_shapes: tuple[str, ...] = ()  # of prefixes that no table explains
    is_docker: bool = False  # so a line that lacks its newline is only part of one
    has_sections: bool = False  # under titles, as from `tail` or minikube
    newest_first: bool = False
    ties_are_in_order: bool = False  # in a newest-first file, among rows with the same time
    is_unordered: bool = False  # an export whose rows must be sorted by their stamps
    cut_lines: int = 0  # at its beginning, that are the rest of an audit event

    @property
    def is_reordered(self) -> bool:
        return self.newest_first or self.is_unordered

    @property
    def has_lines_in_order(self) -> bool:
        return not (self.is_collapsed or self.wrapped_at or self.is_reordered)


# Any line this long is searched for lost breaks, even in a file that began with whole lines.
_SUSPICIOUS = 8_192


def read_rows(texts: Iterable[str], layout: Layout) -> Iterator[list[Row]]:
    """Yield batches of rows, oldest first. An empty one means that a live input is quiet."""
    if layout.cut_lines:
        yield [(LINE, Framed(audit.AUDIT, audit.WITHHELD, 1))]
        texts = cut_event.blanked(texts, layout.cut_lines)
    if layout.is_document:
        batches = _document_rows(texts)
    elif layout.delimiter:
        lines = (text.replace(layout.newline, "\n") for text in texts)
        batches = delimited.table_rows(lines, layout.delimiter)
    else:
        batches = _line_rows(texts, layout)
        if layout.wrapped_at:
            batches = rejoined(batches, layout.wrapped_at)
    if layout.is_unordered:
        ties_are_reversed = layout.newest_first and not layout.ties_are_in_order
        batches = order.by_stamp(batches, ties_are_reversed=ties_are_reversed)
    elif layout.newest_first:
        batches = order.oldest_first(batches, layout.ties_are_in_order)
    yield from batches


def _line_rows(texts: Iterable[str], layout: Layout) -> Iterator[list[Row]]:
    position, skipping = LINE, False
    pending: list[str] = []  # of a line that has not ended
    size = searched = 0
    for text in texts:
        if not text:
            yield []
            continue
        whole, newline, rest = text.rpartition(layout.newline)
        rows: list[Row] = []
        if newline:
            first, newline, others = whole.partition(layout.newline)
            if not skipping:
                rows += _parts_of_line(position, "".join([*pending, first]), layout)
            position, skipping = (position // LINE + 1) * LINE, False
            pending, size, searched = [], 0, 0
            if newline:
                position = _add_lines(rows, position, others, layout)
        if not skipping:
            pending.append(rest)
            size += len(rest)
        # Waiting for twice as much before each new search keeps a long line linear.
        if size > min(max(_SUSPICIOUS, 2 * searched), limits.ENTRY_CHARACTERS):
            *restored, (position, rest) = restore_breaks(position, "".join(pending))
            rows += restored
            pending, size, searched = [rest], len(rest), len(rest)
            if size > limits.ENTRY_CHARACTERS:
                rows.append((position, TOO_LONG))
                pending, size, skipping = [], 0, True
        if rows:
            yield rows
    if size:
        yield _parts_of_line(position, "".join(pending), layout)


def _add_lines(rows: list[Row], position: int, text: str, layout: Layout) -> int:
    """Add whole lines that begin at `position`, and return the position after them."""
    text, start = f"\n{text}", 0
    for whole in whole_entries(text, is_docker=layout.is_docker) if layout.is_plain else ():
        if whole.start > start:
            position = _add_single_lines(rows, position, text[start + 1 : whole.start], layout)
        rows.append((position, whole.framed))
        position, start = position + whole.framed.lines * LINE, whole.end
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
        rows = restore_breaks(position, line)
        return [(at, row if len(row) <= limits.ENTRY_CHARACTERS else TOO_LONG) for at, row in rows]
    return [(position, line)]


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
