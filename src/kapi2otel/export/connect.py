"""The adapter to opentelemetry-exporter-otlp, and the only module that knows its insides.

The exporters set the connections up. Their `export()` hides the server's reply and retries by its
own rules, so batches are sent on what they set up, not through them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kapi2otel.export.endpoints import Endpoint

if TYPE_CHECKING:
    import grpc


class HttpSetup(NamedTuple):
    url: str
    headers: dict[str, str]


def http_setup(endpoint: Endpoint) -> HttpSetup:
    """Learn how the exporter would post, by having it export nothing into a recording session."""
    import requests
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    recorded: list[requests.PreparedRequest] = []

    class Recorder(requests.Session):
        def __init__(self) -> None:
            super().__init__()
            self.trust_env = False  # or ~/.netrc would replace an Authorization header

        def send(self, request: requests.PreparedRequest, **_: Any) -> requests.Response:
            recorded.append(request)
            response = requests.Response()
            response.status_code = 200
            return response

    # Signals differ only in their URL, so the span exporter serves for both.
    with _without_variables():
        exporter = OTLPSpanExporter(
            endpoint=endpoint.url,
            headers=dict(endpoint.headers),
            compression=Compression(endpoint.compression),
            session=Recorder(),
        )
        exporter.export([])
    headers = {k: str(v) for k, v in recorded[0].headers.items() if k.lower() != "content-length"}
    return HttpSetup(recorded[0].url or endpoint.url, headers)


class GrpcSetup(NamedTuple):
    channel: "grpc.Channel"
    metadata: tuple[tuple[str, str], ...]


def grpc_setup(endpoint: Endpoint) -> GrpcSetup:
    import grpc
    from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter

    def read(path: str | None) -> bytes | None:
        return Path(path).read_bytes() if path else None

    files = (endpoint.ca_file, endpoint.key_file, endpoint.certificate_file)
    gzip = endpoint.compression == "gzip"
    # gRPC's own backoff grows to two minutes, during which every retry would fail unsent.
    options: Any = (("grpc.max_reconnect_backoff_ms", 1000),)
    if endpoint.is_loopback:
        options += (("grpc.enable_http_proxy", 0),)
    with _without_variables():
        exporter: Any = OTLPSpanExporter(
            endpoint=endpoint.origin,
            insecure=endpoint.origin.startswith("http:"),
            credentials=grpc.ssl_channel_credentials(*map(read, files)),
            headers=dict(endpoint.headers),
            compression=grpc.Compression.Gzip if gzip else grpc.Compression.NoCompression,
            channel_options=options,
        )
    return GrpcSetup(exporter._channel, tuple(exporter._headers))


@contextmanager
def _without_variables() -> Iterator[None]:
    """Hide the OTLP variables, which `endpoints` has read by the specification's rules."""
    hidden = {k: os.environ.pop(k) for k in list(os.environ) if k.startswith("OTEL_EXPORTER_OTLP_")}
    try:
        yield
    finally:
        os.environ.update(hidden)
