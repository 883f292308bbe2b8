"""Encoded spans, log records and points of metrics, and batches of them of bounded size."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Literal, NamedTuple

from kapi2otel.model.places import Source
from kapi2otel.model.records import LogRecord, Trace
from kapi2otel.model.requests import Records

OtlpSignal = Literal["traces", "logs", "metrics"]


class Metric(NamedTuple):
    """A cumulative counter, or a cumulative exponential histogram."""

    name: str
    unit: str
    description: str
    is_histogram: bool = False


class MetricOf(NamedTuple):
    source: Source
    metric: Metric


Owner = Source | MetricOf
Batch = dict[Owner, list[bytes]]


class Encoded(NamedTuple):
    traces: list[Batch]  # one for each trace
    logs: Batch
    points: Batch | None = None


@dataclass(frozen=True)
class Encoder:
    form: Literal["protobuf", "json"]
    encode_trace: Callable[[Trace], list[bytes]]
    encode_record: Callable[[LogRecord], bytes]

    def __call__(self, records: Records) -> Encoded:
        traces = [self.trace(request.trace) for request in records.requests if request.trace]
        logs: Batch = {}
        for source, same_source in groupby(records.logs, attrgetter("source")):
            logs.setdefault(source, []).extend(map(self.encode_record, same_source))
        return Encoded(traces, logs)

    def trace(self, trace: Trace) -> Batch:
        encoded = self.encode_trace(trace)
        if trace.spans[-1].source is None:  # spans of another service come last
            return {trace.source: encoded}
        batch: Batch = {}
        for span, item in zip(trace.spans, encoded, strict=True):
            batch.setdefault(span.source or trace.source, []).append(item)
        return batch


def size_of(batch: Batch) -> int:
    return sum(sum(map(len, items)) for items in batch.values())


def count_of(batch: Batch) -> int:
    return sum(map(len, batch.values()))


def halves(batch: Batch) -> tuple[Batch, Batch]:
    first: Batch = {}
    second: Batch = {}
    room = count_of(batch) // 2
    for source, items in batch.items():
        if room:
            first[source] = items[:room]
        if len(items) > room:
            second[source] = items[room:]
        room = max(0, room - len(items))
    return first, second


class Batcher:
    """Emits batches of at most `limit` bytes of items, unless one item is larger by itself."""

    def __init__(self, limit: int, emit: Callable[[Batch], None]) -> None:
        self._limit, self._emit = limit, emit
        self._batch: Batch = {}
        self._size = 0

    def add(self, batch: Batch) -> None:
        for source, items in batch.items():
            self._add(source, items)

    def _add(self, source: Owner, items: list[bytes]) -> None:
        size = sum(map(len, items))
        if size > self._limit and len(items) > 1:
            middle = len(items) // 2
            self._add(source, items[:middle])
            self._add(source, items[middle:])
            return
        if self._size + size > self._limit:
            self.flush()
        if source in self._batch:
            self._batch[source] += items
        else:
            self._batch[source] = list(items)
            self._size += 1_000  # room for its resource
        self._size += size

    def flush(self) -> None:
        batch, self._batch, self._size = self._batch, {}, 0
        if batch:
            self._emit(batch)
