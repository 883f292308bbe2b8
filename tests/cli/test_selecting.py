"""`requests`, `--where` and the other ways to narrow a run."""

import csv
import gzip
import io
import json

import pytest
from support import logs
from support.common import (
    INCIDENTS,
    capture,
    invoke,
    json_items,
    read,
    records_of,
    report,
    run,
    values,
    write,
)
from support.logs import START, after

from kapi2otel.model.columns import KEYS, time_as_text
from kapi2otel.options import Options
from kapi2otel.pipeline.storing import apply_filters, fill
from kapi2otel.pipeline.summary import Summary
from kapi2otel.store.database import Store
from kapi2otel.survey.logs import find_inputs


def rows(*arguments):
    return [
        json.loads(line) for line in invoke("requests", *arguments, "--json").stdout.splitlines()
    ]


@pytest.mark.parametrize("incident", sorted(INCIDENTS.iterdir()), ids=lambda path: path.name)
def test_requests_agree_with_the_audit_log_row_for_row(incident):
    audit_logs, latest = sorted(incident.glob("*/audit.log.gz")), {}
    for path in audit_logs:
        for event in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
            latest[event["auditID"]] = event

    def expected(is_wanted):
        return sorted(
            (
                id_,
                event["verb"],
                event["user"].get("username"),
                event.get("responseStatus", {}).get("code"),
            )
            for id_, event in latest.items()
            if is_wanted(event)
        )

    def listed(*flags):
        found = rows(*audit_logs, *flags)
        return sorted((row["audit_id"], row["verb"], row["user"], row["status"]) for row in found)

    assert listed() == expected(lambda event: True)
    flags = ["verb=LIST", "verb=watch", "user!=system:*controller*", "status=2xx"]
    assert listed(*(f"--where={flag}" for flag in flags)) == expected(
        lambda event: (
            event["verb"] in ("list", "watch")
            and "controller" not in event["user"]["username"]
            and event.get("responseStatus", {}).get("code", 0) // 100 == 2
        )
    )


def test_a_request_in_both_logs_is_one_row_and_counts_once():
    inputs = capture("1.29.4-text-v3"), capture("1.29.4-text-v3", "audit.log")
    ids = [row["audit_id"] for row in rows(*inputs) if row["duration_ms"] is not None]
    alone = [row["audit_id"] for row in rows(inputs[0])]
    assert len(ids) - len(set(ids)) == len(alone) - len(set(alone))  # some clients reuse an id
    assert report(*inputs)["load"]["requests"] <= len(ids)


def test_a_request_that_had_not_ended_has_no_duration(tmp_path):
    begun = [
        logs.audit_event(n, START, 0, stage="RequestReceived", responseStatus={}) for n in (1, 2)
    ]
    log = write(tmp_path, "".join(begun) + logs.audit_event(1, START, 7))
    assert [row["duration_ms"] for row in rows(log)] == [7, None]
    assert [row["audit_id"] for row in rows(log, "--where", "status!=200")] == [logs.audit_id(2)]


def test_a_cell_that_a_spreadsheet_would_run_stays_text(tmp_path):
    log = write(tmp_path, logs.audit_event(1, START, 7, user={"username": '=cmd|"a,b"\n\x1b[2J'}))
    (row,) = csv.DictReader(io.StringIO(invoke("requests", log, "--csv").stdout))
    assert row["user"].startswith('\'=cmd|"a,b"') and row["duration_ms"] == "7.0"
    assert "\x1b" not in invoke("requests", log).stdout


def test_where_in_messages_the_api_and_on_log_records(tmp_path):
    log = write(
        tmp_path,
        logs.get(1, START, agent="a/1") + logs.get(2, START, agent="b/1") + logs.klog(START, "x"),
    )
    assert "user, client, address" in run("show", log, "--where", "usr=a", code=2).stderr
    assert "no request matches" in invoke("show", log, "--where", "client=c").stderr
    result = read(log, where=["client=a"])
    assert (len(result.traces), len(result.records)) == (1, 1)
    assert read(log, where="instance=other") == ([], [])
    with pytest.raises(ValueError, match="not a key"):
        read(log, where="usr=a")


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        (["--since", "10:50"], 10),
        (["--since", "11:50", "--timezone", "+01:00"], 10),
        (["--since", "14m30s"], 15),
        (["--since", "10:10:30", "--until", "10:12"], 2),
    ],
)
def test_times_on_the_logs_day_and_before_its_end(flags, count, tmp_path):
    log = write(tmp_path, "".join(logs.audit_event(n, after(60 * n), 5) for n in range(60)))
    assert len(rows(log, *flags)) == count


def test_a_time_of_day_that_comes_twice_is_refused(tmp_path):
    log = write(tmp_path, logs.audit_event(1, START, 5) + logs.audit_event(2, after(30 * 3600), 5))
    assert "2024-03-04T12:00" in run("requests", log, "--since", "12:00", code=2).stderr
    assert len(rows(log, "--since", "20:00")) == 1
    assert "need dates" in run("send", log, "--follow", "--since", "5m", code=2).stderr


def test_slow_after_lowers_the_floor_and_min_duration_points_to_it(tmp_path):
    log = write(tmp_path, logs.audit_event(1, START, 150) + logs.audit_event(2, START, 50))
    assert "--slow-after" in invoke("show", log, "--min-duration", "100ms").stderr
    assert [row["duration_ms"] for row in report(log, "--slow-after", "100ms")["slowest"]] == [150]


def test_show_finds_a_fast_request_by_a_prefix(tmp_path):
    log = write(
        tmp_path, logs.audit_event(1, START, 7, auditID="abcdef01-0000-4000-8000-000000000000")
    )
    assert "Get pods  7 ms" in invoke("show", log, "--id", "abcd").stdout


def test_a_block_in_a_log_without_breaks_has_a_column(tmp_path):
    first = " ".join(logs.get(1, START).split()) + " "
    log = write(tmp_path, first + " ".join(logs.get(2, after(1), 900).split()))
    assert f"apiserver.log:1:{len(first) + 1}" in "".join(
        invoke("show", log, "--top", 1).stdout.split()
    )


def test_three_forms_in_one_run_and_markdown_keeps_text_as_text(tmp_path):
    log = write(tmp_path / "in", logs.get(1, START, agent="<b>|[x](http://y)") + logs.get(2, START))
    page, text = tmp_path / "r.html", tmp_path / "r.md"
    assert len(report(log, "--html", page, "--markdown", text, "--top", 1)["clients"]) == 1
    assert (
        r"\<b\>\|\[x\](http\://y)" in text.read_text()
        and "leaves out 1 more row" in page.read_text()
    )


MIXED = [
    *(INCIDENTS / "1.32-v2" / "cp-a").glob("[ak]*-apiserver.log.gz"),
    INCIDENTS / "1.32-v2/cp-a/audit.log.gz",
]


def test_every_column_selects_the_same_requests_as_they_stream_by_and_in_the_store():
    streamed = [each for each in records_of(*MIXED).requests if each.is_audited]
    summary = Summary(lambda text: None)
    with Store() as store:
        fill(
            store, find_inputs(list(map(str, MIXED)), Options(), summary.notify), Options(), summary
        )
        apply_filters(store, Options(), summary)
        for key, column in KEYS.items():
            if key == "version":
                continue
            read = column.matched or column.value
            sql = time_as_text(read.sql) if column.kind == "time" else f"({read.sql})::VARCHAR"
            stored = dict(store.all(f"SELECT trace_id, coalesce(lower({sql}), '') FROM requests"))
            for request in streamed:
                value = read.python(request)
                assert stored[request.trace_id] == ("" if value is None else str(value).lower()), (
                    key
                )
    assert len(streamed) > 100


@pytest.mark.parametrize("condition", ["version=v1.32.3", "client=kube*/v1.*", "verb=write"])
def test_convert_builds_what_requests_lists(condition):
    audit = MIXED[-1]
    rows = invoke("requests", audit, "--json", "--where", condition, "--min-duration", "500ms")
    listed = {json.loads(row)["trace_id"] for row in rows.stdout.splitlines()} - {None}
    spans = invoke("convert", audit, "--where", condition, "--min-duration", "500ms").stdout
    assert {span["traceId"] for span in json_items(spans)} == listed != set()


def test_a_time_and_an_id_select_as_they_are_printed(tmp_path):
    path = write(tmp_path, "".join(logs.audit_event(n, logs.after(20 * n), 5) for n in range(9)))

    def listed(*flags):
        return list(map(json.loads, invoke("requests", path, "--json", *flags).stdout.splitlines()))

    rows = listed()
    minute, part = rows[4]["time"][:16], rows[4]["audit_id"][:8]
    assert listed("--where", f"minute={minute.replace('T', ' ')}") == rows[3:6]
    assert rows[4] in listed("--where", f"audit_id={part}")


def test_requests_that_match_but_are_fast_are_counted_with_the_way_to_send_them(tmp_path):
    refused = {"code": 403, "message": "exceeded quota: a"}
    events = (logs.audit_event(n, logs.after(n), 5, responseStatus=refused) for n in range(18))
    arguments = "convert", write(tmp_path, "".join(events)), "--where", "status=403"
    warning = invoke(*arguments).stderr
    assert "matches 18 requests" in warning and "--slow-after 0s" in warning
    spans = json_items(invoke(*arguments, "--slow-after", "0s").stdout)
    assert [values(span)["kapi2otel.status_message"] for span in spans] == [
        "exceeded quota: a"
    ] * 18
