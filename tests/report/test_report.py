import json

from support import logs
from support.common import CASES, FORMS, capture, run
from support.logs import START, after

LEASE = "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"


def report(*arguments, **options):
    return json.loads(run("report", *arguments, "--json", **options).stdout)


def test_totals_stalls_and_streams():
    requests = [(0, 600, "a/1"), (0.3, 1000, "b/1"), (1.2, 800, "b/1"), (5, 2000, "a/1")]
    text = "".join(
        logs.get(n, after(start), ms, agent=agent) for n, (start, ms, agent) in enumerate(requests)
    )
    result = report(input=text + logs.get(9, START, 99_000, url="/api/v1/namespaces/a/pods/b/log"))
    assert (result["schema_version"], result["total_ms"], result["counts"]["streams"]) == (
        1,
        4400,
        1,
    )
    assert [
        (c["name"], c["count"], c["total_ms"], c["median_ms"], c["max_ms"])
        for c in result["clients"]
    ] == [("a/1", 2, 2600, 1300, 2000), ("b/1", 2, 1800, 900, 1000)]
    (stall,) = result["stalls"]
    assert (stall["start"], stall["length_ms"], stall["clients"]) == (
        "2024-03-04T10:00:00.000000Z",
        2000,
        {"b/1": 2, "a/1": 1},
    )
    assert (result["slowest"][0]["file"], result["slowest"][0]["line"]) == ("stdin", 10)
    assert "percentiles" in result["caveats"][0]


def test_a_read_and_a_write_together_can_lose_an_election():
    lease = LEASE.format("kube-system", "kube-scheduler")
    text = (
        logs.get(1, START, 6000, url=lease)
        + logs.block("Update", logs.handler_fields(2, "PUT", lease), after(6.002), 5000)
        + logs.get(3, after(20), 30_000, url=LEASE.format("kube-node-lease", "node-1"))
    )
    result = report(input=text)
    assert [(row["lease"], row["max_ms"]) for row in result["leases"]] == [
        ("kube-system/kube-scheduler", 11_002)
    ]
    assert any("have been lost" in sentence for sentence in result["finding"])


def test_messages_are_grouped_by_pattern():
    text = "".join(
        logs.klog(START, f"dial tcp 192.0.2.{n}:443: timeout after {n}ms", "E") for n in range(5)
    )
    result = report(input=text + logs.klog(START, "other", "W") + logs.klog(START, "fine") * 9)
    assert [(row["count"], row["pattern"]) for row in result["messages"]] == [
        (5, "dial tcp * timeout after *"),
        (1, "other"),
    ]
    assert result["verdict"] == "cannot_tell" and "audit log" in result["finding"][0]


def test_a_pattern_keeps_what_tells_one_failure_from_another():
    text = "v1beta1.metrics.k8s.io failed with: bad status from https://192.0.2.1:443: 503"
    (row,) = report(input=logs.klog(START, text, "E") * 2)["messages"]
    assert row["pattern"] == "v1beta1.metrics.k8s.io failed with: bad status from https:* 503"


def test_a_block_and_an_audit_event_of_one_operation_share_a_row(tmp_path):
    text = logs.get(1, START) + logs.audit_event(2, after(5), 700)
    assert [(row["name"], row["count"]) for row in report(input=text)["operations"]] == [
        ("Get pods", 2)
    ]


def test_what_is_unknown_is_said_only_if_it_is_much():
    without_timings = report(capture("1.34.3-text-v2", "audit.log"))["finding"]
    assert any(
        text.startswith("The cause of 100% of the time is unknown") for text in without_timings
    )
    assert "unknown" not in str(report(CASES / "audit-cause")["finding"])


def test_counts_are_exact_however_many_keys_there_are():
    text = "".join(
        logs.audit_event(n, after(n), 600 + n, user={"username": f"u{n % 2500}"})
        for n in range(2501)
    )
    result = report("--top", 3000, input=text)
    users = {row["name"]: row["requests"] for row in result["load"]["by_user"]}
    assert users == {f"u{n}": 1 for n in range(2500)} | {"u0": 2}
    assert result["operations"][0]["median_ms"] == 600 + 1250


def test_fast_lists_that_bypass_the_cache_are_counted():
    version = logs.klog(START, "Version: v1.29.4", caller="server.go:148")
    uris = ["/api/v1/pods"] * 5 + ["/api/v1/pods?resourceVersion=0"] * 2
    lists = [logs.access_line(n, after(1 + n), 3, 200, "LIST", uri) for n, uri in enumerate(uris)]
    assert report(input=version + "".join(lists))["load"]["uncached_lists"] == 5


def test_a_page_with_no_requests(tmp_path):
    run("report", FORMS / "multiline-records-no-traces.log", "--html", tmp_path / "r.html")
    assert "-v=2" in (tmp_path / "r.html").read_text()


def test_failed_renewals_add_up_against_the_deadline():
    lease, times = LEASE.format("a", "b"), [0, 7, 14]
    text = "".join(logs.access_line(n, after(n + 5), 5000, 504, "PUT", lease) for n in times)
    assert [row["max_ms"] for row in report(input=text)["leases"]] == [19_000]


def test_the_report_says_what_the_filters_left_out():
    result = report("--min-duration", "5s", input=logs.get(1, START))
    assert "within the filters" in result["finding"][1] and "-v=2" not in str(result)


def test_a_serial_number_is_not_taken_for_a_status_code():
    lines = [logs.klog(START, f"[Channel #{n}] failed with 503", "W") for n in (117, 404)]
    (row,) = report(input="".join(lines))["messages"]
    assert (row["count"], row["pattern"]) == (2, "[Channel #*] failed with 503")
