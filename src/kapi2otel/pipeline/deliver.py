"""Handing a run's outputs to the sender: batching, pacing and saving the position."""

import time
from collections.abc import Callable, Iterable
from functools import partial

from kapi2otel.delivery.sender import BATCH_BYTES, Sender
from kapi2otel.delivery.state_file import StateFile
from kapi2otel.otlp.batches import Batcher, Encoded
from kapi2otel.pipeline.run import Output
from kapi2otel.sources.bookmarks import Checkpoint
from kapi2otel.sources.inputs import Stop

# A batch that is not full goes out after this long, and the position is saved as often.
_FLUSH_SECONDS = 0.5
_SHORTEST_NAP = 0.05


def send_all(
    outputs: Iterable[Output[Encoded]],
    sender: Sender,
    stop: Stop,
    *,
    max_rate: float | None = None,
    checkpoints: Callable[[], list[Checkpoint]] = list,
    state: StateFile | None = None,
) -> None:
    spans = Batcher(BATCH_BYTES, partial(sender.submit, "traces"))
    records = Batcher(BATCH_BYTES, partial(sender.submit, "logs"))

    points = Batcher(BATCH_BYTES, partial(sender.submit, "metrics"))

    def flush() -> None:
        for batcher in (spans, records, points):
            batcher.flush()
        position = checkpoints()
        sender.when_settled(partial(state.advance, position) if state else lambda short: None)

    flushed = next_trace = time.monotonic()
    for output in outputs:
        if stop.is_requested() and any(encoded.points for encoded in output.products):
            break  # they come last, and would be of only a part of the input
        for encoded in output.products:
            records.add(encoded.logs)
            points.add(encoded.points or {})
        for trace in (trace for encoded in output.products for trace in encoded.traces):
            if max_rate:
                # A pause earns no burst.
                next_trace = max(next_trace, time.monotonic() - _SHORTEST_NAP) + 1 / max_rate
                while (wait := next_trace - time.monotonic()) > _SHORTEST_NAP:
                    if stop.is_requested():
                        break  # what was built goes out at once, so that the position can pass it
                    spans.flush()
                    records.flush()
                    time.sleep(min(wait, _FLUSH_SECONDS))
            spans.add(trace)
        if output.is_quiet or time.monotonic() - flushed >= _FLUSH_SECONDS:
            flush()
            flushed = time.monotonic()
        sender.raise_if_failed()
    flush()
