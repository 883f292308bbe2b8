"""What every working cluster logs, and what only looks like trouble."""

from kapi2otel.diagnose.rules.rule import Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

ROUTINE = [
    # This is how every stream from an aggregated API ends.
    Rule(
        Kind.HARMLESS,
        "or abort while handling",
        pattern=r"[?&](?:watch|follow)=(?:true|1)|/watch/",
        example='"Timeout or abort while handling" URI="/apis/a/v1/b?watch=true"',
    ),
    Rule(
        Kind.HARMLESS,
        "Skipping API",
        example="Skipping API a/v1alpha1 because it has no resources.",
    ),
    Rule(
        Kind.HARMLESS,
        "Too large resource version",
        example="Timeout: Too large resource version: 5, current: 4",
    ),
    Rule(
        Kind.HARMLESS,
        "context canceled",
        pattern="(?:alling webhook|make webhook|authenticate the req|createTransport)"
        ".*context canceled",
        example='failed calling webhook "a": context canceled',
    ),
    Rule(
        Kind.HARMLESS,
        "Operation cannot be fulfilled",
        example='Operation cannot be fulfilled on leases "a"',
    ),
    Rule(
        Kind.HARMLESS,
        "operation was canceled",
        example="createTransport failed: dial tcp 192.0.2.1:2379: operation was canceled",
    ),
    Rule(
        Kind.HARMLESS,
        "use of closed network connection",
        example="Error on socket receive: use of closed network connection",
    ),
    Rule(
        Kind.HARMLESS,
        "Error on socket receive",
        example="Error on socket receive: read tcp: connection reset by peer",
    ),
    Rule(
        Kind.HARMLESS,
        "Error proxying data from",
        example="Error proxying data from client to backend: broken pipe",
    ),
    Rule(
        Kind.HARMLESS,
        "revision has been compacted",
        example="watch chan error: etcdserver: mvcc: required revision has been compacted",
    ),
    Rule(
        Kind.HARMLESS,
        "failed to update managedFields",
        example="[SHOULD NOT HAPPEN] failed to update managedFields",
    ),
    Rule(
        Kind.HARMLESS,
        "invalid resource name",
        example="invalid resource name \".\": [may not be '.']",
    ),
    Rule(Kind.HARMLESS, "is deprecated in", example="v1 Endpoints is deprecated in v1.33+"),
    Rule(Kind.HARMLESS, "Error getting keys", example='"Error getting keys" err="unsupported"'),
    Rule(
        Kind.HARMLESS,
        "watchlist request ended with an error",
        example="The watchlist request ended with an error, falling back",
    ),
    Rule(
        Kind.HARMLESS,
        "TLS handshake error from",
        example="http: TLS handshake error from 192.0.2.1:4711: EOF",
    ),
    Rule(
        Kind.HARMLESS,
        "unable to encode watch object",
        example="unable to encode watch object *v1.WatchEvent: http2: stream closed",
    ),
    Rule(
        Kind.HARMLESS,
        "no relationship found between node",
        example="no relationship found between node 'a' and this object",
    ),
    Rule(
        Kind.HARMLESS,
        "is being terminated",
        example="unable to create new content in namespace a because it is being terminated",
    ),
    Rule(
        Kind.HARMLESS,
        "Observed a panic",
        pattern="abort Handler",
        example="Observed a panic: net/http: abort Handler",
    ),
]
