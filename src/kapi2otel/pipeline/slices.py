"""The fast path for a large, plain audit log: workers read it themselves, in slices.

One pass finds each slice's bounds and counts its lines. A slice that is all whole events then goes
through this process as a stub. Any other is framed here, as every other file is.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import BinaryIO, NamedTuple

from kapi2otel import limits
from kapi2otel.formats import audit
from kapi2otel.framing.events import Framed, Row
from kapi2otel.framing.rows import Layout, read_rows
from kapi2otel.model.entries import Entry, Facts
from kapi2otel.model.places import LINE, ByteRange
from kapi2otel.model.units import MINUTE
from kapi2otel.sources.compression import CHUNK, Damaged
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.inputs import Input, read_range

_EVENT = b'{"kind":"Event","apiVersion":"audit.k8s.io/'
# Events are written as they end, so one lies no further than this outside its slice's times.
_DISORDER = MINUTE


class Slice(NamedTuple):
    stored: ByteRange
    lines: int
    # Its first and last line, if every line is an event.
    edges: tuple[str, str] | None


Scan = Callable[[Iterable[ByteRange]], Iterator[Slice]]


def can_be_sliced(found: Input) -> bool:
    is_large = found.size > limits.SLICE_BYTES and found.live is None
    return bool(found.path) and is_large and next(found.stored(), b"").startswith(_EVENT)


def scan_slice(shared: object, nominal: ByteRange) -> Slice:
    """Look at the lines that begin in a range."""
    with open(nominal.path, "rb") as file:
        start, end = _line_start(file, nominal.start), _line_start(file, nominal.end)
        stored = ByteRange(nominal.path, start, end)
        if end - start > 2 * limits.SLICE_BYTES:
            return Slice(
                stored, sum(each.count(b"\n") for each in read_range(file, start, end)), None
            )
        file.seek(start)
        data = file.read(end - start)
    # To go through the lines is quicker than to count their breaks.
    are_whole = [line.startswith(_EVENT) and line.endswith(b"}\n") for line in io.BytesIO(data)]
    if len(are_whole) < 2 or not all(are_whole) or b"\0" in data:
        return Slice(stored, data.count(b"\n"), None)
    first, last = data[: data.index(b"\n")], data[data.rindex(b"\n", 0, -1) + 1 : -1]
    edges = first.decode(errors="replace"), last.decode(errors="replace")
    return Slice(stored, len(are_whole), edges)


def _line_start(file: BinaryIO, offset: int) -> int:
    file.seek(max(0, offset - 1))
    while offset and (piece := file.readline(limits.MIB)) and not piece.endswith(b"\n"):
        pass
    return file.tell()


def read_slice(stub: Entry, stored: ByteRange, facts: Facts) -> None:
    """Read it in runs that fit the processor's cache, which is much quicker than all at once."""
    position, rest = stub.position, b""
    try:
        with open(stored.path, "rb") as file:
            for chunk in read_range(file, stored.start, stored.end, CHUNK):
                lines, newline, rest = (rest + chunk).rpartition(b"\n")
                if newline:
                    text, count = lines.decode(errors="replace"), lines.count(b"\n") + 1
                    run = replace(stub, text=text, position=position, run_length=count)
                    audit.read_run(run, facts)
                    position += count * LINE
    except Damaged as error:  # since it was scanned
        facts.notices.append(error.notice(stub.file.name))


def sliced_rows(found: Input, layout: Layout, scan: Scan) -> Iterator[list[Row]]:
    assert found.path
    step = limits.SLICE_BYTES
    starts = range(0, found.size, step)
    ranges = (ByteRange(found.path, start, min(start + step, found.size)) for start in starts)
    lines_before = 0
    for each in scan(ranges):
        offset = lines_before * LINE
        if each.edges:
            yield [(offset + LINE, Framed(audit.AUDIT, each.edges[1], each.lines, each.stored))]
        else:
            with open(found.path, "rb") as file:
                chunks = read_range(file, each.stored.start, each.stored.end)
                for rows in read_rows(decode(chunks), layout):
                    yield [(offset + position, row) for position, row in rows]
        lines_before, found.bytes_read = lines_before + each.lines, each.stored.end
