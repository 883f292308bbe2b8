import time

import pytest
from support import logs
from support.common import EXAMPLE, MS, SECOND, at, convert, report, run, span_ids, values, write

from kapi2otel.cli import advice

ORIGINAL = "kapi2otel.original_time"


def start_of(item):
    return int(item.get("startTimeUnixNano") or item["timeUnixNano"])


def end_of(item):
    return int(item.get("endTimeUnixNano") or item["timeUnixNano"])


def offset_of(item):
    return (start_of(item) - at(values(item)[ORIGINAL])) // 1000


@pytest.mark.parametrize("piped", [False, True])
def test_everything_moves_by_one_offset_so_that_it_ends_now(piped, http, tmp_path):
    text = "".join(logs.busy_log(300))
    parts = text[: text.index("I0304 10:01")], text[text.index("I0304 10:01") :]
    files = [] if piped else [write(tmp_path, part, f"{n}.log") for n, part in enumerate(parts)]
    before = time.time_ns()
    stderr = run("replay", *files, *http.flags, input=text).stderr
    items = http.spans + http.records
    assert len(items) == sum(map(len, convert(tmp_path, input=text)))
    assert len({offset_of(item) for item in items}) == 1
    assert before <= max(map(end_of, items)) <= http.calls[0].time * SECOND
    assert "replay --speed 4" in stderr


def test_each_run_has_its_own_ids_and_records_still_link(http, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(4)))
    run("replay", log, *http.flags)
    first = span_ids(http.spans)
    assert {r["traceId"] for r in http.records if "traceId" in r} < {
        s["traceId"] for s in http.spans
    }
    http.forget()
    run("replay", log, *http.flags)
    assert not {id_ for ids in first for id_ in ids[:2]} & {
        id_ for ids in span_ids(http.spans) for id_ in ids[:2]
    }


def test_speed_shrinks_the_gaps_and_keeps_the_durations(http):
    text = "".join(logs.get(n, logs.after(20 * n), 900) for n in range(4))
    run("replay", "--speed", 40, *http.flags, input=text)
    roots = [span for span in http.spans if "parentSpanId" not in span]
    assert [start_of(root) - start_of(roots[0]) for root in roots] == [
        0,
        500 * MS,
        1000 * MS,
        1500 * MS,
    ]
    assert {end_of(span) - start_of(span) for span in http.spans} == {900 * MS}
    assert all(end_of(item) <= call.time * SECOND for call in http.calls for item in call.items)


def test_send_names_the_range_the_links_and_the_trap(http, tmp_path):
    log = write(tmp_path, logs.get(1, logs.START))
    stderr = run("send", log, *http.flags, "--service-name", "a&b").stderr
    assert "2024-03-04 10:00:00 to 10:00:00 UTC" in stderr and "`kapi2otel replay`" in stderr
    assert (
        "http://127.0.0.1:16686/search?service=a%26b&start=1709546400000000&end=1709546460000000&"
        in stderr
    )
    link = f"http://127.0.0.1:9/jaeger/trace/{logs.audit_id(1).replace('-', '')}"
    stderr = run("send", log, *http.flags, "--ui-url", "http://127.0.0.1:9/jaeger/").stderr
    assert link in stderr and "Tempo" not in stderr
    stderr = run("send", log, *http.flags, "--grafana-url", "http://127.0.0.1:9").stderr
    assert "/d/kapi2otel-slow-requests?from=1709546340000&to=1709546460600" in stderr
    assert "warning" not in run("replay", EXAMPLE, *http.flags).stderr


@pytest.mark.parametrize(
    ("traces", "seconds", "remedies"),
    [
        (9_000, 1, []),
        (30_000, 2, ["--max-rate"]),
        (30_000, 30, []),
        (200_000, 200, ["--min-duration"]),
    ],
)
def test_warnings_about_volume(traces, seconds, remedies):
    text = " ".join(advice.too_many(traces, seconds))
    assert [flag for flag in ("--max-rate", "--min-duration") if flag in text] == remedies


@pytest.mark.parametrize("speed", [[], ["--speed", 40]])
def test_episodes_are_moved_to_the_present_in_their_order(speed, http):
    true_starts = [at(episode["start"]) for episode in report(EXAMPLE)["episodes"]]
    before = time.time_ns()
    run("replay", EXAMPLE, *http.flags, "--signals", "episodes", *speed)
    spans = sorted(http.spans, key=lambda span: at(values(span)[ORIGINAL]))
    assert [at(values(span)[ORIGINAL]) for span in spans] == sorted(true_starts)
    assert list(map(start_of, spans)) == sorted(map(start_of, spans))
    earliest = before if speed else before - 30 * SECOND  # the example is 21 s long
    assert all(earliest <= start_of(span) < end_of(span) <= time.time_ns() for span in spans)


@pytest.mark.parametrize("speed", [[], ["--speed", 100]])
def test_months_without_an_entry_are_shortened(speed, http, tmp_path):
    starts = [logs.after(days * 86400) for days in (0, 40, 200)]
    files = [write(tmp_path, logs.get(n, start, 900), f"{n}.log") for n, start in enumerate(starts)]
    before = time.time_ns()
    stderr = run("replay", *files, *speed, *http.flags).stderr
    roots = sorted((span for span in http.spans if "parentSpanId" not in span), key=start_of)
    assert [at(values(root)[ORIGINAL]) for root in roots] == [at(f"{start}") for start in starts]
    assert {end_of(root) - start_of(root) for root in roots} == {900 * MS}
    assert start_of(roots[0]) > before - 60 * SECOND and "shortened" in stderr.lower()
