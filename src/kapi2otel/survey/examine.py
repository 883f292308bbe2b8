"""What must be known of each log before it is read: its year, its zone and who wrote it."""

import re
from collections import Counter

from kapi2otel.dating import clues, opening
from kapi2otel.dating.calendar import Calendar, Opening
from kapi2otel.formats import audit, clocks, etcd, plain, structured
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import ETCD, MINIKUBE, SERVES_THE_API
from kapi2otel.model.units import DAY, SECOND
from kapi2otel.options import Options
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.survey.overlaps import Overlaps
from kapi2otel.survey.samples import holds_any, layout_of, sampled
from kapi2otel.survey.writers import Findings, identified, relate_audit_logs

_ETCD_SIGN = re.compile(etcd.SIGN)
_ZONE_MARKS = ('"ts', "(started", '" level=')
_YEAR = 365.25 * DAY
_OUTWEIGH_A_NEIGHBOUR = 3  # entries that state a year
_YEAR_MARKS = (*_ZONE_MARKS, "total time", plain.FILE_HEADER, "stageTimestamp")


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
    relate_audit_logs(findings)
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


def _examine(rotated: RotatedSet, options: Options, beside: int | None = None) -> Findings:
    marks = list(_YEAR_MARKS)
    batches = sampled(rotated.inputs, rotated.source, lambda text: holds_any(text, marks))
    head = next(batches, [])
    live = clues.stamps_are_live(head)
    is_audit = 2 * sum(e.line_count for e in head if e.format is audit.AUDIT) > len(head)
    # A block's clock can be compared with a time that is known, but a plain log has none.
    has_instants = any(entry.stamp or entry.format is structured.JSON for entry in head)
    own_zones = _own_zones(rotated)
    wall, offset = _journals_end(rotated)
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
    source = identified(rotated, head, is_audit=is_audit)
    writers = {
        source if entry.source == rotated.source else entry.source
        for entry in head
        if not is_audit and not entry.format.is_loose
    }
    texts = (entry.text[:200] for entry in head)
    services = {source.service, *(entry.source.service for entry in head)}
    return Findings(
        log=rotated,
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


def _journals_end(rotated: RotatedSet) -> tuple[int | None, int | None]:
    """Return the wall time and the zone that journalctl states in its first line, if it does."""
    header = plain.JOURNAL_HEADER.match(next(decode(rotated.inputs[0].peek()), ""))
    moment = clocks.timestamp(header[1]) if header else None
    if not (header and moment):
        return None, None
    return moment.wall, 0 if header[2] in ("UTC", "GMT") else None


def _own_zones(rotated: RotatedSet) -> dict[str, int]:
    """Find the zone of the host's section in `minikube logs`, which has a clock of its own."""
    votes: Counter[int] = Counter()
    in_sections = [found for found in rotated.inputs[:1] if layout_of(found).has_sections]
    for entries in sampled(in_sections, rotated.source, bool):
        for entry in entries:
            if entry.source.component == MINIKUBE:
                votes.update(clues.quoted_zones(entry))
    return {MINIKUBE: votes.most_common(1)[0][0]} if votes else {}
