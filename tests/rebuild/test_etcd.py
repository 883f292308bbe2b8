"""etcd's log: its traces, their join to requests, and the reasons that it gives."""

import gzip
import json
import re
from datetime import datetime, timedelta

import pytest
from support import logs, score_etcd
from support.common import CASES, ETCD, MS, invoke, read, report, write
from support.logs import START, after

JSON_FORM, TEXT_FORM = ETCD / "etcd3.5-k1.34", ETCD / "etcd3.4-text-k1.30"


def etcd_trace(number, start, ms, key="/registry/pods/a/b"):
    end = after(ms / 1000, start)
    fields = {
        "level": "info",
        "ts": f"{end:%Y-%m-%dT%H:%M:%S.%f}Z",
        "caller": "traceutil/trace.go:171",
        "msg": f"trace[{number}] range",
        "detail": f"{{range_begin:{key}; range_end:; response_count:1; }}",
        "duration": f"{ms}ms",
        "start": f"{start:%Y-%m-%dT%H:%M:%S.%f}Z",
        "end": f"{end:%Y-%m-%dT%H:%M:%S.%f}Z",
        "steps": [f"trace[{number}] 'get key's previous value' {{a:b; }} (duration: {ms - 1}ms)"],
    }
    return json.dumps(fields, separators=(",", ":")) + "\n"


def joined(folder, apiserver, etcd):
    result = read(write(folder, apiserver), write(folder, etcd, "member.log"))
    return {
        span.attributes["kapi2otel.trace_number"]: trace.trace_id
        for trace in result.traces
        for span in trace.spans
        if span.attributes["kapi2otel.kind"] == "etcd" and span.parent_id
    }


def shifted(capture, folder, seconds):
    def move(found):
        time = datetime.fromisoformat(found[0]) + timedelta(seconds=seconds)
        return time.isoformat(found[0][10], "microseconds")

    paths = []
    for path in capture.glob("etcd-*.gz"):
        text = gzip.decompress(path.read_bytes()).decode()
        paths.append(
            write(folder, re.sub(r"\d{4}-\d\d-\d\d[T ][\d:]{8}\.\d{6}", move, text), path.stem)
        )
    return [capture / "kube-apiserver.log.gz", *paths]


def test_pairs_and_reasons_are_as_docs_diagnosis_says():
    score = score_etcd.score(sorted(ETCD.iterdir()))
    assert (score["pairs"], score["stated"], score["episodes"]) == (274, 21, 39)
    assert score["found"] >= 249 and score["wrong joins"] <= 3
    assert (score["stated right"], score["wrong reasons"]) == (21, 0)


@pytest.mark.parametrize("seconds", [-1.5, 0.04, 1.5])
def test_the_join_holds_when_the_clocks_differ(seconds, tmp_path):
    truth = json.loads((JSON_FORM / "truth.json").read_text())
    verdicts = list(score_etcd.judge_joins(shifted(JSON_FORM, tmp_path, seconds), truth))
    assert verdicts.count("found") >= 0.85 * verdicts.count("pairs")
    assert verdicts.count("wrong joins") <= 0.03 * verdicts.count("found")


def test_clocks_that_differ_by_a_lot_are_named_and_nothing_is_joined(tmp_path):
    stderr = invoke("convert", *shifted(JSON_FORM, tmp_path, 600)).stderr
    assert "etcd's clock is 10.0 min ahead" in stderr and "Joined" not in stderr


def test_the_text_forms_slow_reads_join_their_requests():
    truth = json.loads((TEXT_FORM / "truth.json").read_text())
    result = read(TEXT_FORM / "kube-apiserver.log.gz", *TEXT_FORM.glob("etcd-*.gz"))
    found = {
        trace.trace_id
        for trace in result.traces
        if trace.spans[-1].source and not trace.root.source
    }
    true = {pair["audit_id"].replace("-", "") for pair in truth["line_pairs"]}
    assert len(found & true) >= 0.85 * len(true)


def test_a_joined_trace_is_of_another_service_and_confirms_the_cause(tmp_path):
    apiserver = write(tmp_path, logs.get(1, START, 900))
    assert read(apiserver).traces[0].root.attributes["kapi2otel.cause_basis"] == "presumed"
    (trace,) = read(
        apiserver, write(tmp_path, etcd_trace(5, after(0.003), 894), "member.log")
    ).traces
    root, call, served, step = trace.spans
    assert (served.parent_id, step.parent_id) == (call.span_id, served.span_id)
    assert (served.source.service, served.source.instance) == ("etcd", "member.log")
    assert (step.name, step.end - step.start) == ("get key's previous value", 893 * MS)
    assert root.attributes["kapi2otel.cause_basis"] == "logged"


def test_no_join_is_better_than_a_guess(tmp_path):
    trace = etcd_trace(5, after(0.003), 800)
    assert list(joined(tmp_path, logs.get(1, START, 900), trace)) == [5]
    assert joined(tmp_path, logs.get(1, START, 900) + logs.get(2, START, 901), trace) == {}
    assert joined(tmp_path, logs.get(1, START, 900), trace.replace("pods/a/b", "pods/a/c")) == {}
    assert joined(tmp_path, logs.get(1, START, 700), trace) == {}


def test_etcds_lines_in_a_k3s_journal_are_etcds(tmp_path):
    lines = (logs.get(1, START, 900) + etcd_trace(5, after(0.003), 894)).splitlines(True)
    (trace,) = read(
        write(tmp_path, "".join(f"Mar  4 10:00:01 n1 k3s[1]: {each}" for each in lines))
    ).traces
    assert (trace.source.service, trace.spans[-1].source.service) == ("k3s", "etcd")


def test_a_changed_trace_is_kept_as_text(tmp_path):
    result = read(write(tmp_path, etcd_trace(5, START, 800).replace("(duration", "(")))
    assert (len(result.traces), len(result.unparsed())) == (0, 1)


def test_etcds_log_alone_gives_a_reason_but_cannot_clear_a_cluster(tmp_path):
    (episode,) = report(CASES / "etcd-text")["episodes"]
    assert (episode["reason"], episode["subject"], episode["basis"]) == (
        "disk",
        "etcd.log",
        "logged",
    )
    assert report(write(tmp_path, etcd_trace(5, START, 120)))["verdict"] == "cannot_tell"
