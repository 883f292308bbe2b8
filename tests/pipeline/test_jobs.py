import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import logs
from support.common import COMMAND, capture, convert, run, running, wait_until, write
from support.forked import running_forked, small_batches
from support.receivers import Answer

from kapi2otel.pipeline.workers import usable_cores


def test_any_number_of_jobs_gives_the_same_result(tmp_path):
    # Each request's entries are 60 KB apart, so that many joins cross a boundary between batches.
    filler = logs.klog(logs.START, "x" * 1000, "W") * 60
    text = "".join(
        filler.join(logs.joined_request(n, logs.after(n))) + logs.get(99 + n, logs.after(n + 0.1))
        for n in range(20)
    )
    inputs = [
        write(tmp_path, text),
        *(
            capture(name, file)
            for name in ("1.22.4-text-v0", "1.29.4-text-v3")
            for file in ("apiserver.log", "audit.log")
        ),
    ]
    one = convert(tmp_path, *inputs, "--jobs", 1)
    assert convert(tmp_path, *inputs, "--jobs", 3) == one
    assert (
        sum(span["name"].startswith("PUT /api/v1/namespaces/{:namespace}/pods") for span in one[0])
        == 20
    )
    assert (
        run("report", *inputs, "--json", "--jobs", 2).stdout
        == run("report", *inputs, "--json", "--jobs", 1).stdout
    )


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("event", "code"), [("ctrl-c", 130), ("worker dies", 1), ("parent dies", -9)]
)
def test_no_process_or_half_written_file_is_left_behind(event, code, tmp_path):
    log = write(tmp_path / "in", "".join(logs.busy_log(500)) * 40)
    command = [*COMMAND, "convert", log, "--jobs", 2, "-o", tmp_path / "out.jsonl"]
    with running(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.glob(".out*")))
        children = list(
            map(int, Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())
        )
        workers = [
            pid for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()
        ]
        assert len(workers) == 2
        if event == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        else:
            os.kill(workers[0] if event == "worker dies" else process.pid, signal.SIGKILL)
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == code
    wait_until(lambda: not any(map(is_alive, children)))
    assert not (tmp_path / "out.jsonl").exists()
    assert event == "parent dies" or not list(tmp_path.glob(".out*"))


def test_a_containers_limit_lowers_the_cores(tmp_path):
    unlimited = usable_cores(tmp_path)
    write(tmp_path, "max 100000", "cpu.max")
    assert usable_cores(tmp_path) == unlimited
    write(tmp_path, "50000 100000", "cpu.max")
    assert usable_cores(tmp_path) == 1


@pytest.mark.parametrize("kind", ["unauthenticated", "no such signal", "unavailable"])
def test_a_fatal_answer_ends_the_workers_and_the_command(kind, http, tmp_path):
    log = write(tmp_path, "".join(logs.busy_log(500)) * 4)
    http.answer = lambda call: Answer(kind)
    command = ["send", log, "--jobs", 2, "--retry-for", "200ms", *http.flags]
    with running_forked(command, small_batches) as process:
        process.join(60)
        assert process.exitcode == 1 and http.calls


def test_a_temporary_file_that_cannot_grow_ends_the_command(tmp_path):
    events = [logs.audit_event(n, logs.after(n), 600) for n in range(2_000)]
    log = write(tmp_path, "".join(events), "audit.log")

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    (scratch := tmp_path / "scratch").mkdir()
    result = run("requests", log, "--jobs", 2, code=1, env={"TMPDIR": scratch}, preexec_fn=no_room)
    assert f"cannot write a temporary file in {scratch}" in result.stderr
    assert list(scratch.iterdir()) == []
