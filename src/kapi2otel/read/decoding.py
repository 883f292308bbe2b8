"""Bytes to text: UTF-8 with or without a BOM, or UTF-16."""

import codecs
from collections.abc import Iterable, Iterator

from kapi2otel.read.compression import Damaged

_SAMPLE = 4096
_CONTROL = bytes(set(range(1, 32)) - set(b"\t\n\r\f\x1b"))


def encoding_of(head: bytes) -> str | None:
    """Name the encoding of a file that begins so, or return None if it is not text."""
    head = head[:_SAMPLE]
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > 0.4 * len(head) and min(even, odd) < 0.05 * len(head):
        return "utf-16-le" if odd > even else "utf-16-be"
    # A crash or a copytruncate leaves long runs of zeros in a log; binary data has scattered ones.
    text = head.replace(b"\0" * 16, b"")
    controls = len(text) - len(text.translate(None, _CONTROL + b"\0"))
    return None if controls > 16 + 0.03 * len(text) else "utf-8-sig"


def decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """Decode, keeping stray bytes as surrogates: an envelope may have cut a character in two."""
    decoder = None
    for chunk in chunks:
        if not chunk:
            yield ""
            continue
        if decoder is None:
            encoding = encoding_of(chunk) or "utf-8"
            errors = "replace" if "16" in encoding else "surrogateescape"
            decoder = codecs.getincrementaldecoder(encoding)(errors)
        text = decoder.decode(chunk)
        if "\0" in text:  # far quicker to ask than to replace
            text = text.replace("\0", "")
        if text:
            yield text
    if decoder is not None and (text := decoder.decode(b"", final=True)):
        yield text


def until_damage(texts: Iterable[str], damage: list[Damaged]) -> Iterator[str]:
    """End quietly where the data does, so that the last lines are still read."""
    try:
        yield from texts
    except Damaged as error:
        damage.append(error)
