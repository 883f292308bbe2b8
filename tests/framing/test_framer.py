import json

from hypothesis import given
from hypothesis import strategies as st
from support import logs
from support.entries import frame, framer

from kapi2otel.framing.rows import Layout, read_rows
from kapi2otel.model.places import line_of

LOG = (
    logs.klog(logs.START, "one")
    + logs.klog(logs.START, "two\n\tand more")
    + logs.get(1, logs.START)
    + logs.access_line(1, logs.after(1), 601)
    + logs.audit_event(1, logs.START, 601)
    + '{"level":"warn","ts":"2024-03-04T10:00:02Z","msg":"json"}\n'
    + 'time="2024-03-04T10:00:03Z" level=info msg="logfmt"\n'
    + "panic: boom\n\ngoroutine 1 [running]:\n"
)


def shape(entries):
    return [
        (entry.format.name, line_of(entry.position) + index, line)
        for entry in entries
        for index, line in enumerate(entry.lines())
    ]


def test_each_entry_has_its_format_and_line():
    assert [item[:2] for item in shape(frame(LOG))] == [
        *(("klog", 1), ("klog", 2), ("klog_block", 4), ("access", 7)),
        *(("audit", 8), ("json", 9), ("logfmt", 10), ("text", 11)),
    ]


@given(st.lists(st.integers(0, 3 * len(LOG)), max_size=6), st.booleans())
def test_neither_chunks_nor_runs_change_the_entries(cuts, in_runs):
    text, cuts = 3 * LOG, sorted(cuts)
    chunks = [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert shape(frame(*chunks, layout=Layout(is_plain=in_runs))) == shape(frame(text))


BUSY = LOG + "".join(
    4 * logs.klog(logs.START, "line")
    + logs.get(n, logs.START)
    + 3 * logs.access_line(n, logs.START, 5)
    + 3 * logs.audit_event(n, logs.START, 5)
    for n in (2, 3)
)
PREFIXES = [
    *(f"2024-03-04T10:00:00.5Z {cri} " for cri in ("stderr F", "stderr P", "stdout F")),
    *("2024-03-04T10:00:01Z ", "[pod/a/b] ", "[pod/c/b] ", "Mar  4 10:00:00 cp k3s[1]: ", ""),
]


def with_envelopes(text, **layout):
    entries = frame(text, layout=Layout(**layout))
    return shape(entries), [(e.source, e.stamp) for e in entries for _ in e.lines()]


@given(
    st.sampled_from(PREFIXES),
    st.dictionaries(st.integers(0, BUSY.count("\n")), st.sampled_from(PREFIXES), max_size=4),
)
def test_runs_in_an_envelope_do_not_change_the_entries(usual, others):
    text = "".join(others.get(n, usual) + line for n, line in enumerate(BUSY.splitlines(True)))
    assert with_envelopes(text, is_plain=True) == with_envelopes(text)


def test_lines_in_an_envelope_do_come_in_runs():
    text = "".join(PREFIXES[0] + logs.audit_event(n, logs.START, 5) for n in range(20))
    assert max(entry.line_count for entry in frame(text, layout=Layout(is_plain=True))) > 15


def in_docker(line, **fields):
    record = {"log": line, "stream": "stderr", "time": "2024-03-04T10:00:00.5Z"} | fields
    return json.dumps(record) + "\n"


ODD_DOCKER_LINES = [
    lambda line: in_docker(line, stream="stdout"),
    lambda line: in_docker(line, stream=""),
    lambda line: in_docker(line, attrs={"tag": "a"}),
    lambda line: in_docker(line[:40]) + in_docker(line[40:]),
    lambda line: in_docker(line.rstrip()),
    lambda line: in_docker(line.replace("\n", "\r\n")),
    lambda line: in_docker(line + line),
    lambda line: line,
]


@given(
    st.dictionaries(st.integers(0, BUSY.count("\n")), st.sampled_from(ODD_DOCKER_LINES), max_size=4)
)
def test_runs_in_dockers_json_do_not_change_the_entries(odd):
    text = "".join(odd.get(n, in_docker)(line) for n, line in enumerate(BUSY.splitlines(True)))
    lines, envelopes = with_envelopes(text, is_docker=True, is_plain=True)
    # A line of a run keeps its carriage return until it is read.
    lines = [(name, number, line.removesuffix("\r")) for name, number, line in lines]
    assert (lines, envelopes) == with_envelopes(text, is_docker=True)


def test_lines_in_dockers_json_do_come_in_runs():
    text = "".join(in_docker(logs.audit_event(n, logs.START, 5)) for n in range(20))
    entries = frame(text, layout=Layout(is_docker=True, is_plain=True))
    assert max(entry.line_count for entry in entries) > 15


def test_an_entry_is_held_until_it_cannot_go_on():
    made = framer()
    header, step, end = logs.get(1, logs.START).splitlines(True)
    released = []
    for line in (logs.klog(logs.START, "first"), header, step, end):
        for rows in read_rows([line], Layout()):
            made.feed(rows)
        released.append([entry.format.name for entry in made.assembler.release()])
    assert released == [[], ["klog"], [], ["klog_block"]]


def test_the_parts_of_a_line_are_joined_for_each_stream():
    line = logs.klog(logs.START, "whole")
    stamp = "2024-03-04T10:00:00Z"
    text = f"{stamp} stderr P {line[:20]}\n{stamp} stdout F other\n{stamp} stderr F {line[20:]}"
    assert sorted(entry.text for entry in frame(text)) == [line.rstrip(), "other"]
