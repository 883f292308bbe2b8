"""Leaving out what the user's filters do not ask for."""

from dataclasses import dataclass

from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.places import Source
from kapi2otel.model.records import DURATION, START, Records, Request
from kapi2otel.model.units import NEVER, in_ms, rfc3339
from kapi2otel.stages.where import KEYS, Condition, holds, names_of


@dataclass(frozen=True, kw_only=True)
class Select:
    since: int = 0
    until: int = NEVER
    min_duration: int = 0
    where: tuple[Condition, ...] = ()

    @property
    def has_window(self) -> bool:
        return self.since > 0 or self.until < NEVER

    @property
    def needs_whole_requests(self) -> bool:
        """A hit does not hold enough to be judged by these."""
        return bool(self.where or self.min_duration)

    def as_flags(self) -> dict[str, str]:
        return {
            "--since": rfc3339(self.since) if self.since else "",
            "--until": rfc3339(self.until) if self.until < NEVER else "",
            "--min-duration": f"{in_ms(self.min_duration):g}ms" if self.min_duration else "",
            "--where": " ".join(map(str, sorted(self.where))),
        }

    def __call__(self, records: Records) -> Records:
        kept = []
        for request in records.requests:
            reason = self._against(request)
            if reason is None:
                kept.append(request)
                continue
            records.counts[reason] += bool(request.trace)  # a fast one is counted already
            if request.has_ended and request.audit_id:
                records.ended_unseen.append(request.audit_id)
        records.requests = kept
        records.times += [log.time for log in records.logs]
        if self.has_window:
            self._keep_to_the_window(records)
        if self.where:
            records.counts[Count.MATCHED] += len(kept)
            self._keep_to_the_instances(records)
        for request in kept:
            records.times += (request.start, request.end) if request.trace else ()
        return records

    def _against(self, request: Request) -> LeftOut | None:
        if request.end < self.since or request.start > self.until:
            return LeftOut.OUTSIDE_THE_WINDOW
        if self.where and not holds(self.where, lambda key: KEYS[key](request)):
            return LeftOut.NO_MATCH
        return LeftOut.TOO_SHORT if request.duration < self.min_duration else None

    def _keep_to_the_window(self, records: Records) -> None:
        since, until = self.since, self.until
        records.times = [time for time in records.times if since <= time <= until]
        logs = [log for log in records.logs if since <= log.time <= until]
        records.counts[LeftOut.OUTSIDE_THE_WINDOW] += len(records.logs) - len(logs)
        records.logs = logs
        records.stints = [
            stint._replace(first=max(stint.first, since), last=min(stint.last, until))
            for stint in records.stints
            if stint.last >= since and stint.first <= until
        ]
        for hits in records.hits.values():
            hits[:] = [
                hit for hit in hits if hit[START] + hit[DURATION] >= since and hit[START] <= until
            ]

    def _keep_to_the_instances(self, records: Records) -> None:
        """A log record is of no request, so of all the keys only `instance` applies to it."""
        conditions = [condition for condition in self.where if condition.key == "instance"]

        def is_wanted(source: Source) -> bool:
            return holds(conditions, lambda key: names_of(source.instance))

        logs = [log for log in records.logs if is_wanted(log.source)]
        records.counts[LeftOut.NO_MATCH] += len(records.logs) - len(logs)
        records.counts[Count.MATCHED] += len(logs) if len(conditions) == len(self.where) else 0
        records.logs = logs
        records.stints = [stint for stint in records.stints if is_wanted(stint.source)]
