"""The public functions. They import the stages when called, so that the package loads quickly."""

import logging
import os
from collections.abc import Iterator, Mapping
from datetime import tzinfo
from typing import TYPE_CHECKING

from kapi2otel.errors import BlockError
from kapi2otel.model import LogRecord, Trace

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


def read_log(
    *inputs: str | os.PathLike[str],
    year: int | None = None,
    timezone: tzinfo | None = None,
    id_salt: str = "",
) -> Iterator[Trace | LogRecord]:
    """Yield the traces and log records of files, directories and bundles; `-` is standard input.

    Raises InputError if there is no log to read. Lesser problems go to the `kapi2otel` logger.
    """
    from kapi2otel.pipeline.options import Options, Rendering, unchanged
    from kapi2otel.pipeline.run import Run, find_inputs
    from kapi2otel.pipeline.summary import Summary

    options = Options(year=year, timezone=timezone, id_salt=id_salt)
    summary = Summary(logging.getLogger("kapi2otel").warning)
    found = find_inputs([os.fspath(path) for path in inputs], options, summary)
    for output in Run(found, options, Rendering(unchanged, unchanged), summary).outputs():
        for records in output.records.values():
            yield from records
        for trace in output.traces:
            yield trace.product


def parse_block(text: str, *, timezone: tzinfo | None = None, id_salt: str = "") -> Trace:
    """Return the trace of one Trace block, with or without its klog header.

    Raises BlockError unless the text is exactly one readable block.
    """
    from kapi2otel.pipeline.options import Options
    from kapi2otel.pipeline.text import traces_in

    traces, leftovers = traces_in(text, Options(timezone=timezone, id_salt=id_salt))
    if len(traces) != 1:
        raise BlockError(f"expected one readable Trace block, found {len(traces)}")
    if leftovers:
        raise BlockError(f"this is not part of the block: {leftovers[0].body[:100]!r}")
    return traces[0]


def to_readable_spans(
    trace: Trace, *, resource_attributes: Mapping[str, str] | None = None
) -> "list[ReadableSpan]":
    """Return a trace as SDK spans, to be passed to any SpanExporter's `export`."""
    from kapi2otel.export.resources import Resources
    from kapi2otel.export.sdk import readable_spans

    return readable_spans(trace, Resources(resource_attributes))
