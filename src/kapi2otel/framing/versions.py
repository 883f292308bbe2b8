"""The version that each process announced when it started."""

import re

from kapi2otel.model.entries import Entry
from kapi2otel.model.places import Source

_VERSION = re.compile(r'(?:\] |"msg":")Version: (v\d[\w.+-]{1,60})')


class Versions:
    def __init__(self) -> None:
        self._versioned: dict[Source, Source] = {}

    def add_to(self, entries: list[Entry]) -> None:
        """Give each source its version. Its first lines come before the announcement."""
        announced = {
            entry: found[1]
            for entry in entries
            if entry.line_count == 1 and not entry.format.is_block and "Version: v" in entry.text
            if (found := _VERSION.search(entry.text, 0, 300))
        }
        for entry, version in announced.items():
            self._versioned.setdefault(entry.source, entry.source._replace(version=version))
        plain = versioned = None
        for entry in entries if self._versioned else ():
            if entry in announced:
                self._versioned[entry.source] = entry.source._replace(version=announced[entry])
                plain = None
            if entry.source is not plain or versioned is None:
                plain, versioned = entry.source, self._versioned.get(entry.source, entry.source)
            entry.source = versioned
