"""No output may replace a log, and a failed write ends in a message."""

import gzip
import json
import os
import resource
import subprocess

import pytest
from support import logs
from support.common import COMMAND, EXAMPLE, run, write

LOG = logs.get(1, logs.START)


@pytest.mark.parametrize(
    ("command", "flag", "name", "content"),
    [
        ("report", "--html", "a.txt", LOG),
        ("report", "--summary", "a", gzip.compress(LOG.encode(), mtime=0)),
        ("convert", "--logs-output", "access.log.1", "a log that is not Kubernetes'\n"),
        ("send", "--state", "a.log", LOG),
    ],
)
def test_a_log_that_is_no_input_is_not_overwritten(command, flag, name, content, tmp_path):
    log = write(tmp_path, content, name)
    before = log.read_bytes()
    for other in (EXAMPLE, tmp_path / "missing.log"):
        assert "is a log" in run(command, flag, log, other, code=2).stderr
    assert (log.read_bytes(), list(tmp_path.iterdir())) == (before, [log])


def test_an_input_is_known_under_any_name(tmp_path):
    log = write(tmp_path, LOG, "a")
    with log.open() as stdin:
        result = subprocess.run([*COMMAND, "convert", "-o", log], stdin=stdin, capture_output=True)
    assert (result.returncode, log.read_text()) == (2, LOG)


def test_an_earlier_output_is_replaced_and_is_no_input(tmp_path):
    write(tmp_path, LOG + "Trace[9]: cut\n")
    flags = [
        "-o",
        tmp_path / "spans.log",
        "--logs-output",
        tmp_path / "l",
        "--summary",
        tmp_path / "s",
    ]
    for _ in range(2):
        run("convert", tmp_path, *flags)
    assert json.loads((tmp_path / "s").read_text())["read"]["files"] == 1


def test_a_closed_stdout_is_an_error_not_a_traceback():
    stderr = run("report", EXAMPLE, code=1, preexec_fn=lambda: os.close(1)).stderr
    assert "standard output" in stderr


@pytest.mark.parametrize("spooled", ["newest first", "with audit events"])
def test_a_full_temporary_folder_is_named_and_the_summary_written(spooled, tmp_path):
    entries = logs.busy_log(2500)
    if spooled == "newest first":
        entries.reverse()
    else:
        entries.insert(0, logs.audit_event(1, logs.START, 700))
    log, folder = write(tmp_path, "".join(entries)), tmp_path / "scratch"
    folder.mkdir()

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    flags = ["--summary", tmp_path / "s.json", "--jobs", 1]
    result = run("show", log, *flags, code=1, env={"TMPDIR": folder}, preexec_fn=little_room)
    assert f"temporary file in {folder}" in result.stderr
    assert json.loads((tmp_path / "s.json").read_text())["exit_code"] == 1


@pytest.mark.parametrize("arguments", [["report", "--markdown"], ["requests", "--summary"]])
def test_a_forgotten_name_does_not_swallow_the_next_option(arguments, tmp_path):
    result = run(*arguments, "--redact", EXAMPLE, code=2, cwd=tmp_path)
    assert "--redact follows it" in result.stderr and not any(tmp_path.iterdir())


def test_a_credential_that_the_shell_split_off_is_not_printed(http):
    result = run("send", EXAMPLE, *http.flags, "--header", "a=Bearer", "hunter2", code=2)
    assert "quotes" in result.stderr and "hunter2" not in result.stderr
