"""A run over text that is already in memory."""

import time

from kapi2otel.model import LogRecord, Source, Trace
from kapi2otel.pipeline import probe
from kapi2otel.pipeline.options import Options, Rendering, unchanged
from kapi2otel.pipeline.run import Inputs, Run
from kapi2otel.pipeline.summary import Summary
from kapi2otel.read.discovery import RotatedSet
from kapi2otel.read.inputs import Input


def traces_in(text: str, options: Options) -> tuple[list[Trace], list[LogRecord]]:
    content = text.encode(errors="backslashreplace")
    found = Input("text", len(content), time.time(), lambda: iter([content] if content else []))
    sets = [RotatedSet("text", Source(), [found])]
    inputs = Inputs(sets, probe.examine(sets, options))
    run = Run(inputs, options, Rendering(unchanged, unchanged), Summary(lambda text: None))
    outputs = list(run.outputs())
    return (
        [trace.product for output in outputs for trace in output.traces],
        [record for output in outputs for records in output.records.values() for record in records],
    )
