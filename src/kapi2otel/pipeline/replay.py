"""Moving a log to the present."""

import heapq
import time
from collections.abc import Iterable, Iterator
from itertools import count

from kapi2otel.model import SECOND, LogRecord, Trace
from kapi2otel.pipeline.finish import Finished
from kapi2otel.pipeline.options import Options, Rendering, unchanged
from kapi2otel.pipeline.run import Inputs, Output, Run
from kapi2otel.pipeline.summary import Summary
from kapi2otel.stop import Stop
from kapi2otel.text import rfc3339

_ORIGINAL_TIME = "kapi2otel.original_time"
# Items that are held to be put in order; past this many the earliest go out anyway.
_MOST_HELD = 20_000
_MOST_BEHIND = 5 * SECOND
_LONGEST_NAP = 0.2


def as_models(rendering: Rendering) -> Rendering:
    """Ask a run for the same signals, unrendered, so that they can be moved first."""
    return Rendering(rendering.trace and unchanged, rendering.record and unchanged)


def last_time(inputs: Inputs, options: Options) -> int | None:
    """Read the inputs once, to learn when they end."""
    summary = Summary(show=lambda text: None)
    for _ in Run(inputs, options, Rendering(_nothing, None), summary).outputs():
        pass
    return summary.last


def _nothing(trace: Trace) -> None:
    return None


class Mover:
    """Renders outputs at other times, and notes the range that they then cover."""

    def __init__(self, rendering: Rendering) -> None:
        self._rendering = rendering
        self.first: int | None = None
        self.last: int | None = None

    def shifted(self, outputs: Iterable[Output], offset: int) -> Iterator[Output]:
        for output in outputs:
            moved = Output([], {}, output.horizon, output.is_quiet)
            now = time.time_ns()
            for item in _items(output):
                # Only a file that grew since it was measured has anything later.
                self._add(moved, item, min(offset, now - _end(item)))
            yield moved

    def paced(self, outputs: Iterable[Output], speed: float, stop: Stop) -> Iterator[Output]:
        """Give out each item when it is due, dated so that it ends then."""
        began = None  # in the log, and in the present
        latest = 0
        due_now = Output([], {}, 0)
        for ended, item in _in_order(outputs):
            if item is not None:
                began = began or (ended, time.time_ns())
                due = began[1] + int((ended - began[0]) / speed)
                # A live pipe or a slow receiver can fall behind, and the dates must not.
                if ended > latest and due < time.time_ns() - _MOST_BEHIND:
                    began = (ended, due := time.time_ns())
                latest = max(latest, ended)
                while (wait := (due - time.time_ns()) / SECOND) > 0:
                    if stop.is_requested():
                        return
                    yield due_now._replace(is_quiet=wait > _LONGEST_NAP)
                    due_now = Output([], {}, 0)
                    time.sleep(min(wait, _LONGEST_NAP))
                self._add(due_now, item, due - ended)
            else:
                yield due_now
                due_now = Output([], {}, 0)
        yield due_now

    def _add(self, output: Output, item: Finished | LogRecord, offset: int) -> None:
        render_trace, render_record, _ = self._rendering
        if isinstance(item, Finished):
            assert render_trace
            start, end = item.start + offset, item.end + offset
            product = render_trace(_move_trace(item.product, offset))
            output.traces.append(item._replace(product=product, start=start, end=end))
        else:
            assert render_record
            start = end = item.time + offset
            attributes = {**item.attributes, _ORIGINAL_TIME: rfc3339(item.time)}
            product = render_record(item._replace(time=start, attributes=attributes))
            output.records.setdefault(item.source, []).append(product)
        self.first, self.last = min(self.first or start, start), max(self.last or end, end)


def _items(output: Output) -> list[Finished | LogRecord]:
    return [*output.traces, *(record for records in output.records.values() for record in records)]


def _end(item: Finished | LogRecord) -> int:
    return item.end if isinstance(item, Finished) else item.time


def _in_order(outputs: Iterable[Output]) -> Iterator[tuple[int, Finished | LogRecord | None]]:
    """Yield items by the time at which they ended, and None after each output."""
    held: list[tuple[int, int, Finished | LogRecord]] = []
    arrivals = count()
    for output in outputs:
        for item in _items(output):
            heapq.heappush(held, (_end(item), next(arrivals), item))
        while held and (held[0][0] <= output.horizon or len(held) > _MOST_HELD):
            ended, _, item = heapq.heappop(held)
            yield ended, item
        yield 0, None


def _move_trace(trace: Trace, offset: int) -> Trace:
    spans = [
        span._replace(
            start=span.start + offset,
            end=span.end + offset,
            attributes={**span.attributes, _ORIGINAL_TIME: rfc3339(span.start)},
        )
        for span in trace.spans
    ]
    return trace._replace(spans=spans)
