"""What `--signals` chooses: traces and log records as they come, and the rest from the store."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING

from kapi2otel.filters.divide import divide
from kapi2otel.filters.select import Select
from kapi2otel.filters.shift import TimeShift, moved_trace
from kapi2otel.model.counts import Count, LeftOut, Notice, Trouble
from kapi2otel.model.entries import Wants
from kapi2otel.model.records import Trace
from kapi2otel.model.requests import Records
from kapi2otel.model.units import NEVER
from kapi2otel.options import Options
from kapi2otel.otlp.batches import Encoded, Encoder, count_of
from kapi2otel.pipeline.options import View
from kapi2otel.pipeline.run import Output
from kapi2otel.pipeline.summary import NamedTrace, Summary

if TYPE_CHECKING:
    from kapi2otel.store.database import Store


FROM_THE_STORE = ("episodes", "metrics")
_NO_METRICS = (
    "there are no metrics, since {}. They are made from an audit log, or from the access lines of "
    "-v=3; Trace blocks show only the slow requests."
)


class Export:
    def __init__(self, encoder: Encoder, signals: Collection[str]) -> None:
        self.encoder, self._signals = encoder, frozenset(signals)
        self.needs_a_store = not self._signals.isdisjoint(FROM_THE_STORE)
        self.incidents: list[NamedTrace] = []  # once the run is over
        self._wants = Wants(
            traces="traces" in signals or self.needs_a_store,
            logs="logs" in signals or "episodes" in signals,
            only_trouble="logs" not in signals,
        )

    def view(self, shift: TimeShift | None = None) -> View[Encoded]:
        return View(self._wants, partial(_encoded, self._signals, shift, self.encoder))

    def unencoded_view(self) -> View[Records]:
        return View(self._wants, partial(_chosen, self._signals))

    def from_the_store(
        self,
        store: "Store | None",
        options: Options,
        summary: Summary,
        moved: Callable[[int], int] | None = None,
    ) -> Iterator[Output[Encoded]]:
        """`moved` gives the time at which a time of the log was played."""
        if store is None or not store.is_complete:
            return
        from kapi2otel.pipeline.storing import open_views

        select = open_views(store, options.select, is_marked=True)
        if "episodes" in self._signals:
            traces = self._story(store, select, options.id_salt)
            traces = [moved_trace(trace, moved) if moved else trace for trace in traces]
            summary.counts.update({Count.TRACES: len(traces), Count.SPANS: len(traces)})
            summary.counts[Count.REQUESTS] += sum(each.root.kind == "server" for each in traces)
            yield Output([Encoded(list(map(self.encoder.trace, traces)), {})], NEVER)
        if "metrics" in self._signals:
            yield from self._metrics(store, options, summary, moved or int)

    def _story(self, store: "Store", select: Select, salt: str) -> list[Trace]:
        from kapi2otel.diagnose.diagnosis import diagnose
        from kapi2otel.diagnose.episode_spans import StoryTraces

        diagnosis = diagnose(store, select)
        story = StoryTraces(diagnosis, salt, with_requests="traces" in self._signals)
        self.incidents = [
            NamedTrace(each.end - each.start, story.episodes[each].trace_id, each.title)
            for each in diagnosis.incidents
        ]
        return story.traces

    def _metrics(
        self, store: "Store", options: Options, summary: Summary, moved: Callable[[int], int]
    ) -> Iterator[Output[Encoded]]:
        from kapi2otel.otlp.metrics import POINT_ENCODERS
        from kapi2otel.pipeline.metrics import Points

        points = Points(store, options, POINT_ENCODERS[self.encoder.form], moved)
        for batch in points.by_minute(with_exemplars="traces" in self._signals):
            summary.counts[Count.METRIC_POINTS] += count_of(batch)
            yield Output([Encoded([], {}, batch)], NEVER)
        if not summary.counts[Count.METRIC_POINTS]:
            why = "the input does not show every request"
            if store.value("SELECT bool_or(is_logged_whole) FROM ended"):
                why = "the filters leave no request"
            summary.notify(Notice(Trouble.NOTE, _NO_METRICS.format(why)))


def _chosen(signals: frozenset[str], records: Records) -> Records:
    """Leave out what only the diagnosis needed."""
    traced = [request for request in records.requests if request.trace]
    records.requests = traced if "traces" in signals else []
    records.counts[LeftOut.TRACES_NOT_WANTED] += len(traced) - len(records.requests)
    if "logs" not in signals:
        records.counts[LeftOut.LOGS_NOT_WANTED] += len(records.logs)
        records.logs = []
    divide(records)
    return records


def _encoded(
    signals: frozenset[str], shift: TimeShift | None, encoder: Encoder, records: Records
) -> Encoded:
    _chosen(signals, records)
    if shift:
        shift(records)
    return encoder(records)
