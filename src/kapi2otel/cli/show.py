"""`kapi2otel show`"""

import heapq
from functools import partial
from itertools import chain

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.display.printing import new_console
from kapi2otel.display.terminal_waterfalls import draw_waterfalls
from kapi2otel.display.waterfall import lay_out
from kapi2otel.errors import Error
from kapi2otel.model.entries import Wants
from kapi2otel.model.requests import Records, Request
from kapi2otel.pipeline.options import View


@click.command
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

    is_sought = bool(wanted or reading.options.select.where)
    reading.lists_fast_requests = is_sought
    wants = Wants(logs=False, fast_requests=is_sought, unfinished_requests=is_sought)
    found: list[Request] = []
    for output in reading.outputs(View(wants, partial(_candidates, wanted, is_sought, top))):
        found = _slowest([*found, *chain.from_iterable(output.products)], top)
    # What is no slow request to the server is drawn only if it was asked for, or is all there is.
    found = found if is_sought else [request for request in found if request.is_slow] or found
    if wanted and not found:
        raise Error(f"no request has an audit id or a trace id that begins with {wanted}.")
    if wanted and len({request.audit_id or request.trace_id for request in found}) > 1:
        reading.closing_lines.append(f"Several ids begin with {wanted}; the slowest are drawn.")
    draw_waterfalls(new_console(), [lay_out(each, every_span=bool(wanted)) for each in found])


def _candidates(wanted: str | None, is_sought: bool, top: int, records: Records) -> list[Request]:
    requests = [request for request in records.requests if is_sought or not request.is_stream]
    if wanted:
        in_hex = wanted.replace("-", "").lower() or wanted
        requests = [
            each
            for each in requests
            if each.audit_id.startswith(wanted)
            or (each.trace_id or each.audit_id.replace("-", "")).startswith(in_hex)
        ]
    return _slowest(requests, top)


def _slowest(requests: list[Request], top: int) -> list[Request]:
    """Return the slowest, each once though an access line and an audit event both tell of it."""
    kept: dict[object, Request] = {}
    for each in sorted(requests, key=_fullest_first):
        is_told_again = each.audit_id and not each.trace and (each.audit_id, each.path) in kept
        if not is_told_again:
            key = each.audit_id, each.path
            kept[id(each) if key in kept or not each.audit_id else key] = each
    return heapq.nsmallest(
        top,
        kept.values(),
        key=lambda each: (not each.is_slow, each.is_stream, -each.duration, each.start),
    )


def _fullest_first(request: Request) -> tuple[bool, bool, bool]:
    return request.trace is None, not request.has_ended, not request.is_audited
