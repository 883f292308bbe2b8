"""Looking at an input before it is read: its layout, its order, its year and its zone."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from kapi2otel.dating import clues
from kapi2otel.dating.calendar import Calendar, Opening
from kapi2otel.errors import BlockError
from kapi2otel.formats import audit, catalog, clocks, gotext, klog, structured
from kapi2otel.formats.block_repair import read_block
from kapi2otel.formats.plain import FILE_HEADER
from kapi2otel.framing import layout as layouts
from kapi2otel.framing.framer import Framer
from kapi2otel.framing.rows import Layout, read_rows
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import Source
from kapi2otel.model.units import DAY, MS, SECOND
from kapi2otel.pipeline.options import Options
from kapi2otel.sources.compression import Damaged
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.sources.inputs import Input

# Framing is slow and searching is quick, so only text with one of these is framed for opening.
_ZONE_MARKS = ('"ts', "(started", 'time="')
_YEAR_MARKS = (*_ZONE_MARKS, "total time", FILE_HEADER, "stageTimestamp")
_AUDIT_MARK = b"stageTimestamp"
_OVERLAP = 4096  # enough to complete a line that is cut between chunks
_MOST_SAMPLES = 20_000


class Findings(NamedTuple):
    opening: Opening
    begins_at: int
    year_is_known: bool
    zone_is_known: bool
    is_audit: bool


def layout_of(found: Input) -> Layout:
    head = layouts.head_of(found.peek())
    layout = layouts.sniff(head)
    entries, framer = layouts.frame_sample(head, layout)
    # Any year and zone will do to compare times, as long as they hold throughout.
    opening = Opening(int(found.modified) * SECOND, 0, clues.stamps_are_live(entries))
    found_clues = (clues.find_clue(e, stamps_are_live=opening.stamps_are_live) for e in entries)
    near = next((clue.wall for clue in found_clues if clue.wall), opening.not_after)
    Calendar(opening._replace(not_after=near), None, None).date(entries)
    return layouts.complete(layout, entries, framer)


def has_audit_events(found: Input) -> bool:
    """A file that mixes them with other lines has them from its start, or else at its end.

    Only where the end cannot be reached at once, or an export has put its streams one after
    another, is all of the file searched.
    """
    chunks = found.peek()
    head = next(chunks, b"")
    if _AUDIT_MARK in head:
        return True
    is_bare = catalog.START.match(head[:300].decode(errors="replace"))
    if is_bare and (tail := found.tail()) is not None:
        return _AUDIT_MARK in tail
    return any(_AUDIT_MARK in chunk for chunk in chunks)


def examine(sets: list[RotatedSet], options: Options) -> list[Findings]:
    findings = [_examine(rotated, options) for rotated in sets]
    audits = [rotated for rotated, found in zip(sets, findings, strict=True) if found.is_audit]
    known = [found for found in findings if found.year_is_known and found.begins_at]
    for index, found in enumerate(findings):
        if known and not found.year_is_known:  # logs that are given together are of one time
            witness = max(known, key=lambda other: other.is_audit)
            found = _examine(sets[index], options, not_after=witness.begins_at + 182 * DAY)
            found = findings[index] = found._replace(year_is_known=witness.is_audit)
        if audits and not found.zone_is_known:
            if (offset := _zone_from_audit(sets[index], audits)) is not None:
                findings[index] = found._replace(
                    opening=found.opening._replace(utc_offset=offset),
                    begins_at=found.begins_at - offset,
                    zone_is_known=True,
                )
    return findings


def _examine(rotated: RotatedSet, options: Options, not_after: int | None = None) -> Findings:
    marks = list(_YEAR_MARKS)
    batches = _sampled(rotated.inputs, marks)
    head = next(batches, [])
    live = clues.stamps_are_live(head)
    is_audit = 2 * sum(entry.format is audit.AUDIT for entry in head) > len(head)
    # A block's clock can be compared with a time that is known, but a plain log has none.
    has_instants = any(entry.stamp or entry.format is structured.JSON for entry in head)
    wall = offset = None
    needs_zone = options.timezone is None and not is_audit
    entries: list[Entry] | None = head
    while entries is not None:
        for entry in entries:
            if wall is None or entry.format is not klog.KLOG or entry.stamp:
                clue = clues.find_clue(entry, stamps_are_live=live)
                wall, offset = wall or clue.wall, clue.utc_offset if offset is None else offset
                if wall and (offset is not None or not needs_zone):
                    break
        if wall or options.year:
            if offset is not None or not needs_zone:
                break
            marks[:] = [*_ZONE_MARKS, "total time"] if has_instants else _ZONE_MARKS
        entries = next(batches, None)

    stamp = next(filter(None, (clocks.timestamp(entry.stamp) for entry in head)), None)
    modified = int(min(found.modified for found in rotated.inputs)) * SECOND
    opening = Opening(wall or (stamp.wall if stamp else not_after or modified), offset or 0, live)
    Calendar(opening, options.year, options.timezone).date(head)
    has_wall_clocks = any(entry.format.has_klog_header or "Trace" in entry.text for entry in head)
    return Findings(
        opening,
        begins_at=head[0].time if head else 0,
        year_is_known=bool(wall or options.year),
        zone_is_known=offset is not None
        or not needs_zone
        or (has_instants and not has_wall_clocks),
        is_audit=is_audit,
    )


def _sampled(inputs: Iterable[Input], marks: list[str]) -> Iterator[list[Entry]]:
    """Yield the entries at the start of each file, and later ones that are near a mark."""
    for found in inputs:
        layout = layout_of(found)
        with suppress(Damaged):
            texts = decode(found.peek())
            if not (layout.is_document or layout.delimiter or layout.newest_first):
                texts = _near_marks(texts, marks)
            for rows in read_rows(texts, layout):
                framer = Framer(Source(), lambda notice: None)
                framer.start_file(found.file, layout)
                framer.feed(rows)
                if entries := framer.flush():
                    yield entries


def _near_marks(texts: Iterable[str], marks: list[str]) -> Iterator[str]:
    before, was_given = None, True
    for text in texts:
        seam = (before or "")[-20:] + text[:20]
        if before is None or any(mark in text or mark in seam for mark in marks):
            yield text if was_given else f"\n{before}{text}"
            was_given = True
        else:
            if was_given:
                yield text[:_OVERLAP]
            was_given = False
        before = text[-_OVERLAP:]


def _zone_from_audit(rotated: RotatedSet, audits: list[RotatedSet]) -> int | None:
    """Find one request in both logs, and compare the clocks."""
    starts: dict[str, list[tuple[int, int]]] = {}
    for entries in _sampled(rotated.inputs, ["total time"]):
        blocks = [entry for entry in entries if entry.format.is_block]
        for entry in blocks[: 5 if starts else 100]:
            with suppress(BlockError):
                block, _ = read_block(entry.text[entry.text.index("Trace") :])
                key = block.fields.get("audit-id") or block.fields.get("url")
                if key and len(starts.setdefault(key, [])) < 20:
                    starts[key].append((block.wall_start, block.total))
        if len(starts) > _MOST_SAMPLES:
            break
    inputs = [found for audit in audits for found in audit.inputs] if starts else []
    for entries in _sampled(inputs, ["auditID"]):
        for entry in entries:
            event = gotext.json_value(entry.text) if entry.format is audit.AUDIT else None
            if not isinstance(event, dict) or not (request := audit.read_event(event)):
                continue
            for start, _ in starts.get(request.audit_id, ()):
                if (offset := clues.zone_between(start, request.start)) is not None:
                    return offset
            for start, total in starts.get(request.path, ()):  # with no id, both ends must agree
                offset = clues.zone_between(start, request.start, 10 * MS)
                if offset is not None and abs(start + total - offset - request.end) < 10 * MS:
                    return offset
    return None
