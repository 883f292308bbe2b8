"""A rule that says what a message is evidence of."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from kapi2otel.model.evidence import EvidenceKind as Kind

QUOTE = r'\\*"'  # an error may be quoted in another, and that in a third
ADDRESS = r"(?P<address>[\w.-]+:\d+|\[[\w:.%]+\]:\d+)"

CERTIFICATE_REASONS = {
    "clock_skew": (" is before ",),
    "certificate_expired": ("certificate has expired", "expired certificate"),
    "certificate_untrusted": ("x509: ", "bad certificate", "unknown certificate authority"),
}


# The attribute `kapi2otel.signal` of a line that is trouble by itself: its kind of episode.
SIGNALS = {
    evidence: signal
    for signal, kinds in {
        "aggregated_api": [Kind.API_UNAVAILABLE],
        "apiserver_unreachable": [Kind.UNREACHABLE],
        "authentication": [Kind.UNAUTHENTICATED, Kind.BAD_CERTIFICATE],
        "etcd": [
            *(Kind.ETCD_ERROR, Kind.ETCD_UNREACHABLE, Kind.ETCD_DEADLINE, Kind.ETCD_UNHEALTHY),
            *(Kind.SLOW_SYNC, Kind.LATE_HEARTBEAT, Kind.SLOW_APPLY, Kind.SLOW_READ),
            *(Kind.LARGE_READ, Kind.SLOW_RAFT, Kind.LEADER_GONE, Kind.NEW_LEADER),
            *(Kind.DEFRAGMENTING, Kind.DEFRAGMENTED),
        ],
        "exhausted": [Kind.EXHAUSTED],
        "leader_lost": [Kind.LEASE_LOST, Kind.LEASE_TROUBLE],
        "node_connection": [Kind.NODE_UNREACHABLE],
        "restart": [Kind.CRASHED, Kind.STOPPING],
        "storage": [Kind.STORAGE_ERROR, Kind.SLOW_SQL],
        "timeouts": [Kind.POST_TIMEOUT, Kind.ABORTED, Kind.HANDLER_TIMEOUT],
        "watch_storm": [Kind.WATCH_CLOSED],
        "webhook": [Kind.WEBHOOK_FAILED],
    }.items()
    for evidence in kinds
}


@dataclass(frozen=True)
class Rule:
    evidence: Kind
    text: str  # whole words that the message holds
    _: KW_ONLY
    begins: bool = False  # it begins with them. Only such a rule applies to an info line
    pattern: str = ""  # that it also matches. Its groups are named for fields of Match
    subject: str = ""  # unless the pattern finds one
    reason: str = ""
    # Or the first of these reasons of which the message holds a text. One without texts fits all.
    reasons: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_presumed: bool = False
    example: str = ""  # if it is more than `text`. A test checks that this rule is the first to fit
