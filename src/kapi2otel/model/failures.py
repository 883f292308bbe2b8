"""The fast 5xx and 429s. Only the first few of each operation in each minute become spans."""

from bisect import insort
from collections import Counter

from kapi2otel import limits
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import operation_of
from kapi2otel.model.units import MINUTE

_REMEMBERED = 20_000  # operations and minutes


def failure_of(request: Request) -> str:
    if not (request.has_ended and request.is_the_servers_failure):
        return ""
    operation = operation_of(request.verb, request.resource, request.subresource, request.path)
    return f"{operation} {request.status}"


class FailureQuota:
    """Decides, for failures that come in order of time."""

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


class SeenFailures:
    """Those that one worker has passed on to the quota. It need not pass on a flood."""

    def __init__(self) -> None:
        self._passed: dict[tuple[str, str, int], list[int]] = {}

    def is_past_the_quota(self, request: Request) -> bool:
        """Tell whether enough were passed on that had ended before this one."""
        ends = self._passed.get(_key(request), [])
        return len(ends) >= limits.FAILURES_A_MINUTE and request.end >= ends[-1]

    def add(self, request: Request) -> None:
        if len(self._passed) >= _REMEMBERED:
            self._passed.clear()
        ends = self._passed.setdefault(_key(request), [])
        insort(ends, request.end)
        del ends[limits.FAILURES_A_MINUTE :]


def _key(request: Request) -> tuple[str, str, int]:
    return request.file, failure_of(request), request.end // MINUTE
