import gzip
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from support import logs
from support.common import COMMAND, convert, record_keys, run, running, span_ids, wait_until, write
from support.receivers import Answer


@contextmanager
def following(receiver, *arguments, **options):
    with running([*COMMAND, "send", "--follow", *arguments, *receiver.flags], **options) as process:
        yield process
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def has(receiver, text):
    return any(record["body"]["stringValue"] == text for record in receiver.records)


def test_a_request_goes_out_though_the_pipe_falls_quiet(receiver):
    with running([*COMMAND, "send", *receiver.flags], stdin=subprocess.PIPE) as process:
        for number in (1, 2):
            text = logs.get(number, logs.after(number)) + logs.klog(
                logs.after(number + 1), f"line {number}"
            )
            process.stdin.write(text.encode())
            process.stdin.flush()
            wait_until(lambda n=number: (len(receiver.spans), len(receiver.records)) == (2 * n, n))
        process.stdin.close()
        assert process.wait(60) == 0


def test_half_a_line_and_a_block_in_two_files(http, tmp_path):
    log, block = write(tmp_path / "in", logs.klog(logs.START, "first")), logs.get(1, logs.START)
    header, *body = block.splitlines(True)
    with following(http, log):
        append(log, header[:90])
        wait_until(lambda: has(http, "first"))
        append(log, header[90:])
        time.sleep(1.5)  # longer than any wait for an entry that is whole
        log.rename(f"{log}.1")
        append(log, "".join(body))
        wait_until(lambda: http.spans)
    assert [span["name"] for span in http.spans] == ["Get pods", "About to write a response"]
    assert len(http.records) == 1


def test_a_restarted_containers_new_log_and_a_new_pod_are_found(http, tmp_path):
    pattern = tmp_path / "kube-system_kube-apiserver-*" / "kube-apiserver"
    names = [
        "cp_0a/kube-apiserver/0.log",
        "cp_0a/kube-apiserver/1.log",
        "cp_0b/kube-apiserver/0.log",
    ]
    with following(http, pattern):
        for number, name in enumerate(names):
            write(
                tmp_path,
                "2024-03-04T10:00:00Z stderr F " + logs.klog(logs.START, name),
                f"kube-system_kube-apiserver-{name}",
            )
            wait_until(lambda number=number: len(http.records) == number + 1)
    assert {record["resource"]["k8s.pod.name"] for record in http.records} == {"kube-apiserver-cp"}


def test_a_live_audit_log_is_joined(http, tmp_path):
    log = write(tmp_path, logs.klog(logs.START, "first"))
    audit = write(tmp_path, logs.audit_event(0, logs.START, 1), "audit.log")
    with following(http, log, audit):
        wait_until(lambda: http.records)
        append(log, logs.get(1, logs.after(5)))
        append(audit, logs.audit_event(1, logs.after(5), 601))
        wait_until(lambda: http.spans)
    assert span_ids(http.spans) == span_ids(convert(tmp_path, log, audit)[0])


def test_sigterm_sends_what_waits_and_saves(http, tmp_path):
    orphan = logs.joined_request(1, logs.START)[0]
    log = write(tmp_path, orphan + logs.klog(logs.after(1), "first"))
    flags = ["--state", tmp_path / "state.json"]
    with following(http, log, *flags):
        wait_until(lambda: has(http, "first"))
        assert not http.spans
    with following(http, log, *flags):
        append(log, logs.klog(logs.after(2), "second"))
        wait_until(lambda: has(http, "second"))
    assert (len(http.spans), len(http.records)) == (1, 2)


class Writer:
    """Appends and rotates as the usual tools do, and remembers all that it wrote."""

    def __init__(self, path, rng):
        self.path, self.rng, self.written, self.requests = path, rng, "", 0

    def append(self):
        text = "".join(logs.busy_log(2, self.requests))
        self.requests += 2
        self.written += text
        cut = self.rng.randrange(len(text))
        append(self.path, text[:cut])
        time.sleep(self.rng.choice([0, 0, 0.05]))
        append(self.path, text[cut:])

    def _next_name(self):
        for old in sorted(
            self.path.parent.glob("*.log.*"), key=lambda p: -int(p.name.split(".")[2])
        ):
            parts = old.name.split(".")
            old.rename(old.with_name(".".join([*parts[:2], str(int(parts[2]) + 1), *parts[3:]])))
        return f"{self.path}.1"

    def rename(self):
        self.path.rename(self._next_name())
        self.path.touch()

    def copytruncate(self):
        shutil.copy(self.path, self._next_name())
        self.path.write_text("")

    def compress(self):
        for old in self.path.parent.glob("*.log.*[0-9]"):
            write(old.parent, gzip.compress(old.read_bytes()), f"{old.name}.gz")
            old.unlink()  # its inode is now free for the next file


@pytest.mark.parametrize("seed", range(3))
def test_nothing_readable_is_lost_through_rotations_outages_and_crashes(seed, http, tmp_path):
    rng = random.Random(seed)
    writer = Writer(write(tmp_path / "in", "", "a.log"), rng)
    arguments = [writer.path.parent, "--state", tmp_path / "state.json"]

    def outage():
        http.answer = lambda call: Answer("unavailable")

    def recovery():
        http.answer = lambda call: Answer()

    actions = [writer.rename, writer.copytruncate, writer.compress, outage, recovery, recovery]
    for _ in range(3):
        with running([*COMMAND, "send", "--follow", *arguments, *http.flags]):
            for _ in range(14):
                writer.append()
                rng.choice(actions)()
                time.sleep(rng.choice([0, 0.05, 0.3]))
    recovery()
    spans, records = convert(tmp_path, input=writer.written)
    with following(http, *arguments):
        wait_until(
            lambda: (
                {ids[:2] for ids in span_ids(spans)} <= {ids[:2] for ids in span_ids(http.spans)}
            )
        )
        wait_until(lambda: record_keys(records) <= record_keys(http.records))
        append(writer.path, logs.klog(logs.after(999), "still following"))
        wait_until(lambda: has(http, "still following"))


def test_stopping_without_a_state_sends_nothing_twice(http, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(4)))
    with following(http, log):
        wait_until(lambda: http.spans)
    assert (http.spans, http.records) == convert(tmp_path, log)


def test_a_rotation_to_an_unknown_name_does_not_send_the_file_again(http, tmp_path):
    log = write(tmp_path, logs.klog(logs.START, "first"))
    with following(http, tmp_path):
        wait_until(lambda: has(http, "first"))
        log.rename(f"{log}.old")
        append(tmp_path / f"{log.name}.old", logs.klog(logs.after(1), "second"))
        write(tmp_path, logs.klog(logs.after(2), "third"), "other.log")
        wait_until(lambda: has(http, "second") and has(http, "third"))
    assert [record["body"]["stringValue"] for record in http.records].count("first") == 1


def test_what_was_rotated_behind_a_link_is_not_lost(http, tmp_path):
    target = write(tmp_path / "pods", logs.klog(logs.START, "first"), "0.log")
    (tmp_path / "link.log").symlink_to(target)
    arguments = [tmp_path / "link.log", "--state", tmp_path / "state.json"]
    with following(http, *arguments):
        wait_until(lambda: has(http, "first"))
    append(target, logs.klog(logs.after(1), "second"))
    target.rename(f"{target}.20240304-100002")
    append(target, logs.klog(logs.after(2), "third"))
    with following(http, *arguments):
        wait_until(lambda: has(http, "third"))
    assert [record["body"]["stringValue"] for record in http.records] == [
        "first",
        "second",
        "third",
    ]


def test_more_files_than_may_be_open_are_all_followed(http, tmp_path):
    files = [write(tmp_path, logs.klog(logs.START, f"a{n}"), f"f{n}.log") for n in range(900)]

    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    with following(http, tmp_path, preexec_fn=few_descriptors):
        wait_until(lambda: len(http.records) == 900)
        for number, path in enumerate(files):
            append(path, logs.klog(logs.after(1), f"b{number}"))
            if number % 100 == 0:
                path.rename(f"{path}.1")
                append(path, logs.klog(logs.after(2), f"c{number}"))
        wait_until(lambda: len(http.records) >= 1809)
    assert len(http.records) == len(record_keys(http.records)) == 1809


def numbered_lines(numbers):
    return "".join(logs.klog(logs.after(n), f"line {n}") for n in numbers)


def test_what_the_endpoint_failed_on_is_tried_again(http, tmp_path):
    log = write(tmp_path, numbered_lines(range(10)))
    with following(http, log, "--state", tmp_path / "state.json"):
        wait_until(lambda: len(http.records) == 10)
        http.answer, calls = lambda call: Answer("broken"), len(http.calls)
        append(log, numbered_lines(range(10, 20)))
        wait_until(lambda: len(http.calls) > calls)
        http.answer = lambda call: Answer()
        append(log, numbered_lines(range(20, 30)))
        wait_until(lambda: len(http.records) == 30)
    assert record_keys(http.records) == record_keys(convert(tmp_path, log)[1])


def test_an_item_that_always_fails_blocks_no_other_and_is_left_for_the_next_run(http, tmp_path):
    log, state = write(tmp_path, numbered_lines(range(4))), tmp_path / "state.json"
    http.answer = lambda call: Answer("broken" if "line 2'" in str(call.items) else "ok")
    with running([*COMMAND, "send", "--follow", log, "--state", state, *http.flags]) as process:
        wait_until(lambda: http.calls)
        append(log, numbered_lines([4]))
        wait_until(lambda: len(http.records) == 4)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 3
    http.answer = lambda call: Answer()
    run("send", log, "--state", state, *http.flags)
    assert has(http, "line 2")
