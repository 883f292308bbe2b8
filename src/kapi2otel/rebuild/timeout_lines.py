"""Matching the lines that announce a timeout with the requests that they are about."""

from collections import deque

from kapi2otel import limits
from kapi2otel.model.routes import METHODS
from kapi2otel.model.units import MS
from kapi2otel.rebuild.parts import Joined, Part, Role

# "post-timeout activity" is logged as the handler ends, and names no id.
_AS_IT_ENDS = 100 * MS


class TimeoutLines:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, str], deque[Part]] = {}  # by audit id, or by method and path

    def add(self, line: Part) -> None:
        key = ("", line.audit_id) if line.audit_id else (line.name, line.subject)
        lines = self._lines[key] = self._lines.pop(key, deque(maxlen=100))
        lines.append(line)
        if len(self._lines) > limits.PENDING_TIMEOUTS:
            del self._lines[next(iter(self._lines))]

    def names(self, request: Part) -> bool:
        return ("", request.audit_id) in self._lines

    def take(self, joined: Joined) -> bool:
        """Tell whether a line names this request. No other can then have that line."""
        if not self._lines or (joined.main and joined.main.role is not Role.HANDLER):
            return False
        parts = [joined.main, *joined.requests] if joined.main else joined.requests
        first, start, end = parts[0], min(p.start for p in parts), max(p.end for p in parts)
        method = METHODS.get(first.name.upper(), first.name)
        found = False
        for key, since in (
            (("", first.audit_id), start),
            ((method, first.subject), end - _AS_IT_ENDS),
        ):
            for line in self._lines.get(key, ()):
                is_here = line.origin.source.instance == first.origin.source.instance
                if since <= line.start <= end + _AS_IT_ENDS and (line.audit_id or is_here):
                    self._lines[key].remove(line)
                    found = True
                    break
        return found
