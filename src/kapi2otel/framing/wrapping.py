"""Joining the lines of a paste that a terminal broke at a fixed width."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from kapi2otel import limits
from kapi2otel.formats import catalog, trace
from kapi2otel.framing.events import Row
from kapi2otel.framing.prefixes import listed_prefix

_WIDTHS = range(40, 400)


def wrap_width(lines: list[str]) -> int:
    """Return the column at which these lines were broken, or 0."""
    lines = [line.removesuffix("\r") for line in lines]
    width = max(map(len, lines), default=0)
    if width not in _WIDTHS:
        return 0
    for line, following in pairwise(lines):
        # Lines can be equally long by chance, but not the first two of one entry.
        if len(line) == width and _goes_on(following) and not catalog.ANCHOR.search(following):
            is_cut_block = trace.id_in(line) and not trace.is_whole(line)
            if len(following) == width or (is_cut_block and trace.is_whole(line + following)):
                return width
    return 0


def _goes_on(line: str) -> bool:
    begins = catalog.START.match(line) or catalog.LOOSE_START.match(line) or listed_prefix(line)
    return bool(line) and line[0] != "\t" and not begins


def rejoined(batches: Iterable[list[Row]], width: int) -> Iterator[list[Row]]:
    position, parts, glue = 0, list[str](), None
    for batch in batches:
        rows: list[Row] = []
        for at, row in batch:
            line = row.removesuffix("\r") if isinstance(row, str) else ""
            if glue is not None and _goes_on(line) and len(parts) * width < limits.ENTRY_CHARACTERS:
                parts.append(glue + line)
            else:
                rows += [(position, "".join(parts))] if parts else []
                position, parts = at, [line] if line else []
                rows += [] if line else [(at, row)]
            # `fold` counts bytes, and copying drops a space at the end of a line.
            is_full = width in (len(line), len(line.encode(errors="replace")))
            glue = "" if is_full else " " if len(line) == width - 1 else None
        if parts and glue is None:
            rows.append((position, "".join(parts)))
            parts = []
        if rows or not batch:
            yield rows
    if parts:
        yield [(position, "".join(parts))]
