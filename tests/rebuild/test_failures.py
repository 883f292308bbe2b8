"""Requests that fail fast become spans, up to a number a minute."""

import json

from support import logs
from support.common import convert, invoke, values, write
from support.logs import after

from kapi2otel.limits import FAILURES_A_MINUTE


def flood(folder):
    """Two minutes, each with 100 refusals for each of two statuses, and 100 that are no failure."""
    events = [
        logs.audit_event(n, after(n / 5), 3, responseStatus={"code": (429, 503, 404)[n % 3]})
        for n in range(600)
    ]
    return write(folder / "in", "".join(events), "audit.log")


def test_the_first_of_each_minute_and_status_are_kept_and_the_rest_counted(tmp_path):
    summary = tmp_path / "summary.json"
    spans, _ = convert(tmp_path, flood(tmp_path), "--summary", summary)
    first = [n for n in range(600) if n % 3 < 2 and n % 300 < 3 * FAILURES_A_MINUTE]
    assert sorted(values(span)["audit-id"] for span in spans) == list(map(logs.audit_id, first))
    assert 400 - len(first) in json.loads(summary.read_text())["filtered"].values()
    assert convert(tmp_path, tmp_path / "in", "--jobs", 2)[0] == spans


def test_show_finds_whatever_requests_lists(tmp_path):
    log = flood(tmp_path)
    for status in (429, 404):
        assert f"→ {status}" in invoke("show", log, "--where", f"status={status}").stdout
    assert "→ 503" in invoke("show", log, "--id", logs.audit_id(598)).stdout
