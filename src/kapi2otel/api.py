"""The public functions. They import the stages when called, so that the package loads quickly."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from kapi2otel.errors import BlockError
from kapi2otel.model.records import LogRecord, Trace

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

    from kapi2otel.options import Options
    from kapi2otel.pipeline.summary import Summary
    from kapi2otel.survey.logs import Logs


def read_log(
    *inputs: str | os.PathLike[str],
    year: int | None = None,
    timezone: tzinfo | None = None,
    id_salt: str = "",
    where: str | Iterable[str] = (),
) -> Iterator[Trace | LogRecord]:
    """Yield the traces and log records of files, directories and bundles; `-` is standard input.

    `where` takes the conditions of `--where`, and raises ValueError for one that is not valid.
    Raises InputError if there is no log to read. Lesser problems go to the `kapi2otel` logger.
    """
    from kapi2otel.survey.logs import needs_a_first_reading

    found, options, summary = _found(inputs, year, timezone, id_salt, where)
    if needs_a_first_reading(found, options.select):
        from kapi2otel.pipeline.storing import completed_by_reading

        options = replace(options, select=completed_by_reading(found, options))
    yield from _read(found, options, summary)


def read_requests(
    *inputs: str | os.PathLike[str],
    year: int | None = None,
    timezone: tzinfo | None = None,
    id_salt: str = "",
    where: str | Iterable[str] = (),
) -> Iterator[dict[str, Any]]:
    """Yield the rows of `kapi2otel requests --json`. The arguments are those of `read_log`."""
    from kapi2otel.display.listing import as_records, each_request
    from kapi2otel.pipeline.storing import apply_filters, fill
    from kapi2otel.store.database import Store

    found, options, summary = _found(inputs, year, timezone, id_salt, where)
    with Store() as store:
        fill(store, found, options, summary)
        apply_filters(store, options, summary)
        yield from as_records(store, each_request())


def read_report(
    *inputs: str | os.PathLike[str],
    year: int | None = None,
    timezone: tzinfo | None = None,
    id_salt: str = "",
    where: str | Iterable[str] = (),
) -> dict[str, Any]:
    """Return the content of `kapi2otel report --json`. The arguments are those of `read_log`."""
    from kapi2otel.pipeline.storing import apply_filters, fill
    from kapi2otel.report.assemble import build_report
    from kapi2otel.report.model import InputFacts
    from kapi2otel.store.database import Store

    found, options, summary = _found(inputs, year, timezone, id_salt, where)
    with Store() as store:
        fill(store, found, options, summary)
        select = apply_filters(store, options, summary)
        facts = InputFacts("", summary.time_range(), summary.counts)
        return dict(json.loads(build_report(store, facts, select).as_json()))


def _found(
    inputs: Iterable[str | os.PathLike[str]],
    year: int | None,
    timezone: tzinfo | None,
    id_salt: str,
    where: str | Iterable[str],
) -> "tuple[Logs, Options, Summary]":
    from kapi2otel.filters.select import Select
    from kapi2otel.filters.where import Condition
    from kapi2otel.options import Options
    from kapi2otel.pipeline.summary import Summary
    from kapi2otel.survey.logs import find_inputs

    conditions = tuple(map(Condition.parse, [where] if isinstance(where, str) else where))
    select = Select(where=conditions)
    options = Options(year=year, timezone=timezone, id_salt=id_salt, select=select)
    summary = Summary(logging.getLogger("kapi2otel").warning)
    found = find_inputs([os.fspath(path) for path in inputs], options, summary.notify)
    return found, options, summary


def _read(inputs: "Logs", options: "Options", summary: "Summary") -> Iterator[Trace | LogRecord]:
    from kapi2otel.filters.divide import divide
    from kapi2otel.model.entries import Wants
    from kapi2otel.pipeline.options import View, as_they_are
    from kapi2otel.pipeline.run import Run

    for output in Run(inputs, options, View(Wants(), as_they_are), summary).outputs():
        for records in output.products:
            divide(records)
            yield from (log._replace(attributes=dict(log.attributes)) for log in records.logs)
            yield from (request.trace for request in records.requests if request.trace)


def parse_block(text: str, *, timezone: tzinfo | None = None, id_salt: str = "") -> Trace:
    """Return the trace of one Trace block, with or without its klog header.

    Raises BlockError unless the text is exactly one readable block.
    """
    from kapi2otel.options import Options
    from kapi2otel.pipeline.summary import Summary
    from kapi2otel.survey.logs import text_as_input

    options = Options(timezone=timezone, id_salt=id_salt)
    items = list(_read(text_as_input(text, options), options, Summary(lambda text: None)))
    traces = [item for item in items if isinstance(item, Trace)]
    leftovers = [item for item in items if isinstance(item, LogRecord)]
    if len(traces) != 1:
        raise BlockError(f"expected one readable Trace block, found {len(traces)}")
    if leftovers:
        raise BlockError(f"this is not part of the block: {leftovers[0].body[:100]!r}")
    return traces[0]


def to_readable_spans(
    trace: Trace, *, resource_attributes: Mapping[str, str] | None = None
) -> "list[ReadableSpan]":
    """Return a trace as SDK spans, to be passed to any SpanExporter's `export`."""
    from kapi2otel.otlp.resources import Resources
    from kapi2otel.otlp.sdk import readable_spans

    return readable_spans(trace, Resources(resource_attributes))
