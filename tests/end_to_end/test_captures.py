"""Real apiservers' logs, against their own spans, their audit logs and the injected delays."""

import json
import re
from collections import Counter
from functools import cache

import pytest
from support import score
from support.common import (
    CAPTURES,
    MS,
    SECOND,
    at,
    capture,
    capture_text,
    invoke,
    read,
    report,
    samples,
    write,
)

MODERN = [name for name in CAPTURES if name >= "1.29"]


@cache
def rebuilt(name, with_audit):
    return read(capture(name), *[capture(name, "audit.log")] * with_audit)


@pytest.mark.parametrize("with_audit", [False, True])
@pytest.mark.parametrize("name", CAPTURES)
def test_everything_is_rebuilt_and_well_formed(name, with_audit):
    text = capture_text(name)
    result = rebuilt(name, with_audit)
    assert len(result.spans("block")) == text.count("(total time: ")
    assert len(result.spans("nested")) == len(re.findall(r'Trace\[\d+\]: +\[\\?"', text))
    steps = re.findall(r"Trace\[\d+\]: +(?:---|\[\S+\] \[\S+\] (?!END))", text)
    assert len(result.spans("step")) == len(steps)
    assert not result.unparsed()
    assert not any("kapi2otel.incomplete" in span.attributes for span in result.spans())
    assert len({span.span_id for span in result.spans()}) == len(result.spans())
    for trace in result.traces:
        spans = {span.span_id: span for span in trace.spans}
        for span in trace.spans[1:]:
            parent = spans[span.parent_id]
            assert parent.start <= span.start <= span.end <= parent.end


@pytest.mark.parametrize("name", ["1.20.3-text-v0", "1.20.3-json-v0"])
def test_clocks_without_seconds_keep_each_steps_duration(name):
    printed = re.findall(r"---.* (\d+)ms \(\d\d:\d\d:00\.", capture_text(name).replace("\\n", "\n"))
    found = [(span.end - span.start) / MS for span in rebuilt(name, False).spans("step")]
    assert sorted(found) == pytest.approx(sorted(map(int, printed)), abs=2)


@pytest.fixture(scope="module")
def to_score(tmp_path_factory):
    """For each modern capture, its folder and the spans that were rebuilt from it."""
    pairs = {}
    for name in MODERN:
        folder = tmp_path_factory.mktemp(name)
        for file in ("apiserver.log", "native.otlp.jsonl"):
            write(folder, capture_text(name, file), file)
        invoke("convert", capture(name), "-o", folder / "rebuilt.jsonl")
        pairs[name] = folder, folder / "rebuilt.jsonl"
    return pairs


def test_times_agree_with_the_servers_own_spans(to_score):
    figures = score.score([pair for name, pair in to_score.items() if "text" in name])
    assert figures["blocks_rebuilt_pct"] == figures["nested_rebuilt_pct"] == 100
    assert figures["blocks_within_2ms_pct"] >= 99
    assert figures["nested_within_5ms_pct"] >= 96
    assert figures["marked_exact_within_5ms_pct"] >= 98


def test_causes_agree_with_the_servers_own_spans(to_score):
    figures = score.score(list(to_score.values()))
    assert figures["cause_right_pct"] >= 96
    assert figures["cause_wrong_pct"] <= 1


@pytest.mark.parametrize("name", [name for name in CAPTURES if name >= "1.22"])
def test_the_audit_log_gives_every_request_its_status(name):
    events = map(json.loads, capture_text(name, "audit.log").splitlines())
    truth = {
        e["auditID"]: e["responseStatus"]["code"]
        for e in events
        if e["stage"] == "ResponseComplete"
    }
    result = rebuilt(name, True)
    roots = [
        trace.root for trace in result.traces if "http.request.method" in trace.root.attributes
    ]
    found = [
        (root.attributes["audit-id"], root.attributes.get("http.response.status_code"))
        for root in roots
    ]
    assert found == [(audit_id, truth[audit_id]) for audit_id, _ in found]
    assert len(dict(found)) == len(found) > 40


@pytest.mark.parametrize("name", [name for name in CAPTURES if name < "1.22"])
def test_audit_events_find_handlers_that_print_no_audit_id(name):
    result = rebuilt(name, True)
    handlers = [span for span in result.spans("block") if "http.request.method" in span.attributes]
    assert all(span.parent_id for span in handlers) and len(handlers) > 50


@pytest.mark.parametrize("name", MODERN)
def test_reported_stalls_are_the_injected_ones(name):
    episodes = json.loads(capture_text(name, "episodes.json"))["episodes"]
    injected = [
        (e["start_unix_nano"], e["end_unix_nano"]) for e in episodes if e["kind"] == "etcd-stall"
    ]
    stalls = report(capture(name), capture(name, "audit.log"))["stalls"]
    reported = [
        (at(stall["start"]), at(stall["end"])) for stall in stalls if stall["cause"] == "etcd"
    ]

    def overlaps(interval, others):
        return any(start < interval[1] and interval[0] < end for start, end in others)

    long_ones = [stall for stall in injected if stall[1] - stall[0] >= SECOND]
    assert long_ones and all(overlaps(stall, reported) for stall in long_ones)
    assert all(overlaps(stall, injected) for stall in reported)


def test_inferred_pairs_agree_with_the_audit_ids(tmp_path):
    """1.25 prints audit ids on storage blocks. Without them it looks like an older release."""

    def parents(result):
        blocks = {span.span_id: span for span in result.spans("block")}
        return {
            span.attributes["kapi2otel.trace_number"]: blocks[span.parent_id].attributes[
                "kapi2otel.trace_number"
            ]
            for span in blocks.values()
            if span.parent_id and span.name.endswith("etcd3")
        }

    text = capture_text("1.25.3-text-v0")
    truth = parents(rebuilt("1.25.3-text-v0", False))
    assert len(truth) == len(re.findall(r'etcd3" audit-id:\w', text))
    older = re.sub(r'(etcd3") audit-id:[^,]*,(?:key:[^,]*,(?=type))?', r"\1 ", text)
    inferred = parents(read(write(tmp_path, older)))
    assert inferred.items() <= truth.items()
    assert len(inferred) >= 0.8 * len(truth)


def test_the_production_samples(tmp_path):
    results = [read(path) for path in samples()]
    assert [len(result.spans("block")) for result in results] == [2, 35, 2, 4, 7]
    kinds = Counter(
        span.attributes["kapi2otel.kind"] for result in results for span in result.spans()
    )
    records = [record for result in results for record in result.records]
    assert (kinds["nested"], kinds["step"], len(records)) == (33, 62, 1005)
    assert all(at("2026-01-01") <= record.time < at("2027-01-01") for record in records)
    assert not any(result.unparsed() for result in results)
    for index in (1, 3):
        collapsed = write(tmp_path, " ".join(samples()[index].read_text().split()))
        assert read(collapsed).spans() == results[index].spans()


def test_the_report_on_a_production_sample():
    found = report(samples()[1])
    # It shows a cluster being set up: waits of under 1.5 s, and a webhook that fails open.
    assert (found["verdict"], found["causes"][0]["cause"]) == ("quiet", "etcd")
    stalls = {stall["end"][11:19]: stall for stall in found["stalls"]}
    assert stalls["19:16:54"]["clients"] == {"Helm/3.11.2": 12}
    assert stalls["19:18:26"]["requests"] == 4
    assert "kube-system/kube-scheduler" in [lease["lease"] for lease in found["leases"]]
    (webhook,) = found["failing_webhooks"]
    assert (webhook["name"], webhook["failed_open"]) == (
        "topology.webhook.gateway.envoyproxy.io",
        2,
    )


def test_streams_that_follow_one_another_in_a_file_are_still_joined(tmp_path):
    name = "1.30.3-text-v0"
    together = write(tmp_path, capture_text(name) + capture_text(name, "audit.log"))
    assert read(together).shape() == rebuilt(name, True).shape()
