"""Streaming the records of a JSON document that is too large to be decoded whole."""

from collections.abc import Callable, Container, Iterator
from typing import Any

import ijson

from kapi2otel import limits


class LargeDocument:
    """Builds the document as it is fed, and empties its lists of records as they fill."""

    def __init__(self, list_keys: Container[str], records_in: Callable[[Any], Iterator[Any]]):
        self._list_keys, self._records_in = list_keys, records_in
        self._events = ijson.sendable_list()
        self._parser = ijson.basic_parse_coro(self._events, use_float=True, multiple_values=True)
        self._open: list[Any] = []  # the containers around the place reached, outermost first
        self._holds_records: list[bool] = []  # whether each is, or may lead to, a list of them
        self._key = ""
        self._held = 0

    @property
    def is_over(self) -> bool:
        return not self._open

    def feed(self, text: str) -> Iterator[Any]:
        """Yield the records that this completes. Raise ValueError where the text is not JSON."""
        error = None
        try:
            self._parser.send(text.encode(errors="backslashreplace"))
        except (ijson.JSONError, UnicodeError) as failure:
            error = ValueError(f"is invalid ({str(failure).splitlines()[0]})")
        self._held += len(text)
        for event, value in self._events:
            if event == "map_key":
                self._key = value
            elif event in ("start_map", "start_array"):
                self._begin({} if event == "start_map" else [])
            elif event in ("end_map", "end_array"):
                yield from self._end()
            elif self._open:
                self._put(value)
        self._events.clear()
        if error:
            raise error
        if self._held > 2 * limits.ENTRY_CHARACTERS:
            raise ValueError("has a record that is past the limit, or no list of records")

    def _put(self, value: Any) -> None:
        owner = self._open[-1]
        if isinstance(owner, list):
            owner.append(value)
        else:
            owner[self._key] = value

    def _begin(self, container: dict[str, Any] | list[Any]) -> None:
        holds_records = True
        if self._open:
            owner = self._open[-1]
            self._put(container)
            if isinstance(owner, list):
                holds_records = isinstance(container, dict)  # a list in a list is one row
            else:
                is_a_record = "msg" in owner or "auditID" in owner
                holds_records = self._key in self._list_keys and not is_a_record
            holds_records = holds_records and self._holds_records[-1]
        self._open.append(container)
        self._holds_records.append(holds_records)

    def _end(self) -> Iterator[Any]:
        container = self._open.pop()
        self._holds_records.pop()
        if not self._open:
            yield from self._records_in(container)
        elif self._holds_records[-1] and isinstance(self._open[-1], list):
            # What is around a record can name its columns or its stream.
            yield from self._records_in(self._open[0])
            self._open[-1].clear()
            self._held = 0
