"""`kapi2otel send`"""

from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.cli.sending import Sending, sending_options
from kapi2otel.delivery.state_file import StateFile
from kapi2otel.pipeline.deliver import send_all
from kapi2otel.pipeline.export import FROM_THE_STORE
from kapi2otel.pipeline.run import Run
from kapi2otel.survey.logs import watch_inputs


@click.command
@sending_options
@click.option(
    "--state",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Record here what was acknowledged, so that the same command carries on later.",
)
@click.option("--follow", is_flag=True, help="Keep reading as the files grow and rotate.")
@reading_command
def send(reading: Reading, state: Path | None, follow: bool, **given: Any) -> None:
    """Export spans, log records and metrics over OTLP, at their true times.

    The standard OTEL_EXPORTER_OTLP_* variables apply, for TLS and compression too.

    \b
    Examples:
      kapi2otel send apiserver.log
      kapi2otel send logs/ --protocol grpc --endpoint https://otlp.example.com:4317
      kapi2otel send /var/log/kube-apiserver.log --follow --state sent.json
    """

    pipes = [name for name in reading.arguments if name == "-" or Path(name).is_fifo()]
    if pipes and state:
        raise click.UsageError("--state needs files: a pipe cannot be read again.")
    if pipes and follow and pipes != reading.arguments:
        raise click.UsageError("--follow takes files and directories, or a pipe, but not both.")
    for signal in FROM_THE_STORE if state or follow else ():
        if signal in (given["signals"] or ()):
            raise click.UsageError(
                f"--signals {signal} needs the whole input in one run, so not --state or --follow."
            )
    if follow and reading.window.is_relative:
        raise click.UsageError(
            "With --follow the log has no end, so --since and --until need dates."
        )
    sending = Sending(reading, given, follow=follow)
    reading.protect([state])
    settings = reading.settings() | sending.settings()
    opened = StateFile(state, settings, reading.summary.notify) if state else nullcontext()
    with opened as state_file:
        if state_file:
            state_file.load()
        if follow and not pipes:
            inputs = watch_inputs(reading.arguments, reading.options, reading.summary.notify)
            reading.protect([state], inputs)
        else:
            inputs = reading.find_inputs(writing=[state])
        reading.complete_the_filters(inputs)
        store = reading.new_store() if sending.export.needs_a_store else None
        at_the_end = sending.export.from_the_store(store, reading.options, reading.summary)
        with sending.sender() as sender:
            run = Run(
                inputs,
                reading.options,
                sending.export.view(),
                reading.summary,
                prompt=True,
                state=state_file.resume_from(sender.may_take_logs) if state_file else None,
                stop=sending.stop,
                store=store,
            )
            send_all(
                chain(reading.watched(run), at_the_end),
                sender,
                sending.stop,
                max_rate=sending.max_rate,
                checkpoints=run.checkpoints,
                state=state_file,
            )
    sending.advise(reading.summary.first, reading.summary.last, live=follow, replayed=False)
