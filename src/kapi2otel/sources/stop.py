"""A request to end a run in good order."""

import time


class Stop:
    """Set from a signal handler, so it takes no lock."""

    def __init__(self) -> None:
        self._requested_at: float | None = None

    def request(self) -> None:
        self._requested_at = self._requested_at or time.monotonic()

    def is_requested(self, *, for_seconds: float = 0) -> bool:
        at = self._requested_at
        return at is not None and time.monotonic() - at >= for_seconds
