"""Whether a request ran into its timeout. Neither a block nor a status code need show it."""

from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.units import MS, NEVER, SECOND

# The server's default limit for a request, and its fixed one for the handler of a write.
REQUEST_TIMEOUT, WRITE_TIMEOUT = 60 * SECOND, 34 * SECOND
_WRITERS = ("Create", "Update", "Patch", "Delete")
_READS = ("GET", "LIST")
_EARLY = 10 * MS


def _is_at(duration: int, limit: int) -> bool:
    """A handler ends soon after its deadline. One that went far past it had a longer one."""
    return limit - _EARLY <= duration <= limit * 1.1 + 100 * MS


def ran_out_of_time(requests: list[LoggedRequest], handler: tuple[str, int] | None) -> bool:
    """Presume a timeout from the length of a request, or of its handler's name and duration."""
    for request in requests:
        # A read's response may have begun, and so have a good status. A write's cannot.
        if request.verb not in _READS and 200 <= (request.status or 0) < 500:
            return False
        if 400 <= (request.status or 0) < 500:
            return False
    limits = [
        (each.end - each.start, min(each.timeout or NEVER, REQUEST_TIMEOUT)) for each in requests
    ]
    if handler:
        name, duration = handler
        limits.append((duration, WRITE_TIMEOUT if name in _WRITERS else REQUEST_TIMEOUT))
    return any(_is_at(duration, limit) for duration, limit in limits)
