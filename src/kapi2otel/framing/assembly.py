"""Putting bare lines together into entries.

Entries leave in the order in which they began. One stays here while it may still be continued:
as the last of its writer, or as a block that has not ended.
"""

from dataclasses import dataclass, field

from kapi2otel import limits
from kapi2otel.formats import audit, catalog, plain, trace
from kapi2otel.model.counts import Notice, Notify, Trouble
from kapi2otel.model.entries import Entry, Format, Stamp
from kapi2otel.model.places import File, Source, line_of
from kapi2otel.model.text import valid_unicode, with_micro_signs


@dataclass(slots=True, eq=False)
class Writer:
    """The lines of one writer, among those of others."""

    source: Source
    last: Entry | None = None  # if it can be continued
    has_headers: bool = False
    # A line that the container runtime cut into parts: where it began, and the parts so far.
    cut_at: tuple[File, int] | None = None
    parts: list[str] = field(default_factory=list)
    parts_size: int = 0


@dataclass(slots=True)
class _Lines:
    lines: list[str]
    size: int


class Assembler:
    def __init__(self, notify: Notify) -> None:
        self._notify = notify
        self.waiting: list[Entry] = []
        self._continued: dict[Entry, _Lines] = {}
        self._open_blocks: dict[str, dict[Writer, Entry]] = {}  # by their `Trace[id]`
        self._writers_in_use: set[Writer] = set()
        # How the bodies of blocks stood to their headers, which shows the order of a file.
        self.bodies_after = self.bodies_before = 0

    def begin(
        self, format: Format, line: str, file: File, position: int, writer: Writer, stamp: Stamp
    ) -> Entry:
        entry = Entry(format, line, file, position, writer.source, stamp)
        self.waiting.append(entry)
        if not writer.has_headers:
            writer.has_headers = not format.is_loose and format is not trace.FRAGMENT
        self._writers_in_use.add(writer)
        writer.last = None if format.continues is None or format.is_over(line) else entry
        if format.is_block and writer.last:
            self._open_block(entry, writer)
        return entry

    def _open_block(self, entry: Entry, writer: Writer) -> None:
        if number := trace.id_in(entry.text):
            blocks = self._open_blocks.setdefault(number, {})
            early = blocks.get(writer)
            blocks[writer] = entry
            if early is not None and early.format is trace.FRAGMENT:
                self._adopt(early, entry, number, writer)

    def _adopt(self, fragment: Entry, block: Entry, number: str, writer: Writer) -> None:
        """Give a block the body that a newest-first export put above its header."""
        held = self._continued.pop(fragment, None)
        lines = held.lines if held else [fragment.text]
        if not trace.is_end(lines[-1]):
            lines.reverse()
        fragment.text = ""
        if fragment.file == block.file:
            block.position = fragment.position
        self.bodies_before += len(lines)
        for line in lines:
            self._extend(block, line)
        if trace.is_end(lines[-1]):
            self._close_block(number, writer)

    def add_body(self, line: str, file: File, position: int, writer: Writer, stamp: Stamp) -> None:
        number = trace.id_in(line) or ""
        blocks = self._open_blocks.get(number)
        if blocks and writer not in blocks and not writer.has_headers:
            writer = next(
                reversed(blocks)
            )  # a paste may prefix the header and the body differently
        entry = blocks.get(writer) if blocks else None
        if entry is None or not self._extend(entry, line):
            entry = self.begin(trace.FRAGMENT, line, file, position, writer, stamp)
            self._open_blocks.setdefault(number, {})[writer] = entry
            return
        if entry.format is not trace.FRAGMENT:
            self.bodies_after += position != entry.position
        if entry.format is not trace.FRAGMENT and trace.is_end(line):
            self._close_block(number, writer)
        else:
            writer.last = entry

    def _close_block(self, number: str, writer: Writer) -> None:
        blocks = self._open_blocks[number]
        if blocks.pop(writer) is writer.last:
            writer.last = None
        if not blocks:
            del self._open_blocks[number]

    def add_text(self, line: str, file: File, position: int, writer: Writer, stamp: Stamp) -> None:
        """Add a line that has no header."""
        last, start = writer.last, catalog.LOOSE_START.match(line)
        if audit.DEBRIS.search(line):
            format, begins_anew = audit.AUDIT, True
        else:
            format = catalog.BY_NAME[start.lastgroup] if start else plain.TEXT
            begins_anew = start is not None
        # A field's value, or an event's body, can hold any text at all.
        if last and (not begins_anew or _is_of_a_block(last) or last.format is audit.AUDIT):
            continues = last.format.continues
            if continues and continues(last, self._last_line(last), line):
                if self._extend(last, line):
                    return
        self.begin(format, line, file, position, writer, stamp)

    def is_inside_a_value(self, writer: Writer) -> bool:
        """Tell whether the writer's last line stopped in the middle of a block's field."""
        last = writer.last
        return bool(last and _is_of_a_block(last) and not trace.is_whole(self._last_line(last)))

    def is_continued(self, entry: Entry) -> bool:
        return entry in self._continued

    def _last_line(self, entry: Entry) -> str:
        held = self._continued.get(entry)
        return held.lines[-1] if held else entry.text

    def _extend(self, entry: Entry, line: str) -> bool:
        held = self._continued.get(entry)
        if held is None:
            held = self._continued[entry] = _Lines([entry.text], len(entry.text))
        held.size += len(line) + 1
        if held.size > limits.ENTRY_CHARACTERS:
            self._notify(
                Notice(
                    Trouble.PARTIAL,
                    f"{entry.file.name}:{line_of(entry.position)}: this entry is past the limit of "
                    f"{limits.ENTRY_CHARACTERS // limits.MIB} MiB; the rest of it is read as text.",
                )
            )
            return False
        held.lines.append(line)
        return True

    def open_entries(self) -> set[Entry]:
        lasts = {writer.last for writer in self._writers_in_use if writer.last is not None}
        return lasts.union(*(blocks.values() for blocks in self._open_blocks.values()))

    def awaits_end(self, entry: Entry) -> bool:
        """Tell whether this is a block of today's form whose writer is in the middle of it."""
        is_block = entry.format.is_block and trace.always_prints_end(entry.text)
        return is_block and any(writer.last is entry for writer in self._writers_in_use)

    def release(self, at_least: int = 0) -> list[Entry]:
        """Return the oldest entries, up to the first that may still be continued."""
        still_open = self.open_entries()
        end = max(at_least, len(self.waiting) - limits.OPEN_ENTRIES)
        while end < len(self.waiting) and self.waiting[end] not in still_open:
            end += 1
        released, self.waiting = self.waiting[:end], self.waiting[end:]
        self._seal(still_open.difference(self.waiting))
        for entry in released:
            if entry in self._continued:
                entry.text = "\n".join(self._continued.pop(entry).lines)
            if not entry.text.isascii():
                entry.text = with_micro_signs(valid_unicode(entry.text))
        return [entry for entry in released if entry.text]

    def _seal(self, entries: set[Entry]) -> None:
        for number, blocks in list(self._open_blocks.items()):
            for writer, entry in list(blocks.items()):
                if entry in entries:
                    self._close_block(number, writer)
        for writer in self._writers_in_use:
            if writer.last in entries:
                writer.last = None
        self._writers_in_use = {
            writer for writer in self._writers_in_use if writer.last is not None
        }


def _is_of_a_block(entry: Entry) -> bool:
    return entry.format.is_block or entry.format is trace.FRAGMENT
