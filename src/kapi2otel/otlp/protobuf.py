"""OTLP protobuf, written straight to bytes.

Most attributes repeat, so their encodings are cached, which message objects do not allow. A test
holds the result equal to the official encoder's. Field numbers are those of opentelemetry-proto.
"""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache

from kapi2otel.model.places import Source
from kapi2otel.model.records import (
    SEVERITY_NAMES,
    CodePlace,
    LogRecord,
    Span,
    SpanEvent,
    SpanLink,
    Trace,
)
from kapi2otel.model.text import Value
from kapi2otel.otlp.batches import Batch, Metric, MetricOf

SPAN_KINDS = {"internal": 1, "server": 2, "client": 3}
STATUS_ERROR, CUMULATIVE = 2, 2
PARENT_IS_KNOWN_LOCAL = 0x100  # the span flag that the SDK sets

_SPAN_TIMES = struct.Struct("<BBBQBQ").pack
_RECORD_TIMES = struct.Struct("<BQBQ").pack
_DOUBLE = struct.Struct("<d").pack
_SPAN_FLAGS = b"\x85\x01" + struct.pack("<I", PARENT_IS_KNOWN_LOCAL)


def _varint(number: int) -> bytes:
    encoded = []
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def _field(tag: bytes, content: bytes) -> bytes:
    return tag + _varint(len(content)) + content


def _attribute(tag: bytes, key: str, value: Value) -> bytes:
    if isinstance(value, str):
        text = value.encode()
        return _before_text(tag, key, len(text)) + text
    if isinstance(value, float):
        return _before_number(tag, key, b"\x21", 8) + _DOUBLE(value)
    kind, number = b"\x10" if isinstance(value, bool) else b"\x18", _varint(value % 2**64)
    return _before_number(tag, key, kind, len(number)) + number


def _pair(tag: bytes, key: str, value: bytes) -> bytes:
    return _field(tag, _field(b"\x0a", key.encode()) + _field(b"\x12", value))


# All that comes before a value depends only on its length.


@lru_cache(maxsize=4096)
def _before_text(tag: bytes, key: str, size: int) -> bytes:
    return _pair(tag, key, _field(b"\x0a", bytes(size)))[: -size or None]


@lru_cache(maxsize=1024)
def _before_number(tag: bytes, key: str, kind: bytes, size: int) -> bytes:
    return _pair(tag, key, kind + bytes(size))[:-size]


@lru_cache(maxsize=4096)
def _before_body(severity: int, size: int) -> bytes:
    name = SEVERITY_NAMES[severity].encode()
    level = b"\x10" + _varint(severity) + _field(b"\x1a", name) if severity else b""
    return level + _field(b"\x2a", _field(b"\x0a", bytes(size)))[: -size or None]


@lru_cache(maxsize=4096)
def _before_item(size: int) -> bytes:
    return b"\x12" + _varint(size)


@lru_cache(maxsize=1024)
def _name(name: str) -> bytes:
    return _field(b"\x2a", name.encode())


class _Attributes(dict[tuple[str, Value], bytes]):
    """Encoded attributes, by key and value."""

    def __init__(self, tag: bytes) -> None:
        self._tag = tag

    def __missing__(self, pair: tuple[str, Value]) -> bytes:
        key, value = pair
        encoded = _attribute(self._tag, key, value)
        # As keys 1, 1.0 and True are equal, so a number is kept only where its type is certain.
        if isinstance(value, str) or key == "code.line.number":
            if len(self) >= 4096:
                self.clear()
            self[pair] = encoded
        return encoded


_span_attribute = _Attributes(b"\x4a").__getitem__
_record_attribute = _Attributes(b"\x32").__getitem__


def _of_a_record(attributes: Mapping[str, Value]) -> bytes:
    return b"".join(map(_record_attribute, attributes.items()))


_code_place = lru_cache(maxsize=4096)(_of_a_record)


def encode_trace(trace: Trace) -> list[bytes]:
    """Return each span as a field of ScopeSpans."""
    trace_id = b"\x0a\x10" + bytes.fromhex(trace.trace_id)
    return [_encode_span(trace_id, span) for span in trace.spans]


def _encode_span(trace_id: bytes, span: Span) -> bytes:
    span_id, parent_id, name, kind, start, end, attributes, error, _, events, links, _ = span
    parts = [
        trace_id,
        bytes.fromhex(f"1208{span_id}2208{parent_id}" if parent_id else f"1208{span_id}"),
        _name(name),
        _SPAN_TIMES(0x30, SPAN_KINDS[kind], 0x39, start, 0x41, end),
        *map(_span_attribute, attributes.items()),
    ]
    if events or links:
        parts += [*map(_event, events), *map(_link, links)]
    parts += (b"\x7a\x00" if error is None else _error_status(error), _SPAN_FLAGS)
    encoded = b"".join(parts)
    return _before_item(len(encoded)) + encoded


def _event(event: SpanEvent) -> bytes:
    parts = [b"\x09" + struct.pack("<Q", event.time), _field(b"\x12", event.name.encode())]
    parts += [_attribute(b"\x1a", *pair) for pair in event.attributes.items()]
    return _field(b"\x5a", b"".join(parts))


def _link(link: SpanLink) -> bytes:
    return _field(b"\x6a", bytes.fromhex(f"0a10{link.trace_id}1208{link.span_id}"))


def _error_status(error: str) -> bytes:
    return _field(b"\x7a", _field(b"\x12", error.encode()) + bytes([0x18, STATUS_ERROR]))


def encode_record(record: LogRecord) -> bytes:
    """Return a log record as a field of ScopeLogs."""
    time, severity, body, attributes, trace_id, _, _, _, _, _ = record
    text = body.encode()
    encoded = _RECORD_TIMES(0x09, time, 0x59, time) + _before_body(severity, len(text)) + text
    if type(attributes) is CodePlace:
        encoded += _code_place(attributes)
    else:
        encoded += _of_a_record(attributes)
    if trace_id:
        encoded += b"\x4a\x10" + bytes.fromhex(trace_id)
    return _before_item(len(encoded)) + encoded


def attributes_at(tag: bytes, attributes: Mapping[str, Value]) -> bytes:
    return b"".join([_any_attribute(tag, *pair) for pair in attributes.items()])


_any_attribute = lru_cache(maxsize=4096, typed=True)(_attribute)


def opened_field(tag: bytes, beginning: bytes, rest: int) -> bytes:
    """Return the start of a field, of which `rest` bytes are still to come."""
    return tag + _varint(len(beginning) + rest) + beginning


def _before_points(metric: Metric, size: int) -> bytes:
    texts = zip(
        (b"\x0a", b"\x12", b"\x1a"), (metric.name, metric.description, metric.unit), strict=True
    )
    names = b"".join(_field(tag, text.encode()) for tag, text in texts)
    if metric.is_histogram:
        data = opened_field(b"\x52", bytes([0x10, CUMULATIVE]), size)
    else:
        data = opened_field(b"\x3a", bytes([0x10, CUMULATIVE, 0x18, True]), size)  # is_monotonic
    return opened_field(b"\x12", names + data, size)


def encode_request(
    batch: Batch, resource: Callable[[Source], Mapping[str, Value]], scope: tuple[str, str]
) -> bytes:
    """Wrap encoded items in an export request; the wrapping is the same for every signal."""
    name, version = scope
    scope_field = _field(
        b"\x0a", _field(b"\x0a", name.encode()) + _field(b"\x12", version.encode())
    )
    parts = []
    for owner, items in batch.items():
        # The items are most of the request, so they are copied only once.
        size, head = sum(map(len, items)), scope_field
        if isinstance(owner, MetricOf):
            head += _before_points(owner.metric, size)
            owner = owner.source
        head = _field(b"\x0a", attributes_at(b"\x0a", resource(owner))) + opened_field(
            b"\x12", head, size
        )
        parts += [opened_field(b"\x0a", head, size), *items]
    return b"".join(parts)
