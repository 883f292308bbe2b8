"""The points of metrics, as OTLP protobuf and as OTLP/JSON.

Most series do not change in most minutes. So a point is encoded without its time, which comes last,
and the same bytes serve until it changes.
"""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from opentelemetry.proto.metrics.v1 import metrics_pb2

from kapi2otel.model.text import Value
from kapi2otel.otlp import jsonlines, protobuf
from kapi2otel.otlp.batches import Metric

SCALE = 3  # each bucket is 9% wider than the one before
_STAMP = struct.Struct("<BQ")


class Exemplar(NamedTuple):
    time: int
    value: float
    trace_id: str
    span_id: str


@dataclass(slots=True)
class Series:
    """The totals so far of one set of attributes."""

    metric: Metric
    attributes: Mapping[str, Value]
    start: int
    count: int = 0
    # Only of a histogram
    sum: float = 0.0
    zeros: int = 0
    first_bucket: int = 0
    buckets: list[int] = field(default_factory=list)

    def add_to_bucket(self, index: int, number: int) -> None:
        if not self.buckets:
            self.first_bucket = index
        if index < self.first_bucket:
            self.buckets[:0] = [0] * (self.first_bucket - index)
            self.first_bucket = index
        place = index - self.first_bucket
        self.buckets += [0] * (place + 1 - len(self.buckets))
        self.buckets[place] += number


def _as_protobuf(series: Series, exemplar: Exemplar | None) -> bytes:
    if not series.metric.is_histogram:
        number = metrics_pb2.NumberDataPoint(start_time_unix_nano=series.start, as_int=series.count)
        point = number.SerializeToString() + protobuf.attributes_at(b"\x3a", series.attributes)
        return protobuf.opened_field(b"\x0a", point, _STAMP.size)
    histogram = metrics_pb2.ExponentialHistogramDataPoint(
        start_time_unix_nano=series.start,
        count=series.count,
        sum=series.sum,
        scale=SCALE,
        zero_count=series.zeros,
    )
    histogram.positive.offset = series.first_bucket
    histogram.positive.bucket_counts.extend(series.buckets)
    if exemplar:
        histogram.exemplars.add(
            time_unix_nano=exemplar.time,
            as_double=exemplar.value,
            trace_id=bytes.fromhex(exemplar.trace_id),
            span_id=bytes.fromhex(exemplar.span_id),
        )
    point = histogram.SerializeToString() + protobuf.attributes_at(b"\x0a", series.attributes)
    return protobuf.opened_field(b"\x0a", point, _STAMP.size)


def _as_json(series: Series, exemplar: Exemplar | None) -> bytes:
    point: dict[str, Any] = {
        "attributes": jsonlines.attributes_of(series.attributes),
        "startTimeUnixNano": str(series.start),
    }
    if series.metric.is_histogram:
        buckets = {"offset": series.first_bucket, "bucketCounts": list(map(str, series.buckets))}
        point |= {"count": str(series.count), "sum": series.sum, "scale": SCALE}
        point |= {"zeroCount": str(series.zeros), "positive": buckets}
    else:
        point["asInt"] = str(series.count)
    if exemplar:
        time, value, trace_id, span_id = exemplar
        point["exemplars"] = [
            {"timeUnixNano": str(time), "asDouble": value, "traceId": trace_id, "spanId": span_id}
        ]
    return msgspec.json.encode(point).removesuffix(b"}")


class PointEncoder(NamedTuple):
    without_time: Callable[[Series, Exemplar | None], bytes]
    time: Callable[[int], bytes]


POINT_ENCODERS = {
    "protobuf": PointEncoder(_as_protobuf, lambda time: _STAMP.pack(0x19, time)),
    "json": PointEncoder(_as_json, lambda time: b',"timeUnixNano":"%d"}' % time),
}
