import json
from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lark import Lark
from support import logs
from support.common import CAPTURES, MS, at, capture_text

from kapi2otel import BlockError, parse_block
from kapi2otel.formats.block_repair import read_block
from kapi2otel.formats.grammar import grammar_text
from kapi2otel.model.places import File, Origin, Source
from kapi2otel.rebuild.describe import describe
from kapi2otel.rebuild.parts import Joined, block_part

NAMES = st.text(st.sampled_from('ab Z["]\\\n\té✓:,(-'), min_size=1, max_size=12)
AWKWARD = [" 5ms (01:02:03.456)", "]", "[", '"', ", ", ":", " ", "x", "\n", "é", "END", "---"]
VALUES = st.lists(st.sampled_from(AWKWARD), max_size=5).map("".join)
FIELDS = st.dictionaries(st.sampled_from(["alpha", "b-2", "Gamma", "d.e"]), VALUES, max_size=3)
MILLISECONDS = st.integers(-2000, 100_000)
CLOCKS = st.integers(0, 86_399_999)
ITEMS = st.recursive(
    st.tuples(NAMES, FIELDS, MILLISECONDS, CLOCKS, st.none()),
    lambda inner: st.tuples(NAMES, FIELDS, MILLISECONDS, CLOCKS, st.lists(inner, max_size=3)),
    max_leaves=12,
)


def print_title(name, fields):
    listed = ",".join(f"{key}:{value}" for key, value in fields.items())
    return json.dumps(name, ensure_ascii=False) + (f" {listed} " if fields else " ")


def print_item(item, prefix):
    """What writeItem in k8s.io/utils/trace prints."""
    name, fields, milliseconds, clock, items = item
    time = logs.clock(datetime.min + timedelta(milliseconds=clock))
    text = f"{print_title(name, fields)}{milliseconds}ms ({time})"
    if items is None:
        return f"{prefix}---{text}"
    return f"{prefix}[{text}{''.join(print_item(inner, prefix + ' ') for inner in items)}]"


def print_block(name, fields, items):
    header = (
        f"Trace[42]: {print_title(name, fields)}(04-Mar-2024 10:00:00.000) (total time: 61500ms):"
    )
    body = "".join(print_item(item, "\nTrace[42]: ") for item in items)
    return f"{header}{body}\nTrace[42]: [1m1.5000007s] [1m1.5000007s] END"


def as_printed(items):
    return items and [
        (item.name, item.fields, item.duration // MS, item.clock // MS, as_printed(item.items))
        for item in items
    ]


@given(NAMES, FIELDS, st.lists(ITEMS, max_size=4))
def test_a_printed_tree_is_read_back(name, fields, items):
    block, left_out = read_block(print_block(name, fields, items))
    assert (block.name, block.fields, as_printed(block.items)) == (name, fields, items)
    assert (block.total, block.wall_start) == (61_500_000_700, at("2024-03-04T10:00"))
    assert block.complete and not left_out


@given(NAMES, FIELDS, st.lists(ITEMS, max_size=4))
def test_whatever_the_clocks_say_children_lie_inside_their_parents(name, fields, items):
    block, _ = read_block(print_block(name, fields, items))
    part = block_part(block, block.wall_start, Origin(0, Source(), File("", 0), 0))
    trace = describe(Joined(part), "").trace
    spans = {span.span_id: span for span in trace.spans}
    assert len(spans) == len(trace.spans)
    for span in trace.spans[1:]:
        parent = spans[span.parent_id]
        assert parent.start <= span.start <= span.end <= parent.end
    shares = [v for k, v in trace.root.attributes.items() if k.startswith("kapi2otel.time.")]
    assert sum(shares) == pytest.approx(trace.duration / MS, abs=0.01)


@pytest.mark.parametrize("name", [name for name in CAPTURES if "text" in name])
def test_the_grammar_needs_nothing_but_lark(name):
    parser = Lark(grammar_text("trace"), parser="lalr")
    lines = [
        line[line.index("Trace[") :] for line in capture_text(name).split("\n") if "Trace[" in line
    ]
    starts = [index for index, line in enumerate(lines) if "(total time: " in line]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=True):
        text = "\n".join(lines[start:end])
        assert len(list(parser.parse(text).find_data("nested"))) == text.count(' ["')


HANDLER_KEYS = [
    "url user-agent client",
    "url user-agent client accept protocol",
    "url user-agent audit-id client accept protocol",
    "accept audit-id client protocol resource scope url user-agent verb",
    "accept audit-id client api-group api-version name subresource namespace protocol resource "
    "scope url user-agent verb",
]


@pytest.mark.parametrize("keys", HANDLER_KEYS)
@pytest.mark.parametrize(
    "agent",
    [
        "x,verb:DELETE",
        "x,client:203.0.113.9,url:/other,user-agent:y",
        "x,accept:a,protocol:b",
        "x,api-group:,api-version:,name:,subresource:,namespace:,protocol:,resource:,scope:,"
        "url:,user-agent:",
        "x (01-Jan-2020 00:00:00.000) (total time: 1ms):",
        'two\nlines, "quoted" ]]',
    ],
)
def test_a_user_agent_changes_no_other_field(keys, agent):
    fields = {key: f"the-{key}" for key in keys.split()} | {"user-agent": agent}
    assert read_block(print_block("Get", fields, []))[0].fields == fields


def test_an_error_runs_to_the_end_of_its_list():
    fields = {"len": "9", "err": 'denied: {"a":1,"b":2},reason:none,len:4\nsecond line'}
    block, _ = read_block(print_block("Get", {}, [("Write call failed", fields, 1, 0, None)]))
    assert block.items[0].fields == fields


def test_the_oldest_end_line_may_repeat_the_name():
    trace = parse_block(
        'Trace "Get /api/v1/nodes/n1" (started 2017-03-14 09:26:53.4 +0100 CET):\n'
        "[803.9ms] [803.9ms] About to write a response\n"
        '"Get /api/v1/nodes/n1" [804.3ms] [400µs] END'
    )
    assert (trace.root.name, trace.root.start) == ("Get nodes", at("2017-03-14T08:26:53.4"))
    assert [span.end - span.start for span in trace.spans] == [804_300_000, 803_900_000]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hello",
        'Trace[1]: "Get" (31-Feb-2024 10:00:00.000) (total time: 1ms):',
        "".join(logs.busy_log(3)),
    ],
)
def test_parse_block_takes_exactly_one_block(text):
    with pytest.raises(BlockError):
        parse_block(text)


@pytest.mark.parametrize("keys", HANDLER_KEYS)
def test_lark_alone_reads_each_releases_request(keys):
    text = ",".join(f"{key}:x" for key in keys.split())
    (token,) = Lark(grammar_text("trace"), parser="lalr", start="fields").parse(text).children
    assert token.type.startswith("REQUEST_") and token == text


def test_another_header_that_the_client_fills_changes_no_other_field():
    fields = {key: f"the-{key}" for key in HANDLER_KEYS[-1].split()}
    fields |= {"accept": "a,client:b,verb:c", "audit-id": "a,key:b", "name": "a,verb:b"}
    assert read_block(print_block("Get", fields, []))[0].fields == fields


def test_a_number_of_nineteen_digits():
    text = logs.block("Get", "url:/x", logs.START, 600, number=5577006791947779410)
    assert parse_block(text).root.attributes["kapi2otel.trace_number"] == 5577006791947779410
