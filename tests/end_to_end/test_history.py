"""An object's history, and the little that is taken from the bodies of audit events."""

import gzip
import json

import pytest
from support import logs
from support.common import WORKLOADS, convert, invoke, write
from support.logs import START


def rows(*arguments):
    return [
        json.loads(line) for line in invoke("requests", *arguments, "--json").stdout.splitlines()
    ]


def patch(body, resource="deployments"):
    target = {"resource": resource, "namespace": "a", "name": "b"}
    return logs.audit_event(1, START, 900, verb="patch", objectRef=target, requestObject=body)


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"spec": {"replicas": 31337}}, "spec.replicas"),
        ({"spec": {"$setElementOrder/c": [1], "c": [{"image": "31337"}]}}, "spec.c.image"),
        ({"metadata": {"uid": "31337", "finalizers": []}}, "metadata.finalizers"),
        ({"data": {"key31337": "x"}, "stringData": {"31337": "y"}}, "data, stringData"),
        (
            [{"op": "add", "path": "/spec/versions/0/served", "value": 31337}],
            "spec.versions.0.served",
        ),
        ([{"op": "test", "path": "/a"}, {"op": "add", "path": "/data/key31337"}], "data"),
        ("31337", None),
    ],
)
def test_a_patch_gives_paths_and_never_values(body, detail, tmp_path):
    path = write(tmp_path, patch(body), "audit.log")
    (row,) = rows(path)
    assert row["detail"] == detail and "31337" not in json.dumps(row)


def test_an_events_message_is_masked_and_redacted_and_is_in_no_span(tmp_path):
    body = {"reason": "Failed", "message": "pull by wombat: password=hunter2hunter2"}
    event = logs.audit_event(
        1,
        START,
        900,
        verb="create",
        objectRef={"resource": "events", "namespace": "a", "name": "web.17f"},
        requestObject=body,
    )
    path = write(tmp_path, event, "audit.log")
    assert (
        rows(path, "--where", "name=web")[0]["detail"]
        == "Failed: pull by wombat: password=[masked]"
    )
    assert "wombat" not in json.dumps(rows(path, "--redact"))
    spans, _ = convert(tmp_path, path, "--signals", "traces,episodes")
    assert spans and "wombat" not in str(spans)


def test_a_pods_history_runs_from_its_creation_to_its_deletion():
    audit_log = WORKLOADS / "controller-fight" / "audit.log.gz"
    events = [json.loads(line) for line in gzip.decompress(audit_log.read_bytes()).splitlines()]
    pod = next(
        each["responseObject"]["metadata"]["name"]
        for each in events
        if (each["verb"], each["requestURI"]) == ("create", "/api/v1/namespaces/billing/pods")
    )
    history = rows(audit_log, "--where", f"name={pod}", "--where", "verb=write")
    assert (history[0]["verb"], history[0]["resource"]) == ("create", "pods")
    assert any((each["detail"] or "").startswith("Scheduled: ") for each in history)
    assert any("status.phase" in (each["detail"] or "") for each in history)
    assert [each for each in history if each["resource"] == "pods"][-1]["verb"] == "delete"
    assert f"/pods/{pod} " in invoke("requests", audit_log, "--where", f"name={pod}").stdout


def test_a_group_says_how_many_were_refused_and_when():
    audit_log = WORKLOADS / "quota" / "audit.log.gz"
    events = [json.loads(line) for line in gzip.decompress(audit_log.read_bytes()).splitlines()]
    times = [e["requestReceivedTimestamp"] for e in events if e["responseStatus"]["code"] == 403]
    (group,) = rows(audit_log, "--where", "status=403", "--by", "status")
    assert list(group)[-3:] == ["refused", "first", "last"]
    assert (group["refused"], group["first"], group["last"]) == (len(times), min(times), max(times))
    assert (
        "exceeded quota: cost-cap" in invoke("requests", audit_log, "--where", "status=403").stdout
    )
