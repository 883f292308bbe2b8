"""Answers that real backends give, and what they must not cost."""

import json
import socket
import threading
import time
from contextlib import suppress

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from support import logs
from support.common import EXAMPLE, free_port, read, run, write
from support.forked import short_waits
from support.receivers import Answer, GrpcReceiver

from kapi2otel.delivery import endpoints
from kapi2otel.delivery.grpc import GrpcExporter
from kapi2otel.delivery.http import HttpExporter
from kapi2otel.delivery.replies import Outcome


def attempt(receiver, answer):
    receiver.answer = lambda call: answer
    endpoint = endpoints.resolve("traces", base_url=receiver.url, protocol=receiver.protocol)
    return (GrpcExporter if receiver.protocol == "grpc" else HttpExporter)(endpoint).attempt(b"")


def test_logs_that_no_one_asked_for_never_cost_traces(receiver):
    receiver.answer = lambda call: Answer("forbidden" if call.signal == "logs" else "ok")
    assert "--signals traces" in run("send", EXAMPLE, *receiver.flags).stderr
    assert len(receiver.spans) == len(read(EXAMPLE).spans())


def test_nor_does_a_default_address_for_logs_where_nothing_listens(http):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{http.url}/v1/traces",
    }
    run("send", EXAMPLE, env=env, prepare=short_waits)
    assert len(http.spans) == len(read(EXAMPLE).spans())


def test_a_named_log_store_that_is_down_says_that_traces_wait(http):
    down = ["--logs-endpoint", f"http://127.0.0.1:{free_port()}/v1/logs", "--retry-for", "0.1s"]
    assert "--signals traces" in run("send", EXAMPLE, *http.flags, *down, code=1).stderr


@pytest.mark.parametrize(
    ("message", "verdict"),
    [
        ("stream '{a}' has structured metadata too large: '70000' bytes", Outcome.INVALID),
        ("span age exceeds the maximum", Outcome.INVALID),
        ("http: request body too large", Outcome.TOO_LARGE),
    ],
)
def test_only_a_400_about_the_whole_request_is_split(message, verdict, http):
    raw = (
        400,
        {"Content-Type": "application/octet-stream"},
        Status(message=message).SerializeToString(),
    )
    assert attempt(http, Answer(raw=raw))[:2] == (verdict, f"HTTP 400 {message}")


def test_batches_grow_back(http, tmp_path):
    log = write(tmp_path, "".join(logs.klog(logs.START, f"{n} {'x' * 2000}") for n in range(2500)))
    http.answer = lambda call: Answer("too large" if len(http.calls) <= 5 else "ok")
    run("send", log, *http.flags)
    assert len(http.records) == 2500
    assert max(call.size for call in http.calls[-5:]) > 3 * http.calls[5].size


def test_a_long_partial_success_is_read(http):
    reply = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 3, "error_message": "x" * 90_000}
    )
    raw = (200, {"Content-Type": "application/x-protobuf"}, reply.SerializeToString())
    assert attempt(http, Answer(raw=raw)).rejected == 3


def test_a_servers_own_unavailable_is_retried_whatever_it_says():
    with GrpcReceiver() as receiver:
        answer = Answer("unavailable", "failed to connect to all addresses: bad certificate")
        assert attempt(receiver, answer).outcome == Outcome.TRY_AGAIN


def test_the_timeout_is_for_the_whole_batch(monkeypatch):
    def drip(server):
        with server.accept()[0] as connection, suppress(OSError):
            for byte in b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n":
                connection.send(bytes([byte]))
                time.sleep(0.05)

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "300")
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, args=[server], daemon=True).start()
        endpoint = endpoints.resolve("traces", base_url=f"127.0.0.1:{server.getsockname()[1]}")
        reply = HttpExporter(endpoint).attempt(b"")
    assert (
        reply.outcome == Outcome.TRY_AGAIN and "300 ms (OTEL_EXPORTER_OTLP_TIMEOUT" in reply.reason
    )


def test_a_pause_that_is_too_long_is_named(http):
    http.answer = lambda call: Answer("throttled", retry_after=400)
    assert (
        "pause of 400 s" in run("send", EXAMPLE, *http.flags, "--signals", "traces", code=1).stderr
    )


@pytest.mark.parametrize(
    ("given", "protocol", "origin"),
    [
        ("localhost-gw.example.com:4318", "HTTP/PROTOBUF", "https://localhost-gw.example.com:4318"),
        ("127.example.com", "http/protobuf", "https://127.example.com"),
        ("localhost:4318", "http/protobuf", "http://localhost:4318"),
        ("[::1]:4318", "http/protobuf", "http://[::1]:4318"),
        ("dns:///collector:4317", "grpc", "https://collector:4317"),
    ],
)
def test_an_address_with_no_scheme_is_plain_only_on_loopback(given, protocol, origin):
    assert endpoints.resolve("traces", base_url=given, protocol=protocol).origin == origin


def test_spans_have_the_required_attributes_and_the_scope_a_version():
    spans = read(EXAMPLE).spans()
    assert {span.attributes["url.scheme"] for span in spans if span.kind == "server"} == {"https"}
    operations = {
        span.attributes["db.operation.name"]
        for span in spans
        if "db.system.name" in span.attributes
    }
    assert operations == {"List", "Txn"}
    scope = json.loads(run("convert", EXAMPLE).stdout)["resourceSpans"][0]["scopeSpans"][0]["scope"]
    assert f"{scope['name']} {scope['version']}\n" == run("--version").stdout
