"""Loopback OTLP receivers that can be told to misbehave, alike for both protocols."""

import base64
import gzip
import json
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
from google.protobuf.json_format import MessageToDict
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2

from support.common import flatten, points_of

REQUESTS = {
    "traces": trace_service_pb2.ExportTraceServiceRequest,
    "logs": logs_service_pb2.ExportLogsServiceRequest,
    "metrics": metrics_service_pb2.ExportMetricsServiceRequest,
}
Code = grpc.StatusCode
STATUSES = {
    "throttled": (429, Code.RESOURCE_EXHAUSTED),
    "unavailable": (503, Code.UNAVAILABLE),
    "invalid": (400, Code.INVALID_ARGUMENT),
    "broken": (500, Code.INTERNAL),
    "too large": (413, Code.RESOURCE_EXHAUSTED),
    "unauthenticated": (401, Code.UNAUTHENTICATED),
    "forbidden": (403, Code.PERMISSION_DENIED),
    "no such signal": (404, Code.UNIMPLEMENTED),
}


class Answer(NamedTuple):
    kind: str = "ok"  # or "dropped", or a key of STATUSES
    message: str = ""
    rejected: int = 0
    retry_after: int | None = None
    delay: float = 0
    raw: tuple | None = None  # an HTTP status, headers and body


class Call(NamedTuple):
    signal: str
    size: int
    items: list
    headers: dict
    time: float


def to_json(message):
    """The specification's JSON: protobuf's own, but with hex ids and integer enums."""

    def hex_ids(node):
        ids = node.keys() & {"traceId", "spanId", "parentSpanId"}
        return node | {key: base64.b64decode(node[key]).hex() for key in ids}

    return json.loads(
        json.dumps(MessageToDict(message, use_integers_for_enums=True)), object_hook=hex_ids
    )


class Receiver:
    def __init__(self, tls=None):
        """`tls` is a trustme certificate, and a CA if clients must show a certificate."""
        self.tls, self.port = tls, 0
        self.answer = lambda call: Answer()
        self.forget()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    @property
    def flags(self):
        return ["--endpoint", self.url, "--protocol", self.protocol]

    def receive(self, signal, body, headers):
        request = to_json(REQUESTS[signal].FromString(body))
        items = flatten([request]) + points_of([request])
        call = Call(signal, len(body), items, headers, time.time())
        self.calls.append(call)
        answer = self.answer(call)
        time.sleep(answer.delay)
        if answer.kind == "ok" and not answer.raw:
            kept = {"traces": self.spans, "logs": self.records, "metrics": self.points}[signal]
            kept.extend(items[answer.rejected :])
        return answer

    def forget(self):
        self.calls, self.spans, self.records, self.points = [], [], [], []


def _success(answer):
    # Both signals' responses are alike on the wire. Tempo, too, sends an empty partial_success.
    partial_success = {"rejected_spans": answer.rejected, "error_message": answer.message}
    return trace_service_pb2.ExportTraceServiceResponse(
        partial_success=partial_success
    ).SerializeToString()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        super().setup()
        self.server.connections.append(self.connection)

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            return
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        headers = {key.lower(): value for key, value in self.headers.items()} | {":path": self.path}
        signal = self.path.partition("?")[0].rpartition("/")[2]
        answer = self.server.receiver.receive(signal, body, headers)
        headers = {"Content-Type": "application/x-protobuf"}
        if answer.kind == "dropped":
            self.close_connection = True
            return
        if answer.raw:
            status, headers, body = answer.raw
        elif answer.kind == "ok":
            status, body = 200, _success(answer)
        else:
            status = STATUSES[answer.kind][0]
            body = status_pb2.Status(message=answer.message).SerializeToString()
            if answer.retry_after is not None:
                headers["Retry-After"] = answer.retry_after
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format, *args):
        pass


class HttpReceiver(Receiver):
    protocol = "http/protobuf"

    def start(self):
        server = self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        server.receiver, server.connections = self, []
        server.handle_error = lambda *_: None  # clients are killed on purpose
        if self.tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls[0].configure_cert(context)
            if self.tls[1]:
                self.tls[1].configure_trust(context)
                context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        self.port = server.server_port
        threading.Thread(target=partial(server.serve_forever, 0.02), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._server.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class GrpcReceiver(Receiver):
    protocol = "grpc"

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(4))
        for signal, service in {
            "traces": "trace.v1.TraceService",
            "logs": "logs.v1.LogsService",
            "metrics": "metrics.v1.MetricsService",
        }.items():
            export = grpc.unary_unary_rpc_method_handler(partial(self._export, signal))
            name = f"opentelemetry.proto.collector.{service}"
            self._server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(name, {"Export": export})]
            )
        address = f"127.0.0.1:{self.port}"
        if self.tls:
            certificate, client_ca = self.tls
            credentials = grpc.ssl_server_credentials(
                [(certificate.private_key_pem.bytes(), certificate.cert_chain_pems[0].bytes())],
                root_certificates=client_ca and client_ca.cert_pem.bytes(),
                require_client_auth=bool(client_ca),
            )
            self.port = self._server.add_secure_port(address, credentials)
        else:
            self.port = self._server.add_insecure_port(address)
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def _export(self, signal, body, context):
        answer = self.receive(signal, body, dict(context.invocation_metadata()))
        if answer.kind == "ok":
            return _success(answer)
        if answer.kind == "dropped":
            return context.cancel()
        if answer.retry_after is not None:
            status = status_pb2.Status()
            status.details.add().Pack(
                error_details_pb2.RetryInfo(retry_delay={"seconds": answer.retry_after})
            )
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        return context.abort(STATUSES[answer.kind][1], answer.message)
