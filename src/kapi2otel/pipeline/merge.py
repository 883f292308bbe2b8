"""Reading several streams side by side, always from the one that is furthest behind."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.model.entries import Entry
from kapi2otel.model.units import NEVER
from kapi2otel.pipeline.streams import Stream
from kapi2otel.sources.inputs import POLL_SECONDS
from kapi2otel.sources.stop import Stop

_LOOK_FOR_NEW_FILES_SECONDS = 1.0


class Turn(NamedTuple):
    """What one stream gave when its turn came."""

    entries: list[Entry]  # none when every input is live and quiet
    horizon: int  # no stream has anything earlier to give
    is_alone: bool = True  # no other stream has anything to give at all


class Merger:
    def __init__(
        self, streams: list[Stream], stop: Stop, discover: Callable[[], list[Stream]] | None
    ):
        self._unopened = sorted(streams, key=lambda stream: stream.time, reverse=True)
        self._stop = stop
        self._discover = discover
        self._open: dict[Stream, Iterator[list[Entry]]] = {}
        self._stopped: list[Stream] = []  # ended, but with something left for a later run

    def turns(self) -> Iterator[Turn]:
        quiet: set[Stream] = set()
        round_began = looked = time.monotonic()
        while self._open or (not self._stop.is_requested() and (self._unopened or self._discover)):
            # A quiet stream is asked again in each round, however busy the others are.
            if time.monotonic() - round_began >= POLL_SECONDS and len(quiet) < len(self._open):
                quiet, round_began = set(), time.monotonic()
            if self._discover and time.monotonic() - looked >= _LOOK_FOR_NEW_FILES_SECONDS:
                self._unopened += self._discover()
                looked = time.monotonic()
            stream = self._furthest_behind(quiet)
            if stream is None:
                yield Turn([], NEVER)
                time.sleep(max(0, round_began + POLL_SECONDS - time.monotonic()))
                quiet, round_began = set(), time.monotonic()
                continue
            entries = next(self._open[stream], None)
            if entries is None:
                del self._open[stream]
                self._stopped += [stream] if stream.was_cut_short or stream.unfinished() else []
            elif not entries:
                quiet.add(stream)
            else:
                others = [s.time for s in self._open if s is not stream and s not in quiet]
                if self._can_open():
                    others.append(self._unopened[-1].time)
                yield Turn(entries, min([stream.time, *others]), not others)

    def unfinished_streams(self) -> list[Stream]:
        return [*self._open, *self._stopped]

    def names(self) -> set[str]:
        return {stream.name for stream in (*self._open, *self._unopened)}

    def _can_open(self) -> bool:
        has_room = self._discover is not None or len(self._open) < limits.OPEN_INPUTS
        return bool(self._unopened) and has_room and not self._stop.is_requested()

    def _furthest_behind(self, quiet: set[Stream]) -> Stream | None:
        stream = min((s for s in self._open if s not in quiet), key=lambda s: s.time, default=None)
        if self._can_open() and (stream is None or self._unopened[-1].time < stream.time):
            stream = self._unopened.pop()
            self._open[stream] = stream.batches()
        return stream
