"""A loopback OTLP/HTTP receiver that counts what arrives.

Bodies are only stored while a program runs, so that counting them takes no core from it.
"""

import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Sink(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.bodies = tempfile.TemporaryFile()  # noqa: SIM115
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def take_counts(self):
        """Return the numbers of spans and log records since the last call."""
        spans = records = 0
        self.bodies.seek(0)
        for path, size in self.requests:
            body = self.bodies.read(size)
            if path == "/v1/traces":
                groups = ExportTraceServiceRequest.FromString(body).resource_spans
                spans += sum(len(scope.spans) for group in groups for scope in group.scope_spans)
            else:
                groups = ExportLogsServiceRequest.FromString(body).resource_logs
                records += sum(len(s.log_records) for group in groups for s in group.scope_logs)
        self.bodies.seek(0)
        self.bodies.truncate()
        self.requests = []
        return spans, records


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        with self.server.lock:
            self.server.bodies.write(body)
            self.server.requests.append((self.path, len(body)))
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format, *args):
        pass
