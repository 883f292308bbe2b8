"""The messages that mean trouble. To add one, add a row. The first row that fits is taken.

Rows go by text, not by severity: klog's JSON form writes warnings as info.
"""

from typing import NamedTuple

from kapi2otel.model.signs import Kind, Sign


class Row(NamedTuple):
    kind: Kind | None  # for `kapi2otel.signal`. None where the line is no trouble by itself
    sign: Sign
    text: str  # that the message holds. With a leading ^, it begins so and may be an info line
    pattern: str = ""  # that it also matches. Groups: subject, outcome, took
    detail: str = ""
    any_of: tuple[str, ...] = ()  # texts of which it also holds one


_QUOTE = r'\\*"'
_LEASE = r"(?P<subject>[\w.-]+/[\w.:-]*\w)"
_SERVICE = r"(?P<subject>v\d\w*\.[\w.-]*\w)"
_WEBHOOK = rf'alling (?:admission )?webhook {_QUOTE}(?P<subject>[^"\\]{{1,253}})'
_POLICY = r"Failed calling webhook, failing (?P<outcome>open|closed) (?P<subject>[^\s:]{1,253})"
_CONVERSION = r"conversion webhook for (?P<subject>\S+, Kind=\w+)"
_REASONS = {
    "timeout": ("deadline exceeded", "Client.Timeout", "did not complete within"),
    "unreachable": (
        *("dial tcp", "no endpoints available", "not found", "no such host"),
        "No agent available",
    ),
    "error": (),
}
_CLIENT = "retrying of unary invoker failed"
_REFUSED = "connection refused|i/o timeout|no route to host|handshake failed: (?!context canceled)"


def _by_reason(kind: Kind | None, sign: Sign, text: str, pattern: str) -> list[Row]:
    return [Row(kind, sign, text, pattern, reason, texts) for reason, texts in _REASONS.items()]


KUBERNETES = [
    Row(None, Sign.HARMLESS, "Too large resource version"),
    Row(None, Sign.HARMLESS, "context canceled", r"alling webhook.*context canceled"),
    Row(None, Sign.HARMLESS, "Operation cannot be fulfilled"),
    Row(None, Sign.HARMLESS, "renew lease", "context canceled"),
    # Leases come first, since their errors quote the apiserver's.
    Row("leader_lost", Sign.LEASE_LOST, "^failed to renew lease", _LEASE),
    Row("leader_lost", Sign.LEASE_LOST, '^"Failed to renew lease"', f'lock="{_LEASE}'),
    Row("leader_lost", Sign.LEASE_LOST, "^Failed to renew lease", f'lock="{_LEASE}'),
    Row("leader_lost", Sign.LEASE_LOST, "eaderelection lost"),
    Row("leader_lost", Sign.LEASE_LOST, "eader election lost"),
    Row("leader_lost", Sign.LEASE_TROUBLE, "error retrieving resource lock", _LEASE),
    Row("leader_lost", Sign.LEASE_TROUBLE, "Error retrieving lease lock"),
    Row("leader_lost", Sign.LEASE_TROUBLE, "Failed to update l", r"update l(?:ock|ease)(?! optim)"),
    # A component that dies for want of etcd has still died.
    Row("restart", Sign.CRASHED, "error creating storage factory", detail="etcd"),
    Row("restart", Sign.CRASHED, "Unable to create storage backend", detail="etcd"),
    Row("restart", Sign.CRASHED, "^panic: "),
    Row("restart", Sign.CRASHED, "^fatal error: "),
    *_by_reason("webhook", Sign.WEBHOOK_LINE, "Failed calling webhook, failing", _POLICY),
    # The same failure is logged again without its policy, and is in the response.
    *_by_reason(None, Sign.WEBHOOK_FAILED, "ailed calling ", _WEBHOOK),
    *_by_reason("webhook", Sign.WEBHOOK_LINE, "conversion webhook for", _CONVERSION),
    *_by_reason(
        "webhook",
        Sign.WEBHOOK_LINE,
        "Failed to make webhook",
        r"(?P<subject>webhook auth\w+) request(?!.*context canceled)",
    ),
    Row(
        "webhook", Sign.WEBHOOK_LINE, "Panic calling webhook", r"open (?P<subject>[^\s:]+)", "error"
    ),
    Row("aggregated_api", Sign.API_LINE, " failed with: failing or missing", _SERVICE, "check"),
    Row("aggregated_api", Sign.API_LINE, "loading OpenAPI spec for", rf"for {_QUOTE}{_SERVICE}"),
    Row("aggregated_api", Sign.API_LINE, "Error updating APIService", _QUOTE + _SERVICE),
    Row(
        "aggregated_api", Sign.API_LINE, "stale GroupVersion", r"(?P<subject>[\w.-]+/v\d\w*): stale"
    ),
    *(
        Row("aggregated_api", Sign.API_LINE, text, f'name="{_SERVICE}.*newStatus="False"', "check")
        for text in ('^"changing APIService availability"', "^changing APIService availability")
    ),
    Row("etcd", Sign.ETCD_ERROR, "database space exceeded", detail="full"),
    Row("etcd", Sign.ETCD_ERROR, "etcdserver: ", "no leader|leader changed", "election"),
    Row("etcd", Sign.ETCD_ERROR, "etcdserver: ", "request timed out|too many req", "unavailable"),
    Row("etcd", Sign.ETCD_UNREACHABLE, _CLIENT, _REFUSED),
    Row("etcd", Sign.ETCD_UNREACHABLE, "createTransport failed", _REFUSED),
    Row("etcd", Sign.ETCD_DEADLINE, _CLIENT, "DeadlineExceeded|Unavailable"),
    Row(None, Sign.ETCD_CANCELLED, _CLIENT, "Canceled"),
    Row("etcd", Sign.ETCD_DEADLINE, "compact failed: ", "deadline exceeded"),
    *(
        Row("etcd", Sign.ETCD_UNHEALTHY, text, r"\[-\]etcd\S* failed: (?!.*not yet established)")
        for text in ("^etcd", "^healthz check", "^[-]", "^[+]", "[-]etcd")
    ),
    Row("timeouts", Sign.POST_TIMEOUT, "ost-timeout activity", r'\A"?[Pp]ost'),
    Row("timeouts", Sign.ABORTED, "imeout or abort while handling"),
    Row("timeouts", Sign.ABORTED, "because serving request timed out"),
    Row("timeouts", Sign.HANDLER_TIMEOUT, "write a JSON response: http: Handler timeout"),
    Row("timeouts", Sign.HANDLER_TIMEOUT, "FinishRequest: post-timeout activity", "deadline"),
    Row(None, Sign.CLIENT_LEFT, "not an metav1.Status", "context canceled|client disconnected"),
    Row("throttled", Sign.THROTTLED, " resp=429"),
    Row(None, Sign.STARTED, "^Starting k3s ", detail="k3s"),
    Row(None, Sign.STARTED, "^Starting rke2 ", detail="rke2"),
    Row(None, Sign.STARTED, "^Version: v1."),
    Row(None, Sign.STARTED, '^"Starting" version="v1.'),
    Row(None, Sign.STARTED, '^"Starting Kubernetes Scheduler'),
    Row(None, Sign.STARTED, "^Starting Kubernetes Scheduler"),
    Row("restart", Sign.STOPPING, "^Shutting down kubernetes service endpoint reconciler"),
    Row("restart", Sign.STOPPING, '^"[graceful-termination] shutdown event"'),
    Row("restart", Sign.STOPPING, "^[graceful-termination] shutdown event"),
    Row("restart", Sign.STOPPING, "^Stopped listening on "),
    Row("restart", Sign.STOPPING, '^"Requested to terminate'),
    Row("restart", Sign.STOPPING, "^Shutdown request received"),
]

_TOOK = r'(?:took="|took too long \(|sync duration of )(?P<took>[\d.]+[\dµnumsh.]*)'
_MEMBER = r"(?P<subject>[0-9a-f]{8,16})"
# A result of a thousand keys, or of a megabyte.
_LARGE = r"(?=.*(?:range_response_count:\d{4}|range_response_count:\d+ size:\d{7}))"

ETCD = [
    Row("etcd", Sign.SLOW_SYNC, "slow fdatasync", _TOOK),
    Row("etcd", Sign.SLOW_SYNC, "sync duration of", _TOOK),
    Row("etcd", Sign.LATE_HEARTBEAT, "failed to send out heartbeat on time"),
    Row("etcd", Sign.LARGE_READ, "read-only range ", rf"\A{_LARGE}.*?{_TOOK}"),
    Row("etcd", Sign.SLOW_READ, "read-only range ", _TOOK),
    Row("etcd", Sign.SLOW_RAFT, "ReadIndex response took too long"),
    Row("etcd", Sign.SLOW_RAFT, "read index response"),
    Row("etcd", Sign.SLOW_APPLY, "took too long", rf"\A(?:apply )?request .*?{_TOOK}"),
    Row("etcd", Sign.LEADER_GONE, "raft.node: ", rf"(?:lost leader|changed leader from) {_MEMBER}"),
    Row("etcd", Sign.NEW_LEADER, " became leader at term "),
    Row("etcd", Sign.DEFRAGMENTING, "starting defragment"),
    Row("etcd", Sign.DEFRAGMENTING, "starting to defragment"),
    Row("etcd", Sign.DEFRAGMENTED, "finished defragment"),
    Row("etcd", Sign.ETCD_ERROR, "database space exceeded", detail="full"),
    Row("etcd", Sign.ETCD_ERROR, "NOSPACE", "raised", "full"),
    Row(None, Sign.MEMBER_STARTED, "starting local member", f'local-member-id="{_MEMBER}'),
    Row(None, Sign.MEMBER_STARTED, "starting member ", f"member {_MEMBER}"),
]
