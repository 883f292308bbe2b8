"""One attempt over OTLP/gRPC."""

import re
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

from kapi2otel.delivery import replies
from kapi2otel.delivery.endpoints import Endpoint
from kapi2otel.delivery.replies import Outcome, Reply

_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}
_RETRYABLE = {
    *(StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED, StatusCode.ABORTED),
    *(StatusCode.OUT_OF_RANGE, StatusCode.UNAVAILABLE, StatusCode.DATA_LOSS),
    StatusCode.RESOURCE_EXHAUSTED,  # a Collector hands a 429 on as this, with no RetryInfo
}
# gRPC reports all of these as UNAVAILABLE; only its text tells them apart.
_SPEAKS_HTTP = re.compile(
    r"http1\.x server|Expected SETTINGS frame|Received http2 header with status"
)
_TLS_FAILURE = re.compile(
    r"SSL_ERROR_SSL|CERTIFICATE|TLSV1|peer name|Hostname Verif", re.IGNORECASE
)
_DROPPED = re.compile(r"Socket closed|reset by peer|End of TCP stream|Broken pipe", re.IGNORECASE)
_READY, _ = grpc.ChannelConnectivity.READY.value
_CONNECT_FAILURE = re.compile(r"failed to connect to all|DNS resolution|errors resolving")


class GrpcExporter(OTLPSpanExporter):
    """The OTLP exporter, made to take an encoded batch of any signal and return the reply."""

    def __init__(self, endpoint: Endpoint) -> None:
        files = (endpoint.ca_file, endpoint.key_file, endpoint.certificate_file)
        pems = [Path(path).read_bytes() if path else None for path in files]
        gzip = endpoint.compression == "gzip"
        # gRPC's own backoff grows to two minutes, during which every retry would fail unsent.
        options: Any = (("grpc.max_reconnect_backoff_ms", 1000),)
        if endpoint.is_loopback:
            options += (("grpc.enable_http_proxy", 0),)
        super().__init__(
            endpoint=endpoint.origin,
            insecure=not endpoint.origin.startswith("https:"),
            credentials=grpc.ssl_channel_credentials(*pems),
            timeout=endpoint.timeout,
            compression=grpc.Compression.Gzip if gzip else grpc.Compression.NoCompression,
            channel_options=options,
        )
        self._headers = tuple(endpoint.headers.items())  # by the specification's rules alone
        self._method = _METHODS[endpoint.signal]

    def attempt(self, request: bytes) -> Reply:
        channel: Any = self._channel
        try:
            export = channel.unary_unary(self._method)
            body = export(request, timeout=self._timeout, metadata=self._headers)
        except grpc.RpcError as error:
            if error.code() == StatusCode.DEADLINE_EXCEEDED:
                return replies.too_slow(self._timeout)
            # The public way to ask starts a thread that outlives the channel.
            is_connected = channel._channel.check_connectivity_state(False) == _READY
            return _read_failure(error, is_connected)
        return replies.read_success(body) or Reply(Outcome.FATAL, "its answer is not OTLP.")


def _read_failure(error: Any, is_connected: bool) -> Reply:
    code, details = error.code(), error.details() or ""
    reason = f"{code.name} {details}"
    retry_after = _retry_after(error)
    if code not in (StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED):
        if _SPEAKS_HTTP.search(details) and not re.search(r"status: (?:429|50[234])", details):
            return Reply(
                Outcome.FATAL,
                "it speaks HTTP, not gRPC. Use --protocol http/protobuf, or its gRPC port (4317).",
            )
    # A server that we did reach may pass on the words of its own client.
    if code == StatusCode.UNAVAILABLE and _CONNECT_FAILURE.search(details) and not is_connected:
        if _TLS_FAILURE.search(details):
            return Reply(Outcome.FATAL, f"TLS failed ({details[-200:]}). {replies.TLS_REMEDY}")
        outcome = Outcome.DROPPED if _DROPPED.search(details) else Outcome.UNREACHABLE
        return Reply(outcome, details.rpartition("last error: ")[2])
    if code in (StatusCode.RESOURCE_EXHAUSTED, StatusCode.OUT_OF_RANGE):
        if retry_after is None and replies.SAYS_TOO_LARGE.search(details):
            return Reply(Outcome.TOO_LARGE, reason)
    if replies.PASSES_ON_TOO_LARGE.search(details):
        return Reply(Outcome.TOO_LARGE, reason)
    if code in _RETRYABLE:
        return Reply(Outcome.TRY_AGAIN, reason, retry_after=retry_after)
    if code == StatusCode.UNAUTHENTICATED:
        return replies.unauthenticated(reason)
    if code == StatusCode.PERMISSION_DENIED:
        return replies.forbidden(reason)
    if code == StatusCode.UNIMPLEMENTED:
        return Reply(Outcome.NO_SUCH_SIGNAL, reason)
    return Reply(Outcome.INVALID if code == StatusCode.INVALID_ARGUMENT else Outcome.FAILED, reason)


def _retry_after(error: Any) -> float | None:
    trailer = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    info = RetryInfo()
    try:
        if any(detail.Unpack(info) for detail in Status.FromString(trailer).details):
            return float(info.retry_delay.ToNanoseconds()) / 1e9
    except DecodeError:
        pass
    return None
