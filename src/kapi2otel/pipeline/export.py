"""What `--signals` chooses: traces and log records as they come, and episodes at the end."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from kapi2otel.diagnose.diagnosis import diagnose
from kapi2otel.diagnose.episode import Episode
from kapi2otel.diagnose.episode_spans import episode_trace
from kapi2otel.diagnose.observations import Observations, observe
from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.entries import FOR_A_DIAGNOSIS, Wants
from kapi2otel.model.records import Records
from kapi2otel.model.units import NEVER
from kapi2otel.otlp.batches import Encoded, Encoder
from kapi2otel.pipeline.options import Options, View
from kapi2otel.pipeline.run import Output
from kapi2otel.pipeline.summary import Summary
from kapi2otel.stages.shift import moved_trace

Made = TypeVar("Made")


class Export:
    def __init__(self, encoder: Encoder, signals: Collection[str]) -> None:
        self.encoder, self._signals = encoder, frozenset(signals)
        self.has_episodes = "episodes" in signals
        self.episodes: list[Episode] = []  # once the run is over
        self._seen = Observations()

    def view(self, render: Callable[[Records], Any] | None = None) -> View[Any]:
        wants = Wants(traces="traces" in self._signals, logs="logs" in self._signals)
        if self.has_episodes:
            least = 0 if wants.logs else FOR_A_DIAGNOSIS.least_severity
            wants = FOR_A_DIAGNOSIS._replace(least_severity=least)
        return View(wants, partial(_observed, self._signals, render or self.encoder))

    def noted(
        self, outputs: Iterable[Output[tuple[Made, Observations | None]]]
    ) -> Iterator[Output[Made]]:
        for output in outputs:
            for _, seen in output.products:
                if seen:
                    self._seen.absorb(seen)
            yield Output([made for made, _ in output.products], output.horizon, output.is_quiet)

    def outputs(
        self, outputs: Iterable[Output[Any]], options: Options, summary: Summary
    ) -> Iterator[Output[Encoded]]:
        return chain(self.noted(outputs), self.last_output(options, summary))

    def last_output(
        self, options: Options, summary: Summary, moved: Callable[[int], int] | None = None
    ) -> Iterator[Output[Encoded]]:
        """Yield the episodes. `moved` gives the time at which a time of the log was played."""
        if not self.has_episodes:
            return
        self.episodes = diagnose(self._seen).episodes
        traces = [episode_trace(episode, options.id_salt) for episode in self.episodes]
        if shift := options.shift:  # they were found in moved records, and need their true time
            traces = [moved_trace(trace, lambda time: time - shift.offset) for trace in traces]
            traces = [moved_trace(trace, lambda time: time + shift.offset) for trace in traces]
        elif moved:
            traces = [moved_trace(trace, moved) for trace in traces]
        summary.counts.update({Count.TRACES: len(traces), Count.SPANS: len(traces)})
        summary.services.update(trace.source.service for trace in traces)
        yield Output([Encoded(list(map(self.encoder.trace, traces)), {})], NEVER)


def _observed(
    signals: frozenset[str], render: Callable[[Records], Made], records: Records
) -> tuple[Made, Observations | None]:
    if "episodes" not in signals:
        return render(records), None
    seen = observe(records)
    traced = [request for request in records.requests if request.trace and "traces" in signals]
    records.counts[LeftOut.TRACES_NOT_WANTED] += sum(
        bool(each.trace) for each in records.requests
    ) - len(traced)
    records.requests = traced
    if "logs" not in signals:
        records.counts[LeftOut.LOGS_NOT_WANTED] += len(records.logs)
        records.logs = []
    return render(records), seen
