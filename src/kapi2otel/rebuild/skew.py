"""How far each etcd member's clock is from the apiserver's.

A request that was nearly all one call to etcd has that call's key and length. Each such pair is a
vote for the gap between their middles.
"""

from bisect import bisect_right
from collections import deque
from typing import NamedTuple

from kapi2otel import limits
from kapi2otel.model.units import MS, SECOND

MOST_SKEW = 2 * SECOND
_ALIKE = 15 * MS  # in length
_AGREE = 20 * MS
_NEGLIGIBLE = 10 * MS
_VOTES, _FOR_EACH_KEY, _SURE = 200, 8, 5


class _Call(NamedTuple):
    start: int
    end: int
    member: str  # empty for a request


class Skew:
    def __init__(self) -> None:
        self._calls: dict[str, deque[_Call]] = {}
        self._votes: dict[str, deque[int]] = {}
        self._offsets: dict[str, int] = {}

    def add(self, key: str, start: int, end: int, member: str = "") -> None:
        calls = self._calls[key] = self._calls.pop(key, deque(maxlen=2 * _FOR_EACH_KEY))
        for other in calls:
            if bool(other.member) != bool(member):
                new = _Call(start, end, member)
                served, asked = (new, other) if member else (other, new)
                if -2 * MS <= (asked.end - asked.start) - (served.end - served.start) <= _ALIKE:
                    votes = self._votes.setdefault(served.member, deque(maxlen=_VOTES))
                    votes.append((served.start + served.end - asked.start - asked.end) // 2)
                    self._offsets.pop(served.member, None)
        calls.append(_Call(start, end, member))
        if len(self._calls) > limits.PENDING_JOINS:
            del self._calls[next(iter(self._calls))]

    def offset(self, member: str) -> int:
        """Return how far a member's clock is ahead, as far as that may be corrected."""
        if member not in self._offsets:
            near = [vote for vote in self._votes.get(member, ()) if abs(vote) <= MOST_SKEW]
            offset, _ = _densest(near)
            self._offsets[member] = offset if abs(offset) > _NEGLIGIBLE else 0
        return self._offsets[member]

    def too_far(self) -> dict[str, int]:
        """Return the members whose clocks are surely further off than that."""
        densest = {member: _densest(list(votes)) for member, votes in self._votes.items()}
        return {
            member: offset
            for member, (offset, votes) in densest.items()
            if abs(offset) > MOST_SKEW and votes >= _SURE
        }


def _densest(votes: list[int]) -> tuple[int, int]:
    """Return the offset that most votes agree on, and their number. A tie goes to the smallest."""
    votes.sort()
    groups = [votes[i : bisect_right(votes, vote + _AGREE)] for i, vote in enumerate(votes)]
    best = max(groups, key=lambda group: (len(group), -abs(group[0])), default=[])
    return (best[len(best) // 2], len(best)) if best else (0, 0)
