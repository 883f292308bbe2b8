"""OTLP/JSON Lines: ids in hex, enums as integers, 64-bit integers as strings."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from kapi2otel.model.records import SEVERITY_NAMES, LogRecord, Span, Trace
from kapi2otel.model.text import Value
from kapi2otel.otlp.batches import Batch, Metric, MetricOf, OtlpSignal
from kapi2otel.otlp.protobuf import CUMULATIVE, PARENT_IS_KNOWN_LOCAL, SPAN_KINDS, STATUS_ERROR
from kapi2otel.otlp.resources import SCOPE, Resources

# The Collector's file receiver reads lines of up to 1 MiB.
LINE_BYTES = 512 * 1024

_KEYS = {
    "traces": (b"resourceSpans", b"scopeSpans", b"spans"),
    "logs": (b"resourceLogs", b"scopeLogs", b"logRecords"),
    "metrics": (b"resourceMetrics", b"scopeMetrics", b"metrics"),
}


@lru_cache(maxsize=4096, typed=True)
def _attribute(key: str, value: Value) -> dict[str, Any]:
    if isinstance(value, str):
        return {"key": key, "value": {"stringValue": value}}
    if isinstance(value, bool):
        return {"key": key, "value": {"boolValue": value}}
    if isinstance(value, int):
        return {"key": key, "value": {"intValue": str(value)}}
    return {"key": key, "value": {"doubleValue": value}}


def attributes_of(attributes: Mapping[str, Value]) -> list[dict[str, Any]]:
    return list(map(_attribute, attributes, attributes.values()))


_dump = msgspec.json.Encoder().encode


def encode_trace(trace: Trace) -> list[bytes]:
    return [_encode_span(trace.trace_id, span) for span in trace.spans]


def _encode_span(trace_id: str, span: Span) -> bytes:
    encoded: dict[str, Any] = {"traceId": trace_id, "spanId": span.span_id}
    if span.parent_id:
        encoded["parentSpanId"] = span.parent_id
    encoded |= {
        "name": span.name,
        "kind": SPAN_KINDS[span.kind],
        "startTimeUnixNano": str(span.start),
        "endTimeUnixNano": str(span.end),
        "attributes": attributes_of(span.attributes),
        "status": {} if span.error is None else {"message": span.error, "code": STATUS_ERROR},
        "flags": PARENT_IS_KNOWN_LOCAL,
    }
    if span.events:
        encoded["events"] = [
            {"timeUnixNano": str(time), "name": name, "attributes": attributes_of(attributes)}
            for time, name, attributes in span.events
        ]
    if span.links:
        encoded["links"] = [{"traceId": to.trace_id, "spanId": to.span_id} for to in span.links]
    return _dump(encoded)


def encode_record(record: LogRecord) -> bytes:
    time = str(record.time)
    encoded: dict[str, Any] = {"timeUnixNano": time, "observedTimeUnixNano": time}
    if record.severity:
        encoded["severityNumber"] = record.severity
        encoded["severityText"] = SEVERITY_NAMES[record.severity]
    encoded["body"] = {"stringValue": record.body}
    if record.attributes:
        encoded["attributes"] = attributes_of(record.attributes)
    if record.trace_id:
        encoded["traceId"] = record.trace_id
    return _dump(encoded)


def _metric(metric: Metric, points: list[bytes]) -> bytes:
    data = {"aggregationTemporality": CUMULATIVE, "dataPoints": list(map(msgspec.Raw, points))}
    kind = {"exponentialHistogram": data}
    if not metric.is_histogram:
        kind = {"sum": data | {"isMonotonic": True}}
    return _dump(
        {"name": metric.name, "description": metric.description, "unit": metric.unit} | kind
    )


def encode_line(signal: OtlpSignal, batch: Batch, resources: Resources) -> bytes:
    resources_key, scopes_key, items_key = _KEYS[signal]
    groups = []
    for source, items in batch.items():
        if isinstance(source, MetricOf):
            items = [_metric(source.metric, items)]
            source = source.source
        resource = _dump({"attributes": attributes_of(resources.attributes(source))})
        scoped = b'{"scope":%b,"%b":[%b]}' % (
            _dump(SCOPE._asdict()),
            items_key,
            b",".join(items),
        )
        groups.append(b'{"resource":%b,"%b":[%b]}' % (resource, scopes_key, scoped))
    return b'{"%b":[%b]}\n' % (resources_key, b",".join(groups))
