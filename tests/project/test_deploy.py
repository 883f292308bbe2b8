import os
import shlex
import signal
import subprocess
import threading

import pytest
import yaml
from support import logs
from support.common import COMMAND, ROOT, running, values, wait_until, write
from support.kubernetes import cluster
from support.receivers import Answer

COLLECTIONS = {
    "daemonset.yaml": "/apis/apps/v1/namespaces/kube-system/daemonsets",
    "job.yaml": "/apis/batch/v1/namespaces/kube-system/jobs",
}


def container(name):
    return yaml.safe_load((ROOT / "deploy" / name).read_text())["spec"]["template"]["spec"][
        "containers"
    ][0]


def test_a_real_apiserver_takes_the_manifests_and_its_live_log_is_followed(http, tmp_path):
    with cluster(tmp_path) as (url, session, etcd, log):

        def create(name, text):
            query = {"fieldValidation": "Strict", "dryRun": "All"}
            headers = {"Content-Type": "application/yaml"}
            return session.post(url + COLLECTIONS[name], text, params=query, headers=headers)

        assert {path.name for path in (ROOT / "deploy").iterdir()} == set(COLLECTIONS)
        for name in COLLECTIONS:
            text = (ROOT / "deploy" / name).read_text()
            reply = create(name, text)
            assert (reply.status_code, reply.headers.get("Warning")) == (201, None), reply.text
            assert create(name, text.replace("readOnlyRoot", "readonlyRoot")).status_code == 400

        with running([*COMMAND, "send", log, "--follow", *http.flags]):
            etcd.send_signal(signal.SIGSTOP)
            threading.Timer(1, etcd.send_signal, [signal.SIGCONT]).start()
            reply = session.post(
                f"{url}/api/v1/namespaces/kube-system/configmaps",
                json={"metadata": {"name": "slow"}},
            )
            trace_id = reply.headers["Audit-Id"].replace("-", "")
            root, *_ = wait_until(
                lambda: [span for span in http.spans if span["traceId"] == trace_id]
            )
        assert (root["name"], values(root)["kapi2otel.cause"]) == ("Create configmaps", "etcd")


def test_the_daemonsets_arguments_follow_a_kubelets_log(http, tmp_path):
    path = "var/log/pods/kube-system_kube-apiserver-cp-1_0a1b/kube-apiserver/0.log"
    write(tmp_path, "2024-03-04T10:00:00Z stderr F " + logs.klog(logs.START, "hello"), path)
    write(tmp_path, logs.klog(logs.START, "not ours"), "var/log/pods/shop_web_0a1b/web/0.log")
    arguments = [
        argument.replace("/var/", "var/").replace("=/state/", "=").replace("$(NODE_NAME)", "cp-1")
        for argument in container("daemonset.yaml")["args"]
    ]
    with running([*COMMAND, *arguments, *http.flags], cwd=tmp_path):
        (record,) = wait_until(lambda: http.records)
    assert (record["resource"]["k8s.node.name"], record["resource"]["k8s.pod.name"]) == (
        "cp-1",
        "kube-apiserver-cp-1",
    )


def run_job(folder, receiver, index, directories):
    for node in ("cp-1", "cp-2", "lost+found"):
        write(folder / "archive" / node, logs.klog(logs.START, node))
    job = container("job.yaml")
    script = job["args"][0].replace("/archive/", "archive/").replace("/state/", "")
    script = script.replace("/opt/kapi2otel/bin/kapi2otel", shlex.join(COMMAND))
    env = {"JOB_COMPLETION_INDEX": str(index), "DIRECTORIES": str(directories)}
    env["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
    return subprocess.run([*job["command"], script], cwd=folder, env=os.environ | env).returncode


@pytest.mark.parametrize(
    ("index", "directories", "code", "sent"),
    [(0, 2, 0, ["cp-1"]), (1, 2, 0, ["cp-2"]), (2, 3, 2, []), (0, 1, 2, [])],
)
def test_each_index_of_the_job_sends_one_node_once(index, directories, code, sent, http, tmp_path):
    assert [run_job(tmp_path, http, index, directories) for _ in range(2)] == [code, code]
    assert [record["resource"]["service.instance.id"] for record in http.records] == sent


@pytest.mark.parametrize(("answer", "code"), [("broken", 1), ("invalid", 3)])
def test_the_job_is_retried_after_a_500_but_not_after_a_400(answer, code, http, tmp_path):
    http.answer = lambda call: Answer(answer)
    assert run_job(tmp_path, http, 0, 2) == code


def test_the_manifests_state_each_thing_alike():
    job = yaml.safe_load((ROOT / "deploy/job.yaml").read_text())["spec"]
    assert {"name": "DIRECTORIES", "value": str(job["completions"])} in container("job.yaml")["env"]
    pod = yaml.safe_load((ROOT / "deploy/daemonset.yaml").read_text())["spec"]["template"]["spec"]
    assert "nodeSelector" not in pod and "'operator': 'Exists'" in str(pod["affinity"])
