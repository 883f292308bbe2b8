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
    "token_invalid": ("bearer token",),
    "": (),
}

REFUSALS = [
    Rule(
        text="Unable to authenticate the request",
        pattern=r"(?P<subject>invalidated|oidc)|\Z",
        evidence=Kind.UNAUTHENTICATED,
        reasons=_CREDENTIAL_REASONS,
        signal="authentication",
        example='"Unable to authenticate the request" err="invalid bearer token"',
    ),
    Rule(
        text="denied the request",
        pattern=rf'admission webhook {QUOTE}(?P<subject>[^"\\]{{1,253}})',
        evidence=Kind.DENIED,
        reason="webhook",
        example='admission webhook "a.example" denied the request: no',
    ),
    Rule(
        text="denied request",
        pattern="AdmissionPolicy '(?P<subject>[^']{1,253})'",
        evidence=Kind.DENIED,
        reason="policy",
        example="ValidatingAdmissionPolicy 'a' with binding 'b' denied request: no",
    ),
    Rule(
        text="exceeded quota",
        pattern=r"exceeded quota: (?P<subject>[\w.-]+)",
        evidence=Kind.DENIED,
        reason="quota",
        example='pods "a" is forbidden: exceeded quota: compute, requested: cpu=1',
    ),
    Rule(
        text="failed quota",
        pattern=r"failed quota: (?P<subject>[\w.-]+)",
        evidence=Kind.DENIED,
        reason="quota",
        example='pods "a" is forbidden: failed quota: compute: must specify cpu',
    ),
    Rule(
        text="violates PodSecurity",
        pattern="(?P<subject>PodSecurity)",
        evidence=Kind.DENIED,
        example='pods "a" is forbidden: violates PodSecurity "restricted:latest"',
    ),
]

# These come before the webhooks', since a webhook fails with the tunnel's error.
NODES = [
    Rule(
        text="No agent available",
        evidence=Kind.NODE_UNREACHABLE,
        reason="tunnel",
        signal="node_connection",
        example='Get "https://192.0.2.7:10250/containerLogs/a/b/c": No agent available',
    ),
    Rule(
        text="dial timeout, backstop",
        evidence=Kind.NODE_UNREACHABLE,
        reason="tunnel",
        signal="node_connection",
        example="error dialing backend: dial timeout, backstop",
    ),
    Rule(
        text="tunnel closed",
        evidence=Kind.NODE_UNREACHABLE,
        reason="tunnel",
        signal="node_connection",
        example='failed calling webhook "a": tunnel closed',
    ),
    Rule(
        text="failed to create connection to uds name",
        evidence=Kind.NODE_UNREACHABLE,
        reason="tunnel",
        signal="node_connection",
        example="failed to create connection to uds name /run/k.socket",
    ),
    Rule(
        text="proxy error from",
        pattern=r"while dialing (?P<subject>[\w.-]+):10250",
        evidence=Kind.NODE_UNREACHABLE,
        signal="node_connection",
        example="proxy error from 127.0.0.1:6443 while dialing 192.0.2.7:10250, code 502: 502"
        " Bad Gateway",
    ),
    Rule(
        text="error dialing backend",
        pattern=r"error dialing backend(?:.*?(?P<subject>[\w.-]+):10250)?",
        evidence=Kind.NODE_UNREACHABLE,
        signal="node_connection",
        example="error dialing backend: dial tcp 192.0.2.7:10250: i/o timeout",
    ),
    Rule(
        text="10250",
        pattern=r"https://(?P<subject>[\w.-]+):10250/(?:containerLogs|exec|attach|portForward)(?!.*cancel)",
        evidence=Kind.NODE_UNREACHABLE,
        signal="node_connection",
        example='Get "https://node-1:10250/containerLogs/a/b/c": dial tcp 192.0.2.7:10250: '
        "i/o timeout",
    ),
]

OTHER_SERVERS = [
    Rule(
        text="Failed calling webhook, failing",
        pattern=rf"failing (?P<policy>open|closed) (?P<subject>[^\s:]{{1,253}}){_CALLED}",
        evidence=Kind.WEBHOOK_FAILED,
        reasons=_CALL_REASONS,
        signal="webhook",
        example="Failed calling webhook, failing closed a.example: Post "
        '"https://a.b.svc:443/": EOF',
    ),
    Rule(
        text="failed calling",
        pattern=rf'calling (?:admission )?webhook {QUOTE}(?P<subject>[^"\\]{{1,253}}){_CALLED}',
        evidence=Kind.WEBHOOK_ECHO,
        reasons=_CALL_REASONS,
        example='Internal error occurred: failed calling webhook "a.example": EOF',
    ),
    Rule(
        text="conversion webhook for",
        pattern=rf"conversion webhook for (?P<subject>\S+, Kind=\w+){_CALLED}",
        evidence=Kind.WEBHOOK_FAILED,
        reasons=_CALL_REASONS,
        signal="webhook",
        example='conversion webhook for a.example/v1, Kind=B failed: service "c" not found',
    ),
    Rule(
        text="Failed to make webhook",
        pattern=r"(?P<subject>webhook auth\w+) request",
        evidence=Kind.WEBHOOK_FAILED,
        reasons=_CALL_REASONS,
        signal="webhook",
        example="Failed to make webhook authorizer request: EOF",
    ),
    Rule(
        text="Panic calling webhook",
        pattern=r"(?P<policy>open) (?P<subject>[^\s:]+)",
        evidence=Kind.WEBHOOK_FAILED,
        reason="error",
        signal="webhook",
        example="Panic calling webhook, failing open a.example: nil",
    ),
    Rule(
        text="failed with: failing or missing",
        pattern=_SERVICE,
        evidence=Kind.API_UNAVAILABLE,
        reason="check",
        signal="aggregated_api",
        example="v1beta1.metrics.k8s.io failed with: failing or missing response from "
        "https://192.0.2.3",
    ),
    Rule(
        text="loading OpenAPI spec for",
        pattern=f"for {QUOTE}{_SERVICE}",
        evidence=Kind.API_UNAVAILABLE,
        signal="aggregated_api",
        example='loading OpenAPI spec for "v1beta1.metrics.k8s.io" failed with: 503',
    ),
    Rule(
        text="Error updating APIService",
        pattern=QUOTE + _SERVICE,
        evidence=Kind.API_UNAVAILABLE,
        signal="aggregated_api",
        example='Error updating APIService "v1beta1.metrics.k8s.io" with err: 503',
    ),
    Rule(
        text="stale GroupVersion",
        pattern=r"(?P<subject>[\w.-]+/v\d\w*): stale",
        evidence=Kind.API_UNAVAILABLE,
        signal="aggregated_api",
        example="metrics.k8s.io/v1beta1: stale GroupVersion discovery",
    ),
    Rule(
        text="changing APIService availability",
        begins=True,
        pattern=f'name="{_SERVICE}.*newStatus="?False',
        evidence=Kind.API_UNAVAILABLE,
        reason="check",
        signal="aggregated_api",
        example='"changing APIService availability" name="v1.a.example" newStatus="False"',
    ),
]

OWN_TROUBLE = [
    Rule(
        text="Post-timeout activity",
        pattern=r'\A"?Post',
        evidence=Kind.POST_TIMEOUT,
        signal="timeouts",
        example='"Post-timeout activity" timeElapsed="4ms" method="GET"',
    ),
    Rule(
        text="post-timeout activity",
        pattern=r"\Apost",
        evidence=Kind.POST_TIMEOUT,
        signal="timeouts",
        example='post-timeout activity - time-elapsed: 4ms, GET "/api"',
    ),
    Rule(
        text="or abort while handling",
        evidence=Kind.ABORTED,
        signal="timeouts",
        example='timeout or abort while handling: method=GET URI="/api"',
    ),
    Rule(
        text="because serving request timed out",
        evidence=Kind.ABORTED,
        signal="timeouts",
        example="killing connection/stream because serving request timed out",
    ),
    Rule(
        text="response: http: Handler timeout",
        evidence=Kind.HANDLER_TIMEOUT,
        reasons={"fallback": ("fallback",), "response": ()},
        signal="timeouts",
        example="apiserver was unable to write a application/json response: http: Handler timeout",
    ),
    Rule(
        text="FinishRequest: post-timeout activity",
        pattern="deadline",
        evidence=Kind.HANDLER_TIMEOUT,
        signal="timeouts",
        example='FinishRequest: post-timeout activity, err="context deadline exceeded"',
    ),
    Rule(
        text="not an metav1.Status",
        pattern="context canceled|client disconnected|stream closed|broken pipe",
        evidence=Kind.CLIENT_LEFT,
        example="apiserver received an error that is not an metav1.Status: context canceled",
    ),
    # The same timeout or departure, told again.
    Rule(
        text="apiserver",
        pattern=r"unable to write a|metav1.Status.*(?:Handler timeout|deadline exceeded)",
        evidence=Kind.HARMLESS,
        example="apiserver was unable to write a fallback JSON response: http2: stream closed",
    ),
    Rule(
        text="FinishRequest: post-timeout activity",
        evidence=Kind.HARMLESS,
        example='FinishRequest: post-timeout activity, err="context canceled"',
    ),
    Rule(
        text="Forcing",
        begins=True,
        pattern=r"Forcing (?:(?P<subject>\S+) )?watcher close",
        evidence=Kind.WATCH_CLOSED,
        reason="slow",
        signal="watch_storm",
        example='Forcing pods watcher close due to unresponsiveness: key: "/pods"',
    ),
    Rule(
        text="Terminating all watchers from cacher",
        pattern=r"from cacher (?P<subject>[\w.*/-]+)",
        evidence=Kind.WATCH_CLOSED,
        reason="all",
        example="Terminating all watchers from cacher pods",
    ),
]
