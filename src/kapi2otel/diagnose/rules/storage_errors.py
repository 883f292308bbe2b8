"""What an apiserver logs of its storage: of etcd, encryption, decoding and SQL stores."""

from kapi2otel.diagnose.rules.rule import ADDRESS, CERTIFICATE_REASONS, QUOTE, Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

_DIALLED = rf"to connect to \{{.{{0,40}}?{ADDRESS}"
_REFUSED = "connection refused|i/o timeout|no route to host|no such|handshake failed"

_UNHEALTHY = r"\[-\]etcd\S* failed: (?!.*not yet established)"

STORAGE = [
    Rule(
        Kind.STORAGE_ERROR,
        "unable to transform key",
        pattern=rf"transform key {QUOTE}/[\w.-]+/(?P<subject>[\w.-]+)",
        reason="encryption",
        example='unable to transform key "/registry/secrets/a/b": no matching prefix found',
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "no matching prefix found",
        reason="encryption",
        example="failed to list *core.Secret: no matching prefix found",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "invalid padding on input",
        reason="encryption",
        example="Internal error occurred: invalid padding on input",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "failed to decrypt",
        reason="encryption",
        example='"failed to decrypt data" err="cipher: message authentication failed"',
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "failed to encrypt",
        reason="encryption",
        example="failed to encrypt DEK, error: rpc error: code = Unavailable",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "identity transformer tried to read",
        reason="encryption",
        example="identity transformer tried to read encrypted data",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "failed to create connection to unix socket",
        reason="encryption",
        example='"failed to create connection to unix socket" addr="/run/a.sock"',
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "kms-provider",
        pattern=r"\[-\]kms-provider",
        reason="encryption",
        example="[-]kms-provider-0 failed: reason withheld",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "kms-providers",
        begins=True,
        reason="encryption",
        example="kms-providers check failed: readyz",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "corrupt object",
        pattern=r"\A(?:cacher \((?P<subject>[^)]+)\))?",
        reasons={"encryption": ("not transformable",), "decode": ()},
        example="StorageError: corrupt object, Code: 7",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "proto:",
        pattern=r"\A(?:cacher \((?P<subject>[^)]+)\))?.*proto: .{0,60}"
        "(?:illegal|wrong wireType|overflow|negative)",
        reason="decode",
        example="cacher (pods): unexpected ListAndWatch error: proto: illegal wireType 7",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "unexpected ListAndWatch error",
        pattern=r"cacher \((?P<subject>[^)]+)\)(?!.*(?:conversion webhook|rpc error))"
        r".*(?:no kind|decod|unmarshal|illegal base64|unexpected EOF"
        "|'Kind' is missing|non-pointer)",
        reason="decode",
        example='cacher (pods): unexpected ListAndWatch error: failed to list: no kind "Pod" '
        "is registered",
    ),
    Rule(
        Kind.SLOW_SQL,
        "Slow SQL",
        begins=True,
        pattern=r'(?:total time: |duration="?)(?P<took>[\d.]+[\dmsh.]*)',
        example="Slow SQL (started: 2025-05-19 09:39:53 +0000 UTC) (total time: 7.1s): INSERT",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "database is locked",
        reason="sql",
        example="error in txn: exec (try: 500): database is locked",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "error while range on",
        pattern=r"\A(?!.*context canceled)",
        reason="sql",
        example="error while range on /registry/health : driver: bad connection",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "error in txn",
        pattern=r"\A(?!.*context canceled)",
        reason="sql",
        example="error in txn: driver: bad connection",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "Compact failed:",
        begins=True,
        reason="sql",
        example="Compact failed: failed to begin transaction",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "to list latest changes",
        reason="sql",
        example="Failed to list latest changes: bad connection",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "to get latest events",
        reason="sql",
        example="fail to get latest events: no available dqlite leader",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "Failed to ping database connection",
        reason="sql",
        example="Failed to ping database connection: refused",
    ),
]

ETCD_AS_CALLED = [
    Rule(
        Kind.ETCD_ERROR,
        "database space exceeded",
        reason="full",
        example="etcdserver: mvcc: database space exceeded",
    ),
    Rule(
        Kind.ETCD_ERROR,
        "etcdserver:",
        pattern="no leader|leader changed",
        reason="election",
        example="etcdserver: leader changed",
    ),
    Rule(
        Kind.ETCD_ERROR,
        "etcdserver:",
        pattern="too many req",
        reason="overload",
        example="etcdserver: too many requests",
    ),
    Rule(
        Kind.ETCD_ERROR,
        "etcdserver:",
        pattern="request timed out",
        reason="unavailable",
        example="etcdserver: request timed out",
    ),
    # Every gRPC client in the process logs this, so the address tells whose it is.
    Rule(
        Kind.HARMLESS,
        "createTransport failed",
        pattern=r"\{.{0,100}:(?:4317|4318|55680)\b",
        example='createTransport failed to connect to {Addr: "127.0.0.1:4317"}: connection refused',
    ),
    Rule(
        Kind.NODE_UNREACHABLE,
        "createTransport failed",
        pattern="konnectivity",
        reason="tunnel",
        example='createTransport failed to connect to {Addr: "/run/konnectivity.socket"}: '
        "connection refused",
    ),
    Rule(
        Kind.STORAGE_ERROR,
        "createTransport failed",
        pattern=r"dial unix \S*(?:kms|encrypt|crypt|plugin|vault)",
        reason="encryption",
        example='createTransport failed to connect to {Addr: "/run/kms.sock"}: dial unix '
        "/run/kms.sock: connection refused",
    ),
    Rule(
        Kind.HARMLESS,
        "createTransport failed",
        pattern=r"dial unix (?!\S*(?:kine|etcd|dqlite))",
        example='createTransport failed to connect to {Addr: "/run/a.sock"}: dial unix '
        "/run/a.sock: connection refused",
    ),
    Rule(
        Kind.BAD_CERTIFICATE,
        "createTransport failed",
        pattern=_DIALLED,
        reasons=CERTIFICATE_REASONS,
        example='createTransport failed to connect to {Addr: "127.0.0.1:2379"}: x509: '
        "certificate has expired",
    ),
    Rule(
        Kind.ETCD_UNREACHABLE,
        "createTransport failed",
        pattern=rf"(?:{_DIALLED}(?<=:2379)|kine).*(?:{_REFUSED})",
        example='createTransport failed to connect to {Addr: "127.0.0.1:2379"}: connection refused',
    ),
    Rule(
        Kind.ETCD_UNREACHABLE,
        "createTransport failed",
        pattern=rf"(?:{_DIALLED}.*)?(?:{_REFUSED})",
        is_presumed=True,
        example='createTransport failed to connect to {Addr: "127.0.0.1:4001"}: connection refused',
    ),
    Rule(
        Kind.ETCD_UNREACHABLE,
        "retrying of unary invoker failed",
        pattern="connection refused|i/o timeout|no route to host"
        "|handshake failed: (?!context canceled)",
        reason="call",
        example='retrying of unary invoker failed error="dial tcp 127.0.0.1:2379: connection '
        'refused"',
    ),
    Rule(
        Kind.ETCD_DEADLINE,
        "retrying of unary invoker failed",
        pattern="DeadlineExceeded|Unavailable",
        example='retrying of unary invoker failed error="code = DeadlineExceeded"',
    ),
    Rule(
        Kind.ETCD_CANCELLED,
        "retrying of unary invoker failed",
        pattern="Canceled",
        example='retrying of unary invoker failed error="code = Canceled"',
    ),
    Rule(
        Kind.ETCD_DEADLINE,
        "compact failed:",
        pattern="deadline exceeded",
        example="etcd: endpoint ([a]) compact failed: context deadline exceeded",
    ),
    Rule(
        Kind.ETCD_UNHEALTHY,
        "etcd",
        begins=True,
        pattern=_UNHEALTHY,
        example="etcd check failed\n[-]etcd failed: reason withheld",
    ),
    Rule(
        Kind.ETCD_UNHEALTHY,
        "healthz check",
        begins=True,
        pattern=_UNHEALTHY,
        example="healthz check failed\n[-]etcd failed: reason withheld",
    ),
    Rule(
        Kind.ETCD_UNHEALTHY,
        "[+]ping ok",
        begins=True,
        pattern=_UNHEALTHY,
        example="[+]ping ok\n[-]etcd failed: reason withheld",
    ),
    Rule(
        Kind.ETCD_UNHEALTHY,
        "[-]etcd",
        pattern=_UNHEALTHY,
        example="an error on the server: [-]etcd failed: reason withheld",
    ),
]
