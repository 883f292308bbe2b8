"""`kapi2otel replay`"""

import secrets
import time
from dataclasses import replace
from itertools import chain
from typing import Any

import click

from kapi2otel.cli import values
from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.cli.sending import Sending, sending_options
from kapi2otel.model.words import period
from kapi2otel.pipeline.options import as_they_are
from kapi2otel.stages.shift import Shift


@click.command(short_help="Export as send does, but moved to the present.")
@click.option(
    "--speed",
    type=values.POSITIVE,
    help="Start now and play the log this many times as fast as it happened.",
)
@sending_options
@reading_command
def replay(reading: Reading, speed: float | None, **given: Any) -> None:
    """Export as `send` does, but moved to the present, for backends that refuse or hide old data.

    All inputs move by one offset, so that the last entry is now. With --speed the gaps between
    requests shrink, while each trace keeps its own durations. The true time stays in
    kapi2otel.original_time, and each run has its own ids.

    \b
    Examples:
      kapi2otel replay apiserver.log
      kapi2otel replay apiserver.log --speed 60
    """
    from kapi2otel.pipeline.deliver import send_all
    from kapi2otel.pipeline.pacing import Pacer
    from kapi2otel.pipeline.run import Run, period_of

    sending = Sending(reading, given)
    inputs = reading.find_inputs(rereadable=speed is None)
    summary, stop = reading.summary, sending.stop
    options = replace(reading.options, id_salt=reading.options.id_salt + secrets.token_hex(8))
    export = sending.export
    if speed:
        view, pacer = export.view(as_they_are), Pacer(export.encoder, speed, stop)
        options = replace(options, jobs=1)
        unmoved = Run(inputs, options, view, summary, prompt=True, paced=True, stop=stop)
        with sending.sender() as sender:
            records = export.noted(reading.watched(unmoved))
            paced = pacer.paced(records, from_end_to_end=export.has_episodes)
            outputs = chain(paced, export.last_output(options, summary, pacer.moved))
            send_all(outputs, sender, stop, max_rate=sending.max_rate)
        first, last = pacer.first, pacer.last
    else:
        _, ends_at = period_of(inputs, options) or (0, 0)
        now = time.time_ns()
        options = replace(options, shift=Shift(now - ends_at, not_after=now))
        run = Run(inputs, options, export.view(), summary, prompt=True, stop=stop)
        with sending.sender() as sender:
            moved = export.outputs(reading.watched(run), options, summary)
            send_all(moved, sender, stop, max_rate=sending.max_rate)
        first, last = summary.first and summary.first + now - ends_at, now
    if first and last:
        reading.closing_lines.append(f"Replayed as {period(first, last)}.")
    sending.advise(first, last, live=speed is not None, replayed=True)
