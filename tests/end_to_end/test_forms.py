"""The inputs in fixtures/forms, against results worked out from the trace library's source."""

import json
from decimal import Decimal

import pytest
from support.common import FORMS, MS, at, read, run

UPDATE, TXN = "GuaranteedUpdate etcd3", "Txn call completed"
WRITE = "About to write a response"

# Blocks and ordinary records. Then, of the first block: name, start, whether the input proves the
# zone, total in ms, and what is inside, as (name, start, end) of a step or [name, start, printed
# duration] of a nested trace, in ms from the block's start.
EXPECTED = {
    "nested-storage-call": (
        (2, 1, "Patch", "2024-03-04T10:00", False, "1200.250101"),
        [
            [UPDATE, 10, 1190],
            (TXN, 20, 900),
            ("Object stored in database", 16, 901),
            ("Writing http response done", 901, 1200),
        ],
    ),
    "nested-three-levels": (
        (1, 0, "Update", "2024-03-04T10:10", False, "3000.300201"),
        [
            [UPDATE, 5, 2995],
            ["Call mutating webhook", 10, 2990],
            ("Request completed", 10, 1010),
            ["Call validating webhook", 1020, 1980],
            ("Request completed", 1020, 2990),
        ],
    ),
    "errors-inside-fields": (
        (4, 1, "Update", "2024-03-04T10:20", False, "7001.200301"),
        [[UPDATE, 1, 7000], ("Txn call failed", 2, 7000)],
    ),
    "verbose-list-with-serialize": (
        (1, 1, "List", "2024-03-04T10:30", False, "6500.400401"),
        [
            ("About to List from storage", 0, 0),
            ["cacher list", 0, 6500],
            ("Ready", 0, 0),
            ("Listed items from cache", 0, 100),
            ("Filtered items", 100, 300),
            ("Listing from storage done", 300, 300),
            ["SerializeObject", 300, 6200],
            ("About to start writing response", 300, 1500),
            ("Write call succeeded", 1500, 6500),
            ("Writing http response done", 6500, 6500),
        ],
    ),
    "newlines-collapsed": (
        (2, 2, "Update", "2024-03-04T10:40", False, "800.200501"),
        [[UPDATE, 2, 798], (TXN, 4, 799)],
    ),
    "legacy-without-id": (
        (1, 1, "List *api.SecretList", "2016-06-07T05:00:00.5", True, "124500.2508"),
        [
            ("About to list etcd node", 0, 0.25),
            ("Etcd node listed", 0.25, 124400.25),
            ("Node list decoded", 124400.25, 124500.25),
        ],
    ),
    "legacy-without-end": (
        (3, 1, "Create /api/v1/namespaces/shop/pods", "2019-08-15T13:00:00.00012", True, "2500"),
        [
            ("About to store object in database", 0.5, 900),
            ("Object stored in database", 900, 2499.9),
        ],
    ),
    "flat-request-and-storage-pair": (
        (6, 1, UPDATE, "2022-05-06T08:00:00.001", False, "949.100801"),
        [("Transaction committed", 1, 949)],
    ),
    "step-clock-zero-seconds": (
        (1, 0, UPDATE, "2021-02-10T16:45:57.25", False, "6500.200901"),
        [("initial value restored", 0, 1500), ("Transaction committed", 1510, 6500)],
    ),
    "journal-prefix": (
        (1, 3, "Update", "2024-04-05T07:00", True, "1100.201001"),
        [[UPDATE, 1, 1099], (TXN, 2, 1099)],
    ),
    "cri-partial-lines": (
        (1, 2, "Update", "2024-03-04T12:00", True, "900.201201"),
        [[UPDATE, 1, 899], (TXN, 2, 899)],
    ),
    "cloud-export-json": (
        (1, 1, "Get", "2024-03-04T14:00", True, "2250.201401"),
        [(WRITE, 0, 2249)],
    ),
    "table-export-newest-first": (
        (2, 1, "DeltaFIFO Pop Process", "2024-03-04T15:00:09", False, "400.201502"),
        [],
    ),
    "logfmt-wrapper": (
        (1, 1, "Update", "2024-03-04T16:00", False, "1400.201601"),
        [[UPDATE, 1, 1399], (TXN, 2, 1399)],
    ),
    "json-logging": (
        (1, 1, "Update", "2024-03-04T17:00", True, "1250.201701"),
        [[UPDATE, 1, 1249], (TXN, 2, 1249)],
    ),
    "coredns-level-prefix": (
        (1, 2, "Reflector ListAndWatch", "2024-03-04T18:00", False, "30002.201801"),
        [("Objects listed", 0, 30001)],
    ),
    # One of its other blocks names a zone.
    "headers-only": ((4, 0, "Update", "2024-03-04T19:00", None, "4000"), []),
    "cut-at-both-ends": (
        (2, 0, "Get", "2024-03-04T20:00:01", False, "700.202002"),
        [(WRITE, 0, 699)],
    ),
    "markdown-pasted": ((3, 1, "Get", "2024-03-04T21:00", False, "550.202101"), [(WRITE, 0, 549)]),
    "utf16-crlf-sections": (
        (2, 1, "Get", "2024-03-04T05:00", False, "650.202501"),
        [(WRITE, 0, 649)],
    ),
}


def form(name):
    return read(FORMS / f"{name}.log")


def by_number(name):
    return {
        span.attributes.get("kapi2otel.trace_number"): span for span in form(name).spans("block")
    }


def inside(span, result):
    for child in result.spans():
        if child.parent_id == span.span_id:
            yield child
            yield from inside(child, result)


def test_every_form_has_a_result():
    assert {path.stem for path in FORMS.iterdir()} == {*EXPECTED, "multiline-records-no-traces"}


@pytest.mark.parametrize("name", EXPECTED)
def test_counts_and_first_block(name, tmp_path):
    (blocks, ordinary, logged_name, start, zone_is_known, total), items = EXPECTED[name]
    result = form(name)
    assert len(result.spans("block")) == blocks
    assert len(result.records) - len(result.unparsed()) == ordinary
    assert bool(result.unparsed()) == (name == "cut-at-both-ends")
    (first,) = [span for span in result.spans("block") if span.start == at(start)]
    assert first.attributes["kapi2otel.logged_name"] == logged_name
    assert first.end - first.start == Decimal(total) * MS
    found = [
        (span.name, (span.start - first.start) / MS, (span.end - first.start) / MS)
        if span.attributes["kapi2otel.kind"] == "step"
        else [
            span.name,
            (span.start - first.start) / MS,
            span.attributes["kapi2otel.logged_duration_ms"],
        ]
        for span in inside(first, result)
    ]
    assert found == items
    if zone_is_known is not None:
        run("convert", FORMS / f"{name}.log", "--summary", tmp_path / "summary.json")
        time = json.loads((tmp_path / "summary.json").read_text())["time"]
        assert (time["zone_assumed"], time["year_assumed"]) == (not zone_is_known, False)


def test_values_with_commas_and_an_inferred_end():
    result = form("nested-storage-call")
    patch, storage = result.spans("block")
    assert patch.name == "Patch nodes/status"
    assert patch.attributes["client.address"] == "::1"
    assert patch.attributes["accept"] == "application/vnd.kubernetes.protobuf, */*"
    assert "namespace" not in patch.attributes
    (nested,) = result.spans("nested")
    assert (nested.end - nested.start) / MS == pytest.approx(890, abs=2)
    assert patch.attributes["kapi2otel.time.etcd_ms"] == 880
    assert (storage.parent_id, storage.kind) == (None, "internal")


def test_the_slower_webhook_is_not_the_one_with_the_larger_number():
    result = form("nested-three-levels")
    _, label, check = result.spans("nested")
    assert check.attributes["resource"] == "apps/v1, Resource=deployments"
    assert (label.end - label.start, check.end - check.start) == (1000 * MS, 1970 * MS)
    assert result.traces[0].root.attributes["kapi2otel.cause"] == "webhook"


def test_errors():
    blocks = by_number("errors-inside-fields")
    assert blocks[301].error == "etcdserver: request timed out, possibly due to connection lost"
    assert 'failed calling webhook "check.example.com"' in blocks[302].error
    assert blocks[302].attributes["kapi2otel.cause"] != "etcd"
    assert blocks[303].end - blocks[303].start == 60_002_200_303
    assert (blocks[303].attributes["kapi2otel.timed_out"], blocks[304].error) == ("presumed", None)
    assert blocks[304].attributes["name"] == 'object-"shop"/"db-login"'


def test_queueing_is_only_on_the_access_line():
    result = form("verbose-list-with-serialize")
    cache = result.spans("nested")[0]
    assert (cache.end - cache.start, cache.attributes["kapi2otel.end"]) == (300 * MS, "exact")
    assert result.traces[0].root.attributes["kapi2otel.time.queue_ms"] == 2000
    assert result.records[0].trace_id == result.traces[0].trace_id


def test_later_blocks():
    get = by_number("newlines-collapsed")[502]
    assert (get.end - get.start, get.attributes["client.address"]) == (600_200_502, "2001:db8::7")
    assert {n: s.end - s.start for n, s in by_number("markdown-pasted").items() if n > 2101} == {
        2102: 560_202_102,
        2103: 570_202_103,
    }
    assert len(form("markdown-pasted").spans("step")) == 3
    earlier = by_number("table-export-newest-first")[1501]
    assert earlier.end - earlier.start == 300_201_501


def test_legacy_blocks_are_complete_without_end():
    result = form("legacy-without-end")
    assert not any("kapi2otel.incomplete" in span.attributes for span in result.spans())
    assert result.records[0].time == at("2019-08-15T13:00:03")
    assert result.traces[1].spans[1].attributes["count"] == 75
    assert result.traces[2].root.attributes["kapi2otel.stream"] is True


def test_flat_pairs_are_joined_by_inference():
    blocks = by_number("flat-request-and-storage-pair")
    for inner in (801, 803, 805):
        assert blocks[inner].parent_id == blocks[inner + 1].span_id
        assert blocks[inner].attributes["kapi2otel.joined"] == "inferred"


def test_sources_are_kept_apart():
    cloud, logfmt, sections = map(
        form, ("cloud-export-json", "logfmt-wrapper", "utf16-crlf-sections")
    )
    assert (cloud.traces[0].source.pod, cloud.records[0].source.pod) == (
        "kube-apiserver-aaaa",
        "kube-apiserver-bbbb",
    )
    assert (logfmt.records[0].source.component, logfmt.records[0].severity) == (
        "kube-scheduler",
        17,
    )
    assert [item.source.component for item in sections.traces + sections.records] == [
        "kube-apiserver",
        "kube-scheduler",
        "kube-scheduler",
    ]
    assert sections.traces[1].duration == 200_202_502


def test_a_json_line_without_verbosity_is_an_error():
    (record,) = form("json-logging").records
    assert (record.severity, record.time) == (17, at("2024-03-04T17:00:02.0005"))
    assert record.attributes["err"] == "context deadline exceeded"


def test_a_clients_trace_is_no_request():
    (trace,) = form("coredns-level-prefix").traces
    assert (trace.root.kind, trace.source.component) == ("internal", "coredns")
    assert trace.spans[1].error.endswith("i/o timeout")


def test_headers_alone_have_no_cause():
    blocks = by_number("headers-only")
    assert [(span.end - span.start) // MS for span in map(blocks.get, range(1901, 1905))] == [
        4000,
        62500,
        150,
        11000,
    ]
    assert blocks[1902].start == at("2019-03-04T19:05:00.25")
    for span in blocks.values():
        assert (span.attributes["kapi2otel.cause"], span.attributes["kapi2otel.incomplete"]) == (
            "unknown",
            True,
        )


def test_what_is_cut_is_reported():
    result = form("cut-at-both-ends")
    cut = result.traces[1]
    assert (cut.duration, cut.root.attributes["kapi2otel.incomplete"]) == (2000 * MS, True)
    assert [span.name for span in cut.spans[1:]] == [UPDATE]
    assert [record.body[:11] for record in result.unparsed()] == [
        "Trace[2001]",
        "Trace[2004]",
        "Trace[2003]",
    ]
    warnings = run("convert", FORMS / "cut-at-both-ends.log", "--strict", code=3).stderr
    assert "cut-at-both-ends.log:1:" in warnings and "cut-at-both-ends.log:6:" in warnings


def test_multiline_records_and_no_blocks():
    result = form("multiline-records-no-traces")
    assert [record.body.count("\n") + 1 for record in result.records] == [1, 1, 5, 1, 3, 1]
    assert result.records[1].time == at("2025-03-04T06:00:00.0001")
    assert not result.traces
    assert "-v=2" in run("show", FORMS / "multiline-records-no-traces.log").stderr
