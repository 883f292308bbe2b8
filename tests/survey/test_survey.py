import bz2
import gzip
import json
import zipfile

import pytest
from support import logs
from support.common import at, invoke, read, report, run, write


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


def apiservers(*inputs):
    return [row["instance"] for row in report(*inputs)["instances"]]


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
def test_an_audit_log_in_parts_is_one_apiserver_and_two_such_are_two(packed, tmp_path):
    for replica in range(2):
        for part in range(3):
            numbers = range(100 * part + replica, 100 * part + 100, 2)
            events = "".join(logs.audit_event(n, logs.after(n), 5) for n in numbers)
            write(tmp_path, packed(events.encode()), f"audit-{'ab'[replica]}{part}.json")
        assert len(apiservers(tmp_path)) == replica + 1


def test_an_audit_log_belongs_to_the_host_that_its_name_gives(tmp_path):
    for number, host in enumerate(["m-0", "m-1"]):
        pod = f"namespaces/a/pods/kube-apiserver-{host}/kube-apiserver/logs/current.log"
        write(tmp_path, logs.klog(logs.START, host), pod)
        events = "".join(logs.audit_event(10 * number + n, logs.after(n), 5) for n in range(9))
        write(tmp_path, events, f"audit_logs/kube-apiserver/{host}-audit.log")
    assert apiservers(tmp_path) == ["kube-apiserver-m-0", "kube-apiserver-m-1"]


def test_one_log_of_many_is_the_apiservers_only_if_it_says_so(tmp_path):
    lines = {"driver.log": "main.go:1", "x.log": "instance.go:1", "proxy-abc/0.log": "main.go:2"}
    files = [
        write(tmp_path, logs.klog(logs.START, name, caller=caller), name)
        for name, caller in lines.items()
    ]
    services = {record.body: record.source.service for record in read(tmp_path).records}
    assert list(map(services.get, lines)) == ["driver", "kube-apiserver", "proxy-abc"]
    assert read(files[0]).records[0].source.service == "kube-apiserver"


@pytest.mark.parametrize(
    "stamp",
    [
        "[2024-03-04 10:00:0{}]",
        "2024/03/04 10:00:0{}",
        "Mar  4 10:00:0{}",
        "WARN 2024-03-04T10:00:0{}Z",
    ],
)
def test_stamped_lines_of_any_form_are_records_unless_a_known_log_is_beside_them(stamp, tmp_path):
    log = write(tmp_path, "".join(f"{stamp.format(n)} line {n}\n" for n in range(3)), "app.txt")
    for given in (log, tmp_path):
        times = [record.time for record in read(given, year=2024).records]
        assert times == [at(f"2024-03-04T10:00:0{n}") for n in range(3)]
    write(tmp_path, logs.klog(logs.START, "known"))
    assert [record.body for record in read(tmp_path).records] == ["known"]
