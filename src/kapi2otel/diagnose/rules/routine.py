"""What every working cluster logs, and what only looks like trouble."""

from kapi2otel.diagnose.rules.rule import Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

ROUTINE = [
    # This is how every stream from an aggregated API ends.
    Rule(
        text="or abort while handling",
        pattern=r"[?&](?:watch|follow)=(?:true|1)|/watch/",
        evidence=Kind.HARMLESS,
        example='"Timeout or abort while handling" URI="/apis/a/v1/b?watch=true"',
    ),
    Rule(
        text="Skipping API",
        evidence=Kind.HARMLESS,
        example="Skipping API a/v1alpha1 because it has no resources.",
    ),
    Rule(
        text="Too large resource version",
        evidence=Kind.HARMLESS,
        example="Timeout: Too large resource version: 5, current: 4",
    ),
    Rule(
        text="context canceled",
        pattern="(?:alling webhook|make webhook|authenticate the req|createTransport)"
        ".*context canceled",
        evidence=Kind.HARMLESS,
        example='failed calling webhook "a": context canceled',
    ),
    Rule(
        text="Operation cannot be fulfilled",
        evidence=Kind.HARMLESS,
        example='Operation cannot be fulfilled on leases "a"',
    ),
    Rule(
        text="operation was canceled",
        evidence=Kind.HARMLESS,
        example="createTransport failed: dial tcp 192.0.2.1:2379: operation was canceled",
    ),
    Rule(
        text="use of closed network connection",
        evidence=Kind.HARMLESS,
        example="Error on socket receive: use of closed network connection",
    ),
    Rule(
        text="Error on socket receive",
        evidence=Kind.HARMLESS,
        example="Error on socket receive: read tcp: connection reset by peer",
    ),
    Rule(
        text="Error proxying data from",
        evidence=Kind.HARMLESS,
        example="Error proxying data from client to backend: broken pipe",
    ),
    Rule(
        text="revision has been compacted",
        evidence=Kind.HARMLESS,
        example="watch chan error: etcdserver: mvcc: required revision has been compacted",
    ),
    Rule(
        text="failed to update managedFields",
        evidence=Kind.HARMLESS,
        example="[SHOULD NOT HAPPEN] failed to update managedFields",
    ),
    Rule(
        text="invalid resource name",
        evidence=Kind.HARMLESS,
        example="invalid resource name \".\": [may not be '.']",
    ),
    Rule(
        text="Error getting keys",
        evidence=Kind.HARMLESS,
        example='"Error getting keys" err="unsupported"',
    ),
    Rule(
        text="watchlist request ended with an error",
        evidence=Kind.HARMLESS,
        example="The watchlist request ended with an error, falling back",
    ),
    Rule(
        text="TLS handshake error from",
        evidence=Kind.HARMLESS,
        example="http: TLS handshake error from 192.0.2.1:4711: EOF",
    ),
    Rule(
        text="unable to encode watch object",
        evidence=Kind.HARMLESS,
        example="unable to encode watch object *v1.WatchEvent: http2: stream closed",
    ),
    Rule(
        text="no relationship found between node",
        evidence=Kind.HARMLESS,
        example="no relationship found between node 'a' and this object",
    ),
    Rule(
        text="is being terminated",
        evidence=Kind.HARMLESS,
        example="unable to create new content in namespace a because it is being terminated",
    ),
    Rule(
        text="Observed a panic",
        pattern="abort Handler",
        evidence=Kind.HARMLESS,
        example="Observed a panic: net/http: abort Handler",
    ),
]
