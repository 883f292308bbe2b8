"""JSON documents: finding the records in whatever an API has put around them."""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from itertools import chain
from typing import Any

from kapi2otel import limits
from kapi2otel.formats.catalog import ANCHOR
from kapi2otel.framing.large_document import LargeDocument
from kapi2otel.sources.compression import CHUNK, Damaged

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
# After any title, a document whose first line does not end it or that begins with such a list.
DOCUMENT_START = re.compile(
    rf"(?:\s*+(?![\[{{]|.*(?:{ANCHOR.pattern})).{{1,300}}\n){{0,5}}"
    r'\s*(?:\[\s*(?:\[\s*\{|\{\s*")|\{[ \t\r]*\n\s*"'
    rf'|\{{(?:[^\n\[]|\[\]){{0,500}}"(?:{"|".join(_LISTS)})": ?\[)'
)
_VALUE = re.compile(r'\{\s*(?:["}]|\Z)|\[\s*(?:[\[{\]]|\Z)')
_FIRST_RECORD = re.compile(r"\[\s*(?=[\[{])")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
_decode = json.JSONDecoder(strict=False).raw_decode


def read_documents(texts: Iterable[str]) -> Iterator[tuple[int, Iterator[Any] | None]]:
    """Yield the line and the records of each document in turn, or None while a pipe is quiet."""
    texts = iter(texts)
    line, pieces, size, enough = 1, list[str](), 0, 0
    for text in texts:
        pieces += [text] if text else []
        size += len(text)
        # Waiting for twice as much before each new attempt keeps a document linear.
        if size > min(enough, limits.WHOLE_DOCUMENT) or (not text and len(pieces) > 1):
            buffer, start = "".join(pieces), 0
            for document, end in _values(buffer, 0):
                yield line, records_in(document)
                line, start = line + buffer.count("\n", start, end), end
            rest = buffer[start:]
            if len(rest) > limits.WHOLE_DOCUMENT:
                line, rest = yield from _stream(line, chain([rest], texts))
            pieces, size, enough = [rest], len(rest), 2 * len(rest)
        if not text:
            yield line, None
    buffer, start = "".join(pieces), 0
    for document, end in _values(buffer, 0):
        yield line, records_in(document)
        line, start = line + buffer.count("\n", start, end), end
    if buffer[start:].strip():
        yield line, _salvage(buffer[start:])
    if _VALUE.match(buffer, start):
        raise Damaged(f"the JSON document at line {line} is cut short or invalid")


def _stream(
    first_line: int, texts: Iterator[str]
) -> Generator[tuple[int, Iterator[Any] | None], None, tuple[int, str]]:
    """Read one large document. Return the line after it, and the text that was read beyond."""
    document = LargeDocument({*_LISTS, "rows", "values", "data"}, records_in)
    line = first_line
    for text in texts:
        start = 0
        while start < len(text):
            # It is fed by the line, since the library does not say where a document ended.
            end = min(text.find("\n", start) + 1 or len(text), start + CHUNK)
            records: list[Any] = []
            try:
                records += document.feed(text[start:end])
            except ValueError as error:
                yield first_line, iter(records)
                raise Damaged(f"the JSON document at line {first_line} {error}") from None
            if records:
                yield first_line, iter(records)
            line, start = line + (text[end - 1] == "\n"), end
            if document.is_over:
                return line, text[end:]
    raise Damaged(f"the JSON document at line {first_line} is cut short")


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


def _skip(text: str, start: int) -> int:
    gap = _BETWEEN_VALUES.match(text, start)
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


def _list_in(value: Any) -> Any:
    if not isinstance(value, dict) or "msg" in value or "auditID" in value:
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
