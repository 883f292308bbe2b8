"""Printing log text as the Go libraries do."""

import json
import uuid
from datetime import datetime, timedelta

START = datetime(2024, 3, 4, 10, 0, 0)


def after(seconds, start=START):
    return start + timedelta(seconds=seconds)


def klog(time, text, level="I", caller="main.go:1"):
    return f"{level}{time:%m%d %H:%M:%S.%f}       1 {caller}] {text}\n"


def clock(time):
    return f"{time:%H:%M:%S.%f}"[:-3]


def audit_id(number):
    return str(uuid.UUID(int=number + 1, version=4))


def block(name, fields, start, total_ms, body=(), number=7, end=None):
    """`body` is the lines between the header and END, without their prefix."""
    total = (
        f"{total_ms}ms"
        if total_ms < 1000
        else f"{total_ms / 1000:.3f}".rstrip("0").rstrip(".") + "s"
    )
    header = f'"{name}" {fields}'.rstrip() + f" ({start:%d-%b-%Y} {clock(start)})"
    lines = [f"{header} (total time: {total_ms}ms):", *body, f"[{total}] [{total}] END"]
    text = "\n".join(f"Trace[{number}]: {line}" for line in lines)
    return klog(end or after(total_ms / 1000 + 0.0002, start), text, caller="trace.go:236")


def handler_fields(number, verb="GET", url="/api/v1/namespaces/a/pods/b", agent="demo/1.0"):
    return (
        f"accept:*/*,audit-id:{audit_id(number)},client:192.0.2.1,protocol:HTTP/2.0,"
        f"resource:{url.split('/')[-2]},scope:resource,url:{url},user-agent:{agent},verb:{verb}"
    )


def get(number, start, total_ms=600, **fields):
    step = f'---"About to write a response" {total_ms}ms ({clock(after(total_ms / 1000, start))})'
    return block("Get", handler_fields(number, **fields), start, total_ms, [step], number)


def access_line(
    number, end, latency_ms, status=200, verb="GET", uri="/api/v1/namespaces/a/pods/b", more=""
):
    pairs = f'verb="{verb}" URI="{uri}" latency="{latency_ms}ms" userAgent="demo/1.0"'
    text = (
        f'"HTTP" {pairs} audit-ID="{audit_id(number)}" srcIP="192.0.2.1:4711"{more} resp={status}'
    )
    return klog(end, text, caller="httplog.go:132")


def audit_event(number, start, total_ms, timings=None, **fields):
    event = {
        "kind": "Event",
        "apiVersion": "audit.k8s.io/v1",
        "auditID": audit_id(number),
        "stage": "ResponseComplete",
        "requestURI": "/api/v1/namespaces/a/pods/b",
        "verb": "get",
        "user": {"username": "alice"},
        "userAgent": "demo/1.0",
        "responseStatus": {"code": 200},
        **fields,
        "requestReceivedTimestamp": f"{start:%Y-%m-%dT%H:%M:%S.%f}Z",
        "stageTimestamp": f"{after(total_ms / 1000, start):%Y-%m-%dT%H:%M:%S.%f}Z",
        "annotations": {f"apiserver.latency.k8s.io/{k}": v for k, v in (timings or {}).items()},
    }
    return json.dumps(event, separators=(",", ":")) + "\n"


def joined_request(number, start):
    """A request of three entries that must be joined: storage block, handler and access line."""
    key = f"audit-id:{audit_id(number)},key:/pods/a/b,type:*core.Pod"
    return [
        block("GuaranteedUpdate etcd3", key, after(0.002, start), 590, number=2 * number),
        block("Update", handler_fields(number, "PUT"), start, 600, number=2 * number + 1),
        access_line(number, after(0.601, start), 602, verb="PUT"),
    ]


def busy_log(requests, first=0):
    """Requests 0.7 s apart, with ordinary lines between; no two entries are alike."""
    entries = []
    for number in range(first, first + requests):
        start = after(0.7 * number)
        entries += [klog(after(n / 100, start), f"line {number}.{n}") for n in range(4)]
        entries += joined_request(number, start) if number % 2 else [get(number, start)]
    return entries
