"""The temporary database: each request is in it once, and nothing of it stays."""

import json
import signal
import subprocess

import pytest
from support import logs
from support.common import (
    COMMAND,
    EXAMPLE,
    capture,
    invoke,
    report,
    run,
    running,
    wait_until,
    write,
)
from support.logs import START, after

import kapi2otel
from kapi2otel import limits
from kapi2otel.store.database import Store, store_memory
from kapi2otel.store.schema import literal


@pytest.mark.parametrize("name", ["1.29.4-text-v3", "1.34.3-text-v4"])
def test_a_request_with_an_access_line_and_an_audit_event_counts_once(name):
    rows = invoke("requests", capture(name), capture(name, "audit.log"), "--json").stdout
    keys = [(row["audit_id"], row["path"]) for row in map(json.loads, rows.splitlines())]
    assert len(keys) == len(set(keys)) > 100


@pytest.mark.parametrize("form", ["two files", "one file", "a pipe", "an hour apart"])
def test_however_the_two_arrive(form, tmp_path):
    lengths = [900 if n % 10 == 0 else 5 for n in range(100)]
    lines = "".join(logs.access_line(n, after(n + ms / 1000), ms) for n, ms in enumerate(lengths))
    events = "".join(logs.audit_event(n, after(n), ms) for n, ms in enumerate(lengths))
    if form == "two files":
        write(tmp_path, events, "audit.log")
    write(tmp_path, lines if form == "two files" else lines + events)
    if form == "a pipe":
        result = json.loads(run("report", "--json", input=events + lines).stdout)
    elif form == "an hour apart":  # the lines' zone is not the one that is given
        result = report(tmp_path, "--timezone", "+01:00")
    else:
        result = report(tmp_path)
    assert (result["load"]["requests"], result["counts"]["requests"]) == (100, 10)


def test_a_block_gets_the_facts_of_an_audit_event_that_it_was_not_joined_to(tmp_path):
    write(tmp_path, logs.get(1, START, 900))
    event = logs.audit_event(1, START, 901, impersonatedUser={"username": "bob"})
    write(tmp_path, event, "audit.log")
    rows = invoke("requests", tmp_path, "--json", "--timezone", "+01:00").stdout.splitlines()
    (row,) = map(json.loads, rows)
    assert (row["user"], row["impersonated_user"], row["duration_ms"]) == ("alice", "bob", 900)


def test_requests_that_share_an_audit_id_stay_apart(tmp_path):
    events = "".join(logs.audit_event(1, after(n), 5) for n in range(7))
    assert report(write(tmp_path, events))["load"]["requests"] == 7


@pytest.mark.parametrize("text", ["it's", "'; DROP TABLE lines; --", "a\\'b", "{x} $1 ?", "é\n"])
def test_text_stays_text_in_a_query(text):
    with Store() as store:
        assert store.value(f"SELECT {literal(text)}") == text


def test_it_may_fetch_no_extension():
    with Store() as store:
        settings = "SELECT bool_or(value = 'true') FROM duckdb_settings() "
        settings += "WHERE name LIKE 'auto%_known_extensions'"
        assert store.value(settings) is False


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGHUP])
def test_its_folder_is_private_and_is_removed(ending, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with running([*COMMAND, "report"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
        (folder,) = wait_until(
            lambda: [path.parent for path in tmp_path.glob("kapi2otel-*/2.jsonl")]
        )
        assert folder.stat().st_mode & 0o777 == 0o700
        if ending:
            process.send_signal(ending)
            assert process.wait(60) == 130
        else:
            process.communicate(logs.get(1, START).encode(), timeout=60)
    assert list(tmp_path.iterdir()) == []


def test_only_the_commands_that_use_it_import_it():
    def imports_it(command):
        return "duckdb" in run(command, EXAMPLE, env={"PYTHONPROFILEIMPORTTIME": 1}).stderr

    assert list(map(imports_it, ["convert", "show", "report"])) == [False, False, True]


@pytest.mark.parametrize("name", ["user=x", "a[1]*"])
def test_the_name_of_the_scratch_folder_means_nothing(name, tmp_path):
    (tmp_path / name).mkdir()
    log = write(tmp_path, logs.audit_event(1, START, 5))
    row = run("requests", log, "--json", env={"TMPDIR": tmp_path / name}).stdout
    assert json.loads(row)["user"] == "alice"


def test_it_takes_half_of_a_small_containers_memory(tmp_path):
    write(tmp_path, "max\n", "memory.max")
    assert store_memory(tmp_path) == limits.STORE_MEMORY
    write(tmp_path, f"{256 << 20}\n", "memory.max")
    assert store_memory(tmp_path) == 128 << 20


def test_want_of_memory_is_not_blamed_on_the_disk(monkeypatch):
    monkeypatch.setattr(limits, "STORE_MEMORY", 1 << 20)
    with pytest.raises(kapi2otel.Error, match="ran out of memory"):
        report(EXAMPLE)
