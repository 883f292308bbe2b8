import json
import random
import subprocess
import threading
import time
from email.utils import formatdate

import pytest
from support import logs
from support.common import COMMAND, EXAMPLE, convert, record_keys, run, running, span_ids, write
from support.forked import SMALL_BATCH, short_waits, small_batches
from support.receivers import Answer


def first_then_ok(*answers):
    remaining = list(answers)
    return lambda call: remaining.pop(0) if remaining else Answer()


def send(receiver, folder, *arguments, **options):
    result = run(
        "send", *arguments, *receiver.flags, "--summary", folder / "summary.json", **options
    )
    return result.stderr, json.loads((folder / "summary.json").read_text())


def test_nothing_is_lost_through_a_mix_of_faults(receiver, tmp_path):
    log, rng = write(tmp_path, "".join(logs.busy_log(300))), random.Random(6)
    faults = [
        Answer("throttled", retry_after=0),
        Answer("unavailable"),
        Answer("dropped"),
        Answer(delay=0.7),
    ]
    script = [*faults, *[Answer()] * 4, *rng.choices(faults[:3], k=6), *[Answer()] * 8]
    rng.shuffle(script)

    def restart():
        receiver.stop()
        time.sleep(0.2)
        receiver.start()

    restarting = threading.Thread(target=restart)

    def answer(call):
        if call.size > 30_000:
            return Answer("too large", "message larger than max")
        if len(script) == 10:
            restarting.start()
        return script.pop() if script else Answer()

    receiver.answer = answer
    env = {"OTEL_EXPORTER_OTLP_TIMEOUT": 500}
    _, summary = send(receiver, tmp_path, log, "--retry-for", "5m", env=env, prepare=short_waits)
    restarting.join()
    spans, records = convert(tmp_path, log)
    assert not script
    assert span_ids(receiver.spans) == span_ids(spans)
    assert record_keys(receiver.records) == record_keys(records)
    assert summary["accepted"] == {"spans": len(spans), "log_records": len(records)}


def test_partial_rejections_add_up_and_are_not_retried(receiver, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(300)))
    receiver.answer = lambda call: Answer(rejected=len(call.items) // 7, message="too \x1b[31mold")
    stderr, summary = send(receiver, tmp_path, log, code=3, prepare=small_batches)
    for name, kept, made in zip(
        ("spans", "log_records"),
        (receiver.spans, receiver.records),
        convert(tmp_path, log),
        strict=True,
    ):
        assert (summary["accepted"][name], summary["rejected"][name]) == (
            len(kept),
            len(made) - len(kept),
        )
    assert (
        sum(len(call.items) for call in receiver.calls)
        == summary["built"]["spans"] + summary["built"]["log_records"]
    )
    assert max(call.size for call in receiver.calls) <= SMALL_BATCH + 2000
    assert r"too \x1b[31mold" in stderr


def test_a_busy_backend_behind_a_collector_is_retried(receiver, tmp_path):
    receiver.answer = first_then_ok(Answer("throttled", "responded with HTTP Status Code 429"))
    _, summary = send(receiver, tmp_path, EXAMPLE, "--signals", "traces")
    assert len(receiver.spans) == summary["built"]["spans"]


def test_a_413_behind_a_collector_halves_the_batch(receiver, tmp_path):
    passed_on = Answer("broken", "request to http://loki responded with HTTP Status Code 413")
    receiver.answer = lambda call: passed_on if call.size > 40_000 else Answer()
    _, summary = send(receiver, tmp_path, EXAMPLE, "--signals", "traces")
    assert receiver.calls[0].size > 40_000 and len(receiver.spans) == summary["built"]["spans"]


@pytest.mark.parametrize("kind", ["invalid", "broken"])
def test_a_permanent_error_is_counted_and_not_retried(kind, receiver, tmp_path):
    receiver.answer = lambda call: Answer(kind, "the reason")
    stderr, summary = send(receiver, tmp_path, EXAMPLE, "--signals", "traces", code=3)
    assert (
        sum(len(call.items) for call in receiver.calls)
        == summary["rejected"]["spans"]
        == summary["built"]["spans"]
    )
    assert "the reason" in stderr


def test_the_servers_delay_is_obeyed(receiver):
    receiver.answer = first_then_ok(Answer("throttled", retry_after=1))
    run("send", EXAMPLE, "--signals", "traces", *receiver.flags)
    assert receiver.calls[1].time - receiver.calls[0].time >= 1


def test_a_delay_given_as_a_date_is_obeyed(http):
    def answer(call):
        later = {"Retry-After": formatdate(int(call.time) + 2, usegmt=True)}
        return Answer() if len(http.calls) > 1 else Answer(raw=(503, later, b""))

    http.answer = answer
    run("send", EXAMPLE, "--signals", "traces", *http.flags)
    assert http.calls[1].time >= int(http.calls[0].time) + 2


def test_retries_end(receiver, tmp_path):
    receiver.answer = lambda call: Answer("unavailable", "maintenance")
    stderr, summary = send(receiver, tmp_path, EXAMPLE, "--retry-for", "1s", code=1)
    assert "maintenance" in stderr and "--retry-for" in stderr
    assert len(receiver.calls) > 2 and summary["accepted"] == {"spans": 0, "log_records": 0}


def test_forbidden_is_named(receiver):
    receiver.answer = lambda call: Answer("forbidden")
    assert "not permitted" in run("send", EXAMPLE, *receiver.flags, code=1).stderr
    assert len(receiver.calls) == 1


@pytest.mark.parametrize(
    ("raw", "words"),
    [
        ((302, {"Location": "/login?token=hunter2"}, b""), "a redirect to /login,"),
        ((200, {"Content-Type": "text/html"}, b"<html>Sign in</html>"), "login page"),
        ((200, {"Content-Type": "text/plain"}, b"Please sign in."), "login page"),
    ],
)
def test_a_redirect_or_a_login_page_is_no_success(raw, words, http):
    http.answer = lambda call: Answer(raw=raw)
    stderr = run("send", EXAMPLE, *http.flags, code=1).stderr
    assert words in stderr and "Accepted: 0 spans" in stderr


@pytest.mark.parametrize(("flags", "code"), [([], 0), (["--signals", "traces,logs"], 3)])
def test_a_backend_that_takes_no_logs(flags, code, receiver, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(300)))
    receiver.answer = lambda call: Answer("no such signal" if call.signal == "logs" else "ok")
    stderr, summary = send(receiver, tmp_path, log, *flags, code=code, prepare=small_batches)
    assert (
        stderr.count("--logs-endpoint")
        == [call.signal for call in receiver.calls].count("logs")
        == 1
    )
    assert len(receiver.spans) == summary["built"]["spans"]
    assert sum(summary["filtered"].values()) + summary["rejected"]["log_records"] == 1_350


def test_max_rate_spreads_the_traces(http, tmp_path):
    run(
        "send",
        write(tmp_path, "".join(logs.busy_log(100))),
        *http.flags,
        "--signals",
        "traces",
        "--max-rate",
        50,
    )
    assert len({span["traceId"] for span in http.spans}) == 100
    assert http.calls[-1].time - http.calls[0].time > 1.2


def test_a_passing_404_does_not_end_the_logs(receiver, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(300)))
    receiver.answer = first_then_ok(Answer(), Answer("no such signal"))
    run("send", log, "--signals", "logs", *receiver.flags, prepare=small_batches)
    assert len(receiver.calls) > 2 and len(receiver.records) == 1_350


def test_a_closed_stderr_does_not_stop_the_delivery(http, tmp_path):
    http.answer = lambda call: Answer(message="a warning")
    with running([*COMMAND, "send", EXAMPLE, *http.flags], stderr=subprocess.PIPE) as process:
        process.stderr.close()
        assert process.wait(60) == 0
    assert (http.spans, http.records) == convert(tmp_path, EXAMPLE)


def test_a_busy_endpoint_is_not_taken_for_one_without_logs(receiver, tmp_path):
    """A Collector that is short of memory refuses data, but accepts an empty request."""
    receiver.answer = lambda call: Answer(
        "unavailable" if call.signal == "logs" and call.items else "ok", retry_after=25
    )
    _, summary = send(receiver, tmp_path, EXAMPLE, "--retry-for", "1s", code=3)
    spans, records = convert(tmp_path, EXAMPLE)
    assert span_ids(receiver.spans) == span_ids(spans)
    assert summary["unacknowledged"] == summary["rejected"]["log_records"] == len(records)
