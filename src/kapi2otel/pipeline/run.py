"""A whole run: inputs in, rendered traces and log records out."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from kapi2otel.model import SECOND, Notice, Source
from kapi2otel.pipeline import probe, workers
from kapi2otel.pipeline.digest import Plan
from kapi2otel.pipeline.finish import Finished, finish
from kapi2otel.pipeline.ledger import Ledger
from kapi2otel.pipeline.merge import NEVER, Merger
from kapi2otel.pipeline.options import Options, Rendering
from kapi2otel.pipeline.ordering import Merged, Ordering, Sorted
from kapi2otel.pipeline.state_file import Mark
from kapi2otel.pipeline.streams import Context, Stream
from kapi2otel.pipeline.summary import Summary
from kapi2otel.read.compression import is_compressed
from kapi2otel.read.discovery import Finder, RotatedSet, Watcher
from kapi2otel.read.inputs import POLL_SECONDS, Input
from kapi2otel.rebuild.joins import Joiner
from kapi2otel.stop import Stop
from kapi2otel.text import utc

_USUAL_COMPRESSION = 8


class Output(NamedTuple):
    traces: list[Finished]
    records: dict[Source, list[Any]]
    horizon: int  # as far as the inputs are in order, nothing earlier is still to come
    is_quiet: bool = False


class Inputs(NamedTuple):
    """The logs that the arguments stand for, examined and ready to be read."""

    sets: list[RotatedSet]
    findings: list[probe.Findings]
    watcher: Watcher | None = None


def find_inputs(
    arguments: list[str], options: Options, summary: Summary, *, rereadable: bool = False
) -> Inputs:
    finder = Finder(summary.notify)
    sets = finder.find(arguments, rereadable=rereadable)
    summary.counts["files_passed_over"] += finder.passed_over
    return Inputs(sets, probe.examine(sets, options))


def watch_inputs(arguments: list[str], options: Options, summary: Summary) -> Inputs:
    watcher = Watcher(arguments, summary.notify)
    sets = watcher.new_sets(known=())
    if not sets:
        summary.notify(Notice("note", f"no log in {', '.join(arguments)} yet; waiting for one."))
    return Inputs(sets, probe.examine(sets, options), watcher)


class Run:
    def __init__(
        self,
        inputs: Inputs,
        options: Options,
        rendering: Rendering,
        summary: Summary,
        *,
        prompt: bool = False,
        paced: bool = False,
        marks: list[Mark] | None = None,
        stop: Stop | None = None,
    ) -> None:
        """With `prompt`, waits on a quiet live input end by the clock. `marks` resumes a run.

        With `paced`, traces are needed in step with log records.
        """
        self._plan = Plan(options, rendering)
        self._summary = summary
        self._watcher = inputs.watcher
        follow = inputs.watcher is not None
        self._ledger = Ledger(marks or ()) if follow or marks is not None else None
        self._context = Context(
            options=options,
            notify=summary.notify,
            counts=summary.counts,
            stop=stop or Stop(),
            ledger=self._ledger,
            follow=follow,
            prompt=prompt,
            resumable=marks is not None,
        )
        self._files = [found for rotated in inputs.sets for found in rotated.inputs]
        streams = self._streams(inputs.sets, inputs.findings)
        self._merger = Merger(streams, self._context.stop, self._discover if follow else None)
        self._joiner = Joiner()
        is_streamed = paced or self._ledger or any(found.live for found in self._files)
        must_sort = not is_streamed and any(map(probe.has_audit_events, self._files))
        self._ordering: Ordering = Sorted() if must_sort else Merged()

    def outputs(self) -> Iterator[Output]:
        last_quiet = 0.0
        for batch, digest in workers.digest_all(self._merger.batches(), self._plan, self._jobs()):
            self._summary.counts.update(digest.counts)
            for notice in digest.notices:
                self._summary.notify(notice)
            if digest.times:
                self._summary.cover(*digest.times)
            pieces, reached = self._ordering.add(digest.pieces, batch)
            for piece in pieces:
                self._joiner.add(piece)
            if batch.entries:
                self._joiner.advance(reached)
            elif self._context.prompt:
                # Time that went on a slow receiver does not count: the inputs were not watched.
                now = time.monotonic()
                waited, last_quiet = min(now - last_quiet, 2 * POLL_SECONDS), now
                self._joiner.advance(self._joiner.now + int(waited * SECOND))
            yield Output(self._finished(), digest.records, self._horizon(), not batch.entries)
        # A run that was stopped in the middle of its input will finish these when it resumes.
        if not (self._context.resumable and any(s.was_cut_short for s in self._merger.stopped)):
            for pieces in self._ordering.rest():
                for piece in pieces:
                    self._joiner.add(piece)
                yield Output(self._finished(), {}, self._horizon())
                if isinstance(self._ordering, Sorted) and self._context.stop.is_requested():
                    return
            self._joiner.flush()
        yield Output(self._finished(), {}, NEVER)

    def marks(self) -> list[Mark]:
        """Return the state that holds once every output so far has been acknowledged."""
        pieces = [piece for group in self._joiner.pending() for piece in group.pieces()]
        pieces += self._ordering.held()
        places = [(piece.origin.file, piece.origin.position) for piece in pieces]
        for stream in (*self._merger.open, *self._merger.stopped):
            places += stream.unfinished()
        return self._ledger.snapshot(places) if self._ledger else []

    def fraction_read(self) -> float | None:
        if self._watcher or any(found.live for found in self._files):
            return None
        return sum(f.bytes_read for f in self._files) / (sum(f.size for f in self._files) or 1)

    def _jobs(self) -> int:
        if self._ledger:
            return 1
        return self._plan.options.jobs or workers.choose_jobs(sum(map(_likely_size, self._files)))

    def _streams(self, sets: list[RotatedSet], findings: list[probe.Findings]) -> list[Stream]:
        for found in findings:
            self._summary.zone_was_assumed |= not found.zone_is_known
            if not found.year_is_known and found.begins_at:
                self._summary.assumed_years.add(utc(found.begins_at).year)
        return [Stream(*pair, self._context) for pair in zip(sets, findings, strict=True)]

    def _discover(self) -> list[Stream]:
        assert self._watcher
        sets = self._watcher.new_sets(known=self._merger.names())
        return self._streams(sets, probe.examine(sets, self._plan.options))

    def _finished(self) -> list[Finished]:
        traces = []
        for group in self._joiner.take_finished():
            if self._ledger:
                pieces = group.pieces()
                if all(piece.origin.already_sent for piece in pieces):
                    continue
                if len(pieces) > 1:
                    self._ledger.note_join(
                        [(piece.origin.file, piece.origin.position) for piece in pieces]
                    )
            outcome = finish(group, self._plan)
            if isinstance(outcome, Finished):
                traces.append(outcome)
            elif outcome:
                self._summary.counts[outcome] += 1
        self._summary.add_traces(traces)
        return traces

    def _horizon(self) -> int:
        oldest = next(self._joiner.pending(), None)
        return (
            min(piece.origin.logged_at for piece in oldest.pieces()) if oldest else self._joiner.now
        )


def _likely_size(found: Input) -> int:
    is_packed = is_compressed(next(found.stored(), b""))
    return found.size * (_USUAL_COMPRESSION if is_packed else 1)
