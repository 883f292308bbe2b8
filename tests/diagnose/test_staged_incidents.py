"""Real servers, with faults that were injected and written down."""

import gzip
import json
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import logs, score_episodes
from support.common import INCIDENTS, invoke, json_items, report, values, write

CAPTURE = INCIDENTS / "1.32-v2"
FILES = sorted(CAPTURE.glob("*/*.gz"))


@cache
def diagnosed():
    return report(*FILES)


@pytest.mark.parametrize("capture", sorted(INCIDENTS.iterdir()), ids=lambda path: path.name)
def test_the_injected_faults_are_found_and_nothing_else(capture):
    score = score_episodes.score(report, [capture])
    assert score.remarks == []
    assert score.visible or "healthy" in capture.name


def test_a_healthy_cluster_is_quiet_only_if_the_input_shows_requests():
    healthy = INCIDENTS / "1.34-v0-healthy"
    assert report(*healthy.glob("*/*.gz"))["verdict"] == "quiet"
    assert report(*healthy.glob("*/kube-*.gz"))["verdict"] == "cannot_tell"


def test_evidence_can_be_looked_up():
    lines = {str(path): gzip.decompress(path.read_bytes()).decode().split("\n") for path in FILES}
    evidence = [each for episode in diagnosed()["episodes"] for each in episode["evidence"]]
    assert len(evidence) > 20
    assert [
        each for each in evidence if each["text"] not in lines[each["file"]][each["line"] - 1]
    ] == []


def test_the_load_is_every_request_that_ended_and_the_flood_comes_first():
    events = [
        json.loads(line)
        for path in CAPTURE.glob("*/audit.log.gz")
        for line in gzip.decompress(path.read_bytes()).splitlines()
    ]
    ended = [event for event in events if event["stage"] in ("ResponseComplete", "Panic")]
    load = diagnosed()["load"]
    assert load["requests"] == len(ended) == sum(load["series"])
    assert load["throttled"] == sum(event["responseStatus"]["code"] == 429 for event in ended)
    assert sum(row["requests"] for row in diagnosed()["instances"]) == len(ended)
    truth = json.loads((CAPTURE / "truth.json").read_text())["episodes"]
    (flood,) = [each for each in truth if each["kind"] == "heavy_client"]
    assert max(load["by_user"], key=lambda row: row["total_ms"])["name"] == flood["subject"]


def test_episodes_become_traces_and_records_carry_signals(tmp_path):
    logs = tmp_path / "logs.jsonl"
    text = invoke("convert", *FILES, "--signals", "traces,episodes", "--logs-output", logs).stdout
    spans = json_items(text)
    episodes = [span for span in spans if values(span)["kapi2otel.kind"] == "episode"]
    kinds = sorted(episode["kind"] for episode in diagnosed()["episodes"])
    assert sorted(values(span)["kapi2otel.signal"] for span in episodes) == kinds
    links = {
        (link["traceId"], link["spanId"]) for span in episodes for link in span.get("links", [])
    }
    assert links and links <= {(span["traceId"], span["spanId"]) for span in spans}
    assert all(span["events"] for span in episodes)
    marked = [values(record) for record in json_items(Path(logs).read_text())]
    subjects = {
        each.get("kapi2otel.signal.subject") for each in marked if "kapi2otel.signal" in each
    }
    assert {"v1beta1.metrics.k8s.io", "kube-system/kube-controller-manager"} <= subjects


@pytest.mark.parametrize("copied", ["*/*.gz", "*/kube-apiserver*.gz"])
def test_a_copy_of_the_logs_adds_no_replica_and_no_episode(copied, tmp_path):
    copies = [
        write(tmp_path / path.parent.name, path.read_bytes(), path.name)
        for path in sorted(CAPTURE.glob(copied))
    ]
    twice = report(*FILES, *copies)
    for key, column in (("instances", "requests"), ("episodes", "kind")):
        assert sorted(row[column] for row in twice[key]) == sorted(
            row[column] for row in diagnosed()[key]
        )


def test_a_replica_is_selected_by_the_name_that_the_report_gives_it():
    (replica,) = report(*FILES, "--where", "instance=cp-a")["instances"]
    assert replica["instance"] == "cp-a"
    assert "The filters" in report(*FILES, "--where", "instance=cp")["finding"][0].split(". ")[1]


def story_of(result):
    keys = "kind", "reason", "subject", "start", "end", "severity"
    return [[episode[key] for key in keys] for episode in result["episodes"]]


@settings(max_examples=5)
@given(st.lists(st.sampled_from([-365, -7, -1, 1, 7, 365]), min_size=1, max_size=3, unique=True))
def test_healthy_events_far_away_change_no_episode(tmp_path_factory, days):
    then = datetime.fromisoformat(diagnosed()["time"]["first"]).replace(tzinfo=None)
    events = [logs.audit_event(n, then + timedelta(day), 5) for n, day in enumerate(sorted(days))]
    far = write(tmp_path_factory.mktemp("far"), "".join(events), "old-audit.log")
    assert story_of(report(*FILES, far)) == story_of(diagnosed())


def test_a_window_changes_no_cause():
    incident = next(each for each in diagnosed()["episodes"] if each["kind"] == "heavy_client")
    narrow = report(*FILES, "--since", incident["start"], "--until", incident["end"])
    assert narrow["episodes"] and all(each in story_of(diagnosed()) for each in story_of(narrow))
    assert "heavy_client" in [each["kind"] for each in narrow["episodes"] if not each["follows"]]
