"""Reading several streams side by side, always from the one that is furthest behind."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.model.entries import Entry
from kapi2otel.model.units import NEVER
from kapi2otel.pipeline.streams import Stream
from kapi2otel.sources.inputs import POLL_SECONDS, Stop

_LOOK_FOR_NEW_FILES_SECONDS = 1.0


class EntryBatch(NamedTuple):
    """What one stream gave when its turn came."""

    entries: list[Entry]  # none when every input is live and quiet
    horizon: int  # no stream has anything earlier to give
    is_alone: bool = True  # no other stream has anything to give at all


def gathered(batches: Iterable[EntryBatch]) -> Iterator[EntryBatch]:
    """Put small batches together, since each is a task for a worker. Not for live inputs."""
    entries: list[Entry] = []
    size, is_alone = 0, True
    for batch in batches:
        entries += batch.entries
        size += sum(len(entry.text) for entry in batch.entries)
        is_alone &= batch.is_alone
        if size >= limits.GATHERED_TEXT or len(entries) >= limits.GATHERED_ENTRIES:
            yield EntryBatch(entries, batch.horizon, is_alone)
            entries, size, is_alone = [], 0, True
    if entries:
        yield EntryBatch(entries, batch.horizon, is_alone)


class Merger:
    def __init__(
        self, streams: list[Stream], stop: Stop, discover: Callable[[], list[Stream]] | None
    ):
        self._unopened = sorted(streams, key=lambda stream: stream.time, reverse=True)
        self._stop = stop
        self._discover = discover
        self._open: dict[Stream, Iterator[list[Entry]]] = {}
        self._ready: list[tuple[int, int, Stream]] = []  # a heap, by time and then by age
        self._ranks: dict[Stream, int] = {}
        self._serials = count()
        self._quiet: list[Stream] = []
        self._stopped: list[Stream] = []  # ended, but with something left for a later run

    def batches(self) -> Iterator[EntryBatch]:
        """A quiet stream is asked again in each round, however busy the others are."""
        looked = round_began = next_round = time.monotonic()
        unasked: set[Stream] = set()
        while self._open or (not self._stop.is_requested() and (self._unopened or self._discover)):
            if self._quiet and not unasked and time.monotonic() >= next_round:
                unasked, round_began = set(self._quiet), time.monotonic()
                while self._quiet:
                    self._queue(self._quiet.pop())
            if self._discover and time.monotonic() - looked >= _LOOK_FOR_NEW_FILES_SECONDS:
                self._unopened += self._discover()
                looked = time.monotonic()
            stream = self._furthest_behind()
            if stream is None:
                yield EntryBatch([], NEVER)
                time.sleep(max(0, next_round - time.monotonic()) if self._open else POLL_SECONDS)
                continue
            entries = next(self._open[stream], None)
            if stream in unasked:
                unasked.remove(stream)
                # With very many files, asking them all must leave time for the rest.
                spent = time.monotonic() - round_began
                next_round = round_began + max(POLL_SECONDS, min(3 * spent, spent + 1))
            if entries is None:
                del self._open[stream], self._ranks[stream]
                self._stopped += [stream] if stream.was_cut_short or stream.unfinished() else []
            elif not entries:
                self._quiet.append(stream)
            else:
                others = [reached for reached, _, _ in self._ready[:1]]
                others += [self._unopened[-1].time] if self._can_open() else []
                self._queue(stream)
                yield EntryBatch(entries, min([stream.time, *others]), not others)

    def unfinished_streams(self) -> list[Stream]:
        return [*self._open, *self._stopped]

    def names(self) -> set[str]:
        return {stream.name for stream in (*self._open, *self._unopened)}

    def _queue(self, stream: Stream) -> None:
        heapq.heappush(self._ready, (stream.time, self._ranks[stream], stream))

    def _can_open(self) -> bool:
        has_room = self._discover is not None or len(self._open) < limits.OPEN_INPUTS
        return bool(self._unopened) and has_room and not self._stop.is_requested()

    def _furthest_behind(self) -> Stream | None:
        if self._can_open() and (not self._ready or self._unopened[-1].time < self._ready[0][0]):
            stream = self._unopened.pop()
            self._open[stream], self._ranks[stream] = stream.batches(), next(self._serials)
            return stream
        return heapq.heappop(self._ready)[2] if self._ready else None
