"""Leaving out the entries of a file that another file has given already.

Two files are twins if one begins inside the other and they then go on alike. Only the entries of
twins are remembered, so two replicas that print the same line cost nothing and lose nothing.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import NamedTuple

from kapi2otel.formats import klog, trace
from kapi2otel.model.counts import Count, Counts, LeftOut
from kapi2otel.model.entries import NO_CLUE, Entry
from kapi2otel.model.places import Source
from kapi2otel.model.units import MINUTE
from kapi2otel.sources.scratch import scratch_database, using_scratch

_HEAD_LINES = 20
_ZONE_STEP = 15 * MINUTE  # copies may be read in different zones and years
_REMEMBERED = 20_000
_identity = attrgetter("component", "pod", "node", "cluster")


class Head(NamedTuple):
    """The first entries of a file."""

    file: str
    source: Source
    lines: list[str]


def head_of(file: str, entries: list[Entry]) -> Head | None:
    # A copy may begin in the middle of an entry.
    whole = [entry for entry in entries[: 5 * _HEAD_LINES] if _has_a_time(entry)]
    lines = [line for _, line in islice(_first_lines(whole), _HEAD_LINES)]
    return Head(file, whole[0].source, lines) if whole else None


def _has_a_time(entry: Entry) -> bool:
    if entry.format is trace.FRAGMENT:
        return False
    return (
        entry.format.has_klog_header
        or bool(entry.stamp)
        or entry.format.clock(entry.text) != NO_CLUE
    )


def _first_lines(entries: Iterable[Entry]) -> Iterator[tuple[Entry, str]]:
    for entry in entries:
        if entry.run_length > 1:
            yield from ((entry, line.rstrip()) for line in entry.lines())
        else:
            yield entry, entry.text.partition("\n")[0]


class Copies:
    def __init__(self, heads: Iterable[Head], counts: Counts) -> None:
        self._counts = counts
        self._unread = {head.file: head for head in heads}
        self._by_first_line: dict[str, dict[str, Head]] = {}
        for head in self._unread.values():
            self._by_first_line.setdefault(head.lines[0], {})[head.file] = head
        self._families: dict[str, str] = {}  # of each twin, the first of its family
        self._same_process: dict[Source, Source] = {}  # of a twin, that of the one read first
        self._repeats: dict[str, Counter[bytes]] = {}
        self._database: sqlite3.Connection | None = None

    def first_lines(self, *, but: str) -> list[str]:
        """Return the lines whose presence in a file may make it a twin."""
        return [line for line, heads in self._by_first_line.items() if heads.keys() - {but}]

    def has_twin(self, file: str) -> bool:
        return file in self._families

    def without_copies(self, entries: list[Entry], following: list[Entry]) -> list[Entry]:
        """`following` are those of their stream that may not be whole yet."""
        if not (self._unread or self._families):
            return entries
        kept = []
        for file, together in groupby(entries, lambda entry: entry.file.name):
            own = list(together)
            if head := self._unread.pop(file, None):
                self._forget(head)
            if self._by_first_line:
                self._find_twins(file, own, [each for each in following if each.file.name == file])
            kept += self._new_entries(file, own) if file in self._families else own
        for entry in kept if self._same_process else ():  # an audit log has its server's source
            entry.source = self._same_process.get(entry.source, entry.source)
        return kept

    def _forget(self, head: Head) -> None:
        waiting = self._by_first_line.get(head.lines[0], {})
        waiting.pop(head.file, None)
        if not waiting:
            self._by_first_line.pop(head.lines[0], None)

    def _find_twins(self, file: str, entries: list[Entry], following: list[Entry]) -> None:
        if self._by_first_line.keys().isdisjoint(line for _, line in _first_lines(entries)):
            return
        found = list(_first_lines(filter(_has_a_time, entries + following)))
        for index, (entry, line) in enumerate(found):
            ours = [line for _, line in found[index : index + _HEAD_LINES]]
            for head in list(self._by_first_line.get(line, {}).values()):
                if _may_be_one(entry.source, head.source) and _go_on_alike(ours, head.lines):
                    self._families[head.file] = self._families.setdefault(file, file)
                    source = self._same_process.get(entry.source, entry.source)
                    self._same_process.setdefault(source, source)
                    self._same_process.setdefault(head.source, source)
                    self._forget(head)

    def _new_entries(self, file: str, entries: list[Entry]) -> list[Entry]:
        """A line that one file has twice was printed twice, so each repeat has its own key."""
        database = self._database = self._database or scratch_database(
            "CREATE TABLE seen (key BLOB PRIMARY KEY, file TEXT) WITHOUT ROWID"
        )
        repeats = self._repeats.setdefault(file, Counter())
        if len(repeats) > _REMEMBERED:
            recent = dict(list(repeats.items())[-_REMEMBERED // 2 :])
            repeats = self._repeats[file] = Counter(recent)
        name, kept = file.encode(errors="replace"), []
        with using_scratch():
            for entry in chain.from_iterable(map(_singles, entries)):
                words = " ".join(entry.text.split())
                text = f"{self._families[file]} {entry.time % _ZONE_STEP} {words}"
                digest = blake2b(text.encode(errors="replace"), digest_size=12).digest()
                repeats[digest] += 1
                key = digest + str(repeats[digest]).encode()
                added = database.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (key, name))
                query = "SELECT 1 FROM seen WHERE key = ? AND file = ?"
                if added.rowcount or database.execute(query, (key, name)).fetchone():
                    kept.append(entry)
                else:
                    self._counts.update((Count.ENTRIES, LeftOut.COPY))
        return kept


def _may_be_one(ours: Source, theirs: Source) -> bool:
    names = zip(_identity(ours), _identity(theirs), strict=True)
    return not any(one and other and one != other for one, other in names)


def _go_on_alike(ours: list[str], theirs: list[str]) -> bool:
    if all(one == other for one, other in zip(ours, theirs, strict=False)):
        return True
    # An excerpt skips lines, but an id that was drawn at random is in one log only.
    shared = set(ours) & set(theirs)
    return any(trace.id_in(line) or "auditID" in line or "audit-ID" in line for line in shared)


def _singles(entry: Entry) -> Iterator[Entry]:
    if entry.run_length == 1:
        yield entry
        return
    for index, line in enumerate(entry.lines()):
        if entry.format.has_klog_header:
            time = entry.time - klog.into_minute(entry.text) + klog.into_minute(line)
        else:
            time = entry.format.clock(line).instant or entry.time
        yield entry.single(index, line, time)
