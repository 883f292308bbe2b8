import csv
import io
import json

import pytest
from support import logs
from support.common import CASES, MS, at, read, records_of, write


@pytest.mark.parametrize(
    ("line", "severity", "body", "time"),
    [
        (
            '2024-03-04T10:00:01.5Z\tERROR\tctl\ta/b.go:7\tFailed\t{"n": 2}',
            17,
            "Failed",
            "10:00:01.5",
        ),
        ("1.7095464015e+09\tINFO\tStarting", 9, "Starting", "10:00:01.5"),
        ("WARN[0012] Slow SQL", 13, "Slow SQL", "10:00"),
        ("ERRO[2024-03-04T10:00:02Z] Failed", 17, "Failed", "10:00:02"),
        ("WARNING: 2024/03/04 10:00:03 grpc: closed", 13, "grpc: closed", "10:00:03"),
        ("10:00:04.000001 1 a.go:1] No date", 0, "No date", "10:00:04.000001"),
        ("0304 10:00:05.000001       1 a.go:1] No level", 0, "No level", "10:00:05.000001"),
    ],
)
def test_another_loggers_line_is_a_record_of_its_own(line, severity, body, time, tmp_path):
    text = logs.get(1, logs.after(-1)) + logs.klog(logs.START, "first") + line + "\n-- Reboot --\n"
    first, record = read(write(tmp_path, text)).records
    assert (first.body, *record[:3]) == ("first", at(f"2024-03-04T{time}"), severity, body)


def test_a_zap_lines_pairs_are_typed(tmp_path):
    line = '2024-03-04T10:00:01Z\tERROR\tctl\ta/b.go:7\tFailed\t{"n": 2}\nmain.f\n\tmain.go:1'
    (record,) = read(write(tmp_path, line)).records
    assert record.body == "Failed\nmain.f\n\tmain.go:1"
    assert record.attributes == {
        "n": 2,
        "logger": "ctl",
        "code.file.path": "a/b.go",
        "code.line.number": 7,
    }


@pytest.mark.parametrize(
    ("level", "severity", "attributes"),
    [
        ("warn", 13, {}),
        (" WARN ", 13, {}),
        ("\uff57\uff41\uff52\uff4e", 0, {"level": "\uff57\uff41\uff52\uff4e"}),  # full-width
        (40, 0, {"level": 40}),
    ],
)
def test_a_level_becomes_the_severity_or_else_is_kept(level, severity, attributes, tmp_path):
    line = json.dumps({"level": level, "ts": "2024-03-04T10:00:01Z", "msg": "slow"})
    (record,) = read(write(tmp_path, line)).records
    assert (record.severity, record.body, record.attributes) == (severity, "slow", attributes)


def test_a_gke_entry_is_a_request_without_its_bodies(tmp_path):
    entries = json.loads((CASES / "gke-audit/downloaded-logs.json").read_text())
    entries[1]["protoPayload"] |= {"request": {"data": "hunter2"}, "status": {"code": 8}}
    entries[1]["labels"]["patch.webhook.admission.k8s.io/round_0_index_0"] = "hunter2"
    result = records_of(write(tmp_path, "\n".join(map(json.dumps, entries))))
    pod = result.requests[1]
    assert (pod.verb, pod.path, pod.user) == (
        "create",
        "/api/v1/namespaces/hay/pods/rake-1",
        "baler@example.com",
    )
    assert (pod.status, pod.cause, pod.duration, pod.trace.source.cluster) == (
        429,
        "webhook",
        2830.2 * MS,
        "meadow",
    )
    assert "hunter2" not in repr(result)


def test_aks_rows_are_read_from_csv_as_from_json(tmp_path):
    rows, table = json.loads((CASES / "aks-audit/query.json").read_text()), io.StringIO()
    writer = csv.DictWriter(table, [*rows[0], "RequestObject"])
    writer.writeheader()
    writer.writerows(row | {"RequestObject": '{"data":"hunter2"}'} for row in rows)
    result = read(write(tmp_path, table.getvalue()))
    assert result.spans() == read(CASES / "aks-audit").spans() and not result.records
    first = result.traces[0]
    assert (first.root.attributes["user.name"], first.source.pod) == (
        "archivist",
        rows[0]["PodName"],
    )


@pytest.mark.parametrize(
    ("caller", "service"),
    [
        ("controllermanager.go:1", "kube-controller-manager"),
        ("schedule_one.go:1", "kube-scheduler"),
        ("kubelet.go:1", "kubelet"),
        ("main.go:1", "kube-apiserver"),
    ],
)
def test_the_text_names_the_component(caller, service, tmp_path):
    text = logs.klog(logs.START, "first") + logs.klog(logs.START, "x", caller=caller)
    assert {log.source.service for log in read(write(tmp_path, text, "a.log")).records} == {service}
