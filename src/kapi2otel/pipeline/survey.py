"""What must be known of each log before it is read: its year, its zone and who wrote it."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePath

from kapi2otel.dating import clues, opening
from kapi2otel.dating.calendar import Calendar, Opening
from kapi2otel.formats import audit, clocks, etcd, plain, structured
from kapi2otel.formats.components import component_in
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import ETCD, MINIKUBE, SERVES_THE_API, Source
from kapi2otel.model.units import DAY, SECOND
from kapi2otel.pipeline.audit_match import match_audit_logs
from kapi2otel.pipeline.options import Options
from kapi2otel.pipeline.overlaps import Overlaps
from kapi2otel.pipeline.samples import holds_any, layout_of, sampled
from kapi2otel.sources.discovery import RotatedSet

_ETCD_SIGN = re.compile(etcd.SIGN)
_ZONE_MARKS = ('"ts', "(started", '" level=')
_YEAR = 365.25 * DAY
_OUTWEIGH_A_NEIGHBOUR = 3  # entries that state a year
_YEAR_MARKS = (*_ZONE_MARKS, "total time", plain.FILE_HEADER, "stageTimestamp")


@dataclass(kw_only=True)
class Findings:
    source: Source  # of the set, before any envelope adds to it
    writers: set[Source]  # the apiservers among its first entries
    opening: Opening
    begins_at: int
    year_is_known: bool
    zone_is_known: bool
    lacks_dates: bool
    is_audit: bool
    has_etcd: bool  # it is a member's log, or may have one mixed in

    def take_zone(self, utc_offset: int) -> None:
        self.opening = self.opening._replace(utc_offset=utc_offset)
        self.begins_at -= utc_offset
        self.zone_is_known = True


def examine(sets: list[RotatedSet], options: Options) -> list[Findings]:
    findings = [_examine(rotated, options) for rotated in sets]
    dated = sorted(found.begins_at for found in findings if found.year_is_known and found.begins_at)
    audited = [found.begins_at for found in findings if found.is_audit]
    for index, found in enumerate(findings):
        # Logs that are given together are of one time.
        beside = dated[len(dated) // 2] if dated and not found.year_is_known else None
        if not (found.is_audit or options.year or beside):
            beside = next((at for at in audited if _is_whole_years_off(found.begins_at, at)), None)
        if beside:
            found = findings[index] = _examine(sets[index], options, beside)
            found.year_is_known |= any(abs(found.begins_at - at) < 7 * DAY for at in audited)
    if audited:
        _relate_audit_logs(list(zip(sets, findings, strict=True)))
    return findings


def _is_whole_years_off(one: int, other: int) -> bool:
    years = round((one - other) / _YEAR)
    return years != 0 and abs(one - other - years * _YEAR) < 2 * DAY


def unite_copies(findings: list[Findings], overlaps: Overlaps) -> None:
    """Give every copy of a process's log the name and the zone that the best copy has."""
    sources = {}
    for head, best in overlaps.same_process:
        found, known = findings[head.set_index], findings[best.set_index]
        if found is not known:
            sources[found.source] = best.source
        if known.zone_is_known and not found.zone_is_known:
            found.take_zone(known.opening.utc_offset)
    for found in findings:  # an audit log may have its server's source
        found.source = sources.get(found.source, found.source)


def _relate_audit_logs(logs: list[tuple[RotatedSet, Findings]]) -> None:
    """An audit log gives an apiserver's log its zone, and takes its instance from it."""
    audits = {index: rotated for index, (rotated, found) in enumerate(logs) if found.is_audit}
    servers = [(rotated, found) for rotated, found in logs if found.writers]
    owners: dict[int, set[Source]] = {index: set() for index in audits}
    seen_ids: dict[int, set[str]] = {index: set() for index in audits}
    for rotated, found in servers:
        # Where there is no choice of owner, ids are sought only for the zone.
        is_alone = len(servers) == len(audits) == len(found.writers) == 1
        is_settled = is_alone and all(_folder(rotated) == _folder(each) for each in audits.values())
        if found.zone_is_known and is_settled:
            continue
        for index, match in match_audit_logs(rotated._replace(source=found.source), audits).items():
            if seen_ids[index].isdisjoint(match.audit_ids):  # otherwise this log is a copy
                owners[index] |= match.writers
            seen_ids[index] |= match.audit_ids
            if not found.zone_is_known and match.utc_offset is not None:
                found.take_zone(match.utc_offset)
    taken = set[Source]().union(*owners.values())
    for index, rotated in audits.items():
        beside = [found for other, found in servers if _folder(other) == _folder(rotated)]
        neighbours = {writer for found in beside for writer in found.writers}
        candidates = owners[index] or (neighbours if len(neighbours) == 1 else set()) - taken
        found = logs[index][1]
        if len(candidates) == 1 and not (found.source.pod or found.source.node):
            (found.source,) = candidates


def _folder(rotated: RotatedSet) -> PurePath:
    return PurePath(rotated.name).parent


def _examine(rotated: RotatedSet, options: Options, beside: int | None = None) -> Findings:
    marks = list(_YEAR_MARKS)
    batches = sampled(rotated.inputs, rotated.source, lambda text: holds_any(text, marks))
    head = next(batches, [])
    live = clues.stamps_are_live(head)
    is_audit = 2 * sum(e.line_count for e in head if e.format is audit.AUDIT) > len(head)
    # A block's clock can be compared with a time that is known, but a plain log has none.
    has_instants = any(entry.stamp or entry.format is structured.JSON for entry in head)
    own_zones = _own_zones(rotated)
    wall = offset = None
    least = _OUTWEIGH_A_NEIGHBOUR if beside else 1
    needs_zone = options.timezone is None and not is_audit
    entries: list[Entry] | None = head
    while entries is not None:
        wall = wall or opening.dated_wall(entries, stamps_are_live=live, least=least)
        if needs_zone and offset is None:
            others = [each for each in entries if each.source.component not in own_zones]
            offset = opening.zone_of(others, stamps_are_live=live)
        if wall or options.year:
            if offset is not None or not needs_zone:
                break
            marks[:] = [*_ZONE_MARKS, "total time"] if has_instants else _ZONE_MARKS
        entries = next(batches, None)

    stamp = next(filter(None, (clocks.timestamp(entry.stamp) for entry in head)), None)
    modified = int(min(found.modified for found in rotated.inputs)) * SECOND
    latest = beside + 182 * DAY if beside else modified
    not_after = wall or (stamp.wall if stamp else latest)
    start = Opening(not_after, offset or 0, live, beside, tuple(own_zones.items()))
    Calendar(start, options.year, options.timezone).date(head)
    has_wall_clocks = any(entry.format.has_klog_header or "Trace" in entry.text for entry in head)
    source = _identified(rotated.source, head)
    writers = {
        source if entry.source == rotated.source else entry.source
        for entry in head
        if not is_audit and not entry.format.is_loose
    }
    texts = (entry.text[:200] for entry in head)
    services = {source.service, *(entry.source.service for entry in head)}
    return Findings(
        source=source,
        writers={writer for writer in writers if writer.service in SERVES_THE_API},
        opening=start,
        begins_at=_beginning(head),
        year_is_known=bool(wall or options.year),
        zone_is_known=offset is not None
        or not needs_zone
        or (has_instants and not has_wall_clocks),
        lacks_dates=bool(head) and not wall and not any(map(_states_a_date, head)),
        is_audit=is_audit,
        has_etcd=not services.isdisjoint((ETCD, "k3s")) or any(map(_ETCD_SIGN.search, texts)),
    )


def _beginning(head: list[Entry]) -> int:
    """Return the time of the first entry that lies near most of the others."""
    times = [entry.time for entry in head]
    middle = sorted(times)[len(times) // 2] if times else 0
    return next((time for time in times if abs(time - middle) < clues.LONG_GAP), 0)


def _states_a_date(entry: Entry) -> bool:
    has_date = entry.format.has_klog_header or entry.format.clock(entry.text).month_and_day
    return bool(has_date or entry.stamp)


def _identified(source: Source, head: list[Entry]) -> Source:
    """Name the component of a log whose path and envelopes do not."""
    unnamed = [entry for entry in head if not entry.source.component]
    if source.component or not unnamed:
        return source
    return source._replace(
        component=component_in("\n".join(entry.text[:1000] for entry in unnamed))
    )


def _own_zones(rotated: RotatedSet) -> dict[str, int]:
    """Find the zone of the host's section in `minikube logs`, which has a clock of its own."""
    votes: Counter[int] = Counter()
    in_sections = [found for found in rotated.inputs[:1] if layout_of(found).has_sections]
    for entries in sampled(in_sections, rotated.source, bool):
        for entry in entries:
            if entry.source.component == MINIKUBE:
                votes.update(clues.quoted_zones(entry))
    return {MINIKUBE: votes.most_common(1)[0][0]} if votes else {}
