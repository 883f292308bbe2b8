"""Reading a command's inputs into the store, or finding them there, for `report` and `requests`."""

import os
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from kapi2otel.cli.output import say
from kapi2otel.cli.reading import Reading
from kapi2otel.model.columns import KEYS
from kapi2otel.model.counts import Count, LeftOut, Trouble
from kapi2otel.model.text import valid_unicode
from kapi2otel.pipeline.options import View
from kapi2otel.pipeline.run import Run
from kapi2otel.pipeline.storing import FOR_A_PAGE, apply_filters, while_reading
from kapi2otel.store import kept
from kapi2otel.store.database import Store
from kapi2otel.survey.logs import Logs

_LONG_SECONDS = 10

STORE_OPTION = click.option(
    "--store",
    "store_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep what was read in this file, so that the next command on the same logs is quick.",
)


def stored(
    reading: Reading,
    view: View[None],
    store_file: Path | None,
    *,
    writing: Sequence[Path | None],
    keys: Sequence[str] = (),
) -> Store:
    """Return the store, ready to be asked. Warn of `keys` and --where keys that it cannot show."""
    if store_file:
        store = _kept(reading, store_file, writing)
    else:
        began, store = time.monotonic(), reading.new_store()
        _fill(reading, store, reading.find_logs(writing=writing), view)
        if time.monotonic() - began > _LONG_SECONDS and not _pipes(reading):
            reading.closing_lines.append("With --store FILE, the next question reads no log.")
    summary = reading.summary
    reading.place_the_window(
        (summary.first, summary.last) if summary.first and summary.last else None
    )
    select = apply_filters(store, reading.options, summary)
    reading.options = replace(reading.options, select=select)
    for key in dict.fromkeys([*keys, *select.by_key]):
        needs = KEYS[key].needs
        if needs and not store.value(f"SELECT bool_or({needs.sql}) FROM versioned"):
            say(f"warning: this input cannot show the key {key}, which needs {needs.words}.")
    return store


def _pipes(reading: Reading) -> list[str]:
    return [
        name
        for name in reading.arguments
        if name == "-"
        or (os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)))
    ]


def _fill(reading: Reading, store: Store, inputs: Logs, view: View[None]) -> None:
    if reading.options.redact:
        reading.complete_the_filters(inputs)
    run = Run(inputs, while_reading(reading.options), view, reading.summary, store=store)
    for _ in reading.watched(run):
        pass


def _kept(reading: Reading, path: Path, writing: Sequence[Path | None]) -> Store:
    if _pipes(reading) or str(path) == "-":
        raise click.UsageError(
            "--store needs files, since a pipe cannot be compared with what was read before. "
            "Save the log to a file, and name that."
        )
    reading.protect([*writing, path])
    # The rows of a redacted store are judged by --where on their way in, by their true names.
    settings = reading.settings()
    redaction = settings.get("--redact") and (settings["--redact"], settings.get("--where"))
    fingerprint = kept.fingerprint(path, reading.arguments, reading.options, redaction)
    if found := kept.opened(path, fingerprint, reading.cleanup):
        store, first_reading = found
        _repeat(first_reading, reading)
        return store
    inputs = reading.find_logs(writing=writing, but_for=lambda name: kept.is_part_of(path, name))
    file = kept.being_filled(path, reading.cleanup)
    store = reading.cleanup.enter_context(Store(file))
    _fill(reading, store, inputs, FOR_A_PAGE)
    kept.keep(store, file, path, fingerprint, _noted(reading))
    return store


def _noted(reading: Reading) -> kept.FirstReading:
    summary = reading.summary
    return kept.FirstReading(
        counts={count.name: number for count, number in summary.counts.items()},
        notices={kind.name: number for kind, number in summary.notices.items()},
        warnings=list(map(valid_unicode, reading.warnings)),
        first=summary.first,
        last=summary.last,
        assumed_years=summary.assumed_years,
        zone_was_assumed=summary.zone_was_assumed,
        passed_over=list(map(valid_unicode, summary.passed_over)),
    )


def _repeat(first: kept.FirstReading, reading: Reading) -> None:
    summary = reading.summary
    counts: dict[str, Count | LeftOut] = {**Count.__members__, **LeftOut.__members__}
    summary.counts.update({counts[name]: number for name, number in first.counts.items()})
    summary.notices = Counter({Trouble[name]: number for name, number in first.notices.items()})
    summary.first, summary.last = first.first, first.last
    summary.assumed_years, summary.zone_was_assumed = first.assumed_years, first.zone_was_assumed
    summary.passed_over = first.passed_over
    for warning in first.warnings:
        say(warning)
