"""`kapi2otel show`"""

from functools import partial
from itertools import chain

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.errors import Error
from kapi2otel.model.entries import FastRequests, Wants
from kapi2otel.model.records import Records, Request
from kapi2otel.pipeline.options import View


@click.command(short_help="Draw the slowest requests as waterfalls.")
@click.option(
    "--top", type=click.IntRange(1), metavar="N", default=5, help="How many to draw. [default: 5]"
)
@click.option(
    "--id", "wanted", metavar="ID", help="Draw the request whose audit or trace id begins so."
)
@reading_command
def show(reading: Reading, top: int, wanted: str | None) -> None:
    """Draw the slowest requests as waterfalls in the terminal.

    \b
    Examples:
      kapi2otel show apiserver.log --top 3
      kapi2otel show apiserver.log --id 868f6592
    """
    from kapi2otel.report import terminal
    from kapi2otel.report.analyses.slowest import Slowest
    from kapi2otel.report.waterfall import lay_out

    # What is no request to the server is drawn only if there is nothing else.
    requests, others = Slowest(top), Slowest(top)
    fast = FastRequests.KEPT if wanted else FastRequests.DROPPED
    view = View(Wants(logs=False, fast_requests=fast), partial(_candidates, wanted))
    for output in reading.outputs(view):
        for request in chain.from_iterable(output.products):
            (requests if wanted or request.is_slow else others).consider(request)
    found = requests.requests() or others.requests()
    if wanted and not found:
        raise Error(f"no request has an audit id or a trace id that begins with {wanted}.")
    if wanted and len({request.trace_id for request in found}) > 1:
        reading.closing_lines.append(f"Several ids begin with {wanted}; the slowest are drawn.")
    waterfalls = [lay_out(request, every_span=bool(wanted)) for request in found]
    terminal.draw_waterfalls(terminal.new_console(), waterfalls)


def _candidates(wanted: str | None, records: Records) -> list[Request]:
    if not wanted:
        return [request for request in records.requests if not request.is_stream]
    in_hex = wanted.replace("-", "").lower() or wanted
    return [
        request
        for request in records.requests
        if request.trace_id.startswith(in_hex) or request.audit_id.startswith(wanted)
    ]
