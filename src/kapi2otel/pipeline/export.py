"""What `--signals` chooses: traces and log records as they come, and episodes at the end."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING

from kapi2otel.filters.divide import divide
from kapi2otel.filters.shift import TimeShift, moved_trace
from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.entries import Wants
from kapi2otel.model.requests import Records
from kapi2otel.model.units import NEVER
from kapi2otel.options import Options
from kapi2otel.otlp.batches import Encoded, Encoder
from kapi2otel.pipeline.options import View
from kapi2otel.pipeline.run import Output
from kapi2otel.pipeline.summary import NamedTrace, Summary

if TYPE_CHECKING:
    from kapi2otel.store.database import Store


class Export:
    def __init__(self, encoder: Encoder, signals: Collection[str]) -> None:
        self.encoder, self._signals = encoder, frozenset(signals)
        self.has_episodes = "episodes" in signals
        self.incidents: list[NamedTrace] = []  # once the run is over
        self._wants = Wants(
            traces="traces" in signals or self.has_episodes,
            logs="logs" in signals or self.has_episodes,
            only_trouble="logs" not in signals,
        )

    def view(self, shift: TimeShift | None = None) -> View[Encoded]:
        return View(self._wants, partial(_encoded, self._signals, shift, self.encoder))

    def unencoded_view(self) -> View[Records]:
        return View(self._wants, partial(_chosen, self._signals))

    def episodes(
        self,
        store: "Store | None",
        options: Options,
        summary: Summary,
        moved: Callable[[int], int] | None = None,
    ) -> Iterator[Output[Encoded]]:
        """Yield the episodes. `moved` gives the time at which a time of the log was played."""
        if store is None or not store.is_complete:
            return
        from kapi2otel.diagnose.diagnosis import diagnose
        from kapi2otel.diagnose.episode_spans import episode_trace
        from kapi2otel.pipeline.storing import open_views

        diagnosis = diagnose(store, open_views(store, options.select, is_marked=True))
        traces = {each: episode_trace(each, store, options.id_salt) for each in diagnosis.episodes}
        self.incidents = [
            NamedTrace(each.end - each.start, traces[each].trace_id, each.title)
            for each in diagnosis.incidents
        ]
        sent = [moved_trace(trace, moved) if moved else trace for trace in traces.values()]
        summary.counts.update({Count.TRACES: len(sent), Count.SPANS: len(sent)})
        yield Output([Encoded(list(map(self.encoder.trace, sent)), {})], NEVER)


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
