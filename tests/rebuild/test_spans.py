"""Names, attributes, errors, causes, ids and joins, on blocks made to show one rule each."""

import pytest
from support import logs
from support.common import MS, at, read, write
from support.logs import START, after

from kapi2otel import limits, parse_block


def update(*body, total=1000, name="Update"):
    return parse_block(logs.block(name, logs.handler_fields(1, "PUT"), START, total, body))


def ends(trace):
    return [
        ((span.end - trace.root.start) // MS, span.attributes["kapi2otel.end"])
        for span in trace.spans
        if span.attributes["kapi2otel.kind"] == "nested"
    ]


def of(folder, *entries, audit=None):
    inputs = [write(folder, "".join(entries))] if entries else []
    return read(*inputs, *([write(folder, audit, "audit.log")] if audit else []))


def test_a_handlers_attributes():
    trace = parse_block(logs.get(1, START))
    assert trace.trace_id == logs.audit_id(1).replace("-", "")
    assert (trace.root.name, trace.root.kind) == ("Get pods", "server")
    assert trace.root.attributes == {
        "accept": "*/*",
        "audit-id": logs.audit_id(1),
        "client.address": "192.0.2.1",
        "http.request.method": "GET",
        "http.route": "/api/v1/namespaces/{:namespace}/pods/{:name}",
        "name": "b",
        "namespace": "a",
        "network.protocol.version": "2",
        "resource": "pods",
        "scope": "resource",
        "url.path": "/api/v1/namespaces/a/pods/b",
        "url.scheme": "https",
        "user_agent.original": "demo/1.0",
        "verb": "GET",
        "kapi2otel.kind": "block",
        "kapi2otel.logged_name": "Get",
        "kapi2otel.trace_number": 1,
        "kapi2otel.cause": "etcd",
        "kapi2otel.cause_basis": "presumed",
        "kapi2otel.time.etcd_ms": 600,
    }


@pytest.mark.parametrize(
    ("url", "name", "route"),
    [
        ("/api/v1/namespaces/a", "Get namespaces", "/api/v1/namespaces/{:name}"),
        (
            "/api/v1/namespaces/a/status",
            "Get namespaces/status",
            "/api/v1/namespaces/{:name}/status",
        ),
        ("/apis/apps/v1/deployments", "Get deployments", "/apis/apps/v1/deployments"),
        ("/api/v1/nodes/n/proxy/a/b", "Get nodes/proxy", "/api/v1/nodes/{:name}/proxy/{:path}"),
        ("/healthz", "Get", None),
    ],
)
def test_older_releases_get_their_resource_from_the_url(url, name, route):
    root = parse_block(logs.block("Get", f"url:{url}", START, 600)).root
    assert (root.name, root.attributes.get("http.route")) == (name, route)


def test_a_later_trace_bounds_a_webhook_but_not_the_update_around_it():
    trace = update(
        '["GuaranteedUpdate etcd3" key:/k 1000ms (10:00:00.000)]',
        '["Call mutating webhook" webhook:m 990ms (10:00:00.010)]',
        '["Call validating webhook" webhook:a 900ms (10:00:00.100)]',
        '["Call validating webhook" webhook:b 899ms (10:00:00.101)',
        ' ---"Request completed" 500ms (10:00:00.601)]',
        '---"Object stored in database" 199ms (10:00:00.800)',
    )
    assert ends(trace) == [
        (800, "upper_bound"),
        (100, "upper_bound"),
        (800, "upper_bound"),
        (601, "exact"),
    ]
    assert [span.kind for span in trace.spans[1:5]] == ["internal", "client", "client", "client"]


def test_a_completed_transaction_does_not_settle_the_end():
    trace = update(
        '["GuaranteedUpdate etcd3" key:/k 1000ms (10:00:00.000)',
        ' ---"Txn call completed" 600ms (10:00:00.600)]',
    )
    assert ends(trace) == [(1000, "upper_bound")]
    # Admission runs inside the update, so only its transaction is a call to a database.
    assert [(span.kind, span.attributes.get("db.system.name")) for span in trace.spans[1:]] == [
        ("internal", None),
        ("client", "etcd"),
    ]
    assert trace.root.attributes["kapi2otel.time.unknown_ms"] == 400


@pytest.mark.parametrize(
    ("later", "expected"),
    [([], "boom"), (['---"Object stored in database" 9ms (10:00:00.900)'], None)],
)
def test_an_error_reaches_only_the_spans_that_it_made_fail(later, expected):
    trace = update(
        '["Create etcd3" key:/k 1000ms (10:00:00.000)',
        ' ---"Txn call failed" err:boom 600ms (10:00:00.600)]',
        *later,
    )
    assert [span.error for span in trace.spans[:3]] == [expected, "boom", "boom"]


def test_a_deletes_storage_step_is_etcd_only_where_no_webhook_shows():
    step = '---"Object deleted from database" 400ms (10:00:01.000)'
    webhook = [
        '["Call validating webhook" webhook:a 1000ms (10:00:00.000)',
        ' ---"Request completed" 600ms (10:00:00.600)]',
    ]
    assert update(step, name="Delete").root.attributes["kapi2otel.time.etcd_ms"] == 400
    assert "kapi2otel.time.etcd_ms" not in update(*webhook, step, name="Delete").root.attributes


def test_a_get_that_shows_the_cache_is_not_etcd():
    trace = update(
        '["cacher.Get" audit-id:x,key:/k,resource-version:5 1000ms (10:00:00.000)',
        ' ---"Got from cache" 990ms (10:00:00.990)]',
        '---"About to write a response" 9ms (10:00:00.999)',
        name="Get",
    )
    assert trace.root.attributes["kapi2otel.cause"] == "cache"
    assert "kapi2otel.time.etcd_ms" not in trace.root.attributes


def test_ids_ignore_the_header_and_the_zone_but_not_the_salt():
    def ids(trace):
        return {trace.trace_id, *(span.span_id for span in trace.spans)}

    text = logs.get(1, START)
    plain = ids(parse_block(text))
    assert ids(parse_block(text.partition("] ")[2])) == plain
    assert not ids(parse_block(text, id_salt="again")) & plain


def test_a_long_value_is_cut_between_characters_and_marked():
    agent = parse_block(logs.get(1, START, agent="✓" * 1000)).root.attributes["user_agent.original"]
    assert limits.VALUE_BYTES - 3 < len(agent.encode()) <= limits.VALUE_BYTES
    assert agent == "✓" * (len(agent) - 6) + "…[cut]"


def test_requests_that_reuse_an_audit_id_share_a_trace_but_are_not_joined(tmp_path):
    first, second = logs.joined_request(1, START), logs.joined_request(1, after(0.3))
    result = of(tmp_path, first[0], second[0], *first[1:], *second[1:])
    assert len({trace.trace_id for trace in result.traces}) == 1
    assert len({span.span_id for span in result.spans()}) == 6
    assert [[(s.start - at("2024-03-04T10:00")) // MS for s in t.spans] for t in result.traces] == [
        [-1, 0, 2],
        [299, 300, 302],
    ]


def old_update(number, start, total=600, resource="pods"):
    return logs.block(
        "Update",
        f"url:/api/v1/namespaces/a/{resource}/b,user-agent:x,client:::1",
        start,
        total,
        number=number,
    )


@pytest.mark.parametrize(("rival", "is_joined"), [("pods", False), ("secrets", True)])
def test_a_block_without_an_id_is_paired_only_with_a_sole_candidate(rival, is_joined, tmp_path):
    storage = logs.block("GuaranteedUpdate etcd3", "type:*core.Pod", after(0.002), 590)
    result = of(tmp_path, storage, old_update(1, START), old_update(2, after(-0.2), 900, rival))
    (span,) = [span for span in result.spans() if span.name == "GuaranteedUpdate etcd3"]
    assert (span.parent_id is not None, len(result.traces)) == (is_joined, 3 - is_joined)


def test_blocks_of_different_replicas_are_never_paired(tmp_path):
    storage = write(
        tmp_path, logs.block("GuaranteedUpdate etcd3", "type:*core.Pod", after(0.002), 590), "a.log"
    )
    assert len(read(storage, write(tmp_path, old_update(1, START), "b.log")).traces) == 2


def test_a_handler_that_outlives_its_request_widens_it(tmp_path):
    timeout = logs.access_line(1, after(0.1), 100, status=504)
    filler = [logs.get(n, after(n)) for n in range(2, 9)]
    trace = of(tmp_path, timeout, *filler, logs.get(1, START, 10_000)).traces[-1]
    assert (trace.duration, trace.root.attributes["kapi2otel.logged_duration_ms"]) == (
        10_000 * MS,
        100,
    )
    assert (trace.root.error, trace.spans[1].kind) == ("HTTP 504", "internal")


def test_an_access_line_and_an_audit_event_make_one_request_span(tmp_path):
    uri = "/api/v1/namespaces/a/pods/b?timeout=5s"
    access = logs.access_line(
        1, after(0.601), 2601, 404, uri=uri, more=' fl_priorityandfairness="1.9s"'
    )
    audit = logs.audit_event(
        1, after(-2), 2601, {"authentication": "80ms"}, requestURI=uri, responseStatus={"code": 404}
    )
    (trace,) = of(tmp_path, logs.get(1, START), access, audit=audit).traces
    assert [span.attributes["kapi2otel.kind"] for span in trace.spans] == [
        "request",
        "block",
        "step",
    ]
    assert (trace.root.name, trace.root.error) == (
        "GET /api/v1/namespaces/{:namespace}/pods/{:name}",
        None,
    )
    expected = {
        "http.response.status_code": 404,
        "user.name": "alice",
        "url.query": "timeout=5s",
        "kapi2otel.before_handler_ms": 2000,
        "kapi2otel.cause": "queue",
        "kapi2otel.time.queue_ms": 1900,
        "kapi2otel.time.auth_ms": 80,
        "kapi2otel.time.etcd_ms": 600,
        "kapi2otel.time.unknown_ms": 21,
    }
    assert expected.items() <= trace.root.attributes.items()


def test_an_audit_log_alone(tmp_path):
    log = "/api/v1/namespaces/a/pods/b/log"
    events = [
        logs.audit_event(1, START, 1000, {"etcd": "700ms", "total": "1s"}),
        logs.audit_event(2, START, 500),
        logs.audit_event(3, START, 499),
        logs.audit_event(4, START, 9000, verb="watch"),
        logs.audit_event(5, START, 9000, requestURI=f"{log}?follow=True"),
        logs.audit_event(
            6, START, 9000, requestURI="/api/v1/namespaces/a/pods/b/exec", verb="create"
        ),
        logs.audit_event(7, START, 9000, stage="ResponseStarted"),
    ]
    result = of(tmp_path, audit="".join(events))
    assert [
        (span.attributes["kapi2otel.cause"], span.attributes["kapi2otel.time.unknown_ms"])
        for span in result.spans()
    ] == [("unknown", 500), ("etcd", 300)]
    assert not result.records


def test_bodies_never_leave_an_audit_log(tmp_path):
    event = logs.audit_event(
        1, START, 900, requestObject={"data": "hunter2"}, responseObject={"data": "hunter2"}
    )
    cut = event.index("hunter2")
    damaged = [
        event[: cut + 20] + "\n",
        event[cut - 30 :],
        event.replace(",", " , ", 1)[:-9] + "\n",
        "junk " + event[1:],
    ]
    result = of(tmp_path, audit=damaged[1] + event + "".join(damaged))
    assert len(result.traces) == 1 and result.unparsed()
    assert "hunter2" not in repr(result)


def test_a_structured_lines_pairs_are_typed(tmp_path):
    text = '"Sync failed" err="no \\"route\\"" tries=3 ratio=0.5 ref={"name":"a b"} '
    text += "old={Name:a b} detail=<\n\tone\n\ttwo\n > done=false"
    (record,) = of(tmp_path, logs.klog(START, text, "E", "demo.go:42")).records
    assert (record.severity, record.body) == (17, text)
    assert record.attributes == {
        "err": 'no "route"',
        "tries": 3,
        "ratio": 0.5,
        "ref": '{"name":"a b"}',
        "old": "{Name:a b}",
        "detail": "one\ntwo",
        "done": False,
        "code.file.path": "demo.go",
        "code.line.number": 42,
    }


@pytest.mark.parametrize(
    "text",
    [
        'timeout or abort while handling: method=GET URI="/" audit-ID="{}"',
        '"Timeout or abort while handling" auditID="{}"',
    ],
)
def test_a_line_that_names_an_audit_id_links_to_its_trace(text, tmp_path):
    result = of(
        tmp_path, logs.get(1, START), logs.klog(after(1), text.format(logs.audit_id(1)), "E")
    )
    assert result.records[0].trace_id == result.traces[0].trace_id


def test_a_long_stack_dump_is_sent_whole_in_parts(tmp_path):
    dump = "panic: boom\ngoroutine 1 [running]:" + "\nmain.f()\n\tmain.go:1 +0x1f" * 5000
    _, *parts = of(tmp_path, logs.klog(START, "before"), dump).records
    assert "".join(part.body for part in parts) == dump
    assert [(part.severity, part.attributes["kapi2otel.part"]) for part in parts] == [
        (21, 1),
        (21, 2),
        (21, 3),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '{"level":"error","msg":"failed","err":"boom","time":"2024-03-04T10:00:00Z"}',
        '{"severity":"ERROR","jsonPayload":{"message":"failed","err":"boom"},'
        '"sourceLocation":{"file":"a.go","line":"1"},"timestamp":"2024-03-04T10:00:00Z"}',
    ],
)
def test_a_json_lines_pairs_are_kept(text, tmp_path):
    record = of(tmp_path, logs.klog(START, "first"), text).records[1]
    assert (record.time, record.severity) == (at("2024-03-04T10:00"), 17)
    assert record.attributes["err"] == "boom"
