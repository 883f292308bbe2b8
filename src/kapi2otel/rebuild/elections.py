"""What a request says of a leader election."""

from kapi2otel.model.requests import Request
from kapi2otel.model.routes import minor_version
from kapi2otel.model.units import SECOND

# client-go's default: a leader that cannot renew for this long steps down.
USUAL_DEADLINE = 10 * SECOND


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
