"""A whole run. This is the place to start reading:

streams -> merge by time -> read_entries -> order and join -> build_requests -> outputs
           (this process)     (workers)     (this process)      (workers)
"""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic

from kapi2otel import limits
from kapi2otel.filters.shift import Period, joined_periods
from kapi2otel.model.counts import Notice, Trouble
from kapi2otel.model.entries import Wants
from kapi2otel.model.failures import FailureQuota
from kapi2otel.model.requests import Records
from kapi2otel.model.text import valid_unicode
from kapi2otel.model.units import NEVER, SECOND, utc
from kapi2otel.model.words import format_duration
from kapi2otel.options import Options
from kapi2otel.pipeline.merge import EntryBatch, Merger, gathered
from kapi2otel.pipeline.options import Plan, Product, View
from kapi2otel.pipeline.ordering import AuditCopies, Merged, Ordering, Sorted
from kapi2otel.pipeline.steps import Result, build_requests, passes_the_filters, read_entries
from kapi2otel.pipeline.streams import RunContext, Stream
from kapi2otel.pipeline.summary import Summary
from kapi2otel.pipeline.workers import Workers, choose_jobs
from kapi2otel.rebuild.joins import Joiner
from kapi2otel.rebuild.parts import Joined
from kapi2otel.sources.bookmarks import Bookmarks, Checkpoint, State
from kapi2otel.sources.compression import is_compressed
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.sources.inputs import POLL_SECONDS, Input, Stop
from kapi2otel.survey.examine import examine
from kapi2otel.survey.logs import Logs
from kapi2otel.survey.samples import has_audit_events
from kapi2otel.survey.writers import Findings

if TYPE_CHECKING:
    from kapi2otel.store.database import Store

_USUAL_COMPRESSION = 8
_BUILT_AT_ONCE = 500


@dataclass
class Output(Generic[Product]):
    products: list[Product]
    horizon: int  # as far as the inputs are in order, nothing earlier is still to come
    is_quiet: bool = False  # every input is live, and has nothing new


class Run(Generic[Product]):
    def __init__(
        self,
        inputs: Logs,
        options: Options,
        view: View[Product],
        summary: Summary,
        *,
        prompt: bool = False,
        paced: bool = False,
        state: State | None = None,
        stop: Stop | None = None,
        store: "Store | None" = None,
    ) -> None:
        """With `prompt`, waits on a quiet live input end by the clock. `state` resumes a run.

        With `paced`, traces are needed in step with log records. A `store` is given every request,
        and is complete once the outputs have all been read.
        """
        self._store, self._ranks = store, inputs.overlaps.ranks
        self._summary = summary
        self._watcher = inputs.watcher
        follow = inputs.watcher is not None
        self._bookmarks = Bookmarks(state or State([], [])) if follow or state else None
        self._context = RunContext(
            options=options,
            notify=summary.notify,
            counts=summary.counts,
            stop=stop or Stop(),
            bookmarks=self._bookmarks,
            folders=inputs.watcher.folders if inputs.watcher else None,
            copies=inputs.copies(),
            chunk_size=limits.TEXT_IN_HAND // min(max(len(inputs.sets), 8), limits.OPEN_INPUTS),
            prompt=prompt,
            resumable=state is not None,
        )
        self._files = inputs.files
        streams = self._streams(inputs.sets, inputs.findings)
        self._merger = Merger(streams, self._context.stop, self._discover if follow else None)
        self._joiner = Joiner(expects_etcd=any(found.has_etcd for found in inputs.findings))
        is_streamed = paced or self._bookmarks or any(found.live for found in self._files)
        must_sort = not is_streamed and any(map(has_audit_events, self._files))
        self._is_streamed = bool(is_streamed)
        self._plan = Plan(options, view, has_store=store is not None)
        self._ordering: Ordering = (Sorted if must_sort else Merged)(self._ranks)
        self._audit_copies = AuditCopies(summary.counts)
        self._failures = FailureQuota()

    def outputs(self) -> Generator[Output[Product], None, None]:
        """Yield what each batch gives. Close this if it is not read to its end: it has workers."""
        jobs = self._jobs()
        self._context.reads_ahead = jobs > 1
        with Workers(jobs, self._plan) as workers:
            batches = self._merger.batches()
            if not (self._is_streamed or self._plan.wants.every_log):
                batches = gathered(batches)
            tasks = ((batch, batch.entries) for batch in batches)
            read = workers.map(read_entries, tasks, lambda batch: not batch.entries)
            joined = self._join(read)
            for output, built in workers.map(build_requests, joined, lambda out: out.is_quiet):
                output.products.append(self._take(built))
                yield output
        if self._store:
            self._finish_the_store(self._store)

    def _take(self, result: Result[Product]) -> Product:
        self._summary.add(result.tally)
        if self._store and result.rows:
            self._store.add(result.rows)
        return result.product

    def _finish_the_store(self, store: "Store") -> None:
        from kapi2otel.store.merging import merge_requests

        redact = self._plan.options.redact
        shown = redact.name if redact else valid_unicode
        store.flush()
        merge_requests(store, {shown(file): rank for file, rank in self._ranks.items()})

    def checkpoints(self) -> list[Checkpoint]:
        """Return the state that holds once every output so far has been acknowledged."""
        parts = [part for joined in self._joiner.pending() for part in joined.parts()]
        parts += self._ordering.held()
        places = [(part.origin.file, part.origin.position) for part in parts]
        for stream in self._merger.unfinished_streams():
            places += stream.unfinished()
        return self._bookmarks.snapshot(places) if self._bookmarks else []

    def fraction_read(self) -> float | None:
        if self._watcher or any(found.live for found in self._files):
            return None
        return sum(f.bytes_read for f in self._files) / (sum(f.size for f in self._files) or 1)

    def _join(
        self, read: Iterable[tuple[EntryBatch, Result[Product]]]
    ) -> Iterator[tuple[Output[Product], list[Joined]]]:
        joiner, last_quiet = self._joiner, 0.0
        for batch, result in read:
            product = self._take(result)
            parts, reached = self._ordering.add(result.parts, batch)
            joiner.add_all(self._audit_copies.without_copies(parts))
            if batch.entries:
                joiner.advance(reached)
            elif self._context.prompt:
                # Time that went on a slow receiver does not count: the inputs were not watched.
                now = time.monotonic()
                waited, last_quiet = min(now - last_quiet, 2 * POLL_SECONDS), now
                joiner.advance(joiner.now + int(waited * SECOND))
            yield Output([product], joiner.horizon(), not batch.entries), self._finished()
        # A run that was stopped in the middle of its input will finish these when it resumes.
        is_cut_short = any(stream.was_cut_short for stream in self._merger.unfinished_streams())
        if not (self._context.resumable and is_cut_short):
            for parts in self._ordering.rest():
                joiner.add_all(self._audit_copies.without_copies(parts))
                yield Output([], joiner.horizon()), self._finished()
                if isinstance(self._ordering, Sorted) and self._context.stop.is_requested():
                    return
            joiner.flush()
            self._warn_of_skew()
        finished = self._finished()
        for start in range(0, len(finished), _BUILT_AT_ONCE):
            yield Output([], 0), finished[start : start + _BUILT_AT_ONCE]
        yield Output([], NEVER), []

    def _warn_of_skew(self) -> None:
        for member, offset in self._joiner.etcd.skew.too_far().items():
            text = (
                f"{member}: etcd's clock is {format_duration(abs(offset))} "
                f"{'ahead of' if offset > 0 else 'behind'} the apiserver's, so its traces are not "
                "joined, and its lines may not be matched with the trouble that they explain."
            )
            self._summary.notify(Notice(Trouble.NOTE, text))

    def _finished(self) -> list[Joined]:
        finished = self._joiner.take_finished()
        select = self._plan.options.select
        for joined in finished:
            if not joined.is_slow:
                is_wanted = not select.has_filters or passes_the_filters(joined, select)
                first = joined.requests[0]
                joined.is_traced = bool(
                    is_wanted and first.failure and self._failures.admits(first.failure, first.end)
                )
        if self._bookmarks is None:
            return finished
        unsent = []
        for joined in finished:
            origins = [part.origin for part in joined.parts()]
            if not all(map(self._bookmarks.has_sent_spans_of, origins)):
                unsent.append(joined)
                if len(origins) > 1:
                    self._bookmarks.note_join([(each.file, each.position) for each in origins])
        return unsent

    def _jobs(self) -> int:
        if self._bookmarks:
            return 1  # a position is saved only while no step is under way
        return self._plan.options.jobs or choose_jobs(sum(map(_likely_size, self._files)))

    def _streams(self, sets: list[RotatedSet], findings: list[Findings]) -> list[Stream]:
        for rotated, found in zip(sets, findings, strict=True):
            if found.lacks_dates:
                day = f"{utc(found.begins_at):%Y-%m-%d}"
                text = f"{rotated.name}: its lines state no date, so {day} is assumed."
                self._summary.notify(Notice(Trouble.NOTE, text))
            self._summary.zone_was_assumed |= not found.zone_is_known
            if not found.year_is_known and found.begins_at:
                self._summary.assumed_years.add(utc(found.begins_at).year)
        return [Stream(*pair, self._context) for pair in zip(sets, findings, strict=True)]

    def _discover(self) -> list[Stream]:
        assert self._watcher
        sets = self._watcher.new_sets(known=self._merger.names())
        return self._streams(sets, examine(sets, self._plan.options))


def periods_of(inputs: Logs, options: Options) -> list[Period]:
    """Read the inputs once, to learn when they have entries. A long silence ends a period."""
    view = View(Wants(logs=False), _periods_in)
    periods: list[Period] = []
    with closing(Run(inputs, options, view, Summary(lambda text: None)).outputs()) as outputs:
        for output in outputs:
            periods = joined_periods(periods + [each for some in output.products for each in some])
    return periods


def _periods_in(records: Records) -> list[Period]:
    spanned = [(each.start, each.end) for each in records.requests]
    return joined_periods(spanned + [(time, time) for time in records.times])


def _likely_size(found: Input) -> int:
    is_packed = is_compressed(next(found.stored(), b""))
    return found.size * (_USUAL_COMPRESSION if is_packed else 1)
