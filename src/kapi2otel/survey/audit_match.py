"""Finding the same request in an apiserver's log and in an audit log."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from kapi2otel.dating.clues import zone_between
from kapi2otel.formats import audit
from kapi2otel.model.entries import Entry, Facts, Wants
from kapi2otel.model.facts import LoggedRequest
from kapi2otel.model.places import Source
from kapi2otel.model.units import MS
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.sources.inputs import Input
from kapi2otel.survey.samples import sampled

_MOST_SAMPLES = 2_000
_AUDIT_ID = re.compile(r'(?:auditID|AuditId|"id)\\*": ?\\*"([^"\\]{1,64})')


class _Sample(NamedTuple):
    source: Source
    wall_start: int | None  # only a block prints its date
    length: int


@dataclass
class Shared:
    writers: set[Source] = field(default_factory=set)
    utc_offset: int | None = None
    audit_ids: frozenset[str] = frozenset()  # some of the log's, by which a copy of it is known


def samples_of(log: RotatedSet) -> dict[str, list[_Sample]]:
    """Return some of a log's requests, by their audit id or else their path."""
    samples: dict[str, list[_Sample]] = {}
    for entries in sampled(log.inputs, log.source, lambda text: "total time" in text):
        facts = Facts(Wants(logs=False))
        blocks = [entry for entry in entries if entry.format.is_block or "total time" in entry.text]
        others = [] if samples else [entry for entry in entries if "audit-ID" in entry.text]
        for entry in blocks[: 5 if samples else 100] + others[:100]:
            entry.format.read(entry, facts)
        for block, entry in facts.blocks:
            key = block.fields.get("audit-id") or block.fields.get("url")
            if key and len(samples.setdefault(key, [])) < 20:
                samples[key].append(_Sample(entry.source, block.wall_start, block.total))
        for request, origin in facts.requests:
            samples.setdefault(request.audit_id, []).append(_Sample(origin.source, None, 0))
        if len(samples) > _MOST_SAMPLES:
            break
    return samples


def shared_requests(samples: dict[str, list[_Sample]], audit_log: list[Input]) -> Shared:
    has_ids = not any(key.startswith("/") for key in samples)
    match = Shared(audit_ids=frozenset(samples if has_ids else ()))

    def is_wanted(text: str) -> bool:
        return not has_ids or not samples.keys().isdisjoint(_AUDIT_ID.findall(text))

    is_dated = any(sample.wall_start for alike in samples.values() for sample in alike)
    for entries in sampled(audit_log, Source(), is_wanted):
        for request in _requests_in([entry for entry in entries if is_wanted(entry.text)]):
            for source, start, _ in samples.get(request.audit_id, ()):
                match.writers.add(source)
                if start and match.utc_offset is None:
                    match.utc_offset = zone_between(start, request.start)
            for source, start, length in samples.get(request.path, ()):
                offset = zone_between(start or 0, request.start, 10 * MS)
                # With no id, both ends must agree.
                if start and offset is not None:
                    if abs(start + length - offset - request.end) < 10 * MS:
                        match.writers.add(source)
                        match.utc_offset = offset
        if match.writers and (match.utc_offset is not None or not is_dated):
            break
    return match


def _requests_in(entries: list[Entry]) -> Iterator[LoggedRequest]:
    for entry in entries:
        if entry.format is audit.AUDIT and (request := audit.read_event(entry)):
            yield request
