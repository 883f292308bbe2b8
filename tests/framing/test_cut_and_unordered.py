import json
import random

import pytest
from support import logs
from support.common import REVIEW_CASES, at, capture, capture_text, invoke, read, write
from support.envelopes import ENVELOPES

SECRET = "hunter2hunter2"


def test_the_rows_of_a_query_in_no_order():
    result = read(REVIEW_CASES / "aks-unordered.json")
    assert [len(trace.spans) for trace in result.traces] == [3] * 4 and not result.unparsed()


@pytest.mark.parametrize("as_lines", [False, True])
def test_a_shuffled_export_gives_the_spans_of_the_log(as_lines, tmp_path):
    name = "1.30.3-text-v0"
    rows = []
    for number, row in enumerate(ENVELOPES["cri"](capture_text(name)).splitlines()):
        stamp, _, _, text = row.split(" ", 3)
        rows.append({"TimeGenerated": f"{stamp[:22]}{number:07}{stamp[-6:]}", "Message": text})
    random.Random(1).shuffle(rows)
    text = "\n".join(map(json.dumps, rows)) if as_lines else json.dumps(rows, indent=1)
    assert read(write(tmp_path, text)).shape() == read(capture(name)).shape()


@pytest.mark.parametrize("padding", [0, 20_000, 300_000])
@pytest.mark.parametrize("indent", [None, 2])
def test_no_body_gets_out_of_an_event_that_a_file_begins_in(indent, padding, tmp_path):
    quoted = f"died: {logs.klog(logs.START, SECRET)}"
    body = {"first": 1, "message": quoted, **{f"{n:012}": "" for n in range(padding // 18)}}
    events = [logs.audit_event(n, logs.after(n), 600, responseObject=body) for n in range(2)]
    if indent:
        events = [json.dumps(json.loads(each), indent=indent) + "\n" for each in events]
    text = "".join(events)
    log = write(tmp_path, text[text.index('"first"') + 3 :], "audit.log")
    output = invoke("convert", log, "-o", tmp_path / "spans", "--logs-output", "-").output
    assert SECRET not in output and "withheld" in output
    assert len(read(log).traces) == 1


def test_a_viewers_time_in_place_of_the_header(tmp_path):
    (record,) = read(write(tmp_path, "2024-01-02T03:04:05.678Z file.go:71] some text\n")).records
    assert (record.time, record.body) == (at("2024-01-02T03:04:05.678"), "some text")
    assert record.attributes["code.line.number"] == 71


def test_each_of_gos_accept_errors_is_a_record():
    log = REVIEW_CASES / "accept-errors.log"
    assert [record.body for record in read(log).records[2:]] == log.read_text().splitlines()[2:]
