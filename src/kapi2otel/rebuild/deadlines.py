"""Deadlines: whether a request ran into its timeout, and how long a leader has to renew."""

from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.requests import Request
from kapi2otel.model.routes import minor_version
from kapi2otel.model.units import MS, NEVER, SECOND

# The server's default limit for a request, and its fixed one for the handler of a write.
REQUEST_TIMEOUT, WRITE_TIMEOUT = 60 * SECOND, 34 * SECOND
_WRITERS = ("Create", "Update", "Patch", "Delete")
_READS = ("GET", "LIST")
_EARLY = 10 * MS


# client-go's default: a leader that cannot renew for this long steps down.
USUAL_DEADLINE = 10 * SECOND


def _is_at(duration: int, limit: int) -> bool:
    """A handler ends soon after its deadline. One that went far past it had a longer one."""
    return limit - _EARLY <= duration <= limit * 1.1 + 100 * MS


def ran_out_of_time(requests: list[LoggedRequest], handler: tuple[str, int] | None) -> bool:
    """Presume a timeout from the length of a request, or of its handler's name and duration."""
    for request in requests:
        # A read's response may have begun, and so have a good status. A write's cannot.
        if request.logged_verb not in _READS and 200 <= (request.status or 0) < 500:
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


def elected_lease(request: Request, agent: str) -> str | None:
    """Return the lock that a request reads or renews, if it is one that elects a leader."""
    namespace, name = request.namespace, request.name
    if not name or request.verb not in ("get", "update", "patch"):
        return None
    if request.client.startswith("kubectl/") and request.verb == "get":
        return None  # someone looking
    if request.resource == "leases":
        # Node heartbeats and the apiservers' identities are leases, but elect no one.
        elects = namespace != "kube-node-lease" and not (
            namespace == "kube-system" and name.startswith(("apiserver-", "kube-apiserver-"))
        )
    else:  # older releases hold their locks in these
        elects = (
            request.resource in ("endpoints", "configmaps")
            and namespace == "kube-system"
            and agent.endswith("/leader-election")
        )
    return f"{namespace}/{name}" if elects else None


def renew_deadline(agent: str, timeout: int | None) -> int:
    """client-go gives each call half of the deadline, and says so in `?timeout=`.

    Releases before 1.19 give it all of the deadline, which is then the usual one.
    """
    is_client_gos = timeout and agent.endswith("/leader-election")
    if not is_client_gos or 0 < minor_version(agent.partition("/")[2]) < 19:
        return USUAL_DEADLINE
    return 2 * (timeout or 0)
