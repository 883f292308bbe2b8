"""`kapi2otel convert`"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

import click

from kapi2otel.cli import values
from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.delivery.files import naming_failures, replacing
from kapi2otel.otlp import jsonlines
from kapi2otel.otlp.batches import Batch, Batcher, Encoder, OtlpSignal
from kapi2otel.otlp.resources import Resources
from kapi2otel.pipeline.export import Export

_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command
@click.option("-o", "--output", type=_FILE, default="-", help="Where spans go. [default: stdout]")
@click.option("--logs-output", type=_FILE, help="Where log records go. [default: nowhere]")
@click.option(
    "--signals",
    type=values.SIGNALS,
    help="Any of traces, logs and episodes. [default: traces, and logs with --logs-output]",
)
@reading_command
def convert(
    reading: Reading, output: Path, logs_output: Path | None, signals: frozenset[str] | None
) -> None:
    """Write OTLP/JSON Lines, one signal to a file.

    A file gets its name only once it is complete. Jaeger's UI can upload the spans.

    \b
    Example:
      kapi2otel convert apiserver.log -o spans.jsonl --logs-output logs.jsonl
    """

    if signals and "logs" in signals and not logs_output:
        raise click.UsageError("Log records go to a file of their own: name it with --logs-output.")
    chosen = {*(signals or ["traces"]), *(["logs"] if logs_output else [])}
    export = Export(Encoder(jsonlines.encode_trace, jsonlines.encode_record), chosen)
    store = reading.new_store() if export.has_episodes else None
    read = reading.outputs(export.view(), writing=(output, logs_output), store=store)
    outputs = chain(read, export.episodes(store, reading.options, reading.summary))
    resources = Resources(reading.resource_attributes)
    with ExitStack() as files:
        spans = files.enter_context(_writing_otlp(output, "traces", resources))
        records = logs_output and files.enter_context(_writing_otlp(logs_output, "logs", resources))
        for batch in outputs:
            for encoded in batch.products:
                for trace in encoded.traces:
                    spans.add(trace)
                if records:
                    records.add(encoded.logs)
            if batch.is_quiet:
                spans.flush()


@contextmanager
def _writing_otlp(path: Path, signal: OtlpSignal, resources: Resources) -> Iterator[Batcher]:
    """Open a file for the encoded items of one signal."""
    with replacing(path) as file:

        def write(batch: Batch) -> None:
            with naming_failures(path):
                file.write(jsonlines.encode_line(signal, batch, resources))
                file.flush()

        batcher = Batcher(jsonlines.LINE_BYTES, write)
        yield batcher
        batcher.flush()
