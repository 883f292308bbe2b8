import json
import re

import pytest
from support import logs
from support.common import INCIDENTS, invoke, report, write

from kapi2otel.filters.redact import Redact

redact = Redact(b"key")


@pytest.mark.parametrize("incident", ["1.32-v2", "1.34-v0"])
def test_nothing_private_is_in_any_output_and_the_story_is_the_same(incident, tmp_path):
    inputs = sorted((INCIDENTS / incident).glob("*/*.gz"))
    files = [tmp_path / name for name in ("r.html", "r.md", "logs.jsonl", "summary.json")]
    results = [
        invoke(command, *inputs, "--redact", *flags)
        for command, *flags in (
            ("report", "--json", "--html", files[0], "--markdown", files[1]),
            ("convert", "--signals", "traces,episodes", "--logs-output", files[2]),
            ("requests", "--csv", "--summary", files[3]),
            ("show", "--top", 200),
        )
    ]
    output = "".join([*(each.output for each in results), *(path.read_text() for path in files)])
    private = json.loads((INCIDENTS / incident / "truth.json").read_text())["private"]
    private = (
        [name for names in private.values() for name in names]
        if isinstance(private, dict)
        else private
    )
    assert len(private) > 10 and [name for name in private if name in output] == []

    def story(result):
        keys = ("kind", "reason", "start", "end", "severity", "follows")
        return [[episode[key] for key in keys] for episode in result["episodes"]]

    assert story(json.loads(results[0].stdout)) == story(report(*inputs))


@pytest.mark.parametrize(
    "text",
    [
        "system:kube-scheduler",
        "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager",
        "kubelet/v1.30.3 (linux/amd64)",
        "etcdserver: request timed out after 1m2.5s at 2024-03-04T10:00:00.123Z",
    ],
)
def test_what_kubernetes_defines_stays(text):
    assert redact.text(text) == text


def test_a_name_has_one_pseudonym_wherever_it_stands():
    name = redact.name("backend")  # an ordinary word, but here a namespace
    assert re.fullmatch("x[0-9a-f]{8}", name)
    assert redact.text('failed to get /namespaces/backend/pods in "backend"').count(name) == 2
    assert Redact(b"other").name("backend") != name


@pytest.mark.parametrize(
    "private", ["192.0.2.7", "2001:db8::7", "ip-10-1-2-3", "123456789012", "Müller", "数据"]
)
def test_addresses_and_unknown_words_go(private):
    assert private not in redact.text(f"dial tcp [{private}]:443: connection refused")


def test_the_key_keeps_pseudonyms_between_runs(tmp_path, monkeypatch):
    log = write(tmp_path, logs.audit_event(1, logs.START, 5) + "{broken\n", "acme-prod.log")

    def output():
        return invoke("requests", log, "--redact", "--json").output

    assert output() != output()
    monkeypatch.setenv("KAPI2OTEL_REDACT_KEY", "k")
    assert output() == output() and "acme" not in output()


def test_a_long_number_in_json_is_replaced(tmp_path):
    line = {"ts": 1709546400000.1, "caller": "a.go:1", "msg": "x", "account": 123456789012, "n": 7}
    flags = ["-o", tmp_path / "spans", "--logs-output", "-"]
    output = invoke("convert", write(tmp_path, json.dumps(line)), "--redact", *flags).stdout
    assert "123456789012" not in output and '"intValue":"7"' in output
