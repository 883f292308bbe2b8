import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile

import pytest
from support import logs
from support.common import capture, capture_text, convert, read, write
from support.envelopes import ENVELOPES, POD, timed_entries

from kapi2otel.sources.compression import zstd


def tar(content, mode):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=mode) as archive:
        member = tarfile.TarInfo("logs/apiserver.log")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return output.getvalue()


def zipped(content):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("logs/apiserver.log", content)
    return output.getvalue()


PACKINGS = {
    "gzip": gzip.compress,
    "gzip in members": lambda data: gzip.compress(data[:5000]) + gzip.compress(data[5000:]),
    "zstd": zstd.compress,
    "xz": lzma.compress,
    "bzip2": bz2.compress,
    "tar": lambda data: tar(data, "w"),
    "tar.gz": lambda data: tar(data, "w:gz"),
    "zip": zipped,
    "gzip in tar.gz in zip": lambda data: zipped(tar(gzip.compress(data), "w:gz")),
}
# These change the text of an entry that has several lines.
NOT_THE_SAME_RECORDS = ("collapsed", "newlines as spaces", "a prompt and a fence", "logcli raw")


def headed_records(result):
    return sorted(record[:3] for record in result.records if record.severity)


def without_repeats(text):
    """Keep the first entry of each kind: by its place in the source, and its traces and steps."""
    kinds = {}
    for _, entry in timed_entries(text):
        caller = re.search(r"\w+\.go:\d+", entry)
        names = re.findall(r'Trace\[\d+\]: +(?:---|\[)?"([^"]*)"', entry)
        kinds.setdefault((caller and caller[0], entry.count("\n"), *names), entry)
    return "".join(f"{entry}\n" for entry in kinds.values())


@pytest.fixture(scope="module", params=["1.30.3-text-v0", "1.18.8-text-v0"])
def plain(request, tmp_path_factory):
    """A real log's text, and what is read from it."""
    text = without_repeats(capture_text(request.param))
    clean = read(write(tmp_path_factory.mktemp("plain"), text))
    assert len(clean.traces) > 10 and len(clean.records) > 10
    return text, clean


@pytest.mark.parametrize("form", [*ENVELOPES, *PACKINGS])
def test_every_form_gives_the_same_spans(plain, form, tmp_path, monkeypatch):
    monkeypatch.setattr("kapi2otel.sources.inputs.CHUNK", 20_000)  # so that each is read in pieces
    text, clean = plain
    content = ENVELOPES[form](text) if form in ENVELOPES else PACKINGS[form](text.encode())
    result = read(write(tmp_path, content))
    assert result.shape() == clean.shape()
    assert not result.unparsed()
    if form not in NOT_THE_SAME_RECORDS:
        assert headed_records(result) == headed_records(clean)
        assert len(result.records) == len(clean.records) + ("title" in form)


@pytest.mark.parametrize("form", ["gzip", "zstd", "tar.gz", "zip"])
def test_packed_input_on_stdin(form, tmp_path):
    content = capture_text("1.30.3-text-v0").encode()
    spans, _ = convert(tmp_path, input=PACKINGS[form](content))
    assert len(spans) == len(read(capture("1.30.3-text-v0")).spans())


@pytest.mark.parametrize(
    "prefix",
    [
        "[pod/kube-apiserver-{}/kube-apiserver] ",
        "kube-apiserver-{} kube-apiserver ",
        "Mar  4 10:00:01 host-{} k3s[1]: ",
        "replica-{} | ",
    ],
)
def test_interleaved_replicas_with_one_trace_number_stay_apart(prefix, tmp_path):
    blocks = {"a": logs.get(1, logs.START, 600), "b": logs.get(1, logs.START, 900)}
    lines = [
        [prefix.format(name) + line for line in text.splitlines(True)]
        for name, text in blocks.items()
    ]
    result = read(write(tmp_path, "".join(a + b for a, b in zip(*lines, strict=True))))
    assert [[(s.end - s.start) // 10**6 for s in t.spans] for t in result.traces] == [
        [600, 600],
        [900, 900],
    ]
    assert result.traces[0].source != result.traces[1].source


def test_the_envelope_names_the_resource(tmp_path):
    start = logs.START.replace(year=2026)
    text = logs.klog(start, "Version: v1.30.3") + logs.get(1, start)
    (root, _), _ = convert(tmp_path, write(tmp_path, ENVELOPES["fluent bit"](text)))
    assert root["resource"] == {
        "service.name": "kube-apiserver",
        "service.version": "v1.30.3",
        "service.instance.id": POD,
        "k8s.pod.name": POD,
        "k8s.container.name": "kube-apiserver",
        "k8s.node.name": "cp-1",
    }


@pytest.mark.parametrize(
    "path",
    [
        f"pods/kube-system_{POD}_0a1b/kube-apiserver/0.log.20240304-100000",
        f"containers/{POD}_kube-system_kube-apiserver-{'0' * 64}.log",
        f"namespaces/kube-system/pods/{POD}/kube-apiserver/kube-apiserver/logs/current.log",
    ],
)
def test_the_path_names_the_resource(path, tmp_path):
    source = read(write(tmp_path, logs.get(1, logs.START), path)).traces[0].source
    assert (source.pod, source.namespace, source.component) == (
        POD,
        "kube-system",
        "kube-apiserver",
    )
