"""Groups, percentiles, Parquet, the latency objectives and exit codes."""

import csv
import gzip
import io
import json
import math
from collections import defaultdict
from datetime import datetime

import duckdb
import pytest
from support import logs
from support.common import CHANGES, EXAMPLE, invoke, report, run, write
from support.logs import START, after

import kapi2otel


def rows(*arguments):
    output = invoke("requests", *arguments, "--json", "--jobs", 1).stdout
    return list(map(json.loads, output.splitlines()))


def ended_events(folder):
    for path in folder.rglob("audit.log*"):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
            for event in map(json.loads, lines):
                status = event.get("responseStatus", {}).get("code")
                if (
                    event["stage"] == "ResponseComplete" or status == 401
                ):  # a 401 has no later stage
                    yield event


def is_a_stream(event):
    return event["verb"] == "watch" or event.get("objectRef", {}).get("subresource") == "exec"


def milliseconds(event):
    start, end = (
        datetime.fromisoformat(event[key]) for key in ("requestReceivedTimestamp", "stageTimestamp")
    )
    return (end - start).total_seconds() * 1000


@pytest.mark.parametrize("name", ["webhook", "flowschema", "a generated day"])
def test_groups_agree_with_the_audit_log(name, day):
    folder = day / "logs" if " " in name else CHANGES / name / "cp-a"
    groups = defaultdict(list)
    for event in ended_events(folder):
        groups[event["verb"], event.get("objectRef", {}).get("resource")].append(event)
    found = {(row["verb"], row["resource"]): row for row in rows(folder, "--by", "verb,resource")}
    assert found.keys() == groups.keys()
    for key, events in groups.items():
        row, statuses = found[key], [event["responseStatus"]["code"] for event in events]
        counts = len(events), sum(status >= 500 for status in statuses), statuses.count(429)
        assert (row["requests"], row["failed"], row["throttled"]) == counts
        times = sorted(milliseconds(event) for event in events if not is_a_stream(event))
        for column, share in (("p50_ms", 0.5), ("p99_ms", 0.99), ("max_ms", 1)):
            if times:
                expected = times[math.ceil(share * len(times)) - 1]
                assert row[column] == pytest.approx(expected, rel=0.01)
            else:
                assert row[column] is None


def test_a_request_has_the_version_of_its_moment(tmp_path):
    write(
        tmp_path, logs.klog(START, "Version: v1.29.4") + logs.klog(after(100), "Version: v1.30.1")
    )
    events = [logs.audit_event(n, after(1 + 2 * n), 7 if n < 50 else 82) for n in range(80)]
    write(tmp_path, "".join(events), "audit.log")
    found = [
        (row["version"], row["requests"], row["p50_ms"])
        for row in rows(tmp_path, "--by", "version")
    ]
    assert found == [("v1.29.4", 50, 7), ("v1.30.1", 30, 82)]
    assert len(rows(tmp_path, "--where", "version=v1.30*")) == 30
    assert [row["requests"] for row in rows(tmp_path, "--by", "minute")] == [30, 30, 20]


def test_parquet_has_the_same_rows_with_their_types(tmp_path):
    folder, file = CHANGES / "policy", tmp_path / "requests.parquet"
    invoke("requests", folder, "--parquet", file)
    as_text = "strftime(timezone('UTC', time), '%Y-%m-%dT%H:%M:%S.%fZ')"
    table = duckdb.connect().execute(f"SELECT * REPLACE ({as_text} AS time) FROM '{file}'")
    names = [column[0] for column in table.description]
    assert [dict(zip(names, row, strict=True)) for row in table.fetchall()] == rows(folder)


def test_a_list_is_whole_and_in_order_of_time(tmp_path):
    events = [logs.audit_event(n, after(n / 3), 5) for n in range(100)]
    unended = logs.audit_event(100, after(1), 5, stage="RequestReceived")
    log = write(tmp_path, "".join([unended, *events[1::2], *events[::2]]))
    expected = list(map(logs.audit_id, range(101)))
    assert [row["audit_id"] for row in rows(log)] == expected
    invoke("requests", log, "--parquet", file := tmp_path / "requests.parquet")
    stored = duckdb.connect().execute(f"SELECT audit_id FROM '{file}'").fetchall()
    assert [audit_id for (audit_id,) in stored] == expected


def test_who_deleted_it(tmp_path):
    def event(number, verb, uri, name="", namespace="a", **fields):
        target = {"resource": "pods", "namespace": namespace, "name": name}
        uri = f"/api/v1/namespaces/{namespace}/pods{uri}"
        return logs.audit_event(
            number, after(number), 5, verb=verb, requestURI=uri, objectRef=target, **fields
        )

    events = [
        event(0, "delete", "/web?dryRun=All", "web"),
        event(1, "deletecollection", "", namespace="elsewhere"),
        event(2, "deletecollection", "?fieldSelector=metadata.name%3Ddb"),
        event(3, "deletecollection", "", impersonatedUser={"username": "bob"}),
        event(4, "delete", "/db", "db"),
        event(
            5, "delete", "/web", "web", requestObject={"kind": "DeleteOptions", "dryRun": ["All"]}
        ),
    ]
    log = write(tmp_path, "".join(events))
    found = [
        (row["verb"], row["dry_run"], row["user"], row["impersonated_user"])
        for row in rows(log, "--where", "name=web")
    ]
    assert found == [
        ("delete", True, "alice", None),
        ("deletecollection", False, "alice", "bob"),
        ("delete", True, "alice", None),
    ]
    text = invoke("requests", log, "--where", "name=web").stdout
    assert "dry run" in text and "bob" in text


def test_who_calls_deprecated_apis(tmp_path):
    notes = [
        {},
        {"k8s.io/deprecated": "true"},
        *[{"k8s.io/deprecated": "true", "k8s.io/removed-release": "1.32"}] * 2,
    ]
    events = [
        json.loads(logs.audit_event(n, after(n), 5)) | {"annotations": each}
        for n, each in enumerate(notes)
    ]
    log = write(tmp_path, "".join(json.dumps(event) + "\n" for event in events))
    found = rows(log, "--where", "deprecated=*", "--by", "user,deprecated")
    assert [(row["deprecated"], row["requests"]) for row in found] == [("1.32", 2), ("true", 1)]


def test_the_new_columns_are_masked_and_redacted(tmp_path):
    event = logs.audit_event(
        *(1, START, 5),
        requestURI="/apis/acme.example/v1/widgets?labelSelector=team%3Dacme&token=hunter2",
        objectRef={"apiGroup": "acme.example", "resource": "widgets"},
        impersonatedUser={"username": "acme-boss"},
    )
    log = write(tmp_path, event)
    (row,) = csv.DictReader(io.StringIO(invoke("requests", log, "--csv").stdout))
    assert row["query"] == "labelSelector=team%3Dacme&token=[masked]"
    assert "acme" not in str(rows(log, "--redact") + rows(log, "--redact", "--by", "group,user"))


def test_a_key_that_is_unknown_or_that_the_input_cannot_show():
    assert "namespace" in run("requests", EXAMPLE, "--by", "colour", code=2).stderr
    assert "needs an audit log" in run("requests", EXAMPLE, "--by", "user").stderr


@pytest.mark.parametrize(("slow", "is_met"), [(1, True), (2, False)])
def test_the_objective_is_of_the_99th_percentile(slow, is_met, tmp_path):
    events = [logs.audit_event(n, after(60 * n), 1500 if n < slow else 5) for n in range(100)]
    log = write(tmp_path, "".join(events))
    (row,) = report(log)["slo"]
    assert (row["name"], row["scope"], row["requests"]) == ("get pods", "resource", 100)
    assert (row["objective_ms"], row["met"]) == (1000, is_met)
    invoke("report", log, "--fail-on", "slo", code=0 if is_met else 4)


def test_without_fast_requests_the_objectives_have_no_answer():
    assert report(EXAMPLE)["slo"] == []
    assert "has no answer" in invoke("report", EXAMPLE, "--fail-on", "slo").stderr


@pytest.mark.parametrize(("name", "code"), [("none", 0), ("rbac", 4)])
def test_fail_on_an_incident(name, code):
    run("report", CHANGES / name, "--fail-on", "slo", "--fail-on", "incident", code=code)


def test_python_gives_the_same_as_the_commands():
    folder = CHANGES / "rbac"
    assert list(kapi2otel.read_requests(folder, where="status=403")) == rows(
        folder, "--where", "status=403"
    )
    assert kapi2otel.read_report(folder) == report(folder)
