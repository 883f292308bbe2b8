"""After a delivery: links to the traces, and the traps of backends with default settings."""

import math
from collections.abc import Iterator, Sequence
from urllib.parse import urlencode, urlsplit

from kapi2otel.delivery.endpoints import Endpoint
from kapi2otel.model.units import MINUTE
from kapi2otel.report import words

_JAEGER_UI_PORT = 16686
_JAEGER_MEMORY_TRACES = 100_000
_TEMPO_INDEXED = 2 * MINUTE
# Tempo holds a trace for some seconds after its last span, and drops new ones past this many.
_TEMPO_LIVE_TRACES = 10_000
_SAFE_RATE = 1_000


def links(
    endpoint: Endpoint,
    ui_url: str | None,
    service: str,
    period: tuple[int, int],
    slowest: Sequence[tuple[int, str, str]],
) -> list[str]:
    if ui_url:
        base, lines = ui_url, ["In Jaeger:"]
    elif endpoint.is_loopback:
        host = urlsplit(endpoint.url).hostname or ""
        base = f"http://{f'[{host}]' if ':' in host else host}:{_JAEGER_UI_PORT}"
        lines = ["If the backend is Jaeger (otherwise see --ui-url):"]
    else:
        lines = ["The slowest traces (--ui-url makes these links to Jaeger):"]
        return lines + [
            f"  {id_}  {words.nanoseconds(time)}  {name}" for time, id_, name in slowest
        ]
    start, end = period[0] // 1000, (period[1] + 999) // 1000
    query = {"service": service, "start": start, "end": end, "lookback": "custom", "limit": 100}
    lines.append(f"  {base}/search?{urlencode(query)}")
    return lines + [
        f"  {base}/trace/{id_}  {words.nanoseconds(time)}  {name}" for time, id_, name in slowest
    ]


def too_old_for_tempo(age: int, length: int, *, replayed: bool) -> Iterator[str]:
    """`age` is that of the oldest data when it was sent, and `length` the time that it covers."""
    if age <= _TEMPO_INDEXED:
        return
    speed = max(2, math.ceil(length / MINUTE))
    remedy = f"replay --speed {speed}" if replayed or length > _TEMPO_INDEXED else "replay"
    yield (
        "a Tempo with default settings indexes only the last two minutes, and hides or deletes "
        f"older traces though it accepts them. For that, use `kapi2otel {remedy}`. "
        "Jaeger and the bundled Grafana stack keep them."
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
