"""Metrics, against counts that the tests take from the audit log themselves."""

import gzip
import json
import math
import time
from collections import Counter
from datetime import datetime

import pytest
from support import logs
from support.common import EXAMPLE, WORKLOADS, invoke, points_of, run, values, write
from support.logs import after
from support.receivers import Answer

from kapi2otel import limits

AUDIT_LOG = WORKLOADS / "version-removed" / "audit.log.gz"
REQUESTS, USERS = "kapi2otel.requests", "kapi2otel.user.requests"
DURATION, STATUS = "http.server.request.duration", "http.response.status_code"
MINUTE = 60 * 10**9


@pytest.fixture(scope="module")
def events():
    every = map(json.loads, gzip.decompress(AUDIT_LOG.read_bytes()).splitlines())
    return [each for each in every if each["stage"] == "ResponseComplete"]


def seconds(event, key="stageTimestamp"):
    return datetime.fromisoformat(event[key]).timestamp()


def by_minute(points, metric, *keys):
    """Return the requests of each minute, as a backend gets them: from one point to the next."""
    counts, totals = Counter(), {}
    for point in (each for each in points if each["metric"] == metric):
        attributes, total = values(point), int(point.get("asInt", point.get("count", 0)))
        series = point["resource"]["service.instance.id"], *sorted(attributes.items())
        assert series in totals or total == 0
        minute = (int(point["timeUnixNano"]) - 1) // MINUTE
        counts[minute, *map(attributes.get, keys)] += total - totals.get(series, 0)
        totals[series] = total
    return +counts


def converted(folder, *arguments):
    path = folder / "metrics.jsonl"
    invoke("convert", *arguments, "-o", folder / "spans.jsonl", "--metrics-output", path)
    return points_of(map(json.loads, path.read_text().splitlines()))


def test_each_minutes_counts_are_those_of_the_audit_log(receiver, events):
    summary = run("send", AUDIT_LOG, "--signals", "metrics", *receiver.flags).stderr
    assert by_minute(receiver.points, REQUESTS, "verb", "resource", STATUS) == Counter(
        (
            seconds(each) // 60,
            each["verb"],
            each.get("objectRef", {}).get("resource"),
            str(each["responseStatus"]["code"]),
        )
        for each in events
    )
    users = by_minute(receiver.points, USERS, "user.name", "kapi2otel.outcome")
    of_nodes = [each for each in events if each["user"]["username"].startswith("system:node:")]
    assert sum(n for (_, user, _), n in users.items() if user == "system:node:*") == len(of_nodes)
    codes = [each["responseStatus"]["code"] for each in events]
    refused = sum(400 <= code < 500 and code != 429 for code in codes)
    assert sum(n for (*_, outcome), n in users.items() if outcome == "refused") == refused
    assert not receiver.spans and f"and {len(receiver.points):,} metric points" in summary
    times = [int(each["timeUnixNano"]) for each in receiver.points if each["metric"] == USERS]
    assert times == sorted(times) and len(set(times)) == len({each[0] for each in users}) + 1


def test_the_histogram_has_every_duration_but_those_of_streams(events, tmp_path):
    points = [each for each in converted(tmp_path, AUDIT_LOG) if each["metric"] == DURATION]
    buckets = Counter()
    for point in (each for each in points if each["timeUnixNano"] == points[-1]["timeUnixNano"]):
        counts = map(int, point["positive"]["bucketCounts"])
        buckets.update(dict(enumerate(counts, point["positive"]["offset"])))
    took = [
        datetime.fromisoformat(each["stageTimestamp"])
        - datetime.fromisoformat(each["requestReceivedTimestamp"])
        for each in events
        if each["verb"] != "watch"
    ]
    assert +buckets == Counter(math.ceil(math.log2(each.total_seconds()) * 8) - 1 for each in took)
    assert {"http.request.method", "url.scheme"} <= values(points[0]).keys()


def test_both_encodings_agree_and_an_exemplar_is_a_trace_that_was_sent(http, tmp_path):
    run("send", AUDIT_LOG, "--signals", "traces,metrics", *http.flags)

    def facts(points):
        keys = "metric", "timeUnixNano", "startTimeUnixNano", "exemplars"
        return sorted(
            str([*map(each.get, keys), values(each), int(each.get("asInt", each.get("count", 0)))])
            for each in json.loads(json.dumps(points, sort_keys=True))
        )

    assert facts(http.points) == facts(converted(tmp_path, AUDIT_LOG))
    exemplars = [(e["traceId"], e["spanId"]) for p in http.points for e in p.get("exemplars", ())]
    assert len(set(exemplars)) == len(exemplars) > 0
    assert set(exemplars) <= {(span["traceId"], span["spanId"]) for span in http.spans}
    alone = converted(tmp_path, AUDIT_LOG, "--signals", "metrics")
    assert not any("exemplars" in each for each in alone)


def test_series_are_capped_and_years_between_inputs_are_not_filled(tmp_path):
    users = limits.SERIES + 20
    events = [
        logs.audit_event(n, after(n / 10 + 10**8 * (n % 2)), 3, user={"username": f"u{n}"})
        for n in sorted(range(users), key=lambda n: n % 2)
    ]
    points = converted(tmp_path, write(tmp_path, "".join(events), "audit.log"))
    counts = Counter()
    for (_, is_overflow), number in by_minute(points, USERS, "otel.metric.overflow").items():
        counts[is_overflow] += number
    assert counts == {None: limits.SERIES, True: 20}
    assert len({each["timeUnixNano"] for each in points}) <= 6


def test_filters_and_redaction_apply(events, tmp_path):
    points = converted(tmp_path, AUDIT_LOG, "--where", "user=*courier", "--redact")
    own = [each for each in events if each["user"]["username"].endswith("courier")]
    assert by_minute(points, REQUESTS).total() == len(own)
    assert "courier" not in json.dumps(points)


def test_a_replay_ends_now_with_the_same_totals(http, events):
    run("replay", AUDIT_LOG, "--signals", "metrics", *http.flags)
    assert by_minute(http.points, REQUESTS).total() == len(events)
    assert 0 <= time.time() - int(http.points[-1]["timeUnixNano"]) / 1e9 < 60


def test_what_gives_no_metrics_says_why(http, tmp_path):
    flags = "--signals", "traces,metrics", *http.flags
    assert "no metrics, since the input does not show" in run("send", EXAMPLE, *flags).stderr
    assert http.spans and not http.points
    assert "whole input" in run("send", AUDIT_LOG, "--follow", *flags, code=2).stderr
    assert "--metrics-output" in run("convert", AUDIT_LOG, "--signals", "metrics", code=2).stderr


def test_a_refusal_of_old_points_names_the_setting(http):
    old = Answer(raw=(400, {"Content-Type": "text/plain"}, b"out of bounds\n"))
    http.answer = lambda call: old if call.signal == "metrics" else Answer()
    flags = "--metrics-endpoint", f"{http.url}/api/v1/otlp/v1/metrics", "--header", "a=secret"
    done = run("send", AUDIT_LOG, "--signals", "traces,metrics", *http.flags, *flags, code=3)
    assert "out_of_order_time_window" in done.stderr and http.spans
    assert {call.signal for call in http.calls if "a" in call.headers} == {"traces"}
