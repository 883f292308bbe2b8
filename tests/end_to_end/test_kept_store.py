"""`--store`: the same answers as without it, and never a stale one."""

import gzip
import json
import os
import re
import signal
import subprocess

import duckdb
import pytest
from support import logs
from support.common import WORKLOADS, installed_command, invoke, run, wait_until, write
from support.logs import after

from kapi2otel.sources.discovery import is_own_output

QUESTIONS = [
    "report --where status=200",
    "report --json --since 20:49:30 --until 20:50",
    "report --markdown - --since 1m",
    "report --json --where user=*courier --where verb!=get",
    "report --json --where instance=etcd* --min-duration 1s",
    "report --html - --where status=4xx",
    "requests --where name=snapshots.courier.example",
    "requests --csv --where version=v1.34*",
    "requests --json --by user,verb --where verb=write",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A capture with a damaged line and a stray file, so that there are warnings to repeat."""
    folder = tmp_path_factory.mktemp("logs")
    for path in (WORKLOADS / "version-removed").glob("*.gz"):
        (folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    with (folder / "audit.log").open("a") as file:
        file.write('{"kind":"Event","apiVersion":"audit.k8s.io/v1","auditID":"cut\n')
    (folder / "notes.txt").write_text("no log\n")
    return folder


def answer(*arguments, code=0):
    result = invoke(*arguments, code=code)
    return result.stdout, result.stderr


def without_commands(text):
    """Leave out what only a store adds to them."""
    text = re.sub(
        r"kapi2otel requests \S+ --store \S+", "kapi2otel requests", " ".join(text.split())
    )
    return re.sub(r',"--store","[^"]*"| --store [^ "<]+', "", text)


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_same_question_gets_the_same_answer(question, folder):
    store = folder.parent / "same.store"
    invoke("requests", folder, "--by", "verb", "--store", store)
    filled = store.stat().st_ino
    plain = answer(*question.split(), folder, "--strict", code=3)
    kept = answer(*question.split(), folder, "--strict", "--store", store, code=3)
    assert "cut short" in plain[1]
    assert list(map(without_commands, kept)) == list(map(without_commands, plain))
    assert store.stat().st_ino == filled


def test_the_report_offers_the_store_which_only_its_owner_can_read(folder, tmp_path):
    text = " ".join(invoke("report", folder, "--store", tmp_path / "s").stdout.split())
    assert f"--store{tmp_path / 's'}" in text.replace(" ", "")
    assert (tmp_path / "s").stat().st_mode & 0o077 == 0
    assert os.listdir(tmp_path) == ["s"]


def test_redaction_lets_no_name_out_of_a_store_that_has_them(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("KAPI2OTEL_REDACT_KEY", "k")
    store = tmp_path / "s"
    invoke("report", folder, "--store", store)
    for where in ("user=qa@corp.example", "user=*courier"):
        question = "requests", folder, "--redact", "--csv", "--where", where
        kept = answer(*question, "--store", store)
        assert kept == answer(*question) == answer(*question, "--store", store)
        assert kept[0].count("\n") > 1 and not re.search("corp|courier", "".join(kept))
    assert "qa@corp.example" in invoke("report", folder, "--store", store).stdout


def requests_in(*arguments):
    return [
        json.loads(line) for line in invoke("requests", *arguments, "--json").stdout.splitlines()
    ]


def test_it_is_filled_again_if_a_log_or_an_option_changes_the_rows(tmp_path):
    path, flags = write(tmp_path, logs.get(1, after(0))), ("--store", tmp_path / "s")
    assert len(requests_in(tmp_path, *flags)) == 1
    filled = (tmp_path / "s").stat().st_ino
    assert "Passed over" not in invoke("report", tmp_path, *flags).stderr
    assert (tmp_path / "s").stat().st_ino == filled  # though it lies among the logs
    path.write_text(path.read_text() + logs.get(2, after(1)))
    assert len(requests_in(tmp_path, *flags)) == 2
    assert requests_in(tmp_path, *flags, "--timezone", "+02:00")[0]["time"][11:13] == "08"
    write(tmp_path, logs.get(3, after(2)), "kube-apiserver-b.log")
    assert len(requests_in(tmp_path, *flags)) == 3


def test_a_file_that_is_no_store_is_never_replaced(tmp_path):
    path = write(tmp_path, logs.get(1, after(0)))
    text, database = write(tmp_path, "my notes", "notes"), tmp_path / "own.duckdb"
    duckdb.connect(database).execute("CREATE TABLE mine AS SELECT 1").close()
    for file, code in ((text, 1), (database, 1), (path, 2)):
        before = file.read_bytes()
        assert str(file) in run("report", path, "--store", file, code=code).stderr
        assert file.read_bytes() == before


def test_a_store_is_known_by_its_head_and_so_is_not_searched_for_log_lines(tmp_path):
    invoke("report", write(tmp_path, logs.get(1, after(0))), "--store", tmp_path / "kept")
    assert is_own_output((tmp_path / "kept").read_bytes()[:100])


@pytest.mark.parametrize("place", [0.1, 0.5, 0.9])
def test_a_damaged_store_gives_the_right_answer_or_says_so(place, folder, tmp_path):
    store = tmp_path / "s"
    question = "requests", folder, "--by", "user", "--store", store
    right = answer(*question)[0]
    with store.open("r+b") as file:
        file.seek(int(store.stat().st_size * place))
        file.write(b"\xff" * 5_000)
    os.utime(store, (1, 1))
    done = subprocess.run([installed_command(), *question], capture_output=True, text=True)
    assert done.stdout == right or (done.returncode == 1 and "delete this one" in done.stderr)


def test_a_pipe_is_refused(tmp_path):
    done = run("report", "-", "--store", tmp_path / "s", input=logs.get(1, after(0)), code=2)
    assert "needs files" in done.stderr and not os.listdir(tmp_path)


def test_two_at_once_both_answer_and_an_interrupted_fill_leaves_nothing(tmp_path):
    events = (logs.audit_event(n, after(n / 100), 3) for n in range(40_000))
    path, kept = write(tmp_path, "".join(events), "audit.log"), tmp_path / "kept"
    kept.mkdir()
    command = [installed_command(), "requests", path, "--by", "verb", "--csv", "--jobs", "1"]
    command += ["--store", kept / "s"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as first:
        wait_until(lambda: os.listdir(kept))
        first.send_signal(signal.SIGINT)
    assert (first.returncode, os.listdir(kept)) == (130, [])
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert all("get,40000," in each.communicate()[0] for each in both)
    assert os.listdir(kept) == ["s"]
