"""What came of one attempt to send a batch, in terms that both protocols share."""

import re
from enum import Enum, auto
from typing import NamedTuple, Protocol

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

# Only of the whole request. A text about one item's size is a refusal, and the rest was taken.
SAYS_TOO_LARGE = re.compile(
    r"(?:request|body|payload|request entity) (?:size )?(?:is )?too (?:large|big)"
    r"|message (?:after decompression )?larger than max|message length too large"
    r"|(?:body|payload) size exceeds",
    re.IGNORECASE,
)

# A Collector hands its backend's 413 on as a failure of its own, with these words.
PASSES_ON_TOO_LARGE = re.compile(r"HTTP Status Code 413\b")
TLS_REMEDY = (
    "Check http:// against https://. For a private CA set OTEL_EXPORTER_OTLP_CERTIFICATE, and for "
    "mTLS also OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE and OTEL_EXPORTER_OTLP_CLIENT_KEY."
)


class Outcome(Enum):
    ACCEPTED = auto()  # though perhaps not every item
    UNREACHABLE = auto()
    DROPPED = auto()  # it took the connection, and gave no answer
    TRY_AGAIN = auto()
    TOO_LARGE = auto()
    INVALID = auto()  # the server judged the data, and would judge it so again
    FAILED = auto()  # the server failed, in a way that the protocol says not to retry
    NO_SUCH_SIGNAL = auto()
    FATAL = auto()  # no other batch would fare better


class Reply(NamedTuple):
    outcome: Outcome
    reason: str = ""
    rejected: int = 0
    retry_after: float | None = None


class Transport(Protocol):
    def attempt(self, request: bytes) -> Reply: ...
    def shutdown(self) -> None: ...


def too_slow(seconds: float) -> Reply:
    limit = f"{seconds * 1000:g} ms (OTEL_EXPORTER_OTLP_TIMEOUT, in milliseconds)"
    return Reply(Outcome.TRY_AGAIN, f"it did not answer in time, which is {limit}")


def unauthenticated(reason: str) -> Reply:
    remedy = "Give valid credentials with --header or OTEL_EXPORTER_OTLP_HEADERS."
    return Reply(Outcome.FATAL, f"not authenticated ({reason}). {remedy}")


def forbidden(reason: str) -> Reply:
    remedy = "Check that the credentials and the tenant may write this signal."
    return Reply(Outcome.FATAL, f"not permitted ({reason}). {remedy}")


def read_success(body: bytes) -> Reply | None:
    """Read an export response; those of all signals have the same fields. None if it is not."""
    try:
        partial = ExportTraceServiceResponse.FromString(body).partial_success
    except DecodeError:
        return None
    return Reply(Outcome.ACCEPTED, partial.error_message, max(0, partial.rejected_spans))
