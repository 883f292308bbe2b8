"""Rows to entries: taking each line out of its envelopes, and keeping writers apart."""

import re
from collections import Counter
from itertools import count
from typing import Any

from kapi2otel import limits
from kapi2otel.formats import audit, cloud_audit, gotext, klog, plain, structured, trace
from kapi2otel.formats.catalog import ANCHOR, BY_NAME, START
from kapi2otel.framing import events, prefixes
from kapi2otel.framing.assembly import Assembler, Writer
from kapi2otel.framing.events import TITLE, TOO_LONG, Event, Framed, Labels, Row
from kapi2otel.framing.rows import Layout
from kapi2otel.model.counts import Counts, LeftOut, Notice, Notify, Trouble
from kapi2otel.model.entries import Entry, Stamp
from kapi2otel.model.places import LINE, MINIKUBE, File, Source, line_of
from kapi2otel.model.text import valid_unicode
from kapi2otel.sources import names

_SECTION_TITLE = re.compile(
    r"==> (?P<name>.+?)(?: \[\w*\])? <==\s*$"  # tail and minikube
    r"|==== START logs for container (?P<container>\S+) of pod (?P<namespace>\S+)/(?P<pod>\S+) "
)
_DECORATION = re.compile(
    r"-- (?:(?:Logs|Journal) begins? at |Boot |cursor: )"
    r"|-- (?:Reboot|No entries) --"
    r"|lines \d+-\d+(?:/\d+)?(?: \(END\))?\s*$|```\w*\s*$"
)
_SECTIONS = {"Last Start": MINIKUBE}
_MACHINE = "Running on machine: "
_PROCESS = re.compile(rf"{klog.CLOCK} +(\d+) ")
_COREDNS = re.compile(r"\[[A-Z]+\] plugin/")
_LOGFMT = re.compile(structured.LOGFMT.begins)
_MOST_WRITERS = 10_000  # an envelope may give every line a label of its own


class Framer:
    """Frames the files of one rotated set in turn, so that an entry may span two of them."""

    def __init__(self, source: Source, notify: Notify) -> None:
        self._notify = notify
        self._source = source
        self.assembler = Assembler(notify)
        self.skipped: Counts = Counter()
        self._writers: dict[tuple[Writer, Labels], Writer] = {}
        self._cut: dict[Writer, Stamp] = {}  # the writers that are in the middle of a line
        self.unlisted = prefixes.UnlistedPrefixes()
        self._bare = self._latest = Writer(source)
        self.has_sections = False
        self._is_wrapped = False
        self._file = File("", 0)
        self._layout = Layout()

    def start_file(self, file: File, layout: Layout) -> None:
        self._file, self._layout = file, layout
        self.unlisted.shapes |= dict.fromkeys(layout.prefix_shapes)

    def feed(self, rows: list[Row]) -> None:
        for position, row in rows:
            if type(row) is str:
                self._line(row, START.match(row), position, self._bare, None, 0)
            elif type(row) is Framed:
                format, text, lines, stamp, labels = row
                writer = self._latest = self._writer(self._bare, labels) if labels else self._bare
                self._is_wrapped = labels is not None
                if writer.source.component == MINIKUBE:  # any of its lines may be a quotation
                    self.feed(list(zip(count(position, LINE), text.split("\n"))))
                    continue
                entry = self.assembler.begin(format, text, self._file, position, writer, stamp)
                if format.comes_in_batches:
                    entry.line_count = lines
            else:
                self._record(row, position, self._bare, None, 0)

    def unfinished(self) -> list[tuple[File, int]]:
        """Return where the text begins that was fed and has not been released."""
        return [(entry.file, entry.position) for entry in self.assembler.waiting] + self.cut_lines()

    def cut_lines(self) -> list[tuple[File, int]]:
        return [writer.cut_at for writer in self._cut if writer.cut_at]

    def flush(self) -> list[Entry]:
        for writer, stamp in list(self._cut.items()):
            self._inside(Event("", stamp), 0, writer, None, 0)
        return self.assembler.release(len(self.assembler.waiting))

    def _line(
        self,
        line: str,
        start: re.Match[str] | None,
        position: int,
        writer: Writer,
        stamp: Stamp,
        depth: int,
    ) -> None:
        if start is None:
            if line.strip():
                self._unrecognised(line, position, writer, stamp, depth)
            return
        if self._is_quoted_output(line, writer):
            self.assembler.add_text(line.rstrip(), self._file, position, writer, stamp)
            return
        format = BY_NAME[start.lastgroup]
        if format is trace.FRAGMENT:
            self.assembler.add_body(line.rstrip(), self._file, position, self._own(writer), stamp)
            return
        if format is trace.BARE_BLOCK and _COREDNS.match(line):
            writer = self._writer(writer, (("component", "coredns"),))
        self._latest, self._is_wrapped = writer, writer is not self._bare or depth > 0
        self.assembler.begin(format, line.rstrip(), self._file, position, writer, stamp)

    def _is_quoted_output(self, line: str, writer: Writer) -> bool:
        """minikube quotes what commands printed in the guest, which has another clock."""
        if writer.source.component != MINIKUBE or writer.last is None:
            return False
        own, other = _PROCESS.match(writer.last.text), _PROCESS.match(line)
        return bool(
            own and other and own[1] != other[1] and self.assembler.is_continued(writer.last)
        )

    def _own(self, writer: Writer) -> Writer:
        """Some envelopes wrap only the first line of an entry."""
        return self._latest if writer is self._bare and self._is_wrapped else writer

    def _unrecognised(
        self, line: str, position: int, writer: Writer, stamp: Stamp, depth: int
    ) -> None:
        if depth < limits.ENVELOPE_DEPTH and self._unwrap(line, position, writer, stamp, depth + 1):
            return
        if depth == 0 and self._is_title(line):
            self.skipped[TITLE] += 1
            return
        if _COREDNS.match(line):
            writer = self._writer(writer, (("component", "coredns"),))
        writer = self._own(writer)
        if line.startswith(_MACHINE) and writer.last is not None:
            facts = {"node": valid_unicode(line[len(_MACHINE) :].strip())}
            writer.source = writer.last.source = names.identify(writer.source, facts)
        self.assembler.add_text(line.rstrip(), self._file, position, writer, stamp)

    def _unwrap(self, line: str, position: int, writer: Writer, stamp: Stamp, depth: int) -> bool:
        """Take off one envelope, if there is one, and go on with what is inside."""
        if (clean := prefixes.undecorated(line)) != line:
            self._line(clean, START.match(clean), position, writer, stamp, depth - 1)
            return True
        if line[0] == "{" and isinstance(record := gotext.json_value(line.rstrip()), dict):
            return self._keyed(record, line, position, writer, stamp, depth)
        if _LOGFMT.match(line):
            pairs = gotext.pairs(line.rstrip())
            if not pairs or not ("stream" in pairs or ANCHOR.match(str(pairs.get("msg")))):
                return False
            return self._keyed(pairs, line, position, writer, stamp, depth, is_envelope=True)

        # A line that continues a bare entry is that entry's text, whatever it looks like.
        is_bare = depth == 1 and not self._is_wrapped
        if is_bare and writer.last and (line[0] == "\t" or not ANCHOR.search(line, 0, 1000)):
            return False
        prefix = prefixes.listed_prefix(line)
        if prefix is None and audit.is_the_rest_of_one(line):  # which may quote a log
            return False
        if prefix is None and not (line[0] == "\t" and self._own(writer).last and depth > 1):
            prefix = self.unlisted.find(
                line,
                among_bare_lines=is_bare and writer.has_headers,
                inside_a_value=self.assembler.is_inside_a_value(writer),
            )
        if prefix is None:
            return False
        if prefix.is_text:
            self.assembler.add_text(
                line[: prefix.end].rstrip(), self._file, position, writer, stamp
            )
            rest = line[prefix.end :]
            self._line(rest, START.match(rest), position, writer, stamp, depth - 1)
            return True
        text = line[prefix.end :].removesuffix("\r")
        if prefix.is_syslog:
            text = text.replace("#012", "\n").replace("#011", "\t")
        elif "|" in line[: prefix.end]:  # a table in a terminal or in Markdown
            text = text.rstrip().removesuffix("|")
        event = Event(text, prefix.stamp, prefix.labels, prefix.is_partial)
        self._inside(event, position, self._writer(writer, event.labels), stamp, depth)
        return True

    def _record(self, record: Any, position: int, writer: Writer, stamp: Stamp, depth: int) -> None:
        if isinstance(record, LeftOut):
            self._skip(record, position)
        elif not isinstance(record, dict) or not self._keyed(
            record, None, position, writer, stamp, 1
        ):
            writer.last = None
            self.assembler.add_text(events.as_json(record), self._file, position, writer, stamp)

    def _keyed(
        self,
        record: dict[str, Any],
        line: str | None,
        position: int,
        writer: Writer,
        stamp: Stamp,
        depth: int,
        *,
        is_envelope: bool = False,
    ) -> bool:
        if rewritten := cloud_audit.as_event(record):
            record, line = rewritten[0], None
            writer = self._writer(writer, tuple(rewritten[1].items()))
        is_audit = audit.is_event(record)
        if not is_audit and (is_envelope or not events.is_log_line(record)):
            # An error's text may hold a line of JSON.
            inside_a_value = line is not None and self.assembler.is_inside_a_value(writer)
            if not inside_a_value and (event := events.read_event(record)):
                if event.from_docker and self._layout.is_docker and not event.text.endswith("\n"):
                    event = event._replace(is_partial=True)
                self._inside(event, position, self._writer(writer, event.labels), stamp, depth)
                return True
            if "msg" not in record:
                return False
        text = events.as_json(record) if line is None else line.rstrip()
        self.assembler.begin(
            audit.AUDIT if is_audit else structured.JSON, text, self._file, position, writer, stamp
        )
        return True

    def _inside(
        self, event: Event, position: int, writer: Writer, stamp: Stamp, depth: int
    ) -> None:
        text, stamp = event.text, event.stamp or stamp
        file = self._file
        if event.is_partial or writer.cut_at:
            self._cut.setdefault(writer, stamp)
            writer.cut_at = writer.cut_at or (file, position)
            writer.parts_size += len(text)
            if writer.parts_size <= limits.ENTRY_CHARACTERS:
                writer.parts.append(text)
            if event.is_partial:
                return
            text, (self._file, position), size = (
                "".join(writer.parts),
                writer.cut_at,
                writer.parts_size,
            )
            writer.cut_at, writer.parts, writer.parts_size = None, [], 0
            del self._cut[writer]
            if size > limits.ENTRY_CHARACTERS:
                self._skip(TOO_LONG, position)
                text = ""
        self._latest, self._is_wrapped = writer, True
        lines = text.split("\n")
        if event.header and not START.match(text) and lines[0].strip():
            first = lines.pop(0).rstrip()
            entry = self.assembler.begin(plain.TEXT, first, self._file, position, writer, stamp)
            entry.header = event.header
        for line in lines:
            self._line(line, START.match(line), position, writer, stamp, depth)
        self._file = file

    def _skip(self, row: LeftOut, position: int) -> None:
        self.skipped[row] += 1
        if row is TOO_LONG:
            self._notify(
                Notice(
                    Trouble.PARTIAL,
                    f"{self._file.name}:{line_of(position)}: this line is past the limit of "
                    f"{limits.ENTRY_CHARACTERS // limits.MIB} MiB and was left out. "
                    "Check how the file was made.",
                )
            )

    def _is_title(self, line: str) -> bool:
        if line.startswith("==== END logs for "):  # what follows is the dump's own again
            self._bare = self._latest = Writer(self._source)
            return True
        title = _SECTION_TITLE.match(line)
        if title is None:
            return bool(_DECORATION.match(line))
        facts = {key: valid_unicode(value) for key, value in title.groupdict("").items()}
        if name := facts.pop("name"):
            is_file = "." in name or "/" in name
            source = names.source_of(name, name) if is_file else self._source
            facts = {} if is_file else {"component": _SECTIONS.get(name, name)}
        else:
            source = self._source
        self._bare = self._latest = Writer(names.identify(source, facts))
        self.has_sections = True
        return True

    def _writer(self, outer: Writer, labels: Labels) -> Writer:
        if not labels:
            return outer
        writer = self._writers.get((outer, labels))
        if writer is None:
            if len(self._writers) >= _MOST_WRITERS:
                self._writers.clear()
            source = names.identify(outer.source, {k: valid_unicode(v) for k, v in labels})
            writer = self._writers[outer, labels] = Writer(source)
        return writer
