"""The sending options, and the frame around a delivery, that `send` and `replay` share."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from kapi2otel.cli import advice, values
from kapi2otel.cli.output import say
from kapi2otel.cli.reading import Reading, with_options
from kapi2otel.cli.reading_options import Command
from kapi2otel.delivery import endpoints
from kapi2otel.delivery.sender import Sender
from kapi2otel.errors import Error
from kapi2otel.model.counts import Count
from kapi2otel.model.places import OWN_SERVICE, Source
from kapi2otel.otlp import protobuf
from kapi2otel.otlp.batches import Encoder, OtlpSignal
from kapi2otel.otlp.resources import Resources
from kapi2otel.pipeline.export import Export
from kapi2otel.sources.inputs import Stop

_OPTIONS: list[Callable[[Command], Command]] = [
    click.option(
        "--endpoint",
        metavar="URL",
        help="The OTLP base URL. [default: http://localhost:4318, or port 4317 for gRPC]",
    ),
    click.option(
        "--protocol",
        type=click.Choice([endpoints.HTTP, endpoints.GRPC], case_sensitive=False),
        help=f"[default: {endpoints.HTTP}]",
    ),
    click.option(
        "--header",
        type=values.PAIR,
        multiple=True,
        help="A header for --endpoint. May be repeated.",
    ),
    click.option(
        "--logs-endpoint",
        metavar="URL",
        help="A full OTLP/HTTP URL for log records, such as http://localhost:3100/otlp/v1/logs.",
    ),
    click.option(
        "--logs-header",
        type=values.PAIR,
        multiple=True,
        help="A header for log records. May be repeated.",
    ),
    click.option(
        "--metrics-endpoint",
        metavar="URL",
        help="A full OTLP/HTTP URL for metrics, such as "
        "http://localhost:9090/api/v1/otlp/v1/metrics.",
    ),
    click.option(
        "--signals",
        type=values.SIGNALS,
        help="Any of traces, logs, episodes and metrics. [default: traces,logs]",
    ),
    click.option(
        "--retry-for",
        type=values.SECONDS,
        help="How long to retry a batch. [default: 5m; with --follow, for ever]",
    ),
    click.option("--max-rate", type=values.POSITIVE, help="The most traces to send in a second."),
    click.option(
        "--ui-url",
        type=values.URL,
        metavar="URL",
        help="Jaeger's UI, for the links. [default: port 16686 of a loopback endpoint]",
    ),
    click.option(
        "--grafana-url",
        type=values.URL,
        metavar="URL",
        help="A Grafana that has the bundled dashboard, for a link to the log's time.",
    ),
]


_IF_JAEGER = "If the backend is Jaeger (otherwise see --ui-url):"


def sending_options(command: Command) -> Command:
    return with_options(_OPTIONS, command)


class Sending:
    def __init__(self, reading: Reading, given: dict[str, Any], *, follow: bool = False) -> None:

        self._reading, self._follow = reading, follow
        self._ui_url: str | None = given["ui_url"]
        self._grafana_url: str | None = given["grafana_url"]
        self._retry_for = math.inf if follow and given["retry_for"] is None else given["retry_for"]
        self.max_rate: float | None = given["max_rate"]
        self.stop = Stop()
        self._seconds = 0.0
        chosen: frozenset[Any] = given["signals"] or frozenset(["traces", "logs"])
        if given["metrics_endpoint"] and "metrics" not in chosen:
            raise click.UsageError("Metrics are sent only if --signals names them.")
        signals: set[OtlpSignal] = {"traces" if name == "episodes" else name for name in chosen}
        own = {
            "logs": {"own_url": given["logs_endpoint"], "own_headers": dict(given["logs_header"])},
            "metrics": {"own_url": given["metrics_endpoint"]},
        }
        try:
            self._endpoints = {
                name: endpoints.resolve(
                    name,
                    base_url=given["endpoint"],
                    protocol=given["protocol"],
                    headers=dict(given["header"]),
                    **own.get(name, {}),
                )
                for name in sorted(signals)
            }
        except endpoints.SettingError as error:
            raise click.UsageError(str(error)) from None
        logs = self._endpoints.get("logs")
        self._logs_are_optional = given["signals"] is None and not (logs and logs.is_own)
        self.export = Export(
            Encoder("protobuf", protobuf.encode_trace, protobuf.encode_record), chosen
        )

    def settings(self) -> dict[str, str]:
        """Return where each signal goes, for the state file."""
        return {f"the endpoint for {signal}": to.shown for signal, to in self._endpoints.items()}

    @contextmanager
    def sender(self) -> Iterator[Sender]:
        """Open the connections. The first Ctrl-C or SIGTERM then asks for an orderly stop."""

        reading = self._reading
        sender = Sender(
            self._endpoints,
            Resources(reading.resource_attributes),
            reading.summary.notify,
            self.stop,
            retry_for=self._retry_for,
            logs_are_optional=self._logs_are_optional,
            follows=self._follow,
        )
        reading.has_sent = True
        began = time.monotonic()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)
        try:
            yield sender
        except Error:
            with suppress(Error):
                sender.finish()  # so that the counts are those of what was sent
            raise
        else:
            sender.finish()
        finally:
            reading.summary.counts.update(sender.counts)
            self._seconds = time.monotonic() - began

    def _on_signal(self, number: int, frame: object) -> None:
        if self.stop.is_requested():
            raise KeyboardInterrupt
        self.stop.request()
        # SIGTERM is how a follower is meant to end.
        self._reading.was_interrupted = not (self._follow and number == signal.SIGTERM)

    def advise(self, first: int | None, last: int | None, *, live: bool, replayed: bool) -> None:
        """Say where the traces are, and what a backend with default settings may do to them.

        `live` means that each trace was sent while it was fresh.
        """
        reading, endpoint = self._reading, self._endpoints.get("traces")
        summary = reading.summary
        if not (endpoint and first and last and summary.counts[Count.ACCEPTED_SPANS]):
            return

        source = Source(component=next(iter(summary.services.most_common(1)), (OWN_SERVICE,))[0])
        service = Resources(reading.resource_attributes).attributes(source)["service.name"]
        ui_url = self._ui_url or advice.likely_ui(endpoint)
        search = advice.Search(ui_url or "", service)
        if self._grafana_url:
            reading.closing_lines.append(advice.dashboard_link(self._grafana_url, first, last))
        elif ui_url:
            reading.closing_lines.append("In Jaeger:" if self._ui_url else _IF_JAEGER)
            reading.closing_lines += advice.links(search, (first, last), summary.slowest)
            reading.closing_lines += advice.incident_links(ui_url, self.export.incidents)
        else:
            reading.closing_lines += advice.ids_alone(summary.slowest)
        # A user who names Jaeger's UI has no Tempo, and for any other it is not the first news.
        age = 0 if live or self._ui_url else time.time_ns() - first
        reading.closing_lines += advice.too_old_for_tempo(age, last - first, replayed=replayed)
        for warning in advice.too_many(summary.counts[Count.TRACES], self._seconds):
            say(f"warning: {warning}")
