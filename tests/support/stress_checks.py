"""Checks of faults that ordinary input once caused. Each makes its own input, and returns True
if the program behaves rightly.
"""

import base64
import json
import os
import random
import subprocess
import uuid
from datetime import datetime, timedelta

import msgspec

from support.common import installed_command
from support.forked import run_forked

T0 = datetime(2026, 4, 21, 12)
# It was the store that ran out of memory, and workers do not change what it holds.
_ONE_JOB = "--jobs", 1
_random = random.Random(1)


def _at(seconds):
    return T0 + timedelta(seconds=seconds)


def _iso(seconds):
    return _at(seconds).isoformat(timespec="microseconds") + "Z"


def _event(seconds, ms=5, verb="get", code=200, message=None, **more):
    return {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "level": "Metadata",
        "auditID": str(uuid.UUID(int=_random.getrandbits(128), version=4)),
        "stage": "ResponseComplete",
        "requestURI": "/api/v1/namespaces/a/pods/p",
        "verb": verb,
        "user": {"username": "alice"},
        "sourceIPs": ["10.0.0.9"],
        "userAgent": "kubectl/v1.30.0",
        "objectRef": {"resource": "pods", "namespace": "a", "name": "p", "apiVersion": "v1"},
        "responseStatus": {"metadata": {}, "code": code}
        | ({"message": message} if message else {}),
        "requestReceivedTimestamp": _iso(seconds),
        "stageTimestamp": _iso(seconds + ms / 1000),
    } | more


def _json(value):
    return msgspec.json.encode(value).decode()


def _klog(seconds, text, caller="server.go:10", level="I"):
    return f"{level}{_at(seconds):%m%d %H:%M:%S.%f}       1 {caller}] {text}"


def _access(seconds, event):
    text = (
        f'"HTTP" verb="GET" URI="{event["requestURI"]}" latency="5ms" userAgent="kubectl/v1.30.0" '
        f'audit-ID="{event["auditID"]}" srcIP="10.0.0.9:4444" resp=200'
    )
    return _klog(seconds + 0.005, text, "httplog.go:132")


def _write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)
    return path


def _run(*arguments):
    done = run_forked(list(map(str, arguments)), b"", dict(os.environ))
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def _report(*arguments):
    """Return the report, or an empty dict if the command failed."""
    return json.loads(_run("report", *arguments, "--json").stdout or "{}")


def _requests_in(report):
    return report.get("load", {}).get("requests")


def _denials(number):
    """Refusals of about 1,900 characters, as a policy engine gives when a pod breaks many rules."""
    rules = "".join(
        f" rule-{n}: validation error at path /spec/containers/{n}/securityContext/ failed;"
        for n in range(23)
    )
    said = 'admission webhook "validate.kyverno.svc-fail" denied the request: resource Pod/a/p-'
    return [
        _event(300 + i / 40, 5, "create", 400, f"{said}{i} was blocked:{rules}")
        for i in range(number)
    ]


def _shown_anywhere(scratch, events):
    log, page = _write(scratch / "audit.log", map(_json, events)), scratch / "page.html"
    commands = (["requests", "--csv"], ["report", "--json", "--html", page], ["convert"])
    outputs = [_run(*each, log).stdout for each in commands] + [page.read_text()]
    assert outputs[0] and outputs[1]
    return "\n".join(outputs)


def _outage(scratch, request):
    """One request in twelve is `request(seconds, n)`, and fails, for all of ten minutes."""
    events = (_event(i / 10) if i % 12 else request(i / 10, i // 12) for i in range(6_000))
    return _report(_write(scratch / "audit.log", map(_json, events)))["verdict"] != "quiet"


def audit_and_access_lines_run_out_of_memory(scratch):
    """60,000 requests, each in the audit log and in a -v=3 log: 42 MB in all."""
    events = [_event(i / 60) for i in range(60_000)]
    _write(scratch / "logs/audit.log", map(_json, events))
    _write(scratch / "logs/kube-apiserver.log", (_access(i / 60, e) for i, e in enumerate(events)))
    return _requests_in(_report(scratch / "logs", *_ONE_JOB)) == 60_000


def audit_copy_runs_out_of_memory(scratch):
    """An audit log of 60,000 requests, beside a copy of it."""
    lines = [_json(_event(i / 60)) for i in range(60_000)]
    files = [_write(scratch / name, lines) for name in ("audit.log", "export.json")]
    return _requests_in(_report(*files, *_ONE_JOB)) == 60_000


def long_denials_run_out_of_memory(scratch):
    """A webhook is installed, and then refuses 30,000 pods, each by name."""
    target = {"resource": "validatingwebhookconfigurations", "name": "kyverno"}
    events = [*map(_event, range(299)), _event(299, 5, "create", 201, objectRef=target)]
    log = _write(scratch / "audit.log", map(_json, events + _denials(30_000)))
    return _requests_in(_report(log, *_ONE_JOB)) == 30_300


def parquet_runs_out_of_memory(scratch):
    """--csv lists these 12,000 requests, so --parquet must."""
    log = _write(scratch / "audit.log", map(_json, _denials(12_000)))
    return _run("requests", log, "--parquet", scratch / "rows.parquet", *_ONE_JOB).returncode == 0


def refused_patch_leaks_a_secret(scratch):
    """What 1.34.3 answers to a merge patch of a Secret with one value that is no base64."""
    pem = "-----BEGIN PRIVATE KEY-----\nMIGHAgEAMBMGByqGSM49\n-----END PRIVATE KEY-----\n"
    data = {
        ".dockerconfigjson": '{"auths":{"r":{"auth":"dXNlcjpwYXNz"}}}',
        "DATABASE_URL": "postgres://u:hunter2@db/x",
        "tls.key": pem,
    }
    data = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    secret = _json({"apiVersion": "v1", "data": data | {"user": "admin!"}, "kind": "Secret"})
    in_go = " ".join(f"{key}:{value}" for key, value in data.items())
    invalid = ' "" is invalid: patch: Invalid value:'
    messages = [
        f"{invalid} {json.dumps(secret)}: illegal base64 data at input byte 5",
        f'{invalid} "map[data:map[{in_go}] metadata:map[lables:map[a:b]]]": '
        'strict decoding error: unknown field "metadata.lables"',
    ]
    target = {"resource": "secrets", "namespace": "a", "name": "s", "apiVersion": "v1"}
    path = "/api/v1/namespaces/a/secrets/s"
    events = [
        _event(i, 5, "patch", 422, message, objectRef=target, requestURI=path)
        for i, message in enumerate(messages)
    ]
    shown = _shown_anywhere(scratch, events)
    return not any(value[:40] in shown for value in data.values())


def failed_apply_leaks_a_password(scratch):
    """What 1.34.3 answers to a server-side apply of a password that YAML reads as a number."""
    message = (
        "failed to create typed patch object (/s; /v1, Kind=Secret): .stringData.password: "
        "expected string, got &value.valueUnstructured{Value:918273645}"
    )
    return "918273645" not in _shown_anywhere(scratch, [_event(0, 5, "patch", 500, message)])


def diff_of_arguments_leaks_a_password(scratch):
    """What 1.34.3 answers to a change of a pod's arguments."""
    message = (
        'Pod "p" is invalid: spec: Forbidden: pod updates may not change fields other than `...`\n'
        '@@ -8,7 +8,7 @@\n    "Command": null,\n    "Args": [\n     "--db-password",\n'
        '-    "PLANTED6"\n+    "PLANTED8"\n    ],\n    "WorkingDir": "",\n'
    )
    return "PLANTED" not in _shown_anywhere(scratch, [_event(0, 5, "patch", 422, message)])


def no_pod_can_be_created_is_quiet(scratch):
    """A webhook is down, and every create of a pod, by four controllers, gets 500."""
    message = (
        'Internal error occurred: failed calling webhook "validate.policy.example": failed to call '
        'webhook: Post "https://policy.policy.svc:443/validate?timeout=10s": dial tcp '
        "10.96.0.9:443: connect: connection refused"
    )
    makers = ("replicaset", "job", "daemon-set", "statefulset")

    def create(seconds, n):
        user = {"username": f"system:serviceaccount:kube-system:{makers[n % 4]}-controller"}
        return _event(seconds, 8, "create", 500, message, user=user)

    return _outage(scratch, create)


def every_kubelet_refused_is_quiet(scratch):
    """Every request of the kubelets of 40 nodes gets 401."""

    def update(seconds, n):
        more = {"user": {}, "userAgent": "kubelet/v1.30.0", "sourceIPs": [f"10.0.1.{n % 40}"]}
        return _event(seconds, 2, "update", 401, stage="ResponseStarted", **more)

    return _outage(scratch, update)


def kubeadm_folders_double_the_replicas(scratch):
    """/var/log of two nodes, at the default verbosity."""
    for node in ("cp-a", "cp-b"):
        pod = f"kube-system_kube-apiserver-{node}_148de9c5a7a44d19e56cd9ae1a554bf6"
        lines = (_klog(10 * i, f"line {i} of {node}") for i in range(10))
        _write(scratch / "logs" / node / "pods" / pod / "kube-apiserver/0.log", lines)
        events = map(_json, map(_event, range(100)))
        _write(scratch / "logs" / node / "kubernetes/audit/audit.log", events)
    return len(_report(scratch / "logs")["instances"]) == 2


def one_apiserver_is_every_replica(scratch):
    """One apiserver's two logs must give the same reason from two folders as from one."""
    said = (
        "apiserver received an error that is not an metav1.Status: context.deadlineExceededError{}"
    )
    warned = (
        '{"level":"warn","ts":"%s","logger":"etcd-client","caller":"v3/retry_interceptor.go:65",'
        '"msg":"retrying of unary invoker failed","target":"etcd-endpoints://0xc0/10.0.0.1:2379",'
        '"attempt":0,"error":"rpc error: code = DeadlineExceeded desc = context deadline exceeded"}'
    )
    lines = [_klog(0, "Serving securely on [::]:6443")]
    for i in range(305, 320):
        lines += [warned % _iso(i), _klog(i, said, "status.go:71", "E")]
    waited = {"apiserver.latency.k8s.io/etcd": "5s", "apiserver.latency.k8s.io/total": "5s"}
    events = [
        _event(i, 5000, "update", annotations=waited) if 300 <= i < 315 else _event(i)
        for i in range(600)
    ]
    reasons = []
    for log, audit in (("one", "one"), ("pods", "audit")):
        files = (
            _write(scratch / log / "kube-apiserver.log", [*lines, _klog(600, "the end")]),
            _write(scratch / audit / "audit.log", map(_json, events)),
        )
        episodes = _report(*files)["episodes"]
        reasons.append([each["reason"] for each in episodes if each["kind"] == "etcd"])
    return bool(reasons[0]) and reasons[0] == reasons[1]


def quota_comes_before_the_filters(scratch):
    """One user's ten failures, in a flood of others', are what --where asks for."""
    events = (
        _event(
            i / 50, code=500, message="etcdserver: leader changed", user={"username": f"u{i % 100}"}
        )
        for i in range(1_000)
    )
    log = _write(scratch / "audit.log", map(_json, events))
    done = _run("convert", log, "--where", "user=u77")
    return "u77" in done.stdout and "no request matches" not in done.stderr


def closed_pipe_passes_the_check(scratch):
    """As in `report --fail-on incident | head`, under pipefail."""
    events = (
        _event(i / 5, 34_000, "update", 504) if 1000 <= i < 1100 else _event(i / 5)
        for i in range(2_000)
    )
    command = [
        installed_command(),
        "report",
        _write(scratch / "audit.log", map(_json, events)),
        "--fail-on",
        "incident",
    ]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            list(map(str, command)), stdout=pipe, stderr=subprocess.DEVNULL, timeout=120
        )
    return done.returncode == 4


def min_duration_fails_the_objective(scratch):
    """Three of 3,000 gets took 1.5 s, so the 99th percentile is 5 ms. It may refuse to judge."""
    events = (_event(i / 5, 1500 if i % 1000 == 500 else 5) for i in range(3_000))
    log = _write(scratch / "audit.log", map(_json, events))
    done = _run("report", log, "--min-duration", "500ms", "--fail-on", "slo")
    return done.returncode in (0, 2) and "objectives are missed" not in " ".join(
        done.stdout.split()
    )


def aggregated_server_is_taken_for_a_copy(scratch):
    """An aggregated server logs the audit id that it was passed. kube-apiserver served 200."""
    route = {
        "requestURI": "/apis/route.openshift.io/v1/routes",
        "objectRef": {"resource": "routes", "apiGroup": "route.openshift.io"},
    }
    front = [_event(i / 2) if i % 4 else _event(i / 2, verb="list", **route) for i in range(200)]
    behind = [
        _event(i / 2 + 0.001, 3, "list", auditID=front[i]["auditID"], **route)
        for i in range(0, 200, 4)
    ]
    _write(scratch / "logs/kube-apiserver/m0-audit.log", map(_json, front))
    _write(scratch / "logs/openshift-apiserver/m0-audit.log", map(_json, behind))
    return max(each["requests"] for each in _report(scratch / "logs")["instances"]) == 200


def clock_step_is_a_traceback(scratch):
    """The clock is set right, from 1971, while ten requests are under way."""
    stepped = [
        _event(60, requestReceivedTimestamp="1971-01-02T00:00:00.000000Z") for _ in range(10)
    ]
    log = _write(scratch / "audit.log", map(_json, [*map(_event, range(50)), *stepped]))
    runs = [_run(*each, log) for each in (["report"], ["requests", "--by", "verb"])]
    return all(each.stdout and "Traceback" not in each.stderr for each in runs)


CHECKS = [
    value
    for name, value in list(globals().items())
    if getattr(value, "__module__", "") == __name__ and callable(value) and name[0] != "_"
]
