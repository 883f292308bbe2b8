import gzip
import json
import logging
import os
import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import logs
from support.common import FORMS, capture_text, invoke, json_items, read, records_of, run, write
from support.envelopes import ENVELOPES

from kapi2otel import InputError, limits
from kapi2otel.display.waterfall import lay_out
from kapi2otel.otlp import jsonlines, protobuf

IN_CI = "CI" in os.environ  # which has time for more examples
SHRAPNEL = [
    *(
        b"\n",
        b'"',
        b"]",
        b"[",
        b"{",
        b"}",
        b",",
        b"\\",
        b"\xff",
        b"\0",
        b"\r",
        b" ",
        b"9" * 30,
        b"-",
    ),
    *(b"Trace[1]: ", b" END", b"\x1b[31m", b"\\ud800", b"null", "٣".encode(), b"I0229 ", b":"),
]


def mangle(content, rng):
    for _ in range(rng.randint(1, 12)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 2, 20, 300])
        other = rng.randrange(len(content) + 1)
        patch = rng.choice(
            [b"", rng.choice(SHRAPNEL), content[other : other + 80], b"%d" % rng.randrange(10)]
        )
        content = content[:start] + patch + content[end:]
    return content


@pytest.fixture(scope="module")
def fuzz_seeds():
    excerpt = "".join(capture_text("1.29.4-text-v3").splitlines(True)[-1200:-1185])
    plain = (
        "".join(logs.busy_log(2)) + excerpt + logs.audit_event(1, logs.START, 700, {"etcd": "1s"})
    )
    wrapped = [wrap(plain) for wrap in ENVELOPES.values()]
    seeds = [form if isinstance(form, bytes) else form.encode() for form in wrapped]
    return [
        *seeds,
        *(path.read_bytes() for path in sorted(FORMS.iterdir())),
        gzip.compress(plain.encode(), mtime=0),
    ]


@pytest.mark.parametrize("seed", range(4 if IN_CI else 1))
def test_no_damage_crashes_a_reader_an_encoder_or_the_report(seed, fuzz_seeds, tmp_path, caplog):
    caplog.set_level(logging.ERROR)
    rng, spans = random.Random(seed), 0
    for number in range(400):
        try:
            result = records_of(
                write(tmp_path / "in", mangle(rng.choice(fuzz_seeds), rng), f"{number % 100}.txt")
            )
        except InputError:
            continue
        traced = [request for request in result.requests if request.trace]
        for encoder in (protobuf, jsonlines):
            assert all(map(encoder.encode_record, result.logs))
            spans += sum(len(encoder.encode_trace(request.trace)) for request in traced)
        for request in traced:
            assert all(0 < span.start <= span.end < 2**63 for span in request.trace.spans)
            lay_out(request)
    outputs = "--html", tmp_path / "page.html", "--markdown", tmp_path / "text.md"
    whole = invoke("report", tmp_path / "in", "--json", "--jobs", 1, *outputs, code=3)
    assert spans > 1000 and json.loads(whole.stdout)["slowest"]


def marked_log():
    """Every line but END holds a word that no other does, and that a span or a record must keep."""
    entries = []
    for n in range(6):
        body = [
            f'["inner" k:mark{n}a 500ms (10:00:00.001)',
            f' ---"step" k:mark{n}b 400ms (10:00:00.401)]',
            f'---"step" err:mark{n}c\nmark{n}d 9ms (10:00:00.600)',
        ]
        entries.append(logs.block("Get", f"k:mark{n}e", logs.START, 600, body, number=n % 4))
        entries.append(logs.klog(logs.START, f"mark{n}f\n\tmark{n}g"))
        entries += [logs.klog(logs.START, f'"mark{n}h{i}" a=1') for i in range(3)]
        entries.append(f'{{"level":"warn","ts":"2024-03-04T10:00:00Z","msg":"mark{n}i"}}\n')
    return "".join(entries).splitlines()


@settings(max_examples=300 if IN_CI else 100)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["drop", "cut", "move", "copy", "glue"]),
            st.integers(0, 999),
            st.integers(0, 999),
        ),
        max_size=10,
    )
)
def test_no_damage_loses_a_line(tmp_path_factory, edits):
    lines = marked_log()
    for edit, first, second in edits:
        index = first % len(lines)
        line = lines[index] if edit == "copy" else lines.pop(index)
        if edit == "cut":
            lines.insert(index, line[: second % (len(line) + 1)])
        elif edit == "glue":
            lines[index - 1] += f" {line}"
        elif edit != "drop":
            lines.insert(second % len(lines), line)
    text = "\n".join(lines)
    result = read(write(tmp_path_factory.getbasetemp(), text, "damaged.log"))
    kept = repr(result.spans()) + repr(result.records)
    assert {mark for mark in re.findall(r"mark\d\w+", text) if mark not in kept} == set()


def test_a_changed_end_line_costs_only_itself(tmp_path):
    result = read(write(tmp_path, logs.get(1, logs.START).replace(" END", ' END",}')))
    block, step = result.spans()
    assert block.attributes["kapi2otel.incomplete"] and step.name == "About to write a response"
    assert [record.body for record in result.records] == ['Trace[1]: [600ms] [600ms] END",}']


def test_a_field_with_newlines_does_not_break_its_block(tmp_path):
    error = 'denied:\n\n  * first, "one"\n{"message":"second"}\n[third] (x)'
    text = logs.block(
        "Get", "", logs.START, 600, [f'---"call failed" err:{error} 9ms (10:00:00.600)']
    )
    for form in (text, ENVELOPES["cri"](text)):
        result = read(write(tmp_path, form))
        assert (result.traces[0].root.error.split(), result.records) == (error.split(), [])


def test_nesting_past_the_limit_refuses_that_block_only(tmp_path):
    def nested(depth, number):
        body = ['["n" 1ms (10:00:00.001)'] * depth
        body[-1] += "]" * depth
        return logs.block("Deep", "", logs.START, 600, body, number)

    text = nested(limits.NESTING_DEPTH, 1) + nested(50_000, 2) + logs.get(3, logs.START)
    result = run("convert", write(tmp_path, text), code=3)
    assert (
        f"apiserver.log:{limits.NESTING_DEPTH + 3}:" in result.stderr and "limit" in result.stderr
    )
    assert len(json_items(result.stdout)) == limits.NESTING_DEPTH + 1 + 2


@pytest.mark.parametrize("form", ["line", "cri parts"])
def test_a_line_past_the_limit_is_refused_and_the_run_goes_on(form, tmp_path):
    part = "x" * limits.MIB
    huge = (
        part * 17 + "\n"
        if form == "line"
        else f"2024-03-04T10:00:00Z stdout P {part}\n" * 17 + "2024-03-04T10:00:00Z stdout F x\n"
    )
    wrap = str if form == "line" else lambda text: ENVELOPES["cri"](text).replace("2026-", "2024-")
    text = wrap(logs.get(1, logs.START)) + huge + wrap(logs.get(2, logs.START))
    result = run("convert", write(tmp_path, text), "--jobs", 1, code=3)
    assert "apiserver.log:4: this line is past the limit" in result.stderr
    assert len(json_items(result.stdout)) == 4


def test_blocks_that_never_end_do_not_pile_up(tmp_path):
    count = 3 * limits.OPEN_ENTRIES
    headers = [logs.get(n, logs.START).splitlines(True)[0] for n in range(count)]
    late = "Trace[0]: [600ms] [600ms] END\n"
    result = read(write(tmp_path, "".join(headers) + late))
    assert sum("kapi2otel.incomplete" in trace.root.attributes for trace in result.traces) == count
    assert [record.body for record in result.unparsed()] == [late.rstrip()]


def test_a_document_whose_records_cannot_be_found_is_refused(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(limits, "WHOLE_DOCUMENT", 100_000)
    monkeypatch.setattr(limits, "ENTRY_CHARACTERS", 150_000)
    events = [{"message": entry} for entry in logs.busy_log(1000)]
    large = write(tmp_path, json.dumps({"unknown": events}, indent=1), "a.json")
    assert len(read(large, write(tmp_path, logs.get(1, logs.START))).traces) == 1
    assert "a.json: the JSON document at line 1 has a record that is past the limit" in caplog.text


def test_packing_past_the_limit_is_refused(tmp_path):
    content = logs.get(1, logs.START).encode()
    for _ in range(limits.ARCHIVE_DEPTH + 1):
        content = gzip.compress(content)
    result = run(
        "convert",
        write(tmp_path, content, "deep.gz"),
        write(tmp_path, logs.get(2, logs.START)),
        code=3,
    )
    assert "deep.gz: it is packed more than the limit" in result.stderr
    assert len(json_items(result.stdout)) == 2
