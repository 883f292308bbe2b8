import pytest

from kapi2otel.model.routes import api_verb, client_of, route_of


@pytest.mark.parametrize(
    ("verb", "uri", "expected"),
    [
        ("GET", "/api/v1/namespaces/a/pods/b", "get"),
        ("GET", "/api/v1/pods", "list"),
        ("GET", "/api/v1/pods?watch=true", "watch"),
        ("GET", "/api/v1/watch/pods", "watch"),
        ("GET", "/readyz", "get"),
        ("POST", "/api/v1/namespaces/a/pods", "create"),
        ("PUT", "/api/v1/nodes/n/status", "update"),
        ("APPLY", "/api/v1/nodes/n", "patch"),
        ("DELETE", "/api/v1/namespaces/a/pods", "deletecollection"),
    ],
)
def test_verbs_are_those_of_an_audit_event(verb, uri, expected):
    path, _, query = uri.partition("?")
    assert api_verb(verb, route_of(path), query) == expected


def test_a_controller_is_a_client_of_its_own():
    agent = "kube-controller-manager/v1.30.3 (linux/amd64) kubernetes/6fc0a69"
    assert client_of(agent) == "kube-controller-manager/v1.30.3"
    assert (
        client_of(f"{agent}/system:serviceaccount:kube-system:job-controller")
        == "kube-controller-manager/v1.30.3 (job-controller)"
    )
