"""Each fast path is a special case of the general one, and must give the same."""

import json
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import logs
from support.common import report, write
from support.logs import after

from kapi2otel import limits
from kapi2otel.formats import access, audit
from kapi2otel.model.entries import Wants
from kapi2otel.model.failures import SeenFailures
from kapi2otel.options import Options
from kapi2otel.pipeline.options import View, as_they_are
from kapi2otel.pipeline.run import Run
from kapi2otel.pipeline.summary import Summary
from kapi2otel.survey.logs import text_as_input

PATHS = st.sampled_from(
    [
        *("/api/v1/pods", "/api/v1/namespaces/a/pods/b", "/api/v1/namespaces/a/pods/b/status"),
        *("/api/v1/namespaces/a", "/api/v1/namespaces/a/status", "/api/v1/namespaces", "/readyz"),
        *(
            "/api/v1/watch/pods",
            "/api/v1/namespaces/a/pods/b/log",
            "/apis/apps/v1",
            "/api/v1/p%6fds",
        ),
        *("/apis/scheduling.k8s.io/v1/priorityclasses/system-node-critical", "/debug/pprof/heap"),
    ]
)
QUERIES = st.sampled_from(
    ["", "?limit=5", "?watch=true", "?resourceVersion=0&limit=5", "?continue=x"]
)
MILLISECONDS = st.sampled_from([0.25, 3, 99.999, 100, 499.999, 500, 1500, 400_000])
STATUSES = st.sampled_from([101, 200, 201, 401, 404, 429, 500, 504])
STAGES = st.sampled_from(["ResponseComplete"] * 3 + ["RequestReceived", "ResponseStarted", "Panic"])


def some_requests(*own_fields):
    request = st.tuples(PATHS, QUERIES, MILLISECONDS, STATUSES, *own_fields)
    return st.lists(request, min_size=4, max_size=25)


def seen(text):
    """Return the requests, the counts and the time range."""
    view = View(Wants(only_trouble=True, fast_requests=True), as_they_are)
    summary, requests = Summary(lambda text: None), []
    for output in Run(text_as_input(text, Options()), Options(), view, summary).outputs():
        requests += [request for records in output.products for request in records.requests]
    return (
        sorted(requests, key=lambda each: each.line),
        +summary.counts,
        summary.first,
        summary.last,
    )


def none_is_usual(batch, places, facts):
    return range(batch.line_count)


@settings(max_examples=60)
@given(some_requests(STAGES, st.sampled_from(["get", "list", "watch", "update"]), st.booleans()))
def test_audit_events(events):
    text = "".join(
        logs.audit_event(
            *(number, after(number), ms),
            requestURI=path + query,
            responseStatus={"code": status},
            stage=stage,
            verb=verb,
            **(
                {"objectRef": {"resource": "pods"}}
                if names_it and "pods" in path and "watch" not in path + query and "log" not in path
                else {}
            ),
        )
        for number, (path, query, ms, status, stage, verb, names_it) in enumerate(events)
    )
    exported = "".join(json.dumps({"message": line}) + "\n" for line in text.splitlines())
    for form in (text, exported):
        with patch.object(audit, "_read_fast_events", none_is_usual):
            general = seen(form)
        assert seen(form) == general


@settings(max_examples=60)
@given(some_requests(st.sampled_from(["GET", "LIST", "WATCH", "PUT", "DELETE", "CONNECT"])))
def test_access_lines(lines):
    text = "".join(
        logs.access_line(number, after(number), ms, status, verb, path + query).replace(
            '"0.25ms', '"250µs'
        )
        for number, (path, query, ms, status, verb) in enumerate(lines)
    )
    with patch.object(access, "_usual_request", return_value=None):
        general = seen(text)
    assert seen(text) == general


def audit_log(first, last):
    return "".join(
        logs.audit_event(n, after(n), 900 if n % 50 == 0 else 5) for n in range(first, last)
    )


@pytest.mark.parametrize(
    "damage",
    ["", "a stray line\n", '{"kind":"Event","apiVersion":"audit.k8s.io/v1",}\n', "\0\0\0\0"],
)
def test_damage_in_a_batch_costs_no_other_event(damage, tmp_path):
    log = write(tmp_path, audit_log(0, 400) + damage + audit_log(400, 900)[:-20], "audit.log")
    result = report(log, write(tmp_path, audit_log(600, 1200), "later.log"))
    for row in result["slowest"]:
        assert row["audit_id"] in Path(row["file"]).read_text().split("\n")[row["line"] - 1]
    assert result["load"]["requests"] == 1200


def test_gathered_batches_give_the_same_as_single_ones(tmp_path, monkeypatch):
    for replica, first in (("a", 0), ("b", 1)):
        lines = [
            logs.access_line(n, after(n), 900 if n % 50 < 2 else 5, 200, "GET", "/api/v1/pods")
            for n in range(first, 1200, 2)
        ]
        write(tmp_path, "".join(lines), f"{replica}/kube-apiserver.log")
    monkeypatch.setattr(limits, "TEXT_IN_HAND", 40_000)
    monkeypatch.setattr(limits, "GATHERED_TEXT", 30_000)
    together = report(tmp_path)
    monkeypatch.setattr(limits, "GATHERED_TEXT", 1)
    assert together == report(tmp_path)
    assert together["load"]["requests"] == 1200


@pytest.mark.parametrize("status", [429, 500])
def test_a_flood_of_failures_in_many_batches(status, monkeypatch):
    monkeypatch.setattr(limits, "TEXT_IN_HAND", 80_000)
    order = sorted(range(900), key=lambda n: n + 40 * (n % 7 == 0))  # some are logged late
    text = "".join(
        logs.audit_event(n, after(n / 10), 3, responseStatus={"code": status}) for n in order
    )
    with (
        patch.object(audit, "_read_fast_events", none_is_usual),
        patch.object(SeenFailures, "is_past_the_quota", lambda *_: False),
    ):
        general = seen(text)
    assert seen(text) == general
