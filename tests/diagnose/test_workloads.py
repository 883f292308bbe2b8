"""Troubles that no rule was written for: on real servers, and in a generated busy cluster."""

import gzip
import json

import pytest
from support.busy_day import BusyDay
from support.common import WORKLOADS, invoke, report

FIRST_SCREEN, WHOLE = 30, 45


def incidents_of(result):
    by_id = {each["id"]: each for each in result["episodes"]}
    return [by_id[number] for number in result["incidents"]]


@pytest.mark.parametrize("capture", sorted(WORKLOADS.iterdir()), ids=lambda path: path.name)
def test_a_staged_trouble_is_on_the_first_screen(capture, monkeypatch):
    monkeypatch.chdir(capture)  # the folder's name tells the story
    monkeypatch.setenv("COLUMNS", "100")
    truth = json.loads((capture / "truth.json").read_text())
    logs = sorted(path.name for path in capture.glob("*.log.gz"))
    lines, result = invoke("report", *logs).stdout.splitlines(), report(*logs)
    assert len(lines) <= WHOLE
    screen = "".join("".join(lines[:FIRST_SCREEN]).split()).lower()
    assert [word for word in truth["must_show"] if word.lower() not in screen] == []
    if truth["start"] is None:
        assert (result["verdict"], result["shifts"]) == ("quiet", [])
    if truth.get("harm"):
        first = incidents_of(result)[0]
        assert first["start"] <= truth["end"] and first["end"] >= truth["start"]
    if "@" in (truth["actor"] or ""):
        trigger = incidents_of(result)[0]["trigger"]
        assert trigger["user"] == truth["actor"] and trigger in result["changes"]
        assert truth["object"].startswith(trigger["resource"])


def test_a_trigger_says_how_many_pods_went_with_it():
    audit = WORKLOADS / "namespace-deleted/audit.log.gz"
    events = map(json.loads, gzip.decompress(audit.read_bytes()).splitlines())
    deleted = {
        each["objectRef"]["name"]
        for each in events
        if each["verb"] == "delete" and "/namespaces/ledger/pods/" in each["requestURI"]
    }
    trigger = incidents_of(report(audit.parent))[0]["trigger"]
    assert trigger["text"].endswith(f"ledger; Kubernetes then deleted {len(deleted)} pods")


@pytest.mark.parametrize("name", ["version-removed", "nodes-lost", "controller-fight"])
def test_redaction_changes_the_names_and_nothing_else(name):
    logs = sorted((WORKLOADS / name).glob("*.log.gz"))
    plain, redacted = report(*logs), report(*logs, "--redact")
    for key in ("changes", "shifts", "unexplained", "incidents"):
        assert len(redacted[key]) == len(plain[key])
    text = json.dumps(redacted)
    assert [word for word in ("corp", "courier", "worker-", "billing") if word in text] == []


def busy(story, folder):
    day = BusyDay(seed=5, hours=1.5, rate=0.5, story=story)
    day.write(folder)
    return day, report(folder / "logs")


def test_a_healthy_busy_day_has_no_incident_and_lists_no_build(tmp_path):
    day, result = busy("none", tmp_path)
    assert (result["verdict"], result["shifts"]) == ("quiet", [])
    assert {each["user"] for each in result["changes"][:3]} <= set(day.people)


@pytest.mark.parametrize(
    ("story", "kind"),
    [("nodes", "lease_stopped"), ("scheduler", "lease_stopped"), ("version", "errors")],
)
def test_harm_is_the_only_incident_of_a_busy_day(story, kind, tmp_path):
    day, result = busy(story, tmp_path)
    (incident,) = incidents_of(result)
    (shift,) = (each for each in result["shifts"] if each["episode"] == incident["id"])
    assert incident["kind"] == kind
    if story == "nodes":
        assert shift["users"] == sorted(f"system:node:{name}" for name in day.steady_nodes[:3])
    if story == "version":
        assert [incident[key]["user"] for key in ("trigger", "ended_by")] == day.people[:2]


@pytest.mark.parametrize(
    ("story", "kind", "culprits"),
    [
        ("runaway", "surge", ["builder"]),
        ("fight", "surge", ["rival", "deployer"]),
        ("hung", "silence", ["operator"]),
    ],
)
def test_a_shift_comes_first_on_a_busy_day(story, kind, culprits, tmp_path):
    day, result = busy(story, tmp_path)
    shift = result["shifts"][0]
    assert (result["verdict"], shift["kind"]) == ("quiet", kind)
    assert set(shift["users"]) == {getattr(day, name)[0] for name in culprits}
