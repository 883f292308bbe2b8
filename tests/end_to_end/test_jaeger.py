import json
import random
import re
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
from support import logs
from support.browser import chromium_page
from support.common import CHANGES, WORKLOADS, capture, read, run, write
from support.jaeger import jaeger

LOG, YEAR = capture("1.29.4-text-v3"), 2025


@pytest.fixture(scope="module")
def loaded():
    with jaeger() as server:
        stderr = run("send", LOG, "--year", YEAR, *server.flags).stderr
        server.wait_for_what_was_sent()
        yield server, re.findall(rf"{server.ui_url}\S+", stderr)


def test_every_old_trace_is_found_by_its_real_time_and_is_right(loaded):
    server, (search_link, *_) = loaded
    query = dict(parse_qsl(urlsplit(search_link).query))
    spans = [span for trace in server.search(**query) for span in trace["spans"]]
    found = {
        span["spanID"].zfill(16): (
            next((parent["spanID"].zfill(16) for parent in span["references"]), None),
            span["operationName"],
            span["startTime"],
            span["duration"],
        )
        for span in spans
    }
    assert found == {
        span.span_id: (
            span.parent_id,
            span.name,
            span.start // 1000,
            (span.end - span.start) // 1000,
        )
        for span in read(LOG, year=YEAR).spans()
    }
    assert not [span["warnings"] for span in spans if span["warnings"]]
    assert not server.search(service="kube-apiserver")  # the default range is recent

    audit_id = "d80d00fd-c875-4f44-8384-a67f091d5f2a"
    (trace,) = server.search(**query, tag=f"audit-id:{audit_id}")
    assert trace["traceID"] == audit_id.replace("-", "")


def test_the_printed_links_lead_to_the_waterfall(loaded):
    _, (search_link, slowest_link, *_) = loaded
    traces = read(LOG, year=YEAR).traces
    slowest = max(traces, key=lambda trace: trace.duration)
    with chromium_page() as page:
        page.goto(search_link)
        page.get_by_text(f"{len(traces)} Traces").wait_for()
        page.goto(slowest_link)
        page.wait_for_selector(".SpanBar--bar")
        names = page.locator(".endpoint-name").all_inner_texts()
    assert sorted(names) == sorted(span.name for span in slowest.spans)


def test_of_3000_traces_the_search_link_finds_the_slowest_and_survives_the_form(tmp_path):
    lengths = random.Random(3).sample(range(500, 9000), 3000)
    log = write(
        tmp_path, "".join(logs.get(n, logs.after(n / 100), ms) for n, ms in enumerate(lengths))
    )
    with jaeger() as server:
        stderr = run(
            "send", log, *server.flags, "--signals", "traces,episodes", "--max-rate", 1500
        ).stderr
        server.wait_for_what_was_sent()
        (search,) = re.findall(rf"{server.ui_url}/search\S+", stderr)
        query = dict(parse_qsl(urlsplit(search).query))
        found = {trace["traceID"].zfill(32) for trace in server.search(**query)}
        of_the_episode = server.search(**query | {"service": "kapi2otel", "minDuration": "0s"})
    slowest = sorted(range(3000), key=lengths.__getitem__)[-10:]
    assert {logs.audit_id(n).replace("-", "") for n in slowest} <= found
    assert int(query["start"]) % 60_000_000 == int(query["end"]) % 60_000_000 == 0
    (episode,) = of_the_episode
    assert episode["traceID"].zfill(32) not in found
    assert f"/trace/{episode['traceID'].zfill(32)}  incident: etcd" in stderr
    assert "Longest First" in stderr
    assert logs.audit_id(slowest[-1]).replace("-", "") in str(of_the_episode)


def test_an_incidents_link_leads_to_the_requests_that_failed_fast():
    incident = json.loads((CHANGES / "webhook" / "truth.json").read_text())["incident"]
    with jaeger() as server:
        stderr = run(
            "send", CHANGES / "webhook", *server.flags, "--signals", "traces,episodes"
        ).stderr
        server.wait_for_what_was_sent()
        (link,) = re.findall(r"(\S+)  incident: webhook", stderr)
        query = dict(parse_qsl(urlsplit(re.search(r"\S+/search\S+", stderr)[0]).query))
        query |= {"minDuration": "0s", "limit": 1000}
        failed = server.search(**query, tag="http.response.status_code:500")
        episodes = server.search(**query | {"service": "kapi2otel"})
    (span,) = next(each for each in episodes if link.endswith(each["traceID"]))["spans"]
    linked = {reference["traceID"] for reference in span["references"]}
    changes = {incident[key]["audit_id"].replace("-", "") for key in ("trigger", "ended_by")}
    assert linked > changes and linked - changes <= {trace["traceID"] for trace in failed}


def test_only_a_call_to_etcd_is_drawn_as_a_database(loaded):
    server, (search_link, *_) = loaded
    traces = server.search(**dict(parse_qsl(urlsplit(search_link).query)))
    spans = [span for trace in traces for span in trace["spans"]]
    of_a_database = {
        span["operationName"]
        for span in spans
        for tag in span["tags"]
        if tag["key"] == "db.system.name"
    }
    assert "Txn call completed" in of_a_database
    assert "GuaranteedUpdate etcd3" in {span["operationName"] for span in spans} - of_a_database


def test_an_incident_is_followed_to_the_change_and_to_a_failed_request():
    capture_logs = sorted((WORKLOADS / "version-removed").glob("*.gz"))
    with jaeger() as server, chromium_page() as page:
        stderr = run("send", *capture_logs, *server.flags, "--signals", "traces,episodes").stderr
        server.wait_for_what_was_sent()
        (link,) = re.findall(r"(\S+)  incident: errors", stderr)
        page.goto(link)
        page.click(".span-name")
        page.get_by_text("References").click()
        targets = [
            urljoin(link, each.get_attribute("href"))
            for each in page.locator(".ReferencesList--Item a").all()
        ]
        shown = []
        for target in targets[:3]:
            page.goto(target)
            page.get_by_text("Tags").first.wait_for()
            shown.append(page.inner_text("main, #jaeger-ui-root"))
    assert len(targets) == 22
    assert "PATCH /apis/apiextensions" in shown[0] and "qa@corp.example" in shown[0]
    assert "oncall@corp.example" in shown[1]
    assert "courier.example/v1beta1" in shown[2] and "404" in shown[2]
