import gzip
import json
import os
import random
import resource
import shutil
import signal
import threading

import pytest
from support import logs
from support.common import (
    COMMAND,
    EXAMPLE,
    FIXTURES,
    convert,
    record_keys,
    run,
    running,
    span_ids,
    wait_until,
    write,
)
from support.envelopes import ENVELOPES
from support.forked import running_forked, save_often, small_batches
from support.receivers import Answer


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state.json"


@pytest.fixture
def send(http, state):
    def send(*inputs, **options):
        """Return what this run alone delivered."""
        http.forget()
        run("send", *inputs, "--state", state, *http.flags, **options)
        return http.spans, http.records

    return send


@pytest.mark.parametrize(
    "form", [str, ENVELOPES["cri"], ENVELOPES["fluent bit"]], ids=["plain", "cri", "json"]
)
def test_only_what_is_new_is_sent(form, send, tmp_path):
    old, grown, late, new = (form("".join(logs.busy_log(6, first))) for first in (0, 10, 20, 30))
    log = write(tmp_path / "in", old, "a.log")

    def same_as(text, sent):
        spans, records = convert(tmp_path, input=text)
        return span_ids(spans) == span_ids(sent[0]) and list(map(len, sent)) == [
            len(spans),
            len(records),
        ]

    assert same_as(old, send(log.parent))
    assert send(log.parent) == ([], [])
    log.write_text(old + grown)
    assert same_as(grown, send(log.parent))
    write(log.parent, gzip.compress((old + grown + late).encode()), "a.log.1.gz")
    log.write_text(new)
    assert same_as(late + new, send(log.parent))
    assert send(log.parent) == ([], [])


@pytest.mark.parametrize("cut", [5, 30, 100, -60, -30, -1])
def test_an_entry_that_was_half_written_is_sent_again_whole(cut, send, tmp_path):
    before, block = "".join(logs.busy_log(1)), logs.get(5, logs.after(5))
    log = write(tmp_path, before + block[:cut])
    os.utime(log, (0, 1_710_000_000))
    first, _ = send(log)
    assert send(log) == ([], [])
    log.write_text(before + block)
    spans, _ = convert(tmp_path, log)
    assert (first + send(log)[0])[-2:] == spans[-2:]


def test_a_block_that_is_being_written_is_left_for_the_next_run(send, tmp_path):
    block = logs.get(5, logs.after(5))
    log = write(tmp_path, logs.klog(logs.START, "first") + block[:-50])
    assert list(map(len, send(log))) == [0, 1]
    log.write_text(logs.klog(logs.START, "first") + block)
    assert send(log) == (convert(tmp_path, log)[0], [])


def test_a_file_that_was_rewritten_is_sent_whole(send, tmp_path):
    same = "".join(logs.busy_log(4))
    log = write(tmp_path, same + "".join(logs.busy_log(4, 10)))
    send(log)
    log.write_text(same + "".join(logs.busy_log(6, 20)))
    assert span_ids(send(log)[0]) == span_ids(convert(tmp_path, log)[0])


def test_killed_at_fifty_random_moments_it_loses_nothing(http, state, tmp_path):
    count, rng = 500, random.Random(50)
    write(tmp_path / "in", "".join(logs.busy_log(count)))
    events = [logs.audit_event(n, logs.after(0.7 * n - 0.001), 602) for n in range(count)]
    write(tmp_path / "in", "".join(events), "audit.log")
    spans, records = convert(tmp_path, tmp_path / "in")
    command = ["send", tmp_path / "in", "--state", state, *http.flags]
    states = set()
    for _ in range(50):
        reached, target = threading.Event(), len(http.calls) + rng.randint(1, 6)

        def answer(call, reached=reached, target=target):
            if len(http.calls) < target:
                return Answer(delay=0.002)
            reached.set()
            return Answer("dropped", delay=0.01) if len(http.calls) > target else Answer()

        http.answer = answer
        with running_forked(command, save_often) as process:
            assert reached.wait(60) and process.is_alive()
            threading.Event().wait(rng.uniform(0, 0.004))
        states.add(state.read_text())
    assert len(states) > 20 and len(span_ids(http.spans)) < len(spans)
    http.answer = lambda call: Answer()
    run("send", tmp_path / "in", "--state", state, *http.flags)
    assert span_ids(http.spans) == span_ids(spans)
    assert record_keys(http.records) == record_keys(records)
    assert len(http.spans) < 1.5 * len(spans)


def test_after_ctrl_c_the_same_command_carries_on(http, state, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(800)))
    http.answer = lambda call: Answer(delay=0.1)
    with running_forked(["send", log, "--state", state, *http.flags], small_batches) as process:
        wait_until(lambda: http.calls)
        os.kill(process.pid, signal.SIGINT)
        process.join(60)
        assert process.exitcode == 130
    http.answer = lambda call: Answer()
    before = len(http.spans)
    run("send", log, "--state", state, *http.flags)
    spans, records = convert(tmp_path, log)
    assert 0 < before < len(spans) <= len(http.spans) < len(spans) + 20
    assert (span_ids(http.spans), record_keys(http.records)) == (
        span_ids(spans),
        record_keys(records),
    )


@pytest.mark.parametrize(
    ("kind", "code", "is_sent_again"),
    [("forbidden", 1, True), ("broken", 3, True), ("invalid", 3, False)],
)
def test_the_position_passes_only_what_the_server_has_judged(kind, code, is_sent_again, send, http):
    http.answer = lambda call: Answer(kind)
    send(EXAMPLE, code=code)
    http.answer = lambda call: Answer()
    assert bool(send(EXAMPLE)[0]) == is_sent_again


def test_a_full_disk_leaves_the_old_state_whole(send, http, state, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(2)))
    send(log)
    saved = state.read_bytes()
    log.write_text("".join(logs.busy_log(4)))

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))

    stderr = run("send", log, "--state", state, *http.flags, code=1, preexec_fn=no_room).stderr
    assert f"cannot write {state}" in stderr and state.read_bytes() == saved


@pytest.mark.parametrize(
    "content",
    [
        "",
        '{"format": "kapi2otel-state", "vers',
        "[]",
        '{"format": "kapi2otel-state", "version": 1, "files": [{}]}',
        '{"format": "kapi2otel-state", "version": 3, "files": []}',
    ],
)
def test_a_damaged_or_newer_state_is_refused_not_reset(content, send, state):
    state.write_text(content)
    assert send(EXAMPLE, code=1) == ([], [])
    assert state.read_text() == content


def test_a_second_process_is_locked_out(http, state):
    with running([*COMMAND, "send", EXAMPLE, "--follow", "--state", state, *http.flags]):
        wait_until(lambda: http.calls)
        assert "in use" in run("send", EXAMPLE, "--state", state, *http.flags, code=1).stderr


def test_a_state_of_format_version_1_resumes(send, state, tmp_path):
    shutil.copy(FIXTURES / "state-v1.json", state)
    assert json.loads(state.read_text())["version"] == 1
    lines = EXAMPLE.read_text().splitlines(True)
    spans, records = convert(tmp_path, input="".join(lines[150:]))
    sent = send(EXAMPLE)
    assert (span_ids(sent[0]), record_keys(sent[1])) == (span_ids(spans), record_keys(records))


def without_logs(call):
    return Answer("no such signal" if call.signal == "logs" else "ok")


def test_records_that_met_a_404_are_sent_once_the_endpoint_takes_them(send, http, tmp_path):
    old, new = ("".join(logs.busy_log(6, first)) for first in (0, 10))
    log = write(tmp_path, old)
    http.answer = without_logs
    assert send(log) == (convert(tmp_path, log)[0], [])
    assert send(log) == ([], [])
    log.write_text(old + new)
    http.answer = lambda call: Answer()
    spans, records = send(log)
    assert span_ids(spans) == span_ids(convert(tmp_path, input=new)[0])
    assert records == convert(tmp_path, log)[1]
    assert send(log) == ([], [])


def test_a_state_of_format_version_2_resumes(send, state, tmp_path):
    shutil.copy(FIXTURES / "state-v2.json", state)
    assert json.loads(state.read_text())["version"] == 2
    spans, _ = convert(tmp_path, input="".join(EXAMPLE.read_text().splitlines(True)[150:]))
    sent = send(EXAMPLE)
    assert (span_ids(sent[0]), sent[1]) == (span_ids(spans), convert(tmp_path, EXAMPLE)[1])


def test_other_settings_are_named(http, state):
    flags = [EXAMPLE, "--state", state, *http.flags]
    run("send", *flags, "--min-duration", "2s")
    stderr = run("send", *flags, "--signals", "traces").stderr
    assert "--min-duration was 2000ms and is not given" in stderr
    assert f"the endpoint for logs was {http.url}/v1/logs and is not given" in stderr
    assert "other settings" not in run("send", *flags, "--signals", "traces").stderr
