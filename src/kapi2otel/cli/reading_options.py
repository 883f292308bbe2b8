"""The inputs and reading options that every command has."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kapi2otel.cli import values
from kapi2otel.model.columns import KEYS
from kapi2otel.model.units import FIRST_YEAR, LAST_YEAR

Command = Callable[..., Any]

READING_OPTIONS: list[Callable[[Command], Command]] = [
    click.argument(
        "inputs", metavar="[INPUT]...", nargs=-1, type=click.Path(allow_dash=True, readable=False)
    ),
    click.option(
        "--year",
        type=click.IntRange(FIRST_YEAR, LAST_YEAR),
        metavar="YEAR",
        help="The year in which the log begins. [default: from the log]",
    ),
    click.option(
        "--timezone",
        type=values.ZONE,
        help="The zone of the log's clocks, such as Europe/Berlin or +02:00. "
        "[default: from the log, else UTC]",
    ),
    click.option(
        "--since",
        type=values.TIME,
        help="Leave out what ended before this: 2026-04-21T19:16, 19:16 on the log's day, or 15m "
        "before its end. With no offset it is in --timezone, else UTC.",
    ),
    click.option("--until", type=values.TIME, help="Leave out what began after this."),
    click.option(
        "--min-duration",
        type=values.DURATION,
        default="0",
        help="Leave out traces shorter than this, such as 750ms or 2s.",
    ),
    click.option(
        "--where",
        type=values.CONDITION,
        multiple=True,
        help=f"Keep requests with KEY=VALUE or KEY!=VALUE; * is a wildcard, and 5xx a class. "
        f"May be repeated. Keys: {', '.join(KEYS)}.",
    ),
    click.option(
        "--slow-after",
        type=values.DURATION,
        default="500ms",
        help="From this length an audit event or access line becomes a span. [default: 500ms]",
    ),
    click.option(
        "--redact",
        is_flag=True,
        help="Replace names and addresses with pseudonyms. "
        "KAPI2OTEL_REDACT_KEY keeps them the same between runs.",
    ),
    click.option("--service-name", metavar="NAME", help="Set service.name."),
    click.option(
        "--resource-attribute",
        type=values.PAIR,
        multiple=True,
        help="Set a resource attribute. May be repeated.",
    ),
    click.option("--id-salt", default="", help="Change every id, to send a corrected import."),
    click.option("--strict", is_flag=True, help="Exit with 3 if any text was not understood."),
    click.option(
        "--jobs",
        type=click.IntRange(1, 61),  # the most that Windows allows
        metavar="N",
        help="Worker processes. [default: the usable cores, for a large input]",
    ),
    click.option(
        "--summary",
        "summary_file",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Write the closing counts to this file as JSON.",
    ),
    click.option("--quiet", is_flag=True, help="Print only warnings and errors."),
]
