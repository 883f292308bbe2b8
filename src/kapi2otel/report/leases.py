"""Leader-election leases whose renewals were slow."""

from dataclasses import dataclass
from typing import Any

from kapi2otel.model import MS, SECOND, Trace
from kapi2otel.report.facts import Facts
from kapi2otel.report.ranking import in_ms
from kapi2otel.text import rfc3339

# client-go's default: a leader that cannot renew for this long steps down.
RENEW_DEADLINE = 10 * SECOND
# A renewal is a read and then a write, and the deadline covers both.
_BACK_TO_BACK = 100 * MS
_RETRY_PERIOD = 3 * SECOND  # 2 s by default, with jitter
_MOST_LEASES = 2_000


@dataclass(slots=True)
class _Lease:
    count: int = 0
    failed: int = 0
    renewal_start: int = 0
    goes_on_from: int = 0
    goes_on_until: int = 0
    longest: int = 0
    longest_at: int = 0


def _lease_name(facts: Facts) -> str | None:
    attributes = facts.attributes
    namespace, name = attributes.get("namespace"), str(attributes.get("name", ""))
    if not name or attributes.get("http.request.method") not in ("GET", "PUT", "PATCH"):
        return None
    if facts.client.startswith("kubectl/") and attributes["http.request.method"] == "GET":
        return None  # someone looking
    if attributes.get("resource") == "leases":
        # Node heartbeats and the apiservers' identities are leases, but elect no one.
        elects = namespace != "kube-node-lease" and not (
            namespace == "kube-system" and name.startswith(("apiserver-", "kube-apiserver-"))
        )
    else:  # older releases hold their locks in these
        elects = (
            attributes.get("resource") in ("endpoints", "configmaps")
            and namespace == "kube-system"
            and str(attributes.get("user_agent.original")).endswith("/leader-election")
        )
    return f"{namespace}/{name}" if elects else None


class Leases:
    def __init__(self) -> None:
        self._leases: dict[tuple[str, str], _Lease] = {}

    def add(self, trace: Trace, facts: Facts) -> None:
        if (name := _lease_name(facts)) is None:
            return
        if len(self._leases) >= _MOST_LEASES:
            self._leases = dict(self._ranked()[: _MOST_LEASES // 2])
        lease = self._leases.setdefault((name, facts.client), _Lease())
        root = trace.root
        if not lease.goes_on_from - _BACK_TO_BACK <= root.start <= lease.goes_on_until:
            lease.renewal_start = root.start
        # A renewal goes on to its write after a read, and to another try after a failure.
        is_read = facts.attributes["http.request.method"] == "GET"
        pause = _RETRY_PERIOD if facts.error else _BACK_TO_BACK if is_read else -SECOND
        lease.goes_on_from, lease.goes_on_until = root.end, root.end + pause
        lease.count += 1
        lease.failed += facts.error is not None
        if root.end - lease.renewal_start > lease.longest:
            lease.longest, lease.longest_at = root.end - lease.renewal_start, lease.renewal_start

    def _ranked(self) -> list[tuple[tuple[str, str], _Lease]]:
        return sorted(self._leases.items(), key=lambda item: (-item[1].longest, item[0]))

    def worst(self, size: int) -> list[dict[str, Any]]:
        return [
            {
                "lease": name,
                "client": client,
                "count": lease.count,
                "failed": lease.failed,
                "max_ms": in_ms(lease.longest),
                "max_at": rfc3339(lease.longest_at),
                "share_of_deadline": round(lease.longest / RENEW_DEADLINE, 4),
            }
            for (name, client), lease in self._ranked()[:size]
        ]
