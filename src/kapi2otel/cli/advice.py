"""After a delivery: links to the traces, and the traps of backends with default settings."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from kapi2otel.delivery.endpoints import Endpoint
from kapi2otel.model import words
from kapi2otel.model.units import DAY, MINUTE, MS
from kapi2otel.pipeline.summary import NamedTrace

_LISTED, _NAMED, _MOST_INCIDENTS = 100, 3, 10
_JAEGER_UI_PORT = 16686
_JAEGER_MEMORY_TRACES = 100_000
_TEMPO_INDEXED = 2 * MINUTE
# Tempo holds a trace for some seconds after its last span, and drops new ones past this many.
_TEMPO_LIVE_TRACES = 10_000
_SAFE_RATE = 1_000


class Search(NamedTuple):
    ui_url: str
    service: str

    def link(self, start: int, end: int, at_least: int = 0) -> str:
        """The times are whole minutes, since Jaeger's form cuts them so when it is used."""
        query: dict[str, object] = {
            "service": self.service,
            "start": start // MINUTE * MINUTE // 1000,
            "end": (end // MINUTE + 1) * MINUTE // 1000,
            "lookback": "custom",
            "limit": 2 * _LISTED,
        }
        if at_least >= MS:
            query["minDuration"] = f"{at_least // MS}ms"
        return f"{self.ui_url}/search?{urlencode(query)}"


def likely_ui(endpoint: Endpoint) -> str | None:
    host = urlsplit(endpoint.url).hostname or ""
    ui_url = f"http://{f'[{host}]' if ':' in host else host}:{_JAEGER_UI_PORT}"
    return ui_url if endpoint.is_loopback else None


def links(search: Search, period: tuple[int, int], slowest: Sequence[NamedTrace]) -> list[str]:
    # Jaeger lists the latest traces, so only a least duration brings out the slowest.
    at_least = slowest[-1].duration if len(slowest) >= _LISTED else 0
    return [f"  {search.link(*period, at_least)}  (sort it by Longest First)"] + [
        f"  {search.ui_url}/trace/{id_}  {words.format_duration(time)}  {name}"
        for time, id_, name in slowest[:_NAMED]
    ]


def incident_links(ui_url: str, incidents: Sequence[NamedTrace]) -> list[str]:
    return [
        f"  {ui_url}/trace/{id_}  incident: {title}"
        for _, id_, title in incidents[:_MOST_INCIDENTS]
    ]


def dashboard_link(url: str, first: int, last: int) -> str:
    query = urlencode({"from": (first - MINUTE) // MS, "to": (last + MINUTE) // MS})
    return f"In Grafana: {url}/d/kapi2otel-slow-requests?{query}"


def ids_alone(slowest: Sequence[NamedTrace]) -> list[str]:
    lines = [
        f"  {id_}  {words.format_duration(time)}  {name}" for time, id_, name in slowest[:_NAMED]
    ]
    return ["The slowest traces (--ui-url makes these links to Jaeger):", *lines] if lines else []


def too_old_for_tempo(age: int, length: int, *, replayed: bool) -> Iterator[str]:
    """`age` is that of the oldest data when it was sent, and `length` the time that it covers."""
    if age <= _TEMPO_INDEXED:
        return
    speed = max(2, math.ceil(length / MINUTE))
    remedy = f"replay --speed {speed}" if replayed or length > _TEMPO_INDEXED else "replay"
    if length > DAY:
        remedy = "replay --since 2m"
    yield (
        "If it is Tempo: one with default settings indexes only the last two minutes, and hides "
        f"or deletes older traces though it accepts them. For that, use `kapi2otel {remedy}`. "
        "The bundled Grafana stack keeps them."
    )


def too_many(traces: int, seconds: float) -> Iterator[str]:
    if traces > _TEMPO_LIVE_TRACES and traces / seconds > 1.1 * _SAFE_RATE:
        yield (
            f"{traces:,} traces went out in {seconds:.0f} s. A default Tempo silently drops "
            f"those past {_TEMPO_LIVE_TRACES:,} at once; for that, add --max-rate {_SAFE_RATE}."
        )
    if traces > _JAEGER_MEMORY_TRACES:
        yield (
            f"Jaeger's memory store keeps only the last {_JAEGER_MEMORY_TRACES:,} of these "
            f"{traces:,} traces. Send fewer with --min-duration, --since and --until."
        )
