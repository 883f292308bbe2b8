"""What an apiserver logs of its storage: of etcd, encryption, decoding and SQL stores."""

from kapi2otel.diagnose.rules.rule import ADDRESS, CERTIFICATE_REASONS, QUOTE, Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

_DIALLED = rf"to connect to \{{.{{0,40}}?{ADDRESS}"
_REFUSED = "connection refused|i/o timeout|no route to host|no such|handshake failed"

STORAGE = [
    Rule(
        text="unable to transform key",
        pattern=rf"transform key {QUOTE}/[\w.-]+/(?P<subject>[\w.-]+)",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example='unable to transform key "/registry/secrets/a/b": no matching prefix found',
    ),
    Rule(
        text="no matching prefix found",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example="failed to list *core.Secret: no matching prefix found",
    ),
    Rule(
        text="invalid padding on input",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example="Internal error occurred: invalid padding on input",
    ),
    Rule(
        text="failed to decrypt",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example='"failed to decrypt data" err="cipher: message authentication failed"',
    ),
    Rule(
        text="failed to encrypt",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example="failed to encrypt DEK, error: rpc error: code = Unavailable",
    ),
    Rule(
        text="identity transformer tried to read",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example="identity transformer tried to read encrypted data",
    ),
    Rule(
        text="failed to create connection to unix socket",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example='"failed to create connection to unix socket" addr="/run/a.sock"',
    ),
    Rule(
        text="kms-provider",
        pattern=r"\[-\]kms-provider",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example="[-]kms-provider-0 failed: reason withheld",
    ),
    Rule(
        text="kms-providers",
        begins=True,
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example="kms-providers check failed: readyz",
    ),
    Rule(
        text="corrupt object",
        pattern=r"\A(?:cacher \((?P<subject>[^)]+)\))?",
        evidence=Kind.STORAGE_ERROR,
        reasons={"encryption": ("not transformable",), "decode": ()},
        signal="storage",
        example="StorageError: corrupt object, Code: 7",
    ),
    Rule(
        text="proto:",
        pattern=r"\A(?:cacher \((?P<subject>[^)]+)\))?.*proto: .{0,60}"
        "(?:illegal|wrong wireType|overflow|negative)",
        evidence=Kind.STORAGE_ERROR,
        reason="decode",
        signal="storage",
        example="cacher (pods): unexpected ListAndWatch error: proto: illegal wireType 7",
    ),
    Rule(
        text="unexpected ListAndWatch error",
        pattern=r"cacher \((?P<subject>[^)]+)\)(?!.*conversion webhook)"
        r".*(?:no kind|decod|unmarshal|illegal base64|unexpected EOF"
        "|'Kind' is missing|non-pointer)",
        evidence=Kind.STORAGE_ERROR,
        reason="decode",
        signal="storage",
        example='cacher (pods): unexpected ListAndWatch error: failed to list: no kind "Pod" '
        "is registered",
    ),
    Rule(
        text="Slow SQL",
        begins=True,
        pattern=r'(?:total time: |duration="?)(?P<took>[\d.]+[\dmsh.]*)',
        evidence=Kind.SLOW_SQL,
        signal="storage",
        example="Slow SQL (started: 2025-05-19 09:39:53 +0000 UTC) (total time: 7.1s): INSERT",
    ),
    Rule(
        text="database is locked",
        evidence=Kind.STORAGE_ERROR,
        reason="sql",
        signal="storage",
        example="error in txn: exec (try: 500): database is locked",
    ),
    Rule(
        text="error while range on",
        pattern=r"\A(?!.*context canceled)",
        evidence=Kind.STORAGE_ERROR,
        reason="sql",
        signal="storage",
        example="error while range on /registry/health : driver: bad connection",
    ),
    Rule(
        text="error in txn",
        pattern=r"\A(?!.*context canceled)",
        evidence=Kind.STORAGE_ERROR,
        reason="sql",
        signal="storage",
        example="error in txn: driver: bad connection",
    ),
    Rule(
        text="Compact failed:",
        begins=True,
        evidence=Kind.STORAGE_ERROR,
        reason="sql",
        signal="storage",
        example="Compact failed: failed to begin transaction",
    ),
    Rule(
        text="to list latest changes",
        evidence=Kind.STORAGE_ERROR,
        reason="sql",
        signal="storage",
        example="Failed to list latest changes: bad connection",
    ),
    Rule(
        text="to get latest events",
        evidence=Kind.STORAGE_ERROR,
        reason="sql",
        signal="storage",
        example="fail to get latest events: no available dqlite leader",
    ),
    Rule(
        text="Failed to ping database connection",
        evidence=Kind.STORAGE_ERROR,
        reason="sql",
        signal="storage",
        example="Failed to ping database connection: refused",
    ),
]

ETCD_AS_CALLED = [
    Rule(
        text="database space exceeded",
        evidence=Kind.ETCD_ERROR,
        reason="full",
        signal="etcd",
        example="etcdserver: mvcc: database space exceeded",
    ),
    Rule(
        text="etcdserver:",
        pattern="no leader|leader changed",
        evidence=Kind.ETCD_ERROR,
        reason="election",
        signal="etcd",
        example="etcdserver: leader changed",
    ),
    Rule(
        text="etcdserver:",
        pattern="request timed out|too many req",
        evidence=Kind.ETCD_ERROR,
        reason="unavailable",
        signal="etcd",
        example="etcdserver: request timed out",
    ),
    # Every gRPC client in the process logs this, so the address tells whose it is.
    Rule(
        text="createTransport failed",
        pattern=r"\{.{0,100}:(?:4317|4318|55680)\b",
        evidence=Kind.HARMLESS,
        example='createTransport failed to connect to {Addr: "127.0.0.1:4317"}: connection refused',
    ),
    Rule(
        text="createTransport failed",
        pattern="konnectivity",
        evidence=Kind.NODE_UNREACHABLE,
        reason="tunnel",
        signal="node_connection",
        example='createTransport failed to connect to {Addr: "/run/konnectivity.socket"}: '
        "connection refused",
    ),
    Rule(
        text="createTransport failed",
        pattern=r"dial unix \S*(?:kms|encrypt|crypt|plugin|vault)",
        evidence=Kind.STORAGE_ERROR,
        reason="encryption",
        signal="storage",
        example='createTransport failed to connect to {Addr: "/run/kms.sock"}: dial unix '
        "/run/kms.sock: connection refused",
    ),
    Rule(
        text="createTransport failed",
        pattern=r"dial unix (?!\S*(?:kine|etcd|dqlite))",
        evidence=Kind.HARMLESS,
        example='createTransport failed to connect to {Addr: "/run/a.sock"}: dial unix '
        "/run/a.sock: connection refused",
    ),
    Rule(
        text="createTransport failed",
        pattern=_DIALLED,
        evidence=Kind.BAD_CERTIFICATE,
        reasons=CERTIFICATE_REASONS,
        signal="authentication",
        example='createTransport failed to connect to {Addr: "127.0.0.1:2379"}: x509: '
        "certificate has expired",
    ),
    Rule(
        text="createTransport failed",
        pattern=rf"(?:{_DIALLED}(?<=:2379)|kine).*(?:{_REFUSED})",
        evidence=Kind.ETCD_UNREACHABLE,
        signal="etcd",
        example='createTransport failed to connect to {Addr: "127.0.0.1:2379"}: connection refused',
    ),
    Rule(
        text="createTransport failed",
        pattern=rf"(?:{_DIALLED}.*)?(?:{_REFUSED})",
        evidence=Kind.ETCD_UNREACHABLE,
        reason="presumed",
        signal="etcd",
        example='createTransport failed to connect to {Addr: "127.0.0.1:4001"}: connection refused',
    ),
    Rule(
        text="retrying of unary invoker failed",
        pattern="connection refused|i/o timeout|no route to host"
        "|handshake failed: (?!context canceled)",
        evidence=Kind.ETCD_UNREACHABLE,
        reason="call",
        signal="etcd",
        example='retrying of unary invoker failed error="dial tcp 127.0.0.1:2379: connection '
        'refused"',
    ),
    Rule(
        text="retrying of unary invoker failed",
        pattern="DeadlineExceeded|Unavailable",
        evidence=Kind.ETCD_DEADLINE,
        signal="etcd",
        example='retrying of unary invoker failed error="code = DeadlineExceeded"',
    ),
    Rule(
        text="retrying of unary invoker failed",
        pattern="Canceled",
        evidence=Kind.ETCD_CANCELLED,
        example='retrying of unary invoker failed error="code = Canceled"',
    ),
    Rule(
        text="compact failed:",
        pattern="deadline exceeded",
        evidence=Kind.ETCD_DEADLINE,
        signal="etcd",
        example="etcd: endpoint ([a]) compact failed: context deadline exceeded",
    ),
    *(
        Rule(
            text=text,
            begins=text != "[-]etcd",
            pattern=r"\[-\]etcd\S* failed: (?!.*not yet established)",
            evidence=Kind.ETCD_UNHEALTHY,
            signal="etcd",
            example=example,
        )
        for text, example in (
            ("etcd", "etcd check failed: readyz\n[-]etcd failed: context deadline exceeded"),
            ("healthz check", "healthz check failed\n[-]etcd failed: reason withheld"),
            ("[+]ping ok", "[+]ping ok\n[-]etcd failed: reason withheld"),
            ("[-]etcd", "an error on the server: [-]etcd failed: reason withheld"),
        )
    ),
]
