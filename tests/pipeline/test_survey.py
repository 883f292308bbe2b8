import bz2
import json
import zipfile

import pytest
from support import logs
from support.common import invoke, read, run, write


def instances(result):
    return {trace.trace_id[-1]: trace.source.instance for trace in result.traces}


def test_an_audit_log_takes_the_instance_of_the_log_that_shares_its_ids(tmp_path):
    for number, name in ((0, "a"), (2, "b")):
        write(tmp_path, logs.get(number, logs.after(number)), f"logs/{name}.log")
        events = [logs.audit_event(n, logs.after(n), 601) for n in (number, number + 1)]
        write(tmp_path, "".join(events), f"audit/{number}.log")
    assert instances(read(tmp_path)) == {"1": "a.log", "2": "a.log", "3": "b.log", "4": "b.log"}


def test_else_that_of_the_only_one_in_its_folder(tmp_path):
    for number, name in enumerate("ab"):
        line = f"Mar  4 10:00:00 host-{name} kube-apiserver[1]: {logs.klog(logs.START, name)}"
        write(tmp_path / name, line)
        write(tmp_path / name, logs.klog(logs.START, name), "kube-scheduler.log")
        write(tmp_path / name, logs.audit_event(number, logs.START, 601), "audit.log")
    assert instances(read(tmp_path)) == {"1": "host-a", "2": "host-b"}


def test_the_time_range_of_a_window_in_ordinary_lines(tmp_path):
    log = write(tmp_path, "".join(logs.klog(logs.after(n), "x") for n in range(30)))
    window = ["--year", 2024, "--since", "2024-03-04T10:00:10", "--until", "2024-03-04T10:00:20"]
    invoke("show", log, *window, "--summary", tmp_path / "s.json")
    time = json.loads((tmp_path / "s.json").read_text())["time"]
    assert (time["first"][11:19], time["last"][11:19]) == ("10:00:10", "10:00:20")


def test_a_workbook_is_refused_and_what_is_passed_over_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
        book.writestr("xl/sharedStrings.xml", logs.get(1, logs.START))
    assert "Save it as CSV" in run("show", tmp_path / "a.xlsx", code=1).stderr
    write(tmp_path, logs.get(1, logs.START))
    assert f"own: {tmp_path / 'a.xlsx'}." in invoke("show", tmp_path).stderr


@pytest.mark.parametrize("level", [1, 5])
def test_bzip2_at_any_level(level, tmp_path):
    assert read(write(tmp_path, bz2.compress(logs.get(1, logs.START).encode(), level))).traces
