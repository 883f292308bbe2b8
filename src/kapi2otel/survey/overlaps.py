"""Finding the files that share entries: copies, excerpts, tails and concatenations.

Two files overlap if the first or last entries of one are in the other. Each entry is then taken
from the best file that has it.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice

from kapi2otel.formats import audit, trace
from kapi2otel.framing.layout import frame_sample
from kapi2otel.model.entries import Entry
from kapi2otel.model.places import Source
from kapi2otel.model.units import MINUTE, NEVER
from kapi2otel.sources.decoding import decode
from kapi2otel.sources.discovery import RotatedSet
from kapi2otel.sources.inputs import Input
from kapi2otel.sources.names import COMPONENTS, program_name
from kapi2otel.survey.copies import has_own_time
from kapi2otel.survey.samples import holds_any, layout_of, sampled

_FIRST_ENTRIES = 20
_END_BYTES = 32_768
_FEW_MARKS = 8  # that are quicker to seek one by one
# A part of an entry that no envelope rewrites: its audit id, or its time less the hour.
_AUDIT_ID = re.compile(r'auditID\\*": ?\\*"([^"\\]{1,64})')
_TIME = re.compile(r":\d\d:\d\d(?:\.\d+)?|:\d{10,13}\.\d+")


@dataclass(eq=False)
class Head:
    """A file, and how it begins."""

    found: Input
    set_index: int
    source: Source
    entries: list[Entry]
    holds: list["Head"] = field(default_factory=list)  # the files that begin inside it
    is_mixed: bool = False  # it is made of several processes' logs, or of excerpts from them

    @property
    def is_audit(self) -> bool:
        return self.entries[0].format is audit.AUDIT

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What is known of its writer. A program that is only named after its file is not."""
        source, after_file = self.source, program_name(self.found.name)
        is_a_guess = source.component == after_file and after_file not in COMPONENTS
        return "" if is_a_guess else source.component, source.pod, source.node, source.cluster

    @cached_property
    def identities(self) -> dict[str, Entry]:
        return {_identity(entry): entry for entry in self.entries}

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.found.peek()))

    @cached_property
    def audited_at(self) -> int:
        return audit.AUDIT.clock(self.entries[0].text).instant or 0


@dataclass
class Overlaps:
    ranks: dict[str, int] = field(default_factory=dict)  # of files by name; the best is lowest
    better: dict[str, set[str]] = field(default_factory=dict)  # of files that are no audit logs
    # Each file of a process that has several such, and the best of them.
    same_process: list[tuple[Head, Head]] = field(default_factory=list)


def find_overlaps(sets: list[RotatedSet], sources: list[Source]) -> Overlaps:
    files = [(found, index) for index, rotated in enumerate(sets) for found in rotated.inputs]
    if len(files) < 2:
        return Overlaps()
    heads = [head for found, index in files if (head := _head_of(found, index, sources[index]))]
    ends = {end: head for head in heads if (end := _end_of(head))}
    _find_holders(heads, ends)
    _add_holders_of_ends(heads, ends)
    for head in heads:
        head.is_mixed |= _is_a_concatenation(head)
    families = {head: [head] for head in heads}
    for head in heads:
        for held in head.holds:
            is_one_process = not (head.is_mixed or held.is_mixed)
            if is_one_process and families[head] is not families[held]:
                families[head] += families[held]
                families |= dict.fromkeys(families[held], families[head])
    heads.sort(key=lambda head: _rank(head, has_copies=len(families[head]) > 1))
    overlaps = Overlaps({head.found.file.name: rank for rank, head in enumerate(heads)})
    for head in heads:
        family = sorted(families[head], key=lambda each: overlaps.ranks[each.found.file.name])
        better = family[: family.index(head)]
        overlaps.same_process += [(head, best) for best in better[:1]]
        if head.is_mixed:
            better = [each for each in heads[: heads.index(head)] if _may_hold(each, head)]
        if better and not head.is_audit:
            overlaps.better[head.found.file.name] = {each.found.file.name for each in better}
    return overlaps


def _rank(head: Head, *, has_copies: bool) -> tuple[int, ...]:
    """Put first the file that says most: of whose it is, of its zone, and of the log."""
    comes_last = head.is_mixed or head.found.live is not None
    is_named = bool(head.source.pod or head.source.node)
    is_a_guess = head.source.component != head.names[0]
    # Audit logs may share events though neither begins in the other. The smaller is then a part.
    size = -head.size if has_copies else head.found.size
    return comes_last, not has_copies, not is_named, is_a_guess, not head.entries[0].stamp, size


def _head_of(found: Input, set_index: int, source: Source) -> Head | None:
    first = next(sampled([found], source, bool), [])
    entries = list(islice(filter(_mark, first), _FIRST_ENTRIES))
    return Head(found, set_index, entries[0].source, entries) if entries else None


def _end_of(head: Head) -> Head | None:
    """Return the last entries of a file, as if they began one, where they are quick to reach."""
    layout, tail = layout_of(head.found), None if head.is_audit else head.found.tail()
    if tail is None or not layout.has_lines_in_order:
        return None
    text = tail[-_END_BYTES:].decode(errors="surrogateescape").partition("\n")[2]
    entries = list(filter(_mark, frame_sample(text, layout)[0]))[-_FIRST_ENTRIES // 2 :]
    return Head(head.found, head.set_index, head.source, entries) if entries else None


def _add_holders_of_ends(heads: list[Head], ends: dict[Head, Head]) -> None:
    """Take in what the ends show and the beginnings did not."""
    held_ends = [(head, ends[each]) for head in heads for each in head.holds if each in ends]
    for head in heads:
        head.holds = [each for each in head.holds if each not in ends]
    for holder, head in held_ends:
        if not _overlap(holder, head):
            # As when grep is given several logs: it begins in one, and ends in another.
            head.is_mixed |= _begins_elsewhere(head, holder, heads)
            holder.is_mixed |= not head.is_mixed and _begins_elsewhere(holder, head, heads)
            holder.holds.append(head)


def _overlap(one: Head, other: Head) -> bool:
    return one in other.holds or other in one.holds


def _begins_elsewhere(head: Head, other: Head, heads: list[Head]) -> bool:
    """Tell whether a file begins only in files that share nothing with another."""
    holders = [each for each in heads if head in each.holds]
    return bool(holders) and not any(_overlap(each, other) for each in holders)


def _mark(entry: Entry) -> str:
    if entry.format is audit.AUDIT:
        return found[1] if (found := _AUDIT_ID.search(entry.text)) else ""
    if entry.format is trace.FRAGMENT:
        return ""
    found = _TIME.search(entry.text if has_own_time(entry) else str(entry.stamp))
    return found[0] if found else ""


def _identity(entry: Entry) -> str:
    if entry.format is audit.AUDIT:  # an aggregated server logs the id that it was passed
        return f"{_mark(entry)} {entry.format.clock(entry.text).instant}"
    # A paste may have cut or changed a block's header, but not its number.
    line = " ".join(entry.text.partition("\n")[0].split())[:200]
    return f"{line.partition(' Trace[')[0]} {trace.id_in(entry.text)}"


def _find_holders(heads: list[Head], ends: Iterable[Head]) -> None:
    first_of_sets = {head.set_index: head for head in reversed(heads)}.values()
    by_mark: dict[str, list[Head]] = {}
    for head in (*heads, *ends):
        # An audit event's copies are found by its id, so only whose log it is must be known here.
        if not head.is_audit or head in first_of_sets:
            by_mark.setdefault(_mark(head.entries[0]), []).append(head)
    for head, following in zip(heads, [*heads[1:], None], strict=True):
        ends_at = following.audited_at if following and following.set_index == head.set_index else 0
        begins_alike = len(by_mark.get(_mark(head.entries[0]), ())) > 1
        sought = {
            mark: candidates
            for mark, alike in by_mark.items()
            if (candidates := [other for other in alike if _may_hold(head, other)])
            if begins_alike or not head.is_audit or _covers(head, ends_at, candidates[0])
        }
        is_in_order = head.is_audit and not begins_alike
        until = max(each[0].audited_at for each in sought.values()) if sought else 0
        marks = _marks_in(head, set(sought), until if is_in_order else NEVER)
        likely = [other for mark in marks for other in sought[mark]]
        head.holds = list(_held_by(head, likely)) if likely else []


def _may_hold(head: Head, other: Head) -> bool:
    if other.found is head.found or head.is_audit != other.is_audit:
        return False
    if head.is_audit and head.set_index == other.set_index:
        return False
    names = zip(head.names, other.names, strict=True)
    return not any(ours and theirs and ours != theirs for ours, theirs in names)


def _covers(head: Head, ends_at: int, other: Head) -> bool:
    return head.audited_at - MINUTE <= other.audited_at <= (ends_at or NEVER) + MINUTE


def _marks_in(head: Head, marks: set[str], until: int) -> Iterator[str]:
    """Yield the marks that a file holds. An audit log is searched only up to a time."""
    before = ""
    for text in decode(head.found.peek()) if marks else ():
        text, before = before + text, text[-100:]
        if len(marks) <= _FEW_MARKS:
            found = {mark for mark in marks if mark in text}
        else:
            found = marks.intersection((_AUDIT_ID if head.is_audit else _TIME).findall(text))
        yield from sorted(found)
        marks -= found
        reached = audit.AUDIT.clock(text).instant if until < NEVER else None
        if not marks or (reached or 0) > until + MINUTE:
            return


def _held_by(head: Head, others: list[Head]) -> Iterator[Head]:
    """Yield the files whose first entries a file has, as far as it goes."""
    wanted = {identity: entry for other in others for identity, entry in other.identities.items()}
    marks = set(map(_mark, wanted.values()))
    batches = sampled([head.found], head.source, lambda text: holds_any(text, marks))
    found, last = set(), ""
    for entry in filter(_mark, chain.from_iterable(batches)):
        if (last := _identity(entry)) in wanted:
            found.add(last)
        if len(found) == len(wanted):
            break
    for other in others:
        shared = found.intersection(other.identities)
        is_much = len(shared) >= min(len(other.identities), _FIRST_ENTRIES // 2)
        # A number that was drawn at random is in one log only.
        has_a_block = any(trace.id_in(wanted[identity].text) for identity in shared)
        if is_much or has_a_block or last in shared or (shared and head.is_audit):
            yield other


def _is_a_concatenation(head: Head) -> bool:
    """Tell whether a file is made of several others, and so is not one process's."""
    if len(head.holds) < 2:
        return False
    whole, parts = head.size, dict[str, int]()
    for held in head.holds:
        if (size := held.size) < whole:
            beginning = _identity(held.entries[0])
            parts[beginning] = max(size, parts.get(beginning, 0))
    *_, second_largest, _ = sorted([0, 0, *parts.values()])
    # It may have more in it, but two excerpts of one log are seldom both so large.
    return len(parts) > 1 and (sum(parts.values()) >= 0.99 * whole or 8 * second_largest >= whole)
