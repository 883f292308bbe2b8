"""CSV and TSV exports."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from kapi2otel import limits
from kapi2otel.formats import cloud_audit, klog, trace
from kapi2otel.formats.catalog import ANCHOR
from kapi2otel.formats.clocks import ISO_TIME
from kapi2otel.framing import events
from kapi2otel.framing.events import BATCH, TITLE, TOO_LONG, Row
from kapi2otel.model.places import LINE
from kapi2otel.sources.compression import Damaged

_DELIMITERS = ",;\t"
_ISO_TIME = re.compile(ISO_TIME)
_QUOTED_ENTRY = re.compile(rf'(?:^|([,;\t]))"{klog.HEADER}{trace.LINE_PATTERN}""', re.MULTILINE)


def find_delimiter(head: str) -> str:
    """Return the delimiter if this is the beginning of a table, and else an empty string."""
    anchor = ANCHOR.search(head)
    line_start = head.rfind("\n", 0, anchor.start()) + 1 if anchor else len(head)
    before_entry = head[line_start : anchor.start()] if anchor else _DELIMITERS
    for line in head[:line_start].split("\n", 20)[:20]:  # a title may stand above the header
        if len(line) > 5_000 or line.lstrip().startswith("{"):
            break
        for delimiter in _DELIMITERS:
            cells = [cell.strip(' "\r') for cell in line.split(delimiter)]
            # A title can look like a header, so the first entry must be in a cell as well.
            is_in_a_cell = before_entry == '"' or (len(cells) > 1 and delimiter in before_entry)
            if is_in_a_cell and _is_header(cells):
                return delimiter
    quoted = _QUOTED_ENTRY.search(head)
    return (quoted[1] or ",") if quoted else ""


def _is_header(cells: list[str]) -> bool:
    return (
        any(events.is_text_field(c) or cloud_audit.is_column(c) for c in cells)
        and max(map(len, cells)) < 100
    )


def table_rows(texts: Iterable[str], delimiter: str) -> Iterator[list[Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.ENTRY_CHARACTERS))
    lines = _Lines(texts)
    reader = csv.reader(lines, delimiter=delimiter)
    header: list[str] = []
    rows: list[Row] = []
    try:
        while True:
            position = (reader.line_num + 1) * LINE
            try:
                cells = next(reader)
            except csv.Error:
                lines.was_cut = True
            if lines.was_cut:
                lines.was_cut = False
                rows.append((position, TOO_LONG))
                continue
            if cells and (cells == header or (not header and _is_header(cells))):
                header = cells
                rows.append((position, TITLE))
            elif any(cells):
                rows.append((position, _record(header, cells, delimiter)))
            if len(rows) >= BATCH:
                yield rows
                rows = []
    except (StopIteration, Damaged) as end:
        if rows:
            yield rows
        if isinstance(end, Damaged):
            raise


class _Lines:
    """A table's lines. One that is past the limit is cut down to the quote that it leaves open."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = texts
        self.was_cut = False

    def __iter__(self) -> Iterator[str]:
        pending: list[str] = []
        size = quotes = 0
        for text in chain(self._texts, ["\n"]):
            # The csv module takes a stray carriage return for the end of a row.
            for index, part in enumerate(text.replace("\r", "").split("\n")):
                if index:
                    self.was_cut |= size > limits.ENTRY_CHARACTERS
                    is_kept = size <= limits.ENTRY_CHARACTERS
                    yield ("".join(pending) if is_kept else '"' * (quotes % 2)) + "\n"
                    pending, size, quotes = [], 0, 0
                size, quotes = size + len(part), quotes + part.count('"')
                if size <= limits.ENTRY_CHARACTERS:
                    pending.append(part)


def _record(header: list[str], cells: list[str], delimiter: str) -> dict[str, str] | str:
    if len(cells) > len(header) > 0 and events.is_text_field(header[-1]):
        cells = [*cells[: len(header) - 1], delimiter.join(cells[len(header) - 1 :])]  # not quoted
    if len(cells) == len(header):
        return dict(zip(header, cells, strict=True))
    text = next((cell for cell in cells if ANCHOR.match(cell)), None)
    if header or text is None:
        return delimiter.join(cells)
    return {"log": text, "time": next(filter(_ISO_TIME.fullmatch, cells), "")}
