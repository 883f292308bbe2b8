"""What an apiserver logs of its clients, of the servers that it calls, and of timeouts."""

from kapi2otel.diagnose.rules.rule import CERTIFICATE_REASONS, QUOTE, Rule
from kapi2otel.model.evidence import EvidenceKind as Kind

_SERVICE = r"(?P<subject>v\d\w*\.[\w.-]*\w)"
# A webhook's Service, by which several that one server serves are known.
_CALLED = rf"(?:.*?Post {QUOTE}?https?://(?P<address>[\w.:-]+))?"
_CALL_REASONS = {
    "timeout": ("deadline exceeded", "Client.Timeout", "did not complete within"),
    "unreachable": ("dial tcp", "no endpoints available", "not found", "no such host"),
    "error": (),
}
_CREDENTIAL_REASONS = {
    **CERTIFICATE_REASONS,
    "clock_skew": (" is before ", "not valid yet", "issued in the future", "used before issued"),
    "token_expired": ("token has expired", "token is expired", "Token has expired"),
    "token_invalidated": ("invalidated", " not found", "has been deleted", "does not match claim"),
    "token_signature": ("cryptographic primitive", "signature"),
    "oidc": ("oidc",),
    "token_invalid": ("bearer token",),
    "": (),
}

_KUBELET_REASONS = {"certificate": ("tls: internal error",), "": ()}

REFUSALS = [
    Rule(
        Kind.UNAUTHENTICATED,
        "Unable to authenticate the request",
        reasons=_CREDENTIAL_REASONS,
        example='"Unable to authenticate the request" err="invalid bearer token"',
    ),
    Rule(
        Kind.DENIED,
        "denied the request",
        pattern=rf'admission webhook {QUOTE}(?P<subject>[^"\\]{{1,253}})',
        reason="webhook",
        example='admission webhook "a.example" denied the request: no',
    ),
    Rule(
        Kind.DENIED,
        "denied request",
        pattern=rf"""[Pp]olicy (?:'|{QUOTE})(?P<subject>[^'"\\]{{1,253}})""",
        reason="policy",
        example="ValidatingAdmissionPolicy 'a' with binding 'b' denied request: no",
    ),
    Rule(
        Kind.DENIED,
        "exceeded quota",
        pattern=r"exceeded quota: (?P<subject>[\w.-]+)",
        reason="quota",
        example='pods "a" is forbidden: exceeded quota: compute, requested: cpu=1',
    ),
    Rule(
        Kind.DENIED,
        "failed quota",
        pattern=r"failed quota: (?P<subject>[\w.-]+)",
        reason="quota",
        example='pods "a" is forbidden: failed quota: compute: must specify cpu',
    ),
    Rule(
        Kind.DENIED,
        "violates PodSecurity",
        pattern="(?P<subject>PodSecurity)",
        example='pods "a" is forbidden: violates PodSecurity "restricted:latest"',
    ),
]

# A line that names a webhook or an APIService is about that, whatever port its pod listens on.
_OF_NO_POD = r"\A(?!.*(?:calling webhook|failing or missing response|APIService|OpenAPI spec))"
# These come before the webhooks', since a webhook fails with the tunnel's error.
NODES = [
    Rule(
        Kind.NODE_UNREACHABLE,
        "No agent available",
        reason="tunnel",
        example='Get "https://192.0.2.7:10250/containerLogs/a/b/c": No agent available',
    ),
    Rule(
        Kind.NODE_UNREACHABLE,
        "dial timeout, backstop",
        reason="tunnel",
        example="error dialing backend: dial timeout, backstop",
    ),
    Rule(
        Kind.NODE_UNREACHABLE,
        "tunnel closed",
        reason="tunnel",
        example='failed calling webhook "a": tunnel closed',
    ),
    Rule(
        Kind.NODE_UNREACHABLE,
        "failed to create connection to uds name",
        reason="tunnel",
        example="failed to create connection to uds name /run/k.socket",
    ),
    Rule(
        Kind.NODE_UNREACHABLE,
        "proxy error from",
        pattern=rf"{_OF_NO_POD}.*?while dialing (?P<subject>[\w.-]+):10250",
        example="proxy error from 127.0.0.1:6443 while dialing 192.0.2.7:10250, code 502: 502"
        " Bad Gateway",
    ),
    Rule(
        Kind.NODE_UNREACHABLE,
        "error dialing backend",
        pattern=rf"{_OF_NO_POD}.*?error dialing backend(?:.*?(?P<subject>[\w.-]+):10250)?",
        reasons=_KUBELET_REASONS,
        example="error dialing backend: dial tcp 192.0.2.7:10250: i/o timeout",
    ),
    Rule(
        Kind.NODE_UNREACHABLE,
        "10250",
        pattern=r"https://(?P<subject>[\w.-]+):10250/(?:containerLogs|exec|attach|portForward)"
        "(?!.*cancel)",
        reasons=_KUBELET_REASONS,
        example='Get "https://node-1:10250/containerLogs/a/b/c": dial tcp 192.0.2.7:10250: '
        "i/o timeout",
    ),
]

OTHER_SERVERS = [
    Rule(
        Kind.WEBHOOK_FAILED,
        "Failed calling webhook, failing",
        pattern=rf"failing (?P<policy>open|closed) (?P<subject>[^\s:]{{1,253}}){_CALLED}",
        reasons=_CALL_REASONS,
        example="Failed calling webhook, failing closed a.example: Post "
        '"https://a.b.svc:443/": EOF',
    ),
    Rule(
        Kind.WEBHOOK_ECHO,
        "failed calling",
        pattern=rf'calling (?:admission )?webhook {QUOTE}(?P<subject>[^"\\]{{1,253}}){_CALLED}',
        reasons=_CALL_REASONS,
        example='Internal error occurred: failed calling webhook "a.example": EOF',
    ),
    Rule(
        Kind.WEBHOOK_FAILED,
        "conversion webhook for",
        pattern=rf"conversion webhook for (?P<subject>\S+, Kind=\w+){_CALLED}",
        reasons=_CALL_REASONS,
        example='conversion webhook for a.example/v1, Kind=B failed: service "c" not found',
    ),
    Rule(
        Kind.WEBHOOK_FAILED,
        "Failed to make webhook",
        pattern=r"(?P<subject>webhook auth\w+) request",
        reasons=_CALL_REASONS,
        example="Failed to make webhook authorizer request: EOF",
    ),
    Rule(
        Kind.WEBHOOK_FAILED,
        "Panic calling webhook",
        pattern=r"(?P<policy>open) (?P<subject>[^\s:]+)",
        reason="error",
        example="Panic calling webhook, failing open a.example: nil",
    ),
    Rule(
        Kind.API_UNAVAILABLE,
        "failed with: failing or missing",
        pattern=_SERVICE,
        reason="check",
        example="v1beta1.metrics.k8s.io failed with: failing or missing response from "
        "https://192.0.2.3",
    ),
    Rule(
        Kind.API_UNAVAILABLE,
        "loading OpenAPI spec for",
        pattern=f"for {QUOTE}{_SERVICE}",
        example='loading OpenAPI spec for "v1beta1.metrics.k8s.io" failed with: 503',
    ),
    Rule(
        Kind.API_UNAVAILABLE,
        "Error updating APIService",
        pattern=QUOTE + _SERVICE,
        example='Error updating APIService "v1beta1.metrics.k8s.io" with err: 503',
    ),
    Rule(
        Kind.API_UNAVAILABLE,
        "stale GroupVersion",
        pattern=r"(?P<subject>[\w.-]+/v\d\w*): stale",
        example="metrics.k8s.io/v1beta1: stale GroupVersion discovery",
    ),
    Rule(
        Kind.API_UNAVAILABLE,
        "changing APIService availability",
        begins=True,
        pattern=f'name="{_SERVICE}.*newStatus="?False',
        reason="check",
        example='"changing APIService availability" name="v1.a.example" newStatus="False"',
    ),
]

OWN_TROUBLE = [
    Rule(
        Kind.POST_TIMEOUT,
        "Post-timeout activity",
        pattern=r'\A"?Post',
        example='"Post-timeout activity" timeElapsed="4ms" method="GET"',
    ),
    Rule(
        Kind.POST_TIMEOUT,
        "post-timeout activity",
        pattern=r"\Apost",
        example='post-timeout activity - time-elapsed: 4ms, GET "/api"',
    ),
    Rule(
        Kind.ABORTED,
        "or abort while handling",
        example='timeout or abort while handling: method=GET URI="/api"',
    ),
    Rule(
        Kind.ABORTED,
        "because serving request timed out",
        example="killing connection/stream because serving request timed out",
    ),
    Rule(
        Kind.HANDLER_TIMEOUT,
        "response: http: Handler timeout",
        reasons={"fallback": ("fallback",), "response": ()},
        example="apiserver was unable to write a application/json response: http: Handler timeout",
    ),
    Rule(
        Kind.HANDLER_TIMEOUT,
        "FinishRequest: post-timeout activity",
        pattern="deadline",
        example='FinishRequest: post-timeout activity, err="context deadline exceeded"',
    ),
    Rule(
        Kind.CLIENT_LEFT,
        "not an metav1.Status",
        pattern="context canceled|client disconnected|stream closed|broken pipe",
        example="apiserver received an error that is not an metav1.Status: context canceled",
    ),
    # The same timeout or departure, told again.
    Rule(
        Kind.HARMLESS,
        "apiserver",
        pattern=r"unable to write a|metav1.Status.*(?:Handler timeout|deadline exceeded)",
        example="apiserver was unable to write a fallback JSON response: http2: stream closed",
    ),
    Rule(
        Kind.HARMLESS,
        "FinishRequest: post-timeout activity",
        example='FinishRequest: post-timeout activity, err="context canceled"',
    ),
    Rule(
        Kind.WATCH_CLOSED,
        "Forcing",
        begins=True,
        pattern=r"Forcing (?:(?P<subject>\S+) )?watcher close",
        example='Forcing pods watcher close due to unresponsiveness: key: "/pods"',
    ),
    Rule(
        Kind.WATCHES_ENDED,
        "Terminating all watchers from cacher",
        pattern=r"from cacher (?P<subject>[\w.*/-]+)",
        example="Terminating all watchers from cacher pods",
    ),
]
