"""A batch of entries to rendered log records and pieces of requests. A worker can do this alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kapi2otel import gotext, limits
from kapi2otel.errors import BlockError, LimitError
from kapi2otel.model import Entry, LogRecord, Notice, Source, Value, line_of
from kapi2otel.parse import calendar
from kapi2otel.parse.block import read_block
from kapi2otel.parse.records import Line, named_audit_id, read_klog_run, read_line
from kapi2otel.parse.requests import read_access_line, read_audit_event, without_bodies
from kapi2otel.pipeline.options import Options, Rendering
from kapi2otel.rebuild import ids
from kapi2otel.rebuild.pieces import Piece, block_piece, request_piece
from kapi2otel.shapes import BLOCK_BODY, START

OUTSIDE_THE_WINDOW = "filtered:outside --since and --until"
_LOGS_NOT_WANTED = "filtered:log records not asked for"
_TRACES_NOT_WANTED = "filtered:traces not asked for"
FAST_AUDIT_EVENT = "filtered:audit event of a fast request or a stream"
_EARLY_AUDIT_EVENT = "filtered:audit event of an early stage"
_BLOCK_SOMEWHERE = re.compile(BLOCK_BODY)
_MOST_NOTICES = 10


class Plan(NamedTuple):
    options: Options
    rendering: Rendering


@dataclass
class Digest:
    records: dict[Source, list[Any]] = field(default_factory=dict)
    pieces: list[Piece] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    notices: list[Notice] = field(default_factory=list)
    times: tuple[int, int] | None = None  # of the first and last entries within the window


def digest(entries: list[Entry], plan: Plan) -> Digest:
    return _Digester(plan).run(entries)


class _Digester:
    def __init__(self, plan: Plan) -> None:
        self._options, self._rendering = plan
        self._since = plan.options.since or 0
        self._until = plan.options.until or 1 << 80
        self._result = Digest()

    def run(self, entries: list[Entry]) -> Digest:
        result = self._result
        result.counts["entries"] = sum(entry.run_length for entry in entries)
        for entry in entries:
            if entry.kind == "klog_block":
                self._block(entry, entry.text[entry.text.index("]") + 1 :].lstrip())
            elif entry.kind in ("klog", "klog_run"):
                self._klog_lines(entry)
            else:
                self._other(entry)
        # An export may put entries with one stamp in any order.
        result.pieces.sort(key=lambda piece: piece.origin.logged_at)
        result.records = {source: records for source, records in result.records.items() if records}
        result.counts["log_records"] = sum(map(len, result.records.values()))
        times = [entry.time for entry in entries if self._since <= entry.time <= self._until]
        result.times = (min(times), max(times)) if times else None
        return result

    def _klog_lines(self, entry: Entry) -> None:
        if entry.already_sent:
            return
        if self._rendering.record is None:
            self._result.counts[_LOGS_NOT_WANTED] += entry.run_length
        elif entry.kind == "klog_run":
            self._add_records(entry, read_klog_run(entry))
        else:
            self._record(entry, read_line(entry))

    def _other(self, entry: Entry) -> None:
        if entry.kind == "audit":
            self._audit_event(entry)
            return
        if entry.kind == "body":
            self._unparsed(
                entry, entry.text, "these lines belong to a block whose header is missing"
            )
            return
        if entry.kind == "block":
            start = START.match(entry.text)
            self._block(entry, entry.text[start.start(entry.kind) if start else 0 :])
            return
        line = read_line(entry)
        if (
            entry.kind == "json"
            and (start := START.match(line.body))
            and start.lastgroup == "block"
        ):
            self._block(entry, line.body[start.start("block") :])
            return
        if entry.kind == "text" and _BLOCK_SOMEWHERE.search(line.body):
            self._unparsed(entry, line.body, "this text holds a block, in a form that is not known")
            return
        self._record(entry, line)
        if self._rendering.trace and (entry.kind == "access" or "URI" in line.attributes):
            request = read_access_line(line, entry.time)
            if request and (piece := request_piece(request, entry)):
                self._result.pieces.append(piece)

    def _block(self, entry: Entry, text: str) -> None:
        try:
            block, left_out = read_block(text)
        except BlockError as error:
            kind = "partial" if isinstance(error, LimitError) else "unparsed"
            self._unparsed(entry, text, f"this block cannot be read: {error}", kind)
            return
        if left_out:
            self._unparsed(entry, "\n".join(left_out), "part of this block is cut short or changed")
        if self._rendering.trace is None:
            self._result.counts[_TRACES_NOT_WANTED] += 1
            return
        start = calendar.start_of(
            block,
            entry,
            year_is_given=self._options.year is not None,
            zone_is_given=self._options.timezone is not None,
        )
        self._result.counts["blocks_read"] += 1
        self._result.pieces.append(block_piece(block, start, entry))

    def _audit_event(self, entry: Entry) -> None:
        counts = self._result.counts
        event = gotext.json_value(entry.text)
        request = read_audit_event(event) if isinstance(event, dict) else None
        if request is None:
            reason = "this audit event is cut short, changed, or not in Kubernetes' own form"
            self._unparsed(entry, without_bodies(entry.text), reason)
            return
        counts["audit_events"] += 1
        if self._rendering.trace is None:
            counts[_TRACES_NOT_WANTED] += 1
        elif event.get("stage") not in ("ResponseComplete", "Panic"):
            counts[_EARLY_AUDIT_EVENT] += 1
        elif piece := request_piece(request, entry):
            self._result.pieces.append(piece)
        else:
            counts[FAST_AUDIT_EVENT] += 1

    def _unparsed(self, entry: Entry, text: str, reason: str, kind: Any = "unparsed") -> None:
        if entry.already_sent:
            return
        self._result.counts["unparsed"] += 1
        if len(self._result.notices) < _MOST_NOTICES or kind != "unparsed":
            where = f"{entry.file.name}:{line_of(entry.position)}"
            remedy = "It is kept as a log record; the original file may have it whole."
            self._result.notices.append(Notice(kind, f"{where}: {reason}. {remedy}"))
        self._record(entry, Line(0, text, {"kapi2otel.unparsed": True}))

    def _record(self, entry: Entry, line: Line) -> None:
        if not entry.already_sent:
            self._add_records(entry, [(entry.time, *line)])

    def _add_records(
        self, entry: Entry, lines: Iterable[tuple[int, int, str, dict[str, Value]]]
    ) -> None:
        _, render, least_severity = self._rendering
        counts, source, since, until = self._result.counts, entry.source, self._since, self._until
        records = self._result.records.setdefault(source, [])
        may_name_a_request = entry.kind == "json" or "audit" in entry.text
        for time, severity, body, attributes in lines:
            if render is None or severity < least_severity:
                counts[_LOGS_NOT_WANTED] += 1
                continue
            if not since <= time <= until:
                counts[OUTSIDE_THE_WINDOW] += 1
                continue
            trace_id = None
            if may_name_a_request and (audit_id := named_audit_id(body, attributes)):
                trace_id = ids.linked_trace_id(audit_id, self._options.id_salt)
            record = LogRecord(time, severity, body, attributes, trace_id, source)
            if len(body) <= limits.BODY_CHARACTERS:
                records.append(render(record))
            else:
                records += map(render, _in_parts(record))


def _in_parts(record: LogRecord) -> Iterator[LogRecord]:
    for part, start in enumerate(range(0, len(record.body), limits.BODY_CHARACTERS), 1):
        body = record.body[start : start + limits.BODY_CHARACTERS]
        yield record._replace(body=body, attributes={**record.attributes, "kapi2otel.part": part})
