"""What a member of etcd logs."""

from kapi2otel.diagnose.rules.rule import ADDRESS, CERTIFICATE_REASONS, Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

_TOOK = r'(?:took="|took too long \(|sync duration of )(?P<took>[\d.]+[\dµnumsh.]*)'
_MEMBER = r"(?P<subject>[0-9a-f]{8,16})"
# A result of a thousand keys, or of a megabyte.
_LARGE = r"(?=.*(?:range_response_count:\d{4}|range_response_count:\d+ size:\d{7}))"

MEMBERS = [
    Rule(Kind.SLOW_SYNC, "slow fdatasync", pattern=_TOOK, example='slow fdatasync took="1.5s"'),
    Rule(
        Kind.SLOW_SYNC,
        "sync duration of",
        pattern=_TOOK,
        example="sync duration of 1.5s, expected less than 1s",
    ),
    Rule(
        Kind.LATE_HEARTBEAT,
        "failed to send out heartbeat on time",
        example="leader failed to send out heartbeat on time",
    ),
    Rule(
        Kind.LARGE_READ,
        "read-only range",
        pattern=rf"\A{_LARGE}.*?{_TOOK}",
        example='read-only range request "a" with result "range_response_count:5000 size:9" '
        "took too long (1s) to execute",
    ),
    Rule(
        Kind.SLOW_READ,
        "read-only range",
        pattern=_TOOK,
        example='apply request took too long took="1s" prefix="read-only range "',
    ),
    Rule(
        Kind.SLOW_RAFT,
        "ReadIndex response took too long",
        example="waiting for ReadIndex response took too long, retrying",
    ),
    Rule(
        Kind.SLOW_RAFT, "read index response", example="timed out waiting for read index response"
    ),
    Rule(
        Kind.SLOW_APPLY,
        "took too long",
        pattern=rf"\A(?:apply )?request .*?{_TOOK}",
        example='apply request took too long took="1s"',
    ),
    Rule(
        Kind.LEADER_GONE,
        "raft.node:",
        pattern=f"(?:lost leader|changed leader from) {_MEMBER}",
        example="raft.node: 1a2b3c4d5e lost leader 9f8e7d6c5b at term 5",
    ),
    Rule(Kind.NEW_LEADER, "became leader at term", example="1a2b3c4d5e became leader at term 5"),
    Rule(
        Kind.LEADER_KNOWN,
        "elected leader",
        example="raft.node: 1a2b3c4d5e elected leader 9f8e7d6c5b at term 5",
    ),
    Rule(
        Kind.CAMPAIGN,
        "is starting a new election",
        example="1a2b3c4d5e is starting a new election at term 5",
    ),
    Rule(Kind.DEFRAGMENTING, "starting defragment"),
    Rule(
        Kind.DEFRAGMENTING,
        "starting to defragment",
        example="starting to defragment the storage backend...",
    ),
    Rule(Kind.DEFRAGMENTED, "finished defragment"),
    Rule(
        Kind.DEFRAGMENTED,
        "finished defragmenting",
        example="finished defragmenting the storage backend",
    ),
    Rule(
        Kind.ETCD_ERROR,
        "database space exceeded",
        reason="full",
        example='failed to apply request error="etcdserver: mvcc: database space exceeded"',
    ),
    Rule(
        Kind.ETCD_ERROR,
        "NOSPACE",
        pattern="raised",
        reason="full",
        example='alarm raised alarm="NOSPACE"',
    ),
    Rule(
        Kind.BAD_CERTIFICATE,
        "rejected connection",
        reasons=CERTIFICATE_REASONS,
        example='rejected connection on peer endpoint error="x509: certificate has expired"',
    ),
    Rule(
        Kind.MEMBER_ID,
        "starting local member",
        pattern=f'local-member-id="{_MEMBER}',
        example='starting local member local-member-id="1a2b3c4d5e"',
    ),
    Rule(
        Kind.MEMBER_ID,
        "restarting local member",
        pattern=f'local-member-id="{_MEMBER}',
        example='restarting local member local-member-id="1a2b3c4d5e"',
    ),
    Rule(
        Kind.MEMBER_ID,
        "starting member",
        pattern=f"member {_MEMBER}",
        example="starting member 1a2b3c4d5e in cluster 9f8e7d6c5b",
    ),
    Rule(
        Kind.MEMBER_ID,
        "restarting member",
        pattern=f"member {_MEMBER}",
        example="restarting member 1a2b3c4d5e in cluster 9f8e7d6c5b",
    ),
    Rule(
        Kind.PREPARING,
        "already initialized",
        pattern="server (?:has been|is) already",
        example="server has been already initialized",
    ),
    Rule(Kind.PREPARING, "server has already been initialized", begins=True),
    Rule(Kind.STARTED, "starting an etcd server", begins=True),
    Rule(Kind.STARTED, "etcd Version:", begins=True, example="etcd Version: 3.4.13"),
    Rule(Kind.SERVING, "ready to serve client requests", begins=True),
    Rule(Kind.STOPPING, "received signal", begins=True, example="received signal; shutting down"),
    Rule(
        Kind.STOPPING,
        "signal, shutting down",
        pattern="^received",
        example="received terminated signal, shutting down...",
    ),
    Rule(
        Kind.HANDOVER,
        "leadership transfer",
        pattern="transfer finished|finished leadership",
        example="leadership transfer finished",
    ),
    Rule(
        Kind.PEER_UNREACHABLE,
        "dial tcp",
        pattern=f"(?:prober detected|check for peer|reach the peer).*dial tcp {ADDRESS}",
        example='prober detected unhealthy status error="dial tcp 192.0.2.2:2380: i/o timeout"',
    ),
]
