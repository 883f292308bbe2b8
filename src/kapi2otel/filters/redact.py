"""Replacing names and addresses with keyed pseudonyms. docs/privacy.md says what it covers.

Text is taken word by word, and a word stays only if it is known to be safe. So a name gets the same
pseudonym in a field, in a path and in a message.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from msgspec.structs import replace

from kapi2otel.filters.safe_words import IN_NAMES, IN_PROSE
from kapi2otel.model.evidence import Match
from kapi2otel.model.places import Source
from kapi2otel.model.records import STATUS_MESSAGE, LogRecord, Span
from kapi2otel.model.requests import Name, Prose, Records, Request, fields_of_type
from kapi2otel.model.text import Value

_HEX = "[0-9a-fA-F]"
_UUID = re.compile(rf"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}")
_PIECES = re.compile(
    # Ids that were drawn at random, times, durations, versions and places in Kubernetes' code.
    rf"(?P<kept>\b{_UUID.pattern}\b|\b\d\d:\d\d:\d\d(?:\.\d+)?\b(?!:)"
    r"|\b\d{4}-\d\d-\d\d(?:T[\d:.]+Z?)?\b|(?<![\w.-])(?:\d+(?:\.\d+)?(?:ns|µs|ms|s|m|h))+\b(?!-)"
    r"|\bv\d+\.\d+\.\d+\b(?!\.\d)|\[masked\]|\\[nt]|\\u00[0-9a-f]{2})"
    r"|(?P<address>(?<![\d.])\d{1,3}(?:[.-]\d{1,3}){3}(?!\d)"
    rf"|(?<![\w:])(?=[\w:]*::|(?:\w+:){{7}})(?:{_HEX}{{0,4}}:){{2,7}}{_HEX}{{0,4}}(?![\w:]))"
    r"|(?P<word>[^\W_]+)"
)
_JOINS_A_NAME = frozenset("/.-_@:")
_SAFE_NUMBER = re.compile(r"[0-9]{1,9}|v[0-9]{1,2}(?:(?:alpha|beta)[0-9]{1,2})?")
_HUMPS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^A-Za-z]+")
_LOOPBACK = ("127.0.0.1", "::1", "0.0.0.0", "::")
_PROSE = ("err", "error", "kapi2otel.logged_name", "kapi2otel.cut_field", STATUS_MESSAGE)


@dataclass(frozen=True, repr=False)
class Redact:
    key: bytes

    def name(self, text: str) -> str:
        return _redacted(self.key, text, is_a_name=True)

    def text(self, text: str) -> str:
        return _redacted(self.key, text, is_a_name=False)

    def __call__(self, records: Records) -> None:
        names = _Names(self.key)
        for request in records.requests:
            self._request(request, names)
        records.logs = list(map(self._log, records.logs))
        for each in records.activity:
            each.service, each.instance = names[each.service], names[each.instance]
            each.version, each.file = names[each.version], names[each.file]

    def _source(self, source: Source) -> Source:
        return Source(*map(self.name, source))

    def _match(self, match: Match | None) -> Match | None:
        if match is None:
            return None
        names = {key: self.name(getattr(match, key)) for key in ("subject", "address", "version")}
        return replace(match, **names)

    def _attributes(self, attributes: Mapping[str, Value]) -> dict[str, Value]:
        return {self._key(key): self._value(key, value) for key, value in attributes.items()}

    def _key(self, key: str) -> str:
        """A program's author names its fields, but a key with other marks in it may be data."""
        return (
            key
            if re.fullmatch(r"[A-Za-z][\w -]*|(?:[a-z0-9_]+\.){1,3}[a-z_]+", key)
            else self.name(key)
        )

    def _value(self, key: str, value: Value) -> Value:
        if key.startswith("kapi2otel.") and key not in (*_PROSE, "kapi2otel.signal.subject"):
            return value
        if not isinstance(value, str):  # a long number may be an account's, as it may in a text
            return value if abs(value) < 10**9 else self.name(str(int(value)))
        if key == "code.file.path" and value.endswith(".go"):
            return value.rpartition("/")[2]
        is_prose = key in _PROSE or (" " in value and "agent" not in key.lower())
        return self.text(value) if is_prose else self.name(value)

    def _log(self, log: LogRecord) -> LogRecord:
        return log._replace(
            body=self.text(log.body),
            attributes=self._attributes(log.attributes),
            source=self._source(log.source),
            file=self.name(log.file),
            match=self._match(log.match),
        )

    def _span(self, span: Span) -> Span:
        return span._replace(
            name=self.text(span.name),
            attributes=self._attributes(span.attributes),
            error=span.error and self.text(span.error),
            place=span.place and self.name(span.place),
            source=span.source and self._source(span.source),
        )

    def _request(self, request: Request, names: "_Names") -> None:
        for field in _NAMES_IN_A_REQUEST:
            if name := getattr(request, field):
                setattr(request, field, names[name])
        for field in _PROSE_IN_A_REQUEST:
            if text := getattr(request, field):
                setattr(request, field, self.text(text))
        if not _UUID.fullmatch(request.audit_id):
            request.audit_id = self.name(request.audit_id)
        # Paths are many, and their parts are few.
        request.path = "/".join(map(names.__getitem__, request.path.split("/")))
        if request.query:
            request.query = "&".join(map(names.__getitem__, request.query.split("&")))
        request.match = self._match(request.match)
        if request.failed_open:
            request.failed_open = tuple(map(self.name, request.failed_open))
        if trace := request.trace:
            request.webhook_calls = tuple(
                replace(call, name=names[call.name]) for call in request.webhook_calls
            )
            spans, source = list(map(self._span, trace.spans)), self._source(trace.source)
            request.trace = trace._replace(spans=spans, source=source, file=request.file)


_NAMES_IN_A_REQUEST, _PROSE_IN_A_REQUEST = fields_of_type(Name), fields_of_type(Prose)


class _Names(dict[str, str]):
    """The pseudonyms of one batch, which a lookup finds more quickly than a call would."""

    def __init__(self, key: bytes) -> None:
        self._key = key

    def __missing__(self, name: str) -> str:
        self[name] = _redacted(self._key, name, is_a_name=True)
        return self[name]


@lru_cache(maxsize=16_384)
def _pseudonym(key: bytes, text: str) -> str:
    data = text.encode(errors="replace")
    return hashlib.blake2b(data, key=key, digest_size=4).hexdigest()


def _redacted(key: bytes, text: str, *, is_a_name: bool) -> str:
    return (_remembered if len(text) < 300 else _replaced)(key, text, is_a_name)


def _replaced(key: bytes, text: str, is_a_name: bool) -> str:
    def replacement(piece: re.Match[str]) -> str:
        word = piece[0]
        if piece["kept"] or word in _LOOPBACK:
            return word
        if piece["address"]:
            return f"ip{_pseudonym(key, word)}"
        is_in_a_name = is_a_name or _is_part_of_a_name(text, *piece.span())
        return word if _is_safe(word, is_in_a_name) else f"x{_pseudonym(key, word)}"

    return _PIECES.sub(replacement, text)


_remembered = lru_cache(maxsize=16_384)(_replaced)


def _is_part_of_a_name(text: str, start: int, end: int) -> bool:
    """Tell whether a word is joined to another, as in a path or a host, or is quoted alone."""
    before, after = text[max(0, start - 2) : start], text[end : end + 2]
    if before[-1:] == '"' and after[:1] in ('"', "\\") and text[start].islower():
        return True
    is_joined_before = before[-1:] in _JOINS_A_NAME and before[:1].isalnum()
    return is_joined_before or (after[:1] in _JOINS_A_NAME and after[1:].isalnum())


def _is_safe(word: str, is_in_a_name: bool) -> bool:
    if word.lower() in IN_NAMES or _SAFE_NUMBER.fullmatch(word):
        return True
    # The name of an object is in lower case, so a word with humps is from a program.
    humps = _HUMPS.findall(word)
    if is_in_a_name and len(humps) == 1:
        return False
    return all(hump.lower() in IN_PROSE or hump.lower() in IN_NAMES for hump in humps)
