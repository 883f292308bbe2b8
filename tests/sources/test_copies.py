import gzip

import pytest
from support import logs
from support.common import read, records_of, write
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
    assert records_of(tmp_path / "in").counts[LeftOut.COPY] == len(shared)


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
