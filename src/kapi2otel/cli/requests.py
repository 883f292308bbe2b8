"""`kapi2otel requests`"""

import sys
from pathlib import Path

import click

from kapi2otel.cli import values
from kapi2otel.cli.reading import Reading, reading_command
from kapi2otel.cli.storing import STORE_OPTION, stored
from kapi2otel.display import listing
from kapi2otel.files import replacing
from kapi2otel.pipeline.storing import FOR_A_REPORT


@click.command
@click.option(
    "--by",
    type=values.GROUP_KEYS,
    metavar="KEY[,KEY...]",
    help="Print a row for each group, with its counts and percentiles. "
    "The keys are those of --where.",
)
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.option(
    "--parquet",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write the rows to this file as Parquet.",
)
@STORE_OPTION
@reading_command
def requests(
    reading: Reading,
    by: list[str] | None,
    as_csv: bool,
    as_json: bool,
    parquet: Path | None,
    store_file: Path | None,
) -> None:
    """Print one row for each request in the input, fast ones too, in order of time.

    Requests that had not ended come last, and have no duration. --by does not count them.

    \b
    Examples:
      kapi2otel requests audit.log --where status=5xx --since 12:16 --until 12:18
      kapi2otel requests logs/ --where name=web-7d4b9-x2x5k --store logs.store
      kapi2otel requests logs/ --by version,verb,resource
      kapi2otel requests logs/ --csv > requests.csv
    """

    if as_csv + as_json + bool(parquet) > 1:
        raise click.UsageError("Give only one of --csv, --json and --parquet.")
    reading.lists_fast_requests = True
    store = stored(reading, FOR_A_REPORT, store_file, writing=[parquet], keys=by or ())
    rows = listing.groups(by) if by else listing.each_request()
    if parquet:
        with replacing(parquet) as file:
            store.write_parquet(rows.query(times_as_text=False), file)
        reading.closing_lines.append(f"Wrote {parquet}.")
        return
    form = listing.as_table if by else listing.as_lines
    form = listing.as_csv if as_csv else listing.as_json if as_json else form
    output = sys.stdout.buffer  # UTF-8, whatever the terminal's own encoding
    for part in form(store, rows):
        output.write(part)
    output.flush()
