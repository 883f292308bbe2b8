"""Leaving out what the user's filters do not ask for."""

from dataclasses import dataclass

from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.records import Records
from kapi2otel.model.units import NEVER, in_ms, rfc3339
from kapi2otel.stages.where import Condition, request_test, value_test


@dataclass(frozen=True, kw_only=True)
class Select:
    since: int = 0
    until: int = NEVER
    min_duration: int = 0
    where: tuple[Condition, ...] = ()

    @property
    def has_window(self) -> bool:
        return self.since > 0 or self.until < NEVER

    def as_flags(self) -> dict[str, str]:
        return {
            "--since": rfc3339(self.since) if self.since else "",
            "--until": rfc3339(self.until) if self.until < NEVER else "",
            "--min-duration": f"{in_ms(self.min_duration):g}ms" if self.min_duration else "",
            "--where": " ".join(map(str, sorted(self.where))),
        }

    def mark(self, records: Records) -> None:
        """Judge each request by its true names. A store keeps those that fail, to compare with."""
        if self.where:
            selects = request_test(self.where)
            for request in records.requests:
                request.is_selected = selects(request)
            records.counts[Count.MATCHED] += sum(each.is_selected for each in records.requests)
            self._keep_to_the_instances(records)
        for request in records.requests if self.where or self.min_duration else ():
            if not request.is_selected:
                records.counts[LeftOut.NO_MATCH] += bool(request.trace)
            elif self.min_duration and (
                request.duration < self.min_duration or not request.has_ended
            ):
                request.is_selected = False
                records.counts[LeftOut.TOO_SHORT] += bool(request.trace)

    def drop(self, records: Records) -> None:
        """Leave out what `mark` did not select, and what lies outside the window."""
        since, until = self.since, self.until
        if self.where or self.min_duration:
            records.requests = [request for request in records.requests if request.is_selected]
        if self.has_window:
            outside = [each for each in records.requests if each.end < since or each.start > until]
            if outside:  # a fast one is counted already
                records.counts[LeftOut.OUTSIDE_THE_WINDOW] += sum(bool(e.trace) for e in outside)
                records.requests = [
                    each for each in records.requests if each.end >= since and each.start <= until
                ]
            records.times = [time for time in records.times if since <= time <= until]
            logs = [log for log in records.logs if since <= log.time <= until]
            records.counts[LeftOut.OUTSIDE_THE_WINDOW] += len(records.logs) - len(logs)
            records.logs = logs

    def _keep_to_the_instances(self, records: Records) -> None:
        """A log record is of no request, so of all the keys only `instance` applies to it."""
        conditions = tuple(condition for condition in self.where if condition.key == "instance")
        if not conditions:
            return
        is_wanted = value_test(conditions)
        logs = [log for log in records.logs if is_wanted(log.source.instance)]
        records.counts[LeftOut.NO_MATCH] += len(records.logs) - len(logs)
        records.counts[Count.MATCHED] += len(logs) if conditions == self.where else 0
        records.logs = logs
        records.activity = [each for each in records.activity if is_wanted(each.instance)]
