"""The reading options, and the frame around a run, that every command shares."""

import functools
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kapi2otel.cli import values
from kapi2otel.cli.output import ProgressLine, say, silence, summary_lines
from kapi2otel.errors import Error
from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.text import valid_unicode
from kapi2otel.model.units import FIRST_YEAR, LAST_YEAR, NEVER
from kapi2otel.pipeline.options import Options, Product, View
from kapi2otel.report.words import WHY_NO_BLOCKS
from kapi2otel.stages.select import Select

if TYPE_CHECKING:
    from kapi2otel.pipeline.run import Inputs, Output, Run

Command = Callable[..., Any]

_OPTIONS: list[Callable[[Command], Command]] = [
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
        help="Leave out what ended before this, such as 2026-04-21T19:16. "
        "With no offset it is in --timezone, else UTC.",
    ),
    click.option("--until", type=values.TIME, help="Leave out what began after this."),
    click.option(
        "--min-duration",
        type=values.DURATION,
        default="0",
        help="Leave out traces shorter than this, such as 750ms or 2s.",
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


class Reading:
    """One command's inputs, reading options and summary."""

    def __init__(self, given: dict[str, Any]) -> None:
        """Takes its own parameters out of `given`."""
        from kapi2otel.pipeline.summary import Summary

        self.arguments = list(given.pop("inputs"))
        if not self.arguments:
            if sys.stdin is None or sys.stdin.isatty():
                raise click.UsageError("Name a log file or directory, or pipe a log in.")
            self.arguments = ["-"]
        zone = given.pop("timezone")
        self.options = Options(
            timezone=zone,
            select=Select(
                since=values.instant(given.pop("since"), zone, "--since") or 0,
                until=values.instant(given.pop("until"), zone, "--until") or NEVER,
                min_duration=given.pop("min_duration"),
            ),
            **{name: given.pop(name) for name in ("year", "id_salt", "jobs")},
        )
        if self.options.select.since > self.options.select.until:
            raise click.UsageError("--since is later than --until.")
        self.resource_attributes = dict(given.pop("resource_attribute"))
        if service_name := given.pop("service_name"):
            self.resource_attributes["service.name"] = service_name
        self.resource_attributes = {
            valid_unicode(key): valid_unicode(value)
            for key, value in self.resource_attributes.items()
        }
        self.quiet, self._strict = given.pop("quiet"), given.pop("strict")
        self._summary_file: Path | None = given.pop("summary_file")
        self.summary = Summary(lambda text: say(f"warning: {text}"))
        self.has_sent = False
        self.was_interrupted = False
        self.closing_lines: list[str] = []
        self._progress = ProgressLine(self.summary, quiet=self.quiet)

    def settings(self) -> dict[str, str]:
        """Return the flags that decide what is sent, for the state file."""
        options = self.options
        salt = (
            options.id_salt
            and hashlib.sha256(options.id_salt.encode(errors="replace")).hexdigest()[:8]
        )
        settings = options.select.as_flags() | {"--id-salt": salt and f"(hashed) {salt}"}
        return {flag: value for flag, value in settings.items() if value}

    def find_inputs(
        self, *, writing: Sequence[Path | None] = (), rereadable: bool = False
    ) -> "Inputs":
        from kapi2otel.pipeline.run import find_inputs

        self.protect(writing)  # now, since a failure writes the summary too
        self._progress.announce("Looking at the input")
        inputs = find_inputs(self.arguments, self.options, self.summary, rereadable=rereadable)
        self._progress.clear()
        self.protect(writing, inputs)
        return inputs

    def protect(self, writing: Sequence[Path | None], inputs: "Inputs | None" = None) -> None:
        """Refuse to write over an input, over any other log, or over another output."""
        from kapi2otel.sources.outputs import is_a_log

        found = [found for rotated in inputs.sets for found in rotated.inputs] if inputs else []
        taken = {
            _identity(path) for path in (*self.arguments, *(each.path for each in found)) if path
        }
        for path in map(str, filter(None, (*writing, self._summary_file))):
            is_a_device = os.path.exists(path) and not os.path.isfile(path)
            if is_a_device:
                continue
            identity = "standard output" if path == "-" else _identity(path)
            if identity in taken:
                problem = "is an input, or is named twice"
            elif path != "-" and is_a_log(path):
                problem = "is a log, and would be overwritten"
            else:
                taken.add(identity)
                continue
            self._summary_file = None
            raise click.UsageError(f"{path} {problem}. Write to another file.")

    def outputs(
        self, view: View[Product], *, writing: Sequence[Path | None] = ()
    ) -> Iterator["Output[Product]"]:
        from kapi2otel.pipeline.run import Run

        inputs = self.find_inputs(writing=writing)
        return self.watched(Run(inputs, self.options, view, self.summary))

    def watched(self, run: "Run[Product]") -> Iterator["Output[Product]"]:
        for output in run.outputs():
            self._progress.update(run.fraction_read())
            yield output
        self._progress.clear()

    def close(self, code: int | None = None) -> int:
        """Print and write the summary, and return the exit code."""
        from kapi2otel.delivery.files import replacing

        summary = self.summary
        counts = summary.counts
        if code is None:
            code = 130 if self.was_interrupted else summary.exit_code(strict=self._strict)
            saw_requests = (
                counts[Count.BLOCKS_READ] or counts[Count.AUDIT_EVENTS] or counts[Count.TRACES]
            )
            skipped = counts[LeftOut.ALREADY_SENT] or counts[LeftOut.TRACES_NOT_WANTED]
            if (
                counts[Count.ENTRIES]
                and not saw_requests
                and not skipped
                and not counts[Count.UNPARSED]
            ):
                say(f"warning: the input has no Trace block. {WHY_NO_BLOCKS}")
        if not self.quiet and (counts[Count.ENTRIES] or counts[Count.FILES_ALREADY_SENT]):
            for line in summary_lines(summary, has_sent=self.has_sent) + self.closing_lines:
                say(line)
        if self._summary_file:
            with replacing(self._summary_file) as file:
                file.write(json.dumps(summary.as_json(code), indent=2).encode() + b"\n")
        return code


def _identity(path: str) -> object:
    """Return what is the same for all names of one file."""
    try:
        status = os.fstat(0) if path == "-" else os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def with_options(options: list[Callable[[Command], Command]], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def reading_command(command: Command) -> Command:
    """Add the reading options to a command, which gets them as a Reading and returns nothing."""

    @functools.wraps(command)
    def run(**given: Any) -> int:
        reading = Reading(given)
        reading.protect([])
        try:
            command(reading, **given)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            silence(sys.stdout)
            return 0
        except (Error, OSError) as error:
            with suppress(Error):
                reading.close(1)
            if isinstance(error, Error):
                raise
            silence(sys.stdout)
            place = error.filename or "standard output"
            raise Error(f"cannot use {place}: {error.strerror}.") from None
        except KeyboardInterrupt:
            return reading.close(130)
        return reading.close()

    return with_options(_OPTIONS, run)
