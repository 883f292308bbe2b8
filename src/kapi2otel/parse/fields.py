"""Settling an ambiguous field list from the keys that the apiserver prints and their order."""

import re
from typing import NamedTuple

from kapi2otel import limits

# Longest first. The starred value is the one most under a client's control: keys before it are
# sought from the left and keys after it from the right, so nothing inside it can pass for a key.
_LAYOUTS = """
    accept audit-id client api-group api-version name subresource namespace protocol resource scope url *user-agent verb
    accept audit-id client protocol resource scope url *user-agent verb
    url *user-agent audit-id client accept protocol
    url *user-agent client accept protocol
    url *user-agent client
    audit-id method *url protocol mediaType encoder
    method *url protocol mediaType encoder
    audit-id *key resourceVersion resourceVersionMatch limit continue
    audit-id *key type group resource
    audit-id *key type resource
    audit-id *key type
    audit-id *key resource-version
    *key resourceVersion resourceVersionMatch limit continue
    *key resourceVersion limit continue
    configuration webhook *resource subresource operation UID
    *ID Depth Reason
    *error count
"""  # noqa: E501
# The server chooses these values, and they hold no comma. One that does betrays a wrong layout.
_PLAIN = frozenset({"client", "protocol", "verb", "scope", "count", "Depth"})
# Free text that always comes last.
_LAST = frozenset({"err", "error"})


class _Layout(NamedTuple):
    keys: list[str]
    pivot: int


def _read_layouts() -> dict[str, list[_Layout]]:
    by_first_key: dict[str, list[_Layout]] = {}
    for line in _LAYOUTS.strip().splitlines():
        keys = line.replace("*", "").split()
        pivot = len(line.partition("*")[0].split())
        by_first_key.setdefault(keys[0], []).append(_Layout(keys, pivot))
    return by_first_key


_BY_FIRST_KEY = _read_layouts()
_ORDERS = {tuple(layout.keys) for layouts in _BY_FIRST_KEY.values() for layout in layouts}


def split_fields(text: str, field_start: re.Pattern[str]) -> dict[str, str]:
    """Split `key:value,key:value`. `field_start` is the grammar's terminal of that name."""
    parts = field_start.split("," + text, limits.ATTRIBUTES)
    keys, values = parts[1::2], parts[2::2]
    if len(keys) == 1 or tuple(keys) in _ORDERS:
        return dict(zip(keys, values))  # noqa: B905 - always of one length, and `strict` is slow
    for layout in _BY_FIRST_KEY.get(keys[0], ()):
        if fields := _split_as(layout, "," + text):
            return fields
    return _split_at_new_keys(keys, values)


def _split_as(layout: _Layout, text: str) -> dict[str, str] | None:
    marks = [f",{key}:" for key in layout.keys]
    starts = [0] * len(marks) + [len(text)]
    for index in range(1, layout.pivot + 1):
        starts[index] = text.find(marks[index], starts[index - 1] + 1)
        if starts[index] < 0:
            return None
    for index in range(len(marks) - 1, layout.pivot, -1):
        starts[index] = text.rfind(marks[index], starts[layout.pivot] + 1, starts[index + 1])
        if starts[index] < 0:
            return None
    fields = {
        key: text[starts[index] + len(marks[index]) : starts[index + 1]]
        for index, key in enumerate(layout.keys)
    }
    return None if any("," in fields[key] for key in _PLAIN & fields.keys()) else fields


def _split_at_new_keys(keys: list[str], values: list[str]) -> dict[str, str]:
    """Read a list of unknown layout: a key begins a field unless it is a repeat or in an error."""
    fields: dict[str, str] = {}
    current = ""
    for key, value in zip(keys, values, strict=True):
        if key in fields or current in _LAST:
            fields[current] += f",{key}:{value}"
        else:
            fields[current := key] = value
    return fields
