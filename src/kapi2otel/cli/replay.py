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
from kapi2otel.filters.shift import LONG_SILENCE, SHORTENED_SILENCE, TimeShift
from kapi2otel.model.words import counted, format_length, period
from kapi2otel.pipeline.deliver import send_all
from kapi2otel.pipeline.pacing import Pacer
from kapi2otel.pipeline.run import Run, periods_of


@click.command
@click.option(
    "--speed",
    type=values.POSITIVE,
    help="Start now and play the log this many times as fast as it happened.",
)
@sending_options
@reading_command
def replay(reading: Reading, speed: float | None, **given: Any) -> None:
    """Export as `send` does, but moved to the present, for backends that refuse or hide old data.

    The inputs are moved so that their last entry is now, and any gap of over ten minutes with no
    entry is shortened. With --speed they are played from now on. Each trace keeps its own
    durations, its true time is in kapi2otel.original_time, and each run has its own ids.

    \b
    Examples:
      kapi2otel replay apiserver.log
      kapi2otel replay apiserver.log --speed 60
    """

    sending = Sending(reading, given)
    inputs = reading.find_inputs(rereadable=speed is None)
    reading.complete_the_filters(inputs)
    summary, stop = reading.summary, sending.stop
    options = replace(reading.options, id_salt=reading.options.id_salt + secrets.token_hex(8))
    export = sending.export
    store = reading.new_store() if export.needs_a_store else None
    if speed:
        pacer, options = Pacer(export.encoder, speed, stop), replace(options, jobs=1)
        view = export.unencoded_view()
        unmoved = Run(
            inputs, options, view, summary, prompt=True, paced=True, stop=stop, store=store
        )
        with sending.sender() as sender:
            paced = pacer.paced(reading.watched(unmoved), from_end_to_end=export.needs_a_store)
            outputs = chain(paced, export.from_the_store(store, options, summary, pacer.moved))
            send_all(outputs, sender, stop, max_rate=sending.max_rate)
        first, last, silences = pacer.first, pacer.last, pacer.silences
    else:
        periods, last = periods_of(inputs, options), time.time_ns()
        shift = TimeShift.to_end_at(last, periods)
        run = Run(inputs, options, export.view(shift), summary, prompt=True, stop=stop, store=store)
        with sending.sender() as sender:
            outputs = chain(
                reading.watched(run), export.from_the_store(store, options, summary, shift.moved)
            )
            send_all(outputs, sender, stop, max_rate=sending.max_rate)
        first, silences = summary.first and shift.moved(summary.first), len(periods) - 1
    if silences > 0:
        longer, now = map(format_length, (LONG_SILENCE, SHORTENED_SILENCE))
        reading.closing_lines.append(
            f"Shortened {counted(silences, 'gap')} of over {longer} with no entry, to {now} each."
        )
    if first and last:
        reading.closing_lines.append(f"Replayed as {period(first, last)}.")
    sending.advise(first, last, live=speed is not None, replayed=True)
