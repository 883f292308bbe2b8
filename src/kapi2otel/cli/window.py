"""`--since` and `--until`, which may be relative to the log."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, time, timedelta, tzinfo

import click

from kapi2otel.cli.values import TIME_EXAMPLE, TypedTime
from kapi2otel.filters.select import Select
from kapi2otel.model import words
from kapi2otel.model.units import EPOCH, NEVER, utc


@dataclass(frozen=True)
class Window:
    since: TypedTime | None
    until: TypedTime | None
    zone: tzinfo | None

    @property
    def is_relative(self) -> bool:
        return any(isinstance(each, time | timedelta) for each in (self.since, self.until))

    def as_flags(self) -> dict[str, str]:
        """Return the relative ones as they were typed, since they stand for other times later."""
        typed = {"--since": self.since, "--until": self.until}
        return {
            flag: str(each) for flag, each in typed.items() if isinstance(each, time | timedelta)
        }

    def applied_to(self, select: Select, log: tuple[int, int] | None = None) -> Select:
        since = self._instant(self.since, "--since", log) or 0
        until = self._instant(self.until, "--until", log) or NEVER
        if since > until:
            raise click.UsageError("--since is later than --until.")
        return replace(select, since=since, until=until)

    def _instant(
        self, typed: TypedTime | None, flag: str, log: tuple[int, int] | None
    ) -> int | None:
        if isinstance(typed, datetime):
            return self._exact(typed, flag)
        if typed is None or log is None:
            return None
        if isinstance(typed, timedelta):
            return max(1, log[1] - typed // timedelta(microseconds=1) * 1000)
        zone = typed.tzinfo or self.zone or UTC
        first, last = (utc(edge).astimezone(zone).date() for edge in log)
        days = [first + timedelta(days) for days in range(min((last - first).days + 1, 3))]
        candidates = [self._exact(datetime.combine(day, typed), flag) for day in days]
        inside = [each for each in candidates if log[0] <= each <= log[1]]
        if len(candidates) > 1 and len(inside) != 1:
            problem = f"the log runs from {words.period(*log)}, so {typed} needs a date."
            raise click.BadParameter(f"{problem} Write it as {first}T{typed}.", param_hint=flag)
        return (inside or candidates)[0]

    def _exact(self, typed: datetime, flag: str) -> int:
        if typed.tzinfo is None:
            typed = typed.replace(tzinfo=self.zone or UTC)
            if typed.utcoffset() != typed.replace(fold=1).utcoffset():
                problem = f"the clocks changed at that time, so add the offset. {TIME_EXAMPLE}"
                raise click.BadParameter(problem, param_hint=flag)
        return max(1, (typed - EPOCH) // timedelta(microseconds=1) * 1000)
