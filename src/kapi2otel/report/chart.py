"""The geometry of the page's timeline."""

import math
import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from kapi2otel.model.records import Cause
from kapi2otel.model.units import DAY, HOUR, MINUTE, MS, SECOND
from kapi2otel.report import words
from kapi2otel.report.analyses.stalls import StallRow
from kapi2otel.report.analyses.timeline import Dot, Timeline

WIDTH, LEFT, RIGHT = 1040, 58, 1030
DOTS_TOP, DOTS_BOTTOM, STALLS_TOP, BARS_TOP, BARS_BOTTOM, HEIGHT = 10, 200, 212, 256, 312, 336
_STALLS_HEIGHT = 32

_TIME_STEPS = [
    *(n * SECOND for n in (1, 2, 5, 10, 15, 30)),
    *(n * MINUTE for n in (1, 2, 5, 10, 15, 30)),
    *(n * HOUR for n in (1, 2, 6, 12)),
    *(n * DAY for n in (1, 2, 7, 30, 365, 3650, 36500)),
]
_DURATION_TICKS = [
    n * MS for n in (10, 100, 500, 1000, 2000, 5000, 10_000, 30_000, 60_000, 600_000)
]


class Shape(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    cause: str
    label: str
    trace_id: str = ""


class Chart(NamedTuple):
    stalls: list[Shape]
    dots: list[Shape]
    bars: list[Shape]
    time_ticks: list[tuple[float, str]]
    duration_ticks: list[tuple[float, str]]
    tallest_bar: int
    bar_period: str


class _Scale:
    """Time across, and the logarithm of duration upwards."""

    def __init__(self, timeline: Timeline) -> None:
        period = timeline.bucket_width
        self.first = timeline.first // period * period
        self.last = (timeline.last // period + 1) * period
        durations = [max(dot.duration, MS) for dot in timeline.dots]
        # Durations that are all alike still get an axis with two ticks.
        self.longest = max(durations) * 1.15
        self.shortest = min(min(durations) / 1.15, self.longest / 4)

    def x(self, time: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (time - self.first) / (self.last - self.first), 1)

    def y(self, duration: float) -> float:
        height = math.log(max(duration, MS) / self.shortest, self.longest / self.shortest)
        return round(DOTS_BOTTOM - (DOTS_BOTTOM - DOTS_TOP) * height, 1)

    def width(self, start: float, end: float, *, least: float) -> float:
        return round(max(self.x(end) - self.x(start), least), 1)


def draw(timeline: Timeline, stalls: list[StallRow]) -> Chart:
    scale = _Scale(timeline)
    tallest = max(causes.total() for causes in timeline.buckets.values())
    stall_causes = sorted({stall.cause for stall in stalls})
    return Chart(
        stalls=[_stall(stall, scale, stall_causes) for stall in stalls],
        dots=[_dot(dot, scale) for dot in sorted(timeline.dots)],
        bars=list(_bars(timeline, scale, tallest)),
        time_ticks=_time_ticks(scale),
        duration_ticks=_duration_ticks(scale),
        tallest_bar=tallest,
        bar_period=words.nanoseconds(timeline.bucket_width),
    )


def _stall(stall: StallRow, scale: _Scale, causes: list[Cause]) -> Shape:
    pitch = min(_STALLS_HEIGHT // len(causes), 12)  # each cause has a row
    y = STALLS_TOP + pitch * causes.index(stall.cause)
    start = datetime.fromisoformat(stall.start).timestamp() * SECOND
    width = scale.width(start, start + stall.length_ms * MS, least=2)
    length = words.duration(stall.length_ms)
    label = f"{stall.cause} stall: {stall.requests:,} requests, {length}"
    return Shape(scale.x(start), y, width, pitch - 2, stall.cause, label)


def _dot(dot: Dot, scale: _Scale) -> Shape:
    x, y = scale.x(dot.start), round(scale.y(dot.duration) - 2.5, 1)
    width = scale.width(dot.start, dot.start + dot.duration, least=5)
    label = f"{dot.operation}, {words.nanoseconds(dot.duration)}, {dot.client}"
    return Shape(x, y, width, 5, dot.cause, f"{words.moment(dot.start)}: {label}", dot.trace_id)


def _bars(timeline: Timeline, scale: _Scale, tallest: int) -> Iterator[Shape]:
    for index, causes in sorted(timeline.buckets.items()):
        start, top = index * timeline.bucket_width, float(BARS_BOTTOM)
        width = round(scale.width(start, start + timeline.bucket_width, least=2) - 1, 1)
        for cause, number in sorted(causes.items()):
            height = (BARS_BOTTOM - BARS_TOP) * number / tallest
            top -= height
            label = f"{words.moment(start)}: {number:,} {cause}"
            yield Shape(scale.x(start), round(top, 1), width, round(height, 1), cause, label)


def _time_ticks(scale: _Scale) -> list[tuple[float, str]]:
    length = scale.last - scale.first
    step = next(step for step in _TIME_STEPS if length / step <= 9)
    shown = slice(0, 10) if step >= DAY else slice(5, 16) if step >= 6 * HOUR else slice(11, 19)
    times = range(scale.first // step * step + step, scale.last - length // 40, step)
    return [(scale.x(time), words.moment(time)[shown]) for time in times]


def _duration_ticks(scale: _Scale) -> list[tuple[float, str]]:
    ticks = [tick for tick in _DURATION_TICKS if scale.shortest <= tick <= scale.longest]
    return [
        (scale.y(tick), re.sub(r"\.0+ ", " ", words.nanoseconds(tick)))
        for tick in ticks or [round(math.sqrt(scale.shortest * scale.longest))]
    ]
