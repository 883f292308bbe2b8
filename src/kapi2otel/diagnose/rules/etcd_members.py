"""What a member of etcd logs."""

from kapi2otel.diagnose.rules.rule import CERTIFICATE_REASONS, Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

_TOOK = r'(?:took="|took too long \(|sync duration of )(?P<took>[\d.]+[\dµnumsh.]*)'
_MEMBER = r"(?P<subject>[0-9a-f]{8,16})"
# A result of a thousand keys, or of a megabyte.
_LARGE = r"(?=.*(?:range_response_count:\d{4}|range_response_count:\d+ size:\d{7}))"

MEMBERS = [
    Rule(
        text="slow fdatasync",
        pattern=_TOOK,
        evidence=Kind.SLOW_SYNC,
        signal="etcd",
        example='slow fdatasync took="1.5s"',
    ),
    Rule(
        text="sync duration of",
        pattern=_TOOK,
        evidence=Kind.SLOW_SYNC,
        signal="etcd",
        example="sync duration of 1.5s, expected less than 1s",
    ),
    Rule(
        text="failed to send out heartbeat on time",
        evidence=Kind.LATE_HEARTBEAT,
        signal="etcd",
        example="leader failed to send out heartbeat on time",
    ),
    Rule(
        text="read-only range",
        pattern=rf"\A{_LARGE}.*?{_TOOK}",
        evidence=Kind.LARGE_READ,
        signal="etcd",
        example='read-only range request "a" with result "range_response_count:5000 size:9" '
        "took too long (1s) to execute",
    ),
    Rule(
        text="read-only range",
        pattern=_TOOK,
        evidence=Kind.SLOW_READ,
        signal="etcd",
        example='apply request took too long took="1s" prefix="read-only range "',
    ),
    Rule(
        text="ReadIndex response took too long",
        evidence=Kind.SLOW_RAFT,
        signal="etcd",
        example="waiting for ReadIndex response took too long, retrying",
    ),
    Rule(
        text="read index response",
        evidence=Kind.SLOW_RAFT,
        signal="etcd",
        example="timed out waiting for read index response",
    ),
    Rule(
        text="took too long",
        pattern=rf"\A(?:apply )?request .*?{_TOOK}",
        evidence=Kind.SLOW_APPLY,
        signal="etcd",
        example='apply request took too long took="1s"',
    ),
    Rule(
        text="raft.node:",
        pattern=f"(?:lost leader|changed leader from) {_MEMBER}",
        evidence=Kind.LEADER_GONE,
        signal="etcd",
        example="raft.node: 1a2b3c4d5e lost leader 9f8e7d6c5b at term 5",
    ),
    Rule(
        text="became leader at term",
        evidence=Kind.NEW_LEADER,
        signal="etcd",
        example="1a2b3c4d5e became leader at term 5",
    ),
    Rule(
        text="elected leader",
        evidence=Kind.LEADER_KNOWN,
        example="raft.node: 1a2b3c4d5e elected leader 9f8e7d6c5b at term 5",
    ),
    Rule(
        text="is starting a new election",
        evidence=Kind.CAMPAIGN,
        example="1a2b3c4d5e is starting a new election at term 5",
    ),
    Rule(
        text="starting defragment",
        evidence=Kind.DEFRAGMENTING,
        signal="etcd",
        example="starting defragment",
    ),
    Rule(
        text="starting to defragment",
        evidence=Kind.DEFRAGMENTING,
        signal="etcd",
        example="starting to defragment the storage backend...",
    ),
    Rule(
        text="finished defragment",
        evidence=Kind.DEFRAGMENTED,
        signal="etcd",
        example="finished defragment",
    ),
    Rule(
        text="finished defragmenting",
        evidence=Kind.DEFRAGMENTED,
        signal="etcd",
        example="finished defragmenting the storage backend",
    ),
    Rule(
        text="database space exceeded",
        evidence=Kind.ETCD_ERROR,
        reason="full",
        signal="etcd",
        example='failed to apply request error="etcdserver: mvcc: database space exceeded"',
    ),
    Rule(
        text="NOSPACE",
        pattern="raised",
        evidence=Kind.ETCD_ERROR,
        reason="full",
        signal="etcd",
        example='alarm raised alarm="NOSPACE"',
    ),
    Rule(
        text="rejected connection",
        evidence=Kind.BAD_CERTIFICATE,
        reasons=CERTIFICATE_REASONS,
        signal="authentication",
        example='rejected connection on peer endpoint error="x509: certificate has expired"',
    ),
    Rule(
        text="starting local member",
        pattern=f'local-member-id="{_MEMBER}',
        evidence=Kind.MEMBER_ID,
        example='starting local member local-member-id="1a2b3c4d5e"',
    ),
    Rule(
        text="restarting local member",
        pattern=f'local-member-id="{_MEMBER}',
        evidence=Kind.MEMBER_ID,
        example='restarting local member local-member-id="1a2b3c4d5e"',
    ),
    Rule(
        text="starting member",
        pattern=f"member {_MEMBER}",
        evidence=Kind.MEMBER_ID,
        example="starting member 1a2b3c4d5e in cluster 9f8e7d6c5b",
    ),
    Rule(
        text="restarting member",
        pattern=f"member {_MEMBER}",
        evidence=Kind.MEMBER_ID,
        example="restarting member 1a2b3c4d5e in cluster 9f8e7d6c5b",
    ),
    Rule(
        text="already initialized",
        pattern="server (?:has been|is) already",
        evidence=Kind.STARTED,
        reason="early",
        example="server has been already initialized",
    ),
    Rule(
        text="starting an etcd server",
        begins=True,
        evidence=Kind.STARTED,
        example="starting an etcd server",
    ),
    Rule(text="etcd Version:", begins=True, evidence=Kind.STARTED, example="etcd Version: 3.4.13"),
    Rule(
        text="ready to serve client requests",
        begins=True,
        evidence=Kind.SERVING,
        example="ready to serve client requests",
    ),
    Rule(
        text="received signal",
        begins=True,
        evidence=Kind.STOPPING,
        example="received signal; shutting down",
    ),
    Rule(
        text="signal, shutting down",
        pattern="^received",
        evidence=Kind.STOPPING,
        example="received terminated signal, shutting down...",
    ),
    Rule(
        text="leadership transfer", evidence=Kind.HANDOVER, example="leadership transfer starting"
    ),
]
