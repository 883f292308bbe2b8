"""The frame around a run that every command shares: its inputs, its outputs and its summary."""

import functools
import hashlib
import json
import os
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kapi2otel.cli.output import ProgressLine, say, silence, summary_lines
from kapi2otel.cli.reading_options import READING_OPTIONS, Command
from kapi2otel.cli.window import Window
from kapi2otel.errors import Error
from kapi2otel.files import replacing
from kapi2otel.filters.redact import Redact
from kapi2otel.filters.select import Select
from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.text import valid_unicode
from kapi2otel.model.units import SLOW, in_ms
from kapi2otel.model.words import WHY_NO_BLOCKS, counted, format_duration
from kapi2otel.options import Options
from kapi2otel.pipeline.options import Product, View
from kapi2otel.pipeline.run import Output, Run, periods_of
from kapi2otel.pipeline.summary import Summary
from kapi2otel.sources.discovery import is_a_log
from kapi2otel.survey.logs import Logs, find_inputs, needs_a_first_reading

if TYPE_CHECKING:
    from kapi2otel.store.database import Store

_REDACT_KEY = "KAPI2OTEL_REDACT_KEY"
_MOST_WARNINGS = 10_000  # that are remembered. A log may be followed for months


class Reading:
    """One command's inputs, reading options and summary."""

    def __init__(self, given: dict[str, Any]) -> None:
        """Takes its own parameters out of `given`."""

        self.arguments = list(given.pop("inputs"))
        if not self.arguments:
            if sys.stdin is None or sys.stdin.isatty():
                raise click.UsageError("Name a log file or directory, or pipe a log in.")
            self.arguments = ["-"]
        self.window = Window(given.pop("since"), given.pop("until"), given["timezone"])
        select = Select(min_duration=given.pop("min_duration"), where=given.pop("where"))
        self.options = Options(
            select=select if self.window.is_relative else self.window.applied_to(select),
            redact=Redact(_redaction_key()) if given.pop("redact") else None,
            **{
                name: given.pop(name)
                for name in ("timezone", "year", "id_salt", "jobs", "slow_after")
            },
        )
        self.resource_attributes = dict(given.pop("resource_attribute"))
        if service_name := given.pop("service_name"):
            self.resource_attributes["service.name"] = service_name
        self.resource_attributes = {
            valid_unicode(key): valid_unicode(value)
            for key, value in self.resource_attributes.items()
        }
        self.quiet, self._strict = given.pop("quiet"), given.pop("strict")
        self._summary_file: Path | None = given.pop("summary_file")
        self.summary = Summary(self._warn)
        self.warnings: list[str] = []  # as they were printed
        self.has_sent = self.has_explained_no_blocks = self.lists_fast_requests = False
        self.was_interrupted = False
        self.code_of_the_check = 0  # of --fail-on
        self.closing_lines: list[str] = []
        self.cleanup = ExitStack()  # ends workers and removes files, however the command ends
        self._progress = ProgressLine(self.summary, quiet=self.quiet)

    def settings(self) -> dict[str, str]:
        """Return the flags that decide what is sent, for the state file."""
        options = self.options
        key = options.redact and os.environ.get(_REDACT_KEY, "")
        settings = options.select.as_flags() | self.window.as_flags()
        settings |= {
            "--id-salt": options.id_salt and _hashed(options.id_salt),
            "--slow-after": ""
            if options.slow_after == SLOW
            else f"{in_ms(options.slow_after):g}ms",
            "--redact": "" if key is None else _hashed(key) if key else "with a new key",
        }
        return {flag: value for flag, value in settings.items() if value}

    def shown(self, name: str) -> str:
        """Return the name of an input as the output may have it."""
        return self.options.redact.name(name) if self.options.redact else name

    def _warn(self, text: str) -> None:
        self.warnings[_MOST_WARNINGS:] = [self._hidden(f"warning: {text}")]
        say(self.warnings[-1])

    def _hidden(self, text: str) -> str:
        """Under --redact, hide the names of files in a message of ours."""
        if not self.options.redact:
            return text
        named = "|".join(map(re.escape, sorted(self.arguments, key=len, reverse=True)))
        pattern = rf"(?<!\S)(?:{named})(?![a-z])\S*|\S*/\S*|\S+\.(?:log|gz|txt|json)\S*"
        return re.sub(pattern, lambda found: self.shown(found[0]), text)

    def find_logs(
        self,
        *,
        writing: Sequence[Path | None] = (),
        rereadable: bool = False,
        but_for: Callable[[str], bool] = lambda name: False,
    ) -> Logs:
        self.protect(writing)  # now, since a failure writes the summary too
        self._progress.announce("Looking at the input")
        inputs = find_inputs(
            self.arguments, self.options, self.summary.notify, rereadable=rereadable
        )
        passed_over = [name for name in inputs.passed_over if not but_for(name)]
        self.summary.passed_over = list(map(self.shown, passed_over))
        self.summary.counts[Count.FILES_PASSED_OVER] = len(passed_over)
        self._progress.clear()
        self.protect(writing, inputs)
        return inputs

    def find_inputs(self, *, writing: Sequence[Path | None] = (), rereadable: bool = False) -> Logs:
        """For a run that filters as it reads, and so must know its window first."""
        inputs = self.find_logs(writing=writing, rereadable=rereadable or self.window.is_relative)
        if self.window.is_relative:
            periods = periods_of(inputs, self.options)
            self.place_the_window((periods[0][0], periods[-1][1]) if periods else None)
        return inputs

    def place_the_window(self, whole: tuple[int, int] | None) -> None:
        """Give --since and --until their times, where they go by those of the whole input."""
        select = self.window.applied_to(self.options.select, whole)
        self.options = replace(self.options, select=select)

    def complete_the_filters(self, inputs: Logs) -> None:
        """Call this before a run that judges --where as the requests stream by."""

        if needs_a_first_reading(inputs, self.options.select):
            from kapi2otel.pipeline.storing import completed_by_reading

            self._progress.announce("Reading the input a first time, for --where")
            self.options = replace(self.options, select=completed_by_reading(inputs, self.options))

    def protect(self, writing: Sequence[Path | None], inputs: Logs | None = None) -> None:
        """Refuse to write over an input, over any other log, or over another output."""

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
        self,
        view: View[Product],
        *,
        writing: Sequence[Path | None] = (),
        store: "Store | None" = None,
    ) -> Iterator[Output[Product]]:

        inputs = self.find_inputs(writing=writing)
        self.complete_the_filters(inputs)
        return self.watched(Run(inputs, self.options, view, self.summary, store=store))

    def new_store(self) -> "Store":
        from kapi2otel.store.database import Store

        return self.cleanup.enter_context(Store())

    def watched(self, run: Run[Product]) -> Iterator[Output[Product]]:
        for output in self.cleanup.enter_context(closing(run.outputs())):
            self._progress.update(run.fraction_read())
            yield output
        self._progress.clear()

    def _hints(self) -> Iterator[str]:
        """Say why there may be less than the user expects."""
        counts, options = self.summary.counts, self.options
        if not counts[Count.ENTRIES] or counts[LeftOut.ALREADY_SENT]:
            return
        select, has_no_use_for_traces = options.select, counts[LeftOut.TRACES_NOT_WANTED]
        is_of_lines = select.by_key.keys() == {"instance"} and counts[Count.MATCHED_LINES]
        if select.where and not (counts[Count.MATCHED] or is_of_lines or has_no_use_for_traces):
            conditions = " ".join(map(str, select.where)) if not options.redact else "…"
            yield (
                f"no request matches --where {conditions}. A value must match whole, and * is a "
                "wildcard. `kapi2otel requests` lists the values."
            )
        # An access line and an audit event may tell of the same request.
        fast = max(counts[Count.FAST_EVENTS], counts[Count.FAST_LINES])
        if select.where and fast and not (counts[Count.TRACES] or self.lists_fast_requests):
            remedy = (
                "Add --slow-after 0s to send them" if options.slow_after else "Streams never are"
            )
            yield (
                f"--where matches {counted(fast, 'request')}, but none was slow or failed in the "
                f"server, so none is a span. {remedy}; `kapi2otel requests` lists them."
            )
        if 0 < select.min_duration < options.slow_after and not self.lists_fast_requests:
            floor = format_duration(options.slow_after)
            yield (
                f"only requests of {floor} or more become traces, whatever --min-duration says. "
                "--slow-after lowers that for audit events and access lines."
            )
        explained = (Count.BLOCKS_READ, Count.AUDIT_EVENTS, Count.TRACES, Count.UNPARSED)
        if not any(counts[count] for count in (*explained, LeftOut.TRACES_NOT_WANTED)):
            if not self.has_explained_no_blocks:
                yield f"the input has no Trace block. {WHY_NO_BLOCKS}"

    def close(self, code: int | None = None) -> int:
        """Print and write the summary, and return the exit code."""

        summary = self.summary
        counts = summary.counts
        if code is None:
            code = 130 if self.was_interrupted else summary.exit_code(strict=self._strict)
            if code in (0, 3):  # a failed check matters more than a cut input
                code = self.code_of_the_check or code
            for hint in self._hints():
                say(f"warning: {hint}")
        if not self.quiet and (counts[Count.ENTRIES] or counts[Count.FILES_ALREADY_SENT]):
            for line in summary_lines(summary, has_sent=self.has_sent) + self.closing_lines:
                say(line)
        if self._summary_file:
            with replacing(self._summary_file) as file:
                file.write(json.dumps(summary.as_json(code), indent=2).encode() + b"\n")
        return code


def _redaction_key() -> bytes:
    given = os.environ.get(_REDACT_KEY)
    return hashlib.blake2b(os.fsencode(given)).digest() if given else secrets.token_bytes(32)


def _hashed(secret: str) -> str:
    return f"(hashed) {hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:8]}"


def _identity(path: str) -> object:
    """Return what is the same for all names of one file."""
    try:
        status = os.fstat(0) if path == "-" else os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


def _refuse_swallowed_options(given: dict[str, Any]) -> None:
    """In `--html --redact`, click would take the second for the file's name."""
    parameters = click.get_current_context().command.params
    flags = {flag for parameter in parameters for flag in parameter.opts if flag[0] == "-"}
    for parameter in parameters:
        value = given.get(parameter.name or "")
        if isinstance(value, str | Path) and (flag := str(value).partition("=")[0]) in flags:
            raise click.UsageError(f"{parameter.opts[-1]} needs a value, but {flag} follows it.")


def with_options(options: list[Callable[[Command], Command]], command: Command) -> Command:
    for option in reversed(options):
        command = option(command)
    return command


def reading_command(command: Command) -> Command:
    """Add the reading options to a command, which gets them as a Reading and returns nothing."""

    @functools.wraps(command)
    def run(**given: Any) -> int:
        _refuse_swallowed_options(given)
        reading = Reading(given)
        reading.protect([])
        try:
            with reading.cleanup:
                command(reading, **given)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has all that it wants
            silence(sys.stdout)
            reading.quiet = True
            return reading.close(reading.code_of_the_check)
        except (Error, OSError, MemoryError) as error:
            with suppress(Error):
                reading.close(1)
            if isinstance(error, Error):
                raise
            if isinstance(error, MemoryError):
                raise Error(
                    "ran out of memory. Give it a gigabyte, or fewer files at once, or --jobs 1."
                ) from None
            silence(sys.stdout)
            place = error.filename or "standard output"
            raise Error(f"cannot use {place}: {error.strerror}.") from None
        except KeyboardInterrupt:
            return reading.close(130)
        return reading.close()

    return with_options(READING_OPTIONS, run)
