import gzip
import json
import shutil
import zlib

import pytest
from support import logs
from support.common import convert, json_items, read, run, write


def test_a_rotated_set_is_read_oldest_first_as_one_log(tmp_path):
    text = "".join(logs.busy_log(40))
    lines = text.splitlines(True)
    cuts = [n for n, line in enumerate(lines) if line.startswith("Trace[")][::20][:3]
    parts = ["".join(lines[a:b]).encode() for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    for names in (
        ["a.log.10.gz", "a.log.2.gz", "a.log.1", "a.log"],
        ["0.log.20240304-095959.gz", "0.log.20240304-100001.gz", "0.log.20240304-100002", "0.log"],
        [
            "a-2024-03-04T09-00-00.000.log.gz",
            "a-2024-03-04T10-00-00.000.log",
            "a-2024-03-05T01-00-00.000.log",
            "a.log",
        ],
    ):
        folder = tmp_path / names[0]
        for name, part in zip(names, parts, strict=True):
            write(folder, gzip.compress(part) if name.endswith(".gz") else part, name)
        result, whole = read(folder), read(write(tmp_path, text))
        assert result.shape() == whole.shape()
        assert [record.body for record in result.records] == [
            record.body for record in whole.records
        ]
        assert {trace.source.input_name for trace in result.traces} == {names[-1]}


def test_replicas_with_one_file_name_can_be_told_apart(tmp_path):
    for number, node in enumerate(["cp-1", "cp-2"]):
        write(tmp_path / "in" / node, logs.get(number, logs.START))
    spans, _ = convert(tmp_path, tmp_path / "in")
    assert len({span["resource"]["service.instance.id"] for span in spans}) == 2


@pytest.mark.parametrize("packing", [None, "gztar", "tar", "zip"])
def test_what_is_no_log_is_passed_over_and_counted(packing, tmp_path):
    folder = tmp_path / "bundle"
    write(folder, logs.get(1, logs.START))
    write(folder, bytes(range(256)) * 10, "image.png")
    write(folder, "", "empty.log")
    write(folder, '{"items": []}', "pods.json")
    write(folder, "message: " + logs.klog(logs.START, "exited"), "pod.yaml")
    bundle = shutil.make_archive(tmp_path / "packed", packing, folder) if packing else folder
    before = set(tmp_path.rglob("*"))
    run("convert", bundle, "--summary", tmp_path / "summary.json", env={"TMPDIR": tmp_path})
    assert set(tmp_path.rglob("*")) == before | {tmp_path / "summary.json"}
    counts = json.loads((tmp_path / "summary.json").read_text())["read"]
    assert (counts["files"], counts["files_passed_over"], counts["entries"]) == (1, 4, 1)


def test_klogs_copies_by_severity_and_links_are_read_once(tmp_path):
    header = "Log file created at: 2021/03/04 09:00:00\nRunning on machine: cp-1\nBinary: Built\n"
    warning = logs.klog(logs.START, "careful", "W")
    info = write(tmp_path, header + warning, "kube-apiserver.cp-1.root.log.INFO.20210304-090000.1")
    write(tmp_path, header + warning, "kube-apiserver.cp-1.root.log.WARNING.20210304-100000.1")
    (tmp_path / "kube-apiserver.INFO").symlink_to(info)
    first, record = read(tmp_path).records
    assert first.body == header.rstrip()
    assert (record.body, record.source.node, record.time // 10**9) == (
        "careful",
        "cp-1",
        1614852000,
    )


@pytest.mark.parametrize("in_tar", [False, True])
def test_a_truncated_gzip_yields_what_it_holds(in_tar, tmp_path):
    log = write(tmp_path / "in", "".join(logs.busy_log(400)))
    packed = gzip.compress(log.read_bytes())
    if in_tar:
        packed = (
            tmp_path / shutil.make_archive(tmp_path / "all", "gztar", log.parent)
        ).read_bytes()
    cut = packed[: len(packed) // 2]
    held = zlib.decompressobj(31).decompress(cut).count(b"ms):\n")
    result = run("convert", write(tmp_path, cut, "cut.gz"), code=3)
    assert "cut.gz" in result.stderr and "cut short" in result.stderr
    assert result.stdout.count('"stringValue":"block"') == held > 100


def test_a_truncated_json_document_yields_its_whole_events(tmp_path):
    events = [{"timestamp": 1709546401000, "message": logs.get(n, logs.START)} for n in range(5)]
    result = run("convert", write(tmp_path, json.dumps({"events": events})[:-300]), code=3)
    assert len(json_items(result.stdout)) == 4 * 2


def test_stray_bytes_are_spelled_out(tmp_path):
    content = logs.klog(logs.START, "caf? ok").encode().replace(b"?", b"\xe9")
    assert read(write(tmp_path, content)).records[0].body == r"caf\xe9 ok"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (gzip.compress(b"", mtime=0), "is empty"),
        (bytes(range(256)) * 20, "is binary"),
        (b"Dear diary\n", "has no klog line"),
        (b"PK\x03\x04 and no more", "zip"),
    ],
)
def test_an_unusable_file_gets_one_clear_line(content, words, tmp_path):
    path = tmp_path / "input" if content is None else write(tmp_path, content, "input")
    result = run("convert", path, code=1)
    assert result.stderr.count("\n") == 1 and str(path) in result.stderr and words in result.stderr


def test_logs_that_were_joined_without_a_final_newline(tmp_path):
    first, second = ("".join(logs.busy_log(20, start)) for start in (0, 20))
    glued = read(write(tmp_path, " ".join(first.split()) + second))
    clean = read(write(tmp_path, first + second))
    assert (glued.shape(), len(glued.records)) == (clean.shape(), len(clean.records))
