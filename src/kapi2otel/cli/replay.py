"""`kapi2otel replay`"""

import secrets
import time
from dataclasses import replace
from typing import Any

import click

from kapi2otel.cli import values
from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.cli.sending import Sending, sending_options
from kapi2otel.report.words import period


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
    from kapi2otel.pipeline.replay import Mover, as_models, last_time
    from kapi2otel.pipeline.run import Run
    from kapi2otel.pipeline.sending import send_all

    sending = Sending(reading, given)
    inputs = reading.find_inputs(rereadable=speed is None)
    options = replace(
        reading.options,
        id_salt=reading.options.id_salt + secrets.token_hex(8),
        jobs=1 if speed else reading.options.jobs,
    )
    ends_at = None if speed else last_time(inputs, options)
    run = Run(
        inputs,
        options,
        as_models(sending.rendering),
        reading.summary,
        prompt=True,
        paced=speed is not None,
        stop=sending.stop,
    )
    mover = Mover(sending.rendering)
    with sending.sender() as sender:
        if speed:
            outputs = mover.paced(reading.watched(run), speed, sending.stop)
        else:
            outputs = mover.shifted(reading.watched(run), time.time_ns() - (ends_at or 0))
        send_all(outputs, sender, sending.stop, max_rate=sending.max_rate)
    if mover.first and mover.last:
        reading.closing_lines.append(f"Replayed as {period(mover.first, mover.last)}.")
    sending.advise(mover.first, mover.last, live=speed is not None, replayed=True)
