"""Changes, shifts, stopped leases and unexplained errors, each on a small invented log."""

import pytest
from support import logs
from support.common import invoke, report, write
from support.logs import START, after

MANAGER = "kube-controller-manager/v1.30.0"


def call(at, user, verb, resource, namespace="", name="", status=200, agent="demo/1.0", **more):
    target = {"resource": resource, "namespace": namespace, "name": name}
    return at, {
        "user": {"username": user},
        "verb": verb,
        "objectRef": target,
        "requestURI": f"/api/v1/namespaces/{namespace}/{resource}/{name}".rstrip("/"),
        "userAgent": agent,
        "responseStatus": {"code": status, "message": more.pop("message", "")},
        **more,
    }


def audit_log(folder, *calls, seconds=range(600)):
    """A reader is served every second, besides the calls that are given."""
    background = [call(at, "reader", "get", "pods", "a", "b") for at in seconds]
    ordered = sorted([*background, *calls], key=lambda each: each[0])
    events = (logs.audit_event(n, after(at), 3, **fields) for n, (at, fields) in enumerate(ordered))
    return write(folder, "".join(events), "audit.log")


def kinds(result):
    return [(each["kind"], each["severity"]) for each in result["episodes"]]


def renewals(times, node="n1"):
    who = f"system:node:{node}"
    return [call(at, who, "update", "leases", "kube-node-lease", node) for at in times]


def marked(at, node="n1"):
    user = "system:serviceaccount:kube-system:node-controller"
    return call(at, user, "patch", "nodes", "", node, agent=MANAGER)


def test_what_a_user_writes_all_the_time_is_no_change(tmp_path):
    habit = [call(at, "ann", "patch", "configmaps", "a", "state") for at in range(0, 600, 30)]
    once = call(300, "ann", "delete", "secrets", "a", "keys")
    dry = call(400, "bob", "delete", "nodes", "", "n1", requestURI="/api/v1/nodes/n1?dryRun=All")
    refused = call(500, "bob", "delete", "nodes", "", "n1", status=403)
    (change,) = report(audit_log(tmp_path, *habit, once, dry, refused))["changes"]
    assert (change["verb"], change["resource"], change["namespace"]) == ("delete", "secrets", "a")


def test_many_deletions_at_once_are_one_change_though_their_maker_deletes_all_day(tmp_path):
    habit = [call(at, "ci", "delete", "services", "a", f"s{at}") for at in range(5, 600, 60)]
    sweep = [call(310 + n / 9, "ci", "delete", "services", f"t{n % 3}", f"x{n}") for n in range(24)]
    (change,) = report(audit_log(tmp_path, *habit, *sweep))["changes"]
    assert change["count"] == 25  # with the habit's own of that minute


def test_a_change_under_impersonation_names_both(tmp_path):
    change = call(9, "proxy", "delete", "nodes", "", "n1", impersonatedUser={"username": "ann"})
    path = audit_log(tmp_path, change)
    assert report(path)["changes"][0]["impersonated_user"] == "ann"
    assert "ann (through proxy) deleted nodes/n1" in invoke("report", path).stdout


def test_a_controllers_change_is_traced_back_to_whoever_set_it_off(tmp_path):
    grant = {"authorization.k8s.io/reason": 'RBAC: allowed by RoleBinding "app" of Role "app"'}
    served = [call(at, "app", "list", "pods", "a") for at in range(0, 300, 2)]
    refused = [call(at, "app", "list", "pods", "a", status=403) for at in range(302, 600, 2)]
    collector = "system:serviceaccount:kube-system:generic-garbage-collector"
    owner = call(299, "ann", "delete", "releases", "a", "app")
    binding = call(301, collector, "delete", "rolebindings", "a", "app", agent=MANAGER)
    path = audit_log(tmp_path, *served, *refused, owner, binding)
    note = '"annotations":' + str(grant).replace('"', '\\"').replace("'", '"')
    path.write_text(path.read_text().replace('"annotations":{}', note))
    assert report(path)["episodes"][0]["trigger"]["user"] == "ann"


def test_a_gap_in_the_input_is_no_silence_and_stops_no_lease(tmp_path):
    seconds = [*range(200), *range(500, 700)]
    polls = [call(at, "app", "list", "jobs", "a") for at in seconds[::2]]
    result = report(audit_log(tmp_path, *polls, *renewals(seconds[::10]), seconds=seconds))
    assert (result["shifts"], result["episodes"]) == ([], [])


def test_a_job_that_is_run_again_and_again_is_no_surge(tmp_path):
    runs = [start + n / 20 for start in (50, 200, 350, 500) for n in range(120)]
    idle = range(0, 600, 25)
    calls = [call(at, "job", "update", "secrets", "a", "s") for at in [*runs, *idle]]
    assert report(audit_log(tmp_path, *calls))["shifts"] == []
    (shift,) = report(audit_log(tmp_path, *calls[120:240], *calls[480:]))["shifts"]
    assert (shift["kind"], shift["users"], shift["namespace"]) == ("surge", ["job"], "a")


@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [
        (422, "it is invalid", [("errors", "major")]),
        (404, 'configmaps "c" not found', []),
        (404, "the server could not find the requested resource", [("errors", "major")]),
    ],
)
def test_requests_that_were_served_and_now_fail(status, message, expected, tmp_path):
    def poll(at):
        outcome = {"status": status, "message": message} if 300 <= at < 400 else {}
        return call(at, "app", "update", "configmaps", "a", "c", **outcome)

    result = report(audit_log(tmp_path, *map(poll, range(0, 600, 3))))
    assert kinds(result) == expected
    (shift,) = result["shifts"]  # the error that replaces a success is one
    assert (shift["kind"], shift["status"], shift["requests"]) == ("errors", status, 34)


def test_one_jobs_bad_writes_are_no_incident(tmp_path):
    good = [call(at, "job", "create", "pods", "a") for at in range(280, 300, 2)]
    bad = [call(at, "job", "create", "pods", "a", status=422) for at in range(300, 360, 2)]
    assert kinds(report(audit_log(tmp_path, *good, *bad))) == []


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([marked(345)], [("lease_stopped", "major")]),
        ([], [("lease_stopped", "minor")]),
        ([marked(345), call(380, "scaler", "delete", "nodes", "", "n1")], []),
        ([marked(345), call(250, "ann", "patch", "nodes", "", "n1", agent="kubectl/v1.30.0")], []),
    ],
    ids=["marked", "not marked", "removed", "drained"],
)
def test_a_node_that_stops_renewing(others, expected, tmp_path):
    assert kinds(report(audit_log(tmp_path, *renewals(range(0, 301, 10)), *others))) == expected


def test_a_leader_on_a_replica_that_is_not_given_is_no_stopped_lease(tmp_path):
    def lease(at, verb):
        return call(at, "system:kube-scheduler", verb, "leases", "kube-system", "kube-scheduler")

    held = [lease(at, "update") for at in range(0, 300, 2)]
    assert kinds(report(audit_log(tmp_path, *held))) == [("lease_stopped", "major")]
    watched = [lease(at, "get") for at in range(330, 600, 2)]
    assert kinds(report(audit_log(tmp_path, *held, *watched))) == []


def test_errors_are_ranked_by_how_they_last_and_only_what_varies_is_masked(tmp_path):
    lines = [(0, "Version: v1.34.0", "I")]
    lines += [(1 + n / 100, "the cache is not ready", "E") for n in range(300)]
    lines += [(100 + n / 10, f"could not tidy item {n}", "E") for n in range(200)]
    lines += [
        (at, f"dial 192.0.2.7:53 from port {at}: no route", "E") for at in range(600, 900, 20)
    ]
    lines += [(900, "fine", "I")]
    text = "".join(logs.klog(after(at), message, level) for at, message, level in lines)
    assert [
        (each["count"], each["text"]) for each in report(write(tmp_path, text))["unexplained"]
    ] == [
        (15, "dial 192.0.2.7:53 from port *: no route"),
        (200, "could not tidy item *"),
        (300, "the cache is not ready"),
    ]


@pytest.mark.parametrize(
    ("error", "verdict"),
    [
        ("invalid bearer token", "cannot_tell"),
        ("[invalid bearer token, square/go-jose: error in cryptographic primitive]", "incident"),
    ],
)
def test_steady_401s_with_no_requests_to_compare_them_with(error, verdict, tmp_path):
    message = f'"Unable to authenticate the request" err="{error}"'
    text = "".join(logs.klog(after(at), message, "E") for at in range(0, 300, 3))
    assert report(write(tmp_path, text))["verdict"] == verdict


def test_a_start_with_no_stop_and_no_harm_is_a_note(tmp_path):
    start = logs.klog(after(900), "Version: v1.34.0")
    result = report(write(tmp_path, logs.klog(START, "fine") + start))
    assert kinds(result) == [("restart", "minor")]


def test_many_users_that_each_fail_a_few_times_are_one_episode(tmp_path):
    polls = [
        call(at + n, f"op{n}", "list", "jobs", f"t{n}", status=404 if at >= 300 else 200)
        for n in range(30)
        for at in range(0, 540, 60)
    ]
    result = report(audit_log(tmp_path, *polls))
    assert kinds(result) == [("errors", "major")]
    assert result["episodes"][0]["impact"]["failed"] == result["shifts"][0]["requests"] == 120


def test_a_routine_deletion_that_removes_many_pods_is_a_change(tmp_path):
    remover = "system:serviceaccount:kube-system:namespace-controller"
    calls = []
    for at in range(10, 600, 60):
        calls.append(call(at, "ci", "delete", "namespaces", f"n{at}", f"n{at}"))
        calls += [
            call(at + 5, remover, "delete", "pods", f"n{at}", f"p{n}", agent=MANAGER)
            for n in range(80 if at == 310 else 2)
        ]
    (change,) = report(audit_log(tmp_path, *calls))["changes"]
    assert change["text"] == "ci deleted namespaces/n310; Kubernetes then deleted 80 pods"


def test_a_node_that_stops_again_and_again_is_one_episode(tmp_path):
    heard = [at for at in range(0, 600, 10) if at % 200 < 130]
    result = report(audit_log(tmp_path, *renewals(heard), *map(marked, (170, 370))))
    (incident,) = (each for each in result["episodes"] if each["severity"] == "major")
    assert (incident["kind"], incident["occurrences"]) == ("lease_stopped", 2)
