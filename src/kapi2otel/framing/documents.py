"""JSON documents: finding the records in whatever an API has put around them."""

import json
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from kapi2otel import limits
from kapi2otel.formats.catalog import ANCHOR
from kapi2otel.sources.compression import Damaged

_LISTS = (
    "events",
    "logEvents",
    "records",
    "results",
    "result",
    "entries",
    "items",
    "hits",
    "tables",
)
_WAYS_TO_A_LIST = (*_LISTS, "rows", "values", "data")
# After any title, a document whose first line does not end it or that begins with such a list.
DOCUMENT_START = re.compile(
    rf"(?:\s*+(?![\[{{]|.*(?:{ANCHOR.pattern})).{{1,300}}\n){{0,5}}"
    r'\s*(?:\[\s*(?:\[\s*\{|\{\s*")|\{[ \t\r]*\n\s*"'
    rf'|\{{(?:[^\n\[]|\[\]){{0,500}}"(?:{"|".join(_LISTS)})": ?\[)'
)
_VALUE = re.compile(r'\{\s*(?:["}]|\Z)|\[\s*(?:[\[{\]]|\Z)')
_FIRST_RECORD = re.compile(r"\[\s*(?=[\[{])")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_BETWEEN_PARTS = re.compile(r"[\s,:]*")
_CUT_NUMBER = re.compile(r"(?<=\d)[.eE+-]*\Z")
_decode = json.JSONDecoder(strict=False).raw_decode

# The first line of a document and some of its records, or None while a pipe is quiet.
Found = tuple[int, Iterator[Any] | None]
# Puts a value back in what is around it, which can name its columns or its stream.
Wrap = Callable[[Any], Any]


def read_documents(texts: Iterable[str]) -> Iterator[Found]:
    return _Reader(texts).read()


class _Reader:
    """Decodes each value whole, and takes apart one that is too large for that."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = iter(texts)
        self._text, self._at, self._line = "", 0, 1
        self._first_line = 1  # of the document that is being taken apart
        self._held = 0  # characters taken from it since its last record
        self._was_quiet = False

    def read(self) -> Iterator[Found]:
        while True:
            self._move_to(_skip(self._text, self._at))
            for document, end in _values(self._text, self._at):
                yield self._line, records_in(document)
                self._move_to(end)
            if self._in_hand() > limits.WHOLE_DOCUMENT:
                self._first_line, self._held = self._line, 0
                rest = yield from self._value(lambda document: document, 0)
                yield self._first_line, records_in(rest)
            elif not (yield from self._read_more(limits.WHOLE_DOCUMENT)):
                break
        if self._in_hand():
            yield self._line, _salvage(self._text[self._at :])
        if _VALUE.match(self._text, self._at):
            raise Damaged(f"the JSON document at line {self._line} is cut short or invalid")

    def _value(self, wrap: Wrap | None = None, depth: int = 0) -> Generator[Found, None, Any]:
        """Return the next value, less the records that were yielded. Without `wrap` it has none."""
        first = yield from self._peek()
        wrap = wrap if first in "[{" and depth < limits.ENVELOPE_DEPTH else None
        ceiling = limits.WHOLE_DOCUMENT if wrap else 2 * limits.ENTRY_CHARACTERS - self._held
        problem = "has a record that is past the limit, or no list of records"
        while ceiling > 0:
            try:
                value, end = _decode(self._text, self._at)
                if not _CUT_NUMBER.match(self._text, end):
                    self._move_to(end)
                    return value
            except (ValueError, RecursionError) as error:
                if not _may_be_cut(error):
                    problem = f"is invalid ({getattr(error, 'msg', error)})"
                    break
            if self._in_hand() > ceiling:
                break
            if not (yield from self._read_more(ceiling)):
                problem = "is cut short"
                break
        if not wrap:
            raise Damaged(f"the JSON document at line {self._first_line} {problem}")
        self._move_to(self._at + 1)
        rest = yield from (self._list if first == "[" else self._object)(wrap, depth + 1)
        self._move_to(self._at + 1)
        return rest

    def _list(self, wrap: Wrap, depth: int) -> Generator[Found, None, Any]:
        def wrap_item(item: Any) -> Any:
            return wrap([item])

        while (first := (yield from self._peek())) != "]":
            # A list in a list is one row.
            item = yield from self._value(wrap_item if first == "{" else None, depth)
            yield self._first_line, records_in(wrap_item(item))
            self._held = 0
        return []

    def _object(self, wrap: Wrap, depth: int) -> Generator[Found, None, Any]:
        def wrap_field(value: Any) -> Any:
            return wrap(fields | {key: value})

        fields: dict[str, Any] = {}
        while (yield from self._peek()) != "}":
            key = str((yield from self._value()))
            may_hold_records = key in _WAYS_TO_A_LIST and not _is_a_record(fields)
            fields[key] = yield from self._value(wrap_field if may_hold_records else None, depth)
        return fields

    def _peek(self) -> Generator[Found, None, str]:
        """Move to the next part of a value, and return its first character."""
        while True:
            self._move_to(_skip(self._text, self._at, _BETWEEN_PARTS))
            if self._in_hand():
                return self._text[self._at]
            if not (yield from self._read_more(0)):
                raise Damaged(f"the JSON document at line {self._first_line} is cut short")

    def _read_more(self, ceiling: int) -> Generator[Found, None, bool]:
        """Add to the text in hand. Return False if the input had no more."""
        pieces, size = [self._text[self._at :]], self._in_hand()
        # Waiting for twice as much before each new attempt keeps a document linear.
        enough = min(2 * size, ceiling)
        if self._was_quiet:  # said only now, after the records that had come before it
            self._was_quiet = False
            yield self._line, None
        for text in self._texts:
            if text:
                pieces.append(text)
                size += len(text)
            elif len(pieces) == 1:
                yield self._line, None
            else:
                self._was_quiet = True
            if size > enough or self._was_quiet:
                break
        self._text, self._at = "".join(pieces), 0
        return len(pieces) > 1

    def _in_hand(self) -> int:
        return len(self._text) - self._at

    def _move_to(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._held += end - self._at
        self._at = end


def _may_be_cut(error: Exception) -> bool:
    """Tell whether more text could mend this. The error is at the start of a string or a word."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated") or len(error.doc) - error.pos <= len("-Infinity")


def _values(text: str, start: int) -> Iterator[tuple[Any, int]]:
    """Yield each whole value, or line of other text, and where the next begins."""
    value: Any
    while (start := _skip(text, start)) < len(text):
        if _VALUE.match(text, start):
            try:
                value, start = _decode(text, start)
            except (ValueError, RecursionError):
                return
        elif (end := text.find("\n", start)) < 0:
            return
        else:
            value, start = text[start:end], end
        yield value, _skip(text, start)


def _skip(text: str, start: int, between: re.Pattern[str] = _BETWEEN_VALUES) -> int:
    gap = between.match(text, start)
    return gap.end() if gap else start


def _salvage(text: str) -> Iterator[Any]:
    """Yield the whole records of a broken document, and then its other lines as they are."""
    start = 0
    if text.startswith(("{", "[")) and (first := _FIRST_RECORD.search(text)):
        for record, start in _values(text, first.end()):  # noqa: B007
            yield from records_in(record)
    yield from text[start:].splitlines()


def records_in(value: Any, depth: int = 0) -> Iterator[Any]:
    if depth < limits.ENVELOPE_DEPTH and isinstance(value, list):
        if value and all(isinstance(c, dict) and c.keys() == {"field", "value"} for c in value):
            yield {str(cell["field"]): cell["value"] for cell in value}  # a Logs Insights row
        else:
            for item in value:
                yield from records_in(item, depth + 1)
    elif depth < limits.ENVELOPE_DEPTH and (inside := _list_in(value)) is not None:
        yield from records_in(inside, depth + 1)
    else:
        yield value


def _is_a_record(fields: dict[str, Any]) -> bool:
    return "msg" in fields or "auditID" in fields


def _list_in(value: Any) -> Any:
    if not isinstance(value, dict) or _is_a_record(value):
        return None
    match value:
        case {"columns": list(columns), "rows": list(rows)}:  # Azure Log Analytics
            names = [str(column.get("name")) for column in columns if isinstance(column, dict)]
            return [dict(zip(names, row, strict=False)) for row in rows if isinstance(row, list)]
        case {"data": {"result": list(streams)}}:  # Loki's API
            return streams
        case {"stream": dict(labels), "values": list(rows)}:
            rows = [row for row in rows if isinstance(row, list) and len(row) > 1]
            return [{"labels": labels, "timestamp": row[0], "line": row[1]} for row in rows]
    inside = next((value[name] for name in _LISTS if name in value), None)
    if isinstance(inside, list) and "logStream" in value:  # CloudWatch names the stream once
        stream = {"logStreamName": value["logStream"]}
        return [stream | item if isinstance(item, dict) else item for item in inside]
    return inside if isinstance(inside, list | dict) else None
