import gzip
import json

import pytest
from support import logs
from support.common import at, invoke, read, records_of, report, write
from support.envelopes import ENVELOPES

from kapi2otel.model.counts import LeftOut

ENTRIES = logs.busy_log(600)
AUDIT = [logs.audit_event(n, logs.after(n), 700 * (n % 2)) for n in range(900)]


def bodies(result):
    return sorted((record.time, record.body) for record in result.records)


@pytest.mark.parametrize("entries", [ENTRIES, AUDIT], ids=["log", "audit log"])
@pytest.mark.parametrize(
    ("first", "second", "parts"),
    [
        ("a/x.log", "b/x.log", (slice(None), slice(None))),
        ("x.log.gz", "x.log", (slice(None), slice(None))),
        ("yesterday.log", "today.log", (slice(800), slice(500, None))),
        ("x-2024-03-04.log", "x-2024-03-05.log", (slice(800), slice(799, None))),
        ("whole.log", "middle.log", (slice(None), slice(700, 800))),
    ],
)
def test_each_entry_of_overlapping_files_counts_once(entries, first, second, parts, tmp_path):
    for name, part in zip((first, second), parts, strict=True):
        content = "".join(entries[part]).encode()
        write(tmp_path / "in", gzip.compress(content) if name.endswith(".gz") else content, name)
    result, whole = read(tmp_path / "in"), read(write(tmp_path, "".join(entries)))
    assert (result.shape(), bodies(result)) == (whole.shape(), bodies(whole))
    assert len({item.source.instance for item in result.traces + result.records}) == 1
    shared = set(entries[parts[0]]) & set(entries[parts[1]])
    counts = records_of(tmp_path / "in").counts
    fast_copies = counts[LeftOut.FAST_AUDIT_EVENT] - (450 if entries is AUDIT else 0)
    assert counts[LeftOut.COPY] + fast_copies == len(shared)


def test_a_copy_in_another_envelope_and_an_excerpt(tmp_path):
    text = "".join(ENTRIES[:60])
    write(tmp_path / "in", text)
    write(tmp_path / "in", ENVELOPES["cri"](text).replace("2026-", "2024-"), "0.log")
    write(tmp_path / "in", "".join(entry for entry in ENTRIES[:60] if "Trace" in entry), "grep.txt")
    result, whole = read(tmp_path / "in"), read(write(tmp_path, text))
    assert (result.shape(), bodies(result)) == (whole.shape(), bodies(whole))


def test_a_line_that_was_printed_twice_is_kept_twice(tmp_path):
    text = logs.klog(logs.START, "again") * 2 + logs.klog(logs.after(1), "once")
    result = read(write(tmp_path, text, "a.log"), write(tmp_path, text, "b.log"))
    assert [record.body for record in result.records] == ["again", "again", "once"]


def test_replicas_that_print_the_same_line_are_two(tmp_path):
    same = logs.klog(logs.START, "same")
    for name in ("a", "b"):
        write(tmp_path / "plain", same + logs.klog(logs.after(1), name), f"{name}.log")
        write(tmp_path / "pods", same, f"kube-system_kube-apiserver-{name}_0a/kube-apiserver/0.log")
    assert (len(read(tmp_path / "plain").records), len(read(tmp_path / "pods").records)) == (4, 2)


@pytest.mark.parametrize("entries", [ENTRIES[:100], AUDIT[:100]], ids=["log", "audit log"])
@pytest.mark.parametrize("whole", ["all.log", "z.log"])
def test_a_concatenation_erases_no_replica(entries, whole, tmp_path):
    parts = {"cp-a/x.log": "".join(entries[0::4]), "cp-b/x.log": "".join(entries[1::4])}
    for name, text in parts.items():
        write(tmp_path, text, name)
    alone = report(tmp_path)["instances"], read(tmp_path)
    write(tmp_path, "".join(parts.values()), whole)
    assert (report(tmp_path)["instances"], read(tmp_path)) == alone
    assert len(alone[0]) == 2


@pytest.mark.parametrize("style", [{"indent": 2}, {"sort_keys": True}])
def test_a_reformatted_audit_log_counts_once(style, tmp_path):
    uri = "/api/v1/pods?limit=5&timeout=1s"
    events = [logs.audit_event(n, logs.after(n), 700 * (n % 2), requestURI=uri) for n in range(50)]
    write(tmp_path, "".join(events).replace("&", "\\u0026"), "audit.log")
    write(tmp_path, "\n".join(json.dumps(json.loads(each), **style) for each in events), "b.json")
    found = report(tmp_path)
    assert (found["load"]["requests"], len(found["instances"])) == (50, 1)
    assert len(read(tmp_path).traces) == 25


@pytest.mark.parametrize("name", ["0.log", "z.log"])
def test_the_plain_tail_of_a_cri_log_that_is_not_on_utc(name, tmp_path):
    lines = [logs.klog(logs.after(n), f"line {n}") for n in range(120)]
    stamps = [logs.after(n - 9 * 3600).isoformat() for n in range(100)]
    write(tmp_path, "".join(map("{}Z stderr F {}".format, stamps, lines)), name)
    write(tmp_path, "".join(lines[50:]), "tail.log")
    times = sorted(record.time for record in read(tmp_path).records)
    assert times == [at("2024-03-04T01:00") + n * 10**9 for n in range(120)]


@pytest.mark.parametrize("wanted", ["E0304", "total time"])
def test_what_grep_found_counts_once(wanted, tmp_path):
    errors = [logs.klog(logs.after(0.7 * n), f"error {n}\n\tmore", "E") for n in range(30)]
    text = "".join(sorted(ENTRIES[:160] + errors, key=lambda entry: entry[1:21]))
    whole = read(write(tmp_path, text))
    write(tmp_path, "".join(line for line in text.splitlines(True) if wanted in line), "a.log")
    assert read(tmp_path) == whole


def errors_of(replica, every=2):
    lines = [logs.klog(logs.after(n), f"{replica} line {n}", "EIII"[n % every]) for n in range(80)]
    return "".join(lines), "".join(lines[::every])


@pytest.mark.parametrize(("name", "every"), [("a.log", 2), ("z.log", 4)])
def test_what_grep_found_in_several_replicas_counts_once(name, every, tmp_path):
    texts = {replica: errors_of(replica, every) for replica in ("cp-a", "cp-b", "cp-c")}
    for replica, (whole, _) in texts.items():
        write(tmp_path, whole, f"{replica}/x.log")
    alone = read(tmp_path)
    write(tmp_path, "".join(errors for _, errors in texts.values()), name)
    assert read(tmp_path) == alone


def test_an_excerpt_that_only_ends_in_another_file(tmp_path):
    whole, errors = errors_of("cp-a")
    write(tmp_path, errors, "errors.log")
    write(tmp_path, "".join(whole.splitlines(True)[40:]), "tail.log")
    assert len(read(tmp_path).records) == 20 + 40


def test_a_concatenation_that_holds_more_than_its_parts(tmp_path):
    write(tmp_path, "".join(AUDIT[0:300:3]), "cp-a/audit.log")
    write(tmp_path, "".join(AUDIT[1:300:3]), "cp-b/audit.log")
    write(tmp_path, "".join(AUDIT[0:300:3] + AUDIT[1:300:3] + AUDIT[2:300:3]), "all.log")
    rows = invoke("requests", tmp_path, "--by", "instance", "--csv").stdout.splitlines()[1:]
    assert sorted(row.split(",")[:2] for row in rows) == [
        [name, "100"] for name in ("all.log", "cp-a", "cp-b")
    ]
