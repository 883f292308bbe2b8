"""`kapi2otel convert`"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

import click

from kapi2otel.cli import values
from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.files import naming_failures, replacing
from kapi2otel.model.counts import SENT
from kapi2otel.otlp import jsonlines
from kapi2otel.otlp.batches import Batch, Batcher, Encoder, OtlpSignal
from kapi2otel.otlp.resources import Resources
from kapi2otel.pipeline.export import Export

_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


@click.command
@click.option("-o", "--output", type=_FILE, default="-", help="Where spans go. [default: stdout]")
@click.option("--logs-output", type=_FILE, help="Where log records go. [default: nowhere]")
@click.option("--metrics-output", type=_FILE, help="Where metrics go. [default: nowhere]")
@click.option(
    "--signals",
    type=values.SIGNALS,
    help="Any of traces, logs, episodes and metrics. "
    "[default: traces, and the others that are given a file]",
)
@reading_command
def convert(
    reading: Reading,
    output: Path,
    logs_output: Path | None,
    metrics_output: Path | None,
    signals: frozenset[str] | None,
) -> None:
    """Write OTLP/JSON Lines, one signal to a file.

    A file gets its name only once it is complete. Jaeger's UI can upload the spans.

    \b
    Example:
      kapi2otel convert apiserver.log -o spans.jsonl --logs-output logs.jsonl
    """

    chosen = set(signals or ["traces"])
    own_files: dict[OtlpSignal, Path | None] = {"logs": logs_output, "metrics": metrics_output}
    for signal, path in own_files.items():
        if signal in chosen and not path:
            nouns = f"{SENT[signal].noun.capitalize()}s"
            raise click.UsageError(
                f"{nouns} go to a file of their own: name it with --{signal}-output."
            )
        chosen |= {signal} if path else set()
    export = Export(Encoder("json", jsonlines.encode_trace, jsonlines.encode_record), chosen)
    store = reading.new_store() if export.needs_a_store else None
    read = reading.outputs(export.view(), writing=(output, *own_files.values()), store=store)
    outputs = chain(read, export.from_the_store(store, reading.options, reading.summary))
    resources = Resources(reading.resource_attributes)
    with ExitStack() as files:
        spans = files.enter_context(_writing_otlp(output, "traces", resources))
        records, points = (
            path and files.enter_context(_writing_otlp(path, signal, resources))
            for signal, path in own_files.items()
        )
        for batch in outputs:
            for encoded in batch.products:
                for trace in encoded.traces:
                    spans.add(trace)
                if records:
                    records.add(encoded.logs)
                if points and encoded.points:
                    points.add(encoded.points)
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
