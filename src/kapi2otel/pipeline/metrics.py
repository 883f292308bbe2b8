"""Counting the store's requests by the minute, in the way that Prometheus adds up exactly.

Each series begins with a zero, and then has a point in every minute. Otherwise it loses counts.
"""

import hashlib
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.model.places import Source
from kapi2otel.model.routes import METHODS
from kapi2otel.model.text import Value
from kapi2otel.model.units import HOUR, MINUTE, MS, SECOND
from kapi2otel.options import Options
from kapi2otel.otlp.batches import Batch, Metric, MetricOf
from kapi2otel.otlp.metrics import SCALE, Exemplar, PointEncoder, Series
from kapi2otel.store.database import Store

_LONGEST_FILLED = HOUR // MINUTE  # minutes with no request at all. Inputs may be years apart
_OUTCOME = """CASE WHEN status = 429 THEN 'throttled' WHEN status >= 500 THEN 'failed'
    WHEN status >= 400 THEN 'refused' ELSE 'served' END"""
_STATUS = "http.response.status_code"
_OPERATION = {"verb": "verb", "resource": "resource", _STATUS: "status::VARCHAR"}


class _Counted(NamedTuple):
    metric: Metric
    attributes: dict[str, str]  # each as SQL
    where: str = "true"


_COUNTED = [
    _Counted(Metric("kapi2otel.requests", "{request}", "Requests that ended"), _OPERATION),
    _Counted(
        Metric("kapi2otel.user.requests", "{request}", "Requests that ended, by who made them"),
        {
            "user.name": "if(user ^@ 'system:node:', 'system:node:*', user)",
            "kapi2otel.outcome": _OUTCOME,
        },
    ),
    _Counted(
        Metric("http.server.request.duration", "s", "Duration of HTTP server requests.", True),
        _OPERATION,
        where="latency IS NOT NULL",
    ),
]
_WHOLE = "requests WHERE is_logged_whole"
_PERIOD = f'SELECT arg_min((start, audit_id), ("end", id)), max("end") FROM {_WHOLE}'
# The busiest sets of attributes have a series each, and the rest share one.
_SERIES = f"""
SELECT {{number}} AS metric, hash(service, instance, {{values}}) AS own, service, instance,
    row_number() OVER (PARTITION BY service, instance ORDER BY count(*) DESC, {{values}}) AS rank,
    if(rank <= {limits.SERIES}, [{{values}}], NULL) AS its_values,
    hash({{number}}, service, instance, its_values) AS series
FROM {_WHOLE} AND {{where}} GROUP BY service, instance, {{values}}
"""
_BUCKET = f"if(latency > 0, ceil(log2(latency / {SECOND}) * {2**SCALE})::INT - 1, NULL)"
_POINTS = f"""
SELECT minute, series, sum(requests)::BIGINT, {{of_a_histogram}}
FROM (
    SELECT "end" // {MINUTE} AS minute, hash(service, instance, {{values}}) AS own,
        {{bucket}} AS bucket, count(*) AS requests, sum(latency) AS took,
        max((latency, "end", trace_id, span_id)) FILTER (trace_id <> '') AS slowest
    FROM {_WHOLE} AND {{where}} GROUP BY ALL
) JOIN series USING (own) WHERE metric = {{number}} GROUP BY minute, series
"""
_OF_A_HISTOGRAM = f"sum(took) / {SECOND}, list((bucket, requests)), max(slowest)"


class Points:
    """The series of a store, as they stand at some minute."""

    def __init__(
        self, store: Store, options: Options, encoder: PointEncoder, moved: Callable[[int], int]
    ) -> None:
        self._store, self._options, self._encoder, self._moved = store, options, encoder, moved
        self._series: dict[int, Series] = {}
        self._encoded: dict[MetricOf, dict[int, bytes]] = {}
        self._owners: dict[int, MetricOf] = {}
        self._attributes: dict[int, dict[str, Value]] = {}
        self._with_an_exemplar: list[int] = []
        self._stamp = 0

    def by_minute(self, *, with_exemplars: bool) -> Iterator[Batch]:
        """Yield every series' point for each minute, the oldest first."""
        ((first_request, end),) = self._store.all(_PERIOD)
        if end is None:
            return
        self._find_series(first_request)
        reached = None
        for minute, rows in groupby(self._store.each(_all_points()), itemgetter(0)):
            if reached:
                idle = range(reached, minute)
                for each in idle if len(idle) <= _LONGEST_FILLED else idle[:1]:
                    yield self._batch(each * MINUTE)
            changes = list(rows)
            for _, key, *_ in changes:
                if key not in self._series:
                    self._begin(key, minute * MINUTE)
            yield self._batch(minute * MINUTE)
            for _, key, *change in changes:
                self._add(key, *change, with_exemplars=with_exemplars)
            reached = minute + 1
        yield self._batch(end)  # not the minute's end, which a log that grows will say otherwise

    def _find_series(self, first_request: object) -> None:
        queries = [_SERIES.format(**_parts(number)) for number in range(len(_COUNTED))]
        self._store.run(f"CREATE TEMP TABLE series AS {' UNION ALL '.join(queries)}")
        rows = self._store.all(
            "SELECT DISTINCT series, metric, service, instance, its_values FROM series ORDER BY ALL"
        )
        # Where some were capped, a longer log may choose others, and so must be another import.
        is_capped = any(values is None for *_, values in rows)
        options = self._options
        facts = first_request, options.id_salt, options.select.as_flags(), is_capped and rows
        secret = options.redact.key if options.redact else b""
        name = hashlib.blake2b(ascii(facts).encode(), key=secret, digest_size=4).hexdigest()
        for key, number, service, instance, values in rows:
            counted = _COUNTED[number]
            self._owners[key] = MetricOf(Source(instance, service), counted.metric)
            self._attributes[key] = _attributes(counted, values) | {"kapi2otel.import": name}

    def _begin(self, key: int, time: int) -> None:
        owner = self._owners[key]
        self._series[key] = Series(owner.metric, self._attributes[key], self._next_stamp(time))
        self._encoded.setdefault(owner, {})
        self._encode(key)

    def _add(
        self,
        key: int,
        requests: int,
        seconds: float | None,
        buckets: list[tuple[int | None, int]] | None,
        slowest: tuple[int, int, str, str] | None,
        *,
        with_exemplars: bool,
    ) -> None:
        series, exemplar = self._series[key], None
        series.count += requests
        series.sum += seconds or 0
        for index, number in buckets or ():
            if index is None:
                series.zeros += number
            else:
                series.add_to_bucket(index, number)
        if slowest and with_exemplars:
            latency, time, *ids = slowest
            exemplar = Exemplar(self._moved(time), latency / SECOND, *ids)
            self._with_an_exemplar.append(key)
        self._encode(key, exemplar)

    def _encode(self, key: int, exemplar: Exemplar | None = None) -> None:
        encoded = self._encoder.without_time(self._series[key], exemplar)
        self._encoded[self._owners[key]][key] = encoded

    def _next_stamp(self, time: int) -> int:
        """Prometheus keeps milliseconds, and a replay may bring two minutes closer than that."""
        return max(self._moved(time), self._stamp + MS)

    def _batch(self, time: int) -> Batch:
        self._stamp = self._next_stamp(time)
        stamp = self._encoder.time(self._stamp)
        batch: Batch = {
            owner: [point + stamp for point in points.values()]
            for owner, points in self._encoded.items()
        }
        while self._with_an_exemplar:  # it is of that one minute
            self._encode(self._with_an_exemplar.pop())
        return batch


def _parts(number: int) -> dict[str, object]:
    counted = _COUNTED[number]
    is_histogram = counted.metric.is_histogram
    return {
        "number": number,
        "values": ", ".join(counted.attributes.values()),
        "where": counted.where,
        "bucket": _BUCKET if is_histogram else "NULL",
        "of_a_histogram": _OF_A_HISTOGRAM if is_histogram else "NULL, NULL, NULL",
    }


def _all_points() -> str:
    queries = [_POINTS.format(**_parts(number)) for number in range(len(_COUNTED))]
    return f"{' UNION ALL '.join(queries)} ORDER BY 1, 2"


def _attributes(counted: _Counted, values: list[str | None] | None) -> dict[str, Value]:
    if values is None:
        return {"otel.metric.overflow": True}
    pairs = zip(counted.attributes, values, strict=True)
    attributes: dict[str, Value] = {key: value for key, value in pairs if value}
    status = int(attributes.get(_STATUS, 0))
    if status:
        attributes[_STATUS] = status
    if counted.metric.is_histogram:  # what the conventions require
        verb = str(attributes.get("verb")).upper()
        attributes |= {"http.request.method": METHODS.get(verb, "_OTHER"), "url.scheme": "https"}
        attributes |= {"error.type": str(status)} if status >= 500 else {}
    return attributes
