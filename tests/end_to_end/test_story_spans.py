"""What `--signals episodes` sends besides the episodes, and how log records name objects."""

import pytest
from support import logs
from support.common import WORKLOADS, convert, report, values, write
from support.logs import START

QUOTA = sorted((WORKLOADS / "quota").glob("*.gz"))


def of_kind(spans, kind):
    return [each for each in spans if values(each)["kapi2otel.kind"] == kind]


@pytest.mark.parametrize("filters", [[], ["--where", "status=403"], ["--slow-after", "0s"]])
def test_an_incident_leads_to_its_changes_and_to_its_failed_requests(filters, tmp_path):
    spans, _ = convert(tmp_path, *QUOTA, "--signals", "traces,episodes", *filters)
    by_id = {(each["traceId"], each["spanId"]): each for each in spans}
    assert len(by_id) == len(spans) and len(of_kind(spans, "request")) == len(
        {each["traceId"] for each in of_kind(spans, "request")}
    )
    assert all((to["traceId"], to["spanId"]) in by_id for s in spans for to in s.get("links", ()))
    (incident,) = (each for each in spans if each["name"] == "episode: admission")
    trigger, remedy, *hit = (values(by_id[to["traceId"], to["spanId"]]) for to in incident["links"])
    assert (trigger["user.name"], trigger["http.request.method"]) == ("oncall@corp.example", "POST")
    assert (remedy["user.name"], remedy["name"]) == ("platform@corp.example", "cost-cap")
    assert len(hit) == int(values(incident)["kapi2otel.episode.impact.failed"]) == 14
    assert all("exceeded quota: cost-cap" in each["kapi2otel.status_message"] for each in hit)


def test_episodes_alone_send_the_changes_and_shifts_but_no_request(tmp_path):
    spans, _ = convert(tmp_path, *QUOTA, "--signals", "episodes")
    result = report(*QUOTA)
    assert {values(each)["kapi2otel.kind"] for each in spans} == {"episode", "change", "shift"}
    for kind, key in (("change", "changes"), ("shift", "shifts")):
        assert len(of_kind(spans, kind)) == len(result[key])


@pytest.mark.parametrize(
    "line",
    [
        logs.klog(START, '"Successfully bound pod to node" pod="shop/web-1" node="n1"'),
        '{"ts":1709546400000.1,"caller":"a.go:1","msg":"Bound","v":2,'
        '"pod":{"name":"web-1","namespace":"shop"},"node":{"name":"n1"}}\n',
        logs.klog(START, '"Event occurred" object="shop/web-1" kind="Pod" nodeName="n1"'),
    ],
)
def test_a_line_that_names_a_pod_has_the_conventions_attributes(line, tmp_path):
    _, (record,) = convert(tmp_path, write(tmp_path, line, "kube-scheduler.log"))
    assert {key: value for key, value in values(record).items() if key.startswith("k8s.")} == {
        "k8s.pod.name": "web-1",
        "k8s.namespace.name": "shop",
        "k8s.node.name": "n1",
    }
