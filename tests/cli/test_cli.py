import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from support import logs
from support.common import COMMAND, EXAMPLE, at, capture, convert, json_items, run, running, write


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_nothing_heavy(flag):
    result = run(flag, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "kapi2otel" in result.stdout and "click" in result.stderr
    assert not re.search(r"\| +(grpc|lark|opentelemetry|rich|requests)", result.stderr)


def test_shell_completion():
    env = {
        "_KAPI2OTEL_COMPLETE": "bash_complete",
        "COMP_WORDS": "kapi2otel send --fo",
        "COMP_CWORD": "2",
    }
    assert run(env=env).stdout == "plain,--follow\n"


def test_convert_writes_hex_ids_and_integer_enums(tmp_path):
    (root, step), (record,) = convert(
        tmp_path, input=logs.get(1, logs.START) + logs.klog(logs.START, "x", "W")
    )
    assert re.fullmatch("[0-9a-f]{32} [0-9a-f]{16}", f"{root['traceId']} {root['spanId']}")
    assert (root["kind"], step["parentSpanId"], record["severityNumber"]) == (2, root["spanId"], 13)
    assert root["startTimeUnixNano"] == str(at("2024-03-04T10:00"))


def test_an_input_is_never_overwritten(tmp_path):
    log = write(tmp_path, logs.get(1, logs.START))
    for flag in ("-o", "--logs-output", "--summary"):
        run("convert", log, flag, log, code=2)
    assert log.read_text() == logs.get(1, logs.START)


def test_a_closed_pipe_is_quiet():
    with running(
        [*COMMAND, "convert", capture("1.34.3-text-v4")],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        (["--since", "2024-03-04T10:01"], [1, 2]),
        (["--until", "2024-03-04 12:01:30+02:00"], [0, 1]),
        (["--since", "2024-03-04 10:01:00.7", "--timezone", "+02:00"], [1, 2]),
        (["--min-duration", "750ms"], [1, 2]),
        (["--min-duration", "1 s"], [2]),
    ],
)
def test_filters_count_what_they_leave_out(flags, kept, tmp_path):
    text = "".join(logs.get(n, logs.after(60 * n), 600 + 200 * n) for n in range(3))
    spans, _ = convert(tmp_path, *flags, "--summary", tmp_path / "s.json", input=text)
    assert [span["traceId"] for span in spans[::2]] == [
        logs.audit_id(n).replace("-", "") for n in kept
    ]
    assert sum(json.loads((tmp_path / "s.json").read_text())["filtered"].values()) == 3 - len(kept)


@pytest.mark.parametrize(
    ("flags", "example"),
    [
        (["--min-duration", "750"], "750ms"),
        (["--since", "7pm"], "2026-04-21T19:16"),
        (["--since", "04/03/2024"], "2026-04-21T19:16"),
        (["--since", "2024-10-27T02:30", "--timezone", "Europe/Berlin"], "+02:00"),
        (["--timezone", "Mars"], "Europe/Berlin"),
    ],
)
def test_an_ambiguous_value_is_refused_with_an_example(flags, example):
    assert example in run("show", EXAMPLE, *flags, code=2).stderr


def test_every_entry_is_accounted_for(tmp_path):
    name = "1.30.3-text-v0"
    spans, records = convert(
        tmp_path, capture(name), capture(name, "audit.log"), "--summary", tmp_path / "s.json"
    )
    summary = json.loads((tmp_path / "s.json").read_text())
    built = summary["built"]
    assert (summary["schema_version"], built["spans"], built["log_records"]) == (
        1,
        len(spans),
        len(records),
    )
    assert summary["read"]["entries"] == built["blocks"] + built["requests"] + len(records) + sum(
        summary["filtered"].values()
    )


def test_show_fits_80_columns_and_marks_upper_bounds_and_errors():
    output = run("show", capture("1.29.4-text-v3"), "--top", 100).stdout
    assert max(map(len, output.splitlines())) <= 80
    assert "≤" in output and "░" in output and "error: context deadline exceeded" in output
    assert "\x1b" not in output


def test_show_finds_a_request_by_either_id():
    text = "".join(logs.busy_log(4))
    for wanted in (logs.audit_id(2), logs.audit_id(2).replace("-", "")):
        output = run("show", "--id", wanted, input=text).stdout
        assert output.count("trace ") == 1 and "by demo/1.0 from 192.0.2.1" in output
    assert "no request has an audit id" in run("show", "--id", "nope", input=text, code=1).stderr


def on_a_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    with running(
        [*COMMAND, *arguments],
        stdout=theirs,
        stderr=theirs,
        env=os.environ | {"TERM": "xterm-256color"} | env,
    ):
        os.close(theirs)
        output = b""
        with suppress(OSError):
            while chunk := os.read(ours, 65536):
                output += chunk
    os.close(ours)
    return output.decode()


@pytest.mark.parametrize("command", ["show", "report"])
def test_a_log_cannot_drive_the_terminal(command, tmp_path):
    attack = "\x1b]0;owned\x07\x9b2J[bold]"
    text = logs.get(1, logs.START, agent=attack) + logs.klog(logs.START, attack, "E")
    output = on_a_terminal(command, write(tmp_path, text, "\x1b]0;.log"))
    assert "\x1b[" in output and r"\x1b]0;owned" in output
    assert not {"\x07", "\x9b", "\x1b"} & set(re.sub(r"\x1b\[[\d;]*m", "", output))


def test_no_color_and_progress_on_a_terminal():
    assert "\x1b[38" in on_a_terminal("show", EXAMPLE, NO_COLOR="")
    output = on_a_terminal("show", EXAMPLE, NO_COLOR="1")
    assert "\x1b[38" not in output and "\rLooking at the input" in output
    assert "\r" not in run("show", EXAMPLE).stderr


def test_quiet_prints_only_data():
    result = run("convert", EXAMPLE, "--quiet")
    assert json_items(result.stdout) and not result.stderr
