"""`kapi2otel requests`"""

import sys
from functools import partial

import click

from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.model.entries import FastRequests, Wants
from kapi2otel.pipeline.options import View


@click.command(short_help="List every request, as a table, CSV or JSON Lines.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@reading_command
def requests(reading: Reading, as_csv: bool, as_json: bool) -> None:
    """Print one row for each request in the input, fast ones too.

    Rows come as they are read, so sort by time if the order matters. Those of requests that had
    not ended come last, and have no duration.

    \b
    Examples:
      kapi2otel requests audit.log --where status=5xx --since 12:16 --until 12:18
      kapi2otel requests logs/ --csv > requests.csv
    """
    from kapi2otel.pipeline.unfinished import Unfinished
    from kapi2otel.report.request_rows import Form, header_of, render_requests

    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    form: Form = "csv" if as_csv else "json" if as_json else "table"
    wants = Wants(logs=False, fast_requests=FastRequests.KEPT, unfinished_requests=True)
    reading.lists_fast_requests = True
    outputs = reading.outputs(View(wants, partial(render_requests, form)))
    unfinished = Unfinished()
    write = sys.stdout.buffer.write  # UTF-8, whatever the terminal's own encoding
    write(header_of(form).encode())
    for output in outputs:
        for rows in output.products:
            write(unfinished.ended_of(rows).encode())
        if output.is_quiet:
            sys.stdout.buffer.flush()
    for text in unfinished.rest():
        write(text.encode())
