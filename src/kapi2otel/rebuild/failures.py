"""Choosing the fast requests that become spans because they got a 5xx or a 429."""

from collections import Counter

from kapi2otel import limits
from kapi2otel.model.units import MINUTE
from kapi2otel.rebuild.parts import Part

_REMEMBERED = 20_000  # operations and minutes


class FailureQuota:
    """Keeps the first few of each operation and status in each minute."""

    def __init__(self) -> None:
        self._kept: Counter[tuple[str, int]] = Counter()

    def admits(self, failure: str, time: int) -> bool:
        key = failure, time // MINUTE
        if self._kept[key] >= limits.FAILURES_A_MINUTE:
            return False
        if len(self._kept) >= _REMEMBERED:
            self._kept = Counter(dict(list(self._kept.items())[_REMEMBERED // 2 :]))
        self._kept[key] += 1
        return True

    def admits_one_of(self, parts: list[Part]) -> bool:
        return any(self.admits(part.failure, part.end) for part in parts[:1] if part.failure)
