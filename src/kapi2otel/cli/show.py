"""`kapi2otel show`"""

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.errors import Error
from kapi2otel.model.entries import Wants
from kapi2otel.model.records import Request
from kapi2otel.pipeline.options import View, as_they_are


@click.command(short_help="Draw the slowest requests as waterfalls.")
@click.option(
    "--top", type=click.IntRange(1), metavar="N", default=5, help="How many to draw. [default: 5]"
)
@click.option("--id", "wanted", metavar="ID", help="Draw the request with this audit or trace id.")
@reading_command
def show(reading: Reading, top: int, wanted: str | None) -> None:
    """Draw the slowest requests as waterfalls in the terminal.

    \b
    Examples:
      kapi2otel show apiserver.log --top 3
      kapi2otel show apiserver.log --id 868f6592-a0b0-4fba-af24-fa4e5b46bdd1
    """
    from kapi2otel.report import terminal
    from kapi2otel.report.analyses.slowest import Slowest
    from kapi2otel.report.waterfall import lay_out

    slowest = Slowest(top)
    for output in reading.outputs(View(Wants(logs=False), as_they_are)):
        for records in output.products:
            for request in records.requests:
                if _has_id(request, wanted) if wanted else not request.is_stream:
                    slowest.consider(request)
    if wanted and not slowest.requests():
        raise Error(f"no trace has the id {wanted}. Only requests of 500 ms or more have one.")
    waterfalls = [lay_out(request, every_span=bool(wanted)) for request in slowest.requests()]
    terminal.draw_waterfalls(terminal.new_console(), waterfalls)


def _has_id(request: Request, wanted: str) -> bool:
    return request.trace_id == wanted.replace("-", "").lower() or request.audit_id == wanted
