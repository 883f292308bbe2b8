"""Leaving out the entries of a file that a better file holds too.

An entry is known by its text, which has its time to the microsecond. Only files that overlap are
compared, so two replicas that print the same line cost nothing and lose nothing.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import chain

from kapi2otel.formats import audit, klog, trace
from kapi2otel.model.counts import Count, Counts, LeftOut
from kapi2otel.model.entries import NO_CLUE, Entry
from kapi2otel.sources.scratch import scratch_database, using_scratch

_LINE_OF_A_BLOCK = re.compile(r" (?=Trace\[\d+\]: )")


def has_own_time(entry: Entry) -> bool:
    if entry.format is trace.FRAGMENT:
        return False
    return entry.format.has_klog_header or entry.format.clock(entry.text) != NO_CLUE


def singles(entry: Entry) -> Iterator[Entry]:
    """Yield each entry that this one stands for."""
    if entry.line_count == 1:
        yield entry
    elif entry.format.has_klog_header:
        for index, (time, line) in enumerate(klog.timed_lines(entry)):
            yield entry.single(index, line, time)
    else:
        for index, line in enumerate(entry.lines()):
            yield entry.single(index, line, entry.format.clock(line).instant or entry.time)


class Copies:
    def __init__(self, better: dict[str, set[str]]) -> None:
        """`better` gives, for each file that overlaps others, those whose entries it yields to."""
        self._better = better
        self._database: sqlite3.Connection | None = None
        self._after_own: set[str] = set()  # the files whose last entry was no copy

    def remember(self, entries: Iterable[Entry]) -> None:
        """Note the entries of a file that another yields to."""
        self._database = self._database or scratch_database(
            "CREATE TABLE lines (key BLOB, file BLOB, PRIMARY KEY (key, file)) WITHOUT ROWID"
        )
        rows = [
            (_key(line, stamp), entry.file.name.encode(errors="replace"))
            for entry in chain.from_iterable(map(singles, entries))
            if entry.format is not audit.AUDIT
            # grep keeps only some of an entry's lines, and a copy may have lost its stamps.
            for line in {*_lines(entry.text), *_lines(entry.text.partition("\n")[0])}
            for stamp in {"", _stamp(entry)}
        ]
        with using_scratch():
            self._database.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?)", rows)

    def without_copies(self, entries: list[Entry], counts: Counts) -> list[Entry]:
        if not self._better:
            return entries
        kept = []
        for entry in entries:
            if entry.file.name not in self._better or entry.format is audit.AUDIT:
                kept.append(entry)  # an audit event's copies are found by its id
                continue
            for single in singles(entry):
                if self._is_a_copy(single):
                    counts.update((Count.ENTRIES, LeftOut.COPY))
                    self._after_own.discard(single.file.name)
                else:
                    kept.append(single)
                    self._after_own.add(single.file.name)
        return kept

    def _is_a_copy(self, entry: Entry) -> bool:
        name, stamp = entry.file.name, _stamp(entry)
        # A line with no time, such as a panic's, may well be printed again.
        is_known_by_itself = stamp or has_own_time(entry) or entry.format is trace.FRAGMENT
        if self._database is None or (name in self._after_own and not is_known_by_itself):
            return False
        better = {other.encode(errors="replace") for other in self._better[name]}
        for line in _lines(entry.text):
            with using_scratch():
                query = "SELECT file FROM lines WHERE key = ?"
                holders = self._database.execute(query, (_key(line, stamp),)).fetchall()
            if better.isdisjoint(file for (file,) in holders):
                return False
        return True


def _lines(text: str) -> list[str]:
    """Divide an entry alike, whether or not it has lost its line breaks."""
    return _LINE_OF_A_BLOCK.split(" ".join(text.split()))


def _stamp(entry: Entry) -> str:
    needs_one = entry.stamp and entry.format is not trace.FRAGMENT and not has_own_time(entry)
    return str(entry.stamp) if needs_one else ""


def _key(line: str, stamp: str) -> bytes:
    return blake2b(f"{stamp} {line}".encode(errors="replace"), digest_size=12).digest()
