"""Bytes to text."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator

from kapi2otel.sources.compression import Damaged

# A crash or a copytruncate leaves a run of zeros in a log.
_HOLE = re.compile(rb"\A\0{4,}")


def decode(chunks: Iterable[bytes]) -> Iterator[str]:
    """Decode, keeping stray bytes as surrogates: an envelope may have cut a character in two."""
    decoder = None
    for chunk in chunks:
        if not chunk:
            yield ""
            continue
        if decoder is None:
            encoding = json.detect_encoding(_HOLE.sub(b"", chunk))
            errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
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
