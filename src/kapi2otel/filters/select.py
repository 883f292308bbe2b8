"""The user's filters, as they apply to records that stream by. store/views.py has them as SQL."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from kapi2otel.filters.where import Alternatives, Condition, by_key, holds
from kapi2otel.model.columns import KEYS, Expression
from kapi2otel.model.counts import Count, LeftOut
from kapi2otel.model.requests import Records, Request
from kapi2otel.model.routes import query_value
from kapi2otel.model.units import NEVER, in_ms, rfc3339


class Version(NamedTuple):
    """The version that an apiserver ran from some time on."""

    instance: str
    version: str
    since: int


# What tells one delete of a collection from another, as far as that matters to --where name.
COLLECTION_DELETE = Expression(
    "concat(path, '?', query, ' ', status)",
    lambda request: f"{request.path}?{request.query} {request.status or ''}",
)


@dataclass(frozen=True, kw_only=True)
class Select:
    since: int = 0
    until: int = NEVER
    min_duration: int = 0
    where: tuple[Condition, ...] = ()
    # Only the whole input shows these two. store/views.py finds them.
    versions: tuple[Version, ...] = ()
    # Those that may have removed the object that --where names, or None if any may have.
    collection_deletes: frozenset[str] | None = None

    @property
    def has_window(self) -> bool:
        return self.since > 0 or self.until < NEVER

    @property
    def has_filters(self) -> bool:
        return bool(self.where or self.min_duration or self.has_window)

    @property
    def follows_latency(self) -> bool:
        return bool(self.min_duration) or any(KEYS[key].follows_latency for key in self.by_key)

    @cached_property
    def by_key(self) -> dict[str, Alternatives]:
        return by_key(self.where)

    @property
    def names_an_object(self) -> bool:
        return "name" in self.by_key and bool(self.by_key["name"].wanted)

    def as_flags(self) -> dict[str, str]:
        return {
            "--since": rfc3339(self.since) if self.since else "",
            "--until": rfc3339(self.until) if self.until < NEVER else "",
            "--min-duration": f"{in_ms(self.min_duration):g}ms" if self.min_duration else "",
            "--where": " ".join(map(str, sorted(self.where))),
        }

    def matches(self, request: Request) -> bool:
        for key, conditions in self.by_key.items():
            if key == "name" and request.verb == "deletecollection" and conditions.wanted:
                is_met = self._may_have_deleted_it(request)
            elif key == "version":
                is_met = holds(conditions, self._version_of(request))
            else:
                is_met = holds(conditions, (KEYS[key].matched or KEYS[key].value).python(request))
            if not is_met:
                return False
        return True

    def why_left_out(self, request: Request) -> LeftOut | None:
        """`mark` must have seen the request."""
        if not request.is_selected:
            return LeftOut.NO_MATCH
        if self.min_duration and (request.duration < self.min_duration or not request.has_ended):
            return LeftOut.TOO_SHORT
        if request.end < self.since or request.start > self.until:
            return LeftOut.OUTSIDE_THE_WINDOW
        return None

    def mark(self, records: Records) -> None:
        """Judge --where by the true names. A store keeps the others too, to compare with."""
        for request in records.requests if self.where else ():
            request.is_selected = self.matches(request)
        # A log record is of no request, so of all the keys only this one applies to it.
        if conditions := self.by_key.get("instance"):
            logs = [log for log in records.logs if holds(conditions, log.source.instance)]
            records.counts[LeftOut.NO_MATCH] += len(records.logs) - len(logs)
            records.counts[Count.MATCHED_LINES] += len(logs)
            records.logs = logs
            records.activity = [
                each for each in records.activity if holds(conditions, each.instance)
            ]

    def drop(self, records: Records) -> None:
        if not self.has_filters:
            return
        counts, kept = records.counts, []
        for request in records.requests:
            reason = self.why_left_out(request)
            counts[Count.MATCHED] += request.is_selected
            if reason is None:
                kept.append(request)
                if request.trace is None and request.has_ended:
                    counts[Count.FAST_EVENTS if request.is_audited else Count.FAST_LINES] += 1
            elif request.trace:  # a fast one is counted already
                counts[reason] += 1
        records.requests = kept
        if self.has_window:
            records.times = [time for time in records.times if self.since <= time <= self.until]
            logs = [log for log in records.logs if self.since <= log.time <= self.until]
            counts[LeftOut.OUTSIDE_THE_WINDOW] += len(records.logs) - len(logs)
            records.logs = logs

    def selector_fits(self, query: str) -> bool:
        """Tell whether a collection's selector lets it hold the object that --where names."""
        selector = unquote(query_value(query, "fieldSelector") or "")
        named = re.search(r"metadata\.name==?([^,]*)", selector)
        return not named or holds(self.by_key["name"], named[1])

    def _may_have_deleted_it(self, request: Request) -> bool:
        if self.collection_deletes is None:
            return not request.is_dry_run and self.selector_fits(request.query)
        return (
            not request.is_dry_run and COLLECTION_DELETE.python(request) in self.collection_deletes
        )

    def _version_of(self, request: Request) -> str:
        for instance, version, since in reversed(self.versions):
            if instance == request.instance and request.start >= since:
                return version
        # A live log is read only once, and then only its own announcement is known.
        return request.trace.source.version if request.trace and not self.versions else ""
