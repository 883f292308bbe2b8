"""Each rule on a small invented log, at rates and lengths unlike those of the captures."""

import json
import re

import pytest
from support import logs
from support.common import report, run, write
from support.logs import START, after

from kapi2otel.diagnose.follows import LINKS
from kapi2otel.diagnose.kinds import DETECTORS
from kapi2otel.diagnose.rules.matching import ETCD_MEMBERS, KUBERNETES
from kapi2otel.diagnose.rules.rule import SIGNALS

WRITE = {"verb": "update", "objectRef": {"resource": "pods", "namespace": "a", "name": "b"}}
LIST = {"verb": "list", "requestURI": "/api/v1/pods", "objectRef": {"resource": "pods"}}


def traffic(seconds, rate, stall=(0, 0), first=0):
    """Writes at a steady rate. Those that begin in the stall wait for etcd until its end."""
    events = []
    for number in range(seconds * rate):
        began = number / rate
        ms = int((stall[1] - began) * 1000) + 5 if stall[0] <= began < stall[1] else 5
        timings = {"etcd": f"{ms - 1}ms"} if ms >= 500 else None
        events.append(
            (
                began + ms / 1000,
                logs.audit_event(first + number, after(began), ms, timings, **WRITE),
            )
        )
    return "".join(text for _, text in sorted(events))


def roots(result):
    return [
        (each["kind"], each["reason"], each["subject"])
        for each in result["episodes"]
        if each["follows"] is None and each["severity"] == "major"
    ]


def test_a_few_slow_requests_among_very_many_are_no_incident(tmp_path):
    slow = "".join(
        logs.audit_event(10**6 + n, after(n), 2500, {"etcd": "2.4s"}, **WRITE) for n in range(10)
    )
    assert report(write(tmp_path, traffic(12, 400) + slow))["verdict"] == "quiet"
    assert roots(report(write(tmp_path, slow))) == [("etcd", None, None)]


def test_one_replica_hit_is_a_link_and_both_is_etcd_itself(tmp_path):
    one = write(tmp_path, traffic(30, 5, stall=(10, 18)), "cp-1.log")
    healthy = write(tmp_path, traffic(30, 5, first=1000), "cp-2.log")
    (episode,) = report(one, healthy)["episodes"]
    assert (episode["reason"], episode["instances"], episode["basis"]) == (
        "link",
        ["cp-1.log"],
        "presumed",
    )
    both = write(tmp_path, traffic(30, 5, stall=(10, 18), first=1000), "cp-2.log")
    assert roots(report(one, both)) == [("etcd", "unavailable", None)]


def test_a_silent_replica_proves_nothing(tmp_path):
    one = write(tmp_path, traffic(30, 5, stall=(10, 18)), "cp-1/audit.log")
    silent = write(
        tmp_path, logs.klog(START, "a") + logs.klog(after(30), "b"), "cp-2/apiserver.log"
    )
    assert roots(report(one, silent)) == [("etcd", None, None)]


def test_a_poller_that_is_caught_in_a_stall_is_a_victim(tmp_path):
    polls = "".join(
        logs.audit_event(
            10**6 + n, after(n), ms, {"etcd": f"{ms}ms"}, user={"username": "poller"}, **LIST
        )
        for n in range(120)
        for ms in [(70 - n) * 1000 if 55 <= n < 70 else 20]
    )
    assert roots(report(write(tmp_path, traffic(120, 1, stall=(55, 70)) + polls))) == [
        ("etcd", None, None)
    ]


def test_a_flood_is_named_though_its_victims_outnumber_it(tmp_path):
    flood = "".join(
        logs.audit_event(10**6 + n, after(50 + n / 3), 3000, user={"username": "greedy"}, **LIST)
        for n in range(30)
    )
    result = report(write(tmp_path, traffic(120, 20, stall=(52, 60)) + flood))
    assert roots(result) == [("heavy_client", None, "greedy")]
    assert [each["kind"] for each in result["episodes"] if each["follows"]] == ["etcd"]


def test_an_hour_of_one_fault_is_one_episode(tmp_path):
    text = (
        'Failed calling webhook, failing closed a.example: failed calling webhook "a.example": '
        "failed to call webhook: Post: context deadline exceeded"
    )
    lines = "".join(logs.klog(after(45 * n), text, "W") * 3 for n in range(80))
    result = report(write(tmp_path, lines), "--year", 2024)
    assert roots(result) == [("webhook", "timeout", "a.example")]
    assert result["failing_webhooks"][0]["failed_closed"] == 240


@pytest.mark.parametrize(
    "text",
    [
        "grpc: addrConn.createTransport failed to connect. Err: operation was canceled",
        'Failed calling webhook, failing open a: failed calling webhook "a": context canceled',
        'rejected by webhook "a.example": admission webhook "a.example" denied the request',
        "Failed to update lock optimistically: Operation cannot be fulfilled",
        "watch chan error: etcdserver: mvcc: required revision has been compacted",
        "v1beta1.metrics.k8s.io failed with: Operation cannot be fulfilled on apiservices",
        "http: TLS handshake error from 192.0.2.1:4711: EOF",
    ],
)
def test_a_harmless_look_alike_is_no_episode(text, tmp_path):
    lines = "".join(logs.klog(after(n), text, "E") for n in range(20))
    assert report(write(tmp_path, lines))["episodes"] == []


def test_a_429_with_a_message_is_not_priority_and_fairness(tmp_path):
    def refusals(**status):
        events = (
            logs.audit_event(n, after(n), 1, responseStatus={"code": 429, **status})
            for n in range(9)
        )
        return roots(report(write(tmp_path, "".join(events))))

    assert refusals() == [("throttled", None, "alice")]
    assert refusals(message="storage is (re)initializing") == []


@pytest.mark.parametrize(("timeout", "is_lost"), [("5s", True), ("53.5s", False)])
def test_a_leases_deadline_is_twice_the_timeout_of_its_calls(timeout, is_lost, tmp_path):
    lease = {
        "verb": "update",
        "requestURI": f"/apis/coordination.k8s.io/v1/namespaces/a/leases/b?timeout={timeout}",
        "objectRef": {"resource": "leases", "namespace": "a", "name": "b"},
        "userAgent": "operator/v0.0.0 (linux/amd64) kubernetes/$Format/leader-election",
        "responseStatus": {"code": 504},
    }
    result = report(
        write(tmp_path, "".join(logs.audit_event(n, after(5 * n), 5000, **lease) for n in range(2)))
    )
    assert ("leader_lost" in [each["kind"] for each in result["episodes"]]) == is_lost
    assert result["leases"][0]["deadline_ms"] == 2000 * float(timeout[:-1])


def test_a_warning_in_json_is_a_signal_too(tmp_path):
    line = {"ts": 1709546400000.0, "caller": "leaderelection/leaderelection.go:1", "v": 0}
    text = json.dumps(line | {"msg": "Failed to renew lease", "lock": "a/b"}, separators=(",", ":"))
    assert roots(report(write(tmp_path, text + "\n"))) == [("leader_lost", None, "a/b")]


def test_slow_requests_that_nothing_explains_do_not_clear_a_cluster(tmp_path):
    slow = "".join(logs.audit_event(n, after(n), 9000, **WRITE) for n in range(9))
    assert report(write(tmp_path, slow))["verdict"] == "cannot_tell"


@pytest.mark.parametrize("flag", [["--follow"], ["--state", "state.json"]])
def test_episodes_need_the_whole_input(flag, tmp_path):
    log = write(tmp_path, logs.get(1, START))
    assert (
        "whole input"
        in run("send", log, "--signals", "episodes", *flag, code=2, cwd=tmp_path).stderr
    )


@pytest.mark.parametrize("table", [KUBERNETES, ETCD_MEMBERS], ids=["kubernetes", "etcd"])
def test_every_rule_is_the_first_to_fit_its_example(table):
    for rule in table.rules:
        fitting, match = table.match(rule.example or rule.text)
        assert fitting is rule
        assert match.subject or not re.search(r"(?<!\?:)\(\?P<subject>[^?]*$", rule.pattern), rule


def test_every_table_names_kinds_that_exist():
    causes = {kind for links in LINKS.values() for link in links for kind in link.causes.split()}
    assert causes | LINKS.keys() | set(SIGNALS.values()) <= DETECTORS.keys()


def test_twenty_seconds_of_504s_are_an_incident_whatever_lies_a_year_before(tmp_path):
    failed = [
        logs.audit_event(n, after(n / 5), 5, responseStatus={"code": 504}) for n in range(100)
    ]
    old = logs.audit_event(999, after(-365 * 86400), 5)
    for text in ("".join(failed), old + "".join(failed)):
        assert roots(report(write(tmp_path, text))) == [("timeouts", None, None)]


def test_a_flood_of_an_error_that_no_rule_knows_is_quoted(tmp_path):
    write(tmp_path, traffic(300, 1), "audit.log")
    lines = [
        logs.klog(after(200 + n / 3), f"the flux is out of phase by {n}", "E") for n in range(150)
    ]
    write(tmp_path, logs.klog(START, "fine") + "".join(lines))
    result = report(tmp_path)
    assert result["verdict"] == "cannot_tell"
    assert all(part in result["finding"][0] for part in ("150 times", "the flux", "no rule"))


def test_a_fatal_line_is_an_incident_whatever_it_says(tmp_path):
    text = logs.klog(START, "fine") + logs.klog(after(600), "the flux is out of phase", "F")
    assert roots(report(write(tmp_path, text))) == [("restart", "crash", "kube-apiserver")]


def test_an_abort_of_gos_runtime_is_a_crash(tmp_path):
    text = logs.klog(START, "fine") + logs.klog(after(600), "fine")
    text += "runtime/cgo: pthread_create failed\nSIGABRT: abort\nPC=0x7f m=0 sigcode=0\n"
    assert roots(report(write(tmp_path, text))) == [("restart", "crash", "kube-apiserver")]


def test_a_container_that_logged_only_its_error_could_not_start(tmp_path):
    text = "2024-03-04T10:00:00.1Z stderr F Error: unknown flag: --insecure-port\n"
    write(tmp_path, text, "kube-system_kube-apiserver-cp1_0a/kube-apiserver/1.log")
    write(tmp_path, text, "default_web_0b/web/1.log")
    assert roots(report(tmp_path)) == [("restart", "cannot_start", "kube-apiserver")]


UNAUTHENTICATED = '"Unable to authenticate the request" err="[invalid bearer token, {}]"'


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (
            "cacher (secrets): unexpected ListAndWatch error: StorageError: corrupt object, "
            "data from the storage is not transformable revision=0: invalid tag",
            "every key",
        ),
        (UNAUTHENTICATED.format("oidc: authenticator not initialized"), "OIDC issuer"),
        (UNAUTHENTICATED.format("service account token has been invalidated"), "is gone"),
        ("Failed to make webhook authorizer request: context deadline exceeded", "kubeconfig"),
    ],
)
def test_the_next_step_fits_the_error(text, advice, tmp_path):
    lines = "".join(logs.klog(after(n / 2), text, "E") for n in range(120))
    (episode,) = report(write(tmp_path, lines))["episodes"]
    assert advice in episode["next"] and episode["severity"] == "major"


def test_a_few_tokens_of_pods_that_are_gone_are_no_incident(tmp_path):
    text = UNAUTHENTICATED.format("service account token has been invalidated")
    lines = "".join(logs.klog(after(600 + 3 * n), text, "E") for n in range(12))
    assert roots(report(write(tmp_path, logs.klog(START, "fine") + lines))) == []


def test_the_several_lines_of_one_timeout_count_once(tmp_path):
    texts = [
        "apiserver was unable to write a JSON response: http: Handler timeout",
        "apiserver was unable to write a fallback JSON response: http: Handler timeout",
        'FinishRequest: post-timeout activity, err="context deadline exceeded"',
    ]
    lines = "".join(logs.klog(after(n), text, "E") for n in range(7) for text in texts)
    (episode,) = report(write(tmp_path, lines))["episodes"]
    assert episode["text"].startswith("7 requests ran out of time")
