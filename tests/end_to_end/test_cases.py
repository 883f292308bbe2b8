import json

import pytest
from support import check_cases
from support.common import CASES, invoke, report

EXPECTED = json.loads((CASES / "cases.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_small_case_with_a_known_result(name, tmp_path, monkeypatch):
    monkeypatch.chdir(CASES)
    arguments = [name, *EXPECTED[name].get("args", [])]
    spans, logs = tmp_path / "spans.jsonl", tmp_path / "logs.jsonl"
    invoke("convert", *arguments, "-o", spans, "--logs-output", logs)
    facts = check_cases.facts_of_conversion(
        list(check_cases.read_otlp(spans, "Spans", "spans")),
        list(check_cases.read_otlp(logs, "Logs", "logRecords")),
    )
    facts |= check_cases.facts_of_report(report(*arguments))
    facts |= {"exit": [0], "text_absent": invoke("report", *arguments).stdout}
    assert list(check_cases.faults(EXPECTED[name]["expect"], facts)) == []
