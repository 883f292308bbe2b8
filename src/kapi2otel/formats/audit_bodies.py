"""The little that is taken from the bodies of an audit event: never a field's value."""

from collections.abc import Iterator
from itertools import islice, takewhile

import msgspec

from kapi2otel.model import words

_MOST_PATHS, _DEEPEST, _LONGEST = 12, 8, 500
# The keys below these are a user's own, and may tell too much.
_PRIVATE = ("data", "stringData", "binaryData")
# These say which object, or which item of a list, is meant. They set nothing.
_ADDRESSES = (
    *("apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid"),
    *("metadata.resourceVersion", "metadata.creationTimestamp"),
)
_UNREADABLE = (msgspec.MsgspecError, RecursionError, UnicodeError)


class _Named(msgspec.Struct, gc=False, frozen=True):
    name: str = ""


class _Body(msgspec.Struct, gc=False, frozen=True, rename="camel"):
    """Any object. The fields after the first are an Event's, in its two versions."""

    metadata: _Named = _Named()
    reason: str = ""
    message: str = ""
    note: str = ""
    involved_object: _Named = _Named()
    regarding: _Named = _Named()


_decode_body, _decode_any = msgspec.json.Decoder(_Body).decode, msgspec.json.Decoder().decode


def _body(text: msgspec.Raw) -> _Body:
    try:
        return _decode_body(text)
    except _UNREADABLE:
        return _Body()


def created_name(response: msgspec.Raw) -> str:
    """Return the name that the server made up, which no other part of the event has."""
    return _body(response).metadata.name


def event_of(text: msgspec.Raw) -> tuple[str, str]:
    """Return the name of the object that a Kubernetes Event is about, and what it says."""
    body = _body(text)
    says = ": ".join(filter(None, [body.reason, body.message or body.note]))
    return body.involved_object.name or body.regarding.name, says


def patched_fields(text: msgspec.Raw) -> str:
    try:
        patch = _decode_any(text)
    except _UNREADABLE:
        return ""
    paths = _operations(patch) if isinstance(patch, list) else _merged(patch, "")
    fields = dict.fromkeys(path for path in paths if path and path not in _ADDRESSES)
    more = ", …" if len(fields) > _MOST_PATHS else ""
    return words.shortened(", ".join(islice(fields, _MOST_PATHS)), _LONGEST) + more


def _operations(patch: list[object]) -> Iterator[str]:
    """A JSON patch names each path."""
    for operation in patch:
        if isinstance(operation, dict) and operation.get("op") != "test":
            keys = str(operation.get("path", "")).split("/")[1:]
            public = len(list(takewhile(lambda key: key not in _PRIVATE, keys)))
            yield ".".join(keys[: public + 1]).replace("~1", "/").replace("~0", "~")


def _merged(value: object, path: str, depth: int = 0) -> list[str]:
    """A merge patch is a part of the object. A key that begins with $ says how to merge it."""
    paths: list[str] = []
    for item in (value if isinstance(value, list) else [value]) if depth < _DEEPEST else ():
        for key, inner in item.items() if isinstance(item, dict) else ():
            if key[:1] != "$":
                below = f"{path}.{key}" if path else key
                is_a_leaf = key in _PRIVATE or not isinstance(inner, dict | list)
                paths += [below] if is_a_leaf else _merged(inner, below, depth + 1)
    return paths or [path]
