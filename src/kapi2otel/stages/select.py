"""Leaving out what the user's filters do not ask for."""

from dataclasses import dataclass

from kapi2otel.model.counts import LeftOut
from kapi2otel.model.records import Records, Request
from kapi2otel.model.units import NEVER, in_ms, rfc3339


@dataclass(frozen=True, kw_only=True)
class Select:
    since: int = 0
    until: int = NEVER
    min_duration: int = 0

    @property
    def has_window(self) -> bool:
        return self.since > 0 or self.until < NEVER

    def as_flags(self) -> dict[str, str]:
        return {
            "--since": rfc3339(self.since) if self.since else "",
            "--until": rfc3339(self.until) if self.until < NEVER else "",
            "--min-duration": f"{in_ms(self.min_duration):g}ms" if self.min_duration else "",
        }

    def __call__(self, records: Records) -> Records:
        kept = []
        for request in records.requests:
            if reason := self._against(request):
                records.counts[reason] += 1
            else:
                kept.append(request)
        records.requests = kept
        records.times += [log.time for log in records.logs]
        if self.has_window:
            records.times = [time for time in records.times if self.since <= time <= self.until]
            logs = [log for log in records.logs if self.since <= log.time <= self.until]
            records.counts[LeftOut.OUTSIDE_THE_WINDOW] += len(records.logs) - len(logs)
            records.logs = logs
        for request in kept:
            records.times += (request.start, request.end)
        return records

    def _against(self, request: Request) -> LeftOut | None:
        if request.end < self.since or request.start > self.until:
            return LeftOut.OUTSIDE_THE_WINDOW
        return LeftOut.TOO_SHORT if request.duration < self.min_duration else None
