import json
import os
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from support import logs
from support.common import MS, at, convert, read, run, write

BERLIN = ZoneInfo("Europe/Berlin")


def line(time):
    return logs.klog(datetime.fromisoformat(time), "x")


def times(result):
    return [record.time for record in result.records]


def test_new_year_inside_a_block(tmp_path):
    text = (
        line("2023-12-31T23:59:58")
        + logs.get(1, datetime(2023, 12, 31, 23, 59, 59, 500_000), 1000)
        + line("2024-01-01T00:00:01")
    )
    result = read(write(tmp_path, text))
    assert times(result) == [at("2023-12-31T23:59:58"), at("2024-01-01T00:00:01")]
    assert result.spans("step")[0].end == at("2024-01-01T00:00:00.5")


@pytest.mark.parametrize("piped", [False, True])
def test_the_year_of_the_first_lines_comes_from_a_distant_block(piped, tmp_path):
    text = (
        line("2019-12-30T08:00") * 20_000
        + line("2020-02-29T08:00")
        + logs.get(1, datetime(2020, 7, 4))
    )
    _, records = (
        convert(tmp_path, input=text) if piped else convert(tmp_path, write(tmp_path, text))
    )
    assert [int(records[i]["timeUnixNano"]) for i in (0, -1)] == [
        at("2019-12-30T08:00"),
        at("2020-02-29T08:00"),
    ]


@pytest.mark.parametrize(
    ("logged", "modified"), [("2021-12-30", "2022-01-02"), ("2020-02-29", "2023-06-01")]
)
def test_without_evidence_the_year_is_the_last_before_the_files_date(logged, modified, tmp_path):
    path = write(tmp_path, line(logged))
    os.utime(path, ns=(at(modified), at(modified)))
    assert times(read(path)) == [at(logged)]
    stderr = run("convert", path).stderr
    assert f"assumed {logged[:4]}" in stderr and "assumed UTC" in stderr


def test_flags_beat_the_evidence(tmp_path):
    path = write(tmp_path, line("2024-12-31T23:00") + logs.get(1, datetime(2025, 1, 1, 1)))
    result = read(path, year=2010, timezone=BERLIN)
    assert (times(result), result.traces[0].root.start) == (
        [at("2010-12-31T22:00")],
        at("2011-01-01T00:00"),
    )


def test_the_machines_zone_never_matters(tmp_path):
    path = write(tmp_path, "".join(logs.busy_log(2)))
    assert convert(tmp_path, path, env={"TZ": "Asia/Kathmandu"}) == convert(
        tmp_path, path, env={"TZ": "UTC"}
    )


@pytest.mark.parametrize("evidence", ["flag", "envelope"])
@pytest.mark.parametrize(
    ("start", "end", "instant"),
    [
        ("2024-10-27T02:59:59", "2024-10-27T02:00:01", "2024-10-27T00:59:59"),
        ("2024-03-31T01:59:59", "2024-03-31T03:00:01", "2024-03-31T00:59:59"),
    ],
)
def test_the_clocks_change_inside_a_block(start, end, instant, evidence, tmp_path):
    start, end, began = map(datetime.fromisoformat, (start, end, instant))
    step = f'---"About to write a response" 1500ms ({logs.clock(end)})'
    block = logs.block("Get", logs.handler_fields(1), start, 2000, [step], end=end)
    entries = [
        (0, logs.klog(start, "before")),
        (2, block),
        (62, logs.klog(logs.after(60, end), "after")),
    ]
    text = "".join(
        f"{logs.after(seconds, began).isoformat()}Z stderr F {row}"
        if evidence == "envelope"
        else row
        for seconds, entry in entries
        for row in entry.splitlines(True)
    )
    result = read(write(tmp_path, text), timezone=BERLIN if evidence == "flag" else None)
    offsets = [time - at(instant) for span in result.spans() for time in (span.start, span.end)]
    assert offsets == [0, 2000 * MS, 500 * MS, 2000 * MS]
    assert times(result) == [at(instant), at(instant) + 62_000 * MS]


def test_a_process_in_another_zone_than_its_envelope(tmp_path):
    rows = logs.get(1, datetime(2024, 3, 4, 15, 45)).splitlines(True)
    text = "".join(f"2024-03-04T06:00:00.7-04:00 stderr F {row}" for row in rows)
    assert read(write(tmp_path, text)).traces[0].root.start == at("2024-03-04T10:00")


@pytest.mark.parametrize(
    "evidence",
    [
        '{"level":"warn","ts":"2024-03-04T10:00:05.000+0900","logger":"etcd-client","msg":"retrying"}',
        'time="2024-03-04T10:00:05+09:00" level=info msg="hello"',
        json.dumps(
            {
                "ts": at("2024-03-04T01:00:05.6") / MS,
                "msg": logs.get(2, logs.after(5)).partition("] ")[2],
                "v": 0,
            }
        ),
    ],
)
def test_a_distant_line_gives_the_zone(evidence, tmp_path):
    text = logs.get(1, logs.START) + line("2024-03-04T10:00:01") * 20_000 + evidence + "\n"
    assert read(write(tmp_path, text)).traces[0].root.start == at("2024-03-04T01:00")


def test_the_audit_log_gives_the_zone(tmp_path):
    audit = write(tmp_path, logs.audit_event(1, logs.after(-5.5 * 3600), 601), "audit.log")
    (trace,) = read(write(tmp_path, logs.get(1, logs.START)), audit).traces
    assert [span.start for span in trace.spans] == [at("2024-03-04T04:30")] * 3


def test_a_step_of_a_block_that_lasts_for_days(tmp_path):
    (trace,) = read(write(tmp_path, logs.get(1, logs.START, 200_000_000))).traces
    assert trace.spans[1].end - trace.spans[1].start == 200_000_000 * MS


@pytest.mark.parametrize("year", [None, 2025])
def test_a_gap_of_many_months(year, tmp_path):
    text = (
        logs.get(1, datetime(2025, 1, 10)) + line("2025-09-10") + logs.get(2, datetime(2025, 9, 11))
    )
    result = read(write(tmp_path, text), year=year)
    assert (times(result), result.traces[1].root.start) == ([at("2025-09-10")], at("2025-09-11"))


def test_a_log_with_no_year_takes_that_of_the_others(tmp_path):
    other = write(tmp_path, logs.get(1, logs.START), "other.log")
    assert times(read(write(tmp_path, line("2024-03-05")), other)) == [at("2024-03-05")]


def test_a_stamp_settles_which_of_two_equal_hours_it_is(tmp_path):
    log = write(tmp_path, "2024-10-27T01:10:00Z stderr F " + line("2024-10-27T02:10"))
    assert times(read(log, timezone=BERLIN)) == [at("2024-10-27T01:10")]


@pytest.mark.parametrize("year", [None, 2026])
@pytest.mark.parametrize("place", [0, 5])
@pytest.mark.parametrize(
    "stray",
    [
        line("2026-01-01"),
        line("2026-12-31"),
        logs.get(1, datetime(2020, 9, 1)),
        '{"level":"warn","ts":"2020-04-21T10:00:05Z","caller":"a.go:1","msg":"x"}\n',
    ],
    ids=["january", "december", "block", "json"],
)
def test_one_stray_date_moves_no_other_line(stray, place, year, tmp_path):
    good = [f"2026-04-21T10:{minute:02}" for minute in range(10)]
    lines = [logs.klog(datetime.fromisoformat(time), "good") for time in good]
    if "2020-04" in stray:  # only other evidence can outvote a date that fits
        lines[1:1] = [logs.get(n, datetime(2026, 4, 21, 10, 0, n)) for n in (2, 3)]
    path = write(tmp_path, "".join([*lines[:place], stray, *lines[place:]]))
    os.utime(path, ns=(at("2026-05-01"), at("2026-05-01")))
    records = read(path, year=year).records
    assert [record.time for record in records if record.body == "good"] == list(map(at, good))


def test_nor_does_it_move_a_neighbouring_file(tmp_path):
    starts = [datetime(2020, 1, 5), *(datetime(2026, 4, 21, 10, 0, n) for n in range(50))]
    events = [logs.audit_event(n, start, 5) for n, start in enumerate(starts)]
    write(tmp_path, "".join(events), "audit.log")
    write(tmp_path, line("2026-04-21T10:00"))
    assert times(read(tmp_path)) == [at("2026-04-21T10:00")]


@pytest.mark.parametrize("star", ["", "* "])
@pytest.mark.parametrize(
    "quoted", ["SystemTime:2024-05-22 09:01:30.5 +0000 UTC", "Now:2024-05-22T18:01:30.5+09:00"]
)
def test_the_host_in_a_minikube_dump_has_a_zone_of_its_own(quoted, star, tmp_path):
    text = (
        f"{star}==> Last Start <==\n{star}Log file created at: 2024/05/22 18:01:10\n"
        + logs.klog(datetime(2024, 5, 22, 18, 1, 31), f"docker info: {{{quoted}}}")
        + f"{star}==> kube-apiserver [8254c329a928] <==\n"
        + line("2024-05-22T09:02")
    )
    assert times(read(write(tmp_path, text))) == [
        at(f"2024-05-22T{time}") for time in ("09:01:10", "09:01:31", "09:02")
    ]


def test_an_audit_log_of_the_same_day_outweighs_a_logs_one_year(tmp_path):
    starts = [datetime(2026, 4, 21, 10, 0, n) for n in range(50)]
    write(tmp_path, "".join(logs.audit_event(n, t, 5) for n, t in enumerate(starts)), "audit.log")
    stray = '{"level":"warn","ts":"2019-04-21T10:00:30.000Z","msg":"retrying"}\n'
    write(tmp_path, line("2026-04-21T10:00") + stray + line("2026-04-21T10:01"))
    assert times(read(tmp_path))[-1] == at("2026-04-21T10:01")
