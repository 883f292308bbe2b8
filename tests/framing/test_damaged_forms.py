"""Pastes, long lines and large documents."""

import csv
import io
import json
import re
import textwrap

import pytest
from support import logs
from support.common import FIXTURES, MS, at, capture, capture_text, read, records_of, write
from support.envelopes import ENVELOPES

from kapi2otel import limits
from kapi2otel.framing.documents import read_documents
from kapi2otel.model.counts import LeftOut

NAME = "1.30.3-text-v0"
BLOCKS = "".join(entry for entry in logs.busy_log(6) if 'HTTP"' not in entry)


def folded(text, width):
    lines = text.splitlines()
    return "".join(f"{line[n : n + width]}\n" for line in lines for n in range(0, len(line), width))


@pytest.mark.parametrize("width", [80, 132])
@pytest.mark.parametrize("form", ["plain", "journal"])
def test_a_hard_wrapped_paste_gives_the_same_spans(width, form, tmp_path, caplog):
    prefix = "Mar 04 10:00:01 cp-1 k3s[1]: " if form == "journal" else ""
    text = "".join(prefix + line for line in BLOCKS.splitlines(True))
    clean = read(write(tmp_path, text))
    wrapped = re.sub(r"(?m)(?<! ) $", "", folded(text, width))  # as a terminal copies it
    result = read(write(tmp_path, wrapped))
    assert result.spans() == clean.spans() and f"column {width}" in caplog.text
    assert [record.body for record in result.records] == [record.body for record in clean.records]


def test_a_paste_that_was_wrapped_at_spaces_keeps_its_blocks(tmp_path):
    for width in range(60, 120, 7):
        lines = (
            textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
            for line in logs.get(1, logs.START).splitlines()
        )
        (trace,) = read(write(tmp_path, "\n".join(lines))).traces
        assert (trace.duration, trace.root.attributes["verb"]) == (600 * MS, "GET")


def test_a_header_that_a_pager_cut_takes_its_times_from_klog_and_end(tmp_path):
    header, *body = logs.get(1, logs.START).splitlines(True)
    text = header[: header.index("user-agent") + 14] + ">\n" + "".join(body)
    (trace,) = read(write(tmp_path, text), year=2024).traces
    root, step = trace.spans
    assert (root.start, root.end, step.end) == (
        at("2024-03-04T10:00"),
        *[root.start + 600 * MS] * 2,
    )
    assert (root.name, root.attributes["kapi2otel.cut_field"]) == ("Get pods", "user-agent:dem>")
    assert root.attributes["kapi2otel.incomplete"] and "user_agent.original" not in root.attributes


@pytest.mark.parametrize(
    "prefix", ["", "2025-03-14T09:26:01.000100+00:00 kube-apiserver-audit-0a "]
)
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_long_audit_event_is_never_cut_at_a_header_in_its_body(prefix, in_parts, tmp_path):
    line = (FIXTURES / "source-cases/long-audit-line.log").read_text().rstrip()
    stamp, event = line.split("F ", 1)
    event = event.replace("xxxx", "xx I0314 09:26:00.000001       1 a.go:1] xx", 900)
    parts = textwrap.wrap(event, 16_384, drop_whitespace=False) if in_parts else [event]
    text = "".join(f"{stamp}P {part}\n" for part in parts[:-1]) + f"{stamp}F {parts[-1]}\n"
    result = read(write(tmp_path, prefix + event if prefix else text))
    assert [trace.duration for trace in result.traces] == [1000 * MS] and not result.records


def test_a_row_past_the_limit_costs_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ENTRY_CHARACTERS", 300_000)
    table = io.StringIO()
    entries = [logs.get(1, logs.START), '"' + "x" * 700_000, logs.get(2, logs.after(1))]
    csv.writer(table).writerows([("id", "message"), *enumerate(entries)])
    result = records_of(write(tmp_path, table.getvalue(), "a.csv"))
    assert (len(result.requests), result.logs, result.counts[LeftOut.TOO_LONG]) == (2, [], 1)


def is_a_document(content):
    try:
        return isinstance(content, str) and bool(json.loads(content))
    except ValueError:
        return False


@pytest.mark.parametrize(
    "form", [k for k, wrap in ENVELOPES.items() if is_a_document(wrap(BLOCKS))]
)
def test_a_streamed_document_gives_what_a_whole_one_does(form, tmp_path, monkeypatch):
    path = write(tmp_path, ENVELOPES[form](capture_text(NAME)) + "\n[]\n")
    whole = read(path)
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT", 1_000)
    monkeypatch.setattr("kapi2otel.sources.inputs.CHUNK", 20_000)
    assert read(path) == whole and whole.shape() == read(capture(NAME)).shape()


def test_a_large_document_that_is_cut_gives_its_whole_events(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT", 1_000)
    events = [{"message": logs.get(n, logs.START)} for n in range(9)]
    assert len(read(write(tmp_path, json.dumps({"events": events})[:-99])).traces) == 8
    assert "is cut short" in caplog.text


def test_a_large_document_may_arrive_in_any_pieces(monkeypatch):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT", 40)
    events = [{"message": f"caf\udce9 \x01 😀 {n}", "seen": None} for n in range(3)]
    document = json.dumps({"age": -1.5e-30, "events": events, "total": 12345}, indent=1)
    document = document.replace("\\u0001", "\x01").replace("\\udce9", "\udce9")
    text = f"{document}\ntitle\n{document}"
    title = document.count("\n") + 2
    expected = [*((1, e) for e in events), (title, "title"), *((title + 1, e) for e in events)]
    for size in range(1, 50):
        pieces = [each for n in range(0, len(text), size) for each in (text[n : n + size], "")]
        found = [(line, e) for line, records in read_documents(pieces) for e in records or ()]
        assert found == expected


def test_a_large_document_is_read_up_to_where_it_is_invalid(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT", 1_000)
    events = [{"n": n, "message": logs.get(n, logs.START)} for n in range(9)]
    text = json.dumps({"events": events}).replace('"n": 5', '"n": ?')
    assert len(read(write(tmp_path, text)).traces) == 5 and "is invalid" in caplog.text


def test_a_web_pages_spaces_do_not_glue_lines(tmp_path):
    second = logs.klog(logs.START, "two words", "W").replace(" ", "\xa0")
    records = read(write(tmp_path, logs.klog(logs.START, "one") + second)).records
    assert [(record.severity, record.body) for record in records] == [(9, "one"), (13, "two words")]


def test_json_that_a_tool_has_written_again(tmp_path):
    line = {
        "caller": "wal/wal.go:1",
        "level": "warn",
        "msg": "x" * 300,
        "ts": "2024-03-04T10:00:00Z",
    }
    event = logs.audit_event(1, logs.START, 700, responseStatus={"code": 500.0})
    events = {"searchedLogStreams": [], "events": [{"message": logs.get(2, logs.START)}]}
    result = read(
        write(tmp_path, json.dumps(line) + ",\n", "sorted.log"),
        write(tmp_path, event.replace("\n", ",\n"), "audit.log"),
        write(tmp_path, json.dumps(events), "export.json"),
    )
    assert [(record.severity, record.time) for record in result.records] == [
        (13, 1709546400 * 10**9)
    ]
    statuses = {trace.root.attributes.get("http.response.status_code") for trace in result.traces}
    assert statuses == {500, None}


def test_a_record_in_a_log_without_line_breaks_has_its_column(tmp_path):
    text = " ".join(logs.klog(logs.START, f"line {n}").rstrip() for n in range(3))
    _, second, _ = read(write(tmp_path, text)).records
    assert (second.line, second.column) == (1, text.index("I0304", 1) + 1)
