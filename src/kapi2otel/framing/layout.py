"""Judging a file's layout from its beginning."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise

from kapi2otel.formats import trace
from kapi2otel.framing import delimited, documents
from kapi2otel.framing.collapsed import is_collapsed
from kapi2otel.framing.framer import Framer
from kapi2otel.framing.rows import Layout, read_rows
from kapi2otel.framing.wrapping import wrap_width
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import File, Source
from kapi2otel.model.units import MS
from kapi2otel.sources.compression import CHUNK, Damaged

_DOCKER_LINE = re.compile(r'\\n", ?"stream"')


def first_text(texts: Iterable[str]) -> str:
    head = ""
    for text in texts:
        head += text
        if len(head) >= CHUNK:
            break
    return head


def sniff(head: str) -> Layout:
    """Judge everything but the order, which takes dated entries."""
    if documents.DOCUMENT_START.match(head):
        return Layout(is_document=True)
    newline = "\r" if head.count("\r") > 10 * head.count("\n") else "\n"
    if delimiter := delimited.find_delimiter(head.replace(newline, "\n")):
        return Layout(delimiter=delimiter, newline=newline)
    lines = head.split(newline, 2_000)[:2_000]
    return Layout(
        newline=newline,
        is_collapsed=is_collapsed(lines[:200]),
        wrapped_at=wrap_width(lines),
        is_docker=bool(_DOCKER_LINE.search(head)),
    )


def frame_sample(head: str, layout: Layout) -> tuple[list[Entry], Framer]:
    framer = Framer(Source(), lambda notice: None)
    framer.start_file(File("", 0), layout)
    with suppress(Damaged):
        for rows in read_rows([head], layout):
            framer.feed(rows)
    return framer.flush(), framer


def complete(layout: Layout, dated: list[Entry], framer: Framer) -> Layout:
    """Add what framing the sample showed: its prefixes, and the order of its entries."""
    layout = layout._replace(
        prefix_shapes=tuple(framer.unlisted.shapes), has_sections=framer.has_sections
    )
    by_source: dict[Source, list[Entry]] = {}
    for entry in dated:
        if entry.format is not trace.FRAGMENT and (not entry.format.is_loose or entry.stamp):
            by_source.setdefault(entry.source, []).append(entry)
    steps = [
        later.time - earlier.time
        for entries in by_source.values()
        for earlier, later in pairwise(entries)
        # Threads write a little out of order, and an export may leave ties in any.
        if abs(later.time - earlier.time) > MS
        and not (later.stamp and later.stamp == earlier.stamp)
    ]
    before, after = framer.assembler.bodies_before, framer.assembler.bodies_after
    falls = 3 * sum(step < 0 for step in steps) > 2 * len(steps)
    if after > before and len(steps) < 3:  # too few to tell from a change of the clocks
        falls = False
    if falls or (before > after and not steps):
        is_stamped = any(entry.stamp for entry in dated)
        in_order = after > before or not (before or is_stamped)
        return layout._replace(newest_first=True, ties_are_in_order=in_order)
    return layout
