"""Each fast path is a special case of the general one, and must give the same."""

import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import logs
from support.common import invoke, report, run, write
from support.logs import after

from kapi2otel import limits
from kapi2otel.diagnose.load import hit_of
from kapi2otel.model.entries import FOR_A_DIAGNOSIS, FastRequests
from kapi2otel.pipeline import slices, steps
from kapi2otel.pipeline.logs import text_as_input
from kapi2otel.pipeline.options import Options, View, as_they_are
from kapi2otel.pipeline.run import Run
from kapi2otel.pipeline.summary import Summary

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


def seen(text, fast):
    """Return each request as the load counts it, the ones that have traces, and the counts."""
    view = View(FOR_A_DIAGNOSIS._replace(fast_requests=fast), as_they_are)
    summary, hits, traced = Summary(lambda text: None), Counter(), []
    for output in Run(text_as_input(text, Options()), Options(), view, summary).outputs():
        for records in output.products:
            hits.update(hit for some in records.hits.values() for hit in some)
            hits.update(map(hit_of, records.requests))
            traced += [request.trace for request in records.requests if request.trace]
    return hits, traced, summary.counts, summary.first, summary.last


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
        assert seen(form, FastRequests.COUNTED) == seen(form, FastRequests.KEPT)


@settings(max_examples=60)
@given(some_requests(st.sampled_from(["GET", "LIST", "WATCH", "PUT", "DELETE", "CONNECT"])))
def test_access_lines(lines):
    text = "".join(
        logs.access_line(number, after(number), ms, status, verb, path + query).replace(
            '"0.25ms', '"250µs'
        )
        for number, (path, query, ms, status, verb) in enumerate(lines)
    )
    assert seen(text, FastRequests.COUNTED) == seen(text, FastRequests.KEPT)


def audit_log(first, last):
    return "".join(
        logs.audit_event(n, after(n), 900 if n % 50 == 0 else 5) for n in range(first, last)
    )


@pytest.mark.parametrize(
    "damage",
    ["", "a stray line\n", '{"kind":"Event","apiVersion":"audit.k8s.io/v1",}\n', "\0\0\0\0"],
)
@pytest.mark.parametrize("run_bytes", [100, 3_000, 20_000])  # less than a line, to a whole slice
def test_a_file_read_in_slices(damage, run_bytes, tmp_path, monkeypatch):
    log = write(tmp_path, audit_log(0, 400) + damage + audit_log(400, 900)[:-20], "audit.log")
    copy = write(tmp_path, audit_log(600, 1200), "later.log")
    whole = report(log, copy)
    monkeypatch.setattr(limits, "SLICE_BYTES", 20_000)
    monkeypatch.setattr(slices, "CHUNK", run_bytes)
    sliced = report(log, copy)
    for row in (
        whole["slowest"] + sliced["slowest"]
    ):  # an event in both files may be cited in either
        lines = Path(row.pop("file")).read_text().split("\n")
        assert row["audit_id"] in lines[row.pop("line") - 1]
    assert sliced == whole
    assert whole["load"]["requests"] == 1200


def test_a_file_that_is_cut_after_its_slices_were_found(tmp_path, monkeypatch):
    log = write(tmp_path, audit_log(0, 900), "audit.log")
    monkeypatch.setattr(limits, "SLICE_BYTES", log.stat().st_size // 2)

    def cut_and_read(*arguments):
        log.write_text(audit_log(0, 100))
        slices.read_slice(*arguments)

    monkeypatch.setattr(steps, "read_slice", cut_and_read)
    result = invoke("report", log, "--json", "--jobs", 1, code=3)
    assert "audit.log: it is cut short" in result.stderr
    assert json.loads(result.stdout)["load"]["requests"] >= 100


def test_gathered_turns_give_the_same_as_single_ones(tmp_path, monkeypatch):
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


def test_slices_give_the_same_for_any_number_of_jobs(tmp_path):
    log = write(tmp_path, audit_log(0, 25_000), "audit.log")
    assert log.stat().st_size > limits.SLICE_BYTES
    assert (
        run("report", log, "--json", "--jobs", 2).stdout
        == run("report", log, "--json", "--jobs", 1).stdout
    )
