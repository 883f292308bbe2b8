"""Small inputs with known results."""

import json

import pytest
from support import check_cases
from support.common import (
    CASES,
    FAILURES,
    PUBLIC_CASES,
    REVIEW_CASES,
    UPSTREAM_CASES,
    invoke,
    report,
)

EXPECTED = [
    pytest.param(folder, name, case, id=name)
    for folder in (CASES, FAILURES, REVIEW_CASES, PUBLIC_CASES, UPSTREAM_CASES)
    for name, case in json.loads((folder / "cases.json").read_text()).items()
]


@pytest.mark.parametrize(("folder", "name", "case"), EXPECTED)
def test_a_small_case_with_a_known_result(folder, name, case, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    arguments = [name, *case.get("args", [])]
    spans, logs = tmp_path / "spans.jsonl", tmp_path / "logs.jsonl"
    invoke("convert", *arguments, "-o", spans, "--logs-output", logs)
    facts = check_cases.facts_of_conversion(
        list(check_cases.read_otlp(spans, "Spans", "spans")),
        list(check_cases.read_otlp(logs, "Logs", "logRecords")),
    )
    facts |= check_cases.facts_of_report(report(*arguments))
    facts["exit"] = [0]
    if {"text_absent", "text_present"} & set(case["expect"]):
        facts["text_absent"] = facts["text_present"] = invoke("report", *arguments).stdout
    assert list(check_cases.faults(case["expect"], facts)) == []


@pytest.mark.parametrize(
    ("name", "column"), [("gke-lists.json", "unbounded_lists"), ("cached-pages", "uncached_lists")]
)
def test_a_list_is_not_held_against_its_maker_without_cause(name, column):
    load = report(REVIEW_CASES / name)["load"]
    assert load["requests"] > 0 == load[column]


@pytest.mark.parametrize(
    ("name", "words"),
    [("command-failed.log", "couldn't init admission plugin"), ("stopped-leader", "missing.crt")],
)
def test_a_failed_start_is_quoted(name, words):
    assert words in report(REVIEW_CASES / name)["finding"][0]


def test_a_streamed_list_is_a_list_with_no_limit():
    assert report(REVIEW_CASES / "watch-list")["load"]["unbounded_lists"] == 12


def test_the_wait_for_etcds_newest_revision_is_etcds():
    assert report(REVIEW_CASES / "release-1.37.log")["causes"][0]["cause"] == "etcd"
