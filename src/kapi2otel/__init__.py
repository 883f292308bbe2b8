"""Turn a kube-apiserver log into OpenTelemetry traces and log records. See docs/python.md."""

from kapi2otel.api import parse_block, read_log, read_report, read_requests, to_readable_spans
from kapi2otel.errors import BlockError, Error, InputError
from kapi2otel.model.records import LogRecord, Span, Trace

__all__ = [
    "BlockError",
    "Error",
    "InputError",
    "LogRecord",
    "Span",
    "Trace",
    "parse_block",
    "read_log",
    "read_report",
    "read_requests",
    "to_readable_spans",
]
