"""Telling which program wrote a log that no path or envelope names."""

import re

from kapi2otel.formats import etcd, klog
from kapi2otel.model.places import APISERVER, ETCD

# The first that is found wins. k3s runs the others in its own process, so it comes before them.
_SIGNS = {
    "k3s": r'(?:msg="|\] )Starting k3s |msg="Running kube-apiserver |k3s is up and run',
    "rke2": r'msg="Starting rke2 ',
    APISERVER: r"[ /](?:httplog|instance|storage_scheduling|apf_controller|cacher)\.go:\d"
    r'|[ ,]url:/api|"etcd-client"|etcd3"',
    ETCD: etcd.SIGN,
    "kube-controller-manager": r"[ /](?:controllermanager|garbagecollector|replica_set"
    r"|node_lifecycle_controller|deployment_controller|resource_quota_monitor)\.go:\d",
    "kube-scheduler": r"Starting Kubernetes Scheduler|[ /](?:schedule_one|scheduler)\.go:\d"
    r'|: "Scheduling[ "]',
    "kubelet": r"[ /](?:kubelet|kubelet_node_status|kuberuntime_manager|pod_workers)\.go:\d",
    "kube-proxy": r"[ /](?:proxier|server_others)\.go:\d",
}
# Any server that is built on the apiserver's library may log these, so they are asked last.
_LIKELY_THE_APISERVER = re.compile(
    r"[ /](?:alloc|dispatcher|storage_rbac|handler_proxy|\w*available_controller|crd_finalizer"
    r"|genericapiserver)\.go:\d|quota admission added evaluator|external host was not specified"
    r"|apiserver (?:received an error|was unable to)|[Pp]ost-timeout activity|abort while handling"
    r"|Unable to authenticate the request|createTransport failed.{0,80}:2379|\] etcdserver: "
)
_KLOG = re.compile(klog.HEADER)
_PATTERNS = {component: re.compile(sign) for component, sign in _SIGNS.items()}


def component_in(text: str) -> str:
    """Return the program that a sample of a log is plainly from, or nothing."""
    found = next((name for name, pattern in _PATTERNS.items() if pattern.search(text)), "")
    if found == ETCD and _KLOG.search(text):  # each line of a mixed log is judged by itself
        return APISERVER
    return found or (APISERVER if _LIKELY_THE_APISERVER.search(text) else "")
