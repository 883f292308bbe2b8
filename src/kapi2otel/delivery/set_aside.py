"""The batches that an endpoint failed on, as with HTTP 500, and that a follower tries again.

A follower cannot leave them to its next start, since by then they may be rotated away. Nor can it
wait for each, since the failure may be that one batch's own.
"""

import time
from collections import deque
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.otlp.batches import Batch, OtlpSignal, size_of

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0


class FailedBatch(NamedTuple):
    signal: OtlpSignal
    batch: Batch
    since: float
    accepted_before: int = 0  # items of its signal, when it last failed
    strikes: int = 0  # how often it failed, down to one item, while others were accepted


class SetAside:
    def __init__(self) -> None:
        self._batches: deque[FailedBatch] = deque()
        self._size = 0
        self._pause = _FIRST_PAUSE
        self._due = 0.0

    def __len__(self) -> int:
        return len(self._batches)

    def add(self, failed: FailedBatch) -> None:
        if not self._batches:
            self._due = time.monotonic() + self._pause
        self._batches.append(failed)
        self._size += size_of(failed.batch)

    def take(self) -> FailedBatch:
        failed = self._batches.popleft()
        self._size -= size_of(failed.batch)
        return failed

    def signals(self) -> set[OtlpSignal]:
        return {failed.signal for failed in self._batches}

    def is_full(self) -> bool:
        return self._size > limits.SET_ASIDE_BYTES

    def is_due(self) -> bool:
        return bool(self._batches) and time.monotonic() >= self._due

    def pause(self, *, made_progress: bool) -> None:
        self._pause = _FIRST_PAUSE if made_progress else min(2 * self._pause, _LONGEST_PAUSE)
        self._due = time.monotonic() + self._pause
