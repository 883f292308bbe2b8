"""Inputs whose right results follow from the Kubernetes source."""

import pytest
from support import logs
from support.common import CASES, FIXTURES, MS, SECOND, records_of, report, write

from kapi2otel.model.entries import Wants


def requests(name):
    return records_of(FIXTURES / "source-cases" / f"{name}.log").requests


@pytest.mark.parametrize(
    ("name", "milliseconds", "cause", "basis"),
    [
        ("slow-401", 30_000, "auth", "presumed"),
        ("queue-429", 15_001, "queue", "presumed"),
        ("conversion-webhook", 3_010, "webhook", "logged"),
        ("streams", 1_000, "etcd", "logged"),
    ],
)
def test_one_request_and_its_cause(name, milliseconds, cause, basis):
    (request,) = requests(name)
    assert (request.duration, request.cause, request.is_presumed) == (
        milliseconds * MS,
        cause,
        basis == "presumed",
    )


@pytest.mark.parametrize(
    ("name", "basis"), [("aborted-list", "logged"), ("audit-timeout-200", "presumed")]
)
def test_a_timeout_need_not_have_a_5xx(name, basis):
    (request,) = requests(name)
    root = request.trace.root
    assert (request.status, root.attributes["kapi2otel.timed_out"]) == (200, basis) and root.error


@pytest.mark.parametrize("wants", [Wants(), Wants(logs=False)])
def test_a_block_that_ran_into_its_timeout_has_failed(wants):
    roots = [each.trace.root for each in records_of(CASES / "timed-out", wants=wants).requests]
    assert [root.attributes["kapi2otel.timed_out"] for root in roots] == ["presumed", "logged"]
    assert all(root.error for root in roots)


def test_a_request_far_past_the_default_limit_had_a_longer_one(tmp_path):
    text = logs.get(1, logs.START, 200_000) + logs.get(2, logs.after(300), 34_000)
    assert [request.error for request in records_of(write(tmp_path, text)).requests] == [None, None]


def test_an_aborted_request_waits_for_its_handler(tmp_path):
    abort = f'timeout or abort while handling: method=GET URI="/" audit-ID="{logs.audit_id(1)}"'
    text = logs.access_line(1, logs.after(2), 2000) + logs.klog(logs.after(2), abort, "E")
    text += logs.get(2, logs.after(5)) + logs.get(1, logs.START, 9000)
    last = records_of(write(tmp_path, text)).requests[-1]
    assert (last.duration, last.status, last.timed_out) == (9 * SECOND, 200, True)


def test_client_side_blocks_are_listed_apart():
    result = report(CASES / "client-blocks")
    assert (result["counts"]["requests"], result["counts"]["client_side"]) == (1, 2)
    assert result["client_side"][0]["name"] == "Reflector ListAndWatch (k3s)"


def reported(name):
    return report(FIXTURES / "source-cases" / f"{name}.log")


@pytest.mark.parametrize(
    ("name", "failing"),
    [
        ("json-warnings", [("check.example.com", 1, 1)]),
        ("multiline-error", [("check.example.com", 1, 0)]),
        ("webhook-client-left", []),
    ],
)
def test_webhooks_that_failed(name, failing):
    result = reported(name)
    rows = result["failing_webhooks"]
    assert [(row["name"], row["count"], row["failed_closed"]) for row in rows] == failing
    assert ("No failure was recognised" in result["finding"][0]) == (not failing)


def test_an_error_of_several_lines_has_a_pattern_of_its_own():
    first, second = sorted(row["pattern"] for row in reported("multiline-error")["messages"])
    assert "check.example.com" in first and "v1beta1.metrics.k8s.io" in second


@pytest.mark.parametrize(
    ("name", "took", "deadline"),
    [("lease-lost", 10, 10), ("lease-retry", 9.9, 10), ("lease-own-deadline", 11, 107)],
)
def test_a_renewal_and_its_deadline(name, took, deadline):
    (lease,) = reported(name)["leases"]
    assert lease["max_ms"] / 1000 == pytest.approx(took, abs=0.01)
    assert lease["deadline_ms"] == deadline * 1000
