"""One rotated set, read into batches of dated entries."""

import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kapi2otel.dating.calendar import Calendar
from kapi2otel.framing.framer import Framer
from kapi2otel.framing.rows import read_rows
from kapi2otel.model.counts import Count, Counts, LeftOut, Notice, Notify, Trouble
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import File, Source, line_of
from kapi2otel.options import Options
from kapi2otel.sources.bookmarks import BEGINNING, Bookmarks, Place, Progress
from kapi2otel.sources.compression import Damaged
from kapi2otel.sources.decoding import decode, until_damage
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.sources.folders import Folders
from kapi2otel.sources.follow import follow_set
from kapi2otel.sources.inputs import POLL_SECONDS, Input, Stop, one_ahead
from kapi2otel.survey.copies import Copies
from kapi2otel.survey.samples import layout_of
from kapi2otel.survey.writers import Findings

_VERSION = re.compile(r'(?:\] |"msg":")Version: (v\d[\w.+-]{1,60})')


# How long a live block may lack its END before it is sent as it is.
_END_PATIENCE_SECONDS = 60
# How long a live input is still read after a stop, to take in what was just written.
_LAST_READ_SECONDS = 1


class Versions:
    def __init__(self) -> None:
        self._versioned: dict[Source, Source] = {}

    def add_to(self, entries: list[Entry]) -> None:
        """Give each source its version. Its first lines come before the announcement."""
        announced = {
            entry: found[1]
            for entry in entries
            if entry.line_count == 1 and not entry.format.is_block and "Version: v" in entry.text
            if (found := _VERSION.search(entry.text, 0, 300))
        }
        for entry, version in announced.items():
            self._versioned.setdefault(entry.source, entry.source._replace(version=version))
        plain = versioned = None
        for entry in entries if self._versioned else ():
            if entry in announced:
                self._versioned[entry.source] = entry.source._replace(version=announced[entry])
                plain = None
            if entry.source is not plain or versioned is None:
                plain, versioned = entry.source, self._versioned.get(entry.source, entry.source)
            entry.source = versioned


@dataclass
class RunContext:
    """What the streams of a run share."""

    options: Options
    notify: Notify
    counts: Counts
    stop: Stop
    bookmarks: Bookmarks | None
    folders: Folders | None  # if the files are followed
    copies: Copies
    chunk_size: int
    prompt: bool  # do not wait for the next line of a quiet input to learn that an entry is over
    resumable: bool
    reads_ahead: bool = False  # files are unpacked in other threads


class _Stopped(Exception):
    pass


class Stream:
    def __init__(self, rotated: RotatedSet, findings: Findings, context: RunContext) -> None:
        self.name = rotated.name
        self.inputs = rotated.inputs
        self.time = findings.begins_at
        self.was_cut_short = False
        self._context = context
        self._framer = Framer(findings.source, context.notify)
        options = context.options
        self._calendar = Calendar(findings.opening, options.year, options.timezone)
        self._versions = Versions()
        self._resumed: dict[File, tuple[int, int]] = {}
        self._ends_a_line = True
        self._last_tick = 0.0
        self._seen_waiting: dict[Entry, float] = {}

    def unfinished(self) -> list[Place]:
        return self._framer.unfinished()

    def batches(self) -> Iterator[list[Entry]]:
        """Yield entries in order. An empty batch means that the input is live and quiet."""
        progress, modified = None, 0.0
        try:
            for found in self._files():
                if found is None:
                    if self._context.stop.is_requested():
                        break
                    yield self._finish(self._release_by_the_clock())
                else:
                    progress = (
                        self._context.bookmarks.start(found) if self._context.bookmarks else None
                    )
                    modified = found.modified
                    yield from self._read(found, progress)
                    if found.live and self._context.stop.is_requested():
                        break
        except _Stopped:
            # What is unfinished stays so, and the saved position stays before it.
            entries = self._framer.assembler.release(0 if self.was_cut_short else self._complete())
        else:
            is_fresh = time.time() - modified < _END_PATIENCE_SECONDS
            entries = self._end(progress, may_go_on=self._context.resumable and is_fresh)
        if entries := self._finish(entries):
            yield entries

    def _end(self, progress: Progress | None, *, may_go_on: bool) -> list[Entry]:
        assembler = self._framer.assembler
        if may_go_on and (complete := self._complete()) < len(assembler.waiting):
            block = assembler.waiting[complete]
            where = f"{block.file.name}:{line_of(block.position)}"
            text = f"{where}: this block is still being written, and is left for the next run."
            self._context.notify(Notice(Trouble.NOTE, text))
            return assembler.release(complete)
        if progress and progress.held_at is None:
            progress.held_at = self._unfinished_tail(progress)
        return self._framer.flush()

    def _files(self) -> Iterator[Input | None]:
        bookmarks = self._context.bookmarks
        if self._context.folders and bookmarks:
            yield from follow_set(
                self.name,
                self._context.folders,
                bookmarks.covers,
                _is_appended_to,
                self._context.notify,
            )
            return
        skipping = bookmarks is not None
        for found in self.inputs:
            if skipping and bookmarks and bookmarks.covers(found, is_last=found is self.inputs[-1]):
                self._context.counts[Count.FILES_ALREADY_SENT] += 1
                found.bytes_read = found.size
            else:
                skipping = False
                yield found

    def _read(self, found: Input, progress: Progress | None) -> Iterator[list[Entry]]:
        self._context.counts[Count.FILES] += 1
        layout = layout_of(found)
        self._framer.start_file(found.file, layout)
        if layout.wrapped_at:
            text = f"{found.name} was wrapped at column {layout.wrapped_at}, and is joined again."
            self._context.notify(Notice(Trouble.NOTE, text))
        chunks = found.read(self._context.chunk_size)
        if self._context.reads_ahead and found.path:
            chunks = one_ahead(chunks)
        chunks = self._until_stopped(chunks, is_live=found.live is not None)
        if progress:
            chunks = progress.watch(chunks)
            if progress.earlier:
                self._resumed[found.file] = (progress.earlier.context, progress.earlier.sent)
        # A saved position could fall inside a run.
        if layout.has_lines_in_order and found.file not in self._resumed:
            layout = layout._replace(is_plain=layout.newline == "\n")
        damage: list[Damaged] = []
        batches = read_rows(self._noting_ends(until_damage(decode(chunks), damage)), layout)
        try:
            for rows in batches:
                self._framer.feed(rows)
                if progress and rows and not layout.is_unordered:
                    progress.reached = rows[-1][0] + 1
                is_timed = found.live is not None and self._context.prompt
                entries = (
                    self._release_by_the_clock() if is_timed else self._framer.assembler.release()
                )
                if entries := self._finish(entries):
                    yield entries
                if not rows:
                    yield []
        except Damaged as error:
            damage.append(error)
        if damage:
            self._context.notify(damage[0].notice(found.name))
        if progress:
            progress.has_ended = True
            if layout.is_reordered:  # more at its end may be older, and so before any position
                progress.held_at = BEGINNING

    def _until_stopped(self, chunks: Iterable[bytes], *, is_live: bool) -> Iterator[bytes]:
        stop = self._context.stop
        for chunk in chunks:
            if not chunk and stop.is_requested():
                if self._context.resumable:
                    raise _Stopped
                return
            if stop.is_requested(for_seconds=_LAST_READ_SECONDS if is_live else 0):
                self.was_cut_short = True
                raise _Stopped
            yield chunk

    def _noting_ends(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            self._ends_a_line = text.endswith("\n") if text else self._ends_a_line
            yield text

    def _unfinished_tail(self, progress: Progress) -> int | None:
        """Return where the entry begins that the writer was in the middle of, if it was."""
        assembler = self._framer.assembler
        tail = assembler.waiting[self._complete() :]
        if not self._ends_a_line:
            tail = assembler.waiting
        places = [(entry.file, entry.position) for entry in tail] + self._framer.cut_lines()
        positions = [position for file, position in places if file == progress.file]
        return min(positions, default=None if self._ends_a_line else progress.reached - 1)

    def _complete(self) -> int:
        """Count the waiting entries up to the first block that is still being written."""
        assembler = self._framer.assembler
        unfinished = (i for i, entry in enumerate(assembler.waiting) if assembler.awaits_end(entry))
        return next(unfinished, len(assembler.waiting))

    def _release_by_the_clock(self) -> list[Entry]:
        """Let go of entries that were waiting at the last look as well."""
        assembler, now = self._framer.assembler, time.monotonic()
        if now - self._last_tick < POLL_SECONDS / 2:
            return assembler.release()
        overdue = 0
        for entry in assembler.waiting:
            since = self._seen_waiting.get(entry)
            if since is None or (
                assembler.awaits_end(entry) and now - since < _END_PATIENCE_SECONDS
            ):
                break
            overdue += 1
        entries = assembler.release(overdue)
        self._last_tick = now
        self._seen_waiting = {e: self._seen_waiting.get(e, now) for e in assembler.waiting}
        return entries

    def _finish(self, entries: list[Entry]) -> list[Entry]:
        self._context.counts.update(self._framer.skipped)
        self._framer.skipped.clear()
        if not entries:
            return entries
        self._calendar.date(entries)
        self.time = entries[-1].time
        entries = self._context.copies.without_copies(entries, self._context.counts)
        self._versions.add_to(entries)
        return self._without_sent(entries) if self._resumed else entries

    def _without_sent(self, entries: list[Entry]) -> list[Entry]:
        kept = []
        for entry in entries:
            context, sent = self._resumed.get(entry.file, (BEGINNING, BEGINNING))
            entry.already_sent = entry.position < sent
            self._context.counts[LeftOut.ALREADY_SENT] += entry.already_sent
            if entry.position >= context:
                kept.append(entry)
        self._context.counts[Count.ENTRIES] += len(entries) - len(
            kept
        )  # the rest are counted later
        return kept


def _is_appended_to(found: Input) -> bool:
    layout = layout_of(found)
    return not (layout.is_document or layout.delimiter or layout.is_reordered)
