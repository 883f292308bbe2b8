"""A real Jaeger 1.31 on loopback. It predates OTLP, so a bridge speaks its own gRPC API to it."""

import json
import struct
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import grpc

from support.common import free_port, is_listening, program, running, wait_until
from support.receivers import Answer, HttpReceiver

LISTENERS = [
    *("admin.http.host-port", "collector.grpc-server.host-port", "collector.http-server.host-port"),
    *("http-server.host-port", "query.grpc-server.host-port", "query.http-server.host-port"),
    *(
        f"processor.{name}.server-host-port"
        for name in ("jaeger-binary", "jaeger-compact", "zipkin-compact")
    ),
]
KINDS = {1: "internal", 2: "server", 3: "client"}


# Field numbers are those of model.proto in jaeger-idl.
def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value % 2**64)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def tag(key, value):
    kind = [str, bool, int, float].index(type(value))
    return field(1, key) + field(2, kind) + field(3 + kind, value)


def nanoseconds(time):
    return field(1, time // 10**9) + field(2, time % 10**9)


def follows_from(link):
    ids = field(1, bytes.fromhex(link["traceId"])) + field(2, bytes.fromhex(link["spanId"]))
    return ids + field(3, 1)


def jaeger_span(span):
    trace_id, start = bytes.fromhex(span["traceId"]), int(span["startTimeUnixNano"])
    tags = {"span.kind": KINDS[span["kind"]]} | ({"error": True} if span["status"] else {})
    for pair in span["attributes"]:
        ((kind, value),) = pair["value"].items()
        tags[pair["key"]] = {"intValue": int, "doubleValue": float}.get(kind, type(value))(value)
    process = [
        field(2, tag(*pair)) for pair in span["resource"].items() if pair[0] != "service.name"
    ]
    parent = span.get("parentSpanId")
    parts = [
        field(1, trace_id) + field(2, bytes.fromhex(span["spanId"])) + field(3, span["name"]),
        field(4, field(1, trace_id) + field(2, bytes.fromhex(parent))) if parent else b"",
        *(field(4, follows_from(link)) for link in span.get("links", [])),
        field(6, nanoseconds(start)) + field(7, nanoseconds(int(span["endTimeUnixNano"]) - start)),
        *(field(8, tag(*pair)) for pair in tags.items()),
        field(10, field(1, span["resource"]["service.name"]) + b"".join(process)),
    ]
    return b"".join(parts)


class Jaeger:
    def __init__(self, bridge, ui_url):
        self.bridge, self.ui_url = bridge, ui_url
        self.flags = [*bridge.flags, "--ui-url", ui_url]

    def search(self, **query):
        with build_opener(ProxyHandler({})).open(
            f"{self.ui_url}/api/traces?{urlencode(query)}"
        ) as reply:
            return json.load(reply)["data"] or []

    def wait_for_what_was_sent(self):
        def stored():
            found = {
                (span["traceID"], span["spanID"])
                for service in {span["resource"]["service.name"] for span in self.bridge.spans}
                for trace in self.search(service=service, start=1, limit=10_000, end=2**52)
                for span in trace["spans"]
            }
            return len(found) == len(self.bridge.spans)

        wait_until(stored, "Jaeger to store the spans")


@contextmanager
def jaeger():
    ports = {listener: free_port() for listener in LISTENERS}
    command = [
        program("jaeger-all-in-one"),
        *(f"--{name}=127.0.0.1:{port}" for name, port in ports.items()),
    ]
    collector, ui = ports["collector.grpc-server.host-port"], ports["query.http-server.host-port"]
    with (
        running(command, env={"JAEGER_DISABLED": "true"}, stderr=subprocess.DEVNULL),
        grpc.insecure_channel(f"127.0.0.1:{collector}", [("grpc.enable_http_proxy", 0)]) as channel,
        HttpReceiver() as bridge,
    ):

        def answer(call):
            if call.signal == "logs":
                return Answer("no such signal")
            batch = b"".join(field(1, jaeger_span(span)) for span in call.items)
            channel.unary_unary("/jaeger.api_v2.CollectorService/PostSpans")(field(1, batch))
            return Answer()

        bridge.answer = answer
        wait_until(lambda: is_listening(collector) and is_listening(ui), "Jaeger")
        yield Jaeger(bridge, f"http://127.0.0.1:{ui}")
