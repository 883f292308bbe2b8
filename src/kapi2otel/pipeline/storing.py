"""Filling the store, and applying the filters to what it holds."""

from contextlib import closing
from dataclasses import replace

from kapi2otel.filters.select import Select
from kapi2otel.model.counts import Count, Counts, LeftOut
from kapi2otel.model.entries import Wants
from kapi2otel.model.units import NEVER
from kapi2otel.options import Options
from kapi2otel.pipeline.options import View, nothing
from kapi2otel.pipeline.run import Run
from kapi2otel.pipeline.summary import Summary
from kapi2otel.store.database import Store
from kapi2otel.store.views import ENTRIES, completed, create_views, in_window
from kapi2otel.survey.logs import Logs

_LEFT_OUT = """
SELECT (SELECT count(*) FROM all_requests WHERE trace_id <> ''),
    (SELECT count(*) FROM matched WHERE trace_id <> ''),
    (SELECT count(*) FROM selected WHERE trace_id <> ''),
    (SELECT count(*) FROM requests WHERE trace_id <> ''),
    (SELECT count(*) FROM all_lines), (SELECT count(*) FROM lines),
    (SELECT count(*) FROM lines WHERE {window}),
    (SELECT count(*) FROM matched), (SELECT count(*) FROM activity)
"""


FOR_A_REPORT = View(Wants(only_trouble=True), nothing)
FOR_A_PAGE = View(FOR_A_REPORT.wants, nothing, stores_waterfalls=True)


def while_reading(options: Options) -> Options:
    """Return the options of a run that only fills the store, which applies the filters later.

    Only --redact has --where judged on the way, since the store never gets the true names.
    """
    select = replace(options.select, since=0, until=NEVER, min_duration=0)
    return replace(options, select=select if options.redact else Select())


def fill(store: Store, inputs: Logs, options: Options, summary: Summary) -> None:
    run = Run(inputs, while_reading(options), FOR_A_REPORT, summary, store=store)
    with closing(run.outputs()) as outputs:
        for _ in outputs:
            pass


def completed_by_reading(inputs: Logs, options: Options) -> Select:
    """Read the inputs once, for what the filters must know before the first request."""
    with Store() as store:
        plain = replace(options, select=Select(), redact=None)
        fill(store, inputs, plain, Summary(lambda text: None))
        return completed(options.select, store)


def open_views(store: Store, select: Select, *, is_marked: bool) -> Select:
    """Make the store ready to be asked. With `is_marked`, its rows say which match --where."""
    applied = completed(replace(select, where=()) if is_marked else select, store)
    create_views(store, applied)
    return replace(select, versions=applied.versions)


def apply_filters(store: Store, options: Options, summary: Summary) -> Select:
    """Open the views of a store that was only filled, and count what the filters leave out."""
    select = open_views(store, options.select, is_marked=options.redact is not None)
    if select.has_filters:
        _count_left_out(store, select, summary.counts)
    if select.has_window:
        window = in_window(select, "first", "last")
        first, last = store.all(f"SELECT min(first), max(last) FROM {ENTRIES} WHERE {window}")[0]
        summary.first = first and max(first, select.since)
        summary.last = last and min(last, select.until)
    return select


def _count_left_out(store: Store, select: Select, counts: Counts) -> None:
    numbers = store.all(_LEFT_OUT.format(window=in_window(select, "time", "time")))[0]
    traces, matching, long_enough, shown, lines, matching_lines, shown_lines, *matched = numbers
    counts[LeftOut.NO_MATCH] += traces - matching + lines - matching_lines
    counts[LeftOut.TOO_SHORT] += matching - long_enough
    counts[LeftOut.OUTSIDE_THE_WINDOW] += long_enough - shown + matching_lines - shown_lines
    counts[Count.MATCHED], counts[Count.MATCHED_LINES] = matched
