"""Undoing compression, recognised by content, as the bytes arrive.

Here and in the stages that follow, an empty chunk means that a live input has nothing new.
"""

import bz2
import lzma
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Protocol

from kapi2otel import limits
from kapi2otel.model.counts import Notice, Trouble

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK = 256 * 1024
_MAGIC_LENGTH = 6


class Damaged(Exception):
    """The rest of a file cannot be read. The message says why."""

    def notice(self, file: str) -> Notice:
        return Notice(Trouble.PARTIAL, f"{file}: {self}. What came before that was read.")


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


class _Gunzip:
    """zlib's decompressor, keeping its own unread input as the others do."""

    def __init__(self) -> None:
        self._inflater = zlib.decompressobj(wbits=31)
        self.eof, self.unused_data = False, b""

    def decompress(self, data: bytes, /, max_length: int) -> bytes:
        output = self._inflater.decompress(self._inflater.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._inflater.eof, self._inflater.unused_data
        return output


_FORMATS: dict[bytes, tuple[str, Callable[[], _Decompressor]]] = {
    b"\x1f\x8b": ("gzip", _Gunzip),
    b"\x28\xb5\x2f\xfd": ("zstd", zstd.ZstdDecompressor),
    b"\x50\x2a\x4d\x18": ("zstd", zstd.ZstdDecompressor),  # pzstd begins with a skippable frame
    b"\xfd7zXZ\x00": ("xz", lzma.LZMADecompressor),
    **{b"BZh%d" % level: ("bzip2", bz2.BZ2Decompressor) for level in range(1, 10)},
}


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(_FORMATS))


def squeeze(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Compress lightly, for a temporary file."""
    compressor = zstd.ZstdCompressor(level=1)
    try:
        for chunk in chunks:
            yield compressor.compress(chunk)
    except Damaged:
        # An unfinished frame is found to be cut short again when it is read.
        yield compressor.flush(compressor.FLUSH_BLOCK)
    else:
        yield compressor.flush()


def decompress(chunks: Iterable[bytes], size: int = CHUNK, depth: int = 0) -> Iterator[bytes]:
    """`size` is about how much to unpack at once."""
    chunks = iter(chunks)
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= _MAGIC_LENGTH:
            break
        yield b""
    whole = chain([head] if head else [], chunks)
    for magic, (name, decompressor) in _FORMATS.items():
        if head.startswith(magic):
            if depth >= limits.ARCHIVE_DEPTH:
                raise Damaged(f"it is packed more than the limit of {depth} times over")
            whole = decompress(_frames(whole, name, decompressor, size), size, depth + 1)  # type: ignore[assignment]
    yield from whole


def _frames(
    chunks: Iterable[bytes], name: str, start: Callable[[], _Decompressor], size: int
) -> Iterator[bytes]:
    frame = None
    for chunk in chunks:
        if not chunk:
            yield b""
        # Output is lost with the call that meets damage, so calls are small.
        ready = bytearray()
        try:
            for offset in range(0, len(chunk), 4096):
                data = chunk[offset : offset + 4096]
                while frame is not None or (data := data.lstrip(b"\0")):
                    frame = frame or start()
                    output = frame.decompress(data, size)
                    ready += output
                    if len(ready) >= size:
                        yield bytes(ready)
                        ready.clear()
                    data = b""
                    if frame.eof:
                        data, frame = frame.unused_data, None
                    elif len(output) < size:
                        break
        except (zlib.error, lzma.LZMAError, zstd.ZstdError, OSError) as error:
            if ready:
                yield bytes(ready)
            raise Damaged(f"its {name} data is damaged ({error})") from None
        if ready:
            yield bytes(ready)
    if frame is not None:
        raise Damaged(f"its {name} data is cut short")
